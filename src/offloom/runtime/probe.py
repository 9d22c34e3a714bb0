"""Building the profiler's probe, whose sources are in `native/probe/`."""

from __future__ import annotations

import os

from offloom.runtime import libraries
from offloom.runtime.toolchain import find_toolchain

FOLDER = os.path.join(libraries.SOURCE_FOLDER, "probe")


def probe_path() -> str:
    return _built("probe.c", "-O2", "-fvisibility=hidden", "-pthread", "-ldl")


def connector_path() -> str:
    return _built("connector.c", "-Wl,-soname,libomp.so")


def _built(source: str, *flags: str) -> str:
    toolchain = find_toolchain()
    shelf = libraries.shelf_for(toolchain, [source, *flags], FOLDER)
    return libraries.find_or_build(shelf, toolchain, [os.path.join(FOLDER, source), *flags], str)
