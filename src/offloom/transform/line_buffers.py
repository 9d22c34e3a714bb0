"""Run a pipeline of stencils row by row, so that its temporaries shrink to the rows in use.

Each stage runs ahead of those that read its result. The rows are cut into a chunk for each thread,
which works out again the few rows that it needs from before its start. Stages without inner loops
go block by block instead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reduces_arrays
from offloom.analysis.reaches import Reach, Reaches
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, add, mul, sub
from offloom.ir.nodes import Alloc, ArrayVar, Body, Expr, Extent, Let, Load, Loop, Stmt, Store, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    allocations,
    assigned_in,
    clone,
    defined_in,
    has_loop,
    is_stable,
    nodes_in,
    rewrite_body,
    substitute,
    used_in,
    variables,
)
from offloom.ir.types import INDEX
from offloom.transform.fuse import commute
from offloom.transform.recycle import clearing

_FARTHEST = 120
"""A pipeline lies within so many statements."""
_LEAST_SPANS = 8
"""A chunk or block is so many times as long as what it works out again."""


class _Needs(NamedTuple):
    """Relative to the last stage's index."""

    leads: dict[Loop, Reach]
    rows: dict[ArrayVar, Reach]
    oldest: dict[ArrayVar, Expr]
    """The lowest row that is used while each stage is at the end of its lead."""


class Pipeline:
    """The loop at `body[last]`, with the earlier stages that work for it alone."""

    def __init__(self, body: Body, last: int, uses: Counter[Any], aliases: Aliases) -> None:
        self.body, self.last, self.final = body, last, body[last]
        start = max(last - _FARTHEST, 0)
        recent = body[start : last + 1]
        made = {
            a: let
            for a, let in allocations(recent).items()
            if isinstance(a, ArrayVar) and a.type.ndim
        }
        accesses = {stmt: list(accesses_in((stmt,))) for stmt in recent}
        counts = Counter(a.array for own in accesses.values() for a in own)
        counts.update(part.array for part in nodes_in(recent) if isinstance(part, Extent))
        candidates = {array for array in made if counts[array] == uses[array]} - written_in(
            (self.final,)
        )
        while True:
            stages, self.temporaries = [self.final], dict[ArrayVar, Let]()
            for stmt in recent[::-1]:
                if stmt is not self.final and not written_in((stmt,)).isdisjoint(self.temporaries):
                    stages.insert(0, stmt)
                if stmt is stages[0]:
                    self.temporaries |= {
                        a.array: made[a.array] for a in accesses[stmt] if a.array in candidates
                    }
            spoilt = {a.array for stmt in recent if stmt not in stages for a in accesses[stmt]}
            for stage in stages[:-1]:
                writes = written_in((stage,)) - defined_in([stage])
                is_plain = isinstance(stage, Store) or (
                    isinstance(stage, Loop) and stage.parallel and not stage.reductions
                )
                later = (s for s in recent[recent.index(stage) + 1 : -1] if s not in stages)
                reads = {a.array for a in accesses[stage]}
                clashes = any(
                    aliases.may_touch(a, b) for a in reads for b in written_in((self.final,))
                )
                if not (
                    is_plain
                    and writes <= candidates
                    and not clashes
                    and commute((stage,), tuple(later), aliases)
                    and assigned_in([self.final]).isdisjoint(used_in([stage]))
                ):
                    spoilt |= writes
            if spoilt.isdisjoint(self.temporaries):
                break
            candidates -= spoilt
        self.stages = stages

    def buffered(self, facts: Facts, chunks: Expr, block: int) -> Body | None:
        """The body, changed. `facts` must hold before the last stage."""
        final = self.final
        if (
            len(self.stages) < 2
            or not isinstance(final, Loop)
            or not final.parallel
            or reduces_arrays(final)
        ):
            return None
        zeros = [
            clearing(a, _shape(let), let) for a, let in self.temporaries.items() if _is_zeroed(let)
        ]
        stages = [_as_loop(stage, self.temporaries) for stage in (*zeros, *self.stages)]
        if not all(is_stable(end) for stage in stages for end in (stage.start, stage.stop)):
            return None
        facts.define_all(stages)
        reaches = Reaches(facts, defined_in(stages) | assigned_in(stages))
        if (needs := self._needs(stages, reaches)) is None:
            return None
        code = Sketch(final.span)
        _Writer(stages, self.temporaries, needs, reaches, code).write(chunks, block)
        gone = {*self.stages, *self.temporaries.values()}
        before = (stmt for stmt in self.body[: self.last] if stmt not in gone)
        extents = {
            Extent(a, axis): n
            for a, let in self.temporaries.items()
            for axis, n in enumerate(_shape(let))
        }
        changed = (*before, *code.body)
        while any(part in extents for part in nodes_in(changed) if isinstance(part, Extent)):
            changed = substitute(changed, extents)
        return *changed, *self.body[self.last + 1 :]

    def _needs(self, stages: list[Loop], reaches: Reaches) -> _Needs | None:
        oldest: dict[ArrayVar, Expr] = {}
        leads: dict[Loop, Reach] = {}
        rows: dict[ArrayVar, Reach] = {}
        filled: set[ArrayVar] = set()
        for stage in reversed(stages):
            own: dict[ArrayVar, list[Reach]] = {}
            for access in accesses_in((stage,)):
                if access.array in self.temporaries:
                    if (reach := reaches.of(access, 0, stage)) is None:
                        return None
                    own.setdefault(access.array, []).append(reach)
            writes = written_in(stage.body) & own.keys()
            is_sharp = all(
                len({end for reach in own[array] for end in reach}) == 1 for array in writes
            )
            # A stage may not read what a later one overwrites, unless it writes that row too.
            if not is_sharp or not filled.isdisjoint(own.keys() - writes):
                return None
            back = (
                (rows[a], reaches.minus(ZERO, own[a][0].low))
                for a in own
                if a in writes and a in rows
            )
            wanted = [reaches.moved(needed, Reach(by, by)) for needed, by in back]
            leads[stage] = lead = reaches.hull(wanted or [Reach(ZERO, ZERO)])
            for array, found in own.items():
                more = reaches.moved(reaches.hull(found), lead)
                rows[array] = reaches.hull([more, rows.get(array, more)])
                lowest = reaches.plus(reaches.hull(found).low, lead.high)
                oldest[array] = reaches.least([lowest, oldest.get(array, lowest)])
            filled |= writes
        return _Needs(leads, rows, oldest)


