"""A run's report as text, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from offloom.profiling.report import Finding, Report, counted

MOST_ROWS = 25

_TOTALS = {"to_device": "to device", "from_device": "from device", "allocations": "allocations"}
_HEADINGS = ("time", "count", "bytes", "kind", "variable", "place")
_NUMBERS = 3


def table(report: Report) -> str:
    # Names come from the program, and must not be able to steer the terminal.
    return "\n".join(
        "".join(c if c.isprintable() else "?" for c in line) for line in _lines(report)
    )


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.0009995 else f"{seconds * 1e6:.3g} us"


def conclusion(report: Report) -> str:
    timing = report.timing
    if not timing or not timing.saved:
        return f"{report.summary()}."
    return (
        f"{report.summary()}. Without it the run would take about {duration(timing.saved)} less, "
        f"of {duration(timing.seconds)}: a speed-up of {timing.speedup:.2f}x."
    )


def _lines(report: Report) -> Iterator[str]:
    for name, label in _TOTALS.items():
        yield "{:<12}{count:>10,}{bytes:>18,} bytes".format(label, **report.totals[name])
    yield f"{'launches':<12}{report.totals['launches']:>10,}"
    yield ""
    if report.findings:
        yield from _rows(report.ranked())
        yield ""
    yield conclusion(report)
    if report.minor:
        names = ", ".join(sorted({finding.variable for finding in report.minor})[:MOST_ROWS])
        time = duration(sum(finding.seconds or 0 for finding in report.minor))
        yield f"Not counted: {time} for small values around each kernel ({names})."
    yield from (f"note: {note}" for note in report.notes)


def _rows(findings: list[Finding]) -> Iterator[str]:
    shown = findings[:MOST_ROWS]
    rows = [_HEADINGS, *map(_cells, shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    indent = " " * (widths[0] + 2)
    for row, finding in zip(rows, [None, *shown], strict=True):
        cells = (
            cell.rjust(width) if column < _NUMBERS else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()
        if finding:
            yield f"{indent}{finding.message}"
            yield f"{indent}fix: {finding.fix}"
    if rest := findings[MOST_ROWS:]:
        time = duration(sum(finding.seconds or 0 for finding in rest))
        yield f"and {counted(len(rest), 'smaller finding')}, {time} in all, which the JSON lists"


def _cells(finding: Finding) -> tuple[str, ...]:
    time = "fault" if finding.is_fault else duration(finding.seconds or 0)
    place = f"{finding.file}:{finding.line}" if finding.line else finding.file
    amounts = (f"{number or 0:,}" for number in (finding.times, finding.bytes))
    return (time, *amounts, finding.kind, finding.variable, place)
