"""Give vector loops a body that the C compiler can put in SIMD lanes.

Checks become a reduction that finds the first one to fail, and is tested after the loop. Reductions
of floats get an explicit accumulator for each lane: the C compiler may not reorder them itself, and
this way the order of additions is part of the program.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from offloom.analysis.reductions import combine, identity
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
from offloom.ir.traverse import clone, map_statements, nodes_in, rewrite_body, walk
from offloom.ir.types import F32, INDEX, ScalarType
from offloom.lower.arithmetic import fuse_multiply_add
from offloom.plan.costs import own_cost
from offloom.plan.planner import Planner

_ROUNDS_PER_BLOCK = 32
"""How many terms a lane adds up before the lanes are combined. It bounds the rounding error."""
_SHORTEST_IN_LANES = 12
_LIGHT_BODY = 10
"""In cycles. Up to here the latency of an addition shows, so several vectors are kept in flight."""


def lower_vectors(function: Function, planner: Planner) -> Function:
    def change(stmt: Stmt) -> Iterable[Stmt]:
        if not (isinstance(stmt, Loop) and stmt.vector):
            return (stmt,)
        before, loop, after = _defer_checks(stmt)
        if any(target.type.is_float for target, _ in loop.reductions):  # type: ignore[union-attr]
            return (*before, *_Lanes(loop, planner, function.out_of_memory).statements(), *after)
        return (*before, loop, *after)

    return replace(function, body=map_statements(function.body, change))


def _defer_checks(loop: Loop) -> tuple[Body, Loop, Body]:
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


class _Lanes:
    def __init__(self, loop: Loop, planner: Planner, out_of_memory: int) -> None:
        self.loop, self.span, self.out_of_memory = loop, loop.span, out_of_memory
        self.fma = planner.cpu.has_fma and not planner.options.exact
        self.targets = {t: operator for t, operator in loop.reductions if isinstance(t, Var)}
        self.precise = {
            stmt.variable
            for stmt in walk(loop.body)
            if isinstance(stmt, Assign)
            and isinstance(stmt.value, Op)
            and stmt.value.name == "accumulate"
        }
        self.light = sum(map(own_cost, walk(loop.body))) <= _LIGHT_BODY
        bits = min(target.type.bits for target in self.targets if target.type.is_float)
        self.vector = planner.cpu.vector_bytes * 8 // bits
        self.width = self.vector * (4 if len(self.targets) <= 2 or not self.light else 2)
        shape = (const(self.width),)
        self.lanes = {
            t: ArrayVar(t.name, make.dense_type(t.type, shape, "private")) for t in self.targets
        }

    def _loop(self, count: Expr, body_at: Any, vector: bool = True) -> Loop:
        index = Var("lane" if vector else "i", INDEX)
        return Loop(
            index, ZERO, count, tuple(body_at(index)), self.span, parallel=vector, vector=vector
        )

    def _let(self, name: str, value: Expr) -> tuple[Var, Let]:
        return (variable := Var(name, value.type)), Let(variable, value, self.span)

    def _round(self, first: Expr, count: Expr) -> Loop:
        """One iteration in each of the first `count` lanes."""

        def body(lane: Var) -> Body:
            places = {target: Load(lanes, (lane,)) for target, lanes in self.lanes.items()}
            copy = clone(self.loop.body, places | {self.loop.index: make.add(first, lane)})
            return map_statements(copy, self._plain_update)

        return self._loop(count, body)

    def _plain_update(self, stmt: Stmt) -> Iterable[Stmt]:
        if not (
            isinstance(stmt, Store)
            and stmt.array in self.lanes.values()
            and isinstance(stmt.value, Op)
        ):
            return (stmt,)
        value: Expr = stmt.value
        if stmt.value.name == "accumulate":
            value = make.add(*stmt.value.args)
        if self.fma and isinstance(value, Op) and Load(stmt.array, stmt.indices) in value.args:
            value = fuse_multiply_add(value)
        return (replace(stmt, value=value),)

    def _total(self, target: Var) -> Iterable[Stmt]:
        lanes, operator = self.lanes[target], self.targets[target]

        def tree(places: list[Expr]) -> Expr:
            if len(places) == 1:
                return Load(lanes, (places[0],))
            return combine(operator, tree(places[::2]), tree(places[1::2]))

        def halve(half: int) -> Loop:
            def body(lane: Var) -> Body:
                return (
                    Store(lanes, (lane,), tree([lane, make.add(lane, const(half))]), self.span),
                )

            return self._loop(const(half), body)

        half = self.width // 2
        while half >= 2:
            yield halve(half)
            half //= 2
        total, let = self._let("total", tree([ZERO, ONE]))
        name = "accumulate" if target in self.precise else operator
        yield from (let, Assign(target, combine(name, target, total), self.span))

    def _block(self, first: Expr, count: Expr) -> Iterable[Stmt]:
        width = const(self.width)
        for target, lanes in self.lanes.items():
            start = identity(self.targets[target], target.type)
            yield Let(lanes, Alloc((width,), False, self.out_of_memory), self.span)
            yield self._loop(width, lambda lane: [Store(lanes, (lane,), start, self.span)])  # noqa: B023
        shift = const(self.width.bit_length() - 1)
        if self.light:
            rounds, let = self._let("rounds", make.op("shr", count, shift))
            yield let
            yield self._loop(
                rounds, lambda n: [self._round(make.add(first, make.mul(n, width)), width)], False
            )
            done = make.mul(rounds, width)
            yield self._round(make.add(first, done), make.sub(count, done))
        else:

            def partial_round(number: Var) -> Body:
                done = make.mul(number, width)
                return (
                    self._round(
                        make.add(first, done), make.op("min", make.sub(count, done), width)
                    ),
                )

            yield self._loop(
                make.op("shr", make.add(count, const(self.width - 1)), shift), partial_round, False
            )
        for target in self.targets:
            yield from self._total(target)

    def statements(self) -> Body:
        loop, size = self.loop, self.width * _ROUNDS_PER_BLOCK
        start, let_start = self._let("first", loop.start)
        trips, let_trips = self._let("trips", make.sub(loop.stop, start))

        def block(number: Var) -> Body:
            done = make.mul(number, const(size))
            count, let = self._let("count", make.op("min", make.sub(trips, done), const(size)))
            return (let, *self._block(make.add(start, done), count))

        count = make.add(make.op("shr", make.sub(trips, ONE), const(size.bit_length() - 1)), ONE)
        blocks = self._loop(count, block, False)
        if not self.light:
            return let_start, let_trips, blocks
        short = make.less(trips, const(_SHORTEST_IN_LANES))
        return let_start, let_trips, If(short, self._in_order(), (blocks,), self.span)

    def _in_order(self) -> Body:
        """A short loop, in which a precise sum needs to be precise only in its total."""
        own = {t: Var(t.name, t.type, mutable=True) for t in self.targets if t in self.precise}
        plain = replace(self.loop, vector=False, parallel=False, reductions=())
        loop = rewrite_body(
            clone((plain,), own),
            lambda n: make.add(*n.args) if type(n) is Op and n.name == "accumulate" else n,
        )
        return (
            *(Let(part, identity("add", part.type), self.span) for part in own.values()),
            *loop,
            *(Assign(t, make.op("accumulate", t, part), self.span) for t, part in own.items()),
        )
