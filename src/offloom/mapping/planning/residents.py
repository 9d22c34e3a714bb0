"""Which sections a stretch of kernels needs on the device, and the items that map them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeAlias

from offloom.frontend.c.syntax import Gap, Pragma
from offloom.ir import make
from offloom.mapping.families import Family, cycles_around, is_twin
from offloom.mapping.moves import Phase, section_at
from offloom.mapping.planning.plan import Item, Plan, Unplaceable, Where
from offloom.mapping.sections import ALL, Section, whole
from offloom.mapping.storage import Pointer, Storage
from offloom.mapping.trace import Kernel, MapKind, Node, Point
from offloom.mapping.uses import Use

Needs: TypeAlias = dict[Storage, Section]

_IDLE: dict[Phase, MapKind] = {"enter": "alloc", "exit": "release"}
_MOST_WAYS = 8
_DEEPEST_LINK = 4


class Link(NamedTuple):
    """A kernel follows the pointers that are stored in these cells."""

    kernel: Kernel
    holder: Storage
    cells: Section
    target: Pointer


class Residents:
    """If it `is_roomy`, whole blocks are allocated, and keep the names they had at the start."""

    def __init__(self, plan: Plan, family: Family, is_roomy: bool) -> None:
        self.plan, self.family, self.is_roomy = plan, family, is_roomy
        self.model, self.sections = plan.model, plan.model.sections
        self.links = [
            Link(kernel, use.storage, use.section, use.target)
            for kernel in family.kernels
            for use in family.kernel_uses(kernel)
            if use.mode == "link" and use.target
        ]

    def wanted(self, kernel: Kernel) -> list[Use]:
        """The uses that need a mapping."""
        uses = self.family.kernel_uses(kernel) if kernel.device.condition != make.FALSE else []
        mapped = (use for use in uses if not use.storage.is_always_present)
        return [use for use in mapped if use.storage not in kernel.copied]

    def names(self, kernel: Kernel, storage: Storage) -> list[str]:
        """The variables through which the kernel reaches it."""
        names = [name for base, name in kernel.bases if base.storage is storage]
        implicit = (item for item in kernel.items if not item.operand)
        names += (item.name for item in implicit if item.first.storage is storage and item.name)
        return list(dict.fromkeys(names))

    # --- Sections ---

    def needs(self, kernels: list[Kernel], start: Node, is_clause: bool = False) -> Needs:
        """Under the names that are settled at `start`."""
        sections, needs = self.sections, Needs()
        for kernel in kernels:
            loops = [cycle for cycle in cycles_around(kernel) if cycle.order >= start.order]
            parts = [(use.storage, self._part(use)) for use in self.wanted(kernel)]
            if not is_clause:
                parts += list(self._assumed(kernel, parts))
            for storage, section in parts:
                for one in self.model.as_of(storage, start):
                    own = sections.widened(section, loops)
                    own = own if len(own) == len(whole(one)) else whole(one)
                    own = sections.hull(needs.get(one, own), own, one.extent is not None)
                    needs[one] = sections.normal(own, one)
        return needs

    def _part(self, use: Use) -> Section:
        is_exact = use.is_reached and not (self.is_roomy and use.storage.extent is not None)
        return use.section if is_exact else (*use.section[:-1], ALL)

    def _assumed(
        self, kernel: Kernel, used: list[tuple[Storage, Section]]
    ) -> Iterator[tuple[Storage, Section]]:
        """What a kernel without clauses looks up: where its pointers point, and whole arrays."""
        pointers = [base for base, _ in kernel.bases]
        pointers += (link.target for link in self.links if link.kernel is kernel)
        for storage, section in used:
            for pointer in pointers:
                if storage in self.model.as_of(pointer.storage, kernel):
                    is_steady = self.model.numbers.born(pointer.offset) < kernel.launch.time
                    start = self.sections.of(pointer.offset) if is_steady else None
                    yield storage, (*section[:-1], (start, section[-1][1]))
            for item in kernel.items:
                if item.first.storage is storage and not (item.operand or item.cell):
                    yield storage, section_at(item.first, item.end, self.sections)

    def roles(self, needs: Needs, point: Point) -> Needs:
        """After pointers are exchanged, what each then stands for says which must come back."""
        places = self.plan.speller.lexicon(point).places
        blocks = {one for storage in needs for one in storage.concrete}
        carried = (c for c in places if c.kind == "choice" and not c.decided and self.family.has(c))
        roles = [c for c in carried if c not in needs and c.options <= blocks]
        covered = {one for role in roles for one in role.options}
        if not roles or len(roles) != len(covered) or self.is_roomy:
            return {}
        rest = {s: section for s, section in needs.items() if covered.isdisjoint(s.concrete)}
        for role in roles:
            own = {section for storage, section in needs.items() if storage.concrete & role.options}
            rest[role] = own.pop() if len(own) == 1 else whole(role)
        return rest

    # --- Items ---

    def clauses(self, kernel: Kernel) -> list[Item] | None:
        """On the kernel itself."""
        if kernel.pragma.written is None or any(link.kernel is kernel for link in self.links):
            return None
        items, looked_up = [], self.needs([kernel], kernel)
        for storage, section in self.needs([kernel], kernel, is_clause=True).items():
            names = self.names(kernel, storage)
            section = section if len(names) == 1 else looked_up[storage]
            spelt = [self._clause(kernel, storage, section, name) for name in names]
            if len(names) <= 1 and not any(spelt):
                # Another name for it will do, if the kernel's own lies within the section.
                spelt = [self._clause(kernel, storage, looked_up[storage], None)]
            if not all(spelt):
                return None
            items += [item for way in spelt for item in way]
        return items

    def _clause(
        self, kernel: Kernel, storage: Storage, section: Section, name: str | None
    ) -> list[Item]:
        for ways in self._ways(kernel.pragma, kernel.launch, "enter", (storage, section), Where()):
            for way in filter(_is_direct, ways):
                if name in (None, way[0].move.name):
                    return way
        return []

    def _ways(
        self,
        site: Gap | Pragma,
        point: Point,
        phase: Phase,
        wanted: tuple[Storage, Section],
        where: Where,
    ) -> Iterator[list[list[Item]]]:
        """For the section, and then for more of the storage."""
        storage, section = wanted
        is_bounded = storage.extent is not None or storage.stated
        wider = [(*section[:-1], ALL), whole(storage)] if is_bounded else []
        for option in dict.fromkeys([section, *wider]):
            ways = self.plan.items_for(site, point, phase, _IDLE[phase], (storage, option), where)
            yield list(islice(ways, _MOST_WAYS))

    def directives(
        self, point: Point, phase: Phase, needs: Needs, kernels: list[Kernel], start: Node
    ) -> list[Item] | None:
        """That enter or leave at a point."""
        device = kernels[0].device
        is_common = all(kernel.device.condition == device.condition for kernel in kernels)
        where = self.plan.where(point, device) if is_common else None
        where = where or self.plan.where(point, device._replace(condition=make.TRUE))
        if where is None:
            return None
        items: list[Item] = []
        pending = list(needs.items())
        for storage, section in pending:
            if spelt := self._directive(point, phase, (storage, section), where):
                items += (replace(item, level=2 * self._level(storage)) for item in spelt)
            elif phase == "exit" and (twin := self._twin(storage, point)):
                pending.append((twin, section))
            elif storage.kind == "choice":
                sources = self.model.sources(storage)
                pending += ((one, whole(one)) for one in sources if one not in dict(pending))
            else:
                return None
        for link in (link for link in self.links if link.kernel in kernels):
            loops = [cycle for cycle in cycles_around(link.kernel) if cycle.order >= start.order]
            link = link._replace(cells=self.sections.widened(link.cells, loops))
            if not self._attach(items, point, phase, where, link):
                return None
        # LLVM counts a reference to a table for each row that is attached, and never drops them.
        holders = (link.holder for link in self.links if self._is_table(link) and phase == "exit")
        tables = {one for holder in holders for one in holder.concrete}
        return [
            replace(i, kind="delete", attaches=False)
            if i.move.section and i.move.storage.concrete & tables
            else i
            for i in items
        ]

    def _twin(self, storage: Storage, point: Point) -> Storage | None:
        """Its name after a way on which it was never made has joined in."""
        twins = (c for c in self.model.choices.get(storage, ()) if is_twin(c))
        return next((c for c in twins if c in self.plan.speller.lexicon(point).places), None)

    def _is_table(self, link: Link) -> bool:
        return bool(link.target.rows) or self.model.numbers.value(link.target.offset) is None

    def _directive(
        self, point: Point, phase: Phase, wanted: tuple[Storage, Section], where: Where
    ) -> list[Item]:
        assert point.gap
        for ways in self._ways(point.gap, point, phase, wanted, where):
            for way in ways:
                if self._follows_link(way[0]):
                    return [replace(item, attaches=True) for item in way]
            if ways:
                return next(filter(_is_direct, ways), ways[0])
        return []

    def _follows_link(self, item: Item) -> bool:
        """Whether it is named through the very pointers that a kernel follows."""
        cells = [move.cell for _, move, _ in item.meanings if move.cell]
        return any(
            not self.sections.are_apart(section, link.cells)
            if item.spelling.loops
            else self.sections.contains(section, link.cells)
            for holder, section in cells
            for link in self.links
            if link.holder.concrete & holder.concrete
        )

    def _attach(
        self, items: list[Item], point: Point, phase: Phase, where: Where, link: Link
    ) -> bool:
        """Adds items without length for the link's pointers, unless others attach them."""
        assert point.gap
        speller = self.plan.speller
        done = {item.spelling.path.text(speller.names) for item in items if item.attaches}
        for holder in self._holders(link, items):
            ways = list(
                speller.attachments(point, holder, link.cells, link.target.storage.concrete)
            )
            if not ways:
                return False
            # One loop serves a whole table. Other cells each need an item, under any one name.
            moves = ((speller.read(point, way), way) for way in reversed(ways))
            by_cell = {move.cell: way for move, way in moves if move}
            for way in [way for way in ways if way.loops][:1] or by_cell.values():
                if way.path.text(speller.names) not in done:
                    if not (item := self.plan.item(point.gap, phase, _IDLE[phase], way, where)):
                        return False
                    items.append(
                        replace(item, attaches=True, level=2 * self._level(link.target.storage) + 1)
                    )
        return True

    def _holders(self, link: Link, items: list[Item]) -> list[Storage]:
        """Under the names by which they are mapped here."""
        mapped = (item.move.storage for item in items if item.move.section)
        return [one for one in dict.fromkeys(mapped) if one.concrete & link.holder.concrete] or [
            link.holder
        ]

    def _level(self, storage: Storage, depth: int = 0) -> int:
        holders = {
            link.holder
            for link in self.links
            if depth < _DEEPEST_LINK and storage.concrete & link.target.storage.concrete
        }
        return max((1 + self._level(holder, depth + 1) for holder in holders), default=0)

    # --- Refusals ---

    def refuse_hopeless(self, kernel: Kernel) -> None:
        for storage in (use.storage for use in self.wanted(kernel)):
            name = storage.name
            if where := kernel.strays.get(storage):
                raise Unplaceable(
                    kernel,
                    f"a function that this kernel calls uses the global `{name}`, at {where.span}",
                    f"Add `#pragma omp declare target({name})` after its declaration.",
                )
            if storage in kernel.containers:
                raise Unplaceable(
                    kernel,
                    f"this kernel uses the std::vector `{name}`, whose elements OpenMP cannot map",
                    f"Before the kernel, take `auto *p = {name}.data();`, and use `p` in it.",
                )

    def failure(self, kernel: Kernel) -> Unplaceable:
        """Why not even this one kernel can be mapped."""
        targets = [link.target.storage for link in self.links if link.kernel is kernel]
        for storage, section in self.needs([kernel], kernel, is_clause=True).items():
            name = next(iter(self.names(kernel, storage)), self.family.name)
            is_linked = any(storage.concrete & target.concrete for target in targets)
            if not is_linked and not self._clause(kernel, storage, section, None):
                return Unplaceable(
                    kernel,
                    f"the extent of `{name}` cannot be found",
                    f"Add `map(tofrom: {name}[0:COUNT])` here, with its number of elements.",
                )
        if not targets:
            return Unplaceable(kernel, "there is no place for a directive beside this kernel")
        return Unplaceable(
            kernel,
            f"this kernel follows the pointers in `{self.family.name}`, "
            "whose blocks or extents have no name here",
            "Map them with `target enter data`, or load the pointer into a variable first.",
        )


def _is_direct(way: list[Item]) -> bool:
    return not any(move.cell for item in way for _, move, _ in item.meanings)
