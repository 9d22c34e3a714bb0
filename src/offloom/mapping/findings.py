"""Turn what the audit of a family saw into findings, each with its fix."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from offloom.frontend.c import syntax as c
from offloom.frontend.c.sources import Location
from offloom.ir import make
from offloom.mapping.audit import Audit, Event, Occurrence, is_skippable
from offloom.mapping.families import Family, Model, cycles_around
from offloom.mapping.moves import Move, written
from offloom.mapping.repair import is_scratch
from offloom.mapping.sections import Section, whole
from offloom.mapping.spelling import Speller
from offloom.mapping.storage import Storage
from offloom.mapping.trace import Kernel, Mapped, Node, Point, Transfer
from offloom.mapping.validity import Doubt, Hit
from offloom.profile.report import Finding, Kind, Report

_TOTALS = {"device": "to_device", "host": "from_device", None: "allocations"}
_HOIST = "keep it on the device with `target data` around the loop or the kernels; `offloom map` writes that"


def report_on(model: Model) -> Report:
    speller = Speller(model)
    merged: dict[tuple[Any, ...], Finding] = {}
    totals: dict[str, list[Occurrence]] = {name: [] for name in _TOTALS.values()}
    for family in model.families:
        audit = Audit(family, written(family))
        audit.run()
        for finding in _Findings(family, audit, speller).all():
            if (old := merged.get(finding[:4])) and not finding.is_fault:
                finding = old._replace(
                    times=_sum([old.times, finding.times]), bytes=_sum([old.bytes, finding.bytes])
                )
            merged[finding[:4]] = old if old and finding.is_fault else finding
        for event in audit.occurrences:
            totals[_TOTALS[event.goal]] += _agreed(audit, event)
    known: dict[str, Any] = {}
    for name, own in totals.items():
        amounts = {
            "count": _sum([o.times for o in own]),
            "bytes": _sum([_times(o.times, o.size) for o in own]),
        }
        if amounts["count"] is not None:
            known[name] = {key: value for key, value in amounts.items() if value is not None}
    launches = _sum(
        [_launches(kernel, model) for kernels in model.kernels.values() for kernel in kernels]
    )
    return Report(
        list(merged.values()), known | ({} if launches is None else {"launches": launches})
    )


def _sum(values: list[int | None]) -> int | None:
    return None if None in values else sum(filter(None, values))


def _times(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first * second


def _launches(kernel: Kernel, model: Model) -> int | None:
    trips = [cycle.trips and model.numbers.value(cycle.trips) for cycle in cycles_around(kernel)]
    is_known = (
        None not in trips and not is_skippable(kernel) and kernel.device.condition == make.TRUE
    )
    return math.prod(count or 0 for count in trips) if is_known else None  # type: ignore[arg-type]


def _agreed(audit: Audit, event: Event) -> Iterator[Occurrence]:
    """One for each pass. It is waste only if it is so in every world."""
    for first, *others in audit.occurrences[event].values():
        yield first if all(other.waste for other in others) else first._replace(waste=None)


def _name(move: Move) -> str:
    """As the directive has it."""
    expr = (
        move.source.operand.first
        if isinstance(move.source, Mapped) and move.source.operand
        else None
    )
    while isinstance(expr, c.Index | c.Unary):
        expr = expr.base if isinstance(expr, c.Index) else expr.operand
    if isinstance(expr, c.Name | c.Member):
        return expr.variable.name if isinstance(expr, c.Name) else expr.field.name
    return move.storage.name


def _text(move: Move) -> str:
    operand = move.source.operand if isinstance(move.source, Mapped) else None
    return (
        " ".join(operand.item.text.encode("latin-1").decode(errors="replace").split())
        if operand
        else _name(move)
    )


def _points_near(node: Node) -> list[Point]:
    points = [node.launch] if isinstance(node, Kernel) else []
    for outer in (node, *node.ancestors()):
        earlier = reversed(outer.siblings[: outer.position]) if outer.parent else ()
        points += islice((point for point in earlier if isinstance(point, Point)), 1)
    return points[:4]


class _Findings:
    def __init__(self, family: Family, audit: Audit, speller: Speller) -> None:
        self.family, self.audit, self.speller = family, audit, speller
        self.sections = family.model.sections

    def all(self) -> Iterator[Finding]:
        verdict = self.audit.verdict
        doubts = sorted(
            (d for d in verdict.doubts if d.is_certain), key=lambda d: (d.node.order, d.kind)
        )
        hits = sorted(
            (h for h in verdict.hits if h.is_certain),
            key=lambda h: (h.node.order, h.piece.origin.node.order if h.piece.origin else 0),
        )
        found = [*filter(None, map(self._of_doubt, doubts)), *filter(None, map(self._of_hit, hits))]
        yield from found
        # Until a fault is mended, what looks like waste may be its effect.
        if not any(finding.is_fault for finding in found) and not any(
            d.kind == "unproved" for d in verdict.doubts
        ):
            for event in self.audit.occurrences:
                yield from self._waste(event)

    def _finding(
        self, kind: Kind, name: str, where: Location, message: str, fix: str, **amounts: Any
    ) -> Finding:
        return Finding(kind, name, where.span.file, where.span.line, message, fix, **amounts)

    def _spelt(
        self, node: Node, storage: Storage, section: Section, otherwise: Node | None = None
    ) -> str:
        """As it could be written beside the node."""
        for point in (*_points_near(node), *_points_near(otherwise or node)):
            for part in (section, whole(storage)):
                if spelt := next(self.speller.ways(point, storage, part), None):
                    return ", ".join(one.text(self.speller.names) for one in spelt)
        return f"{storage.name}[0:COUNT]"

    def _name_in(self, node: Node, storage: Storage) -> str:
        bases = node.bases if isinstance(node, Kernel) else ()
        return next((name for base, name in bases if base.storage is storage), storage.name)

    # --- Faults ---

    def _of_doubt(self, doubt: Doubt) -> Finding | None:
        node, move, use = doubt.node, doubt.move, doubt.use
        name = _name(move) if move else self._name_in(node, use.storage if use else doubt.storage)
        needed = (
            self._spelt(node, use.storage, use.section)
            if use
            else self._spelt(node, doubt.storage, whole(doubt.storage))
        )
        kind: Kind = "unmapped-access"
        where = node.location
        match doubt.kind:
            case "unmapped" if isinstance(node, Kernel) and doubt.storage in node.strays:
                message = f"a function that this kernel calls uses the global `{name}`, at {node.strays[doubt.storage].span}"
                fix = f"add `#pragma omp declare target({name})`"
            case "unmapped" if isinstance(node, Kernel) and doubt.storage in node.containers:
                message = f"this kernel reaches the elements of the std::vector `{name}` through the host's pointer"
                fix = f"take `auto *p = {name}.data();` before the kernel, map `p[0:{name}.size()]` and use `p`"
            case "unmapped" if use:
                message = f"this kernel uses `{needed}` (line {use.location.span.line}), which is not all mapped"
                fix = f"map `{needed}`, here or in the directive that maps it"
            case "detached" if use and use.target:
                name = use.target.storage.name
                message = f"this kernel follows the host's pointer to `{name}` (line {use.location.span.line})"
                fix = f"map what it points at through that pointer, after `{doubt.storage.name}`; `offloom map` writes that"
            case "untranslated":
                message = f"the pointer `{name}` is not translated to the device's copy"
                fix = f"map the section `{needed}` on this kernel"
            case "beyond" if move:
                message = f"`{_text(move)}` runs past the end of `{name}`"
                fix = f"map `{needed}`"
            case "overlap" if move:
                message = f"`{_text(move)}` lies only in part within what is mapped of `{name}`"
                fix = f"map `{needed}` where it is first mapped"
            case "leak" if move and doubt.entered:
                kind, where = "unused-allocation", doubt.entered.location
                message = (
                    f"`{name}` is still on the device when it is freed, at {node.location.span}"
                )
                fix = f"add `#pragma omp target exit data map(release: {_text(move)})` after its last kernel"
            case _:
                return None
        return self._finding(kind, name, where, message, fix)

    def _of_hit(self, hit: Hit) -> Finding | None:
        origin = hit.piece.origin
        assert origin
        name = _name(origin.move) if origin.move else self._name_in(hit.node, hit.use.storage)
        part = self.sections.meet(hit.use.section, hit.piece.section)
        text = self._spelt(origin.node, origin.storage, part, otherwise=hit.node)
        read, there = hit.use.location.span, origin.node.location.span
        reader = "the host" if hit.side == "host" else "this kernel"
        where = hit.node.location if isinstance(hit.node, Kernel) else origin.node.location
        if (
            isinstance(origin.node, Kernel)
            and origin.storage in origin.node.copied
            and not origin.move
        ):
            if origin.storage.variable is None or is_counter(origin.node, origin.storage):
                return None
            message = f"{read} reads `{name}`, but the kernel at {there} changed only its own copy"
            fix = (
                "add a `reduction` clause for it"
                if is_scratch(origin.node, origin.storage)
                else f"add `map(tofrom: {name})` to that kernel"
            )
            where = origin.node.location
        elif origin.move and origin.side == "host":
            message = (
                f"{reader} reads `{text}` at {read}, but the mapping at {there} never sends it"
            )
            message = (
                message
                if hit.side == "device"
                else f"{read} reads `{text}` after device memory that was never set has overwritten it"
            )
            fix = f"map `{_text(origin.move)}` at {there} with `to` as well"
        elif origin.move:
            message = f"{read} reads `{text}`, but the mapping at {there} never brings back what kernels wrote"
            fix = f"map `{text}` at {there} with `from` as well"
        else:
            writer = "the host" if origin.side == "host" else "the kernel"
            direction = "to" if origin.side == "host" else "from"
            message = (
                f"{reader} reads `{text}` at {read}, but {writer} has since changed it, at {there}"
            )
            fix = f"add `#pragma omp target update {direction}({text})` after {there}"
            if origin.side == hit.side:
                message = f"a copy overwrites what {writer} wrote to `{text}` at {there}, before {read} reads it"
            if origin.side == "host" and hit.side == "host":
                where = self._overwriter(origin.node) or where
        return self._finding("stale-read", name, where, message, fix)

    def _overwriter(self, write: Node) -> Location | None:
        later = (
            e.node
            for e in self.audit.occurrences
            if e.goal == "host" and e.node.order > write.order
        )
        return min(later, key=lambda node: node.order, default=write).location

    # --- Waste ---

    def _waste(self, event: Event) -> Iterator[Finding]:
        move, occurrences = event.move, list(_agreed(self.audit, event))
        idle = self._idle(event)
        by_kind: dict[str, list[tuple[int | None, int | None]]] = defaultdict(list)
        for one in occurrences:
            if idle and (not one.waste or idle[0] == "unused-allocation"):
                by_kind[idle[0]].append((one.times, _times(one.times, idle[1] or one.size)))
            elif one.waste:
                by_kind[one.waste].append((one.times, _times(one.times, one.wasted)))
        if move.storage.variable and not move.storage.variable.type.is_aggregate:
            # A reduction's variable has nowhere better to live.
            by_kind.pop("repeated-allocation", None)
        for kind, amounts in by_kind.items():
            times, size = (_sum([amount[n] for amount in amounts]) for n in (0, 1))
            message, fix = self._advice(kind, event, bool(idle and idle[1]))
            yield self._finding(
                kind, _name(move), event.node.location, message, fix, times=times, bytes=size
            )  # type: ignore[arg-type]

    def _idle(self, event: Event) -> tuple[str, int | None] | None:
        """The kind of waste if nothing uses it, or with the bytes if nothing uses some of it."""
        storage, section = event.move.storage, event.move.section
        if (
            any(one.is_open or one.pinned for one in storage.concrete)
            and event.goal != "device"
            or section is None
        ):
            return None
        if (
            any(one.is_open for one in storage.concrete)
            and isinstance(event.node, Transfer)
            and event.node.pragma.body is None
        ):
            return None
        if event.goal is None:
            return None if event.move in self.audit.used else ("unused-allocation", None)
        if event not in self.audit.consumed:
            return "unused-transfer", None
        parts = self.audit.consumed[event]
        used = list(parts)
        hull = used[0]
        for part in used[1:]:
            hull = self.sections.hull(hull, part) if len(hull) == len(part) else section
        size, needed = self.sections.size(section, storage), self.sections.size(hull, storage)
        is_mostly_idle = (
            size is not None and needed is not None and 2 * needed <= size and size - needed >= 1024
        )
        return ("unused-transfer", (size or 0) - (needed or 0)) if is_mostly_idle else None

    def _advice(self, kind: str, event: Event, is_partial: bool) -> tuple[str, str]:
        name, text, goal = _name(event.move), _text(event.move), event.goal
        is_only_read = not any(
            storage.is_changed_by_kernel for storage in event.move.storage.concrete
        )
        is_update = isinstance(event.node, Transfer) and event.node.phase == "update"
        other = "from" if goal == "device" else "to"
        one_way = (
            "remove this update"
            if is_update
            else f"map `{text}` with `{other if event.move.kind == 'tofrom' else 'alloc' if goal == 'device' else 'release' if isinstance(event.node, Transfer) and event.node.pragma.body is None else 'alloc'}`"
        )
        match kind:
            case "duplicate-transfer":
                return (
                    f"`{name}` is sent to the {goal} again, with values that it already had",
                    "update only what has changed, when it has" if is_update else _HOIST,
                )
            case "round-trip":
                return f"`{name}` comes back to the {goal} unchanged", one_way if is_update or (
                    goal == "host" and is_only_read
                ) else _HOIST
            case "repeated-allocation":
                return f"device memory for `{name}` is allocated again", _HOIST
            case "unused-allocation":
                return (
                    f"no kernel uses `{name}` while it is on the device",
                    f"remove `{text}` from this directive",
                )
        if is_partial:
            return (
                f"most of `{text}` is copied to the {goal} and never read there",
                "copy only the section that is read; `offloom map` finds it",
            )
        return f"`{name}` is copied to the {goal} and never read there", one_way


def is_counter(kernel: Kernel, scalar: Storage) -> bool:
    """Such as that of an inner loop, which no one means the host to see."""
    starts = (
        n.body[0]
        for n in c.walk(kernel.pragma.body)
        if isinstance(n, c.Compound) and len(n.body) == 2 and isinstance(n.body[1], c.For)
    )
    return any(
        isinstance(node, c.Name) and node.variable is scalar.variable
        for start in starts
        if isinstance(start, c.Evaluate) and isinstance(start.expression, c.Assign)
        for node in [start.expression.target]
    ) and is_scratch(kernel, scalar)
