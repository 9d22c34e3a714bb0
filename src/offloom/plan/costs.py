"""A rough model of how long code takes, in processor cycles."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Body,
    Const,
    Expr,
    If,
    Let,
    Load,
    Loop,
    Op,
    Repeat,
    Stmt,
    Store,
    Var,
)
from offloom.ir.operations import ROUNDED_FUNCTIONS
from offloom.ir.traverse import (
    bodies,
    defined_in,
    has_loop,
    is_stable,
    nodes,
    operands,
    replacing,
    rewrite,
    variables,
    walk,
)
from offloom.ir.types import F64, INDEX
from offloom.transform.unroll import is_short

THREAD_WORK = 36_000
"""The least work that is worth sharing among threads."""

STRIDED_ACCESS = 8
"""How much more an access costs when it does not walk along memory."""

SHORT_LOOP = 256
"""So many iterations need not look whether they should stop."""

_UNKNOWN_TRIPS = 24
_VECTOR_GAIN = 4
_LIGHT_BODY, _SWEEP = 20, 1.25
_OPERATORS = (
    dict.fromkeys(ROUNDED_FUNCTIONS, 20.0)
    | dict.fromkeys(("div", "sqrt", "floordiv", "mod"), 4.0)
    | {"pow": 40.0, "fmod": 30.0}
)
_LATENCIES = {"min": 2, "max": 2, "mul": 3, "div": 12, "floordiv": 12, "mod": 12, "sqrt": 18}
_LARGEST_BOUND = 40


def own_cost(stmt: Stmt) -> float:
    """Of the statement itself, apart from its bodies."""
    total = 1.0 if isinstance(stmt, Store) else 0.0
    pending = list(operands(stmt))
    for node in pending:
        if isinstance(node, Op):
            total += _OPERATORS.get(node.name, 0.4)
            pending += node.args
        elif isinstance(node, Load | Alloc):
            total += 0.6 if isinstance(node, Load) else 40
    return total


def recurrence_latency(loop: Loop, facts: Facts) -> float:
    """From the element or variable that one iteration leaves, to the one that the next does."""

    def place(array: ArrayVar, indices: Iterable[Expr]) -> object:
        return array, [facts.symbols.polynomial(index) for index in indices]

    earlier = replacing({loop.index: make.sub(loop.index, make.ONE)})
    stores = [stmt for stmt in walk(loop.body) if isinstance(stmt, Store)]
    left = [place(s.array, (rewrite(index, earlier) for index in s.indices)) for s in stores]
    ready: dict[Any, float] = {}

    def time(value: Any) -> float:
        if isinstance(value, Load):
            return 0 if place(value.array, value.indices) in left else -math.inf
        if not isinstance(value, Op):
            return ready.get(value, -math.inf)
        own = _LATENCIES.get(value.name, 1) + 2 * value.type.is_float
        return max(map(time, value.args), default=-math.inf) + own

    for stmt in walk(loop.body):
        if isinstance(stmt, Assign) and stmt.variable in variables(stmt.value):
            ready.setdefault(stmt.variable, 0)
        if isinstance(stmt, Let | Assign):
            ready[stmt.variable] = time(stmt.value)
    return max([0, *ready.values(), *(time(store.value) for store in stores)])


def is_adjacent(access: Access, index: Var) -> bool | None:
    """Whether successive values of the index reach neighbouring elements; None if the same one."""
    moving = [axis for axis, at in enumerate(access.indices) if index in variables(at)]
    if not moving:
        return None
    rest = access.indices[moving[0] + 1 :]
    return all(isinstance(at, Const) for at in rest) and (
        not rest or access.array.type.strides[moving[0]] is not None
    )


def access_cost(body: Body, index: Var) -> int:
    """Of the body's accesses, if this were the innermost loop's index."""
    prices = {None: 0, True: 1, False: STRIDED_ACCESS}
    return sum(prices[is_adjacent(a, index)] * (1 + a.writes) for a in accesses_in(body))


def walks_along(body: Body, index: Var) -> bool:
    return all(is_adjacent(access, index) is not False for access in accesses_in(body))


def is_bounded_by_memory(loop: Loop) -> bool:
    """Whether it walks through an array that really holds an element for each iteration."""
    return any(
        loop.index in variables(index)
        and (access.array.type.dense or access.array.type.strides[axis])
        and all(not isinstance(n, Op) or n.name in ("add", "sub", "mul") for n in nodes(index))
        for access in accesses_in(loop.body)
        for axis, index in enumerate(access.indices)
        if all(isinstance(step, Loop) and is_short(step, SHORT_LOOP) for step in access.path)
    )


def walks_over_data(loop: Loop) -> bool:
    """Tells a sum over rows from a time loop, whose inner loops are the ones to share."""
    return any(loop.index in variables(*access.indices) for access in accesses_in(loop.body))


def is_sweep(loop: Loop) -> bool:
    """Whether it is an innermost parallel loop that does little more than stream through memory."""
    return (
        loop.parallel
        and all(isinstance(target, Var) for target, _ in loop.reductions)
        and not has_loop(loop.body)
        and all(isinstance(stmt, Let | Assign | Store | If) for stmt in walk(loop.body))
        and sum(map(own_cost, walk(loop.body))) <= _LIGHT_BODY
        and is_bounded_by_memory(loop)
        and walks_along(loop.body, loop.index)
    )


class Work(NamedTuple):
    cycles: Expr
    """A float, which can be evaluated before the loop."""
    even: bool
    """All iterations take about as long."""


def work_of(loop: Loop, usual: Expr | None = None) -> Work:
    """`usual` is a float, for the inner loops whose lengths cannot be told."""
    inner = defined_in([loop])
    values: dict[Any, Expr] = {}
    uneven: list[Stmt] = []

    def outside(expr: Expr) -> Expr | None:
        """The typical value, in terms of what is known before the loop."""
        found = rewrite(expr, replacing(values))
        parts = nodes(found)
        usable = is_stable(found) and inner.isdisjoint(parts) and len(parts) <= _LARGEST_BOUND
        return found if usable else None

    def of_loop(stmt: Loop, share: float) -> Expr:
        start, stop = outside(stmt.start), outside(stmt.stop)
        if stmt is loop:
            start, stop = stmt.start, stmt.stop
        elif inner.intersection(variables(stmt.start, stmt.stop)):
            uneven.append(stmt)
        trips: Expr = usual or make.const(_UNKNOWN_TRIPS)
        if start is not None and stop is not None:
            trips = make.op("max", make.sub(stop, start), make.ZERO)
            values[stmt.index] = make.add(start, make.op("shr", trips, make.ONE))
        each = of_body(stmt.body, 1 / _VECTOR_GAIN if stmt.vector else share)
        if is_sweep(stmt):
            # One price, so that all sweeps of a grid get threads or none, and its rows stay put.
            each = make.const(_SWEEP, F64)
        return _times(make.cast(trips, F64), each)

    def of_body(body: Body, share: float) -> Expr:
        fixed, loops = 0.5, []
        for stmt in body:
            fixed += own_cost(stmt)
            if (
                isinstance(stmt, Let)
                and isinstance(stmt.variable, Var)
                and stmt.variable.type is INDEX
            ):
                if not stmt.variable.mutable and (known := outside(stmt.value)) is not None:  # type: ignore[arg-type]
                    values[stmt.variable] = known
            elif isinstance(stmt, Loop):
                loops.append(of_loop(stmt, share))
            elif isinstance(stmt, Repeat):
                uneven.append(stmt)
                loops.append(_times(make.const(_UNKNOWN_TRIPS, F64), of_body(stmt.body, share)))
            else:
                parts = [of_body(arm, share / len(bodies(stmt))) for arm in bodies(stmt)]
                varies = isinstance(stmt, If) and inner.intersection(variables(stmt.condition))
                if varies and not all(isinstance(part, Const) for part in parts):
                    uneven.append(stmt)
                loops += parts
        total: Expr = make.const(
            fixed * share + sum(p.value for p in loops if isinstance(p, Const)), F64
        )
        for part in [part for part in loops if not isinstance(part, Const)][:8]:
            total = make.add(total, part)
        return total

    cycles = of_loop(loop, 1)
    return Work(cycles, not uneven)


def _times(left: Expr, right: Expr) -> Expr:
    if isinstance(left, Const) and isinstance(right, Const):
        return make.const(left.value * right.value, F64)
    return make.mul(left, right)
