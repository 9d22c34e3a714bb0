"""The suite's results, as a table and as JSON."""

import json
import platform
import statistics
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.timing import Timing


@dataclass
class Row:
    """One workload at one size."""

    workload: str
    style: str
    size: str
    parameters: list[int]
    program: str | None = None
    """What it is a phrasing of, in the plain set."""
    timings: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    peers_reused: bool = False

    @property
    def peers(self) -> dict[str, Timing]:
        return {name: timing for name, timing in self.timings.items() if name in PEERS}

    @property
    def ratio(self) -> float | None:
        """The best peer's time over offloom's. Without every peer there is no fair ratio."""
        if self.failures or not self.peers:
            return None
        return min(timing.best for timing in self.peers.values()) / self.timings["offloom"].best


def describe_machine(threads: int, packages: tuple = ("numpy", "numba", "offloom")) -> dict:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "processor": next(models, platform.machine()),
        "threads": threads,
        "python": platform.python_version(),
        **{package: version(package) for package in packages},
    }


def format_machine(machine: dict) -> str:
    return ", ".join(f"{key} {value}" for key, value in machine.items())


def format_seconds(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


_LINE = "{:25}{:7}{:6}{:>9}{:>9}{:>9}{:>9}{:>9}{:>9}{:>10}{:>9}"
HEADING = "\n".join(
    [
        "Times are each contender's fastest call; the ratio is the best peer's over offloom's.",
        "Numba runs without fastmath, which changes answers; compile time is its faster form's.",
        "",
        _LINE.format("", "", "", "", "Numba", "Numba", "", "", "", "compile", "compile"),
        _LINE.format(
            *("workload", "style", "size", "NumPy", "serial", "parallel", "JAX", "offloom"),
            *("ratio ", "Numba", "offloom"),
        ),
    ]
)


def _format_timing(row: Row, contender: str) -> str:
    if (timing := row.timings.get(contender)) is None:
        return "FAILED" if contender in row.failures else "-"
    return ("~" if timing.disturbed else "") + format_seconds(timing.best)


def format_row(row: Row, compiled_here: bool) -> str:
    timings = row.timings
    times = [_format_timing(row, c) for c in CONTENDERS]
    ratio = f"{row.ratio:.2f}x{'*' if row.peers_reused else ' '}" if row.ratio else ""
    compilations = ["", ""]
    if compiled_here and not row.failures:
        forms = (timing for name, timing in timings.items() if name.startswith("Numba"))
        numba = min(forms, key=lambda timing: timing.best, default=None)
        compilations = [f"{t.compilation:.2f} s" if t else "" for t in (numba, timings["offloom"])]
    lines = [_LINE.format(row.workload, row.style, row.size, *times, ratio, *compilations).rstrip()]
    return "\n".join(lines + format_failures(row.failures))


def format_failures(failures: dict[str, str]) -> list[str]:
    reasons = (f"{contender}: {failure}" for contender, failure in failures.items())
    return [f"    {line}" for reason in reasons for line in reason.splitlines()[:10]]


def format_summary(rows: list[Row]) -> str:
    rated = [row for row in rows if row.ratio]
    groups: dict[str, list[Row]] = {}
    for aspect in ("program", "size", "style"):
        for row in rated:
            if label := getattr(row, aspect):
                groups.setdefault(label, []).append(row)
    if rated:
        groups["all"] = rated
    lines = []
    for label, group in groups.items():
        mean = statistics.geometric_mean(row.ratio for row in group)
        worst = min(group, key=lambda row: row.ratio)
        lines.append(
            f"{label:14}{len(group):3} cases: geometric mean {mean:.2f}x, "
            f"minimum {worst.ratio:.2f}x ({worst.workload}, {worst.size})"
        )
    if failed := sum(bool(row.failures) for row in rows):
        lines.append(f"{failed} of {len(rows)} cases FAILED and are in no figure above.")
    if any(timing.disturbed for row in rows for timing in row.timings.values()):
        lines.append("~ Threads had to queue for a core: measure again on an idle machine.")
    if any(row.peers_reused for row in rows):
        lines.append("* The peers' times are REUSED from an earlier run: for tuning, not quoting.")
    return "\n".join(lines)


def save(path: Path, machine: dict, rows: list[Row]) -> None:
    records = [{**asdict(row), "ratio": row.ratio} for row in rows]
    path.write_text(json.dumps({"machine": machine, "rows": records}, indent=1) + "\n")


def load_peer_timings(path: Path, machine: dict) -> dict[tuple, dict[str, Timing]]:
    """Read what `save` wrote, keyed by workload name and size parameters."""
    saved = json.loads(path.read_text())
    for key in sorted(machine.keys() - {"python", "offloom"}):
        if saved["machine"].get(key) != machine[key]:
            raise ValueError(f"it was measured with {key} {saved['machine'].get(key)}")
    return {
        (row["workload"], *row["parameters"]): {
            name: Timing(**timing) for name, timing in row["timings"].items() if name in PEERS
        }
        for row in saved["rows"]
    }
