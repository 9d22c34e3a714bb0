"""What a kernel or a host loop uses of some storage, as sections.

Its accesses become IR, for the footprint analysis that places the data of `jit` functions too.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from offloom.analysis import polynomial as poly
from offloom.analysis.footprints import Box, Footprints, Mode
from offloom.frontend.c.sources import Location
from offloom.ir import make
from offloom.ir import nodes as ir
from offloom.ir.traverse import nodes, used_in
from offloom.ir.types import INDEX, U8, ArrayType
from offloom.mapping.numbers import conditions
from offloom.mapping.sections import ALL, Bound, Range, Section, Sections, bound, whole
from offloom.mapping.storage import Pointer, Storage
from offloom.mapping.trace import Access, AccessMode, Branch, Cycle, Jump, Kernel, Node, Scope
from offloom.support.span import NOWHERE

_MODES: dict[AccessMode, Mode] = {
    "read": "read",
    "link": "read",
    "write": "overwrite",
    "may write": "update",
}
_NEAREST_STEPS = (5, 4, 3, 2, 1)
"""If even the first is proved, the true end lies further in."""


class Touch(NamedTuple):
    """An access, as it bears on one storage."""

    access: Access
    storage: Storage
    is_weak: bool = False
    """It may be to other storage instead."""
    is_anywhere: bool = False


class Use(NamedTuple):
    storage: Storage
    mode: AccessMode
    section: Section
    location: Location
    is_tight: bool = True
    """It holds nothing that is not used."""
    is_guess: bool = False
    is_reached: bool = True
    """Its ends are those of real accesses, and so lie within the storage."""
    target: Pointer | None = None
    is_sure: bool = False
    """No condition stands between its kernel's start and any of its accesses."""


class _Array(NamedTuple):
    storage: Storage
    window: tuple[int, int] | None
    target: Storage | None


def use_of(touch: Touch, sections: Sections) -> Use:
    access, storage = touch.access, touch.storage
    mode = "may write" if touch.is_weak and access.mode == "write" else access.mode
    ranges = _ranges(touch, sections)
    section = tuple(
        ALL if ends is None else (sections.of(ends[0]), sections.of(ends[1])) for ends in ranges
    )
    if not sections.is_empty(section):
        section = sections.normal(_in_window(section, access.pointer.window, sections), storage)
    is_guess = access.is_guess or touch.is_weak
    is_tight = None not in ranges
    use = Use(storage, mode, section, access.location, is_tight, is_guess, target=access.target)
    return use._replace(is_sure=is_tight and not is_guess and access.mode != "may write")


def _ranges(touch: Touch, sections: Sections) -> list[tuple[ir.Expr, ir.Expr] | None]:
    access, axes = touch.access, len(whole(touch.storage))
    if touch.is_anywhere:
        return [None] * axes
    pointer = access.pointer
    # Within the loop that makes the rows, the row is the one just made.
    missing = max((one.indices for one in touch.storage.concrete), key=len)[
        : axes - 1 - len(pointer.rows)
    ]
    inside = [
        index if index in sections.cycles and sections.cycles[index].holds(access) else None
        for index in missing
    ]
    rows = [
        None if row is None else (row, make.add(row, make.ONE)) for row in (*inside, *pointer.rows)
    ]
    return [
        *rows[len(rows) - axes + 1 :],
        None if access.size is None else (pointer.offset, make.add(pointer.offset, access.size)),
    ]


def _in_window(section: Section, window: tuple[int, int] | None, sections: Sections) -> Section:
    if window is None:
        return section
    limits = tuple(bound(poly.constant(end)) for end in window)
    return (*section[:-1], *sections.meet(((limits[0], limits[1]),), section[-1:]))


