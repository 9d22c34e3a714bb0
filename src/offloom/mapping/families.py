"""Split the program into families of storage that must be mapped together, and slice it for each.

A family's slice holds only what bears on it, so the work for all grows with the program's size.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Generic, TypeVar

from offloom.frontend.c.syntax import Gap, Pragma
from offloom.mapping.sections import Sections
from offloom.mapping.storage import Storage, close_origins, follower, may_overlap, ordered
from offloom.mapping.trace import (
    Access,
    Bind,
    Birth,
    Branch,
    Cycle,
    Death,
    Jump,
    Kernel,
    Node,
    Point,
    Recursion,
    Reentry,
    Scope,
    Transfer,
    Wait,
    walk,
)
from offloom.mapping.tracing.roots import Traced
from offloom.mapping.uses import Summary, Touch, Use, use_of

T = TypeVar("T", bound=Hashable)


class Groups(Generic[T]):
    """Disjoint sets."""

    def __init__(self) -> None:
        self._groups: dict[T, dict[T, None]] = {}

    def unite(self, members: Iterable[T]) -> None:
        groups = {id(g): g for g in (self._groups.setdefault(m, {m: None}) for m in members)}
        largest, *others = sorted(groups.values(), key=len, reverse=True) or [{}]
        for member in (member for group in others for member in group):
            largest[member] = None
            self._groups[member] = largest

    def all(self) -> list[list[T]]:
        return [list(group) for group in {id(g): g for g in self._groups.values()}.values()]


class Model:
    """A traced program, indexed."""

    def __init__(self, traced: Traced) -> None:
        self.tracer, self.root = traced.tracer, traced.root
        self.numbers = traced.tracer.numbers
        self.sections = Sections(self.numbers, (n for n in traced.nodes if isinstance(n, Cycle)))
        self.mentions: dict[Storage, list[Node]] = defaultdict(list)
        self.points: dict[Gap, list[Point]] = defaultdict(list)
        self.kernels: dict[Pragma, list[Kernel]] = defaultdict(list)
        self.closed_gaps: set[Gap] = set()
        """Those that sometimes run on the device, or on one of several threads."""
        self.kernel_of: dict[Node, Kernel] = {}
        self.binds: dict[Storage, list[Bind]] = defaultdict(list)
        self.waits: list[Node] = []
        self.reentries: dict[Node, list[Node]] = defaultdict(list)
        self._groups: Groups[Storage] = Groups()
        self._offloaded: dict[Storage, None] = {}
        kernel = None
        for node in traced.nodes:
            kernel = (
                node
                if isinstance(node, Kernel)
                else kernel
                if kernel and kernel.holds(node)
                else None
            )
            self._index(node, kernel)
        self.choices: dict[Storage, list[Storage]] = defaultdict(list)
        for storage in self.mentions:
            for option in storage.options:
                self.choices[option].append(storage)
        self._by_origin: dict[Hashable, list[Storage]] = defaultdict(list)
        for storage in self.mentions:
            close_origins(storage)
            for origin in storage.origins:
                self._by_origin[origin].append(storage)
        for storage in self._offloaded:
            if storage.is_argument:
                storage.is_nullable |= self._is_optional(storage)
                self._groups.unite(
                    [
                        storage,
                        *(
                            s
                            for s in self.aliases(storage)
                            if s.is_argument and s in self._offloaded
                        ),
                    ]
                )
        self.families = [Family(self, members) for members in self._groups.all()]
        self.family_of = {member: family for family in self.families for member in family.members}

    def _index(self, node: Node, kernel: Kernel | None) -> None:
        if kernel:
            self.kernel_of[node] = kernel
        match node:
            case Access(pointer=pointer):
                self.mentions[pointer.storage].append(node)
                if kernel:
                    self._offload(pointer.storage)
            case Birth() | Death():
                self.mentions[node.storage].append(node)
            case Point(gap=gap) if gap:
                self.points[gap].append(node)
                if not node.is_usable:
                    self.closed_gaps.add(gap)
            case Bind():
                for choice in node.choices:
                    self.binds[choice].append(node)
            case Wait():
                self.waits.append(node)
            case Reentry():
                self.reentries[node.recursion].append(node)
            case Kernel() | Transfer():
                if isinstance(node, Kernel):
                    self.kernels[node.pragma].append(node)
                    self._follow_links(node)
                for item in node.items:
                    together = [item.first.storage, *([item.cell.storage] if item.cell else [])]
                    for storage in together:
                        self.mentions[storage].append(node)
                    if item.operand or not item.cell:
                        self._offload(*together)

    def _follow_links(self, kernel: Kernel) -> None:
        """A pointer that a kernel loads matters only if the kernel uses what it points at."""
        accesses = [node for node in walk(kernel.body) if isinstance(node, Access)]
        used = {one for access in accesses for one in access.pointer.storage.concrete}
        for access in accesses:
            if access.mode == "link" and access.target:
                if used.isdisjoint(access.target.storage.concrete):
                    access.mode = "read"
                else:
                    self._offload(access.pointer.storage, access.target.storage)

    def _is_optional(self, argument: Storage) -> bool:
        """Whether a flag can keep every kernel from using it, so that callers may pass null."""
        uses = [n for n in self.mentions[argument] if isinstance(n, Access) and n in self.kernel_of]
        return bool(uses) and all(
            self._is_switched(access, self.kernel_of[access]) for access in uses
        )

    def _is_switched(self, access: Access, kernel: Kernel) -> bool:
        branches = (n for n in access.ancestors() if isinstance(n, Branch) and kernel.holds(n))
        return any(self.numbers.born(branch.condition) < kernel.launch.time for branch in branches)

    def _offload(self, *storages: Storage) -> None:
        self._offloaded.update(dict.fromkeys(storages))
        options = (one for storage in storages for one in ordered(storage.concrete))
        self._groups.unite(one for one in options if one.is_mappable)

    def instances(self, point: Point) -> int:
        """In how many places of the trace its line runs."""
        return len(self.points[point.gap]) if point.gap else 0

    def is_offloaded(self, storage: Storage) -> bool:
        return storage in self._offloaded

    def aliases(self, storage: Storage) -> list[Storage]:
        others = [origin for origin in storage.origins if isinstance(origin, Storage)]
        others += (
            s for origin in (storage, *storage.origins) for s in self._by_origin.get(origin, ())
        )
        return ordered(
            {other for other in others if other is not storage and may_overlap(storage, other)}
        )

    def sources(self, choice: Storage) -> list[Storage]:
        if choice.leader:
            leader, targets = choice.leader
            parts = (
                {o: targets[o] for o in ordered(s.concrete) if o in targets}
                for s in self.sources(leader)
            )
            pairs = zip(self.sources(leader), parts, strict=True)
            return [follower(self.numbers, source, own) for source, own in pairs if own]
        found = (source for bind in self.binds[choice] for source in bind.choices[choice])
        return [source for source in dict.fromkeys(found) if source.is_mappable]

    def as_of(self, storage: Storage, start: Node) -> list[Storage]:
        """What it may be, among the storage and the choices that are settled by then."""
        found, pending = {storage: None}, [storage]
        for one in pending:
            if self.is_chosen_after(one, start):
                pending += (source for source in self.sources(one) if source not in found)
                found.update(dict.fromkeys(pending))
        return [one for one in found if not self.is_chosen_after(one, start)]

    def is_chosen_after(self, storage: Storage, start: Node) -> bool:
        if storage.leader:
            return self.is_chosen_after(storage.leader[0], start)
        binds = self.binds.get(storage)
        return storage.kind == "choice" and (not binds or binds[0].order > start.order)


def cycles_around(node: Node) -> list[Cycle]:
    """Innermost first."""
    return [outer for outer in node.ancestors() if isinstance(outer, Cycle)]


class Slice:
    """Some nodes, with all that holds them and the jumps that may skip them."""

    def __init__(self, model: Model, nodes: Iterable[Node], top: Node | None = None) -> None:
        self._kept: dict[int, list[Node]] = defaultdict(list)
        self.nodes: set[Node] = set()
        pending = list(nodes)
        while pending:
            node = pending.pop()
            if node in self.nodes or node.parent is None or (top and not top.holds(node)):
                continue
            self.nodes.add(node)
            self._kept[id(node.siblings)].append(node)
            pending.append(node.parent)
            pending += model.reentries.get(node, ())
            if isinstance(node, Scope):
                pending += node.jumps
            if isinstance(node.siblings[-1], Jump) and not top:
                pending.append(node.siblings[-1])
        for kept in self._kept.values():
            kept.sort(key=lambda node: node.position)

    def kept(self, body: list[Node]) -> Sequence[Node]:
        return self._kept.get(id(body), ())


def jumps_out_of(first: Node, last: Node) -> list[Jump]:
    """Of a stretch of one body. Those that end the program are left out."""
    scopes = (outer for outer in first.ancestors() if isinstance(outer, Scope))
    return [j for scope in scopes for j in scope.jumps if first.order <= j.order <= last.last]


def is_twin(choice: Storage) -> bool:
    """Whether it is one storage, or else null."""
    return sum(one.is_mappable for one in choice.options) == 1


def runs_with(node: Node, point: Node) -> bool:
    """Whether the node runs whenever the point is reached, before it or after it."""
    for outer in (node, *node.ancestors()):
        if outer.parent is None or (outer is not node and outer.holds(point)):
            return False
        is_entered = (isinstance(outer, Cycle) and outer.runs) or isinstance(outer, Scope)
        if outer is not node and not is_entered:
            return False
        if outer.siblings[0].order <= point.order <= outer.siblings[-1].last:
            start = min(outer.order, point.order)
            scopes = (scope for scope in node.ancestors() if isinstance(scope, Scope))
            return not any(start <= j.order <= node.order for scope in scopes for j in scope.jumps)
    return False


class Family:
    def __init__(self, model: Model, members: list[Storage]) -> None:
        self.model, self.members = model, ordered(set(members))
        self._own = set(members)
        self.choices: set[Storage] = set()
        """Those that are followed. Through the others, the host may touch any option."""
        pending = [
            c
            for member in members
            for c in model.choices[member]
            if model.is_offloaded(c) or is_twin(c)
        ]
        while pending:
            if (choice := pending.pop()).kind == "choice" and choice not in self.choices:
                self.choices.add(choice)
                pending += [*model.sources(choice), *(choice.leader[:1] if choice.leader else ())]
        self.touches: dict[Access, list[Touch]] = defaultdict(list)
        self.rivals: dict[Kernel, Storage] = {}
        """Kernels that may reach it by a name that is mapped apart from it."""
        self.events: set[Node] = {
            b for c in self.choices for b in model.binds[c] if b not in model.kernel_of
        }
        self._gather()
        kernels = {model.kernel_of[a] for a in self.touches if a in model.kernel_of}
        kernels |= {node for node in self.events if isinstance(node, Kernel)}
        self.kernels = sorted(kernels, key=lambda kernel: kernel.order)
        self.rivals = {k: s for k, s in self.rivals.items() if k not in kernels}
        self.events |= kernels | self.rivals.keys()
        if any(kernel.is_async for kernel in kernels):
            self.events.update(model.waits)
        self._elders: dict[Storage, Storage] = {}
        self._uses: dict[Node, list[Use]] = {}
        self._units: dict[frozenset[Node], dict[Node, list[Touch]]] = {}

    def __repr__(self) -> str:
        return f"Family({self.members})"

    @property
    def name(self) -> str:
        """As its first kernel calls it."""
        bases = (
            name for kernel in self.kernels for base, name in kernel.bases if self.has(base.storage)
        )
        return next(bases, self.members[-1].name)

    @cached_property
    def may_coincide(self) -> bool:
        """Whether unknown callers may pass one array for two of its members."""
        arguments = [storage for storage in self.members if storage.is_argument]
        return any(may_overlap(*pair) for pair in combinations(arguments, 2))

    def has(self, storage: Storage) -> bool:
        if storage.leader and storage not in self.choices:
            return storage.leader[0] in self.choices and storage.options <= self._own
        return storage in self._own or (
            storage in self.choices and not storage.options.isdisjoint(self._own)
        )

    def forget_extents(self) -> bool:
        """So that the kernels' loops alone give the sections. Returns whether any was known."""
        known = [s for s in (*self.members, *self.choices) if s.extent and s.kind != "variable"]
        for storage in known:
            storage.extent = None
        self._uses.clear()
        self.model.sections.forget()
        return bool(known)

    def elder(self, storage: Storage) -> Storage:
        """Stands for the blocks that the same allocation made earlier."""
        if storage not in self._elders:
            self._elders[storage] = replace(storage)
            self._own.add(self._elders[storage])
        return self._elders[storage]

    def _gather(self) -> None:
        model = self.model
        for storage in (*self.members, *filter(self.has, ordered(self.choices))):
            for node in model.mentions[storage]:
                if not isinstance(node, Access):
                    self.events.add(node)
                elif (kernel := model.kernel_of.get(node)) and model.is_chosen_after(
                    storage, kernel
                ):
                    self.touches[node] += (
                        Touch(node, s, True) for s in model.as_of(storage, kernel)
                    )
                else:
                    self.touches[node].append(Touch(node, storage))
        for member in self.members:
            for choice in (c for c in model.choices[member] if c not in self.choices):
                for node in model.mentions[choice]:
                    if isinstance(node, Access):
                        self.touches[node].append(Touch(node, member, True))
            for alias in model.aliases(member):
                for node in (
                    n for name in (alias, *model.choices[alias]) for n in model.mentions[name]
                ):
                    if isinstance(node, Access) and node not in model.kernel_of:
                        self.touches[node].append(Touch(node, member, True, True))
                    elif isinstance(node, Access) and not self.has(alias):
                        self.rivals[model.kernel_of[node]] = alias

    def units(self, opened: Iterable[Node] = ()) -> dict[Node, list[Touch]]:
        """The kernels, the host's loops that hold nothing but accesses, and the other accesses."""
        extra = frozenset(cycle for node in opened for cycle in cycles_around(node)) - self._busy
        if extra not in self._units:
            units = self._units[extra] = defaultdict(list, {kernel: [] for kernel in self.kernels})
            for access in sorted(self.touches, key=lambda access: access.order):
                idle = [c for c in cycles_around(access) if c not in self._busy and c not in extra]
                unit = self.model.kernel_of.get(access) or (idle[-1] if idle else access)
                units[unit] += self.touches[access]
        return self._units[extra]

    @cached_property
    def _busy(self) -> frozenset[Node]:
        events = (
            e for e in self.events if not (isinstance(e, Birth | Death) and e.storage.indices)
        )
        recursions = (recursion for recursion in self.model.reentries)
        return frozenset(
            [*recursions, *(cycle for event in events for cycle in cycles_around(event))]
        )

    def uses(self, unit: Node, touches: list[Touch]) -> list[Use]:
        if unit not in self._uses:
            sections = self.model.sections
            if isinstance(unit, Cycle | Kernel) and touches:
                nodes = [*(touch.access for touch in touches), *jumps_out_of(unit, unit)]
                kept = Slice(self.model, nodes, unit).kept
                self._uses[unit] = Summary(unit, touches, kept, sections).uses()
            else:
                self._uses[unit] = [
                    use
                    for touch in touches
                    if not sections.is_empty((use := use_of(touch, sections)).section)
                ]
        return self._uses[unit]

    def kernel_uses(self, kernel: Kernel) -> list[Use]:
        return self.uses(kernel, self.units()[kernel])


def frequency(node: Node, sections: Sections) -> float:
    """How often it is guessed to run."""
    total = 1.0
    for outer in node.ancestors():
        if isinstance(outer, Cycle):
            total *= sections.usual_trips(outer) if not isinstance(outer, Recursion) else 100
        elif isinstance(outer, Branch):
            total /= 2
    return total
