"""Add copies to a plan until no read can see a stale value, and then drop those that are idle.

Each stale piece remembers the write that made it so. It is copied either just after that write or
just before the read, whichever moves less.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from offloom.frontend.c import syntax as c
from offloom.ir import make
from offloom.ir.nodes import Side
from offloom.mapping.families import Family, cycles_around, frequency, jumps_out_of
from offloom.mapping.planning.plan import Item, Key, Plan, Unplaceable, Where, stronger
from offloom.mapping.sections import Section, whole
from offloom.mapping.storage import Storage
from offloom.mapping.trace import Access, Cycle, Device, Frame, Kernel, MapKind, Node, Point, walk
from offloom.mapping.tracing.summaries import offloads
from offloom.mapping.validity.simulation import simulate
from offloom.mapping.validity.states import Doubt, Hit, Origin, Verdict

_MOST_ROUNDS = 24
_MOST_POINTS = 300
_MOST_TRIES = 6
_MOST_PRUNED = 40
_KINDS: dict[Side, MapKind] = {"host": "to", "device": "from"}
"""By the side that has the good copy."""


class _Option(NamedTuple):
    node: Node
    is_after: bool
    storage: Storage
    sections: list[Section]
    """From the least that may do to the most."""


class Repair:
    def __init__(self, plan: Plan, family: Family) -> None:
        self.plan, self.family = plan, family
        self.model, self.sections = plan.model, plan.model.sections
        self.is_padded = False
        """Whether a clause copies more than a separate directive would."""

    def verdict(self) -> Verdict:
        return simulate(self.family, self.plan.schedule(self.family))

    def run(self) -> Verdict:
        for round in range(_MOST_ROUNDS):
            verdict = self.verdict()
            if verdict.doubts:
                doubt = min(verdict.doubts, key=lambda doubt: doubt.node.order)
                raise Unplaceable(doubt.node, describe(doubt))
            if not verdict.hits:
                return self._pruned(verdict) if round else verdict
            self._mend(sorted(verdict.hits, key=Hit.order), is_eager=round >= _MOST_ROUNDS // 2)
        raise Unplaceable(min(verdict.hits, key=Hit.order).node, "its copies could not be settled")

    def _mend(self, hits: list[Hit], is_eager: bool) -> None:
        mark, served = self.plan.mark(), set()
        stuck = None
        for hit in hits:
            origin = hit.origin
            # A copy for one read may serve the later ones.
            if origin in served:
                continue
            if origin.move or (origin.private_copy() and not hit.is_mapped):
                is_mended = self._at_mapping(hit, origin, mark)
            else:
                options = sorted(self._options(hit, origin, is_eager), key=self._cost)
                option = next(
                    (o for o in options if self._update(o, _KINDS[origin.side], mark)), None
                )
                is_mended = option is not None
                if option and not option.is_after:
                    served.add(origin)
            stuck = stuck or (None if is_mended else hit)
        if self.plan.mark() == mark:
            hit = stuck or hits[0]
            host = hit.node if hit.side == "host" and hit.is_mapped else hit.origin.node
            raise Unplaceable(host, "the host uses it here, where no update can be written")

    def _read(self, hit: Hit) -> Section:
        """What the reader needs, in terms that hold everywhere."""
        return self.sections.normal(
            self.sections.widened(hit.use.section, cycles_around(hit.node)), hit.use.storage
        )

    def _wanted(self, hit: Hit, origin: Origin) -> list[Section]:
        sections = self.sections
        read = self._read(hit)
        stale = self.sections.normal(
            sections.widened(hit.piece.section, cycles_around(hit.node)), origin.storage
        )
        options = [
            sections.meet(origin.section, sections.meet(a, b))
            for a, b in ((read, stale), (stale, read))
        ]
        options += [sections.meet(sections.meet(read, stale), origin.section)] * (
            origin.move is None
        )
        options.sort(key=lambda section: sections.usual_size(section, origin.storage))
        return list(dict.fromkeys([*options, sections.meet(origin.section, read), origin.section]))

    # --- Where a mapping starts or ends ---

    def _at_mapping(self, hit: Hit, origin: Origin, mark: int) -> bool:
        kind = _KINDS[origin.side]
        if origin.move is None:
            return self._share_scalar(hit, origin)
        item = (
            self.plan.items.get(origin.move.source) if isinstance(origin.move.source, Key) else None
        )
        if item is None:
            return False
        wanted = self._wanted(hit, origin)
        # LLVM 19 can deadlock on an update to what holds attached pointers, so that goes whole.
        holds_links = kind == "to" and any(
            use.mode == "link" and bool(use.storage.concrete & origin.storage.concrete)
            for kernel in self.family.kernels
            for use in self.family.kernel_uses(kernel)
        )
        is_all = holds_links or self.sections.contains(wanted[0], origin.section)
        if isinstance(origin.node, Point) and (not is_all or item.kind == "delete"):
            parts = (
                wanted
                if item.kind == "delete"
                else [s for s in wanted if not self.sections.contains(s, origin.section)]
            )
            is_done = stronger(item.kind, kind) == item.kind and item.kind != "delete"
            if not is_done and self._copy_at(
                origin.node, kind, origin.storage, parts, item.where, mark, item
            ):
                return True
        if item.kind == "delete":
            return False
        self.is_padded |= isinstance(origin.node, Kernel) and not is_all
        return self.plan.add([replace(item, kind=kind)]) or item.key in self.plan.changes(mark)

    def _share_scalar(self, hit: Hit, origin: Origin) -> bool:
        """A kernel's write to a scalar reaches the host only if the scalar is mapped."""
        kernel = origin.node
        assert isinstance(kernel, Kernel)
        if is_scratch(kernel, origin.storage) or not hit.is_certain:
            raise Unplaceable(
                kernel, f"this kernel changes its own copy of `{origin.storage.name}`"
            )
        wanted = (origin.storage, whole(origin.storage))
        ways = self.plan.items_for(kernel.pragma, kernel.launch, "enter", "from", wanted, Where())
        items = next(ways, None) if kernel.pragma.written else None
        return bool(items) and (self.plan.add(items or ()) or True)

    # --- Updates ---

    def _options(self, hit: Hit, origin: Origin, is_eager: bool) -> Iterator[_Option]:
        eager = _Option(
            origin.node, True, origin.storage, [*self._wanted(hit, origin), whole(origin.storage)]
        )
        # Arguments may be one array, which a late copy to the device would then overwrite.
        may_wait = hit.is_mapped and hit.side != origin.side and not is_eager
        may_wait &= not (
            hit.side == "device" and hit.use.storage.is_argument and len(self.family.members) > 1
        )
        read, stale = hit.use.section, hit.piece.section
        parts = [self.sections.meet(read, stale), self.sections.meet(stale, read)]
        parts.sort(key=lambda section: self.sections.usual_size(section, hit.use.storage))
        lazy = _Option(
            hit.node,
            False,
            hit.use.storage,
            list(dict.fromkeys([*parts, read, whole(hit.use.storage)])),
        )
        options = [eager, lazy] if origin.side == "host" else [lazy, eager]
        return (option for option in options if option is eager or may_wait)

    def _cost(self, option: _Option) -> float:
        node, section = self._anchored(option.node, option.sections[0])
        return frequency(node, self.sections) * (
            self.sections.usual_size(section, option.storage) + 16
        )

    def _anchored(self, node: Node, section: Section) -> tuple[Node, Section]:
        """Outside the loops that launch nothing."""
        for cycle in cycles_around(node):
            if any(cycle.holds(kernel) for kernel in self.family.kernels):
                break
            node, section = cycle, self.sections.widened(section, [cycle])
        return node, section

    def _update(self, option: _Option, kind: MapKind, mark: int) -> bool:
        node, _ = self._anchored(option.node, option.sections[0])
        device = self._device(node)
        if isinstance(node, Kernel) and node.device.condition != make.TRUE:
            # The update is for the runs in which the kernel stays on the host, or for the others.
            is_host = (kind == "to") == option.is_after
            condition = node.device.condition
            device = node.device._replace(
                condition=make.negate(condition) if is_host else condition
            )
        while node.parent is not None and device is not None:
            left = [cycle for cycle in cycles_around(option.node) if node.holds(cycle)]
            parts = [
                self.sections.normal(self.sections.widened(s, left), option.storage)
                for s in option.sections
            ]
            points, may_go_on = self._points(node, option.is_after)
            for point in points:
                where = self.plan.where(point, device)
                where = where or self.plan.where(point, device._replace(condition=make.TRUE))
                if where is not None and self._copy_at(
                    point, kind, option.storage, parts, where, mark
                ):
                    return True
            if not may_go_on or any(
                node.parent.holds(kernel)
                for kernel in self.family.kernels
                if isinstance(node.parent, Cycle)
            ):
                break
            node = node.parent
        return False

    def _device(self, node: Node) -> Device | None:
        """That of the nearest kernel. An update does nothing while its data is not mapped."""
        kernels = [
            kernel for kernel in self.family.kernels if kernel.device.condition != make.FALSE
        ]
        nearest = min(kernels, key=lambda kernel: abs(kernel.order - node.order), default=None)
        return nearest.device._replace(condition=make.TRUE) if nearest else None

    def _points(self, node: Node, is_after: bool) -> tuple[list[Point], bool]:
        """Beside a node, best first; and whether those further out would do as well."""
        nodes = (
            node.siblings[node.position + 1 :]
            if is_after
            else reversed(node.siblings[: node.position])
        )
        steps = {
            n
            for item in self.plan.of(self.family)
            if item.key.phase != "update"
            for n, _, _ in item.meanings
        }
        writes = [
            u.order
            for u, touches in self.family.units().items()
            if any("write" in t.access.mode for t in touches)
        ]
        jumps = [jump.order for jump in jumps_out_of(node.siblings[0], node.siblings[-1])]
        found: list[Point] = []
        early: list[Point] = []
        may_go_on = True
        for other in nodes:
            if any(other.holds(kernel) for kernel in self.family.kernels) or any(
                other.holds(step) for step in steps if step is not other
            ):
                may_go_on = False
                break
            if any(other.order <= at <= other.last for at in jumps) or len(found) > _MOST_POINTS:
                break
            if (
                is_after
                and not isinstance(node, Kernel)
                and any(other.order <= at <= other.last for at in writes)
            ):
                early, found = found + early, []
            if isinstance(other, Point) and self.plan.is_open(other):
                found.append(other)
            if other in steps:
                may_go_on = False
                break

        def rank(point: Point) -> tuple[bool, int]:
            function = point.frame.function
            return not (function and offloads(function)), self.model.instances(point)

        nearest = [
            point for points in (found, early) for point in _firsts(sorted(points, key=rank))
        ]
        return nearest[:_MOST_TRIES], may_go_on

    def _copy_at(
        self,
        point: Point,
        kind: MapKind,
        storage: Storage,
        parts: list[Section],
        where: Where,
        mark: int,
        mapping: Item | None = None,
    ) -> bool:
        """Takes the first of the parts that is not copied there already."""
        assert point.gap
        recent = self.plan.changes(mark)
        there = [
            (item, move.section)
            for item in self.plan.of(self.family)
            if item.key[:2] == (point.gap, "update") and item.kind == kind
            for node, move, _ in item.meanings
            if node is point and move.storage is storage and move.section
        ]
        for section in parts:
            covering = [item for item, own in there if self.sections.contains(own, section)]
            if any(item.key in recent for item in covering):
                return True
            if covering:
                continue
            absorbed = []
            for item, own in there:
                if (union := self._union(own, section, storage)) is not None:
                    section = self.sections.normal(union, storage)
                    absorbed.append(item)
            for items in self._spellings(point, kind, storage, section, where):
                moves = [move for item in items for node, move, _ in item.meanings if node is point]
                mapped = mapping and next(m.section for n, m, _ in mapping.meanings if n is point)
                if (
                    mapping
                    and mapping.kind != "delete"
                    and mapped
                    and any(m.section and self.sections.contains(m.section, mapped) for m in moves)
                ):
                    for item, _ in there:
                        if len(item.meanings) == 1:
                            self.plan.put(item.key, None)
                    return False
                if any(item.key not in self.plan.items for item in items):
                    for item in absorbed:
                        if self.plan.is_covered(item, items):
                            self.plan.put(item.key, None)
                    return self.plan.add(items)
                if any(item.key in recent for item in items):
                    return True
                break
        return False

    def _union(self, first: Section, second: Section, storage: Storage) -> Section | None:
        """Sections that may overlap are copied as one. Those that are surely apart stay two."""
        if (joined := self.sections.join(first, second)) is not None or len(first) != len(second):
            return joined
        is_apart = self.sections.are_apart(first, second)
        return None if is_apart else self.sections.hull(first, second, storage.extent is not None)

    def _spellings(
        self, point: Point, kind: MapKind, storage: Storage, section: Section, where: Where
    ) -> Iterator[list[Item]]:
        assert point.gap
        yield from self.plan.items_for(point.gap, point, "update", kind, (storage, section), where)
        if storage.kind == "choice":
            options = (one for one in self.model.sources(storage) if one.kind != "choice")
            ways = [
                next(self._spellings(point, kind, one, section, where), None) for one in options
            ]
            if ways and all(ways):
                yield [item for way in ways for item in way or ()]

    def _pruned(self, verdict: Verdict) -> Verdict:
        updates = [item for item in self.plan.of(self.family) if item.key.phase == "update"]
        own = [item for item in updates if self.plan.families(item) == {self.family}]
        for item in reversed(own) if len(updates) <= _MOST_PRUNED else ():
            mark = self.plan.mark()
            self.plan.put(item.key, None)
            if (lighter := self.verdict()).is_proved:
                verdict = lighter
            else:
                self.plan.roll_back(mark)
        return verdict


