"""Audit each family, and gather one report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from offloom.ir import make
from offloom.mapping.checking.audit import Audit, Occurrence, is_skippable, product, total
from offloom.mapping.checking.faults import Faults
from offloom.mapping.checking.waste import waste_of
from offloom.mapping.families import Model, cycles_around
from offloom.mapping.moves import written
from offloom.mapping.naming.spelling import Speller
from offloom.mapping.trace import Kernel
from offloom.profiling.report import Finding, Report

_TOTALS = {"device": "to_device", "host": "from_device", None: "allocations"}


def report_on(model: Model) -> Report:
    speller = Speller(model)
    merged: dict[object, Finding] = {}
    occurrences: dict[str, list[Occurrence]] = {name: [] for name in _TOTALS.values()}
    for family in model.families:
        audit = Audit(family, written(family))
        audit.run()
        for new in _findings(audit, speller):
            key = (new.kind, new.variable, new.file, new.line, new.is_fault or new.message)
            merged[key] = _together(merged[key], new) if key in merged else new
        for event in audit.occurrences:
            occurrences[_TOTALS[event.goal]] += audit.agreed(event)
    totals: dict[str, Any] = {name: _amounts(own) for name, own in occurrences.items()}
    kernels = (kernel for instances in model.kernels.values() for kernel in instances)
    totals["launches"] = total(_launches(kernel, model) for kernel in kernels)
    return Report(list(merged.values()), _known(totals))


def _findings(audit: Audit, speller: Speller) -> Iterator[Finding]:
    faults = list(Faults(audit, speller).all())
    yield from faults
    # Until a fault is mended, what looks like waste may be its effect.
    is_unsure = any(storage.pinned and storage.is_open for storage in audit.family.members) or any(
        doubt.kind == "unproved" for doubt in audit.verdict.doubts
    )
    if not (is_unsure or any(finding.is_fault for finding in faults)):
        for event in audit.occurrences:
            yield from waste_of(audit, event)


def _together(old: Finding, new: Finding) -> Finding:
    """One line may run in many calls."""
    return old._replace(times=total([old.times, new.times]), bytes=total([old.bytes, new.bytes]))


def _known(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _amounts(occurrences: list[Occurrence]) -> dict[str, int] | None:
    count = total(one.times for one in occurrences)
    size = total(product(one.times, one.size) for one in occurrences)
    return None if count is None else _known({"count": count, "bytes": size})


def _launches(kernel: Kernel, model: Model) -> int | None:
    if is_skippable(kernel) or kernel.device.condition != make.TRUE:
        return None
    loops = cycles_around(kernel)
    return product(*(None if c.trips is None else model.numbers.value(c.trips) for c in loops))
