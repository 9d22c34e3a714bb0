"""Device names, and finding the devices that they stand for.

A family's driver is loaded only when one of its devices is asked for.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import sys
import threading
from typing import TYPE_CHECKING

from offloom.support import settings
from offloom.support.diagnostics import DeviceError
from offloom.target.gpu import MODELS, Gpu

if TYPE_CHECKING:
    from offloom.runtime.device import Device

FAMILIES = ("cuda", "opencl")

_found: dict[str, list[Device]] = {}
_lost: set[str] = set()
"""The families that were in use before a fork."""
_lock = threading.RLock()


def canonical(name: object) -> str:
    """Interned. A family's name alone is its first device or, under MPI, this rank's."""
    if name == "cpu":
        return "cpu"
    match = isinstance(name, str) and re.fullmatch(r"(cuda|opencl)(?::0*([1-9][0-9]*|0))?", name)
    if not match:
        raise DeviceError(
            'that is not the name of a device.\n  Names are like "cuda", "cuda:1" and "opencl".'
        )
    number = int(match[2] or 0)
    if match[2] is None and settings.local_rank():
        with contextlib.suppress(DeviceError):
            number = settings.local_rank() % len(family_devices(match[1]))
    return device_name(match[1], number)


def device_name(family: str, number: int) -> str:
    return sys.intern(f"{family}:{number}" if number or settings.local_rank() else family)


def family_devices(family: str) -> list[Device]:
    """At least one; otherwise it raises a `DeviceError` that says how to get one."""
    with _lock:
        if family in _lost:
            from offloom.runtime.device import fork_error

            raise fork_error(family)
        if family not in _found:
            _found[family] = importlib.import_module(f"offloom.runtime.{family}").find_devices()
        return _found[family]


def find(name: str) -> Device | None:
    """Takes a canonical name. None stands for the CPU."""
    if name == "cpu":
        return None
    found = {device.name: device for device in family_devices(name.partition(":")[0])}
    if name not in found:
        raise DeviceError(f"there is no such device.\n  Choose from {', '.join(map(repr, found))}.")
    return found[name]


def in_use() -> list[Device]:
    with _lock:
        found = (
            device for name, family in _found.items() if name not in _lost for device in family
        )
        return [device for device in found if device.is_open]


def _lose_the_parents_drivers() -> None:
    global _lock
    _lock = threading.RLock()
    _lost.update(_found)


os.register_at_fork(after_in_child=_lose_the_parents_drivers)


def describe(device: str | None) -> tuple[Gpu | None, str | None]:
    """This machine's if it has one, and then a CUDA device's architecture too."""
    if device == "cpu":
        return None, None
    wanted = settings.device() or ""
    name = wanted if wanted.startswith(device or ("cuda", "opencl")) else device
    for own in [name] if name else FAMILIES:
        try:
            found = find(canonical(own))
        except DeviceError:
            continue
        assert found is not None
        return found.gpu, getattr(found, "arch", None)
    if not name:
        raise DeviceError("no device was found. Choose one with --device cuda, opencl or cpu.")
    return MODELS[name.partition(":")[0]], None
