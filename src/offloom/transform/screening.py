"""Test the indices that a loop loads before it runs, so that it can gather in SIMD lanes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases
from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import (
    Assign,
    Body,
    Check,
    Expr,
    If,
    Let,
    Load,
    Loop,
    Reduction,
    Return,
    Stmt,
    Var,
)
from offloom.ir.traverse import (
    assigned_in,
    clone,
    defined_in,
    map_statements,
    nodes_in,
    used_in,
    walk,
    written_arrays,
)
from offloom.ir.types import ScalarType
from offloom.transform.dead_code import remove_dead_code

_FINE, _WRONG = (const(value, ScalarType.I32) for value in (0, 1))


class Screened(NamedTuple):
    wrong: Var
    screens: list[Loop]
    """Each may run once those before it have found nothing wrong."""
    unchecked: Loop
    checked: Loop

    def statements(self, pays: Expr, fast: Body) -> Body:
        """`fast` stands for `unchecked`."""
        span, is_fine = self.checked.span, make.equal(self.wrong, _FINE)
        return (
            Let(self.wrong, make.select(pays, _FINE, _WRONG), span),
            *(If(is_fine, (screen,), (), span) for screen in self.screens),
            If(is_fine, fast, clone((self.checked,)), span),
        )


def screened(loop: Loop, aliases: Aliases) -> Screened | None:
    """None if it has no checks that must stop it at once, or they rest on what it changes."""
    checks = [stmt for stmt in walk(loop.body) if isinstance(stmt, Check) and not stmt.deferrable]
    wrong, outer = (
        Var("wrong", _FINE.type, mutable=True),
        assigned_in(loop.body) - defined_in(loop.body),
    )

    def testing(group: list[Check]) -> Body:
        def change(stmt: Stmt) -> Iterator[Stmt]:
            if isinstance(stmt, Check) and stmt in group:
                own = make.select(stmt.condition, _FINE, _WRONG)
                yield Assign(wrong, make.op("or", wrong, own), stmt.span)
            elif isinstance(stmt, Let | Assign | If):
                yield stmt

        code = (*map_statements(loop.body, change), Return(0, (wrong,), loop.span))
        return remove_dead_code(code)[:-1]

    def loads(group: list[Check]) -> set[Load]:
        return {node for node in nodes_in(testing(group)) if isinstance(node, Load)}

    groups: list[list[Check]] = []
    for check in checks:
        # A load that comes after a check may rely on it.
        if groups and loads([*groups[-1], check]) == loads(groups[-1]):
            groups[-1].append(check)
        else:
            groups.append([check])
    tests = [testing(group) for group in groups]
    written, every = written_arrays(loop.body), tuple(stmt for test in tests for stmt in test)
    if (
        not checks
        or not outer.isdisjoint((*used_in(every), *assigned_in(every)))
        or any(aliases.may_touch(a.array, b) for a in accesses_in(every) for b in written)
    ):
        return None
    screen = replace(loop, parallel=True, vector=True, reductions=(Reduction(wrong, "or"),))
    screens = (own for test in tests for own in clone((replace(screen, body=test),)))
    rest = map_statements(loop.body, lambda stmt: () if stmt in checks else (stmt,))
    return Screened(
        wrong,
        [own for own in screens if isinstance(own, Loop)],
        replace(loop, body=rest),
        replace(loop, vector=False),
    )
