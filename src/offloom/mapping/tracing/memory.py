"""The integers and pointers that memory holds, now and at every earlier time.

A store of one kind (integer, pointer or float) is taken to leave the other kinds alone, as C's
rules on aliasing say. Stores of bytes may change anything.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from offloom.analysis import polynomial as poly
from offloom.frontend.c.syntax import Type
from offloom.ir import make
from offloom.ir.nodes import Expr, Var
from offloom.mapping.numbers import Numbers
from offloom.mapping.storage import ELSEWHERE, GARBAGE, NULL, Pointer, Storage, Value, ordered

_FAR = 2**62
_MOST_CELLS = 400
_DEEPEST_UNKNOWN = 4


class Spread(NamedTuple):
    """The bytes that a load or a store may touch: `size` of them, at some multiple of `stride`."""

    kind: Literal["integer", "pointer", "any"]
    low: int = -_FAR
    high: int = _FAR
    stride: int = 1
    residue: int = 0
    size: int = 1

    def meets(self, other: Spread) -> bool:
        if self.high <= other.low or other.high <= self.low:
            return False
        if self.kind != other.kind and "any" not in (self.kind, other.kind):
            return False
        step = math.gcd(self.stride, other.stride)
        gap = (other.residue - self.residue) % step if step else 0
        return gap < self.size or step - gap < other.size


EVERYTHING = Spread("any")


class Stamp(NamedTuple):
    time: int
    site: Hashable
    """The same whenever the same code is gone through again."""


NEVER = Stamp(0, None)


class Cell(NamedTuple):
    offset: Expr
    spread: Spread
    type: Type
    value: Value
    stamp: Stamp


class Series(NamedTuple):
    """What a loop stored: `cell`, for each `counter` from `start` and below `trips`."""

    cell: Cell
    counter: Var
    start: Expr
    trips: Expr
    is_alone: bool
    """Nothing had been stored among these before."""


class Contents(NamedTuple):
    cells: dict[Hashable, Cell]
    smudges: dict[Spread, Stamp]
    """Where unknown values were stored."""
    series: tuple[Series, ...] = ()
    is_zeroed: bool = False


Store: TypeAlias = tuple[Storage, Spread, Cell | None]
Changes: TypeAlias = dict[Storage, Contents | None]
"""None for storage that does not exist."""

_UNSET = Contents({}, {})


class Memory:
    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self.site: Hashable = None
        self.journal: list[Store] = []
        self.at_start: dict[Storage, Contents] = {}
        self.escaped: set[Storage] = set()
        """What code that is not seen can get at."""
        self.growth = 0
        """Rises whenever something is found to point at more than was thought."""
        self._current: Changes = {}
        self._history: dict[Storage, tuple[list[int], list[Contents | None]]] = {}
        self._trail: list[tuple[Storage, Contents | None]] = []
        self._pointees: dict[Hashable, Storage] = {}

    # --- Versions ---

    def contents(self, storage: Storage, time: int | None = None) -> Contents:
        if time is None:
            found = self._current.get(storage)
        else:
            times, versions = self._history.get(storage, ([], []))
            at = bisect.bisect_right(times, time)
            found = versions[at - 1] if at else None
        return found or self.at_start.get(storage, _UNSET)

    def exists(self, storage: Storage) -> bool:
        return self._current.get(storage) is not None

    def put(self, storage: Storage, contents: Contents | None) -> None:
        self._trail.append((storage, self._current.get(storage)))
        self._record(storage, contents)

    def _record(self, storage: Storage, contents: Contents | None) -> None:
        self._current[storage] = contents
        times, versions = self._history.setdefault(storage, ([], []))
        times.append(self.numbers.tick())
        versions.append(contents)

    def mark(self) -> int:
        return len(self._trail)

    def changes(self, mark: int) -> Changes:
        oldest = dict(reversed(self._trail[mark:]))
        return {s: now for s in reversed(oldest) if (now := self._current[s]) is not oldest[s]}

    def roll_back(self, mark: int) -> None:
        for storage, old in dict(reversed(self._trail[mark:])).items():
            if self._current[storage] is not old:
                self._record(storage, old)
        del self._trail[mark:]

    def apply(self, changes: Changes) -> None:
        for storage, contents in changes.items():
            self.put(storage, contents)

    def stamp(self) -> Stamp:
        return Stamp(self.numbers.tick(), self.site)

    # --- Storing ---

    def spread(self, place: Pointer, type: Type) -> Spread:
        kind: Literal["integer", "pointer", "any"] = "any" if type.size == 1 else "integer"
        kind = kind if type.kind == "integer" else "pointer"
        offset = self.numbers.plain(place.offset)
        start, stride = offset.get((), 0), math.gcd(*(c for m, c in offset.items() if m))
        if place.rows:
            return Spread(kind)
        if not stride:
            return Spread(kind, start, start + type.size, 0, start, type.size)
        low, high = place.window or (-_FAR, _FAR)
        least = self.numbers.facts.symbols.interval(offset)[0]
        return Spread(
            kind, max(low, least) if least > 0 else low, high, stride, start % stride, type.size
        )

    def store(self, place: Pointer, type: Type, value: Value) -> None:
        storage, spread = place.storage, self.spread(place, type)
        if isinstance(value, Pointer):
            self.let_hold(storage, value.storage.concrete)
        if storage.kind in ("choice", "null") or place.rows:
            self.smudge(storage, spread)
            return
        for other in storage.origins:
            if isinstance(other, Storage):
                self.smudge(other, Spread(spread.kind))
        old, key = self.contents(storage), self.numbers.key(place.offset)
        cell = Cell(place.offset, spread, type, value, self.stamp())
        cells = {k: c for k, c in old.cells.items() if k != key and not self._may_meet(c, cell)}
        smudges = old.smudges
        if len(cells) + (key in old.cells) < len(old.cells) or spread.stride:
            smudges = {**smudges, spread: cell.stamp}
        if len(cells) < _MOST_CELLS:
            cells[key] = cell
        else:
            smudges = {**smudges, Spread(spread.kind, *(place.window or ())): cell.stamp}
        self.put(storage, Contents(cells, smudges, old.series, old.is_zeroed))
        self.journal.append((storage, spread, cell))

    def _may_meet(self, first: Cell, second: Cell) -> bool:
        if not first.spread.meets(second.spread):
            return False
        gap = self.numbers.value(make.sub(second.offset, first.offset))
        return gap is None or -second.spread.size < gap < first.spread.size

    def smudge(self, storage: Storage, spread: Spread = EVERYTHING) -> None:
        for one in ordered(storage.concrete) if storage.is_mappable else ():
            old = self.contents(one)
            cells = {key: cell for key, cell in old.cells.items() if not cell.spread.meets(spread)}
            self.put(one, old._replace(cells=cells, smudges={**old.smudges, spread: self.stamp()}))
            self.journal.append((one, spread, None))

    def let_hold(self, storage: Storage, others: set[Storage]) -> None:
        aliases = (o for one in storage.concrete for o in one.origins if isinstance(o, Storage))
        for one in (*storage.concrete, *aliases):
            if one.kind != "null" and not others <= one.holds:
                one.holds |= others
                self.growth += bool(one.variable is None or one.variable.type.is_aggregate)

    # --- Loading ---

    def load(self, place: Pointer, type: Type, time: int | None = None) -> Value:
        """From storage that is no choice."""
        storage = place.storage
        if place.rows and storage.kind == "heap":
            return self._from_row(place, type, time)
        return self.find(self.contents(storage, time), place, type)

    def find(self, contents: Contents, place: Pointer, type: Type) -> Value:
        cell = None if place.rows else contents.cells.get(self.numbers.key(place.offset))
        is_integer = type.kind == "integer"
        is_alike = cell and (cell.type.size, cell.type.kind == "integer") == (type.size, is_integer)
        if cell and is_alike and cell.value is not None:
            return cell.value
        spread = self.spread(place, type)
        stamp = max(self._stamps(contents, spread), default=NEVER, key=lambda s: s.time)
        for series in contents.series:
            own = series.cell
            if (
                own.stamp.time >= stamp.time
                and (own.spread.kind, own.type.size)
                == (
                    spread.kind,
                    type.size,
                )
                and (index := self.position_in(series, place.offset)) is not None
            ):
                return self.in_iteration(series.cell.value, series.counter, index)
        if stamp is NEVER and contents.is_zeroed:
            return make.ZERO if is_integer else NULL
        if is_integer:
            born = max(stamp.time, place.storage.born)
            found = self.numbers.apply(place.storage, born, (*place.rows, place.offset), type)
            if stamp is NEVER and place.storage.kind != "outside":
                self.numbers.unset.add(found)
            return found
        if stamp is NEVER and place.storage.kind != "outside":
            return Pointer(GARBAGE)
        return self.unknown_pointer(place, type, stamp)

    def _stamps(self, contents: Contents, spread: Spread) -> Iterator[Stamp]:
        yield from (stamp for other, stamp in contents.smudges.items() if other.meets(spread))
        yield from (cell.stamp for cell in contents.cells.values() if cell.spread.meets(spread))

    def position_in(self, series: Series, offset: Expr) -> Expr | None:
        numbers = self.numbers
        rank = numbers.facts.symbols.rank(series.counter)
        step, first = poly.split(numbers.plain(series.cell.offset), rank)
        gap, size = poly.minus(numbers.plain(offset), first), poly.value_of(step)
        if not size or any(factor % size for factor in gap.values()):
            return None
        index = numbers.expression({monomial: c // size for monomial, c in gap.items()})
        is_within = series.is_alone or numbers.facts.proves(
            make.within(index, series.start, series.trips)
        )
        return index if is_within else None

    def in_iteration(self, value: Value, index: Var, other: Expr) -> Value:
        if not isinstance(value, Pointer):
            return None if value is None else self.numbers.in_iteration(value, index, other)
        offset, *rows = (
            self.numbers.in_iteration(v, index, other) for v in (value.offset, *value.rows)
        )
        is_row = index in value.storage.indices
        return Pointer(
            value.storage, offset, (other, *rows) if is_row else tuple(rows), value.window
        )

    def _from_row(self, place: Pointer, type: Type, time: int | None) -> Value:
        """The storage's contents are those of the row that its loops' indices give."""
        storage, contents = place.storage, self.contents(place.storage, time)
        spread = self.spread(place._replace(rows=()), type)
        is_smudged = any(s.meets(spread) and s.stride == 1 for s in contents.smudges)
        value = self.find(contents, place if is_smudged else place._replace(rows=()), type)
        for index, row in (
            () if is_smudged else zip(storage.indices[::-1], place.rows[::-1], strict=False)
        ):
            value = self.in_iteration(value, index, row)
        return value

    def unknown_pointer(self, place: Pointer, type: Type, stamp: Stamp) -> Pointer:
        holder, spread = place.storage, self.spread(place._replace(rows=()), type)
        if holder.depth >= _DEEPEST_UNKNOWN:
            return Pointer(holder, self.numbers.fresh(), place.rows)
        rows, step = place.rows, spread.stride
        unit = holder.element.size if holder.element else 0
        if (
            unit
            and not step % unit
            and (
                step
                or (holder.element is not None and holder.element.kind == "pointer")
                or spread.low >= unit
            )
        ):
            step = unit
        offset = self.numbers.plain(place.offset)
        if step:
            rows += (
                self.numbers.expression({m: c // step for m, c in offset.items() if c // step}),
            )
        key = (holder, step, offset.get((), 0) % (step or _FAR), stamp.site, len(rows))
        if key not in self._pointees:
            self._pointees[key] = Storage(
                holder.name, "outside", holder.location, depth=holder.depth + 1
            )
        pointee = self._pointees[key]
        pointee.born, pointee.element = max(stamp.time, holder.born), type.target
        pointee.indices = pointee.indices or tuple(self.numbers.fresh() for _ in rows)
        for one in holder.concrete:
            if one.kind == "outside" and stamp is NEVER:
                pointee.origins |= {
                    origin for origin in one.origins if not isinstance(origin, Storage)
                }
                pointee.is_argument, pointee.is_open = one.is_argument, one.is_open
            held = (
                h
                for h in one.holds
                if h.is_mappable and not (h.is_argument and h.depth > one.depth)
            )
            pointee.origins.update(held, *(h.origins for h in one.holds))
            for alias in (origin for origin in one.origins if isinstance(origin, Storage)):
                pointee.origins.update(alias.holds)
            if one in self.escaped:
                pointee.origins.update([ELSEWHERE], self.escaped)
            one.holds.add(pointee)
        pointee.origins.discard(pointee)
        return Pointer(pointee, make.ZERO, rows)
