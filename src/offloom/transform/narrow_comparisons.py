"""Compare narrow integers with a Python `int` in their own type, so that a vector holds more."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from offloom.ir import make
from offloom.ir.nodes import Body, Const, Expr, Load, Loop, Op
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import assigned_in, defined_in, nodes, rewrite_body


def with_narrow_comparisons(loop: Loop) -> tuple[Body, Loop]:
    """What must come before the loop, and the loop."""
    code, varying = Sketch(loop.span), defined_in([loop]) | assigned_in(loop.body)

    def narrow(expr: Expr) -> Expr | None:
        if not (isinstance(expr, Op) and expr.name == "cast"):
            return None
        (source,) = expr.args
        is_same = source.type.is_integer and source.type.bits < expr.type.bits
        return source if is_same and (expr.type.is_signed or not source.type.is_signed) else None

    def is_fixed(expr: Expr) -> bool:
        return not any(isinstance(node, Load) or node in varying for node in nodes(expr))

    def rule(node: Any) -> Any:
        if not (type(node) is Op and node.name in ("lt", "le", "eq", "ne")):
            return node
        for side in (0, 1):
            wide, bound = node.args[side], node.args[1 - side]
            if not wide.type.is_integer or not is_fixed(bound):
                continue
            if (element := narrow(wide)) is None or isinstance(bound, Const):
                continue
            low, high = (
                make.const(n, bound.type) for n in (element.type.lowest, element.type.highest)
            )
            nearest = code.let("bound", make.op("min", make.op("max", bound, low), high))
            near = code.let("bound", make.cast(nearest, element.type))
            # Beyond the type's range, every element compares as the nearest one does.
            beyond = make.op(node.name, *(nearest, bound)[:: 1 - 2 * side])
            is_inside = code.let("is_inside", make.equal(nearest, bound))
            always = code.let("always", make.all_of(make.negate(is_inside), beyond))
            compared = make.op(node.name, *(element, near)[:: 1 - 2 * side])
            return make.op("or", make.op("and", compared, is_inside), always)
        return node

    body = rewrite_body(loop.body, rule)
    return code.body, replace(loop, body=body)
