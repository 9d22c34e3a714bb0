"""What data directives ask for at each place in the trace, whether written or only planned."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.mapping.families import Family
from offloom.mapping.sections import Section, Sections, whole
from offloom.mapping.storage import Pointer, Storage, extent_at
from offloom.mapping.trace import Cycle, Device, Kernel, MapKind, Mapped, Node, Transfer

Phase: TypeAlias = Literal["enter", "update", "exit"]


class Move(NamedTuple):
    kind: MapKind
    storage: Storage
    section: Section | None
    """None if it has no length."""
    source: Hashable
    """The clause's item or the planned one."""
    cell: tuple[Storage, Section] | None = None
    """The stored pointers that it attaches."""
    is_always: bool = False
    is_implicit: bool = False
    is_bare: bool = False
    fits: bool | None = True
    """Whether it lies within the storage; None if that is not known."""
    name: str = ""
    """The variable through which it is named."""


class Step(NamedTuple):
    phase: Phase
    moves: tuple[Move, ...]
    device: Device


@dataclass
class Schedule:
    steps: dict[Node, list[Step]] = field(default_factory=lambda: defaultdict(list))
    clauses: dict[Kernel, list[Move]] = field(default_factory=lambda: defaultdict(list))


def section_at(first: Pointer, end: Expr, sections: Sections) -> Section:
    rows = [(sections.of(row), sections.of(make.add(row, make.ONE))) for row in first.rows]
    length = sections.unguarded(make.sub(end, first.offset), first.storage)
    section = (*rows, (sections.of(first.offset), sections.of(make.add(first.offset, length))))
    return (*whole(first.storage)[: -len(section)], *section)


def _move(item: Mapped, node: Node, sections: Sections) -> Move:
    first, storage = item.first, item.first.storage
    loops: tuple[Cycle, ...] = item.loops[::-1]
    exact = section_at(first, item.end, sections)
    cell = None
    if item.cell:
        holder = section_at(item.cell, make.add(item.cell.offset, make.const(8)), sections)
        cell = (
            item.cell.storage,
            sections.normal(sections.widened(holder, loops), item.cell.storage),
        )
    if sections.numbers.same(first.offset, item.end):
        return Move(
            item.kind, storage, None, item, cell, is_implicit=not item.operand, is_bare=item.is_bare
        )
    size = item.operand.last.type.size if item.operand else 0
    extent = extent_at(sections.numbers, first)
    if first.rows and extent and sections.at_most(sections.of(extent), sections.of(item.end)):
        exact = (*exact[:-1], (exact[-1][0], None))
    section = sections.normal(sections.widened(exact, loops), storage, max(size - 1, 0))
    fits = None
    if extent is not None and storage.kind != "choice":
        end = make.add(first.offset, sections.unguarded(make.sub(item.end, first.offset), storage))
        excess = sections.usual(sections.numbers.polynomial(make.sub(end, extent)))
        with sections.numbers.assuming(node.known):
            is_beyond = excess > 0 and sections.proves_order(sections.of(extent), sections.of(end))
        fits = False if is_beyond else None
    return Move(
        item.kind,
        storage,
        section,
        item,
        cell,
        item.is_always,
        not item.operand,
        fits=fits,
        name=item.name,
    )


def written(family: Family, only_implicit: bool = False) -> Schedule:
    """The mappings that the program has."""
    schedule, sections = Schedule(), family.model.sections
    for node in family.events:
        if isinstance(node, Kernel | Transfer) and node not in family.rivals:
            items = (item for item in node.items if family.has(item.first.storage))
            moves = [
                _move(item, node, sections)
                for item in items
                if not (only_implicit and item.operand)
            ]
            if isinstance(node, Kernel):
                schedule.clauses[node] = moves
            elif moves:
                schedule.steps[node].append(Step(node.phase, tuple(moves), node.device))
    return schedule
