"""The report of wrong and wasteful data movement. What is not known is left out of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

SCHEMA = 1
Kind: TypeAlias = Literal[
    "stale-read",
    "unmapped-access",
    "duplicate-transfer",
    "round-trip",
    "unused-transfer",
    "repeated-allocation",
    "unused-allocation",
]
FAULTS = ("stale-read", "unmapped-access")


class Finding(NamedTuple):
    kind: Kind
    variable: str
    file: str
    line: int
    message: str
    fix: str
    times: int | None = None
    """How often it happens and could be avoided."""
    bytes: int | None = None
    seconds: float | None = None

    @property
    def is_fault(self) -> bool:
        return self.kind in FAULTS

    def to_dict(self) -> dict[str, Any]:
        fields = {"count" if name == "times" else name: v for name, v in self._asdict().items()}
        return {name: value for name, value in fields.items() if value is not None}


class Timing(NamedTuple):
    seconds: float
    """Of the run, without the profiler's share."""
    saved: float

    @property
    def speedup(self) -> float:
        return self.seconds / (self.seconds - self.saved)


class Report(NamedTuple):
    findings: Sequence[Finding]
    totals: Mapping[str, Any]
    timing: Timing | None = None
    """Only a run has this, and what follows."""
    minor: Sequence[Finding] = ()
    """The traffic of scalars that kernels give back, which no mapping avoids."""
    notes: Sequence[str] = ()

    def ranked(self) -> list[Finding]:
        return _ranked(self.findings)

    def to_dict(self) -> dict[str, Any]:
        findings = [finding.to_dict() for finding in self.ranked()]
        data = {"schema": SCHEMA, "totals": dict(self.totals), "findings": findings}
        if self.timing:
            data |= {
                "predicted_speedup": self.timing.speedup,
                "seconds": self.timing.seconds,
                "predicted_seconds_saved": self.timing.saved,
                "minor": [finding.to_dict() for finding in _ranked(self.minor)],
                "notes": list(self.notes),
            }
        return data

    def summary(self) -> str:
        counts = Counter(finding.is_fault for finding in self.findings)
        return f"{counted(counts[True], 'fault')}, {counted(counts[False], 'case')} of waste"

    def lines(self) -> Iterator[str]:
        for finding in self.ranked():
            amounts = [
                counted(n, unit)
                for n, unit in ((finding.times, "time"), (finding.bytes, "byte"))
                if n
            ]
            extra = f" ({', '.join(amounts)})" if amounts and not finding.is_fault else ""
            yield f"{finding.file}:{finding.line}: {finding.kind}: {finding.message}{extra}"
            yield f"    fix: {finding.fix}"
        yield self.summary()


def _ranked(findings: Sequence[Finding]) -> list[Finding]:
    """Faults first, then the most time, and then the most bytes."""
    return sorted(
        findings,
        key=lambda f: (not f.is_fault, -(f.seconds or 0), -(f.bytes or 0), f.file, f.line, f[:2]),
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
