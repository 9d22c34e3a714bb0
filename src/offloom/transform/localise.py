"""Give a loop its own copies of the variables whose values no iteration hands on.

C programs declare their variables at the top and use each for one thing after another.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any, NamedTuple

from offloom.ir.nodes import Assign, Block, Body, If, Leave, Let, Loop, Repeat, Stmt, Var, Variable
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    defined_in,
    free_in,
    introduced,
    map_bodies,
    operands,
    substitute,
    used_in,
    variables,
)


class _Effect(NamedTuple):
    reads: frozenset[Variable]
    """Perhaps before they are assigned."""
    assigns: frozenset[Variable]
    """Surely, and before any jump."""
    exits: frozenset[int]


def localise(body: Body, nests: Mapping[Var, int], apart: Set[Var], kept: Set[Variable]) -> Body:
    """`nests`, by index and depth, stay perfect. Variables that are `kept` stay as they are.

    Each iteration of a loop that is `apart` may start from the values that the loop starts with.
    """
    return _Localiser(nests, apart, kept).body(body, frozenset(), {})


def with_first_values(body: Body) -> Body:
    """A variable is introduced where it is first assigned, if nothing has mentioned it by then."""
    waiting: dict[Variable, int] = {}
    result: list[Stmt | None] = []
    for stmt in body:
        is_assignment = isinstance(stmt, Assign)
        for variable in (used_in([stmt]) if is_assignment else free_in((stmt,))) if waiting else ():
            waiting.pop(variable, None)
        if isinstance(stmt, Let) and stmt.value is None:
            waiting[stmt.variable] = len(result)
        elif isinstance(stmt, Assign) and stmt.variable in waiting:
            result[waiting.pop(stmt.variable)] = None
            stmt = Let(stmt.variable, stmt.value, stmt.span)
        result.append(map_bodies(stmt, with_first_values))
    return tuple(filter(None, result))


class _Localiser:
    def __init__(self, nests: Mapping[Var, int], apart: Set[Var], kept: Set[Variable]) -> None:
        self.nests, self.apart, self.kept = nests, apart, kept
        self._effects: dict[Stmt, _Effect] = {}

    def _of_body(self, body: Body) -> _Effect:
        reads: set[Variable] = set()
        assigns: set[Variable] = set()
        hidden: set[Variable] = set()
        exits: set[int] = set()
        for own in map(self._of, body):
            reads |= own.reads - hidden
            hidden |= own.assigns
            assigns |= set() if exits else own.assigns
            exits |= own.exits
        return _Effect(frozenset(reads), frozenset(assigns), frozenset(exits))

    def _of(self, stmt: Stmt) -> _Effect:
        if stmt not in self._effects:
            inner = [self._of_body(body) for body in bodies(stmt)]
            own = (v for v in variables(*operands(stmt)) if isinstance(v, Var) and v.mutable)
            reads = frozenset[Variable](own).union(*(effect.reads for effect in inner))
            exits = frozenset[int]().union(*(effect.exits for effect in inner))
            assigns = frozenset([stmt.variable] if isinstance(stmt, Assign) else introduced(stmt))
            if isinstance(stmt, If):
                assigns = inner[0].assigns & inner[1].assigns
            elif isinstance(stmt, Block):
                assigns, exits = inner[0].assigns, exits - {stmt.label}
            elif isinstance(stmt, Leave):
                exits = frozenset({stmt.label})
            self._effects[stmt] = _Effect(reads, assigns, exits)
        return self._effects[stmt]

    def body(self, body: Body, live: Set[Variable], after: Mapping[int, Set[Variable]]) -> Body:
        """`after` holds what is live at the end of each enclosing block."""
        result = []
        for stmt in reversed(body):
            own = self._of(stmt)
            leaving = frozenset[Variable]().union(*(after[label] for label in own.exits))
            result.append(self._statement(stmt, live, leaving, after) if bodies(stmt) else stmt)
            if own.reads or own.assigns or leaving:
                live = {*live, *leaving} - own.assigns | own.reads
        return tuple(reversed(result))

    def _statement(
        self,
        stmt: Stmt,
        live: Set[Variable],
        leaving: Set[Variable],
        after: Mapping[int, Set[Variable]],
    ) -> Stmt:
        if not isinstance(stmt, Loop | Repeat):
            inside = {**after, stmt.label: live} if isinstance(stmt, Block) else after
            return map_bodies(stmt, lambda body: self.body(body, live, inside))
        depth = self.nests.get(stmt.index, 0) if isinstance(stmt, Loop) else 0
        nest: list[Loop | Repeat] = [stmt]
        while len(nest) < depth and isinstance(inner := nest[-1].body[0], Loop):
            nest.append(inner)
        body, carried = nest[-1].body, self._of_body(nest[-1].body).reads
        own = assigned_in(body) - defined_in(body) - {*live, *leaving, *self.kept}
        own -= set() if isinstance(stmt, Loop) and stmt.index in self.apart else carried
        body = self.body(body, {*live, *carried} - own, after)
        copies: dict[Any, Var] = {
            old: Var(old.name, old.type, mutable=True)
            for old in sorted(own, key=lambda variable: variable.serial)
            if isinstance(old, Var)
        }
        lets = (Let(new, old if old in carried else None, stmt.span) for old, new in copies.items())
        body = (*lets, *(substitute(body, copies) if copies else body))
        for loop in reversed(nest):
            body = (replace(loop, body=body),)
        return body[0]
