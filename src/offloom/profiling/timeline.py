"""The operations of a run as spans in lanes, for the page and the trace.

Past a limit, the like operations of a stretch of time become one span, as long as they are
together. So the proportions stay true at any size.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from offloom.profiling.analysis import Analysis
from offloom.profiling.events import ALLOCATE, FETCH, LAUNCH, POINTER, RELEASE, SEND
from offloom.profiling.ledger import Ledger
from offloom.profiling.report import Finding
from offloom.profiling.texts import Site

ROWS = ("to device", "kernels", "from device", "memory")
_ROW_OF = {SEND: 0, LAUNCH: 1, FETCH: 2, ALLOCATE: 3, RELEASE: 3}
_VERBS = {SEND: "send", LAUNCH: "kernel", FETCH: "fetch", ALLOCATE: "allocate", RELEASE: "free"}
_FIRST_MERGED_SHIFT = 10


class Lane(NamedTuple):
    process: int
    """Its place among the ledgers."""
    device: int
    row: int
    thread: int


class Label(NamedTuple):
    title: str
    site: Site
    finding: Finding | None


class Span(NamedTuple):
    lane: Lane
    label: Label
    start: int
    """In nanoseconds since the first operation."""
    duration: int
    operations: int
    bytes: int


_Key = tuple[int, ...]
"""The stretch of time, and then kind, device, thread, site, name, is a pointer, and verdict."""


def spans(analysis: Analysis, most: int) -> Iterator[Span]:
    """In the order of time, for each process. Those of a lane do not overlap."""
    origin = min((ledger.span[0] for ledger in analysis.ledgers if ledger.span[0]), default=0)
    for process, ledger in enumerate(analysis.ledgers):
        merged = _merged(ledger, most // len(analysis.ledgers) + 1)
        labels: dict[_Key, tuple[Lane, Label]] = {}
        ends: dict[Lane, int] = {}
        for key, (first, duration, count, size) in sorted(merged.items(), key=lambda one: one[1]):
            if key[1:] not in labels:
                labels[key[1:]] = _described(analysis, process, *key[1:])
            lane, label = labels[key[1:]]
            start = max(first - origin, ends.get(lane, 0))
            ends[lane] = start + duration
            yield Span(lane, label, start, duration, count, size)


def _merged(ledger: Ledger, most: int) -> dict[_Key, list[int]]:
    """For each key: the first start, and the sums of durations, operations and bytes."""
    merged: dict[_Key, list[int]] = {}
    shift = 0
    for (event, _), verdict in zip(ledger.stream, ledger.verdicts, strict=False):
        _, kind, flags, _, device, site, name, _, thread, start, duration, _, _, _, size, _ = event
        if kind > LAUNCH:
            continue
        key = (start >> shift, kind, device, thread, site, name, flags & POINTER, verdict)
        if sums := merged.get(key):
            sums[1] += duration
            sums[2] += 1
            sums[3] += size
            continue
        merged[key] = [start, duration, 1, size]
        while len(merged) > most:
            coarser = max(shift + 2, _FIRST_MERGED_SHIFT)
            merged, shift = _coarsened(merged, coarser - shift), coarser
            if start >> shift == 0:  # There are more different operations than the limit.
                most *= 2
    return merged


def _coarsened(merged: dict[_Key, list[int]], bits: int) -> dict[_Key, list[int]]:
    coarse: dict[_Key, list[int]] = {}
    for key, own in merged.items():
        sums = coarse.setdefault((key[0] >> bits, *key[1:]), own)
        if sums is not own:
            sums[1:] = (sums[1] + own[1], sums[2] + own[2], sums[3] + own[3])
    return coarse


def _described(analysis: Analysis, process: int, *key: int) -> tuple[Lane, Label]:
    kind, device, thread, site_number, name, is_pointer, verdict = key
    ledger = analysis.ledgers[process]
    site = analysis.site(ledger, site_number)
    subject = ledger.variable(name).item if name else ""
    if kind == LAUNCH:
        subject = f"at {site}"
    elif is_pointer:
        subject = f"a pointer in {subject}" if subject else "a pointer"
    title = f"{_VERBS[kind]} {subject}".strip()
    label = Label(title, site, analysis.findings.get((ledger, verdict)))
    return Lane(process, device, _ROW_OF[kind], thread), label
