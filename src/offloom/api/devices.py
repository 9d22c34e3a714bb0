"""The devices that are present, and the choice among them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar

from offloom.runtime import discovery
from offloom.support import settings
from offloom.support.diagnostics import DeviceError
from offloom.support.kinds import Phantom, unwrap

CHOICE: ContextVar[str] = ContextVar("offloom.use")
"""Holds canonical names, which are interned: the support library compares their addresses."""

AUTO = "auto"

_ARGUMENT = ("device=", 'pass device="cpu"')
_BLOCK = ("ol.use", 'use "cpu"')
_SETTING = ("OFFLOOM_DEVICE", "set OFFLOOM_DEVICE=cpu")


def devices() -> list[str]:
    """The names of the devices that are present, as `device=` takes them."""
    names = ["cpu"]
    for family in discovery.FAMILIES:
        with contextlib.suppress(DeviceError):
            names += [device.name for device in discovery.family_devices(family)]
    return names


@contextlib.contextmanager
def use(device: str | Sequence[str]) -> Iterator[None]:
    """Chooses the device in its block, for this thread or task, wherever `device=` names none."""
    names = _listed(device, _BLOCK)
    token = CHOICE.set(_checked(device, _BLOCK, must_exist=True) or ",".join(names or [AUTO]))
    try:
        yield
    finally:
        CHOICE.reset(token)


def requested_device(argument: object, must_exist: bool = False) -> str | None:
    """The canonical name that `device=`, else `ol.use`, else the environment gives.

    "auto" and lists give none, so all but calls go on as if nothing had been chosen.
    """
    if argument is not None:
        return _checked(argument, _ARGUMENT, must_exist)
    if name := CHOICE.get(None):
        return _checked(name, _BLOCK, must_exist)
    return _checked(name, _SETTING, must_exist) if (name := settings.device()) else None


def contenders(argument: object) -> tuple[str, ...] | None:
    """The devices that are to share a call; none for "auto". None if there is no choice to make."""
    if argument is not None:
        return _listed(argument, _ARGUMENT)
    name = CHOICE.get(None)
    return _listed(name, _BLOCK) if name else _listed(settings.device(), _SETTING)


def _listed(device: object, origin: tuple[str, str]) -> tuple[str, ...] | None:
    if type(device) is str:
        if "," not in device:
            return () if device == AUTO else None
        device = [name.strip() for name in device.split(",")]
    if not isinstance(device, list | tuple) or len(device) < 2:
        return None
    return _several(tuple(map(str, device)), origin)


@functools.cache
def _several(names: tuple[str, ...], origin: tuple[str, str]) -> tuple[str, ...]:
    """The CPU comes first, since its threads belong to the one that calls."""
    found = {_checked(name, origin, must_exist=True) or "" for name in names}
    if "" in found or len(found) < len(names):
        raise DeviceError(f"{origin[0]} lists {list(names)}, but must name each device once.")
    return tuple(sorted(found, key=lambda name: (name != "cpu", name)))


def chosen_device(argument: object) -> str | None:
    return requested_device(argument, must_exist=True)


def home_among(homes: Iterable[str]) -> str | None:
    """The device that runs a call when nothing chooses one, unless it is the CPU."""
    return next((home for home in homes if home != "cpu"), None)


def home_of_arguments(arguments: Iterable[object]) -> str | None:
    return home_among(obj.home for obj in map(unwrap, arguments) if isinstance(obj, Phantom))


def _checked(device: object, origin: tuple[str, str], must_exist: bool) -> str | None:
    if _listed(device, origin) is not None:
        return None
    if isinstance(device, list | tuple) and len(device) == 1:
        return _checked(device[0], origin, must_exist)
    try:
        name = discovery.canonical(device)
        if must_exist:
            discovery.find(name)
    except DeviceError as error:
        raise DeviceError(
            f"{origin[0]} asks for the device {device!r}, but {error}\n"
            f"  Or {origin[1]}. `offloom devices` lists what is present."
        ) from None
    return name
