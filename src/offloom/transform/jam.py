"""Run several iterations of a parallel outer loop in step, one in each SIMD lane.

Its inner loops stay outside, and each run of simple statements between them becomes a loop over the
lanes. A variable that lives from one such run to another becomes an array with a place for each
lane. Every iteration still does its own arithmetic in its own order.

A scratch array gets one more axis, for the lanes. A loop that can be left early goes on until all
lanes have left it, and skips those that have.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, takewhile
from typing import Any

from offloom.analysis.accesses import accesses_in, contents_used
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
    clone,
    defined_in,
    has_loop,
    is_stable,
    map_bodies,
    map_statements,
    nodes,
    nodes_in,
    operands,
    replacing,
    rewrite,
    rewrite_body,
    substitute,
    used_in,
    variables,
    walk,
)
from offloom.ir.types import BOOL, INDEX

_LARGEST_INLINED = 24
_ROUND, _MOST_STEPS = 200, 4
"""The nodes and the steps that lanes run before they look whether any is still in its loop."""


def differing(loop: Loop) -> set[Variable]:
    """The variables that need not have one value in all lanes."""
    found: set[Variable] = {loop.index} | assigned_in(loop.body)
    found |= {stmt.array for stmt in walk(loop.body) if isinstance(stmt, Store)}
    for stmt in walk(loop.body):
        if isinstance(stmt, Let) and (
            stmt.variable.mutable
            or isinstance(stmt.value, Alloc)
            or not found.isdisjoint(contents_used(*operands(stmt)))
        ):
            found.add(stmt.variable)
    return found


def _is_simple(stmt: Stmt) -> bool:
    if isinstance(stmt, If):
        return all(map(_is_simple, stmt.then + stmt.otherwise))
    if isinstance(stmt, Let | Assign):
        return isinstance(stmt.variable, Var)
    return isinstance(stmt, Store) or (isinstance(stmt, Check) and stmt.deferrable)


def _loop_with_exits(stmt: Stmt) -> tuple[Body, Loop | Repeat, Body] | None:
    """What comes before, the loop, and what follows, if a block is no more than these."""
    if not isinstance(stmt, Block):
        return None
    before = tuple(takewhile(_is_simple, stmt.body))
    loop, *after = stmt.body[len(before) :] or (None,)
    if not isinstance(loop, Loop | Repeat):
        return None
    masked = (*loop.body, *after)
    if not all(_is_simple(s) or _exit(s, stmt.label) for s in masked):
        return None
    # A definition or a test cannot be skipped, so it must be safe in a lane that has left.
    if any(isinstance(inner, Let | If) and _loads(inner) for inner in walk(masked)):
        return None
    return before, loop, tuple(after)


def _exit(stmt: Stmt, label: int) -> If | None:
    match stmt:
        case If(_, (*before, Leave(target)), ()) if target == label and all(
            map(_is_simple, before)
        ):
            return stmt
    return None


def scratch_arrays(loop: Loop) -> dict[ArrayVar, Alloc]:
    """Those that each iteration makes for itself, and uses only element by element."""
    made = {
        s.variable: s.value for s in loop.body if isinstance(s, Let) and isinstance(s.value, Alloc)
    }
    uses, accesses = Counter(used_in(loop.body)), Counter(a.array for a in accesses_in(loop.body))
    return {
        a: alloc for a, alloc in made.items() if isinstance(a, ArrayVar) and uses[a] == accesses[a]
    }


def can_jam(loop: Loop) -> bool:
    own, scratch = differing(loop), scratch_arrays(loop)

    def in_step(body: Body) -> bool:
        for stmt in body:
            if isinstance(stmt, Loop):
                if not (
                    own.isdisjoint(contents_used(stmt.start, stmt.stop)) and in_step(stmt.body)
                ):
                    return False
            elif isinstance(stmt, If) and has_loop([stmt]):
                if not (
                    own.isdisjoint(contents_used(stmt.condition))
                    and in_step(stmt.then + stmt.otherwise)
                ):
                    return False
            elif found := _loop_with_exits(stmt):
                if not own.isdisjoint(contents_used(*operands(found[1]))):
                    return False
            elif isinstance(stmt, Let) and stmt.variable in scratch:
                if not own.isdisjoint(contents_used(*operands(stmt))):
                    return False
            elif not _is_simple(stmt):
                return False
        return True

    return (
        loop.parallel and all(isinstance(t, Var) for t, _ in loop.reductions) and in_step(loop.body)
    )


def jam(loop: Loop, first: Expr, width: int, out_of_memory: int) -> Body:
    """The iterations from `first` to `first + width`."""
    assert can_jam(loop)
    return _Jam(loop, first, width, out_of_memory).statements()


class _Jam:
    def __init__(self, loop: Loop, first: Expr, width: int, out_of_memory: int) -> None:
        self.first, self.width, self.out_of_memory = first, make.const(width), out_of_memory
        self.flags: set[Variable] = set()
        """For each `while` loop, whether any lane is still in it."""
        self.loop = loop = replace(
            loop, body=map_statements(_with_subscripts_inlined(loop), self._masked)
        )
        self.scratch = {
            array: ArrayVar(
                array.name, make.dense_type(array.type.element, (*alloc.shape, self.width))
            )
            for array, alloc in scratch_arrays(loop).items()
        }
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
        return (*arrays, *map(self._widened, self._body(self.loop.body)))

    def _widened(self, stmt: Stmt) -> Stmt:
        match stmt:
            case Let(ArrayVar() as array, Alloc() as alloc):
                return Let(
                    self.scratch[array], replace(alloc, shape=(*alloc.shape, self.width)), stmt.span
                )
        return stmt

    def _masked(self, stmt: Stmt) -> Body:
        if not isinstance(stmt, Block) or (found := _loop_with_exits(stmt)) is None:
            return (stmt,)
        before, loop, after = found
        # Flags are as wide as the data, so that they take no more vectors than it does.
        span, active, anyone = stmt.span, Var("active", INDEX, True), Var("anyone", INDEX, True)
        self.flags.add(anyone)
        count = max(min(_ROUND // len(nodes_in(loop.body)), _MOST_STEPS), 1)
        steps = tuple(s for _ in range(count) for s in clone(loop.body))
        rest: Body = ()
        if isinstance(loop, Loop) and count > 1 and is_stable(loop.start) and is_stable(loop.stop):
            # The steps that fill no round come first, one at a time.
            trips = make.trips(loop.start, loop.stop)
            middle = make.add(loop.start, make.op("remainder", trips, make.const(count)))
            (single,) = clone((replace(loop, stop=middle),))
            rest = (map_bodies(single, lambda b: tuple(_while_active(b, active, stmt.label))),)
            number = Var("round", INDEX)
            first = make.add(middle, make.mul(number, make.const(count)))
            indices = (make.add(first, make.const(step)) for step in range(count))
            steps = tuple(s for index in indices for s in clone(loop.body, {loop.index: index}))
            loop = Loop(number, make.ZERO, make.op("quotient", trips, make.const(count)), (), span)
        elif isinstance(loop, Loop):
            steps = loop.body
        round = (
            Let(anyone, make.ZERO, span),
            *_while_active(steps, active, stmt.label),
            Assign(anyone, make.op("or", anyone, active), span),
            If(make.equal(anyone, make.ZERO), (Leave(stmt.label, span),), (), span),
        )
        body = (*rest, replace(loop, body=round), *_while_active(after, active, stmt.label))
        return *before, Let(active, make.ONE, span), replace(stmt, body=body)

    def _in_lanes(self, stmt: Stmt) -> bool:
        return _is_simple(stmt) and (not isinstance(stmt, Let) or stmt.variable in self.differing)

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

        def in_own_lane(node: Any) -> Any:
            is_scratch = type(node) is Load and node.array in self.scratch
            return Load(self.scratch[node.array], (*node.indices, lane)) if is_scratch else node

        body = rewrite_body(body, in_own_lane)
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


def _while_active(body: Body, active: Var, label: int) -> Iterator[Stmt]:
    """The statements, without effect in a lane that has left the block."""
    going: Expr = make.op("ne", active, make.ZERO)
    for stmt in body:
        span = stmt.span
        if exit := _exit(stmt, label):
            leaving, staying = Var("leaving", BOOL), Var("staying", BOOL)
            yield Let(leaving, make.all_of(going, exit.condition), span)
            yield Let(staying, make.all_of(going, make.negate(exit.condition)), span)
            yield from _when(leaving, exit.then[:-1])
            going = staying
        else:
            yield from _when(going, (stmt,))
    if body:
        yield Assign(active, make.cast(going, INDEX), body[-1].span)


def _when(condition: Expr, body: Body) -> Iterator[Stmt]:
    for stmt in body:
        if isinstance(stmt, Let):
            yield stmt
        elif isinstance(stmt, Assign) and (update := updated_place(stmt)) and not _loads(stmt):
            yield replace(stmt, value=make.select(condition, update[2], update[1]))
        else:
            yield If(condition, (stmt,), (), stmt.span)


def _loads(stmt: Stmt) -> bool:
    return any(isinstance(part, Load) for part in nodes(*operands(stmt)))


def _with_subscripts_inlined(loop: Loop) -> Body:
    """Indices are worked out again in each run, so that the C compiler sees them as adjacent."""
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
