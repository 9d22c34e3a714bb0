"""Run several iterations of a parallel outer loop in step, one in each SIMD lane.

Its inner loops stay outside, and each run of simple statements between them becomes a loop over the
lanes. A variable that lives from one such run to another becomes an array with a place for each
lane. Every iteration still does its own arithmetic in its own order.

A `while` loop goes on until all lanes have left it, and skips those that have.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from offloom.analysis.reductions import updated_place
from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Block,
    Body,
    Check,
    Expr,
    If,
    Leave,
    Let,
    Load,
    Loop,
    Poll,
    Reduction,
    Repeat,
    Source,
    Stmt,
    Store,
    Var,
    Variable,
)
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    defined_in,
    has_loop,
    is_stable,
    map_bodies,
    map_statements,
    nodes,
    operands,
    replacing,
    rewrite,
    substitute,
    used_in,
    variables,
    walk,
)
from offloom.ir.types import BOOL, INDEX

_LARGEST_INLINED = 24


def differing(loop: Loop) -> set[Variable]:
    """The variables that need not have one value in all lanes."""
    found: set[Variable] = {loop.index} | assigned_in(loop.body)
    found |= {stmt.array for stmt in walk(loop.body) if isinstance(stmt, Store)}
    for stmt in walk(loop.body):
        if isinstance(stmt, Let) and (
            stmt.variable.mutable or not found.isdisjoint(nodes(*operands(stmt)))
        ):
            found.add(stmt.variable)
    return found


def _is_simple(stmt: Stmt) -> bool:
    if isinstance(stmt, If):
        return all(map(_is_simple, stmt.then + stmt.otherwise))
    if isinstance(stmt, Let | Assign):
        return isinstance(stmt.variable, Var)
    return isinstance(stmt, Store) or (isinstance(stmt, Check) and stmt.deferrable)


def _while_loop(stmt: Stmt) -> tuple[int, Body] | None:
    """The label and body of a loop of simple statements and of exits from it."""
    match stmt:
        case Block(label, (Repeat(body),)):
            plain = (
                inner for inner in body if not (_exit(inner, label) or isinstance(inner, Poll))
            )
            # A definition cannot be skipped, so it must be safe in a lane that has left.
            reads = any(isinstance(inner, Let) and _loads(inner) for inner in walk(body))
            tests = any(_loads(inner) for inner in body if isinstance(inner, If))
            return (label, body) if all(map(_is_simple, plain)) and not (reads or tests) else None
    return None


def _exit(stmt: Stmt, label: int) -> If | None:
    match stmt:
        case If(_, (*before, Leave(target)), ()) if target == label and all(
            map(_is_simple, before)
        ):
            return stmt
    return None


def can_jam(loop: Loop) -> bool:
    own = differing(loop)

    def in_step(body: Body) -> bool:
        for stmt in body:
            if isinstance(stmt, Loop):
                if not (own.isdisjoint(nodes(stmt.start, stmt.stop)) and in_step(stmt.body)):
                    return False
            elif isinstance(stmt, If) and has_loop([stmt]):
                if not (
                    own.isdisjoint(nodes(stmt.condition)) and in_step(stmt.then + stmt.otherwise)
                ):
                    return False
            elif not (_is_simple(stmt) or _while_loop(stmt) or isinstance(stmt, Poll)):
                return False
        return True

    return (
        loop.parallel and all(isinstance(t, Var) for t, _ in loop.reductions) and in_step(loop.body)
    )


def jam(loop: Loop, first: Expr, width: int, out_of_memory: int) -> Body:
    """The iterations from `first` to `first + width`."""
    return _Jam(loop, first, width, out_of_memory).statements()


class _Jam:
    def __init__(self, loop: Loop, first: Expr, width: int, out_of_memory: int) -> None:
        self.first, self.width, self.out_of_memory = first, make.const(width), out_of_memory
        self.flags: set[Variable] = set()
        """For each `while` loop, whether any lane is still in it."""
        self.loop = loop = replace(
            loop, body=map_statements(_with_subscripts_inlined(loop), self._masked)
        )
        self.differing = differing(loop) - self.flags
        runs = Counter(
            variable
            for run in self._runs(loop.body)
            for variable in {*used_in(run), *assigned_in(run), *defined_in(run)}
        )
        self.arrays = {
            variable: ArrayVar(
                variable.name, make.dense_type(variable.type, (self.width,), "private")
            )
            for variable in sorted(defined_in(loop.body) & self.differing, key=lambda v: v.serial)
            if isinstance(variable, Var) and runs[variable] > 1
        }

    def statements(self) -> Body:
        alloc = Alloc((self.width,), False, self.out_of_memory)
        arrays = (Let(array, alloc, self.loop.span) for array in self.arrays.values())
        return (*arrays, *self._body(self.loop.body))

    def _masked(self, stmt: Stmt) -> Body:
        if (found := _while_loop(stmt)) is None:
            return (stmt,)
        label, body = found
        # Flags are as wide as the data, so that they take no more vectors than it does.
        span, active, anyone = stmt.span, Var("active", INDEX, True), Var("anyone", INDEX, True)
        self.flags.add(anyone)
        masked: list[Stmt] = []
        for inner in body:
            going = Var("going", BOOL)
            if exit := _exit(inner, label):
                leaving = make.all_of(make.op("ne", active, make.ZERO), exit.condition)
                masked += [Let(going, leaving, span), *_when(going, exit.then[:-1])]
                masked.append(Assign(active, make.select(going, make.ZERO, active), span))
            elif not isinstance(inner, Poll):
                masked += [
                    Let(going, make.op("ne", active, make.ZERO), span),
                    *_when(going, (inner,)),
                ]
        round = (
            *(inner for inner in body if isinstance(inner, Poll)),
            Let(anyone, make.ZERO, span),
            *masked,
            Assign(anyone, make.op("or", anyone, active), span),
            If(make.equal(anyone, make.ZERO), (Leave(label, span),), (), span),
        )
        return Let(active, make.ONE, span), Block(label, (Repeat(round, span),), span)

    def _in_lanes(self, stmt: Stmt) -> bool:
        if isinstance(stmt, Let):
            return stmt.variable in self.differing
        return _is_simple(stmt)

    def _groups(self, body: Body) -> Iterator[Stmt | Body]:
        """Runs of statements for the lanes, after the definitions that all lanes share."""
        for simple, group in groupby(body, _is_simple):
            run = tuple(group)
            yield from (stmt for stmt in run if not self._in_lanes(stmt))
            if simple and (own := tuple(filter(self._in_lanes, run))):
                yield own

    def _runs(self, body: Body) -> Iterator[Body]:
        for group in self._groups(body):
            if isinstance(group, tuple):
                yield group
            else:
                yield from (run for inner in bodies(group) for run in self._runs(inner))

    def _body(self, body: Body) -> Body:
        return tuple(
            self._lane_loop(group)
            if isinstance(group, tuple)
            else _unmarked(map_bodies(group, self._body))
            for group in self._groups(body)
        )

    def _lane_loop(self, run: Body) -> Loop:
        lane = Var("lane", INDEX)
        places: dict[Any, Source] = {v: Load(array, (lane,)) for v, array in self.arrays.items()}
        started = tuple(
            replace(s, value=make.const(0, s.variable.type))
            if isinstance(s, Let) and isinstance(s.variable, Var) and s.value is None
            else s
            for s in run
        )
        body = substitute(started, places | {self.loop.index: make.add(self.first, lane)})
        assigned = assigned_in(run)
        vector = assigned.isdisjoint(target for target, _ in self.loop.reductions)
        flags = tuple(Reduction(flag, "or") for flag in assigned & self.flags) if vector else ()
        return Loop(lane, make.ZERO, self.width, body, run[0].span, False, vector, flags, vector)


def _unmarked(stmt: Stmt) -> Stmt:
    return (
        Loop(stmt.index, stmt.start, stmt.stop, stmt.body, stmt.span)
        if isinstance(stmt, Loop)
        else stmt
    )


def _when(condition: Var, body: Body) -> Iterator[Stmt]:
    """The statements, without effect unless the condition holds."""
    for stmt in body:
        if isinstance(stmt, Let | Assign) and not _loads(stmt):
            update = updated_place(stmt)
            yield (
                replace(stmt, value=make.select(condition, update[2], update[1]))
                if update
                else stmt
            )
        else:
            yield If(condition, (stmt,), (), stmt.span)


def _loads(stmt: Stmt) -> bool:
    return any(isinstance(part, Load) for part in nodes(*operands(stmt)))


def _with_subscripts_inlined(loop: Loop) -> Body:
    """Indices are worked out again in each run, so that the C compiler sees that they are adjacent."""
    values: dict[Any, Source] = {}
    for stmt in walk(loop.body):
        if isinstance(stmt, Let) and stmt.variable.type is INDEX and not stmt.variable.mutable:
            value = rewrite(stmt.value, replacing(values)) if stmt.value else make.ZERO
            if (
                is_stable(value)
                and loop.index in variables(value)
                and len(nodes(value)) <= _LARGEST_INLINED
            ):
                values[stmt.variable] = value
    kept = map_statements(
        loop.body, lambda s: () if isinstance(s, Let) and s.variable in values else (s,)
    )
    return substitute(kept, values)
