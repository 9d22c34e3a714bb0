"""offloom's own C libraries, which are built on first use and kept in the cache."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from offloom.runtime import cache
from offloom.runtime.toolchain import HEADER_FOLDER, Build, Toolchain, broken_compiler

T = TypeVar("T")

SOURCE_FOLDER = os.path.join(HEADER_FOLDER, "native")


def shelf_for(toolchain: Toolchain, flags: Sequence[str], *folders: str) -> cache.Shelf:
    """Of a library that is built from the sources in these folders."""
    sources = []
    for folder in (HEADER_FOLDER, *folders):
        for name in sorted(os.listdir(folder)):
            if name.endswith((".c", ".h")):
                with open(os.path.join(folder, name), "rb") as file:
                    sources.append(file.read())
    digest = cache.checksum(b"".join(sources))
    return cache.Shelf(digest, list(flags), toolchain.identity, os.uname().machine)


def find(shelf: cache.Shelf, load: Callable[[str], T]) -> T | None:
    for entry in shelf.entries():
        if cache.is_intact(entry.library):
            with contextlib.suppress(OSError):
                return load(entry.library)
    return None


def store(shelf: cache.Shelf, toolchain: Toolchain, build: Build, load: Callable[[str], T]) -> T:
    entry = shelf.add(None, build.finish())
    try:
        return load(entry.library)
    except OSError as error:
        raise broken_compiler(toolchain, str(error)) from None


def find_or_build(
    shelf: cache.Shelf, toolchain: Toolchain, arguments: Sequence[str], load: Callable[[str], T]
) -> T:
    return find(shelf, load) or store(
        shelf, toolchain, Build(toolchain, arguments, shelf.scratch_path()), load
    )
