"""Share rows of uneven lengths among the CPU's threads.

A sample of the rows tells how much work there is and roughly where it lies. A row that would keep
the other threads waiting is put off, and afterwards has them all for its inner loop.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import ArrayVar, Body, Expr, Let, Load, Loop
from offloom.ir.sketch import Sketch
from offloom.ir.types import F64, INDEX
from offloom.lower.parts import Split
from offloom.plan import costs
from offloom.plan.threads import MOST_PARTS, THREADS
from offloom.transform.ragged import Ragged, with_rows

_SAMPLES = 32
_MOST_PUT_OFF = 8
"""By one part."""
_ITEM_CYCLES = 2


class Sharing(NamedTuple):
    """How loops get to the threads."""

    finish: Callable[[Split], Body]
    parts_for: Callable[[Loop], Expr | None]
    failure: int

    def by_itself(self, loop: Loop) -> Body:
        parts = self.parts_for(loop)
        return (loop,) if parts is None else self.finish(Split(loop, parts, self.failure))


def share_rows(survey: Survey, variant: str, parts: Expr, sharing: Sharing) -> Body:
    rows, code = survey.rows, Sketch(survey.code.span)
    loop = rows.loop
    if variant in ("warp", "group"):
        body = with_rows(loop.body, sharing.by_itself)
        return (Loop(loop.index, loop.start, loop.stop, body, loop.span),)
    split = Split(loop, parts, sharing.failure, survey.boundary)
    if variant == "queues":
        survey.put_off_long_rows(split, sharing.by_itself)
    if variant != "merge":
        return sharing.finish(split)
    with code.when(make.less(ZERO, survey.count)):
        count = code.let("parts", make.op("min", THREADS, const(MOST_PARTS)))
        array = partial(code.array, space="global", failure=sharing.failure)
        measuring, pieces, finishing = rows.merge_path(count, array)
        ((total, _),) = measuring.scans
        code.emit(Let(total, ZERO, code.span), replace(measuring, scans=()))
        code.emit(*sharing.finish(Split(pieces, count, sharing.failure)))
        code.emit(*sharing.by_itself(finishing))
    return code.body


def _number(value: Expr) -> Expr:
    return make.cast(value, F64)


class Survey:
    """`code` must run before anything here is used. It fixes the loop's bounds."""

    def __init__(self, rows: Ragged) -> None:
        self.code = code = Sketch(rows.loop.span)
        start, stop = code.let("start", rows.loop.start), code.let("stop", rows.loop.stop)
        self.rows = rows = replace(rows, loop=replace(rows.loop, start=start, stop=stop))
        self.count = code.let("rows", rows.rows)
        self.samples = code.let("samples", make.op("min", self.count, const(_SAMPLES)))
        self.lengths = code.array("lengths", F64, [const(_SAMPLES)], "private")
        total = code.mutable("total", const(0, F64))
        apart = make.op("quotient", self.count, make.op("max", self.samples, ONE))
        step = code.let("step", apart)
        with code.loop("sample", ZERO, self.samples) as sample:
            length = _number(rows.length(code, make.add(start, make.mul(sample, step))))
            code.store(self.lengths, [sample], length)
            code.assign(total, make.add(total, length))
        self.mean = code.let(
            "mean", make.op("div", total, _number(make.op("max", self.samples, ONE)))
        )

    @property
    def is_light(self) -> Expr:
        """Whether even a single row would be too little for threads."""
        return make.less(self.mean, const(costs.THREAD_WORK / _ITEM_CYCLES, F64))

    def boundary(self, code: Sketch, part: Expr, parts: Expr) -> Expr:
        """How many rows lie before a part. Half the parts go by number, in case the sample errs."""
        one, usual = const(1, F64), make.add(self.mean, const(1, F64))
        whole = make.mul(make.add(usual, usual), _number(self.samples))
        rest = code.mutable("rest", make.op("div", make.mul(whole, _number(part)), _number(parts)))
        passed = code.mutable("passed", const(0, F64))
        with code.loop("sample", ZERO, self.samples) as sample:
            weight = code.let(
                "weight", make.add(make.add(Load(self.lengths, (sample,)), one), usual)
            )
            share = make.op("min", make.op("max", make.op("div", rest, weight), const(0, F64)), one)
            code.assign(passed, make.add(passed, share))
            code.assign(rest, make.sub(rest, weight))
        fraction = make.op("div", passed, _number(make.op("max", self.samples, ONE)))
        before = make.op(
            "min", make.cast(make.mul(fraction, _number(self.count)), INDEX), self.count
        )
        return code.let("before", make.select(make.less(part, parts), before, self.count))

    def put_off_long_rows(self, split: Split, shared: Callable[[Loop], Body]) -> None:
        """`shared` runs an inner loop on threads."""
        rows = self.rows
        before, opening, after = (Sketch(split.span) for _ in range(3))
        counts = before.array("counts", INDEX, [const(MOST_PARTS)], "private")
        table = before.array("long", INDEX, [const(MOST_PARTS), const(_MOST_PUT_OFF)], "private")
        # Most parts then write nothing that another core must fetch.
        with before.loop("part", ZERO, split.parts) as part:
            before.store(counts, [part], ZERO)
        held = opening.mutable("held", ZERO)
        longest = opening.mutable("longest", self._longest(before))

        def note(code: Sketch) -> None:
            code.store(table, [split.part, held], rows.loop.index)
            code.assign(held, make.add(held, ONE))
            code.store(counts, [split.part], held)
            with code.when(make.equal(held, const(_MOST_PUT_OFF))):
                code.assign(longest, const(INDEX.highest))

        split.body = rows.putting_off(partial(make.less, longest), note)
        self._run_each(after, split.parts, counts, table, shared)
        split.before += before.body
        split.opening += opening.body
        split.last += after.body

    def _longest(self, code: Sketch) -> Expr:
        share = make.op("div", make.mul(self.mean, _number(self.count)), _number(THREADS))
        least = const(costs.THREAD_WORK / _ITEM_CYCLES, F64)
        half = make.op("min", make.mul(share, const(0.5, F64)), const(2**60, F64))
        limit = make.cast(make.op("max", half, least), INDEX)
        return code.let(
            "longest", make.select(make.less(ONE, THREADS), limit, const(INDEX.highest))
        )

    def _run_each(
        self,
        code: Sketch,
        parts: Expr,
        counts: ArrayVar,
        table: ArrayVar,
        shared: Callable[[Loop], Body],
    ) -> None:
        with (
            code.loop("part", ZERO, parts) as part,
            code.loop("held", ZERO, Load(counts, (part,))) as held,
        ):
            code.emit(*with_rows(self.rows.at(Load(table, (part, held))), shared))
