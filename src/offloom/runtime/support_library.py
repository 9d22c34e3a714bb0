"""Building and loading the C support library, whose sources are in `native/`.

It is built once for a cache, in the background while the first function compiles.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, Final

from offloom.runtime import cache, libraries, tracing
from offloom.runtime.libraries import SOURCE_FOLDER, shelf_for
from offloom.runtime.toolchain import Build, Toolchain
from offloom.support.diagnostics import DeviceError
from offloom.support.kinds import MISSING, FunctionWrapper, unwrap

REFUSED: Final = object()
"""From `attempt`: the objects are not of the version's kinds, or overlap otherwise."""
DECLINED: Final = object()
"""From `attempt`: a guard of the compiled code does not hold."""

_SPIN_COUNT = "GOMP_SPINCOUNT"
_ARGUMENTS = ["-O1", "-fno-strict-aliasing", "-fno-plt", os.path.join(SOURCE_FOLDER, "support.c")]

_TAKES_OBJECT = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)

_SKIPPED_PASSES = (
    *("tree-loop-optimize", "tree-dominator-opts", "tree-ch", "tree-dse", "tree-fre", "tree-pta"),
    *("tree-sra", "tree-sink", "tree-slsr", "tree-reassoc", "thread-jumps", "forward-propagate"),
    *("if-conversion", "if-conversion2", "move-loop-invariants", "dse"),
)
"""The first call on a machine waits for this build. These take a quarter of it, for no gain."""


class SupportLibrary:
    attempt: Callable[..., Any]
    """`attempt(version_table, function, *arguments)` runs one version."""
    new_entry: Callable[[list[Any]], Callable[..., Any]]
    """Makes the callable that follows whichever dispatch table is in the given list."""

    def __init__(self, path: str) -> None:
        with _brief_spinning():
            library = ctypes.PyDLL(path)
        self.attempt = start(library)
        self.new_entry = _TAKES_OBJECT(("offloom_new_entry", library))
        self.services = address_of(library, "offloom_services")
        library.offloom_before_fork.restype = None
        self.threaded = bool(ctypes.c_int.in_dll(library, "offloom_threaded").value)
        os.register_at_fork(before=library.offloom_before_fork)


def start(library: ctypes.PyDLL) -> Any:
    """Hands either native library what `native/interpreter.c` must know of this process."""
    from offloom.runtime.arrays import Array  # It uses the libraries in turn.

    main_thread = ctypes.c_ulong.in_dll(library, "offloom_main_thread")
    main_thread.value = threading.main_thread().ident or 0
    os.register_at_fork(after_in_child=lambda: setattr(main_thread, "value", threading.get_ident()))
    return _TAKES_OBJECT(("offloom_start", library))((
        importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API,
        MISSING, REFUSED, DECLINED, FunctionWrapper, sys.intern("_callee"),
        Array, sys.intern("_phantom"), unwrap,
    ))  # fmt: skip


def address_of(library: ctypes.CDLL, symbol: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(library, symbol))


@contextlib.contextmanager
def _brief_spinning() -> Iterator[None]:
    """Sets how long libgomp's idle threads spin, which it reads once, when it is loaded.

    At its default of several milliseconds they starve the threads of BLAS, and are starved by
    them: a function with both loops and matrix products takes three times as long.
    """
    is_ours = not {_SPIN_COUNT, "OMP_WAIT_POLICY"} & os.environ.keys()
    if is_ours:
        os.environ[_SPIN_COUNT] = "8000"
    try:
        yield
    finally:
        if is_ours:
            del os.environ[_SPIN_COUNT]


_loaded: dict[Toolchain, SupportLibrary] = {}
_building: dict[Toolchain, Build] = {}
_lock = threading.RLock()


def prepare(toolchain: Toolchain) -> SupportLibrary | None:
    """The library if that takes no waiting; otherwise sees to it that it is being built."""
    with _lock:
        if toolchain not in _loaded and toolchain not in _building:
            _require_known_layouts()
            tracing.note_python()
            if library := libraries.find(_shelf(toolchain), SupportLibrary):
                _loaded[toolchain] = library
            else:
                _building[toolchain] = _start_build(toolchain, "-fopenmp")
        return _loaded.get(toolchain)


def load(toolchain: Toolchain) -> SupportLibrary:
    with _lock:
        if prepare(toolchain) is None:
            _loaded[toolchain] = _finish_or_do_without_openmp(toolchain, _building.pop(toolchain))
        return _loaded[toolchain]


def _shelf(toolchain: Toolchain) -> cache.Shelf:
    return shelf_for(toolchain, [*_ARGUMENTS[:-1], *_SKIPPED_PASSES], SOURCE_FOLDER)


def _start_build(toolchain: Toolchain, *flags: str) -> Build:
    skipped = [f"-fno-{name}" for name in _SKIPPED_PASSES if toolchain.family == "gcc"]
    return Build(toolchain, [*flags, *skipped, *_ARGUMENTS], _shelf(toolchain).scratch_path())


def _finish(toolchain: Toolchain, build: Build) -> SupportLibrary:
    return libraries.store(_shelf(toolchain), toolchain, build, SupportLibrary)


def _finish_or_do_without_openmp(toolchain: Toolchain, build: Build) -> SupportLibrary:
    with contextlib.suppress(DeviceError):
        return _finish(toolchain, build)
    # A Ctrl-C may have ended the build in the background, and the answer is kept for good.
    with contextlib.suppress(DeviceError):
        return _finish(toolchain, _start_build(toolchain, "-fopenmp"))
    return _finish(toolchain, _start_build(toolchain))


def _require_known_layouts() -> None:
    if (
        object.__basicsize__ != 16
        or sys.byteorder != "little"
        or sys.implementation.name != "cpython"
    ):
        raise DeviceError(
            "offloom needs a 64-bit, little-endian CPython that is not a free-threaded build.\n"
            "  Install the standard build of Python 3.11 or later."
        )


@atexit.register
def _keep_unfinished_builds() -> None:
    """A refused function leaves a build behind, which the next run will want."""
    for toolchain, build in _building.items():
        with contextlib.suppress(DeviceError, OSError):
            _shelf(toolchain).add(None, build.finish())


def _forget_the_parents_work() -> None:
    global _lock
    _lock = threading.RLock()
    _building.clear()


os.register_at_fork(after_in_child=_forget_the_parents_work)
