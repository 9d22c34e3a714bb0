"""Put the faults that are sure into words, each with its fix."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from offloom.frontend.c import syntax as c
from offloom.mapping.checking.audit import Audit
from offloom.mapping.checking.phrases import finding, name_of, text_of
from offloom.mapping.naming.spelling import Speller
from offloom.mapping.planning.repair import is_scratch
from offloom.mapping.sections import Section, whole
from offloom.mapping.storage import Storage
from offloom.mapping.trace import Kernel, Node, Point
from offloom.mapping.uses import Use
from offloom.mapping.validity.states import Doubt, Hit, Origin
from offloom.profiling.report import Finding

_POINTS_TRIED = 4


class Faults:
    def __init__(self, audit: Audit, speller: Speller) -> None:
        self.audit, self.speller, self.sections = audit, speller, audit.sections

    def all(self) -> Iterator[Finding]:
        doubts = [doubt for doubt in self.audit.verdict.doubts if doubt.is_certain]
        for doubt in sorted(doubts, key=lambda doubt: (doubt.node.order, doubt.kind)):
            yield self._of_kernel(doubt, doubt.use) if doubt.use else self._of_item(doubt)
        for hit in sorted(
            (hit for hit in self.audit.verdict.hits if hit.is_certain), key=Hit.order
        ):
            if not _is_loop_counter(hit.origin):
                yield self._of_hit(hit, hit.origin)

    def _spelt(self, storage: Storage, section: Section, *nodes: Node) -> str:
        """As it could be written beside one of the nodes."""
        for point in (point for node in nodes for point in _points_near(node)):
            for part in (section, whole(storage)):
                if spelt := next(self.speller.ways(point, storage, part), None):
                    return ", ".join(one.text(self.speller.names) for one in spelt)
        return f"{storage.name}[0:COUNT]"

    def _of_kernel(self, doubt: Doubt, use: Use) -> Finding:
        kernel, line = doubt.node, use.location.span.line
        assert isinstance(kernel, Kernel)
        name, needed = _name_in(kernel, use.storage), self._spelt(use.storage, use.section, kernel)
        if where := kernel.strays.get(doubt.storage):
            message = f"a function that this kernel calls uses the global `{name}`, at {where.span}"
            fix = f"add `#pragma omp declare target({name})`"
        elif doubt.storage in kernel.containers:
            message = f"this kernel reaches the std::vector `{name}` through the host's pointer"
            fix = f"take `auto *p = {name}.data();` first, map `p[0:{name}.size()]` and use `p`"
        elif doubt.kind == "detached" and use.target:
            name = use.target.storage.name
            message = f"this kernel follows the host's pointer to `{name}` (line {line})"
            fix = f"map `{name}` through that pointer, after what holds it; `offloom map` does"
        elif doubt.kind == "untranslated":
            message = f"the pointer `{name}` is not translated to the device's copy"
            fix = f"map the section `{needed}` on this kernel"
        else:
            message = f"this kernel uses `{needed}` (line {line}), which is not all mapped"
            fix = f"map `{needed}`, here or in the directive that maps it"
        return finding("unmapped-access", name, kernel.location, message, fix)

    def _of_item(self, doubt: Doubt) -> Finding:
        assert doubt.move
        name, text, where = name_of(doubt.move), text_of(doubt.move), doubt.node.location
        if doubt.entered:
            message = f"`{name}` is still on the device when it is freed, at {where.span}"
            fix = f"add `#pragma omp target exit data map(release: {text})` after its last kernel"
            return finding("unused-allocation", name, doubt.entered.location, message, fix)
        everything = self._spelt(doubt.storage, whole(doubt.storage), doubt.node)
        message, fix = f"`{text}` runs past the end of `{name}`", f"map `{everything}`"
        if doubt.kind == "overlap":
            message = f"`{text}` lies only in part within what is mapped of `{name}`"
            fix += " where it is first mapped"
        return finding("unmapped-access", name, where, message, fix)

    def _of_hit(self, hit: Hit, origin: Origin) -> Finding:
        name = name_of(origin.move) if origin.move else _name_in(hit.node, hit.use.storage)
        part = self.sections.meet(hit.use.section, hit.piece.section)
        text = self._spelt(origin.storage, part, origin.node, hit.node)
        there, where = origin.node.location.span, self._directive(hit, origin).location
        reader = "the host" if hit.side == "host" else "a kernel"
        read = f"{reader} reads `{text}` at {hit.use.location.span}"
        if kernel := origin.private_copy():
            message = f"{read}, but the kernel at {there} changed only its own copy"
            clause = "a `reduction` clause" if is_scratch(kernel, origin.storage) else ""
            fix = f"add {clause or f'`map(tofrom: {name})`'} to that kernel"
        elif origin.move and origin.side == "host":
            message = f"{read}, but the mapping at {there} never sends it"
            if hit.side == "host":
                message = f"{read}, after device memory that was never set has overwritten it"
            fix = f"map `{text_of(origin.move)}` at {there} with `to` as well"
        elif origin.move:
            message = f"{read}, but the mapping at {there} never brings back what kernels wrote"
            fix = f"map `{text}` at {there} with `from` as well"
        else:
            writer, direction = (
                ("the host", "to") if origin.side == "host" else ("a kernel", "from")
            )
            message = f"{read}, but {writer} has since changed it, at {there}"
            if origin.side == hit.side:
                message = f"{read}, but a copy has overwritten what {writer} wrote at {there}"
            fix = f"add `#pragma omp target update {direction}({text})` after {there}"
        return finding("stale-read", name, where, message, fix)

    def _directive(self, hit: Hit, origin: Origin) -> Node:
        """The kernel that reads, or else the directive that left or made the host's copy stale."""
        if isinstance(hit.node, Kernel) and not origin.private_copy():
            return hit.node
        if origin.side == "device":
            return origin.node
        copies = (event.node for event in self.audit.occurrences if event.goal == "host")
        later = (node for node in copies if node.order >= origin.node.order)
        return min(later, key=lambda node: node.order, default=origin.node)


def _name_in(node: Node, storage: Storage) -> str:
    bases = node.bases if isinstance(node, Kernel) else ()
    return next((name for base, name in bases if base.storage is storage), storage.name)


def _points_near(node: Node) -> list[Point]:
    points = [node.launch] if isinstance(node, Kernel) else []
    for outer in (node, *node.ancestors()):
        earlier = reversed(outer.siblings[: outer.position]) if outer.parent else ()
        points += islice((point for point in earlier if isinstance(point, Point)), 1)
    return points[:_POINTS_TRIED]


def _is_loop_counter(origin: Origin) -> bool:
    """That of a kernel's inner loop, which no one means the host to see."""
    kernel = origin.private_copy()
    for node in c.walk(kernel.pragma.body) if kernel else ():
        match node:
            case c.Compound(
                body=(c.Evaluate(expression=c.Assign(target=c.Name() as name)), c.For())
            ):
                if name.variable is origin.storage.variable:
                    return True
    return False
