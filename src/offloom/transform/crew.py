"""Let the whole device run the long loops of a kernel that one group runs in step.

The first group to arrive leads. It posts such a loop in pieces, takes pieces like every other
group, and goes on when all are done: a barrier across the device. It waits only for groups that
have taken a piece and so are running. One for which the device has no room yet is not missed, so
the barrier fits the occupancy by itself and cannot deadlock.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from offloom.analysis.reductions import identity, merges, type_of
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Atomic,
    Barrier,
    Block,
    Body,
    Expr,
    If,
    Leave,
    Load,
    Loop,
    Repeat,
    Stmt,
    Var,
    Variable,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, defined_in, free_in, map_statements, walk
from offloom.ir.types import I64, INDEX, WIDE, ScalarType
from offloom.transform.segment import merging

_APART = 16
_ARRIVED, _LEFT, _DONE = (const(number * _APART) for number in range(3))
"""Places of counters, each in a cache line of its own."""
_DISMISSED = -(2**62)
_MOST_PIECES = 1024
_ROUNDS_ALONE = 2


def can_post(loop: Loop, inside: set[Variable]) -> bool:
    """Of what the leader has worked out, only numbers can be passed on."""
    own = inside.intersection(free_in(loop.body))
    return not loop.scans and all(isinstance(v, Var) and v.type is not WIDE for v in own)


def with_crew(body: Body, lanes: int, host: Sketch, memory: Sketch, failure: int) -> Body:
    """`host` gets what must come before each launch, and `memory` what is made once."""
    crew = _Crew(body, lanes, host, memory, failure)
    code, leading = Sketch(host.span), Sketch(host.span)
    leading.emit(*map_statements(body, crew.lead))
    crew.update(leading, "exchange", _LEFT, const(_DISMISSED))
    is_first = make.equal(crew.count(code, _ARRIVED, 1), ZERO)
    code.emit(If(is_first, leading.body, crew.follow(), code.span))
    return code.body


@contextmanager
def _repeating(code: Sketch) -> Iterator[Leave]:
    end = Leave(next_serial(), code.span)
    with code.aside() as body:
        yield end
    code.emit(Block(end.label, (Repeat(tuple(body), code.span),), code.span))


class _Job:
    """A loop, with the numbers that say how it is cut up."""

    def __init__(self, loop: Loop, inside: set[Variable]) -> None:
        self.loop, self.partials = loop, dict[Any, ArrayVar]()
        self.start, self.stop, self.size = (Var(n, INDEX, True) for n in ("start", "stop", "size"))
        others = inside - {loop.index, *(target for target, _ in loop.reductions)}
        used = (v for v in free_in(loop.body) if v in others and isinstance(v, Var))
        self.numbers = (self.start, self.stop, self.size, *used)

    def run(self, code: Sketch, piece: Expr, numbers: dict[Any, Expr]) -> dict[Any, Expr]:
        """Gives the piece's results."""
        loop, (start, stop, size) = self.loop, (numbers[v] for v in self.numbers[:3])
        own: dict[Any, Expr] = {
            t: code.mutable(t.name, identity(op, type_of(t))) for t, op in loop.reductions
        }
        first = code.let("first", make.add(start, make.mul(piece, size)))
        end = code.let("end", make.op("min", make.add(first, size), stop))
        code.emit(*clone((replace(loop, start=first, stop=end),), numbers | own))
        return own

    def hand_in(self, code: Sketch, piece: Expr, results: dict[Any, Expr]) -> None:
        for target, value in results.items():
            code.store(self.partials[target], [piece], value)


