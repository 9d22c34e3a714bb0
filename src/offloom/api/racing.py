"""`device="auto"`: the program's own calls try each device, and the fastest takes all later ones.

Nothing runs twice and nothing is copied for it. Calls are told apart by the rough sizes of their
arguments, and the winners are kept in the cache.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from offloom.api.binding import bind
from offloom.api.devices import devices
from offloom.runtime import cache
from offloom.runtime.arrays import Array
from offloom.support import settings
from offloom.support.diagnostics import DeviceError
from offloom.support.kinds import code_digest

if TYPE_CHECKING:
    from offloom.api.dispatch import Dispatcher

clock: Callable[[], float] = time.perf_counter

_TIMED_CALLS = 3
"""Of a device, after one that warms it up."""
_HOPELESS = 2.0
"""A device that takes so many times the best gets no more calls."""
_QUICKER_THAN_A_LAUNCH = 2e-5
_DEEPEST = 3
_RESIDENT = "resident"


def _rough(value: Any, depth: int = 0) -> Hashable:
    """Sizes count to within a factor of two."""
    kind = type(value)
    if kind is Array:
        return _RESIDENT
    if kind is np.ndarray:
        return value.dtype.char, value.size.bit_length()
    if kind is int or isinstance(value, np.integer):
        return int(value).bit_length()
    if kind is list:
        return len(value).bit_length()
    if kind is float or depth >= _DEEPEST or isinstance(value, type | ModuleType):
        return None
    parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    return tuple(_rough(part, depth + 1) for part in parts)


def _has_residents(key: Hashable) -> bool:
    return any(map(_has_residents, key)) if isinstance(key, tuple) else key == _RESIDENT


class Race:
    """`make` gives the function's dispatcher for a device."""

    def __init__(self, own: Dispatcher, make: Callable[[str], Dispatcher]) -> None:
        self.runners = {name: make(name) for name in devices()}
        function = own.function
        what = function.__qualname__, code_digest(function.__code__), own.options
        self._shelf = cache.Shelf(*what, list(self.runners), settings.threads(), "winners")
        self._times: dict[Hashable, dict[str, list[float]]] = {}
        self.winners: dict[Hashable, str] = self._stored()

    def _stored(self) -> dict[Hashable, str]:
        with contextlib.suppress(DeviceError):
            return dict(next((entry.record for entry in self._shelf.entries()), {}))
        return {}

    def entry_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable | None:
        """None if there is just the CPU, or an argument lives on a device."""
        key = tuple(map(_rough, (*args, *kwargs.values())))
        is_open = key in self.winners or (len(self.runners) > 1 and not _has_residents(key))
        return key if is_open else None

    def call(self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        while (name := self.winners.get(key)) is None:
            times = self._times.setdefault(key, {name: [] for name in self.runners})
            if (name := _next_to_try(times)) is None:
                self._settle(key, min(times, key=lambda own: min(times[own][1:] or [np.inf])))
            elif times[name] or self._can_run(name, args, kwargs):
                return self._timed(name, times, args, kwargs)
            else:
                times.pop(name, None)
        runner = self.runners[name]
        return (runner.entry or runner.call)(*args, **kwargs)

    def _can_run(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """A device may lack float64, say. The CPU's errors are the user's to see."""
        try:
            runner = self.runners[name]
            return name == "cpu" or runner.prepare(bind(runner.function, args, kwargs))
        except DeviceError:
            return False

    def _timed(
        self,
        name: str,
        times: dict[str, list[float]],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        runner, start = self.runners[name], clock()
        try:
            result = (runner.entry or runner.call)(*args, **kwargs)
        except DeviceError:
            if name != "cpu":
                times.pop(name, None)
            raise
        times.get(name, []).append(clock() - start)
        return result

    def _settle(self, key: Hashable, name: str) -> None:
        self.winners[key] = name
        self._times.pop(key, None)
        with contextlib.suppress(DeviceError):
            self._shelf.replace(self._stored() | self.winners)


def _next_to_try(times: dict[str, list[float]]) -> str | None:
    best = np.inf
    for name, own in list(times.items()):
        if best < _QUICKER_THAN_A_LAUNCH:
            break
        fastest = min(own[1:], default=0.0)
        if len(own) <= _TIMED_CALLS and fastest < _HOPELESS * best:
            return name
        best = min(best, fastest)
    return None
