"""`offloom cc`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from offloom.cli.room import with_room
from offloom.driver.cc.flags import Choices, read_command
from offloom.driver.cc.steps import Failed, build, is_called_back, pass_on


@click.command(
    "cc", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]}
)
@click.option("--device", type=click.Choice(["cuda", "opencl", "cpu"]), help="Where regions run.")
@click.option(
    "--emit",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write the generated code there.",
)
@click.option("--require-device", is_flag=True, help="Refuse a region that must run on the host.")
@click.argument("words", metavar="FILE... [COMPILER_FLAGS]", nargs=-1, type=click.UNPROCESSED)
def cc_command(
    device: str | None, emit: Path | None, require_device: bool, words: tuple[str, ...]
) -> None:
    """Compile OpenMP C for a device. It takes a C compiler's flags, and can be a Makefile's CC."""
    if not words:
        raise click.UsageError("give the files to compile")
    if is_called_back():
        pass_on(words)
    command, choices = read_command(words), Choices(device, emit, require_device)
    try:
        with_room(lambda: build(command, choices), "the program")
    except Failed:
        sys.exit(2)
