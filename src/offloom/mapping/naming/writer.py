"""Write a section of storage as the items of a clause."""

from __future__ import annotations

from typing import NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.polynomial import Polynomial
from offloom.ir import make
from offloom.ir.nodes import Expr, Op, Var
from offloom.ir.traverse import nodes
from offloom.mapping.naming.lexicon import Lexicon, divided
from offloom.mapping.naming.names import Formula, Found, Path, combined, length_of
from offloom.mapping.sections import ALL, Bound, Range, Section, bound
from offloom.mapping.storage import GARBAGE, Pointer, Storage, extent_at, is_set

_SMALL_RECORD = 256
"""In bytes. One of at most this size moves whole."""
_LONGEST_FORMULA = 7
"""In operands and operators."""


class Spelling(NamedTuple):
    path: Path
    lower: Formula | None = None
    length: Formula | None = None
    """None for the whole of what the path names."""
    loops: tuple[tuple[Var, Formula, Formula], ...] = ()
    """Each counter, from and below what."""
    is_guarded: bool = False
    """The length is 0 if the pointer is null."""

    def text(self, names: dict[Expr, str], base: str | None = None) -> str:
        base = base or self.path.text(names)
        if self.lower is None or self.length is None:
            return base
        length = self.length.text(names)
        length = f"({base} ? {length} : 0)" if self.is_guarded else length
        return f"{base}[{self.lower.text(names)}:{length}]"

    @property
    def size(self) -> int:
        parts = (length_of(formula) for formula in (self.lower, self.length) if formula)
        is_negative = self.lower and (make.integer_of(self.lower.expr) or 0) < 0
        return 4 * (len(self.path.steps) + self.path.has_call + bool(is_negative)) + sum(parts)


def _is_same_minimum(first: Expr, second: Expr) -> bool:
    both = [value for value in (first, second) if isinstance(value, Op) and value.name == "min"]
    return len(both) == 2 and set(both[0].args) == set(both[1].args)


