"""Choose the stretches of the program during which a family stays on the device.

Each is as long as it can be, and lies outside as many loops as it can. Its ends only allocate and
release; `repair.py` then adds the copies that turn out to be needed.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from offloom.frontend.c.syntax import Gap, Pragma
from offloom.ir import make
from offloom.mapping.families import Family, cycles_around, jumps_out_of
from offloom.mapping.moves import Phase, section_at
from offloom.mapping.plan import Item, Plan, Where
from offloom.mapping.sections import ALL, Section, whole
from offloom.mapping.spelling import Spelling
from offloom.mapping.storage import Storage, ordered
from offloom.mapping.trace import (
    Birth,
    Death,
    Frame,
    Kernel,
    MapKind,
    Node,
    Point,
    Recursion,
    Scope,
    Wait,
)
from offloom.mapping.uses import Use

_MOST_POINTS = 600
_MOST_TRIES = 40
_IDLE: dict[Phase, MapKind] = {"enter": "alloc", "exit": "release"}


class Style(NamedTuple):
    hoists: bool = True
    uses_clauses: bool = True
    is_roomy: bool = False
    """Whole blocks are allocated, and under the names that they had at the start."""


class Unplaceable(Exception):
    def __init__(self, node: Node, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.node, self.reason, self.advice = node, reason, advice


class Regions:
    def __init__(
        self, plan: Plan, family: Family, style: Style, obstacles: dict[Node, str]
    ) -> None:
        self.plan, self.family, self.style = plan, family, style
        self.model, self.sections = plan.model, plan.model.sections
        self.obstacles = dict(obstacles)
        self.reasons: dict[tuple[Node, str], None] = {}
        """Why it leaves the device between kernels."""
        for node in family.events:
            if isinstance(node, Birth | Death):
                self.obstacles[node] = (
                    "it is allocated here" if isinstance(node, Birth) else "it is freed here"
                )
        self.obstacles |= dict.fromkeys(
            family.rivals, "this kernel may reach it by another pointer"
        )
        self.links = [
            (k, u) for k in family.kernels for u in family.kernel_uses(k) if u.mode == "link"
        ]
        holders = {use.storage for _, use in self.links}
        for access, touches in family.touches.items():
            if (
                "write" in access.mode
                and (access.target or access.is_guess)
                and access not in self.model.kernel_of
            ):
                if any(touch.storage in holders for touch in touches):
                    self.obstacles[access] = "a pointer that kernels follow may change here"
        self._fences = sorted([*self.obstacles, *family.kernels], key=lambda node: node.order)
        self._taken = 0

    def items(self) -> Iterator[Item]:
        kernels = [k for k in self.family.kernels if self._wanted(k)]
        for kernel in kernels:
            self._refuse_hopeless(kernel)
        for group in self._cover(kernels) if kernels else ():
            yield from group

    def _wanted(self, kernel: Kernel) -> list[Use]:
        uses = self.family.kernel_uses(kernel)
        if kernel.device.condition == make.FALSE:
            return []
        return [
            u for u in uses if u.storage not in kernel.copied and not u.storage.is_always_present
        ]

    def _refuse_hopeless(self, kernel: Kernel) -> None:
        for use in self._wanted(kernel):
            name = use.storage.name
            if use.storage in kernel.strays:
                raise Unplaceable(
                    kernel,
                    f"a function that this kernel calls uses the global `{name}`, at {kernel.strays[use.storage].span}",
                    f"Add `#pragma omp declare target({name})` after its declaration.",
                )
            if use.storage in kernel.containers:
                raise Unplaceable(
                    kernel,
                    f"this kernel uses the std::vector `{name}`, whose elements OpenMP cannot map",
                    f"Before the kernel, take `auto *p = {name}.data();`, and use `p` in it.",
                )

    # --- Splitting ---

    def _cover(self, kernels: list[Kernel]) -> Iterator[list[Item]]:
        if self.style.hoists and (items := self._region(kernels)) is not None:
            yield items
            return
        if len(kernels) == 1:
            yield self._around_one(kernels[0])
            return
        first, last = _span(kernels)
        child = (
            (lambda k: _within(k, first.siblings))
            if first is not last
            else (lambda k: id(_within(k, first).siblings))
        )
        parts = [list(group) for _, group in groupby(kernels, child)]
        while parts:
            count = 1
            while self.style.hoists and count + 1 < len(parts) + (parts[0][0] is not kernels[0]):
                if (
                    self._region([k for part in parts[: count + 1] for k in part], is_trial=True)
                    is None
                ):
                    break
                count += 1
            yield from self._cover([kernel for part in parts[:count] for kernel in part])
            parts = parts[count:]

    def _region(self, kernels: list[Kernel], is_trial: bool = False) -> list[Item] | None:
        """Outside as many loops as can be. None if it would be no more than one kernel."""
        stretches = [_span(kernels)] * (len(kernels) > 1)
        stretches += ((cycle, cycle) for cycle in cycles_around(_span(kernels)[0]))
        viable = []
        for first, last in stretches:
            if blocker := self._blocker(first, last, kernels):
                self.reasons |= {} if is_trial else {blocker: None}
                break
            viable.append((first, last))
        for first, last in reversed(viable):
            # A loop that is left by jumps lies in a scope of its own, with no place beside it.
            scopes = takewhile(lambda outer: isinstance(outer, Scope), first.ancestors())
            for ends in ((first, last), *((scope, scope) for scope in scopes)):
                if (
                    not self._blocker(*ends, kernels)
                    and (items := self._enclosing(*ends, kernels, is_trial)) is not None
                ):
                    return items
            if not (is_trial or isinstance(first, Recursion) or first.parent is self.model.root):
                self.reasons[first, "it, or its size, has no name around this"] = None
        return None

    def _blocker(self, first: Node, last: Node, kernels: list[Kernel]) -> tuple[Node, str] | None:
        own, model = set(kernels), kernels[0].device
        for node in self._fences_in(first.order, last.last):
            if (
                node in self.obstacles
                and node not in own
                or (node in own and node in self.obstacles)
            ):
                return node, self.obstacles[node]
            if isinstance(node, Kernel) and node not in own and self._wanted(node):
                return node, ""
        for kernel in kernels:
            if not self.model.numbers.same(kernel.device.number, model.number):
                return kernel, "its kernels may run on different devices"
        if any(storage.is_shared for storage in self.family.members):
            return first, "another thread may use it"
        return None

    def _fences_in(self, start: int, end: int) -> list[Node]:
        low, high = (
            bisect.bisect_left(self._fences, at, key=lambda n: n.order) for at in (start, end + 1)
        )
        return self._fences[low:high]

    # --- One kernel ---

    def _around_one(self, kernel: Kernel) -> list[Item]:
        has_links = any(own is kernel for own, _ in self.links)
        ways: list[Callable[[], list[Item] | None]] = [lambda: self._clauses(kernel)] * (
            not has_links
        )
        is_plain = all(len(self._names(kernel, use.storage)) <= 1 for use in self._wanted(kernel))
        ways.insert(
            self.style.uses_clauses and is_plain,
            lambda: self._enclosing(kernel, kernel, [kernel], False),
        )
        for way in ways:
            if (items := way()) is not None:
                return items
        raise self._explained(kernel)

    def _clauses(self, kernel: Kernel) -> list[Item] | None:
        if kernel.pragma.written is None:
            return None
        items = []
        for storage, section in self._needs([kernel], kernel, is_clause=True).items():
            names = self._names(kernel, storage)
            if len(names) > 1:
                section = self._needs([kernel], kernel)[storage]
            for name in names or [None]:
                spelt = self._spelt(
                    kernel.pragma, kernel.launch, "enter", storage, section, Where(), name
                )
                if spelt is None and len(names) == 1:
                    # Another name for it will do, if the kernel's own lies within the section.
                    section = self._needs([kernel], kernel)[storage]
                    spelt = self._spelt(
                        kernel.pragma, kernel.launch, "enter", storage, section, Where()
                    )
                if spelt is None:
                    return None
                items += spelt
        return items

    def _names(self, kernel: Kernel, storage: Storage) -> list[str]:
        """The variables through which the kernel reaches it."""
        names = [name for base, name in kernel.bases if base.storage is storage]
        names += (
            i.name for i in kernel.items if i.first.storage is storage and not i.operand and i.name
        )
        return list(dict.fromkeys(names))

    def _explained(self, kernel: Kernel) -> Unplaceable:
        for storage, section in self._needs([kernel], kernel, is_clause=True).items():
            name = next((n for base, n in kernel.bases if base.storage is storage), storage.name)
            if self._spelt(
                kernel.pragma, kernel.launch, "enter", storage, section, Where()
            ) is None and not any(u.target and u.target.storage is storage for _, u in self.links):
                return Unplaceable(
                    kernel,
                    f"the extent of `{name}` cannot be found",
                    f"Add `map(tofrom: {name}[0:COUNT])` to this directive, with its number of elements.",
                )
        targets = [
            use.target.storage.name for own, use in self.links if own is kernel and use.target
        ]
        if targets:
            return Unplaceable(
                kernel,
                f"this kernel follows stored pointers to `{targets[0]}`, and what they point at, or its extent, cannot be named here",
                f"Map it yourself with `target enter data`, or load the pointer into a variable before the kernel.",
            )
        return Unplaceable(
            kernel, f"there is no place for a directive that maps `{self.family.name}`"
        )

    # --- What to map ---

    def _needs(
        self, kernels: list[Kernel], start: Node, is_clause: bool = False
    ) -> dict[Storage, Section]:
        """The sections that must be there, under the names that are settled at `start`."""
        sections, needs = self.sections, {}

        def need(storage: Storage, section: Section, kernel: Kernel) -> None:
            section = sections.widened(
                section, [c for c in cycles_around(kernel) if c.order >= start.order]
            )
            for one in self.model.as_of(storage, start):
                own = (
                    sections.normal(section, one) if len(section) == len(whole(one)) else whole(one)
                )
                needs[one] = (
                    sections.normal(sections.hull(needs[one], own, one.extent is not None), one)
                    if one in needs
                    else own
                )

        for kernel in kernels:
            used = {one for use in self._wanted(kernel) for one in use.storage.concrete}
            for use in self._wanted(kernel):
                is_exact = use.is_reached and not (
                    self.style.is_roomy and use.storage.extent is not None
                )
                need(use.storage, use.section if is_exact else (*use.section[:-1], ALL), kernel)
            bases = [base for base, _ in kernel.bases] + [
                u.target for k, u in self.links if k is kernel and u.target
            ]
            for base in () if is_clause else bases:
                if not used.isdisjoint(base.storage.concrete):
                    for one in self.model.as_of(base.storage, kernel):
                        start_at = sections.of(base.offset)
                        is_steady = self.model.numbers.born(base.offset) < kernel.launch.time
                        if one in needs or one.kind == "choice":
                            own = needs.get(one, whole(one))
                            need(
                                one,
                                (*own[:-1], (start_at if is_steady else None, own[-1][1])),
                                kernel,
                            )
            for item in kernel.items:
                if (
                    not item.operand
                    and not is_clause
                    and not used.isdisjoint(item.first.storage.concrete)
                    and not item.cell
                ):
                    need(item.first.storage, section_at(item.first, item.end, sections), kernel)
        return needs

    def _spelt(
        self,
        site: Gap | Pragma,
        point: Point,
        phase: Phase,
        storage: Storage,
        section: Section,
        where: Where,
        name: str | None = None,
    ) -> list[Item] | None:
        kind = _IDLE[phase]
        options = (
            [section, (*section[:-1], ALL), whole(storage)]
            if storage.extent is not None or storage.stated
            else [section]
        )
        for option in dict.fromkeys(options):
            ways = list(
                islice(self.plan.items_for(site, point, phase, kind, (storage, option), where), 8)
            )  # type: ignore[arg-type]
            ways = [way for way in ways if name in (None, way[0].meanings[0][1].name)]
            linked = [way for way in ways if self._follows_link(way[0])]
            direct = [
                way
                for way in ways
                if not any(move.cell for item in way for _, move, _ in item.meanings)
            ]
            if isinstance(site, Pragma):
                ways = direct
            elif linked:
                return [replace(item, attaches=True) for item in linked[0]]
            if ways:
                return (direct or ways)[0]
        return None

    def _follows_link(self, item: Item) -> bool:
        cells = (move.cell for _, move, _ in item.meanings if move.cell)
        return any(
            holder is use.storage
            and (
                self.sections.contains(section, use.section)
                or (item.spelling.loops and not self.sections.are_apart(section, use.section))
            )
            for holder, section in cells
            for _, use in self.links
        )

    def _mapping(
        self,
        point: Point,
        phase: Phase,
        needs: dict[Storage, Section],
        kernels: list[Kernel],
        start: Node,
    ) -> list[Item] | None:
        assert point.gap
        device = kernels[0].device
        is_common = all(kernel.device.condition == device.condition for kernel in kernels)
        where = self.plan.where(point, device) if is_common else None
        where = where or self.plan.where(point, device._replace(condition=make.TRUE))
        if where is None:
            return None
        items: list[Item] = []
        pending = list(needs.items())
        for storage, section in pending:
            if (spelt := self._spelt(point.gap, point, phase, storage, section, where)) is not None:
                items += (replace(item, level=2 * self._level(storage)) for item in spelt)
            elif storage.kind == "choice":
                pending += (
                    (s, whole(s)) for s in self.model.sources(storage) if s not in dict(pending)
                )
            else:
                return None
        for kernel, use in ((k, u) for k, u in self.links if k in kernels):
            assert use.target
            cells = self.sections.widened(
                use.section, [c for c in cycles_around(kernel) if c.order >= start.order]
            )
            if not self._attach(items, point, phase, where, use._replace(section=cells)):
                return None
        holders = {
            use.storage
            for _, use in self.links
            if use.target
            and (use.target.rows or self.model.numbers.value(use.target.offset) is None)
        }
        # LLVM counts a reference to a table for each row that is attached, and never drops them.
        return [
            replace(item, kind="delete")
            if phase == "exit" and item.meanings[0][1].storage in holders
            else item
            for item in items
        ]

    def _attach(
        self, items: list[Item], point: Point, phase: Phase, where: Where, link: Use
    ) -> bool:
        assert link.target and point.gap
        names, kind = self.plan.speller.names, _IDLE[phase]
        done = {item.spelling.path.text(names) for item in items if item.attaches}
        for target in self.model.as_of(link.target.storage, point):
            ways = list(self.plan.speller.attachments(point, link.storage, link.section, target))
            # One loop serves a whole table. Other cells each need an item, under any one name.
            cells = {self._cell(point, way): way for way in reversed(ways)}
            for way in [way for way in ways if way.loops][:1] or cells.values():
                if way.path.text(names) not in done:
                    if not (item := self.plan.item(point.gap, phase, kind, way, where)):
                        return False
                    items.append(replace(item, attaches=True, level=2 * self._level(target) + 1))
            if not ways:
                return False
        return True

    def _cell(self, point: Point, spelling: Spelling) -> tuple[Storage, Section] | None:
        move = self.plan.speller.read(point, spelling)
        return move.cell if move else None

    def _level(self, storage: Storage, depth: int = 0) -> int:
        holders = [
            u.storage
            for _, u in self.links
            if u.target and not storage.concrete.isdisjoint(u.target.storage.concrete)
        ]
        return (
            1 + max(self._level(h, depth + 1) for h in set(holders)) if holders and depth < 4 else 0
        )

    # --- Where ---

    def _enclosing(
        self, first: Node, last: Node, kernels: list[Kernel], is_trial: bool
    ) -> list[Item] | None:
        if any(kernel.is_async for kernel in kernels):
            later = last.siblings[last.position :]
            last = next((node for node in later if isinstance(node, Wait)), last)
        frames = set.intersection(*(set(_frames(kernel.launch.frame)) for kernel in kernels))
        entered = None
        for start in self._points(reversed(first.siblings[: first.position]), frames, kernels):
            needs = self._needs(kernels, start)
            if (entered := self._mapping(start, "enter", needs, kernels, start)) is not None:
                break
        if entered is None:
            return None
        end, left = self._leave(last.siblings[last.position + 1 :], frames, needs, kernels, start)
        if end is None:
            return None
        jumps = jumps_out_of(start, end)
        for jump in jumps:
            before = jump.siblings[: jump.position]
            while (
                before and not isinstance(before[-1], Point) and not isinstance(before[-1], Kernel)
            ):
                before = before[:-1]
            early, items = self._leave(reversed(before), frames, needs, kernels, start)
            if early is None:
                return None
            left += items
        self._taken = self._taken if is_trial else end.order
        assert start.gap and end.gap
        is_one = start.gap.statement == end.gap.statement and start.gap.is_enclosable and not jumps
        is_one &= start.frame is end.frame and [i.meanings[0][1].storage for i in entered] == [
            i.meanings[0][1].storage for i in left
        ]
        return [replace(item, is_structured=is_one) for item in (*entered, *left)]

    def _leave(
        self,
        nodes: Iterable[Node],
        frames: set[Frame],
        needs: dict[Storage, Section],
        kernels: list[Kernel],
        start: Node,
    ) -> tuple[Point | None, list[Item]]:
        for point in self._points(nodes, frames, kernels):
            for names in (self._roles(needs, point, kernels), needs):
                if (
                    names
                    and (items := self._mapping(point, "exit", names, kernels, start)) is not None
                ):
                    return point, items
        return None, []

    def _roles(
        self, needs: dict[Storage, Section], point: Point, kernels: list[Kernel]
    ) -> dict[Storage, Section]:
        """Where pointers have been exchanged, what each now stands for says which must come back."""
        places = self.plan.speller.lexicon(point).places
        blocks = {one for storage in needs for one in storage.concrete if one.is_mappable}
        roles = [
            c
            for c in ordered(self.family.choices)
            if c in places and c not in needs and not c.decided and c.options <= blocks
        ]
        covered = {one for role in roles for one in role.options}
        if not roles or len(roles) != len(covered) or self.style.is_roomy:
            return {}
        exchanged = [section for storage, section in needs.items() if storage.concrete & covered]
        common = exchanged[0] if len(set(exchanged)) == 1 else whole(roles[0])
        return {s: own for s, own in needs.items() if not s.concrete & covered} | dict.fromkeys(
            roles, common
        )

    def _points(
        self, nodes: Iterable[Node], frames: set[Frame], kernels: Sequence[Kernel]
    ) -> list[Point]:
        """The nearest in a function that holds all the kernels, and then the others."""
        found: list[Point] = []
        for node in nodes:
            if len(found) >= _MOST_POINTS or node.order <= self._taken or self._is_fence(node):
                break
            if isinstance(node, Point) and self.plan.is_open(node):
                found.append(node)
        common = [point for point in found if point.frame in frames]
        others = sorted(
            (p for p in found if p.frame not in frames), key=lambda p: len(self.model.points[p.gap])
        )  # type: ignore[index]
        nearest = {point.frame: point for point in reversed(common)}
        return list(
            dict.fromkeys(
                [*common[:2], *reversed(nearest.values()), *common[2:6], *_spread(others)]
            )
        )[:_MOST_TRIES]

    def _is_fence(self, node: Node) -> bool:
        fences = self._fences_in(node.order, node.last)
        return any(
            fence in self.obstacles or (isinstance(fence, Kernel) and self._wanted(fence))
            for fence in fences
        )


def _spread(points: list[Point]) -> list[Point]:
    """The first two in each call."""
    return [
        point for _, own in groupby(points, lambda point: point.frame) for point in islice(own, 2)
    ]


def _frames(frame: Frame | None) -> Iterator[Frame]:
    while frame:
        yield frame
        frame = frame.caller


def _within(node: Node, place: list[Node] | Node) -> Node:
    """The node itself, or what holds it, that stands directly in a body or in another node."""
    return next(
        n
        for n in (node, *node.ancestors())
        if n.parent is place or (n.parent and n.siblings is place)
    )


def _span(kernels: Sequence[Kernel]) -> tuple[Node, Node]:
    """The nodes of the innermost body that holds them all, from the first's to the last's."""
    first, last = kernels[0], kernels[-1]
    for start in (first, *first.ancestors()):
        if start.siblings[-1].last >= last.order:
            return start, _within(last, start.siblings)
    raise AssertionError("the root holds every kernel")
