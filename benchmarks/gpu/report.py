"""The GPU benchmark's table, and its figures against their targets."""

import statistics
from dataclasses import dataclass, field

from benchmarks.gpu.contenders import PEERS, TIMED
from benchmarks.gpu.workloads import COPY, LAUNCHES, SUITE
from benchmarks.report import format_failures, format_seconds
from benchmarks.timing import Timing


@dataclass
class Row:
    workload: str
    style: str
    parameters: list[int]
    timings: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    bytes: int = 0
    """In the array arguments: what a streaming workload has to move."""
    totals: dict = field(default_factory=dict)
    """What `ol.profile` counted in one warm call."""

    def speed_up(self, peers=PEERS) -> float | None:
        """The fastest time among those of `peers` that ran, over offloom's."""
        times = [self.timings[peer].best for peer in peers if peer in self.timings]
        if times and "offloom" in self.timings:
            return min(times) / self.timings["offloom"].best
        return None

    @property
    def ratio(self) -> float | None:
        return self.speed_up()

    def bandwidth(self, contender: str) -> float:
        return self.bytes / self.timings[contender].best


_LINE = "{:19}{:7}" + "{:>9}" * 9
HEADING = "\n".join(
    [
        "Times are each contender's fastest call. Ratios are a peer's time over offloom's;",
        "* marks one that lacks a peer. The last two columns are offloom's.",
        "",
        _LINE.format("workload", "style", *TIMED, "vs CuPy", "vs best ", "launches", "1st call"),
    ]
)


def format_row(row: Row, absent: dict[str, str]) -> str:
    """`absent` holds the failures that have been explained already."""
    failures = {name: why[:400] for name, why in row.failures.items() if absent.get(name) != why}
    cells = dict.fromkeys(TIMED, "absent") | dict.fromkeys(failures.keys() & TIMED, "FAILED")
    cells |= {name: format_seconds(timing.best) for name, timing in row.timings.items()}
    cupy, best = (f"{r:.2f}x" if r else "-" for r in (row.speed_up(["CuPy"]), row.ratio))
    best += "*" if row.ratio and row.failures else " "
    ours = row.timings.get("offloom")
    details = row.totals.get("launches", "-"), format_seconds(ours.first) if ours else "-"
    line = _LINE.format(row.workload, row.style, *cells.values(), cupy, best, *details)
    return "\n".join([line, *format_failures(failures)])


def format_summary(rows: list[Row]) -> str:
    """Judge the targets on the whole suite, so that whatever did not run shows as a gap."""
    named = {row.workload: row for row in rows}
    suite = [named.get(w.name, Row(w.name, w.style, [])) for w in SUITE]
    same_source = [row for row in suite if row.style == "arrays"]
    streams = [row for row, workload in zip(suite, SUITE, strict=True) if workload.streams]
    lines = [
        _first_calls(suite),
        _mean("CuPy, loops as their NumPy equivalents included", suite, ["CuPy"]),
        _mean("CuPy on the same source", same_source, ["CuPy"], target=2),
        _mean("the best of the four peers", suite, PEERS, target=1),
        _bandwidth(named.get(COPY.name), streams),
        _launch(named.get(LAUNCHES.name)),
    ]
    return "\n".join(lines)


def _verdict(target: str, met: bool, gaps: int = 0) -> str:
    caveat = f" on what ran; INCOMPLETE, timings lacking: {gaps}" if gaps else ""
    return f"\n    target {target}: {'met' if met else 'MISSED'}{caveat}"


def _first_calls(rows: list[Row]) -> str:
    times = {c: [row.timings[c].first for row in rows if c in row.timings] for c in TIMED}
    medians = (
        f"{c} {format_seconds(statistics.median(t)) if t else '-'}" for c, t in times.items()
    )
    return f"Median first call, all compiling at once: {', '.join(medians)}"


def _mean(label: str, rows: list[Row], peers, target: float | None = None) -> str:
    ratios = {row.workload: ratio for row in rows if (ratio := row.speed_up(peers))}
    if not ratios:
        return f"Over {label}: NOT MEASURED"
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
    gaps = sum(name not in row.timings for row in rows for name in (*peers, "offloom"))
    return (
        f"Over {label}: geometric mean {mean:.2f}x in {len(ratios)} of {len(rows)} workloads, "
        f"lowest {ratios[worst]:.2f}x ({worst})"
    ) + (_verdict(f"{target}x", mean >= target, gaps) if target else "")


def _bandwidth(copy: Row | None, streams: list[Row]) -> str:
    ran = [row for row in streams if "offloom" in row.timings]
    if not (copy and copy.timings and ran):
        return "Share of copy bandwidth: NOT MEASURED"
    fastest = max(copy.timings, key=copy.bandwidth)
    shares = {row.workload: row.bandwidth("offloom") / copy.bandwidth(fastest) for row in ran}
    gaps = len(streams) - len(ran) + len(TIMED) - len(copy.timings)
    return (
        f"Copy bandwidth {copy.bandwidth(fastest) / 1e9:.0f} GB/s, read plus written ({fastest}); "
        f"offloom reaches {', '.join(f'{name} {share:.0%}' for name, share in shares.items())}"
    ) + _verdict("85% for each", min(shares.values()) >= 0.85, gaps)


def _launch(row: Row | None) -> str:
    if not (row and row.totals):
        return "A launch in a time loop: NOT MEASURED"
    launches, steps = row.totals["launches"], row.parameters[-1]
    if launches < steps:
        return f"A launch in a time loop: NOT MEASURED, as {steps} steps made {launches} launches"
    seconds = row.timings["offloom"].best / launches
    return (
        f"A launch in a time loop: {format_seconds(seconds)} ({launches} in {steps} steps)"
    ) + _verdict("4 µs", seconds <= 4e-6)
