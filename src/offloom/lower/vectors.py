"""Give vector loops a body that the C compiler can put in SIMD lanes.

Checks become a reduction that finds the first one to fail, and is tested after the loop. Reductions
of floats get an explicit accumulator for each lane: the C compiler may not reorder them itself, and
this way the order of additions is part of the program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from offloom.analysis.aliasing import Aliases
from offloom.analysis.reductions import (
    ORDERED,
    combine,
    has_no_negative_zero,
    identity,
    precise_sums,
    type_of,
)
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Body,
    Check,
    Expr,
    Function,
    If,
    Let,
    Load,
    Loop,
    Op,
    Reduction,
    Stmt,
    Store,
    Var,
)
from offloom.ir.traverse import (
    bodies,
    clone,
    map_bodies,
    map_statements,
    nodes_in,
    rewrite_body,
    walk,
)
from offloom.ir.types import F32, INDEX, ScalarType
from offloom.plan.costs import own_cost
from offloom.plan.planner import Planner
from offloom.transform.fused_sums import fuse_sums
from offloom.transform.narrow_comparisons import with_narrow_comparisons
from offloom.transform.screening import screened

_ROUNDS_PER_BLOCK = 32
"""How many terms a lane adds up before the lanes are combined. It bounds the rounding error."""
_FEWEST_VECTORS = 2
_LEAST_SCREENED = 8
_LIGHT_BODY = 10
"""In cycles. Up to here the latency of an addition shows, so several vectors are kept in flight."""


def lower_vectors(function: Function, planner: Planner) -> Function:
    aliases = Aliases(function)

    def lowered(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            if not (isinstance(stmt, Loop) and stmt.vector):
                result.append(map_bodies(stmt, lowered))
            elif any(isinstance(s, Check) and not s.deferrable for s in walk(stmt.body)):
                found = screened(stmt, aliases)
                assert found is not None
                pays = make.at_most(const(_LEAST_SCREENED), make.trips(stmt.start, stmt.stop))
                result += found.statements(pays, lowered((found.unchecked,)))
            else:
                bounds, stmt = with_narrow_comparisons(stmt)
                result += bounds
                before, loop, after = defer_checks(stmt)
                for target, operator in loop.reductions:
                    if operator in ORDERED and isinstance(target, Var):
                        first, loop, last = _keep_first_zero(loop, target)
                        before, after = before + first, last + after
                in_floats = any(type_of(target).is_float for target, _ in loop.reductions)
                lanes = (
                    _Lanes(loop, planner, function.out_of_memory).statements()
                    if in_floats
                    else (loop,)
                )
                result += (*before, *lanes, *after)
        return tuple(result)

    return replace(function, body=lowered(function.body))


def with_fused_sums(stmt: Stmt, planner: Planner) -> Stmt:
    return fuse_sums(stmt) if planner.cpu.has_fma and not planner.options.exact else stmt


def _keep_first_zero(loop: Loop, target: Var) -> tuple[Body, Loop, Body]:
    """Lanes lose the order of 0.0 and -0.0, so the first zero's place and sign are kept too."""
    span, zero = loop.span, const(0, target.type)
    initial, first = Var(target.name, target.type), Var("first_zero", INDEX, mutable=True)
    nowhere = const(INDEX.highest)

    candidates = {
        stmt: stmt.value.args[1]
        for stmt in walk(loop.body)
        if isinstance(stmt, Assign) and stmt.variable is target and isinstance(stmt.value, Op)
    }
    if has_no_negative_zero(loop.body, target):
        return (), loop, ()

    def note(stmt: Stmt) -> Iterable[Stmt]:
        if stmt in candidates:
            assert isinstance(stmt, Assign)
            candidate, turn = candidates[stmt], list(candidates).index(stmt)
            place = make.mul(make.sub(loop.index, loop.start), const(2 * len(candidates)))
            key = make.add(
                place,
                make.select(make.op("signbit", candidate), const(2 * turn + 1), const(2 * turn)),
            )
            yield Assign(
                first,
                make.op("min", first, make.select(make.equal(candidate, zero), key, nowhere)),
                span,
            )
        yield stmt

    won = make.all_of(make.equal(target, zero), make.op("ne", initial, zero))
    signed = make.select(
        make.equal(make.op("and", first, ONE), ONE), const(-0.0, target.type), zero
    )
    return (
        (Let(initial, target, span), Let(first, nowhere, span)),
        replace(
            loop,
            body=map_statements(loop.body, note),
            reductions=(*loop.reductions, Reduction(first, "min")),
        ),
        (Assign(target, make.select(won, signed, target), span),),
    )


def defer_checks(loop: Loop) -> tuple[Body, Loop, Body]:
    checks = [stmt for stmt in walk(loop.body) if isinstance(stmt, Check)]
    if not checks:
        return (), loop, ()
    # As wide as the data, so that it takes no more vectors.
    narrow = all(node.type.bits <= 32 for node in nodes_in(loop.body) if isinstance(node, Load))
    narrow &= all(
        n.type is F32 for n in nodes_in(loop.body) if isinstance(n, Op) and n.type.is_float
    )
    type = ScalarType.I32 if narrow else ScalarType.I64
    failed, none = Var("failed", type, mutable=True), const(len(checks), type)

    def record(stmt: Stmt) -> Iterable[Stmt]:
        if not isinstance(stmt, Check):
            return (stmt,)
        own = Op("select", (stmt.condition, none, const(checks.index(stmt), type)), type)
        return (Assign(failed, make.op("min", failed, own), stmt.span),)

    reductions = (*loop.reductions, Reduction(failed, "min"))
    tests = (
        replace(c, condition=make.op("ne", failed, const(n, type))) for n, c in enumerate(checks)
    )
    changed = replace(loop, body=map_statements(loop.body, record), reductions=reductions)
    return (Let(failed, none, loop.span),), changed, tuple(tests)


