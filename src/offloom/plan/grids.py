"""Kernels in which each lane has its own few iterations of a nest, with no reductions among them.

The nest's last loop runs across the lanes. Where a tile of iterations reads elements again and
again, or across memory, the group first stages them in local memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import written_in
from offloom.analysis.facts import Facts
from offloom.analysis.reductions import precise_sums
from offloom.ir import make
from offloom.ir.make import GROUP, LANE, LANES, ONE, ROW, ROWS, ZERO, const
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Barrier,
    Body,
    Enqueue,
    Expr,
    If,
    Let,
    Load,
    Loop,
    Store,
    Var,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    clone,
    defined_in,
    free_in,
    has_loop,
    nodes_in,
    substitute,
    variables,
    walk,
)
from offloom.plan.kernels import Launcher, with_polls
from offloom.transform.nests import Nest, total_of
from offloom.transform.segment import Parts, around_only_loop
from offloom.transform.stage import Side, Window, fill, windows_in
from offloom.transform.unroll import constant_length

_ITEMS = 4
"""Of a tile, along each side, for one lane."""
_LIGHT_BODY = 200
"""In expression nodes."""
_FULL_GROUP = 256
_LEAST_REUSE = 10
"""Below so many reads of an element, the device's cache does as well as staging."""
_TYPICAL_TRIPS = 5
_WIDEST_HALO = {1: 512, 2: 16}
"""By the number of tiled loops, for filters whose size only a run knows."""
_CPU_BLOCK = (32, 32)
_DEPTH = 16
"""The iterations of a contraction's inner loop that are staged at a time."""
_LEAST_SIDE = 32
"""With fewer iterations along a tiled loop, most of a tile would be idle."""


class Staged(NamedTuple):
    condition: Expr
    """On which it is right, and pays."""
    launch: Enqueue
    arrays: list[ArrayVar]
    tile: str


def plain_grid(nest: Nest, launcher: Launcher, host: Sketch) -> None:
    *outer, across = (host.let("count", count) for count in nest.counts)
    down, code, width = (
        host.let("rows", total_of(outer)),
        Sketch(nest.span),
        launcher.gpu.group_lanes,
    )
    is_light = not has_loop(nest.body) and len(nodes_in(nest.body)) <= _LIGHT_BODY
    items = const(launcher.schedule.lane_items if is_light and not launcher.gpu.emulated else 1)
    body = with_polls(nest.body)
    if outer:
        lanes: Expr = make.select(make.less(down, const(16)), const(width), const(min(64, width)))
        for narrow in (16, 4):
            lanes = make.select(
                make.at_most(across, const(narrow)), const(min(narrow, width)), lanes
            )
        lanes = host.let("lanes", lanes)
        rows = make.op("quotient", const(width), lanes)
        tiles = [host.let("tiles", make.pieces(down, make.mul(rows, items)))]
        tiles.append(host.let("tiles", make.pieces(across, lanes)))
        tile_y, tile_x = code.unravel(GROUP, tiles)
        column = code.position("column", make.add(make.mul(tile_x, LANES), LANE))
        first = make.mul(make.add(make.mul(tile_y, ROWS), ROW), items)
        step, count, inside = ONE, down, make.less(column, across)
    else:
        lanes, rows = const(width), ONE
        tiles = [host.let("tiles", make.pieces(across, make.mul(lanes, items)))]
        first = make.add(make.mul(GROUP, make.mul(lanes, items)), LANE)
        step, count, inside = lanes, across, make.TRUE
    first = code.position("first", first)

    def run(is_whole: bool) -> Body:
        with code.aside() as result, code.loop("item", ZERO, items, vector=is_whole) as item:
            at = code.position("at", make.add(first, make.mul(item, step)))
            with code.when(make.TRUE if is_whole else make.less(at, count)):
                offsets = [*code.unravel(at, outer), column] if outer else [at]
                code.emit(*clone((*nest.at(offsets), *body)))
        return tuple(result)

    with code.when(inside):
        last = make.add(first, make.mul(make.sub(items, ONE), step))
        if items == ONE:
            code.emit(*run(False))
        else:
            code.emit(If(make.less(last, count), run(True), run(False), nest.span))
    host.emit(launcher.enqueue(code, total_of(tiles), lanes, rows, [down, across]))


def staged_grid(nest: Nest, launcher: Launcher, facts: Facts) -> Staged | None:
    if launcher.gpu.team_lanes not in (1, _FULL_GROUP) or not launcher.schedule.staging:
        return None
    written, aliases = written_in(nest.body), launcher.aliases
    fixed = {
        array
        for array in free_in(nest.body)
        if isinstance(array, ArrayVar) and not any(aliases.may_touch(array, w) for w in written)
    }
    parts = around_only_loop(nest)
    found = parts and len(nest.loops) > 1 and _contraction(nest, parts, fixed, launcher, facts)
    return found or (None if launcher.gpu.emulated else _with_halos(nest, fixed, launcher, facts))


