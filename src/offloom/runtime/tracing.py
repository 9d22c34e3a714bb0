"""Making the device library record its events, while a profile wants them.

Nothing is built or written until a device is in use.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from offloom.runtime.probe import probe_path
from offloom.support import settings

if TYPE_CHECKING:
    from offloom.runtime.callers import Callers


class Mark(NamedTuple):
    """How far the recording has come."""

    path: str
    position: int
    own_nanoseconds: int

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)


class _Probe:
    def __init__(self) -> None:
        from offloom.runtime.callers import Callers

        process = ctypes.CDLL(None)
        is_preloaded = hasattr(process, "offloom_recorder")
        self.library = library = ctypes.PyDLL(None if is_preloaded else probe_path())
        library.offloom_stream.restype = ctypes.c_char_p
        library.offloom_forget.argtypes = [ctypes.c_uint64]
        self.recorder = ctypes.addressof(ctypes.c_char.in_dll(library, "offloom_recorder"))
        self.callers = Callers(library)


_lock = threading.RLock()
_switch: Callable[[int | None, Callers | None], None] | None = None
"""The device library's, once that is loaded."""
_probe: _Probe | None = None
_is_on = False
_profiles = 0
_temporary: tuple[str, int] | None = None
"""The folder that was made for the events, and the process that is to remove it."""


def connect(switch: Callable[[int | None, Callers | None], None]) -> None:
    global _switch
    with _lock:
        _switch = switch
        _update()


@contextlib.contextmanager
def recording() -> Iterator[None]:
    global _profiles
    try:
        with _lock:
            _profiles += 1
            _update()
        yield
    finally:
        with _lock:
            _profiles -= 1
            _update()


def mark() -> Mark | None:
    with _lock:
        if not (_is_on and _probe):
            return None
        numbers = (ctypes.c_uint64 * 2)()
        path = os.fsdecode(_probe.library.offloom_stream(numbers))
    if not path:
        raise OSError("a profile's events cannot be written; set TMPDIR to a folder with space")
    return Mark(path, *numbers)


def note_python() -> None:
    """Lets `offloom profile` say why it saw nothing, if no device is used after all."""
    if folder := settings.profile_folder():
        with contextlib.suppress(OSError), open(os.path.join(folder, "python"), "w"):
            pass


def _update() -> None:
    global _is_on, _probe, _temporary
    is_wanted = bool(_profiles or settings.profile_folder())
    if _switch is None or is_wanted == _is_on:
        return
    import shutil
    import tempfile

    _probe = _probe or _Probe()
    if is_wanted:
        if not settings.profile_folder():
            _temporary = (tempfile.mkdtemp(prefix="offloom-"), os.getpid())
            _probe.library.offloom_record_in(os.fsencode(_temporary[0]))
        _probe.callers.repeat_texts()
        _switch(_probe.recorder, _probe.callers)
    else:
        _switch(None, None)
        if _temporary:
            _probe.library.offloom_record_in(b"")
            if _temporary[1] == os.getpid():
                shutil.rmtree(_temporary[0], ignore_errors=True)
            _temporary = None
    _is_on = is_wanted


def _start_afresh() -> None:
    """A forked child has files of its own, which lack the texts."""
    global _lock
    _lock = threading.RLock()
    if _is_on and _probe:
        _probe.callers.repeat_texts()


os.register_at_fork(after_in_child=_start_afresh)
