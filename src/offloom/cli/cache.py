"""`offloom cache`."""

from __future__ import annotations

import click
from rich.filesize import decimal

from offloom.cli.output import print_facts
from offloom.runtime import cache as disk


@click.group()
def cache() -> None:
    """Show or empty the disk cache of compiled code."""


@cache.command()
def info() -> None:
    """Show where the cache is and how much it holds."""
    folder, usage = disk.folder(), disk.usage()
    facts = {"folder": folder, "entries": str(usage.entries), "size": decimal(usage.size)}
    if folder != disk.preferred_folder():
        facts["note"] = (
            f"{disk.preferred_folder()} is unusable. Set OFFLOOM_CACHE_DIR to a folder that you "
            "can write, and from which programs may run."
        )
    print_facts("cache", facts)


@cache.command()
def clear() -> None:
    """Remove offloom's entries, and nothing else."""
    usage = disk.usage()
    disk.clear()
    entries = "1 entry" if usage.entries == 1 else f"{usage.entries} entries"
    click.echo(f"Removed {entries} ({decimal(usage.size)}) from {disk.folder()}")
