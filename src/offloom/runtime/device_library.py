"""Building and loading the C device library, whose sources are in `native/device/`.

Only a program that uses a device or an `ol.Array` needs it, and it then has one for good.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from ctypes import c_char_p, c_int, c_int64, c_void_p, py_object
from typing import Any, NamedTuple

from offloom.runtime import cache, support_library
from offloom.runtime.support_library import SOURCE_FOLDER, address_of
from offloom.runtime.toolchain import Build, Toolchain, broken_compiler, find_toolchain
from offloom.support import settings

_FOLDER = os.path.join(SOURCE_FOLDER, "device")
_FLAGS = ["-O2", "-fno-strict-aliasing", "-fno-plt", "-pthread"]
_TALLIES = ("from_device", "to_device", "allocations", "launches", "read_backs")


class Tally(NamedTuple):
    times: int
    bytes: int


class DeviceLibrary:
    """`native/device/exports.c` describes the functions."""

    def __init__(self, path: str, toolchain: Toolchain) -> None:
        self._library = library = ctypes.PyDLL(path)

        def bound(name: str, *signature: Any) -> Any:
            return ctypes.PYFUNCTYPE(*signature)((f"offloom_{name}", library))

        services = support_library.load(toolchain).services
        support_library.start(library)
        bound("use_threads", None, c_void_p, c_int64)(services, settings.threads())
        self.open = bound("open", c_char_p, c_void_p, c_void_p, c_void_p)
        self.new_array = bound("new_array", py_object, c_void_p, py_object, c_int64, c_int)
        self.copy = bound("copy", py_object, c_void_p, py_object, py_object)
        self.wait = bound("wait", py_object, c_void_p)
        self.count_launch = bound("count_launch", None)
        self.hooks = address_of(library, "offloom_hooks")
        self.totals = (c_int64 * 2 * len(_TALLIES)).in_dll(library, "offloom_totals")

    def backend(self, dialect: str) -> int:
        return address_of(self._library, f"offloom_{dialect}")


_loaded: DeviceLibrary | None = None
_lock = threading.RLock()


def load() -> DeviceLibrary:
    global _loaded
    with _lock:
        _loaded = _loaded or _find_or_build(find_toolchain())
        return _loaded


def totals() -> dict[str, Tally]:
    """What all devices have done since the process began."""
    counted = _loaded.totals if _loaded else [(0, 0)] * len(_TALLIES)
    return {name: Tally(*pair) for name, pair in zip(_TALLIES, counted, strict=True)}


def _find_or_build(toolchain: Toolchain) -> DeviceLibrary:
    support_library.prepare(toolchain)  # The two build side by side.
    shelf = support_library.shelf_for(toolchain, _FLAGS, SOURCE_FOLDER, _FOLDER)
    for entry in shelf.entries():
        if cache.is_intact(entry.library):
            with contextlib.suppress(OSError):
                return DeviceLibrary(entry.library, toolchain)
    arguments = [*_FLAGS, os.path.join(_FOLDER, "device.c"), "-ldl"]
    entry = shelf.add(None, Build(toolchain, arguments, shelf.scratch_path()).finish())
    try:
        return DeviceLibrary(entry.library, toolchain)
    except OSError as error:
        raise broken_compiler(toolchain, str(error)) from None


def _forget_the_parents_threads() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_the_parents_threads)
