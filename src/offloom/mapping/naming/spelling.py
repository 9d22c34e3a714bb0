"""Offer the ways to write a section at a point, and read one back wherever its line runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from offloom.analysis import polynomial as poly
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.ir.traverse import nodes
from offloom.mapping.families import Model, runs_with
from offloom.mapping.moves import Move, section_at
from offloom.mapping.naming.lexicon import Lexicon
from offloom.mapping.naming.names import Formula, Scope
from offloom.mapping.naming.writer import Spelling, Writer
from offloom.mapping.numbers import Known
from offloom.mapping.sections import Section, bound
from offloom.mapping.storage import NOTHING, Pointer, Storage, common_extent, extent_at, is_set
from offloom.mapping.trace import Access, Kernel, Point

_COUNTER_NAMES = ("row", "row2", "row3")


class Speller:
    def __init__(self, model: Model) -> None:
        self.model, self.numbers, self.sections = model, model.numbers, model.sections
        self.counters = tuple(self.numbers.between(0) for _ in _COUNTER_NAMES)
        self._scopes: dict[Point, Scope] = {}
        self._lexicons: dict[Point, Lexicon] = {}

    @cached_property
    def names(self) -> dict[Expr, str]:
        """Of the macros and the counters."""
        sources = self.model.tracer.program.parser.sources.values()
        taken = {word for source in sources for word in re.findall(rb"\brow\d?\b", source.code)}
        counters = (
            name if name.encode() not in taken else f"mapped_{name}" for name in _COUNTER_NAMES
        )
        return {**self.numbers.macros, **dict(zip(self.counters, counters, strict=True))}  # type: ignore[dict-item]

    def scope(self, point: Point) -> Scope:
        if point not in self._scopes:
            self._scopes[point] = Scope(self.model, point, self.counters)
        return self._scopes[point]

    def lexicon(self, point: Point) -> Lexicon:
        if point not in self._lexicons:
            self._lexicons[point] = Lexicon(self.scope(point))
        return self._lexicons[point]

    def _known(self, point: Point, storage: Storage) -> Known | None:
        """What the program surely touches lies within the storage, wherever it surely runs."""
        known, family, extent = point.known, self.model.family_of.get(storage), storage.extent
        if family is None or extent is None:
            return known
        for unit, touches in family.units().items():
            is_own = isinstance(unit, Kernel) and point is unit.launch
            for use in family.uses(unit, touches):
                end = use.section[-1][1]
                # A loop that may not run says nothing of an element that it has in every iteration.
                if not (use.storage is storage and use.is_sure and end):
                    continue
                is_firm = isinstance(unit, Access) or any(monomial for monomial, _ in end)
                if is_firm and (is_own or (point.parent and runs_with(unit, point))):
                    known = Known(make.at_most(self.sections.expression(end), extent), known)
        return known

    # --- Writing ---

    def ways(
        self, point: Point, storage: Storage, section: Section, is_whole_object: bool = False
    ) -> Iterator[list[Spelling]]:
        """Each covers the section, and lies within the storage. The best come first."""
        lexicon, found = self.lexicon(point), []
        with self.numbers.assuming(self._known(point, storage)):
            for path, named in lexicon.places.get(storage, ()):
                writer = Writer(lexicon, storage, is_whole_object)
                if (spelt := writer.in_rows(path, named, section)) is not None:
                    found.append(spelt)

        def rank(spelt: list[Spelling]) -> tuple[float, int]:
            moves = [self.read(point, one) for one in spelt]
            size = sum(
                self.sections.usual_size(m.section, storage) for m in moves if m and m.section
            )
            is_own = storage.name in (spelt[0].path.root, *spelt[0].path.steps)
            return size, sum(one.size for one in spelt) + (not is_own)

        return iter(sorted(found, key=rank) if len(found) > 1 else found)

    def attachments(
        self, point: Point, holder: Storage, cells: Section, targets: set[Storage]
    ) -> Iterator[Spelling]:
        """Items without length, through the pointers in those cells."""
        lexicon, zero = self.lexicon(point), Formula(make.ZERO)
        places = (own for storage, own in lexicon.places.items() if storage.concrete & targets)
        for path, found in (place for own in places for place in own):
            if (
                found.type.kind == "pointer"
                and found.cell
                and found.cell is found.place
                and found.cell.storage is holder
            ):
                used = [
                    c
                    for c in self.counters
                    if any(c in nodes(v) for v in (found.cell.offset, *found.cell.rows))
                ]
                with self.numbers.assuming(point.known):
                    loops = Writer(lexicon, holder, False).over_cells(found.cell, used, cells)
                if loops is not None:
                    yield Spelling(path, zero, zero, loops)

    # --- Reading ---

    def read(self, point: Point, spelling: Spelling) -> Move | None:
        """None if it cannot be said what it stands for there."""
        scope, sections = self.scope(point), self.sections
        found = scope.follow(spelling.path)
        if found is None:
            return None
        first, size = (
            found.value if found.type.is_address else found.place,
            scope.size_of(found.type),
        )
        step = scope.size_of(found.type.target) if spelling.length else make.ONE
        if not isinstance(first, Pointer) or step is None:
            return None
        if spelling.lower and spelling.length:
            lower, length = scope.number(spelling.lower), scope.number(spelling.length)
            if lower is None or length is None:
                return None
            first, size = first.plus(make.mul(lower, step)), make.mul(length, step)
        ranges = [
            (counter, scope.number(start), scope.number(stop))
            for counter, start, stop in spelling.loops
        ]
        if size is None or any(start is None or stop is None for _, start, stop in ranges):
            return None

        def swept(section: Section) -> Section:
            for counter, start, stop in ranges[::-1]:
                assert start and stop
                rank, ends = (
                    self.numbers.facts.symbols.rank(counter),
                    (start, make.sub(stop, make.ONE)),
                )
                section = tuple(
                    tuple(
                        None
                        if own is None
                        else bound(poly.replaced(dict(own), rank, self.numbers.polynomial(end)))
                        for own, end in zip(axis, ends, strict=True)
                    )  # type: ignore[misc]
                    for axis in section
                )
            return section

        name = "this" if spelling.path.root in scope.members else spelling.path.root.split("::")[-1]
        storage, end, cell = first.storage, make.add(first.offset, size), None
        if found.cell:
            holder = section_at(found.cell, make.add(found.cell.offset, make.const(8)), sections)
            cell = (found.cell.storage, sections.normal(swept(holder), found.cell.storage))
        if storage.kind == "null" and self.numbers.value(size) != 0:
            return Move(
                "alloc", storage, None, None, fits=spelling.is_guarded and storage is NOTHING
            )
        if self.numbers.value(size) == 0 or not storage.is_mappable:
            return Move("alloc", storage, None, None, cell)
        exact, extent = section_at(first, end, sections), extent_at(self.numbers, first)
        fits = self._fits(point, first, end, extent, spelling)
        if first.rows and extent and sections.at_most(sections.of(extent), sections.of(end)):
            exact = (*exact[:-1], (exact[-1][0], None))
        section = sections.normal(
            swept(exact), storage, max((self.numbers.value(step) or 1) - 1, 0)
        )
        return Move("alloc", storage, section, None, cell, fits=fits, name=name)

    def _fits(
        self, point: Point, first: Pointer, end: Expr, extent: Expr | None, spelling: Spelling
    ) -> bool | None:
        storage, sections = first.storage, self.sections
        if NOTHING in storage.options and not spelling.is_guarded:
            with self.numbers.assuming(point.known):
                is_safe = self.numbers.facts.proves(is_set(self.numbers, storage))
            if not (
                is_safe
                or (
                    extent
                    and self.numbers.agree(extent, end)
                    and extent != common_extent(self.numbers, storage.options)
                )
            ):
                return False
        if extent is None:
            return None
        if self.numbers.agree(extent, end):
            return True
        if spelling.is_guarded:
            extent = sections.unguarded(extent, storage)
        end = make.add(first.offset, sections.unguarded(make.sub(end, first.offset), storage))
        with self.numbers.assuming(self._known(point, storage)):
            return sections.proves_order(
                sections.of(end), sections.of(extent)
            ) and sections.proves_order((), sections.of(first.offset))