class Summary:
    """`kept` gives the nodes of a body that matter: the touches, the jumps, and what holds them."""

    def __init__(
        self,
        unit: Cycle | Kernel,
        touches: Iterable[Touch],
        kept: Callable[[list[Node]], Sequence[Node]],
        sections: Sections,
    ) -> None:
        self.unit, self.kept, self.sections, self.numbers = unit, kept, sections, sections.numbers
        self.start = unit.start if isinstance(unit, Cycle) else unit.launch.time
        self.touches: dict[_Array, list[Touch]] = defaultdict(list)
        for touch in touches:
            access = touch.access
            target = access.target.storage if access.mode == "link" and access.target else None
            window = None if touch.is_anywhere else access.pointer.window
            self.touches[_Array(touch.storage, window, target)].append(touch)
        self.arrays = {
            key: ir.ArrayVar(
                key.storage.name, ArrayType(U8, (None,) * len(whole(key.storage)), False)
            )
            for key in self.touches
        }
        self.units = {key: self._unit(own) for key, own in self.touches.items()}

    def _unit(self, touches: list[Touch]) -> int:
        """The bytes in an element, as far as the accesses tell."""
        sized = (t.access for t in touches if t.access.size is not None)
        values = (value for access in sized for value in (access.pointer.offset, access.size))
        return math.gcd(*(c for v in values if v for c in self.numbers.polynomial(v).values())) or 1

    def uses(self) -> list[Use]:
        with self.numbers.assuming(self.unit.known):
            boxes = self._boxes(lambda touch: True)
            guarded = {
                t for own in self.touches.values() for t in own if self._guards(t) is not None
            }
            plain = self._boxes(lambda touch: touch not in guarded) if guarded else boxes
        found = []
        for key, array in self.arrays.items():
            for box in boxes:
                if box.array is array:
                    use = self._use(key, box)
                    own = [
                        t
                        for t in self.touches[key]
                        if ("write" in t.access.mode) == ("write" in use.mode)
                    ]
                    if use.mode != "write" and not guarded.isdisjoint(own):
                        others = [self._use(key, other) for other in plain if other.array is array]
                        use = self._tightened(use, own, others, self.units[key])
                    section = _in_window(use.section, key.window, self.sections)
                    if not self.sections.contains(section, use.section):
                        use = use._replace(
                            mode=use.mode if use.mode != "write" else "may write", is_tight=False
                        )
                    use = use._replace(is_sure=use.is_tight and all(map(self._is_sure, own)))
                    found.append(use._replace(section=self.sections.normal(section, key.storage)))
        return [use for use in found if not self.sections.is_empty(use.section)]

    def _is_sure(self, touch: Touch) -> bool:
        inner = (node for node in touch.access.ancestors() if node.order > self.unit.order)
        return all(isinstance(node, Cycle) and node.trips is not None for node in inner)

    def _use(self, key: _Array, box: Box) -> Use:
        scales = [*[1] * (len(box.ranges) - 1), self.units[key]]
        section = tuple(
            (
                None if first is None else bound(poly.scaled(first, scale)),
                None if last is None else bound(poly.scaled(poly.minus(last, {}, 1), scale)),
            )
            for (first, last), scale in zip(box.ranges, scales, strict=True)
        )
        mode = next(own for own, theirs in _MODES.items() if theirs == box.mode)
        own = [t for t in self.touches[key] if ("write" in t.access.mode) == (box.mode != "read")]
        first, is_guess = own[0].access, all(t.is_weak or t.access.is_guess for t in own)
        # A scalar that is only set to a constant tells the other side nothing that it lacks.
        variable = key.storage.variable
        is_number = variable is not None and not variable.type.is_aggregate
        is_guess |= is_number and box.mode == "overwrite" and all(t.access.is_literal for t in own)
        is_tight = box.tight and not any(t.is_weak or t.access.is_guess for t in own)
        return Use(
            key.storage,
            "link" if key.target else mode,
            section,
            first.location,
            is_tight,
            is_guess,
            True,
            first.target,
        )

    # --- To IR ---

    def _boxes(self, is_wanted: Callable[[Touch], bool]) -> list[Box]:
        statements: dict[Node, list[ir.Stmt]] = defaultdict(list)
        for key, touches in self.touches.items():
            for touch in filter(is_wanted, touches):
                statements[touch.access].append(self._statement(key, touch))
        body = self._body(
            self.unit.body if isinstance(self.unit, Kernel) else [self.unit], statements, True
        )
        return Footprints(self.numbers.facts).of(self._declaring(body, self.start, math.inf))

    def _statement(self, key: _Array, touch: Touch) -> ir.Stmt:
        array, mode = self.arrays[key], _MODES[touch.access.mode]
        mode = "update" if mode == "overwrite" and touch.is_weak else mode
        ranges = _ranges(touch, self.sections)
        section: list[tuple[ir.Expr, ir.Expr]] = []
        for axis, ends in enumerate(ranges):
            if ends is None:
                anywhere = ir.Load(ir.ArrayVar("any", make.dense_type(INDEX, ())), ())
                section.append((anywhere, anywhere))
                continue
            scale = self.units[key] if axis == len(ranges) - 1 else 1
            first, stop = (
                self.numbers.expression(
                    {m: c // scale for m, c in self.numbers.polynomial(end).items()}
                )
                for end in ends
            )
            section.append((first, make.sub(stop, make.ONE)))
        return ir.Use(array, tuple(section), "host", mode, NOWHERE)

    def _body(
        self, body: list[Node], statements: dict[Node, list[ir.Stmt]], is_top: bool = False
    ) -> ir.Body:
        result: list[ir.Stmt] = []
        for node in body if is_top and body[:1] == [self.unit] else self.kept(body):
            inner = [self._body(part, statements) for part in node.bodies()]
            if isinstance(node, Branch):
                result.append(ir.If(node.condition, inner[0], inner[1], NOWHERE))
            elif isinstance(node, Cycle) and node.trips is not None:
                own = self._declaring(inner[0], node.start + 1, node.stop)
                result.append(ir.Loop(node.index, make.ZERO, node.trips, own, NOWHERE))
            elif isinstance(node, Cycle):
                result.append(ir.Repeat(self._declaring(inner[0], node.start, node.stop), NOWHERE))
            elif isinstance(node, Scope):
                result.append(ir.Block(node.order, inner[0], NOWHERE))
            elif isinstance(node, Jump) and node.target:
                result.append(ir.Leave(node.target.order, NOWHERE))
            result += statements.get(node, ())
        return tuple(result)

    def _declaring(self, body: ir.Body, start: int, stop: float) -> ir.Body:
        """With the symbols that get their values within it."""
        own = (
            v
            for v in used_in(body)
            if isinstance(v, ir.Var) and start <= self.numbers.born(v) <= stop
        )
        return (ir.Call(0, (), tuple(dict.fromkeys(own)), (), "unknown", NOWHERE), *body)

    # --- Conditions ---

    def _varying(self, value: ir.Expr) -> set[ir.Expr]:
        return {
            n for n in nodes(value) if isinstance(n, ir.Var) and self.numbers.born(n) >= self.start
        }

    def _is_selected(self, touch: Touch) -> bool:
        """Such as `a[i > 0 ? i - 1 : 0]`."""
        parts = (n for n in nodes(touch.access.pointer.offset) if isinstance(n, ir.Op))
        return any(part.name == "select" and self._varying(part.args[0]) for part in parts)

    def _guards(self, touch: Touch) -> list[ir.Op] | None:
        """The comparisons that may keep an access from its extremes. None if nothing may."""
        pointer = touch.access.pointer
        moving = self._varying(pointer.offset)
        if touch.is_anywhere or not moving:
            return None
        branches = (
            n
            for n in touch.access.ancestors()
            if isinstance(n, Branch) and n.order > self.unit.order
        )
        loops = (n for n in touch.access.ancestors() if isinstance(n, Cycle))
        counts = {make.less(loop.index, loop.trips) for loop in loops if loop.trips}
        tests = [
            test
            for condition in conditions(touch.access.known, self.unit.known)
            for test in _comparisons(condition)
            if self._varying(test) & moving and test not in counts
        ]
        is_tested = any(self._varying(branch.condition) & moving for branch in branches)
        is_selected = self._is_selected(touch)
        return tests if tests or is_selected or is_tested else None

    def _tightened(self, use: Use, touches: list[Touch], others: list[Use], unit: int) -> Use:
        """Footprints go by the bounds of loops alone. Conditions may prove nearer ends."""
        ends, is_reached = list(use.section[-1]), True
        for side, outwards in enumerate((-1, 1)):
            sure = [o.section[-1][side] for o in others if o.section[-1][side] is not None]
            if ends[side] is not None and ends[side] in sure:
                continue
            steps = [
                bound(poly.minus(dict(old), {}, -outwards * n * unit))
                for old in ends[side : side + 1]
                if old is not None
                for n in _NEAREST_STEPS
            ]
            candidates = [
                *sure,
                *(end for touch in touches for end in self._limits(touch, side)),
                *steps,
            ]
            proved = (
                end
                for end in candidates
                if end is not None and all(self._stays(t, end, side) for t in touches)
            )
            nearer = next(proved, None)
            is_limited = any(self._is_limited(touch, side) for touch in touches)
            is_reached &= (nearer is not None and nearer not in steps[:1]) or not is_limited
            if nearer is not None:
                ends[side] = self.sections.nearer(ends[side], nearer, outwards)
        last: Range = (ends[0], ends[1])
        return use._replace(
            section=(*use.section[:-1], last),
            is_reached=is_reached,
            is_tight=use.is_tight and is_reached,
        )

    def _claims(self, touch: Touch) -> Iterator[poly.Polynomial]:
        """What the guards say is not negative."""
        for test in self._guards(touch) or ():
            left, right = map(self.numbers.polynomial, test.args)
            if test.name != "ne":
                yield poly.minus(right, left, -(test.name == "lt"))
            if test.name == "eq":
                yield poly.minus(left, right)

    def _is_limited(self, touch: Touch, side: int) -> bool:
        offset = self.numbers.polynomial(touch.access.pointer.offset)
        slopes = (
            c * offset[m]
            for claim in self._claims(touch)
            for m, c in claim.items()
            if m and m in offset
        )
        is_selected = self._is_selected(touch)
        return is_selected or any((slope < 0) == bool(side) for slope in slopes)

    def _limits(self, touch: Touch, side: int) -> Iterator[Bound]:
        """The ends at which each guard stops an access, such as `if (i < n) a[i]`."""
        access = touch.access
        end = self.numbers.polynomial(
            make.add(access.pointer.offset, (access.size or make.ZERO) if side else make.ZERO)
        )
        for claim in self._claims(touch):
            for monomial, factor in claim.items():
                if monomial and monomial in end and not end[monomial] % factor:
                    limit = poly.plus(end, claim, -end[monomial] // factor)
                    loops = [
                        n
                        for n in access.ancestors()
                        if isinstance(n, Cycle) and n.order >= self.unit.order
                    ]
                    swept = self.sections.widened(((bound(limit), bound(limit)),), loops)[0][side]
                    if swept is not None and not self._varying(self.sections.expression(swept)):
                        yield swept

    def _stays(self, touch: Touch, limit: Bound, side: int) -> bool:
        access = touch.access
        if access.size is None or touch.is_anywhere:
            return False
        own = self.sections.of(make.add(access.pointer.offset, access.size if side else make.ZERO))
        with self.numbers.assuming(access.known):
            return self.sections.proves_order(*((own, limit) if side else (limit, own)))


def _comparisons(condition: ir.Expr) -> Iterator[ir.Op]:
    """Those that hold when the condition does."""
    match condition:
        case ir.Op("and", parts):
            yield from (test for part in parts for test in _comparisons(part))
        case ir.Op("not", (ir.Op("or", parts),)):
            yield from (test for part in parts for test in _comparisons(make.negate(part)))
        case ir.Op("lt" | "le" | "eq" | "ne"):
            yield condition
