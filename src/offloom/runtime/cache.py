"""The disk cache: shelves of shared libraries, each with a record that describes it.

    CACHE/offloom-UID/KEY/LIBRARY.so
    CACHE/offloom-UID/KEY/LIBRARY-RECORD.entry

LIBRARY and RECORD are checksums of the two files. So damage is seen before anything is loaded,
and processes that race write either the same bytes or different files, and need no lock.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import os
import pickle
import re
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple

from offloom.support import settings
from offloom.support.diagnostics import DeviceError

MOST_ENTRIES_ON_A_SHELF = 64
"""Each edit of a helper function leaves an entry behind; the oldest go."""

_CHECKSUM = "[0-9a-f]{32}"
_ENTRY = f"({_CHECKSUM})-({_CHECKSUM})\\.entry"
_OWN_FILE = f"{_ENTRY}|{_CHECKSUM}\\.(so|partial)"


class Entry(NamedTuple):
    name: str
    """Tells it from any other entry."""
    record: Any
    library: str
    """A path. Test it with `is_intact` before loading it."""


class Usage(NamedTuple):
    entries: int
    size: int


def checksum(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def is_intact(library: str) -> bool:
    return contents(library) is not None


def contents(library: str) -> bytes | None:
    """None if the file is damaged."""
    return _read(library, os.path.basename(library).removesuffix(".so"))


def preferred_folder() -> str:
    """Where the cache is unless that place is unusable."""
    parent = settings.cache_dir()
    if parent is None:
        import platformdirs  # Slow to import, and often not needed.

        parent = platformdirs.user_cache_dir("offloom")
    return _own_folder_in(os.path.abspath(os.path.expanduser(parent)))


def folder() -> str:
    return next(_usable_folders())


class Shelf:
    """The entries under one key."""

    def __init__(self, *key: object) -> None:
        self._name = checksum(ascii(key).encode())

    def entries(self) -> list[Entry]:
        """Those whose record is intact, the newest first."""
        shelf = os.path.join(folder(), self._name)
        return [entry for name in _entry_names(shelf) if (entry := _read_entry(shelf, name))]

    def scratch_path(self) -> str:
        """A name for a file that is being built."""
        return _partial_path(self._writable_place())

    def add(self, record: object, library: bytes) -> Entry:
        pickled = pickle.dumps(record)
        name = checksum(library)
        entry = f"{name}-{checksum(pickled)}.entry"
        for place in self._places():
            with contextlib.suppress(OSError):
                _write(place, f"{name}.so", library)
                _write(place, entry, pickled)
                for old in _entry_names(place)[MOST_ENTRIES_ON_A_SHELF:]:
                    _remove(place, old, f"{old.partition('-')[0]}.so")
                return Entry(entry, record, os.path.join(place, f"{name}.so"))
        raise _nowhere_to_write()

    def replace(self, record: object) -> None:
        """Leaves one entry on the shelf, which has no library."""
        kept = self.add(record, b"")
        place = os.path.dirname(kept.library)
        _remove(place, *(name for name in _entry_names(place) if name != kept.name))

    def _writable_place(self) -> str:
        """Writes a byte to find out, because a compiler would not say that the disk is full."""
        for place in self._places():
            with contextlib.suppress(OSError):
                probe = os.path.basename(_partial_path(place))
                _write(place, probe, b"?")
                _remove(place, probe)
                return place
        raise _nowhere_to_write()

    def _places(self) -> Iterator[str]:
        return (os.path.join(usable, self._name) for usable in _usable_folders())


def usage() -> Usage:
    sizes = {}
    for shelf, names in _own_files():
        for name in names:
            with contextlib.suppress(OSError):
                sizes[shelf, name] = os.path.getsize(os.path.join(shelf, name))
    return Usage(sum(name.endswith(".entry") for _, name in sizes), sum(sizes.values()))


def clear() -> None:
    """Removes only files that are named like offloom's own."""
    for shelf, names in _own_files():
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(shelf, name))
        with contextlib.suppress(OSError):
            os.rmdir(shelf)


# --- Folders ---


def _own_folder_in(parent: str) -> str:
    # A folder of its own, so that the cache is private even inside a shared one.
    return os.path.join(parent, f"offloom-{os.geteuid()}")


def _usable_folders() -> Iterator[str]:
    if _prepare(preferred := preferred_folder()):
        yield preferred
    import tempfile

    with contextlib.suppress(OSError):
        if _prepare(lasting := _own_folder_in(tempfile.gettempdir())):
            yield lasting
        if _prepare(passing := _folder_for_this_process()):
            yield passing
    raise _nowhere_to_write()


@functools.cache
def _folder_for_this_process() -> str:
    import shutil
    import tempfile

    path, maker = tempfile.mkdtemp(prefix="offloom-"), os.getpid()

    @atexit.register
    def remove_unless_forked() -> None:
        if os.getpid() == maker:
            shutil.rmtree(path, ignore_errors=True)

    return path


def _prepare(path: str) -> bool:
    """What is in the cache gets executed, so nobody else may be able to write there."""
    try:
        if not os.path.lexists(path):
            os.makedirs(path, mode=0o700, exist_ok=True)
        status = os.lstat(path)
        return (
            stat.S_ISDIR(status.st_mode)
            and status.st_uid == os.geteuid()
            and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            and os.access(path, os.R_OK | os.W_OK | os.X_OK)
            and not os.statvfs(path).f_flag & getattr(os, "ST_NOEXEC", 0)
        )
    except OSError:
        return False


def _nowhere_to_write() -> DeviceError:
    return DeviceError(
        f"compiled code can be kept neither in {preferred_folder()} nor in a temporary folder.\n"
        "  Set OFFLOOM_CACHE_DIR to a folder with free space, from which programs may run."
    )


# --- Files ---


def _names(path: str, pattern: str) -> list[str]:
    try:
        return [name for name in os.listdir(path) if re.fullmatch(pattern, name)]
    except OSError:
        return []


def _own_files() -> Iterator[tuple[str, list[str]]]:
    root = folder()
    for name in _names(root, _CHECKSUM):
        if not os.path.islink(shelf := os.path.join(root, name)):
            yield shelf, _names(shelf, _OWN_FILE)


def _entry_names(shelf: str) -> list[str]:
    written = {}
    for name in _names(shelf, _ENTRY):
        with contextlib.suppress(OSError):
            written[name] = os.stat(os.path.join(shelf, name)).st_mtime_ns
    return sorted(written, key=written.__getitem__, reverse=True)


def _read(path: str, expected: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return None
    return data if checksum(data) == expected else None


def _read_entry(shelf: str, name: str) -> Entry | None:
    library, _, record = name.removesuffix(".entry").partition("-")
    pickled = _read(os.path.join(shelf, name), record)
    if pickled is None:
        _remove(shelf, name)
        return None
    try:
        return Entry(name, pickle.loads(pickled), os.path.join(shelf, f"{library}.so"))
    except Exception:  # It names something that cannot be imported here.
        return None


def _partial_path(place: str) -> str:
    return os.path.join(place, f"{os.urandom(16).hex()}.partial")


def _write(place: str, name: str, data: bytes) -> None:
    os.makedirs(place, mode=0o700, exist_ok=True)
    partial = _partial_path(place)
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
        os.replace(partial, os.path.join(place, name))
    except BaseException:
        _remove(place, os.path.basename(partial))
        raise


def _remove(place: str, *names: str) -> None:
    for name in names:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(place, name))
