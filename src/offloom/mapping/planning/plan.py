"""The directives that are to be written, and what each does wherever its line runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from offloom.frontend.c.syntax import INTEGER, Gap, Pragma
from offloom.ir import make
from offloom.ir.nodes import Expr, Op
from offloom.mapping.families import Family, Model
from offloom.mapping.moves import Move, Phase, Schedule, Step, written
from offloom.mapping.naming.names import Formula
from offloom.mapping.naming.spelling import Speller
from offloom.mapping.naming.writer import Spelling
from offloom.mapping.sections import Section
from offloom.mapping.storage import Pointer, Storage
from offloom.mapping.trace import Device, Kernel, MapKind, Node, Point

PHASES: tuple[Phase, ...] = ("enter", "update", "exit")


class Unplaceable(Exception):
    """With `advice`, nothing but a change to the program will help."""

    def __init__(self, node: Node, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.node, self.reason, self.advice = node, reason, advice


class Where(NamedTuple):
    """The `device` and `if` clauses. None for those that are left out."""

    number: Formula | None = None
    condition: Formula | None = None


class Key(NamedTuple):
    site: Gap | Pragma
    phase: Phase
    text: str
    direction: str = ""
    """Of an update."""


@dataclass(frozen=True, eq=False)
class Item:
    key: Key
    kind: MapKind
    spelling: Spelling
    where: Where
    meanings: tuple[tuple[Node, Move, Device], ...]
    attaches: bool = False
    """If not, a pointer that is stored in memory is copied to a local one first."""
    level: int = 0
    """What holds pointers is mapped before what they point at."""
    may_coincide: bool = False
    """Callers may pass its array under another name too. Only the first mapping of an array sends
    it and only the last brings it back, and compilers choose the order within one directive."""
    is_structured: bool = False
    """It is entered before a statement and left after it, and nowhere else."""

    @property
    def move(self) -> Move:
        """What it means the first time."""
        return self.meanings[0][1]

    def order(self) -> tuple[int, int, int]:
        phase = self.key.phase
        is_late = (
            self.kind == "to"
            if phase == "update"
            else self.may_coincide and self.kind in ("alloc", "from")
        )
        return PHASES.index(phase), -self.level if phase == "exit" else self.level, is_late


@dataclass
class Plan:
    model: Model
    speller: Speller
    items: dict[Key, Item] = field(default_factory=dict)
    kept: set[Family] = field(default_factory=set)
    """Those whose mappings stay as they are written."""
    _of_family: dict[Family, dict[Key, None]] = field(default_factory=lambda: defaultdict(dict))
    _log: list[tuple[Key, Item | None]] = field(default_factory=list)

    def families(self, item: Item) -> set[Family]:
        storages = (one for _, move, _ in item.meanings for one in move.storage.concrete)
        return {self.model.family_of[one] for one in storages if one in self.model.family_of}

    def of(self, family: Family) -> list[Item]:
        return [self.items[key] for key in self._of_family[family]]

    def put(self, key: Key, item: Item | None) -> None:
        self._log.append((key, self.items.get(key)))
        self._set(key, item)

    def _set(self, key: Key, item: Item | None) -> None:
        if old := self.items.pop(key, None):
            for family in self.families(old):
                del self._of_family[family][key]
        if item:
            self.items[key] = item
            for family in self.families(item):
                self._of_family[family][key] = None

    def mark(self) -> int:
        return len(self._log)

    def changes(self, mark: int) -> dict[Key, Item | None]:
        return {key: self.items.get(key) for key, _ in self._log[mark:]}

    def roll_back(self, mark: int) -> None:
        while len(self._log) > mark:
            self._set(*self._log.pop())

    def touched(self, mark: int) -> set[Family]:
        items = (item for key, old in self._log[mark:] for item in (old, self.items.get(key)))
        return {family for item in items if item for family in self.families(item)}

    def schedule(self, family: Family) -> Schedule:
        schedule = written(family, only_implicit=True)
        groups: dict[tuple[Node, tuple[int, int, int], Device], list[Move]] = defaultdict(list)
        for item in sorted(
            self.of(family), key=lambda item: (item.order(), item.kind not in ("to", "tofrom"))
        ):
            for node, meant, device in item.meanings:
                if not any(map(family.has, meant.storage.concrete)):
                    continue
                move = meant._replace(
                    kind=item.kind, source=item.key, cell=meant.cell if item.attaches else None
                )
                if isinstance(node, Kernel):
                    schedule.clauses[node].append(move)
                else:
                    groups[node, item.order(), device].append(move)
        for (node, order, device), moves in groups.items():
            schedule.steps[node].append(Step(PHASES[order[0]], tuple(moves), device))
        return schedule

    # --- Making items ---

    def instances(self, site: Gap | Pragma) -> list[tuple[Node, Point]]:
        if isinstance(site, Pragma):
            return [(kernel, kernel.launch) for kernel in self.model.kernels[site]]
        return [(point, point) for point in self.model.points[site]]

    def is_open(self, point: Point) -> bool:
        """Whether a directive there would only ever run on the host's main thread, and be seen."""
        if point.gap is None or point.frame.function in self.model.tracer.summarised:
            return False
        return point.gap not in self.model.closed_gaps

    def where(self, point: Point, device: Device) -> Where | None:
        lexicon, numbers = self.speller.lexicon(point), self.model.numbers
        is_default = numbers.same(device.number, self._default_device(point))
        number = None if is_default else lexicon.formula(numbers.polynomial(device.number))
        condition = None if device.condition == make.TRUE else lexicon.condition(device.condition)
        is_spelt = (is_default or number) and (device.condition == make.TRUE or condition)
        return Where(number, condition) if is_spelt else None

    def _default_device(self, point: Point) -> Expr:
        tracer = self.model.tracer
        found = tracer.memory.load(tracer.default_device, INTEGER, point.time)
        assert found is not None and not isinstance(found, Pointer)
        return found

    def item(
        self, site: Gap | Pragma, phase: Phase, kind: MapKind, spelling: Spelling, where: Where
    ) -> Item | None:
        """None unless it makes sense every time that its line runs."""
        meanings = []
        for node, point in self.instances(site):
            move, scope = self.speller.read(point, spelling), self.speller.scope(point)
            number = scope.number(where.number) if where.number else self._default_device(point)
            condition = scope.number(where.condition) if where.condition else make.TRUE
            if (
                isinstance(condition, Op)
                and condition.name == "ne"
                and condition.args[1] == make.ZERO
            ):
                condition = self.model.numbers.truth(condition.args[0])
            if move is None or move.fits is False or number is None or condition is None:
                return None
            if not self._is_known(move.storage, phase):
                return None
            meanings.append((node, move, Device(number, condition)))
        names = self.speller.names
        loops = [formula.text(names) for _, *ends in spelling.loops for formula in ends]
        extras = [*loops, *(formula.text(names) for formula in where if formula)]
        text = " ".join([spelling.text(names), *extras])
        key = Key(site, phase, text, kind if phase == "update" else "")
        return Item(key, kind, spelling, where, tuple(meanings))

    def _is_known(self, storage: Storage, phase: Phase) -> bool:
        for one in storage.concrete:
            family = self.model.family_of.get(one)
            if family in self.kept or (
                family is None and one.is_mappable and (phase != "update" or one.origins)
            ):
                return False
            if family and storage.kind == "choice" and not family.has(storage):
                return False
        return True

    def items_for(
        self,
        site: Gap | Pragma,
        point: Point,
        phase: Phase,
        kind: MapKind,
        wanted: tuple[Storage, Section],
        where: Where,
    ) -> Iterator[list[Item]]:
        for spelt in self.speller.ways(point, *wanted, is_whole_object=phase != "update"):
            is_clause = isinstance(site, Pragma)
            if is_clause and any(one.loops or one.path.has_call for one in spelt):
                continue
            items = [self.item(site, phase, kind, one, where) for one in spelt]
            if not all(items) and all(one.length for one in spelt):
                # In some call of the function, the pointer may be null.
                guarded = (one._replace(is_guarded=True) for one in spelt)
                items = [self.item(site, phase, kind, one, where) for one in guarded]
            if all(items):
                yield [item for item in items if item]

    def is_covered(self, item: Item, others: Iterable[Item]) -> bool:
        """Whether one of the others at its site moves all that it does, every time."""

        def holds(outer: Move, inner: Move) -> bool:
            if outer.storage is not inner.storage or outer.section is None or inner.section is None:
                return False
            return self.model.sections.contains(outer.section, inner.section)

        return any(
            all(
                holds(a[1], b[1]) and a[2] == b[2]
                for a, b in zip(other.meanings, item.meanings, strict=True)
            )
            for other in others
        )

    def _merged(self, item: Item) -> Item:
        """Two sections of one array cannot be mapped side by side, so the larger serves."""
        path = item.spelling.path.text(self.speller.names)
        near = {other for family in self.families(item) for other in self.of(family)}
        for other in sorted(near, key=lambda other: other.key.text):
            if (
                other.key[:2] == item.key[:2]
                and other.spelling.path.text(self.speller.names) == path
            ):
                if self.is_covered(item, [other]):
                    return replace(other, kind=item.kind, is_structured=item.is_structured)
                if self.is_covered(other, [item]):
                    self.put(other.key, None)
                    item = replace(
                        item,
                        kind=stronger(item.kind, other.kind),
                        is_structured=item.is_structured and other.is_structured,
                    )
        return item

    def add(self, items: Iterable[Item]) -> bool:
        """Whether that changes anything."""
        is_changed = False
        for item in items:
            if item.key not in self.items and item.key.phase != "update":
                item = self._merged(item)
            if old := self.items.get(item.key):
                kind = stronger(old.kind, item.kind)
                item = replace(
                    old,
                    kind=kind,
                    attaches=old.attaches or item.attaches,
                    is_structured=old.is_structured and item.is_structured,
                )
                if (item.kind, item.attaches, item.is_structured) == (
                    old.kind,
                    old.attaches,
                    old.is_structured,
                ):
                    continue
            self.put(item.key, item)
            is_changed = True
        return is_changed


def stronger(first: MapKind, second: MapKind) -> MapKind:
    kinds = {first, second} - {"alloc", "release"}
    return "tofrom" if len(kinds) > 1 else kinds.pop() if kinds else first
