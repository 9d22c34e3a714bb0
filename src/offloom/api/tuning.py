"""`f.tune(...)`: searching for the schedule that is fastest for one call, and storing it."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from offloom.api import compiling
from offloom.api.devices import chosen_device, home_among, home_of_arguments
from offloom.api.dispatch import Dispatcher
from offloom.api.rehearsal import CHANGED, Rehearsal, agree
from offloom.driver.explain import settings_of, spelled
from offloom.runtime import support_library
from offloom.runtime.programs import Match
from offloom.runtime.tables import Table
from offloom.runtime.toolchain import find_toolchain
from offloom.support.boundary import Manifest, Speculation
from offloom.support.kinds import homes
from offloom.support.schedule import ALTERNATIVES, Schedule

clock: Callable[[], float] = time.perf_counter

BUDGET = 60.0
"""The seconds after which no other candidate is started."""

_ROUNDS, _MOST_LOSSES, _MARGIN = 9, 1, 1.03
"""A challenger must be faster by the margin in all rounds but one. Even with no margin, noise
alone would do that once in 51 times."""

_SAMPLE_SECONDS, _MOST_CALLS_IN_A_SAMPLE = 0.005, 50


@dataclass(frozen=True, repr=False)
class Tuning:
    function: str
    device: str
    default_seconds: float
    seconds: float
    settings: dict[str, Any]
    """Those in which the winner differs from the default."""
    timed: int
    """How many schedules were, with the default."""
    discarded: tuple[str, ...]
    """The schedules that failed or gave other results, each with the reason."""
    finished: bool
    """False if the time ran out."""

    @property
    def speedup(self) -> float:
        return self.default_seconds / self.seconds if self.seconds else 1.0

    def __repr__(self) -> str:
        outcome = "and nothing beat it"
        if self.settings:
            outcome = (
                f"{self.seconds * 1e3:.4g} ms tuned ({self.speedup:.2f}x) "
                f"with {spelled(self.settings)}"
            )
        return "\n".join([
            f"{self.function} on {self.device}: "
            f"{self.default_seconds * 1e3:.4g} ms by default, {outcome}",
            f"schedules timed: {self.timed}{'' if self.finished else ', until the time ran out'}",
            *(f"discarded {reason}" for reason in self.discarded),
        ])  # fmt: skip


def tune(dispatcher: Dispatcher, arguments: tuple[Any, ...]) -> Tuning:
    with _progress(dispatcher.function.__name__) as show:
        search = _Search(dispatcher, arguments)
        try:
            finished = search.descend(show)
        except KeyboardInterrupt:
            if search.best is not search.default:  # It has earned its place all the same.
                search.store()
            raise
        search.store()
        return search.summary(finished)


class _Candidate(NamedTuple):
    schedule: Schedule
    version: Table


class _Search:
    def __init__(self, dispatcher: Dispatcher, arguments: tuple[Any, ...]) -> None:
        self._deadline = clock() + BUDGET
        self._dispatcher, self._arguments = dispatcher, arguments
        self._toolchain = find_toolchain()
        support_library.prepare(self._toolchain)
        schedule = dispatcher.options.schedule
        device = chosen_device(dispatcher.device) or home_of_arguments(arguments)
        manifest, source = self._start_on(device or "cpu")
        if not device and (home := home_among(homes(manifest))):
            manifest, source = self._start_on(home)
        if manifest.protocol:
            raise TypeError(
                "tune takes no distributed arrays, since ranks would choose differently"
            )

        match = self._build(schedule, manifest, source)
        self._rehearsal = Rehearsal(match, support_library.load(self._toolchain), self._device)
        self.default = self.best = _Candidate(schedule, self._rehearsal.link(match.program))
        self._expected = self._rehearsal.results(self.default.version)
        self._tried, self._codes = {schedule}, {(source, manifest.kernels)}
        self._timed = 1
        self._discarded: list[str] = []

    def descend(self, show: Callable[[int, int], None]) -> bool:
        """Changes one setting at a time, until no change wins. False if the time ran out."""
        moves = [
            {name: value}
            for name, values in ALTERNATIVES.items()
            for value in (*values, getattr(self.default.schedule, name))
            if name != "variant" or self.default.schedule.variant is None
        ]
        done, needed = 0, len(moves)
        while done < needed:
            show(done, needed)
            schedule = self.best.schedule._replace(**moves[done % len(moves)])
            done += 1
            if schedule in self._tried:
                continue
            if clock() >= self._deadline:
                return False
            self._tried.add(schedule)
            if (challenger := self._admit(schedule)) and self._wins(challenger):
                self.best, needed = challenger, done + len(moves)
        return True

    def store(self) -> None:
        with compiling.one_at_a_time():
            self._programs.store_schedule(self.best.schedule)
            self._dispatcher.unlink()

    def summary(self, finished: bool) -> Tuning:
        # Timed afresh, because the rounds that chose the winner flatter it.
        distinct = [self.default] if self.best is self.default else [self.default, self.best]
        times = [statistics.median(column) for column in zip(*self._rounds(*distinct), strict=True)]
        return Tuning(
            self._dispatcher.function.__name__, self._device, times[0], times[-1],
            settings_of(self.best.schedule),
            self._timed, tuple(self._discarded), finished,
        )  # fmt: skip

    def _start_on(self, device: str) -> tuple[Manifest, str]:
        self._device = device
        self._programs = self._dispatcher.programs(self._arguments, self._toolchain, device)
        return self._compile(self._dispatcher.options.schedule)

    def _compile(self, schedule: Schedule) -> tuple[Manifest, str]:
        function, programs = self._dispatcher.function, self._programs.under(schedule)
        with compiling.one_at_a_time():
            return compiling.compile_version(
                function, self._arguments, programs.options, Speculation.EXTENTS, programs.gpu
            )

    def _build(self, schedule: Schedule, manifest: Manifest, source: str) -> Match:
        """It goes into the cache, so the winner is never compiled twice."""
        with compiling.one_at_a_time():
            match = self._programs.under(schedule).add(manifest, source, speculative=True)
        if match is None:
            raise RuntimeError(CHANGED)
        return match

    def _admit(self, schedule: Schedule) -> _Candidate | None:
        """None unless its code is new and gives the default's results."""
        try:
            manifest, source = self._compile(schedule)
            if (code := (source, manifest.kernels)) in self._codes:
                return None
            self._codes.add(code)
            version = self._rehearsal.link(self._build(schedule, manifest, source).program)
            if agree(self._rehearsal.results(version), self._expected):
                return _Candidate(schedule, version)
            reason = "its results differ from the default's"
        except Exception as error:  # The default ran, so the schedule is to blame.
            reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        self._discarded.append(f"{spelled(settings_of(schedule))}: {reason}")
        return None

    def _wins(self, challenger: _Candidate) -> bool:
        self._timed += 1
        losses = 0
        for old, new in self._rounds(self.best, challenger):
            losses += new * _MARGIN >= old
            if losses > _MOST_LOSSES:
                return False
        return True

    def _rounds(self, *candidates: _Candidate) -> Iterator[list[float]]:
        """They take turns to go first, so that a drifting machine favours neither."""
        for number in range(_ROUNDS):
            order = -1 if number % 2 else 1
            yield [self._sample(candidate) for candidate in candidates[::order]][::order]

    def _sample(self, candidate: _Candidate) -> float:
        best, end = math.inf, clock() + _SAMPLE_SECONDS
        for _ in range(_MOST_CALLS_IN_A_SAMPLE):
            best = min(best, self._rehearsal.seconds(candidate.version, clock))
            if clock() >= end:
                break
        return best


@contextlib.contextmanager
def _progress(name: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    # With no thread to refresh it, the bar takes no time from what is being measured.
    bar = Progress(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    task = bar.add_task(f"Tuning {name}", total=None)
    with bar if console.is_terminal or console.is_jupyter else contextlib.nullcontext():
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
