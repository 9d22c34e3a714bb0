"""Put the copies and allocations that could be avoided into words, each with its fix."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from offloom.mapping.checking.audit import Audit, Event, product, total
from offloom.mapping.checking.phrases import finding, name_of, text_of
from offloom.mapping.trace import Transfer
from offloom.profiling.report import Finding, Kind

_HOIST = "keep it on the device with `target data` around the kernels, and update what changes"
_LEAST_IDLE = 1024
"""In bytes. Less than that, or than half of a copy, may go unread without remark."""


def waste_of(audit: Audit, event: Event) -> Iterator[Finding]:
    idle, part = _idle(audit, event)
    amounts: dict[Kind, list[tuple[int | None, int | None]]] = defaultdict(list)
    occurrences = list(audit.agreed(event))
    for one in occurrences:
        if idle and (not one.waste or idle == "unused-allocation"):
            amounts[idle].append((one.times, product(one.times, part or one.size)))
        elif one.waste:
            amounts[one.waste].append((one.times, product(one.times, one.wasted)))
    variable = event.move.storage.variable
    if variable and not variable.type.is_aggregate:
        # A reduction's variable has nowhere better to live.
        amounts.pop("repeated-allocation", None)
    for kind, own in amounts.items():
        is_always = len(own) == len(occurrences) and all(
            o.wasted in (None, o.size) or idle for o in occurrences
        )
        words = _words(kind, event, part, is_always)
        found = finding(kind, name_of(event.move), event.node.location, *words)
        yield found._replace(times=total(n for n, _ in own), bytes=total(size for _, size in own))


def _is_standalone(event: Event) -> bool:
    return isinstance(event.node, Transfer) and event.node.pragma.body is None


def _idle(audit: Audit, event: Event) -> tuple[Kind | None, int | None]:
    """The kind of waste if nothing uses it, and the bytes if that is so of only some of it."""
    storage, section, sections = event.move.storage, event.move.section, audit.sections
    is_unseen = any(one.is_open or one.pinned for one in storage.concrete)
    if section is None or (is_unseen and (event.goal != "device" or _is_standalone(event))):
        return None, None
    if event.goal is None:
        return None if event.move in audit.used else "unused-allocation", None
    if not (parts := audit.consumed.get(event)):
        return "unused-transfer", None
    if any(len(part) != len(section) for part in parts):
        return None, None
    size, needed = (sections.size(one, storage) for one in (section, reduce(sections.hull, parts)))
    if size is None or needed is None or size - needed < max(needed, _LEAST_IDLE):
        return None, None
    return "unused-transfer", size - needed


def _words(kind: Kind, event: Event, part: int | None, is_always: bool) -> tuple[str, str]:
    name, text, goal = name_of(event.move), text_of(event.move), event.goal
    is_update = isinstance(event.node, Transfer) and event.node.phase == "update"
    lighter = "release" if goal == "host" and _is_standalone(event) else "alloc"
    if event.move.kind == "tofrom":
        lighter = "from" if goal == "device" else "to"
    drop = "remove this update" if is_update else f"map `{text}` with `{lighter}`"
    if is_update and not is_always:
        drop = "update only what has changed, and only when it has"
    match kind:
        case "duplicate-transfer":
            fix = drop if is_update else _HOIST
            return f"`{name}` is sent to the {goal} again, with values that it already had", fix
        case "round-trip":
            is_input = not any(one.is_changed_by_kernel for one in event.move.storage.concrete)
            fix = drop if is_update or (goal == "host" and is_input) else _HOIST
            return f"`{name}` comes back to the {goal} unchanged", fix
        case "repeated-allocation":
            return f"device memory for `{name}` is allocated again", _HOIST
        case "unused-allocation":
            return f"no kernel uses `{name}` while it is mapped", f"remove `{text}` from here"
    if part:
        fix = "copy only the section that is read"
        return f"most of `{text}` is copied to the {goal} and never read there", fix
    return f"`{name}` is copied to the {goal} and never read there", drop
