"""Spell out what each lane does in a kernel, and how it stops.

In a kernel that runs in step, all lanes work out the same scalars and take the same branches. They
share out the loops that are marked `vector`, and the first lane alone does any other writing.

A lane that fails records the outcome and ends. If barriers lie ahead it may not, so it raises a
flag instead, and the group ends as one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from offloom.analysis.accesses import accesses_in, own_accesses
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.reductions import (
    COMPANION,
    ORDERED,
    combine,
    identity,
    merges,
    wins,
)
from offloom.analysis.scans import increments
from offloom.ir import make
from offloom.ir.make import FALSE, LANE, ONE, ROW, TRUE, ZERO, const
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Atomic,
    Barrier,
    Block,
    Body,
    Check,
    Enqueue,
    Expr,
    Fail,
    Function,
    If,
    Kernel,
    Leave,
    Let,
    Load,
    Loop,
    Op,
    Poll,
    Return,
    Stmt,
    Store,
    Swap,
    Var,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    allocations,
    assigned_in,
    clone,
    contains,
    defined_in,
    early_exit,
    map_statements,
    replacing,
    rewrite,
    rewrite_operands,
    substitute,
    used_in,
    walk,
)
from offloom.ir.types import BOOL, INDEX, ScalarType
from offloom.lower.barriers import Phases
from offloom.lower.collectives import Collectives
from offloom.target.gpu import Gpu

_STOPPED = Op("stopped", (), BOOL)
_FUEL = 4096
"""The iterations between two looks at whether to stop."""
_AT_A_TIME = 3
"""Reductions that share their barriers. Each needs local memory of its own."""
_SCANNED_IN_TURN = 8
"""The neighbouring iterations of a scan that one lane takes."""

_EXITS = Check | Return | Poll


class Team:
    """`may_find_failure` says that the call may have failed before this kernel starts."""

    def __init__(self, launch: Enqueue, gpu: Gpu, may_find_failure: bool) -> None:
        kernel = launch.kernel
        self.code = code = Sketch(kernel.span)
        self.between: dict[Var, tuple[Expr, ...]] = {}
        """Indices, with the bounds that they lie between."""
        self.lanes = launch.lanes if make.integer_of(launch.lanes) else make.LANES
        shared = [
            p for p in kernel.parameters if isinstance(p, ArrayVar) and p not in kernel.unaliased
        ]
        overlaps = frozenset(frozenset((a, b)) for a in shared for b in shared)
        aliases = Aliases(Function("kernel", kernel.parameters, kernel.body, overlaps=overlaps))
        updated = {s.array for s in walk(kernel.body) if isinstance(s, Atomic | Swap)}
        self.contested = {
            array
            for array in used_in(kernel.body)
            if isinstance(array, ArrayVar) and array.type.space == "global"
            if any(aliases.may_touch(array, other) for other in updated)
        }
        """Other groups may change them between the loads of two lanes."""
        self.phases = Phases(code, aliases.may_touch)
        self.together = Collectives(
            self.phases, self.lanes, kernel.most_lanes, gpu.dialect == "cuda"
        )
        self.is_first = make.equal(LANE if kernel.in_step else make.add(LANE, ROW), ZERO)
        self.end = next_serial()
        self.fuel = (
            code.mutable("fuel", const(_FUEL, ScalarType.I32))
            if contains(kernel.body, Poll)
            else None
        )
        self.flag = ArrayVar("failed", make.dense_type(BOOL, [ONE], "local"))
        self.has_flag = False
        self.body = self._lowered(kernel, may_find_failure, gpu)

    def _lowered(self, kernel: Kernel, may_find_failure: bool, gpu: Gpu) -> Body:
        code = self.code
        start = _STOPPED if may_find_failure else FALSE
        with code.aside() as body:
            if kernel.in_step:
                self._in_step(kernel.body, is_last=True)
            else:
                code.emit(*self._with_exits(kernel.body))
        if self.has_flag or (
            may_find_failure and (contains(body, Barrier) or gpu.polls_atomically)
        ):
            code.emit(Let(self.flag, Alloc((ONE,), False, 0), code.span))
            with code.when(self.is_first):
                code.store(self.flag, [ZERO], start)
            code.emit(Barrier(code.span))
            if may_find_failure:
                body[:0] = (
                    self._leave_if(Load(self.flag, (ZERO,))),
                    *[Barrier(code.span)] * self.has_flag,
                )
        elif may_find_failure:
            body.insert(0, self._leave_if(start))
        # OpenCL wants local arrays declared in the outermost scope.
        whole = (
            *self.together.declarations.body,
            *code.body,
            Block(self.end, tuple(body), code.span),
        )
        local = [let for v, let in allocations(walk(whole)).items() if v.type.space == "local"]  # type: ignore[union-attr]
        return (*local, *map_statements(whole, lambda stmt: () if stmt in local else (stmt,)))

    # --- Stopping ---

    def _leave_if(self, condition: Expr) -> Stmt:
        return If(condition, (Leave(self.end, self.code.span),), (), self.code.span)

    def _with_exits(self, body: Body, label: int | None = None) -> Body:
        """With a label, a lane that stops raises the flag and goes there."""

        def change(stmt: Stmt) -> Iterable[Stmt]:
            if not isinstance(stmt, _EXITS):
                return (stmt,)
            code = Sketch(stmt.span)
            exit = [Store(self.flag, (ZERO,), TRUE, stmt.span)] * (label is not None) + [
                Leave(self.end if label is None else label, stmt.span)
            ]
            if isinstance(stmt, Poll):
                assert self.fuel is not None
                code.assign(self.fuel, make.sub(self.fuel, const(1, self.fuel.type)))
                with code.when(make.less(self.fuel, const(0, self.fuel.type))):
                    code.assign(self.fuel, const(_FUEL, self.fuel.type))
                    code.emit(If(_STOPPED, tuple(exit), (), stmt.span))
            else:
                with code.when(make.negate(stmt.condition) if isinstance(stmt, Check) else TRUE):
                    code.emit(Fail(stmt.outcome, stmt.values, stmt.span), *exit)
            return code.body

        return map_statements(body, change)

    @contextmanager
    def _apart(self, is_last: bool) -> Iterator[None]:
        """A phase in which the lanes go their own ways."""
        code = self.code
        with self.phases.phase():
            with code.aside() as body:
                yield
            if is_last or not (may_stop := contains(body, _EXITS)):
                code.emit(*self._with_exits(tuple(body)))
                return
            label = next_serial()
            code.emit(Block(label, self._with_exits(tuple(body), label), code.span))
        if may_stop:
            self.has_flag = True
            with self.phases.phase():
                code.emit(self._leave_if(Load(self.flag, (ZERO,))))

    # --- Code that the group runs as one ---

    def _in_step(self, body: Body, is_last: bool = False) -> None:
        code = self.code
        shared_until = max((at + 1 for at, stmt in enumerate(body) if _is_shared(stmt)), default=0)
        body, tail = (body[:shared_until], body[shared_until:]) if is_last else (body, ())
        for is_store, run in groupby(body, lambda stmt: isinstance(stmt, Store)):
            if is_store:
                self._by_first_lane(tuple(run))
                continue
            for stmt in (new for old in run for new in self._with_one_view(old)):
                outer = assigned_in([stmt]) - defined_in([stmt])
                if isinstance(stmt, Loop) and stmt.vector:
                    self._share(stmt, is_last and stmt in body[-1:] and not tail)
                elif not (_is_shared(stmt) or self._is_for_one_lane(stmt)):
                    with self.phases.phase():
                        code.emit(*self._with_exits((stmt,)))
                elif (
                    _is_shared(stmt)
                    or early_exit((stmt,))
                    or not all(isinstance(v, Var) for v in outer)
                ):
                    self.phases.around(stmt, self._in_step)
                else:
                    self._by_first_lane((stmt,))
                    changed = sorted(
                        (v for v in outer if isinstance(v, Var)), key=lambda v: v.serial
                    )
                    if changed:
                        self.together.broadcast(changed, self.is_first)
        if tail:
            self._by_first_lane(tail, is_last=True)

    def _is_for_one_lane(self, stmt: Stmt) -> bool:
        is_contested = any(access.array in self.contested for access in accesses_in((stmt,)))
        return bool(written_in((stmt,))) or is_contested or contains([stmt], Poll)

    def _with_one_view(self, stmt: Stmt) -> Body:
        """What the statement itself learns of contested elements, it gets through a variable."""
        code = Sketch(stmt.span)
        if isinstance(stmt, Atomic | Swap) and (seen := stmt.variable):
            shared, own = code.mutable(seen.name, const(0, seen.type)), Var("old", seen.type)
            update = replace(stmt, variable=own), Assign(shared, own, stmt.span)
            code.emit(Block(next_serial(), update, stmt.span), Let(seen, shared, stmt.span))
        elif isinstance(stmt, Let | If | Loop | Check):
            loads = (
                Load(a.array, a.indices) for a in own_accesses(stmt) if a.array in self.contested
            )
            seen_by = {load: code.mutable("seen", const(0, load.type)) for load in loads}
            code.emit(*(Assign(shared, load, stmt.span) for load, shared in seen_by.items()))
            code.emit(_with_loads(stmt, seen_by) if seen_by else stmt)
        return code.body or (stmt,)

    def _by_first_lane(self, body: Body, is_last: bool = False) -> None:
        with self._apart(is_last), self.code.when(self.is_first):
            self.code.emit(*body)

    def _share(self, loop: Loop, is_last: bool) -> None:
        code = self.code
        with self.phases.phase():
            start = code.let("start", loop.start)
            count = code.let("count", make.trips(start, loop.stop))
        if loop.scans:
            self._scan(loop, start, count)
            return
        own = {
            t: code.mutable(t.name, identity(op, t.type))
            for t, op in loop.reductions
            if isinstance(t, Var)
        }
        ordered = [
            (own[t], operator)
            for t, operator in loop.reductions
            if operator in ORDERED and t in own
        ]
        places = [code.mutable("place", make.add(count, LANE)) for _ in ordered]
        last_round = make.op("quotient", make.sub(make.sub(count, LANE), ONE), self.lanes)
        rounds = make.select(make.less(LANE, count), make.add(last_round, ONE), ZERO)
        is_due, (length, lanes) = make.TRUE, map(make.integer_of, (count, self.lanes))
        if length is not None and lanes and (length <= lanes or not length % lanes):
            rounds = const(max(length // lanes, 1))
            is_due = make.less(LANE, count) if length < lanes else make.TRUE
        with (
            self._apart(is_last and not own),
            code.when(is_due),
            code.loop("round", ZERO, rounds, vector=True) as turn,
        ):
            step = self._between(make.add(make.mul(turn, self.lanes), LANE), count)
            self._define(loop, make.add(start, step))
            before = [code.let("before", best) for best, _ in ordered]
            code.emit(*substitute(loop.body, own))
            for (best, operator), old, place in zip(ordered, before, places, strict=True):
                code.assign(place, make.select(wins(operator, old, best), step, place))
        self._combine(loop, own, places)

    def _between(self, value: Expr, *bounds: Expr) -> Expr:
        variable = self.code.let("step", value)
        if variable is not value and isinstance(variable, Var):
            self.between[variable] = bounds
        return variable

    def _define(self, loop: Loop, value: Expr) -> None:
        self.code.emit(Let(loop.index, value, loop.span))
        self.between[loop.index] = loop.start, loop.stop

    def _combine(self, loop: Loop, own: dict[Any, Var], places: list[Var]) -> None:
        """The lanes took turns, so of equal extremes the one from the first iteration must win."""
        plain = [(own[t], op) for t, op in loop.reductions if op not in (*ORDERED, COMPANION)]
        for at in range(0, len(plain), _AT_A_TIME):
            variables, operators = zip(*plain[at : at + _AT_A_TIME], strict=True)
            self.together.reduce(variables, partial(_each, operators))
        followers = [own[t] for t, operator in loop.reductions if operator == COMPANION]
        ordered = ((own[t], operator) for t, operator in loop.reductions if operator in ORDERED)
        for (best, operator), place in zip(ordered, places, strict=True):
            first = self.code.mutable("place", place)
            self.together.reduce([best, first], partial(_first_extreme, operator))
            if followers:
                self.together.broadcast(followers, make.equal(place, first))
        self.code.emit(*merges(loop, own))

    def _scan(self, loop: Loop, start: Expr, count: Expr) -> None:
        code, turn = self.code, const(_SCANNED_IN_TURN)
        totals = [target for target, _ in loop.scans if isinstance(target, Var)]
        add = partial(_each, [operator for _, operator in loop.scans])
        nothing = [
            identity(operator, t.type) for t, (_, operator) in zip(totals, loop.scans, strict=True)
        ]
        number = Var("round", INDEX)

        def one_round(_: Body) -> None:
            first = self._between(
                make.mul(make.add(make.mul(number, self.lanes), LANE), turn), count
            )
            steps = (
                make.add(start, first),
                make.add(start, make.op("min", make.add(first, turn), count)),
            )
            own = [
                code.mutable(total.name, value)
                for total, value in zip(totals, nothing, strict=True)
            ]

            def run(body: Body) -> None:
                with self._apart(is_last=False):
                    serial = Loop(loop.index, *steps, body, loop.span)
                    code.emit(*clone((serial,), dict(zip(totals, own, strict=True))))

            run(increments(loop.body, totals))
            sums = self.together.scan(own, add, nothing)
            for variable, value in zip(own, add(totals, own), strict=True):
                code.assign(variable, value)
            run(loop.body)
            for variable, value in zip(totals, add(totals, sums), strict=True):
                code.assign(variable, value)

        rounds = make.pieces(count, make.mul(self.lanes, turn))
        self.phases.around(Loop(number, ZERO, rounds, loop.body, loop.span), one_round)


def _with_loads(stmt: Stmt, values: dict[Load, Var]) -> Stmt:
    """A load that is part of another's subscript may have been replaced before that one is met."""
    inner = replacing(values)
    keys = {
        Load(k.array, tuple(rewrite(i, inner) for i in k.indices)): v for k, v in values.items()
    }
    return rewrite_operands(stmt, replacing(keys))


def _is_shared(stmt: Stmt) -> bool:
    return any(isinstance(s, Barrier) or (isinstance(s, Loop) and s.vector) for s in walk([stmt]))


def _each(operators: Sequence[str], earlier: Sequence[Expr], later: Sequence[Expr]) -> list[Expr]:
    return [combine(*parts) for parts in zip(operators, earlier, later, strict=True)]


def _first_extreme(operator: str, mine: Sequence[Expr], theirs: Sequence[Expr]) -> list[Expr]:
    is_earlier = make.all_of(make.equal(mine[0], theirs[0]), make.less(theirs[1], mine[1]))
    take = make.any_of(wins(operator, mine[0], theirs[0]), is_earlier)
    return [make.select(take, *pair) for pair in zip(theirs, mine, strict=True)]
