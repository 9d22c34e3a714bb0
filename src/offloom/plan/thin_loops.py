"""Keep a traversal in one kernel for as long as its steps are small.

Such a step takes less time than the host needs to launch it and hear of the result. One group runs
the loop, helped by the others where they can meet at a barrier (`transform/crew.py`). It foresees
the work of each step, and leaves a large one to the host, which has better kernels for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from offloom.analysis.aliasing import Aliases
from offloom.ir import make
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Block,
    Body,
    Expr,
    If,
    Leave,
    Let,
    Loop,
    Reduction,
    Repeat,
    Stmt,
    Var,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, defined_in, is_stable, map_statements, variables, walk
from offloom.ir.types import F64, INDEX
from offloom.plan import costs
from offloom.target.gpu import Gpu
from offloom.transform.crew import can_post
from offloom.transform.foresight import foreseen
from offloom.transform.ragged import outermost_loops, outside_loops, ragged, with_outermost_loops
from offloom.transform.swaps import numbered
from offloom.transform.updates import with_atomics

_THIN = 2.0**17
"""For each group, in the host's cycles."""
_ITEM = 8
_LONGEST_ROW = 256


class Thin(NamedTuple):
    kernel: Block
    loop: Repeat
    """It starts each of its iterations with the kernel."""
    groups: int


def with_thin_steps(loop: Repeat, aliases: Aliases, gpu: Gpu) -> Thin | None:
    nests, span = list(outermost_loops(loop.body)), loop.span
    own = defined_in(loop.body)

    def varies(nest: Loop) -> bool:
        ends = (nest.start, nest.stop)
        return not all(map(is_stable, ends)) or not own.isdisjoint(variables(*ends))

    if (
        not all(nest.parallel and nest.unordered >= nest.declared for nest in nests)
        or not any(varies(nest) and (nest.declared or ragged(nest, aliases)) for nest in nests)
        or any(isinstance(stmt, Repeat) for stmt in outside_loops(loop.body))
        or (plain := numbered(loop.body)) is None
    ):
        return None
    inside = {stmt.label for stmt in walk(loop.body) if isinstance(stmt, Block)}
    leaves = (s.label for s in walk(loop.body) if isinstance(s, Leave) and s.label not in inside)
    numbers = {label: const(number) for number, label in enumerate(dict.fromkeys(leaves), 1)}
    way_out, end = Var("exit", INDEX, mutable=True), next_serial()

    def leaving(stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Leave) and stmt.label in numbers:
            yield from (Assign(way_out, numbers[stmt.label], span), Leave(end, span))
        else:
            yield stmt

    code, made = Sketch(span), defined_in(plain.body)
    can_meet = gpu.groups_can_meet and all(can_post(s, made) for s in outermost_loops(plain.body))
    groups = gpu.units if can_meet else 1
    limit = const(_THIN * groups, F64)
    work = _work_of(loop.body, limit, aliases, code)
    code.emit(If(make.less(limit, work), (Leave(end, span),), (), span))
    code.emit(*clone(map_statements(with_outermost_loops(loop.body, _by_the_lanes), leaving)))
    whole = numbered(code.body)
    assert whole is not None
    kernel = Block(end, (Repeat(whole.body, span),), span)
    exits = (
        If(make.equal(way_out, n), (Leave(label, span),), (), span) for label, n in numbers.items()
    )
    first = (Let(way_out, ZERO, span), *whole.before, kernel, *whole.after, *exits)
    return Thin(kernel, Repeat((*first, *loop.body), span), groups)


def _by_the_lanes(nest: Loop) -> Body:
    arrays = {t: operator for t, operator in nest.reductions if isinstance(t, ArrayVar)}
    scalars = tuple(own for own in nest.reductions if own.target not in arrays)
    return (replace(nest, body=with_atomics(nest.body, arrays), reductions=scalars, vector=True),)


def _work_of(body: Body, limit: Expr, aliases: Aliases, code: Sketch) -> Var:
    work = code.mutable("work", const(0, F64))

    def count(nest: Loop, end: Leave) -> Body:
        own, rows = Sketch(nest.span), ragged(nest, aliases)
        own.assign(
            work, make.add(work, costs.work_of(nest, const(0, F64) if rows else None).cycles)
        )
        own.emit(If(make.less(limit, work), (end,), (), own.span))
        if rows:
            marks = {"parallel": True, "vector": True, "reductions": (Reduction(work, "add"),)}
            with own.loop("row", nest.start, nest.stop, **marks) as row:
                length = own.let("length", rows.length(own, row))
                cost = make.mul(make.cast(length, F64), const(_ITEM, F64))
                is_long = make.less(const(_LONGEST_ROW), length)
                own.assign(work, make.add(work, make.select(is_long, limit, cost)))
        return own.body

    code.emit(*foreseen(body, count))
    return work
