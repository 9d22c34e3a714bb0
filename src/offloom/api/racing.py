"""`device="auto"` and lists of devices: the program's own calls try each device, and for a list all
of them together. The fastest way takes all later calls.

Nothing runs twice and nothing is copied for it. Calls are told apart by the rough sizes of their
arguments, and the winners are kept in the cache.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from offloom.api.binding import bind
from offloom.api.devices import devices
from offloom.runtime import cache
from offloom.runtime.arrays import Array
from offloom.runtime.programs import environment
from offloom.sharing.teams import Blocks
from offloom.support import settings
from offloom.support.diagnostics import DeviceError, NotShared
from offloom.support.kinds import code_digest

if TYPE_CHECKING:
    from offloom.api.dispatch import Dispatcher

Winner: TypeAlias = str | tuple[int, ...]
"""A device, or the weights with which all share the call."""

clock: Callable[[], float] = time.perf_counter

_TIMED_CALLS = 3
"""Of a device, after one that warms it up."""
_LEAST_TIMED, _MOST_CALLS = 0.03, 20
"""Short calls get more, since the first few wait for threads to wake."""
_SHARED_CALLS = 5
"""Each moves the shares towards equal times."""
_TOGETHER = "together"
_MARGIN = 1.03
"""By which the devices together must beat one alone, since their times vary more."""
_HOPELESS = 2.0
"""A device that takes so many times the best gets no more calls."""
_QUICKER_THAN_A_LAUNCH = 2e-5
_DEEPEST = 3
_RESIDENT = "resident"


def _rough(value: Any, depth: int = 0) -> Hashable:
    """Sizes count to within a factor of two."""
    kind = type(value)
    if kind is Array or isinstance(value, Blocks):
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
    """Without `names`, among all devices, each alone."""

    def __init__(self, own: Dispatcher, names: tuple[str, ...]) -> None:
        self.runners = {name: own.on(name) for name in names or devices()}
        self.crew = None
        if names:
            from offloom.api.crews import Crew

            self.crew = Crew(self.runners[names[0]], [own.on(name, True) for name in names])
        self._function = function = own.function
        what = function.__qualname__, code_digest(function.__code__), own.options, bool(names)
        self._shelf = cache.Shelf(
            *what, list(self.runners), settings.threads(), environment(), "winners"
        )
        self._times: dict[Hashable, dict[str, list[float]]] = {}
        self._weights: dict[Hashable, list[tuple[int, ...]]] = {}
        """Of each shared call so far, and of the next."""
        self.winners: dict[Hashable, Winner] = self._stored()

    def _stored(self) -> dict[Hashable, Winner]:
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
            names = [_TOGETHER] * bool(self.crew) + list(self.runners)
            times = self._times.setdefault(key, {name: [] for name in names})
            if self.runners.get("cpu") and self.runners["cpu"].has_ranks:
                name = "cpu"  # Ranks that chose by their own clocks would part ways.
                break
            if (name := _next_to_try(times)) is None:
                self._settle(key, self._best(key, times))
            elif name == _TOGETHER:
                with contextlib.suppress(NotShared):
                    return self._together(key, times[name], args, kwargs)
                times.pop(name, None)
            elif times[name] or self._can_run(name, args, kwargs):
                return self._timed(name, times, args, kwargs)
            else:
                times.pop(name, None)
        if isinstance(name, tuple):
            with contextlib.suppress(NotShared):
                return self._shared(name, args, kwargs)[0]
            name = next(iter(self.runners))
        runner = self.runners[name]
        return (runner.entry or runner.call)(*args, **kwargs)

    def _shared(
        self, weights: tuple[int, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, tuple[int, ...]]:
        assert self.crew is not None
        return self.crew.call(bind(self._function, args, kwargs), weights)

    def _together(
        self, key: Hashable, times: list[float], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        assert self.crew is not None
        tried, start = self._weights.setdefault(key, [self.crew.equal_weights]), clock()
        result, balanced = self._shared(tried[-1], args, kwargs)
        tried.append(balanced if times else tried[-1])  # The first call compiles.
        times.append(clock() - start)
        return result

    def _best(self, key: Hashable, times: dict[str, list[float]]) -> Winner:
        fastest = {name: min(own[1:], default=np.inf) for name, own in times.items()}
        name = min(fastest, key=lambda own: fastest[own] * (_MARGIN if own == _TOGETHER else 1))
        return self._weights[key][times[name].index(fastest[name])] if name == _TOGETHER else name

    def _can_run(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """A device may lack float64, say. The CPU's errors are the user's to see."""
        try:
            runner = self.runners[name]
            return name == "cpu" or bool(runner.prepare(bind(runner.function, args, kwargs)))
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

    def _settle(self, key: Hashable, name: Winner) -> None:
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
        most = _SHARED_CALLS if name == _TOGETHER else _TIMED_CALLS
        is_unsure = len(own) <= _MOST_CALLS and sum(own[1:]) < _LEAST_TIMED
        if is_unsure or (len(own) <= most and fastest < _HOPELESS * best):
            return name
        best = min(best, fastest)
    return None
