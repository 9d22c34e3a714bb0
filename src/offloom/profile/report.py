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

    @property
    def is_fault(self) -> bool:
        return self.kind in FAULTS

    def to_dict(self) -> dict[str, Any]:
        fields = {"count" if name == "times" else name: v for name, v in self._asdict().items()}
        return {name: value for name, value in fields.items() if value is not None}


class Report(NamedTuple):
    findings: Sequence[Finding]
    totals: Mapping[str, Any]

    def ranked(self) -> list[Finding]:
        """Faults first, and then the most bytes."""
        return sorted(
            self.findings,
            key=lambda f: (not f.is_fault, -(f.bytes or 0), f.file, f.line, f.kind, f.variable),
        )

    def to_dict(self) -> dict[str, Any]:
        findings = [finding.to_dict() for finding in self.ranked()]
        return {"schema": SCHEMA, "totals": dict(self.totals), "findings": findings}

    def lines(self) -> Iterator[str]:
        for finding in self.ranked():
            amounts = [
                _counted(n, unit)
                for n, unit in ((finding.times, "time"), (finding.bytes, "byte"))
                if n
            ]
            extra = f" ({', '.join(amounts)})" if amounts and not finding.is_fault else ""
            yield f"{finding.file}:{finding.line}: {finding.kind}: {finding.message}{extra}"
            yield f"    fix: {finding.fix}"
        counts = Counter(finding.is_fault for finding in self.findings)
        yield f"{_counted(counts[True], 'fault')}, {_counted(counts[False], 'case')} of waste"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
