"""How compiled code reaches the C functions of NumPy's generators and of SciPy. Python runs this.

A generator's state stays where NumPy keeps it, so it is right after an exception too.
"""

from __future__ import annotations

import ctypes
import importlib
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def perform(action: str, result: str, address: int, *operands: Any) -> Any:
    """What a native `Call` means, for the interpreter. `result` is a dtype."""
    given = [
        ctypes.c_void_p(x.ctypes.data) if isinstance(x, np.ndarray) else _c_type(type(x))(x.item())
        for x in operands
    ]
    if action == "call":
        return ctypes.PYFUNCTYPE(_c_type(result), *map(type, given))(int(address))(*given)
    if action == "load":
        return _c_type(result).from_address(int(address)).value
    return ctypes.memmove(int(address), ctypes.byref(given[0]), ctypes.sizeof(given[0]))


def _c_type(dtype: Any) -> Any:
    return np.ctypeslib.as_ctypes_type(np.dtype(dtype))


@cache
def distribution(name: str) -> int:
    """The address of a function of NumPy's C API for random numbers, which any generator suits."""
    library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


@cache
def special_function(name: str, arity: int) -> int:
    """The address of SciPy's function of doubles, or 0. It takes a last `int`, which it ignores."""
    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    for key, capsule in importlib.import_module(
        "scipy.special.cython_special"
    ).__pyx_capi__.items():
        if (
            re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key)
            and _capsule_name(capsule) == signature
        ):
            return int(_capsule_pointer(capsule, signature))
    return 0


def from_scipy(name: str) -> Any:
    return getattr(importlib.import_module("scipy.special"), name)


# --- Generators ---


class _Held(threading.local):
    def __init__(self) -> None:
        self.locks: list[Any] = []
        """One for each of this thread's leases. Those that occur twice are held once."""


_held = _Held()
_made_inside: WeakValueDictionary[int, _Lease] = WeakValueDictionary()


@contextmanager
def _unlocked() -> Iterator[None]:
    """All are taken again in one order, so that two threads never wait for each other."""
    for lock in set(_held.locks):
        lock.release()
    try:
        yield
    finally:
        for lock in sorted(set(_held.locks), key=id):
            lock.acquire()


class _Lease:
    """Owns an array that lies on a generator's `bitgen_t`, and so lives while code may draw.

    Compiled code runs without the GIL, so meanwhile other threads must wait for the generator.
    """

    lock = None

    def __init__(self, generator: Any, is_shared: bool) -> None:
        legacy = isinstance(generator, np.random.RandomState)
        self.generator = generator
        self.bits = generator._bit_generator if legacy else generator.bit_generator
        self.address = _capsule_pointer(self.bits.capsule, b"BitGenerator")
        self.spare = id(generator) + _spare_offset() if legacy else 0
        self.__array_interface__ = {"shape": (1,), "typestr": "u8", "data": (self.address, False)}
        if is_shared:
            with _unlocked():
                self.lock = self.bits.lock
                _held.locks.append(self.lock)

    def __del__(self) -> None:
        if self.lock is not None:
            _held.locks.remove(self.lock)
            if self.lock not in _held.locks:
                self.lock.release()


@cache
def _spare_offset() -> int:
    """Where a `RandomState` has the second normal number of a pair: an `int` flag, then it."""
    probe = np.random.RandomState(0)
    probe.standard_normal()
    layout = np.array(
        [(1, probe.get_state(legacy=False)["gauss"])], np.dtype("i4, f8", align=True)
    ).tobytes()
    memory = ctypes.string_at(id(probe), type(probe).__basicsize__)
    offset = memory.find(layout[8:]) - 8
    if offset < 0 or memory[offset : offset + 4] != layout[:4]:
        raise RuntimeError("this version of NumPy's RandomState is not supported; use default_rng")
    return offset


def lease(generator: Any) -> tuple[np.ndarray, int]:
    """A handle for the C functions, and the address of the spare normal number."""
    held = _Lease(generator, is_shared=True)
    return np.asarray(held), held.spare


def create(legacy: bool, seed: Any) -> tuple[np.ndarray, int]:
    """Like `lease`, for a new generator."""
    held = _Lease((np.random.RandomState if legacy else np.random.default_rng)(seed), False)
    _made_inside[held.address] = held
    return np.asarray(held), held.spare


def generator_of(handle: np.ndarray) -> Any:
    return _made_inside[handle.ctypes.data].generator


def global_generator() -> Any:
    return np.random.mtrand._rand


def draw(generator: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if not _held.locks:
        return getattr(generator, method)(*args, **kwargs)
    with _unlocked():  # NumPy takes the lock itself.
        return getattr(generator, method)(*args, **kwargs)
