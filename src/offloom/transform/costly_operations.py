"""Work out a division or a power that is the same in every iteration once, before the loop.

The C compiler does not, because these have branches inside, and then cannot vectorise the loop.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from offloom.ir.nodes import Body, Let, Loop, Op, Var
from offloom.ir.traverse import defined_in, is_stable, rewrite_body, variables

_WITH_BRANCHES = frozenset({"floordiv", "mod", "fmod", "pow", "hypot"})


def hoist_costly_operations(loop: Loop) -> Body:
    inner = defined_in([loop])
    held: dict[Op, Var] = {}

    def rule(node: Any) -> Any:
        if (
            type(node) is Op
            and node.name in _WITH_BRANCHES
            and is_stable(node)
            and inner.isdisjoint(variables(node))
        ):
            return held.setdefault(node, Var("t", node.type))
        return node

    body = rewrite_body(loop.body, rule)
    return *(Let(variable, value, loop.span) for value, variable in held.items()), replace(
        loop, body=body
    )
