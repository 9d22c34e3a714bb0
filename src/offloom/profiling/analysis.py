"""From the ledgers of all processes to one report."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from offloom.profiling import reasons
from offloom.profiling.events import ALLOCATE, FETCH, LAUNCH, SEND, Stream
from offloom.profiling.ledger import SCALAR_BYTES, Ledger, Waste
from offloom.profiling.reasons import Reason
from offloom.profiling.report import FAULTS, Finding, Kind, Report, Timing
from offloom.profiling.texts import (
    PYTHON,
    Site,
    Variable,
    is_array,
    look_up,
    read_site,
    source_lines,
)

_TOTALS = {"to_device": SEND, "from_device": FETCH, "allocations": ALLOCATE}
_FETCHES = (reasons.FETCHED_AGAIN, reasons.MOSTLY_FETCHED_AGAIN, reasons.RETURNED, reasons.UNSET)
_PARTIAL = (reasons.MOSTLY_SENT_AGAIN, reasons.MOSTLY_FETCHED_AGAIN, reasons.MOSTLY_SENT_BACK)
_SMALL_OBJECT = 256
_MOST_SAVED = 0.999

WITHOUT_LINES = (
    "Some of the program has no debugging information. Compile it with -g, which does not slow "
    "it, and findings get their variables, files and lines."
)
CUT_SHORT = "Recording stopped early, for lack of room in TMPDIR. The rest of the run is missing."


class _Key(NamedTuple):
    kind: Kind
    variable: str
    file: str
    line: int
    is_minor: bool


class _Part(NamedTuple):
    waste: Waste
    reason: Reason
    site: Site
    variable: Variable
    other: Site | None
    ledger: Ledger


class Analysis:
    def __init__(self, streams: Sequence[Stream], nanoseconds: int, notes: Sequence[str] = ()):
        """`nanoseconds` is how long the run took, with the probe's own work."""
        self.ledgers = [Ledger(stream) for stream in streams]
        self._sites: dict[str, Site] = {}
        self._locate()
        parts = defaultdict(list)
        for ledger in self.ledgers:
            for (reason, number, name), waste in ledger.wastes.items():
                site = self.site(ledger, number)
                variable = self._variable(ledger, name, site, reason)
                other = self.site(ledger, waste.other_site) if waste.other_site else None
                is_minor = _is_minor(ledger, name, waste) and reason.kind not in FAULTS
                is_minor |= reason is reasons.ALLOCATED_AGAIN and _is_temporary(ledger, name, waste)
                key = _Key(reason.kind, variable.name, site.file, site.line, is_minor)
                parts[key].append(_Part(waste, reason, site, variable, other, ledger))
        found = {key: _finding(key, own) for key, own in parts.items()}
        self.findings = {
            (part.ledger, part.waste.number): found[key]
            for key, own in parts.items()
            for part in own
            if not key.is_minor
        }
        """By the number that a ledger has given a waste."""
        counted = [part for key, own in parts.items() if not key.is_minor for part in own]
        self.report = Report(
            [finding for key, finding in found.items() if not key.is_minor],
            self._totals(),
            self._timing(counted, nanoseconds),
            [finding for key, finding in found.items() if key.is_minor],
            [*notes, *self._notes()],
        )

    @property
    def is_empty(self) -> bool:
        kinds = (*_TOTALS.values(), LAUNCH)
        return not any(ledger.counts[kind] for ledger in self.ledgers for kind in kinds)

    def site(self, ledger: Ledger, number: int) -> Site:
        return self._sites.get(ledger.texts[number]) or Site()

    def _locate(self) -> None:
        texts = {text for ledger in self.ledgers for text in ledger.texts.values() if "\n" in text}
        sites = {text: read_site(text) for text in texts}
        found = look_up(site for site in sites.values() if not site.line)
        self._sites = {text: found.get(site, site) for text, site in sites.items()}

    def _variable(self, ledger: Ledger, name: int, site: Site, reason: Reason) -> Variable:
        if name > 0:
            return ledger.variable(name)
        text = _name_in_call(site, reason)
        return Variable(text or f"unnamed ({-name:,} bytes)", text or "ARRAY[0:COUNT]", "")

    def _totals(self) -> dict[str, Any]:
        sized = {
            name: {
                "count": sum(ledger.counts[kind] for ledger in self.ledgers),
                "bytes": sum(ledger.bytes[kind] for ledger in self.ledgers),
            }
            for name, kind in _TOTALS.items()
        }
        return {**sized, "launches": sum(ledger.counts[LAUNCH] for ledger in self.ledgers)}

    def _timing(self, parts: Sequence[_Part], nanoseconds: int) -> Timing:
        """What threads or processes do side by side shortens the run only once."""
        together = _overlap([ledger.span for ledger in self.ledgers])
        own = sum(one.stream.header.own_nanoseconds / one.overlap for one in self.ledgers)
        saved = sum(part.waste.nanoseconds / part.ledger.overlap for part in parts)
        length = max(nanoseconds - own / together, 1)
        return Timing(length / 1e9, min(saved / together, length * _MOST_SAVED) / 1e9)

    def _notes(self) -> list[str]:
        notes = {
            WITHOUT_LINES: any(not site.line for site in self._sites.values()),
            CUT_SHORT: any(ledger.stream.header.is_cut_short for ledger in self.ledgers),
        }
        return [note for note, applies in notes.items() if applies]


