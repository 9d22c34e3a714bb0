"""Cut a parallel loop into parts that run on threads.

Each part has its own partial result for each reduction, and they are combined in order, so the
result does not depend on which thread ran what. The first part works on the real array or starts
from the real value, so a loop that stays in one part computes what the serial loop would.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from offloom.analysis.reductions import COMPANION, combine, identity, merged
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Body,
    Expr,
    If,
    Launch,
    Let,
    Load,
    Loop,
    Source,
    Stmt,
    Store,
    Var,
    View,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import substitute
from offloom.ir.types import INDEX, ArrayType
from offloom.plan.threads import (
    MOST_PARTS,
    THREADS,
)
from offloom.support.span import Span

_GRAIN = 32
"""The parts of a vector loop are whole multiples of this, so that only the last has a remainder."""


class Split:
    """The parts have equally many iterations, unless `boundary` says how many lie before each."""

    def __init__(
        self,
        loop: Loop,
        wanted: Expr,
        out_of_memory: int,
        boundary: Callable[[Sketch, Expr, Expr], Expr] | None = None,
    ) -> None:
        self.loop, self.span, self.out_of_memory = loop, loop.span, out_of_memory
        self.boundary, self.body = boundary, loop.body
        self.before: list[Stmt] = []
        self.opening: list[Stmt] = []
        self.closing: list[Stmt] = []
        self.after: list[Stmt] = []
        self.last: list[Stmt] = []
        """What follows once the reductions have their results."""
        self.own: dict[Any, Source] = {}
        shape = (make.const(MOST_PARTS),)
        self.partials = {
            target: ArrayVar("partials", make.dense_type(target.type, shape, "private"))
            for target, _ in loop.reductions
            if isinstance(target, Var)
        }
        self.part = Var("part", INDEX)
        self.parts = self._let(self.before, "parts", wanted)

    def _let(self, body: list[Stmt], name: str, value: Expr) -> Var:
        body.append(Let(variable := Var(name, value.type), value, self.span))
        return variable

    def _uneven_range(self, boundary: Callable[[Sketch, Expr, Expr], Expr]) -> tuple[Var, Var]:
        code, loop = Sketch(self.span), self.loop
        first, end = code.mutable("first", loop.start), code.mutable("end", loop.stop)
        with code.when(make.less(ONE, self.parts)):
            for bound, part in ((first, self.part), (end, make.add(self.part, ONE))):
                code.assign(bound, make.add(loop.start, boundary(code, part, self.parts)))
        self.opening += code.body
        return self._let(self.opening, "first", first), self._let(self.opening, "end", end)

    def _even_range(self) -> tuple[Var, Var]:
        loop = self.loop
        start = self._let(self.before, "start", loop.start)
        stop = self._let(self.before, "stop", make.op("max", loop.stop, start))
        trips = make.sub(stop, start)
        share = make.add(make.op("floordiv", make.sub(trips, ONE), self.parts), ONE)
        if loop.vector:
            rounded = make.op("and", make.add(share, make.const(_GRAIN - 1)), make.const(-_GRAIN))
            share = make.select(
                make.at_most(make.mul(make.const(_GRAIN), THREADS), trips), rounded, share
            )
        size = self._let(
            self.before, "size", make.select(make.equal(self.parts, ONE), trips, share)
        )
        first = self._let(self.opening, "first", make.add(start, make.mul(self.part, size)))
        end = self._let(
            self.opening, "end", make.add(first, make.op("min", size, make.sub(stop, first)))
        )
        return first, end

    def statements(self) -> Body:
        loop, span = self.loop, self.span
        first, end = self._uneven_range(self.boundary) if self.boundary else self._even_range()
        # What `own` holds so far are lists, whose appends order a part's iterations.
        if self.body is not loop.body or self.own:
            loop = replace(loop, body=self.body, parallel=False, declared=False, reductions=())
        for target, operator in self.loop.reductions:
            if isinstance(target, Var):
                self._scalar(target, operator)
            else:
                self._array(target, operator)
        own = substitute((replace(loop, start=first, stop=end),), self.own)
        launch = Launch(self.part, self.parts, (*self.opening, *own, *self.closing), span)
        other = Var("part", INDEX)
        theirs = {target: Load(partials, (other,)) for target, partials in self.partials.items()}
        if merges := [Assign(*item, span) for item in merged(self.loop.reductions, theirs).items()]:
            self.after.append(Loop(other, ONE, self.parts, tuple(merges), span))
        return *self.before, launch, *self.after, *self.last

    def _scalar(self, target: Var, operator: str) -> None:
        span, partials = self.span, self.partials[target]
        self.before.append(
            Let(partials, Alloc((make.const(MOST_PARTS),), False, self.out_of_memory), span)
        )
        start: Expr = self._let(self.before, target.name, target)
        if operator != COMPANION:
            start = make.select(make.equal(self.part, ZERO), start, identity(operator, target.type))
        self.own[target] = total = Var(target.name, target.type, mutable=True)
        self.opening.append(Let(total, start, span))
        self.closing.append(Store(partials, (self.part,), total, span))
        self.after.append(Assign(target, Load(partials, (ZERO,)), span))

    def _array(self, target: ArrayVar, operator: str) -> None:
        span, element, shape = self.span, target.type.element, make.shape_of(target)
        # Rows are padded, so that no two threads write to one cache line.
        room = (make.sub(self.parts, ONE), make.add(make.product(shape), make.const(64)))
        copies = ArrayVar("copies", make.dense_type(element, room))
        self.before.append(Let(copies, Alloc(room, False, self.out_of_memory), span))

        def copy_of(part: Expr) -> tuple[ArrayVar, Stmt]:
            view = View(copies, (make.sub(part, ONE), ZERO), shape, make.dense_strides(shape))
            return (copy := ArrayVar("copy", make.dense_type(element, shape))), Let(
                copy, view, span
            )

        copy, view = copy_of(self.part)
        known = zip(target.type.strides, copy.type.strides, strict=True)
        type = ArrayType(element, tuple(a if a == b else None for a, b in known), target.type.dense)
        either = ArrayVar(target.name, type, mutable=True)
        self.own[target] = mine = ArrayVar(target.name, type)
        clear = _each(shape, lambda at: Store(copy, at, identity(operator, element), span), span)
        self.opening += [
            Let(either, target, span),
            If(make.less(ZERO, self.part), (view, clear, Assign(either, copy, span)), (), span),
            Let(mine, either, span),
        ]
        other = Var("part", INDEX)
        theirs, view = copy_of(other)
        merge = _each(
            shape,
            lambda at: Store(
                target, at, combine(operator, Load(target, at), Load(theirs, at)), span
            ),
            span,
        )
        self.after.append(Loop(other, ONE, self.parts, (view, merge), span))


def _each(shape: Sequence[Expr], statement: Callable[[tuple[Expr, ...]], Stmt], span: Span) -> Stmt:
    indices = tuple(Var("i", INDEX) for _ in shape)
    nest = statement(indices)
    for index, extent in reversed(list(zip(indices, shape, strict=True))):
        nest = Loop(index, ZERO, extent, (nest,), span, parallel=True, vector=index is indices[-1])
    return nest
