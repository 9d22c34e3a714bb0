"""`offloom map` and `offloom check`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from offloom.cli.room import with_room
from offloom.support.diffs import unified
from offloom.support.files import replace_all

if TYPE_CHECKING:
    from offloom.frontend.c.commands import Command
    from offloom.frontend.c.sources import Source
    from offloom.mapping.planning.planner import Note

R = TypeVar("R")


class _WithFlags(click.Command):
    """What follows `--` is for the compiler."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        ctx.meta["flags"] = args[at + 1 :]
        return super().parse_args(ctx, args[:at])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMPILER_FLAGS]"]


_files = click.argument(
    "files", metavar="FILE...", nargs=-1, type=click.Path(exists=True, dir_okay=False)
)
_build = click.option(
    "-p",
    "build",
    metavar="BUILD_DIR",
    help="Take flags from its compile_commands.json; with no FILE, take its files too.",
)


def _analyse(work: Callable[[list[Command]], R], files: Sequence[str], build: str | None) -> R:
    from offloom.frontend.c.commands import commands_for

    commands = commands_for(files, build, click.get_current_context().meta["flags"])
    if not commands:
        raise click.UsageError("give the program's C or C++ files, or a build folder with -p")
    return with_room(lambda: work(commands), commands[0].name)


@click.command("map", cls=_WithFlags)
@_files
@_build
@click.option("-i", "in_place", is_flag=True, help="Change the files themselves.")
@click.option(
    "-o",
    "folder",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="Write the files, and any header that changes, there.",
)
def map_command(
    files: tuple[str, ...], build: str | None, in_place: bool, folder: str | None
) -> None:
    """Write minimal OpenMP data mappings into C and C++. Prints a diff by default."""
    from offloom.mapping.project import map_program

    if in_place and folder:
        raise click.UsageError("-i and -o exclude each other")
    given, texts, notes = _analyse(map_program, files, build)
    if folder:
        sources = list(dict.fromkeys([*given, *texts]))
        goals = _places(sources, given, Path(folder))
        replace_all({goal: texts.get(s, s.data) for s, goal in zip(sources, goals, strict=True)})
    elif in_place:
        replace_all({Path(source.path): text for source, text in texts.items()})
    else:
        for source, text in texts.items():
            click.echo(b"".join(unified(os.fsencode(source.name), source.data, text)), nl=False)
    _print(notes)


def _places(sources: Sequence[Source], given: Sequence[Source], folder: Path) -> list[Path]:
    """Each under its own name, and a header where the files' `#include` finds it."""
    homes = {Path(source.path).parent for source in given}
    is_flat = len({Path(source.path).name for source in sources}) == len(sources)
    common = Path(os.path.commonpath([Path(source.path).parent for source in sources]))

    def place(source: Source) -> Path:
        path = Path(source.path)
        if not is_flat:
            return path.relative_to(common)
        below = [path.relative_to(home) for home in homes if path.is_relative_to(home)]
        return (
            Path(path.name)
            if source in given or not below
            else min(below, key=lambda p: len(p.parts))
        )

    return [folder / place(source) for source in sources]


@click.command("check", cls=_WithFlags)
@_files
@_build
@click.option(
    "--json",
    "report_file",
    metavar="FILE",
    type=click.Path(dir_okay=False),
    help="Write the report there too; - prints it alone.",
)
def check_command(files: tuple[str, ...], build: str | None, report_file: str | None) -> None:
    """Find wrong and wasteful OpenMP data mappings, without running the program."""
    from offloom.mapping.project import check_program

    if report_file and os.path.realpath(report_file) in map(os.path.realpath, files):
        raise click.UsageError(f"--json would overwrite {report_file}")
    report, notes = _analyse(check_program, files, build)
    text = json.dumps(report.to_dict(), indent=1) + "\n"
    if report_file and report_file != "-":
        replace_all({Path(report_file): text.encode()})
    _print(notes)
    click.echo(text if report_file == "-" else "\n".join(report.lines()), nl=report_file != "-")
    sys.exit(1 if report.findings else 0)


def _print(notes: Sequence[Note]) -> None:
    for location, text in notes:
        click.echo(f"{location.span}: note: {text}", err=True)