def _shape(let: Let) -> tuple[Expr, ...]:
    assert isinstance(let.value, Alloc)
    return let.value.shape


def _is_zeroed(let: Let) -> bool:
    return isinstance(let.value, Alloc) and let.value.zeroed


def _as_loop(stage: Stmt, temporaries: dict[ArrayVar, Let]) -> Loop:
    """A stage that fills one row becomes a loop over that row alone."""
    rows = {a.indices[0] for a in accesses_in((stage,)) if a.writes and a.array in temporaries}
    if isinstance(stage, Loop) and (
        len(rows) != 1 or not defined_in([stage]).isdisjoint(variables(*rows))
    ):
        return stage
    (row,), index = rows, Var("row", INDEX)

    def rule(node: Any) -> Any:
        is_own = type(node) is Load and node.array in temporaries and node.indices[0] == row
        return Load(node.array, (index, *node.indices[1:])) if is_own else node

    return Loop(index, row, add(row, ONE), rewrite_body((stage,), rule), stage.span, parallel=True)


class _Writer:
    def __init__(
        self,
        stages: list[Loop],
        temporaries: dict[ArrayVar, Let],
        needs: _Needs,
        reaches: Reaches,
        code: Sketch,
    ) -> None:
        self.stages, self.temporaries = stages, temporaries
        self.leads, self.rows, self.oldest = needs
        self.reaches, self.code = reaches, code

    def write(self, chunks: Expr, block: int) -> None:
        code, reaches, final = self.code, self.reaches, self.stages[-1]
        # Rows that nothing reads are worked out too, since they may raise an error.
        first = code.let(
            "first", reaches.least(reaches.minus(s.start, self.leads[s].high) for s in self.stages)
        )
        stop = code.let(
            "stop", reaches.greatest(reaches.minus(s.stop, self.leads[s].high) for s in self.stages)
        )
        count = make.trips(first, stop)
        span = code.let(
            "span", reaches.greatest([ZERO, *(reaches.minus(b, a) for a, b in self.leads.values())])
        )
        by_rows = any(has_loop(stage.body) for stage in self.stages)
        length = make.pieces(count, chunks) if by_rows else make.const(block)
        length = code.let(
            "length", make.op("max", length, add(mul(span, make.const(_LEAST_SPANS)), ONE))
        )
        with code.loop(
            "chunk", ZERO, make.pieces(count, length), parallel=True, reductions=final.reductions
        ) as chunk:
            begin = code.let("begin", add(first, mul(chunk, length)))
            end = code.let("end", make.op("min", add(begin, length), stop))
            if by_rows:
                self._by_rows(begin, end, span)
            else:
                self._as_a_block(begin, end, make.op("min", length, count))

    def _buffers(
        self, lows: dict[ArrayVar, Expr], more: Expr, place: Callable[[ArrayVar, Expr, Expr], Expr]
    ) -> Callable[[Any], Any]:
        """Makes them, with so many more rows than one step needs. Gives the rule for accesses."""
        buffers = {}
        for array, let in self.temporaries.items():
            assert isinstance(let.value, Alloc)
            low, high = lows[array], self.rows[array].high
            depth = self.code.let(
                "depth", add(make.op("max", self.reaches.minus(high, low), ZERO), more)
            )
            shape = (depth, *let.value.shape[1:])
            buffer = self.code.array(
                array.name, array.type.element, shape, "global", failure=let.value.failure
            )
            buffers[array] = buffer, depth

        def rule(node: Any) -> Any:
            if type(node) is not Load or node.array not in buffers:
                return node
            buffer, depth = buffers[node.array]
            return Load(buffer, (place(node.array, node.indices[0], depth), *node.indices[1:]))

        return rule

    def _by_rows(self, begin: Expr, end: Expr, span: Expr) -> None:
        code = self.code
        rule = self._buffers(
            self.oldest,
            ONE,
            lambda _, row, depth: ZERO if depth == ONE else make.op("remainder", row, depth),
        )
        with code.loop("row", sub(begin, span), end) as row:
            for stage in self.stages:
                low, high = self.leads[stage]
                index = code.let("i", add(row, high))
                with code.when(
                    make.within(index, make.op("max", stage.start, add(begin, low)), stage.stop)
                ):
                    code.emit(*clone(rewrite_body(stage.body, rule), {stage.index: index}))

    def _as_a_block(self, begin: Expr, end: Expr, length: Expr) -> None:
        lows = {array: reach.low for array, reach in self.rows.items()}
        rule = self._buffers(lows, length, lambda array, row, _: sub(row, add(begin, lows[array])))
        for stage in self.stages:
            low, high = self.leads[stage]
            start = self.code.let("start", make.op("max", stage.start, add(begin, low)))
            stop = self.code.let("stop", make.op("min", stage.stop, add(end, high)))
            self.code.emit(
                *clone(
                    (replace(stage, start=start, stop=stop, body=rewrite_body(stage.body, rule)),)
                )
            )