def _without_precision(node: Any) -> Any:
    return make.add(*node.args) if type(node) is Op and node.name == "accumulate" else node


class _Lanes:
    """Blocks of whole vectors, each with accumulators of its own, and then the rest in order."""

    def __init__(self, loop: Loop, planner: Planner, out_of_memory: int) -> None:
        self.loop, self.span, self.out_of_memory = loop, loop.span, out_of_memory
        plain = replace(loop, body=rewrite_body(loop.body, _without_precision))
        self.plain = plain.body
        (self.fused,) = bodies(with_fused_sums(plain, planner))
        self.targets = {t: operator for t, operator in loop.reductions if isinstance(t, Var)}
        self.precise = precise_sums(loop.body)
        bits = min(target.type.bits for target in self.targets if target.type.is_float)
        self.vector = planner.cpu.vector_bytes * 8 // bits
        self.light = sum(map(own_cost, walk(loop.body))) <= _LIGHT_BODY and len(self.targets) <= 2
        self.in_flight = planner.cpu.unroll or 4
        self.lanes: dict[Var, ArrayVar] = {}

    def statements(self) -> Body:
        loop, span, vector = self.loop, self.span, self.vector
        width = vector * (self.in_flight if self.light else 1)
        size = const(width * _ROUNDS_PER_BLOCK)
        start, stop, whole, count, more = (
            Var(n, INDEX) for n in ("start", "stop", "whole", "count", "more")
        )

        def block(number: Var) -> Body:
            done = make.mul(number, size)
            length = make.op("min", make.sub(whole, done), size)
            return Let(count, length, span), *self._block(make.add(start, done), count, width)

        trips = make.sub(stop, start)
        blocks = make.op("floordiv", make.add(whole, make.sub(size, ONE)), size)
        result: list[Stmt] = [
            Let(start, loop.start, span),
            Let(stop, make.op("max", loop.stop, start), span),
            Let(whole, make.op("and", trips, const(-width)), span),
            self._loop(blocks, block),
        ]
        rest = make.add(start, whole)
        if self.light:
            # Combining the lanes costs about as much as one vector of terms does in order.
            left = make.op("and", make.sub(trips, whole), const(-vector))
            result.append(
                Let(
                    more,
                    make.select(make.less(const(_FEWEST_VECTORS * vector - 1), left), left, ZERO),
                    span,
                )
            )
            result.append(
                If(make.less(ZERO, more), tuple(self._block(rest, more, vector)), (), span)
            )
            rest = make.add(rest, more)
        return *result, *self._in_order(rest, stop)

    def _loop(
        self, count: Expr, body_at: Callable[[Var], Iterable[Stmt]], vector: bool = False
    ) -> Loop:
        index = Var("lane" if vector else "i", INDEX)
        return Loop(index, ZERO, count, tuple(body_at(index)), self.span, False, vector, (), vector)

    def _rounds(self, first: Expr, count: Expr, width: int) -> Loop:
        """`count` times, one iteration in each of the first `width` lanes."""

        def round(number: Var, lane: Var) -> Body:
            places: dict[Any, Expr] = {t: Load(lanes, (lane,)) for t, lanes in self.lanes.items()}
            places[self.loop.index] = make.add(
                make.add(first, make.mul(number, const(width))), lane
            )
            return clone(self.fused, places)

        return self._loop(count, lambda n: [self._loop(const(width), partial(round, n), True)])

    def _set_lanes(self, width: int, value: Callable[[Var, Var], Expr]) -> Loop:
        def body(lane: Var) -> Iterable[Stmt]:
            return (
                Store(lanes, (lane,), value(t, lane), self.span) for t, lanes in self.lanes.items()
            )

        return self._loop(const(width), body, True)

    def _pair(self, target: Var, first: Expr, second: Expr) -> Expr:
        lanes = self.lanes[target]
        return combine(self.targets[target], Load(lanes, (first,)), Load(lanes, (second,)))

    def _fold(self, half: int) -> Loop:
        return self._set_lanes(
            half, lambda t, lane: self._pair(t, lane, make.add(lane, const(half)))
        )

    def _block(self, first: Expr, count: Expr, width: int) -> Iterable[Stmt]:
        shape = (const(width),)
        self.lanes = {
            t: ArrayVar(t.name, make.dense_type(t.type, shape, "private")) for t in self.targets
        }
        for lanes in self.lanes.values():
            yield Let(lanes, Alloc(shape, False, self.out_of_memory), self.span)
        yield self._set_lanes(width, lambda t, _: identity(self.targets[t], t.type))
        yield self._rounds(first, make.op("floordiv", count, const(width)), width)
        while width > 2:
            width //= 2
            yield self._fold(width)
        for target in self.targets:
            total = Var("total", target.type)
            yield Let(total, self._pair(target, ZERO, ONE), self.span)
            yield self._add(target, total)

    def _add(self, target: Var, total: Var) -> Stmt:
        name = "accumulate" if target in self.precise else self.targets[target]
        return Assign(target, combine(name, target, total), self.span)

    def _in_order(self, start: Expr, stop: Expr) -> Body:
        """So few terms need to be precise only in their total."""
        own = {t: Var(t.name, t.type, mutable=True) for t in self.targets if t in self.precise}
        loop = Loop(self.loop.index, start, stop, self.plain, self.span)
        return (
            *(Let(part, identity("add", part.type), self.span) for part in own.values()),
            *clone((loop,), own),
            *(self._add(target, part) for target, part in own.items()),
        )