class _Tile:
    """A block of the last loops, for one value of the others. Each lane has `items` of it."""

    def __init__(self, nest: Nest, lanes: Sequence[int], items: Sequence[int]) -> None:
        self.nest, self.lanes, self.items = nest, lanes, items
        self.code = code = Sketch(nest.span)
        self.lengths = [a * b for a, b in zip(lanes, items, strict=True)]
        self.batch = batch = len(nest.loops) - len(lanes)
        self.counts = nest.counts[batch:]
        pieces = (
            make.pieces(n, const(size)) for n, size in zip(self.counts, self.lengths, strict=True)
        )
        self.tiles = [*nest.counts[:batch], *pieces]
        numbers = code.unravel(GROUP, self.tiles)
        self.corners = [
            code.position("corner", make.mul(number, const(length)))
            for number, length in zip(numbers[batch:], self.lengths, strict=True)
        ]
        code.emit(*nest.at([*numbers[:batch], *self.corners])[:batch])
        self.offsets = [Var("offset", ZERO.type) for _ in lanes]
        """Stand for the iteration at hand."""

    def sides(self) -> list[Side]:
        parts = zip(
            self.nest.loops[self.batch :], self.corners, self.lengths, self.offsets, strict=True
        )
        return [Side(make.add(loop.start, corner), n, offset) for loop, corner, n, offset in parts]

    def is_worthwhile(self) -> Expr:
        return make.all_of(*(make.at_most(const(_LEAST_SIDE), n) for n in self.counts))

    @contextmanager
    def each_item(self, unrolled: bool) -> Iterator[list[Expr]]:
        """Gives the item's numbers, with which `run` is to be called."""
        with self.code.loop("item", ZERO, const(self.items[0]), vector=unrolled) as first:
            if len(self.items) == 1:
                yield [first]
                return
            with self.code.loop("item", ZERO, const(self.items[1]), vector=unrolled) as second:
                yield [first, second]

    def run(self, body: Body, numbers: list[Expr], places: dict[Any, Expr], guarded: bool) -> None:
        """A lane's items are a group's width apart, so that neighbouring lanes stay neighbours."""
        code, own = self.code, [ROW, LANE][-len(numbers) :]
        offsets = [
            make.add(make.mul(n, const(width)), lane)
            for n, width, lane in zip(numbers, self.lanes, own, strict=True)
        ]
        steps = [
            code.position("at", make.add(*pair)) for pair in zip(self.corners, offsets, strict=True)
        ]
        lets = (Let(*pair, code.span) for pair in zip(self.offsets, offsets, strict=True))
        indices = self.nest.at([*[ZERO] * self.batch, *steps])[self.batch :]
        with code.when(make.all_of(*map(make.less, steps, self.counts)) if guarded else make.TRUE):
            code.emit(*clone((*lets, *indices, *substitute(body, places))))

    def copies(
        self, windows: list[Window], lengths: list[int], facts: Facts, widest: int
    ) -> list[ArrayVar]:
        rooms = (list(map(const, window.room(lengths, facts, widest))) for window in windows)
        pairs = zip(windows, rooms, strict=True)
        return [self.code.array(w.array.name, w.array.type.element, r, "local") for w, r in pairs]

    def stage(
        self, windows: list[Window], copies: list[ArrayVar], sides: list[Side], facts: Facts
    ) -> dict[Any, Expr]:
        places: dict[Any, Expr] = {}
        for window, copy in zip(windows, copies, strict=True):
            places |= fill(window, copy, sides, prod(self.lanes), facts, self.code)
        self.wait()
        return places

    def wait(self) -> None:
        if prod(self.lanes) > 1:
            self.code.emit(Barrier(self.code.span))

    def staged(self, condition: Expr, windows: list[Window], launcher: Launcher) -> Staged:
        rows, lanes = [1, *self.lanes][-2:]
        groups, sizes = total_of(self.tiles), self.nest.counts
        launch = launcher.enqueue(self.code, groups, const(lanes), const(rows), sizes)
        arrays = list(dict.fromkeys(window.array for window in windows))
        tile = " by ".join(map(str, self.lengths))
        return Staged(make.all_of(condition, self.is_worthwhile()), launch, arrays, tile)


def _with_halos(
    nest: Nest, fixed: set[ArrayVar], launcher: Launcher, facts: Facts
) -> Staged | None:
    """For stencils, convolutions and transpositions."""
    is_flat = len(nest.loops) == 1
    tile = _Tile(nest, [_FULL_GROUP], [_ITEMS]) if is_flat else _Tile(nest, [8, 32], [_ITEMS, 1])
    widest, room, chosen = _WIDEST_HALO[len(tile.lanes)], launcher.gpu.local_bytes * 3 // 4, []
    for window in windows_in(nest.body, nest.indices[tile.batch :], set(), fixed, facts):
        size = window.bytes(tile.lengths, facts, widest)
        if size <= room and _pays(window, len(tile.lanes)):
            chosen.append(window)
            room -= size
    if not chosen:
        return None
    copies = tile.copies(chosen, tile.lengths, facts, widest)
    places = tile.stage(chosen, copies, tile.sides(), facts)
    with tile.each_item(unrolled=False) as numbers:
        tile.run(with_polls(nest.body), numbers, places, guarded=True)
    unknown = (s for w in chosen for s in w.spreads(facts) if make.integer_of(s) is None)
    fits = make.all_of(*(make.at_most(spread, const(widest)) for spread in dict.fromkeys(unknown)))
    return tile.staged(fits, chosen, launcher)


