"""A run in the Trace Event format, which Perfetto and Chrome open."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from offloom.profiling.analysis import Analysis
from offloom.profiling.timeline import ROWS, Lane, spans

MOST_SPANS = 200_000


def trace(analysis: Analysis) -> bytes:
    events = ",\n".join(map(json.dumps, _events(analysis)))
    return f'{{"displayTimeUnit": "ns", "traceEvents": [\n{events}\n]}}\n'.encode()


def _events(analysis: Analysis) -> Iterator[dict[str, Any]]:
    for process, ledger in enumerate(analysis.ledgers, 1):
        yield _naming("process_name", process, 0, ledger.stream.title)
    tracks: dict[Lane, int] = {}
    for lane, label, start, duration, operations, size in spans(analysis, MOST_SPANS):
        if lane not in tracks:
            tracks[lane] = len(analysis.ledgers) + len(tracks) + 1
            title = f"device {lane.device}: {ROWS[lane.row]} (thread {lane.thread})"
            yield _naming("thread_name", lane.process + 1, tracks[lane], title)
        details = {"place": str(label.site), "count": operations, "bytes": size}
        event = {"name": label.title, "cat": ROWS[lane.row], "args": details}
        if finding := label.finding:
            details |= {"waste": finding.kind, "fix": finding.fix}
            event |= {"name": f"{finding.kind}: {label.title}", "cname": "terrible"}
        place = {"pid": lane.process + 1, "tid": tracks[lane]}
        yield event | place | {"ph": "X", "ts": start / 1000, "dur": duration / 1000}


def _naming(what: str, process: int, track: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": what, "pid": process, "tid": track, "args": {"name": name}}
