"""The command and its subcommands. Exit status 2 means bad usage or a refusal."""

from __future__ import annotations

from typing import Any

import click

from offloom import __version__
from offloom.cli.cache import cache
from offloom.cli.devices import devices
from offloom.cli.mapping import check_command, map_command
from offloom.support.diagnostics import CompileError, DeviceError


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (CompileError, DeviceError, OSError) as error:
            raise _Refusal(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[cache, check_command, devices, map_command],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="offloom %(version)s")
def main() -> None:
    """Compiles plain Python and NumPy for CPUs and GPUs, and maps the data of OpenMP programs."""
