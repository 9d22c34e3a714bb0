"""What the solvers share as programs: options, refusals, progress and output files."""

import argparse
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

import offloom as ol
from examples.files import Refused, positive, replace
from offloom import mpi

_MOST_STEPS = 10**8


def finite(text: str) -> float:
    if not abs(value := float(text)) < 1e30:
        raise argparse.ArgumentTypeError(f"must lie between -1e30 and 1e30, not {text}")
    return value


def options(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m examples.{name}", description=description)
    parser.add_argument("--device", help="cpu, cuda or opencl")
    parser.add_argument("-o", "--output", type=Path, default=Path(name), help="the files' stem")
    parser.add_argument("--time", type=positive(float), help="how long to simulate")
    parser.add_argument("--dt", type=positive(float), help="the time step (default: a stable one)")
    return parser


def run(parser: argparse.ArgumentParser, simulate: Callable[[argparse.Namespace], None]) -> None:
    given = parser.parse_args()
    try:
        if not mpi.allgather(os.access(given.output.parent, os.W_OK))[0]:
            raise Refused(f"cannot write to the folder {given.output.parent}")
        with ol.use(given.device) if given.device else contextlib.nullcontext():
            simulate(given)
    except Refused as refusal:
        parser.exit(2, f"{parser.prog}: {refusal}\n" if mpi.rank == 0 else None)
    except (ol.DeviceError, MemoryError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


def time_steps(duration: float, dt: float | None, limit: float) -> tuple[int, float]:
    """Their number and their length, which is at most `dt`."""
    if dt is not None and dt > limit:
        raise Refused(f"the time step {dt:g} is unstable; the limit here is {limit:.3g}")
    if not duration < _MOST_STEPS * (dt or limit):
        raise Refused(f"that would take over {_MOST_STEPS:,} time steps")
    steps = max(-int(-duration / (dt or 0.9 * limit) * (1 - 1e-12) // 1), 1)
    return steps, duration / steps


def say(text: str) -> None:
    if mpi.rank == 0:
        print(text, flush=True)


def batches(steps: int, count: int = 20) -> Iterator[range]:
    """Of the steps, with a progress bar on a terminal and a line for each otherwise."""
    console, start = Console(stderr=True), time.perf_counter()
    size = -(-steps // count)
    with Progress(console=console, disable=bool(mpi.rank) or not console.is_terminal) as bar:
        task = bar.add_task("time steps", total=steps)
        for first in range(0, steps, size):
            yield (batch := range(first, min(first + size, steps)))
            bar.update(task, completed=batch.stop)
            if mpi.rank == 0 and not console.is_terminal:
                elapsed = time.perf_counter() - start
                print(f"step {batch.stop} of {steps}, {elapsed:.1f} s", file=sys.stderr, flush=True)


def save(stem: Path, suffix: str, write: Callable[[Path], Any]) -> None:
    """On the first rank."""
    if mpi.rank == 0:
        try:
            replace(stem.with_name(stem.name + suffix), write)
        except Refused as refusal:
            sys.exit(str(refusal))