class _Crew:
    def __init__(self, body: Body, lanes: int, host: Sketch, memory: Sketch, failure: int) -> None:
        self.lanes, self.span, inside = lanes, host.span, defined_in(body)

        def array(code: Sketch, type: ScalarType, length: int, zeroed: bool = False) -> ArrayVar:
            how = {"home": "device" if zeroed else "partials", "failure": failure, "zeroed": zeroed}
            return code.array("crew", type, [const(length)], "global", **how)

        loops = (s for s in walk(body) if isinstance(s, Loop) and s.vector and can_post(s, inside))
        self.jobs = {loop: _Job(loop, inside) for loop in loops}
        self.counters, self.posted = array(host, I64, 3 * _APART, True), array(memory, INDEX, 1)
        lengths = Counter[ScalarType]()
        for job in self.jobs.values():
            lengths |= Counter(variable.type for variable in job.numbers)
            job.partials = {
                t: array(memory, type_of(t), _MOST_PIECES) for t, _ in job.loop.reductions
            }
        self.board = {type: array(memory, type, length) for type, length in lengths.items()}

    def update(
        self, code: Sketch, operator: str, place: Expr, value: Expr, old: Var | None = None
    ) -> None:
        term = make.cast(value, I64)
        code.emit(Atomic(operator, self.counters, (place,), term, code.span, old, fenced=True))

    def count(self, code: Sketch, place: Expr, step: int) -> Expr:
        """Gives the counter as it was."""
        self.update(code, "add", place, const(step), old := Var("old", I64))
        return make.cast(old, INDEX)

    def _take(self, code: Sketch) -> Expr:
        """The number of a piece, which is negative if none is left."""
        return code.let("piece", make.sub(self.count(code, _LEFT, -1), ONE))

    def _places(self, job: _Job) -> dict[Any, Load]:
        types = [variable.type for variable in job.numbers]
        return {
            v: Load(self.board[v.type], (const(types[:at].count(v.type)),))
            for at, v in enumerate(job.numbers)
        }

    def lead(self, loop: Stmt) -> Body:
        if not isinstance(loop, Loop) or (job := self.jobs.get(loop)) is None:
            return (loop,)
        code, lanes = Sketch(loop.span), const(self.lanes)
        start, stop = code.let("start", loop.start), code.let("stop", loop.stop)
        count = code.let("count", make.trips(start, stop))
        is_long = code.let("is_long", make.less(const(_ROUNDS_ALONE * self.lanes), count))
        many = make.op("min", make.pieces(count, lanes), const(_MOST_PIECES))
        pieces = code.let("pieces", make.select(is_long, many, ONE))
        cut = (start, stop, code.let("size", make.pieces(count, pieces)))
        numbers: dict[Any, Expr] = dict(zip(job.numbers, (*cut, *job.numbers[3:]), strict=True))
        piece, others = code.mutable("piece", make.sub(pieces, ONE)), code.mutable("others", pieces)
        with code.when(is_long):
            code.store(self.posted, [ZERO], const(list(self.jobs).index(loop)))
            for variable, place in self._places(job).items():
                code.store(place.array, place.indices, numbers[variable])
            self.update(code, "exchange", _DONE, ZERO)
            code.emit(Barrier(code.span))
            self.update(code, "exchange", _LEFT, piece)
        with _repeating(code) as end:
            results = job.run(code, piece, numbers)
            with code.when(make.negate(is_long)):
                code.emit(*merges(loop, results), end)
            job.hand_in(code, piece, results)
            code.assign(others, make.sub(others, ONE))
            code.assign(piece, self._take(code))
            code.emit(If(make.less(piece, ZERO), (replace(end),), (), code.span))
        with code.when(is_long):
            with _repeating(code) as end:
                done = self.count(code, _DONE, 0)
                code.emit(If(make.equal(done, others), (end,), (), code.span))
            if loop.reductions:
                part = Var("piece", INDEX)
                partials = {target: Load(array, (part,)) for target, array in job.partials.items()}
                code.emit(
                    replace(merging(loop.reductions, partials, part, pieces, loop), vector=True)
                )
        return code.body

    def follow(self) -> Body:
        code = Sketch(self.span)
        with _repeating(code) as end:
            piece = self._take(code)
            code.emit(If(make.less(piece, const(_DISMISSED // 2)), (end,), (), code.span))
            with code.when(make.at_most(ZERO, piece)):
                posted = code.let("job", Load(self.posted, (ZERO,)))
                for number, job in enumerate(self.jobs.values()):
                    with code.when(make.equal(posted, const(number))):
                        numbers = {v: code.let(v.name, at) for v, at in self._places(job).items()}
                        job.hand_in(code, piece, job.run(code, piece, numbers))
                code.emit(Barrier(code.span))
                self.update(code, "add", _DONE, ONE)
        return code.body
