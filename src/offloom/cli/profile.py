"""`offloom profile`."""

from __future__ import annotations

import gc
import json
import os
import resource
import shlex
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from offloom.profiling.analysis import Analysis
from offloom.profiling.running import Run, run
from offloom.profiling.table import table
from offloom.support.files import replace_all

_FORMS = {
    "json": "Write the report there as JSON.",
    "html": "Write a page with the timeline and the annotated source.",
    "trace": "Write a trace for Perfetto or Chrome.",
}


def _output_options(function: Callable[..., None]) -> Callable[..., None]:
    for form, text in reversed(_FORMS.items()):
        kind = click.Path(dir_okay=False, writable=True)
        function = click.option(f"--{form}", metavar="FILE", type=kind, help=text)(function)
    return function


@click.command("profile", context_settings={"allow_interspersed_args": False})
@_output_options
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
def profile_command(command: tuple[str, ...], **files: Any) -> None:
    """Run a program, and report its wasted transfers on standard error."""
    outputs = {form: Path(name) for form, name in files.items() if name is not None}
    _check_outputs(outputs, command)
    with tempfile.TemporaryDirectory(prefix="offloom-", ignore_cleanup_errors=True) as folder:
        finished = run(command, folder)
        status = _report(finished, outputs, command)
    _end(finished.status or status)


def _check_outputs(outputs: Mapping[str, Path], command: Sequence[str]) -> None:
    """Before the run, which may be long."""
    taken = {os.path.realpath(word) for word in command if os.path.isfile(word)}
    for form, path in outputs.items():
        if str(path) == "-":
            raise click.UsageError(f"--{form} needs a file: the program keeps standard output")
        if os.path.realpath(path) in taken:
            raise click.UsageError(f"--{form} would overwrite {path}")
        taken.add(os.path.realpath(path))
        if path.exists() and not path.is_file():
            continue
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise click.UsageError(f"--{form}: nothing can be written in {folder}")


def _report(finished: Run, outputs: Mapping[str, Path], command: Sequence[str]) -> int:
    # The analysis makes millions of objects, and no cycles.
    gc.disable()
    analysis = Analysis(finished.streams(), finished.nanoseconds, finished.notes())
    if analysis.is_empty:
        reason = finished.why_nothing_was_seen()
        click.echo(f"offloom profile: no offload event was seen: {reason}", err=True)
        return 2
    click.echo(f"\noffloom profile\n{table(analysis.report)}", err=True)
    replace_all({path: _rendered(form, analysis, command) for form, path in outputs.items()})
    return 1 if analysis.report.findings else 0


def _rendered(form: str, analysis: Analysis, command: Sequence[str]) -> bytes:
    if form == "html":
        from offloom.profiling.page import page

        return page(analysis, shlex.join(command))
    if form == "trace":
        from offloom.profiling.trace import trace

        return trace(analysis)
    return (json.dumps(analysis.report.to_dict(), indent=1) + "\n").encode()


def _end(status: int) -> NoReturn:
    if status < 0:  # By the same signal, so that a shell's loop stops at Ctrl-C.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
