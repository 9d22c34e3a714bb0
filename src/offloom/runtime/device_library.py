"""Building and loading the C device library, whose sources are in `native/device/`.

Only a program that uses a device or an `ol.Array` needs it, and it then has one for good.
"""

from __future__ import annotations

import ctypes
import os
import threading
from ctypes import c_char_p, c_int, c_int64, c_void_p, py_object
from typing import Any

from offloom.runtime import libraries, probe, support_library, tracing
from offloom.runtime.support_library import address_of
from offloom.runtime.toolchain import Toolchain, find_toolchain
from offloom.support import settings

_FOLDER = os.path.join(libraries.SOURCE_FOLDER, "device")
_FLAGS = ["-O2", "-fno-strict-aliasing", "-fno-plt", "-pthread"]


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
        self.wait = bound("wait", py_object, c_void_p, py_object)
        self.count_launch = bound("count_launch", None, c_void_p)
        self.hooks = address_of(library, "offloom_hooks")
        self.read_backs = c_int64.in_dll(library, "offloom_read_backs")
        self.trace = bound("trace", None, c_void_p, py_object)

    def backend(self, dialect: str) -> int:
        return address_of(self._library, f"offloom_{dialect}")


_loaded: DeviceLibrary | None = None
_lock = threading.RLock()


def load() -> DeviceLibrary:
    global _loaded
    with _lock:
        if _loaded is None:
            _loaded = _find_or_build(find_toolchain())
            tracing.connect(_loaded.trace)
        return _loaded


def read_backs() -> int:
    """How many single numbers all devices have given back since the process began."""
    return _loaded.read_backs.value if _loaded else 0


def _find_or_build(toolchain: Toolchain) -> DeviceLibrary:
    support_library.prepare(toolchain)  # The two build side by side.
    shelf = libraries.shelf_for(toolchain, _FLAGS, libraries.SOURCE_FOLDER, _FOLDER, probe.FOLDER)
    arguments = [*_FLAGS, os.path.join(_FOLDER, "device.c"), "-ldl"]
    return libraries.find_or_build(
        shelf, toolchain, arguments, lambda path: DeviceLibrary(path, toolchain)
    )


def _forget_the_parents_threads() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_the_parents_threads)
