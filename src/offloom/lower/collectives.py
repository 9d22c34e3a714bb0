"""What the lanes of a group do together: reductions, scans and broadcasts.

Each works within warps first, by shuffles or else through local memory, and then across the warps.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from offloom.ir import make
from offloom.ir.make import LANE, ONE, ZERO, const
from offloom.ir.nodes import ArrayVar, Expr, Load, Shuffle, Var
from offloom.ir.sketch import Sketch
from offloom.ir.types import ScalarType
from offloom.lower.barriers import Phases
from offloom.target.gpu import WARP

Combine: TypeAlias = Callable[[Sequence[Expr], Sequence[Expr]], Sequence[Expr]]
"""From the values of earlier lanes and those of later ones."""


class Collectives:
    def __init__(self, phases: Phases, lanes: Expr, most_lanes: int, has_shuffles: bool) -> None:
        self.phases, self.code, self.has_shuffles = phases, phases.code, has_shuffles
        self.most_lanes, self.warp = most_lanes, min(WARP, most_lanes)
        self.warps = make.op("quotient", lanes, const(self.warp))
        self.own_warp = make.op("quotient", LANE, const(self.warp))
        self.in_warp = make.op("remainder", LANE, const(self.warp))
        self.declarations = Sketch(self.code.span)
        self._slots: dict[tuple[ScalarType, int, int], ArrayVar] = {}

    def slots(self, values: Sequence[Expr], length: int) -> list[ArrayVar]:
        """A local array for each value. All collectives share them."""
        keys = [
            (v.type, [w.type for w in values[:at]].count(v.type), length)
            for at, v in enumerate(values)
        ]
        for key in keys:
            if key not in self._slots:
                self._slots[key] = self.declarations.array(
                    "slots", key[0], [const(length)], "local"
                )
        return [self._slots[key] for key in keys]

    def reduce(self, values: Sequence[Var], combine: Combine) -> None:
        """Gives the mutable values of all lanes the same result."""
        code = self.code
        if self.has_shuffles:
            for power in range(self.warp.bit_length() - 1):
                partner = make.op("xor", LANE, const(2**power))
                self._assign(values, combine(values, self._shuffled(values, partner)))
        else:
            with self._through_own_warp(values, ONE) as (slots, at):
                self._assign(values, combine(values, _at(slots, at)))
        sums = self._from_each_warp(values, 0)
        with self.phases.phase():
            self._assign(values, _at(sums, ZERO))
            with code.loop("warp", ONE, self.warps) as warp:
                self._assign(values, combine(values, _at(sums, warp)))

    def scan(self, values: Sequence[Var], combine: Combine, nothing: Sequence[Expr]) -> list[Var]:
        """Gives the sum of all lanes' values, and makes each the sum of the earlier lanes' ones."""
        code = self.code
        if self.has_shuffles:

            def from_below(distance: int) -> list[Expr]:
                theirs = self._shuffled(values, make.sub(LANE, const(distance)))
                has_one = make.at_most(const(distance), self.in_warp)
                return [make.select(has_one, *pair) for pair in zip(theirs, nothing, strict=True)]

            for power in range(self.warp.bit_length() - 1):
                self._assign(values, combine(from_below(2**power), values))
            sums, within = self._from_each_warp(values, self.warp - 1), from_below(1)
        else:
            running = [code.mutable("running", value) for value in nothing]
            with self._through_own_warp(values, ZERO) as (slots, at):
                theirs = [code.let("term", element) for element in _at(slots, at)]
                for array, value in zip(slots, running, strict=True):
                    code.store(array, [at], value)
                self._assign(running, combine(running, theirs))
            sums, within = self._from_each_warp(running, 0), _at(slots, LANE)
        totals = [code.mutable("total", value) for value in nothing]
        with self.phases.phase(), code.loop("warp", ZERO, self.warps) as warp:
            with code.when(make.equal(warp, self.own_warp)):
                self._assign(values, combine(totals, within))
            self._assign(totals, combine(totals, _at(sums, warp)))
        return totals

    def broadcast(self, values: Sequence[Var], is_source: Expr) -> None:
        """The condition must hold in just one lane."""
        slots = self.slots(values, 1)
        with self.phases.phase(), self.code.when(is_source):
            for array, value in zip(slots, values, strict=True):
                self.code.store(array, [ZERO], value)
        with self.phases.phase():
            self._assign(values, _at(slots, ZERO))

    def _assign(self, variables: Sequence[Var], values: Sequence[Expr]) -> None:
        """All at once."""
        new = [self.code.let("new", value) for value in values] if len(values) > 1 else values
        for variable, value in zip(variables, new, strict=True):
            self.code.assign(variable, value)

    def _shuffled(self, values: Sequence[Var], source: Expr) -> list[Expr]:
        theirs = [Var("theirs", value.type) for value in values]
        lane = make.op("and", source, const(self.warp - 1))
        self.code.emit(
            *(Shuffle(*pair, lane, self.code.span) for pair in zip(theirs, values, strict=True))
        )
        return list(theirs)

    @contextmanager
    def _through_own_warp(
        self, values: Sequence[Var], start: Expr
    ) -> Iterator[tuple[list[ArrayVar], Expr]]:
        """Opens a loop in which the first lane of each warp visits the values of the others."""
        code, slots = self.code, self.slots(values, self.most_lanes)
        with self.phases.phase():
            for array, value in zip(slots, values, strict=True):
                code.store(array, [LANE], value)
        with (
            self.phases.phase(),
            code.when(make.equal(self.in_warp, ZERO)),
            code.loop("other", start, const(self.warp)) as other,
        ):
            yield slots, make.add(LANE, other)

    def _from_each_warp(self, values: Sequence[Var], lane: int) -> list[ArrayVar]:
        # One to spare, so that these are never the slots of a broadcast or of single lanes.
        sums = self.slots(values, self.most_lanes // self.warp + 1)
        with self.phases.phase(), self.code.when(make.equal(self.in_warp, const(lane))):
            for array, value in zip(sums, values, strict=True):
                self.code.store(array, [self.own_warp], value)
        return sums


def _at(arrays: Sequence[ArrayVar], index: Expr) -> list[Expr]:
    return [Load(array, (index,)) for array in arrays]
