"""A run as one HTML page that needs nothing else.

All that comes from the program reaches the page as JSON, and its script inserts that as text.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Iterable
from importlib import resources
from string import Template
from typing import Any

from offloom.profiling.analysis import Analysis
from offloom.profiling.report import Finding
from offloom.profiling.table import conclusion
from offloom.profiling.texts import Site, look_up, source_lines
from offloom.profiling.timeline import ROWS, Label, spans

MOST_SPANS = 50_000


def page(analysis: Analysis, title: str) -> bytes:
    files = resources.files(__name__)
    template, style, script = (
        files.joinpath(f"page.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
    )
    data = json.dumps(_data(analysis, title), separators=(",", ":")).replace("<", "\\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = Template(template).substitute(style=style, script=script, digest=digest, data=data)
    return text.encode()


def _data(analysis: Analysis, title: str) -> dict[str, Any]:
    ranks: dict[Finding | None, int] = {
        finding: rank for rank, finding in enumerate(analysis.report.ranked())
    }
    labels: dict[Label, int] = {}
    lanes: dict[tuple[int, int, int], list[int]] = {}
    for lane, label, *numbers in spans(analysis, MOST_SPANS):
        lanes.setdefault(lane[:3], []).extend((labels.setdefault(label, len(labels)), *numbers))
    devices = {lane[:2] for lane in lanes}

    def lane_title(process: int, device: int, row: int) -> str:
        owners = [
            *[analysis.ledgers[process].stream.title] * (len({one[0] for one in devices}) > 1),
            *[f"device {device}"] * (len({one[1] for one in devices}) > 1),
        ]
        return ", ".join([*owners, ROWS[row]])

    return {
        "title": title,
        "conclusion": conclusion(analysis.report),
        "report": analysis.report.to_dict(),
        "labels": [
            {"title": text, "file": site.file, "line": site.line, "finding": ranks.get(finding)}
            for text, site, finding in labels
        ],
        "lanes": [
            {"title": lane_title(*lane), "row": lane[2], "spans": numbers}
            for lane, numbers in sorted(lanes.items())
        ],
        "sources": _sources(label.site for label in labels),
    }


def _sources(sites: Iterable[Site]) -> list[tuple[str, list[str]]]:
    """Clang names a file as its command line did, and only the binary knows from which folder."""
    by_file = {site.file: site for site in sites if site.line}
    found = look_up(site for site in by_file.values() if not os.path.isabs(site.file))
    sources = []
    for name, site in sorted(by_file.items()):
        known = found.get(site, site).file
        is_same = os.path.basename(known) == os.path.basename(name)
        places = [*[known] * is_same, name, os.path.join(os.path.dirname(site.binary), name)]
        sources.append((name, next(filter(None, map(source_lines, places)), [])))
    return sources
