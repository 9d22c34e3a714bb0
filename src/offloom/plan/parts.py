"""Kernels in which each group runs one contiguous part of a nest, in step.

Either the lanes share out the part's iterations, or they run each iteration as a team and share out
its inner loops. Each part leaves its result for each reduction in an array. A last loop combines
those in order, so that results do not depend on which group ran first.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from offloom.analysis.reductions import identity, type_of
from offloom.analysis.scans import increments
from offloom.ir import make
from offloom.ir.make import GROUP, ONE, ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Atomic,
    Body,
    Enqueue,
    Expr,
    Let,
    Load,
    Loop,
    Poll,
    Reduction,
    Var,
    View,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, has_loop, substitute
from offloom.ir.types import INDEX, ArrayType
from offloom.plan.cpu_kernels import by_rows
from offloom.plan.kernels import Launcher, is_unbounded
from offloom.transform.nests import Nest, total_of
from offloom.transform.scratch import Scratch
from offloom.transform.segment import merging

_LEAST_PER_LANE = 8
_WAVES = 4
"""How many groups there are at most, for each one that the device can hold at a time."""
_WAVES_ON_A_CPU = 256
"""For uneven work, since a core takes many groups at a time."""
_FEWEST_RESIDENT = 16
_SCRATCH_BYTES = 2**28


class Partition:
    """Of one nest. `host` gets what comes before all of its kernels."""

    def __init__(
        self, nest: Nest, scratch: Scratch, launcher: Launcher, host: Sketch, uneven: bool = False
    ) -> None:
        self.nest, self.scratch, self.launcher, self.host = nest, scratch, launcher, host
        self.gpu = gpu = launcher.gpu
        self.uneven = uneven
        self.total = host.let("total", total_of(nest.counts))
        self.scalars = tuple(r for r in nest.reductions + nest.scans if isinstance(r.target, Var))
        self.resident = max(gpu.units * gpu.lanes_per_unit // gpu.group_lanes, _FEWEST_RESIDENT)
        self.most = self.resident * (_WAVES_ON_A_CPU if uneven and gpu.emulated else _WAVES)
        self.parts = host.mutable("parts", ZERO) if self.scalars else None
        self.others: list[Partition] = []
        """Those that do a share of this nest's work."""
        self.partials: dict[Any, ArrayVar] = {
            target: host.array(
                "partials", type_of(target), [const(self.most)], "global", home="numbers"
            )
            for target, _ in self.scalars
        }

    def finish(self) -> Body:
        """What a group must then run in step."""
        own = (self._merging(self.parts, {}),) if self.parts else ()
        return (*own, *(stmt for other in self.others for stmt in other.finish()))

    def _merging(self, count: Expr, renamed: dict[Any, Any]) -> Loop:
        part = Var("part", INDEX)
        partials = {target: Load(array, (part,)) for target, array in self.partials.items()}
        loop = merging(self.scalars, partials, part, count, self.nest.as_loop())
        (result,) = substitute((replace(loop, vector=True),), renamed)
        assert isinstance(result, Loop)
        return result

    def _cut(self, unit: Expr, least: Expr, limit: int) -> tuple[Expr, Expr]:
        """The number of parts, and their size, which is a multiple of the unit."""
        host = self.host
        most: Expr = const(limit)
        for array, room in self.scratch.rooms.items():
            spare = const(_SCRATCH_BYTES * 8 // array.type.element.bits // len(self.scratch.rooms))
            fitting = make.op(
                "quotient", make.op("quotient", spare, make.op("max", room, ONE)), unit
            )
            most = make.op("min", most, make.op("max", fitting, ONE))
        share = make.op("max", make.pieces(self.total, most), least)
        size = host.let("size", make.mul(make.pieces(share, unit), unit))
        parts = host.let("parts", make.pieces(self.total, size))
        if self.parts:
            host.assign(self.parts, parts)
        return parts, size

    @contextmanager
    def _reducing(self, code: Sketch, part: Expr) -> Iterator[dict[Any, Any]]:
        """Gives the variables that stand for the targets within one part."""
        own = {t: code.mutable(t.name, identity(op, type_of(t))) for t, op in self.scalars}
        yield own
        for target, variable in own.items():
            code.store(self.partials[target], [part], variable)

    def _over_part(
        self, code: Sketch, size: Expr, body: Body, own: dict[Any, Any], **marks: Any
    ) -> None:
        first = code.position("first", make.mul(GROUP, size))
        end = code.position("end", make.op("min", make.add(first, size), self.total))
        polls = [Poll(ONE, code.span)] * any(map(is_unbounded, self.nest.loops))
        with code.aside() as loop:
            if self.gpu.emulated and marks:
                by_rows(self.nest, first, end, body, polls, code)
            else:
                with code.loop("flat", first, end, **marks) as flat:
                    code.emit(*polls)
                    offsets = code.unravel(flat, self.nest.counts)
                    code.emit(*clone((*self.nest.at(offsets), *body)))
        code.emit(*substitute(tuple(loop), own))

    def _enqueue(self, code: Sketch, parts: Expr, lanes: Expr) -> Enqueue:
        return self.launcher.enqueue(code, parts, lanes, sizes=[self.total], in_step=True)

    def by_lanes(
        self, body: Body, copied: Mapping[Reduction, int] | None = None
    ) -> tuple[Expr, Expr]:
        """A group first makes its updates of the `copied` arrays in so many local elements."""
        lanes, code = const(self.gpu.team_lanes), Sketch(self.nest.span)
        least = lanes if has_loop(body) else const(self.gpu.group_lanes * _LEAST_PER_LANE)
        parts, size = self._cut(lanes, least, self.resident if copied else self.most)
        owners = make.op("min", make.mul(parts, lanes), self.total)
        body = self.scratch.placed(body, self.host, None, owners)
        with self._reducing(code, GROUP) as own, ExitStack() as stack:
            copies = {
                update.target: stack.enter_context(self._in_local_copy(code, update, room))
                for update, room in (copied or {}).items()
            }
            self._over_part(code, size, body, own | copies, vector=True, reductions=self.scalars)
        self.host.emit(self._enqueue(code, parts, lanes))
        return parts, size

    @contextmanager
    def _in_local_copy(self, code: Sketch, update: Reduction, room: int) -> Iterator[ArrayVar]:
        target, operator = update
        assert isinstance(target, ArrayVar)
        shape, element = make.shape_of(target), target.type.element
        flat, count = code.array(target.name, element, [const(room)], "local"), make.product(shape)
        with code.loop("i", ZERO, count, vector=True) as at:
            code.store(flat, [at], identity(operator, element))
        strides = make.dense_strides(shape)
        copy = ArrayVar(
            target.name, ArrayType(element, tuple(map(make.integer_of, strides)), True, "local")
        )
        code.emit(Let(copy, View(flat, (ZERO,), shape, strides), code.span))
        yield copy
        with code.loop("i", ZERO, count, vector=True) as at:
            term, indices = code.let("term", Load(flat, (at,))), code.unravel(at, shape)
            is_news = make.op("ne", term, identity(operator, element))
            if element.is_float:
                is_news = make.any_of(is_news, make.negate(make.op("signbit", term)))
            with code.when(is_news):
                code.emit(Atomic(operator, target, tuple(indices), term, code.span))

    def by_teams(self, body: Body, lanes: Expr) -> None:
        code = Sketch(self.nest.span)
        if self.scalars or self.scratch.rooms:
            parts, size = self._cut(ONE, ONE, self.most)
            body = self.scratch.placed(body, self.host, parts, make.mul(parts, lanes))
            with self._reducing(code, GROUP) as own:
                self._over_part(code, size, body, own)
        else:
            parts = self.total
            self.nest.at_flat(GROUP, code)
            code.emit(*self.scratch.placed(body, self.host, parts, None))
        self.host.emit(self._enqueue(code, parts, lanes))

    def one_by_one(self, body: Body) -> Loop:
        """A loop for the host, whose inner loops can each have the whole device."""
        code = Sketch(self.nest.span)
        if self.parts:
            self.host.assign(self.parts, self.total)
        part = Var("part", INDEX)
        self.nest.at_flat(part, code)
        with self._reducing(code, part) as own:
            code.emit(*substitute(body, own))
        return Loop(part, ZERO, self.total, code.body, code.span)

    def scan(self, body: Body, places: Mapping[Any, Expr]) -> None:
        """First sums up each part. Then each starts from the sum of those before it.

        `places` says where to find the totals that are not the host's.
        """
        totals = [target for target, _ in self.scalars]
        parts, size = self.by_lanes(increments(body, totals))
        code = Sketch(self.nest.span)
        own = {t: code.mutable(t.name, places.get(t, t)) for t in totals if isinstance(t, Var)}
        code.emit(self._merging(GROUP, own))
        self._over_part(code, size, body, own, vector=True, scans=self.scalars)
        self.host.emit(self._enqueue(code, parts, const(self.gpu.team_lanes)))