def _is_minor(ledger: Ledger, name: int, waste: Waste) -> bool:
    """A sum or a flag must be set and read around each kernel, however it is mapped."""
    if waste.largest > SCALAR_BYTES:
        return False
    if name < 0:
        return name in ledger.fetched_scalars
    fetched = (ledger.variable(other) for other in ledger.fetched_scalars if other > 0)
    return any(one.declaration == ledger.variable(name).declaration for one in fetched)


def _is_temporary(ledger: Ledger, name: int, waste: Waste) -> bool:
    """A small object that is new in each call, such as a lambda, cannot be mapped once."""
    if name < 0 or not SCALAR_BYTES < waste.largest <= _SMALL_OBJECT:
        return False
    kinds = {reason.kind for reason, _, other in ledger.wastes if other == name}
    return kinds == {"repeated-allocation"} and not is_array(ledger.variable(name))


def _finding(key: _Key, parts: Sequence[_Part]) -> Finding:
    # The fix for data that sometimes changes is right when it does not, too.
    chosen = max(parts, key=lambda part: (part.reason in _PARTIAL, part.waste.count))
    _, reason, site, variable, other, _ = chosen
    where = ""
    if other and other[:2] != site[:2]:
        where = f" at line {other.line}" if other.file == site.file else f" at {other}"
    words = {"name": variable.name, "item": variable.item, "other": where, "device": site.address}
    fix = reason.python_fix if site.binary == PYTHON else reason.fix
    if not site.is_directive:
        fix = reason.routine_fix
    return Finding(
        *key[:4],
        reason.message.format_map(words),
        fix.format_map(words),
        sum(part.waste.count for part in parts),
        sum(part.waste.bytes for part in parts),
        round(sum(part.waste.nanoseconds for part in parts)) / 1e9,
    )


def _name_in_call(site: Site, reason: Reason) -> str | None:
    """OpenMP's routines are given no names, but their source line has them."""
    line = "".join(source_lines(site.file)[site.line - 1 : site.line])
    operand = r"\s*(?:\([^()]*\))?\s*&?([\w.>-]+)[^,]*,"
    if found := re.search(rf"omp_target_memcpy\w*\s*\({operand}{operand}", line):
        return found[1 if reason in _FETCHES else 2]
    found = re.search(r"([\w.>-]+)\s*=[^=]*omp_target_alloc", line)
    return found[1] if found else None


def _overlap(spans: Sequence[tuple[int, int]]) -> float:
    covered = horizon = 0
    for start, stop in sorted(spans):
        covered += max(stop - max(start, horizon), 0)
        horizon = max(horizon, stop)
    return sum(stop - start for start, stop in spans) / covered if covered else 1.0
