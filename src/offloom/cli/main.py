"""The command and its subcommands. Exit status 2 means bad usage or a refusal."""

from __future__ import annotations

import importlib
from typing import Any

import click

from offloom import __version__
from offloom.support.diagnostics import CompileError, DeviceError

_COMMANDS = {
    "cache": ("cache", "cache"),
    "cc": ("cc", "cc_command"),
    "check": ("mapping", "check_command"),
    "devices": ("devices", "devices"),
    "map": ("mapping", "map_command"),
    "profile": ("profile", "profile_command"),
    "translate": ("translate", "translate_command"),
}
"""The module and name of each. Only the one that is run gets imported."""


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name]
        command: click.Command = getattr(importlib.import_module(f"offloom.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (CompileError, DeviceError, OSError) as error:
            raise _Refusal(str(error)) from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="offloom %(version)s")
def main() -> None:
    """Compiles plain Python and NumPy for CPUs and GPUs, and maps and profiles OpenMP programs."""