def _pays(window: Window, tiled: int) -> bool:
    if not all(window.moves_with(position) for position in range(tiled)):
        return False
    steps = [axis.steps for axis in window.axes if any(axis.steps)]
    is_across = len(steps) == 2 and not steps[-1][-1]
    reads = {
        access.indices: prod(
            constant_length(step) or _TYPICAL_TRIPS ** (3 - tiled)
            for step in access.path
            if isinstance(step, Loop)
        )
        for access, _ in window.reads
    }
    skipped = prod(max(map(abs, axis)) for axis in steps)
    for axis in window.axes:
        if not any(axis.steps):
            spread = poly.value_of(poly.minus(axis.high, axis.low))
            if spread is None:
                return False
            skipped *= spread + 1
    return is_across or sum(reads.values()) >= _LEAST_REUSE * skipped


def _contraction(
    nest: Nest, parts: Parts, fixed: set[ArrayVar], launcher: Launcher, facts: Facts
) -> Staged | None:
    """For an inner loop whose reads each serve a whole row or column of the tile.

    Each lane keeps the variables of a block of iterations in registers, and runs them in step.
    Those outside the nest run the inner loop too, on zeros.
    """
    before, loop, after = parts
    plain = all(
        isinstance(stmt, If | Store)
        or (isinstance(stmt, Let | Assign) and isinstance(stmt.variable, Var))
        for stmt in walk((*before, *loop.body))
    )
    is_alone = launcher.gpu.team_lanes == 1
    tile = _Tile(nest, [1, 1], _CPU_BLOCK) if is_alone else _Tile(nest, [16, 16], [_ITEMS, _ITEMS])
    tiled, lengths = [*nest.indices[-2:], loop.index], [*tile.lengths, _DEPTH]
    if not plain or precise_sums(loop.body) - defined_in(loop.body):
        return None
    windows = windows_in(loop.body, tiled, defined_in(before), fixed, facts)
    windows = [window for window in windows if window.moves_with(0) or window.moves_with(1)]
    staged = {Load(access.array, access.indices) for w in windows for access, _ in w.reads}
    varying = defined_in((*before, *loop.body)) | set(tiled[:2])
    if not (
        any(w.moves_with(2) and not (w.moves_with(0) and w.moves_with(1)) for w in windows)
        and all(make.integer_of(s) is not None for w in windows for s in w.spreads(facts))
        and sum(w.bytes(lengths, facts, 0) for w in windows) <= launcher.gpu.local_bytes * 3 // 4
        and all(
            Load(a.array, a.indices) in staged
            or (not a.path and a.array in fixed and varying.isdisjoint(variables(*a.indices)))
            for a in accesses_in(loop.body)
        )
    ):
        return None
    code, block = tile.code, [const(n) for n in tile.items]
    copies = tile.copies(windows, lengths, facts, 0)
    blocks = {
        stmt.variable: code.array(
            stmt.variable.name, stmt.variable.type, block, "private", zeroed=True
        )
        for stmt in before
        if isinstance(stmt, Let) and isinstance(stmt.variable, Var)
    }

    def run(body: Body, places: dict[Any, Expr], guarded: bool) -> None:
        with tile.each_item(unrolled=True) as numbers:
            own = {variable: Load(array, tuple(numbers)) for variable, array in blocks.items()}
            tile.run(substitute(body, places), numbers, own, guarded)  # type: ignore[arg-type]

    run(tuple(s for s in before if not (isinstance(s, Let) and s.value is None)), {}, guarded=True)
    trips, depth = make.trips(loop.start, loop.stop), const(_DEPTH)
    with code.loop("layer", ZERO, make.pieces(trips, depth)) as layer:
        done = code.position("done", make.mul(layer, depth))
        offset = Var("k", ZERO.type)
        side = Side(make.add(loop.start, done), _DEPTH, offset)
        places = tile.stage(windows, copies, [*tile.sides(), side], facts)
        with code.aside() as step:
            code.emit(Let(loop.index, make.add(side.corner, offset), loop.span))
            run(loop.body, places, guarded=False)
        length = make.op("min", depth, make.sub(trips, done))
        code.emit(Loop(offset, ZERO, length, tuple(step), loop.span))
        tile.wait()
    run(after, {}, guarded=True)
    return tile.staged(make.at_most(const(_DEPTH // 2), trips), windows, launcher)