def _firsts(points: list[Point]) -> Iterator[Point]:
    """Two in each call are enough to try."""
    counts: Counter[Frame] = Counter()
    for point in points:
        counts[point.frame] += 1
        if counts[point.frame] <= 2:
            yield point


def is_scratch(kernel: Kernel, scalar: Storage) -> bool:
    """Whether threads both write and read it with no protection, so that sharing it is a race."""
    words = {w for n in c.walk(kernel.pragma) if isinstance(n, c.Pragma) for w in n.directive.words}
    is_read = any(
        isinstance(n, Access) and n.pointer.storage is scalar and n.mode == "read"
        for n in walk(kernel.body)
    )
    reduced = (
        o.first
        for n in c.walk(kernel.pragma)
        if isinstance(n, c.Pragma)
        for o in n.named("reduction", "lastprivate")
    )
    if any(isinstance(name, c.Name) and name.variable is scalar.variable for name in reduced):
        return False
    return (
        is_read
        and bool(words & {"teams", "parallel", "loop"})
        and not words & {"atomic", "critical"}
    )


def describe(doubt: Doubt) -> str:
    return (
        doubt.reason
        or {
            "unmapped": "this kernel may reach outside what is mapped",
            "detached": "this kernel follows a pointer that is not attached",
            "untranslated": "a pointer of this kernel lies outside what is mapped",
            "overlap": "two sections of it overlap in part",
            "beyond": "a section of it runs past its end",
            "leak": "it may still be mapped when its life ends",
        }[doubt.kind]
    )
