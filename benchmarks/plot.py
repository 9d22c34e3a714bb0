"""Draw docs/speed.svg from the ratios in docs/benchmarks.md that a comment labels."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def headlines() -> dict[str, str]:
    found = re.findall(r"\*\*([\d.]+)x\*\* <!-- (.*?) -->", (DOCS / "benchmarks.md").read_text())
    return {label: ratio for ratio, label in sorted(found, key=lambda own: float(own[0]))}


def main() -> None:
    ratios = headlines()
    figure = Figure((8, 0.9 + 0.3 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), list(map(float, ratios.values())), color="#3572a5")
    axes.bar_label(bars, [f"{ratio}x" for ratio in ratios.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("offloom's speed over the peer's, on two cores")
    axes.margins(x=0.08, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