class Writer:
    """Spells sections of one storage. The facts of the point must be assumed."""

    def __init__(self, lexicon: Lexicon, storage: Storage, is_whole_object: bool) -> None:
        self.lexicon, self.storage, self.scope = lexicon, storage, lexicon.scope
        self.sections, self.numbers = lexicon.scope.model.sections, lexicon.numbers
        self.is_whole_object = is_whole_object
        self.extent: Expr | None = None

    def in_rows(self, path: Path, found: Found, section: Section) -> list[Spelling] | None:
        pointer, counters = found.value, self.scope.counters
        assert isinstance(pointer, Pointer)
        if any(counter in nodes(pointer.offset) for counter in counters):
            return None
        loops = []
        closed = self.sections.closed(section, self.storage)[:-1][
            len(section) - 1 - len(pointer.rows) :
        ]
        limits = self.sections.limits(self.storage, len(section))[:-1][-len(closed) :]
        for row, (low, high), (_, count) in zip(pointer.rows, closed, limits, strict=False):
            if low is None or high is None:
                return None
            if row in counters:
                if not isinstance(row, Var) or not (ends := self._counted(low, high, count)):
                    return None
                loops.append((row, *ends))
            elif not self.sections.contains(
                ((self.sections.of(row), self.sections.of(make.add(row, make.ONE))),),
                ((low, high),),
            ):
                return None
        if len(loops) < sum(isinstance(s, Formula) and s.expr in counters for s in path.steps):
            return None
        self.extent = extent_at(self.numbers, pointer)
        spelt = self.bytes(path, found, section[-1])
        return None if spelt is None else [one._replace(loops=tuple(loops)) for one in spelt]

    def over_cells(
        self, cell: Pointer, counters: list[Var], cells: Section
    ) -> tuple[tuple[Var, Formula, Formula], ...] | None:
        """The loops that take a cell over all of a section of its table."""
        loops, closed = [], self.sections.closed(cells, cell.storage)
        axes = list(zip(closed, self.sections.limits(cell.storage, len(cells)), strict=True))
        positions = (*cell.rows, cell.offset)
        for position, ((low, high), (_, most)) in zip(
            positions, axes[-len(positions) :], strict=False
        ):
            counter = next((c for c in counters if c in nodes(position)), None)
            if counter is None:
                own = (
                    (self.sections.of(position), self.sections.of(make.add(position, make.ONE))),
                )
                if self.sections.are_apart(own, ((low, high),)):
                    return None
                continue
            step, first = poly.split(
                self.numbers.polynomial(position), self.numbers.facts.symbols.rank(counter)
            )
            if low is None or high is None:
                return None
            ends = [self._count(poly.minus(dict(end), first), step, True) for end in (low, high)]
            count = None if most is None else self._count(poly.minus(dict(most), first), step, True)
            if ends[0] is None or ends[1] is None:
                return None
            spelt = self._counted(
                bound(ends[0]), bound(ends[1]), None if count is None else bound(count)
            )
            if spelt is None:
                return None
            loops.append((counter, *spelt))
        return tuple(loops)

    def _counted(
        self, start: Bound, stop: Bound, count: Bound | None
    ) -> tuple[Formula, Formula] | None:
        """The ends of a loop over rows, within a table of that many."""
        if count is not None:
            start = start if self.sections.proves_order((), start) else ()
            stop = stop if self.sections.proves_order(stop, count) else count
        first, last = (self.lexicon.formula(dict(end)) for end in (start, stop))
        return (first, last) if first and last else None

    def _count(self, size: Polynomial, step: Polynomial, rounds_up: bool) -> Polynomial | None:
        """How many steps a number of bytes is."""
        for value, divisor in ((size, step), map(self.numbers.without_names, (size, step))):
            whole, rest = divided(value, divisor)
            over, unit = (
                poly.value_of(self.numbers.without_names(rest)),
                poly.value_of(self.numbers.without_names(divisor)),
            )
            if over == 0:
                return whole
            if over is not None and unit:
                return poly.minus(whole, {}, -(-over // unit) if rounds_up else over // unit)
        return None

    def bytes(self, path: Path, found: Found, wanted: Range) -> list[Spelling] | None:
        if found.type.is_address:
            return self._elements(path, found, wanted)
        assert isinstance(found.value, Pointer)
        start = found.value.offset
        own = (
            self.sections.of(start),
            self.sections.of(make.add(start, make.const(found.type.size))),
        )
        if (
            not self.sections.contains(self.sections.normal((own,), self.storage), (wanted,))
            or path.has_call
        ):
            return None
        record = found.type.record
        if not record or found.type.size <= _SMALL_RECORD or self.is_whole_object:
            return [Spelling(path)]
        spelt = []
        for field in record.fields.values():
            ends = (make.add(start, make.const(field.offset + n)) for n in (0, field.type.size))
            part: Range = tuple(map(self.sections.of, ends))  # type: ignore[assignment]
            if not self.sections.are_apart((part,), (wanted,)):
                inner = self.scope.field(found, field)
                if inner and not inner.type.is_aggregate:
                    spelt.append(Spelling(path.then(field.name, field.type)))
                    continue
                parts = inner and self.bytes(
                    path.then(field.name, field.type),
                    inner,
                    self.sections.meet((part,), (wanted,))[0],
                )
                if parts is None:
                    return [Spelling(path)]
                spelt += parts
        is_all = len(spelt) == len(record.fields) and all(one.length is None for one in spelt)
        return [Spelling(path)] if is_all else spelt

    def _ends(self, wanted: Range) -> tuple[Bound, Bound] | None:
        least = self.sections.limits(self.storage, 1)[0][0]
        most = None if self.extent is None else self.sections.of(self.extent)
        if self.storage.stated and most is None:
            least, most = map(self.sections.of, self.storage.stated)
        low, high = (
            limit if end is None else end for end, limit in zip(wanted, (least, most), strict=True)
        )
        if low is None and high is not None:
            low = ()
        if low is None or high is None:
            return None
        if self.extent is not None and not self.sections.proves_order((), low):
            low = ()
        return low, high

    def _elements(self, path: Path, found: Found, wanted: Range) -> list[Spelling] | None:
        pointer, step = found.value, self.scope.size_of(found.type.target)
        assert isinstance(pointer, Pointer)
        if step is None or (ends := self._ends(wanted)) is None:
            return None
        base, size = self.numbers.polynomial(pointer.offset), self.numbers.polynomial(step)
        if found.type.kind == "array" and (total := self.scope.size_of(found.type)):
            own = (bound(base), self.sections.of(make.add(pointer.offset, total)))
            if not self.sections.contains(self.sections.normal((own,), self.storage), (wanted,)):
                return None
            if self.sections.contains((ends,), (own,)):
                return [Spelling(path)]
        first, stop = (
            self._count(poly.minus(dict(end), base), size, up)
            for end, up in zip(ends, (False, True), strict=True)
        )
        if first is None and wanted[0] is not None:
            return self._elements(path, found, (None, wanted[1]))
        lower = None if first is None else self.lexicon.formula(first)
        if first is None or lower is None:
            return None if wanted[0] is None else self._elements(path, found, (None, wanted[1]))
        is_single = (
            stop is not None and self.numbers.without_names(poly.minus(stop, first, -1)) == {}
        )
        element = found.type.target
        is_large = element.kind == "array" or (element.record and element.size > _SMALL_RECORD)
        if is_single and is_large and not self.is_whole_object:
            inner = self.scope.element(found, self.numbers.expression(first))
            parts = inner and self.bytes(path.then(lower, element), inner, wanted)
            if parts and parts != [Spelling(path.then(lower, element))]:
                return parts
        length = self._length(first, stop, base, size, wanted[1] is None)
        if wanted[1] is not None and (stop is None or length is None):
            return self._elements(path, found, (wanted[0], None))
        if (
            length
            and stop is not None
            and wanted != ALL
            and self._is_not_worth_it(wanted, first, stop)
        ):
            return self._elements(path, found, ALL) or [
                Spelling(path, lower, length[0], (), length[1])
            ]
        if length is None:
            return None
        formula, may_be_null = length
        if may_be_null and GARBAGE in self.storage.concrete:
            return None
        return [Spelling(path, lower, formula, is_guarded=may_be_null)]

    def _is_not_worth_it(self, wanted: Range, first: Polynomial, stop: Polynomial) -> bool:
        """An intricate section that saves little is left for the whole."""
        formulas = [self.lexicon.formula(value) for value in (first, poly.minus(stop, first))]
        length = sum(length_of(formula) for formula in formulas if formula)
        if self.extent is None or length <= _LONGEST_FORMULA:
            return False
        part, all = (self.sections.usual_size((axis,), self.storage) for axis in (wanted, ALL))
        return part > 0.9 * all

    def _length(
        self,
        first: Polynomial,
        stop: Polynomial | None,
        base: Polynomial,
        size: Polynomial,
        is_to_the_end: bool,
    ) -> tuple[Formula, bool] | None:
        """And whether the pointer must be tested."""
        lexicon, storage = self.lexicon, self.storage
        may_be_null = storage.is_nullable or any(one.kind == "null" for one in storage.concrete)
        may_be_null = may_be_null and not self.numbers.facts.proves(is_set(self.numbers, storage))
        extent = self.extent
        if is_to_the_end and extent is not None and not (first or base):
            if stop is not None and (formula := lexicon.formula(stop)):
                return formula, may_be_null and GARBAGE not in storage.concrete
            step = self.numbers.expression(size)
            for value, formula in lexicon.integers() if storage.decided else ():
                if self.numbers.agree(extent, make.mul(value, step)):
                    return formula, may_be_null and GARBAGE not in storage.concrete
            whole, unit = lexicon.formula(self.numbers.polynomial(extent)), lexicon.formula(size)
            if stop is None and whole and unit and not storage.decided:
                return combined("floordiv", whole, unit), may_be_null
        if extent is not None and may_be_null:
            extent = self.sections.unguarded(extent, storage)
        limit = (
            None
            if extent is None
            else self._count(poly.minus(self.numbers.polynomial(extent), base), size, False)
        )
        stop = limit if is_to_the_end and extent is not None else stop
        if stop is None or (formula := lexicon.formula(poly.minus(stop, first))) is None:
            return None
        if extent is not None and not (
            limit is not None and self.sections.proves_order(bound(stop), bound(limit))
        ):
            room = None if limit is None else lexicon.formula(poly.minus(limit, first))
            if room is None or limit is None:
                return None
            least = make.op(
                "min", *(self.numbers.expression(poly.minus(end, first)) for end in (stop, limit))
            )
            known = (own for value, own in lexicon.integers() if _is_same_minimum(value, least))
            formula = next(known, combined("min", formula, room))
            # One clamp can be read, but two cannot.
            if not all(self.sections.proves_order(bound(first), bound(e)) for e in (stop, limit)):
                return self._length(first, limit, base, size, is_to_the_end=True)
        elif not self.sections.proves_order(bound(first), bound(stop)):
            formula = combined("max", formula, Formula(make.ZERO))
        return formula, may_be_null
