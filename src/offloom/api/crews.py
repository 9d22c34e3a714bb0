"""One call on several devices. A thread for each runs the function on a block of the rows.

The arrays that the function writes are split as for ranks of MPI. All see the others whole, and a
device is sent only what its rows use of them.
"""

from __future__ import annotations

import contextvars
import queue
import threading
import time
from collections.abc import Callable, Sequence
from itertools import accumulate, product
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from offloom.api.binding import is_variadic
from offloom.runtime.programs import reach
from offloom.sharing import teams
from offloom.sharing.teams import Blocks, Parcel, Team
from offloom.support.boundary import ArrayKind, Manifest
from offloom.support.diagnostics import NotShared
from offloom.support.kinds import homes

if TYPE_CHECKING:
    from offloom.api.dispatch import Dispatcher

T = TypeVar("T")
_VALUES, _ROWS = "values", "rows"
_WHOLE = 4096
"""What the weights add up to, more or less."""


class _Abandoned(Exception):
    """Another thread has failed."""


class _Share(Blocks):
    def __init__(self, block: Any, rows: int, offset: int, origin: Any = None) -> None:
        super().__init__(block, rows, offset)
        self.origin = origin

    def _zeros(self, length: int) -> np.ndarray:
        return np.zeros((length, *self._block.shape[1:]), self._block.dtype)


class _Member(Team):
    def __init__(self, rank: int, weights: Sequence[int], lines: dict[Any, Any]) -> None:
        super().__init__(rank, tuple(accumulate(weights, initial=0)))
        self.adopt, self._lines, self._awaited = _Share, lines, list[Parcel]()
        self.waited = self.busy = 0.0

    def _take(self, sender: int, line: str) -> Any:
        start = time.perf_counter()
        item = self._lines[sender, self.rank, line].get()
        self.waited += time.perf_counter() - start
        if item is _Abandoned:
            raise _Abandoned
        return item

    def gather(self, value: T) -> list[T]:
        for other in range(self.size):
            self._lines[self.rank, other, _VALUES].put(value)
        return [self._take(other, _VALUES) for other in range(self.size)]

    def post(self, sends: Sequence[Parcel], receives: Sequence[Parcel]) -> None:
        for other, rows in sends:
            self._lines[self.rank, other, _ROWS].put(rows.copy())
        self._awaited += receives

    def wait(self) -> None:
        while self._awaited:
            other, target = self._awaited.pop(0)
            target[...] = self._take(other, _ROWS)

    def abandon(self) -> None:
        for other, line in product(range(self.size), (_VALUES, _ROWS)):
            self._lines[self.rank, other, line].put(_Abandoned)


def members(weights: Sequence[int]) -> list[_Member]:
    ranks = range(len(weights))
    lines = {key: queue.SimpleQueue[Any]() for key in product(ranks, ranks, (_VALUES, _ROWS))}
    return [_Member(rank, weights, lines) for rank in ranks]


class Crew:
    """`alone` runs the function on one device, and `sharers` run their shares of it."""

    def __init__(self, alone: Dispatcher, sharers: Sequence[Dispatcher]) -> None:
        self._alone, self._sharers = alone, sharers
        self._manifest: Manifest | None = None
        self._whole: set[int] = set()
        """The arguments that it writes, but that cannot be split."""
        self.equal_weights = (_WHOLE // len(sharers),) * len(sharers)

    def _written(self, arguments: tuple[Any, ...]) -> list[int]:
        """Their positions."""
        function, manifest = self._alone.function, self._manifest
        if manifest is None or (objects := reach(manifest, function, arguments)) is None:
            self._manifest = manifest = self._alone.prepare(arguments)
            objects = manifest and reach(manifest, function, arguments)
        if not manifest or not objects or homes(manifest) or is_variadic(function.__code__):
            raise NotShared("its arguments must be NumPy's arrays, each passed by itself")
        arrays = [at for at, step in enumerate(manifest.steps) if isinstance(step.kind, ArrayKind)]
        for at in manifest.written:
            step, array = manifest.steps[at], objects[at]
            if step.route != "argument" or not array.flags.c_contiguous:
                raise NotShared("the arrays that it writes must be C-contiguous arguments")
            if any(np.may_share_memory(array, objects[n]) for n in arrays if n != at):
                raise NotShared("an array that it writes overlaps another")
        return [int(manifest.steps[at].key) for at in manifest.written]

    def share(self, arguments: tuple[Any, ...], written: list[int], team: Team) -> tuple[Any, ...]:
        """One member's arguments."""
        own = list(arguments)
        for at in written:
            if own[at].ndim and at not in self._whole:
                rows = team.own(len(own[at]))
                block = np.asarray(own[at])[rows.start : rows.stop]
                own[at] = _Share(block, len(own[at]), rows.start, own[at])
            elif team.rank:
                own[at] = own[at].copy()
        return tuple(own)

    def for_the_first(self, arguments: tuple[Any, ...], action: Callable[..., T]) -> T:
        """Gives `action` the first member's arguments, and runs nothing."""
        team = members(self.equal_weights)[0]
        return self._trying(arguments, lambda written: action(self.share(arguments, written, team)))

    def _trying(self, arguments: tuple[Any, ...], action: Callable[[list[int]], T]) -> T:
        written = self._written(arguments)
        while True:
            try:
                return action(written)
            except NotShared as refusal:
                if refusal.argument is None or refusal.argument in self._whole:
                    raise
                self._whole.add(refusal.argument)

    def call(
        self, arguments: tuple[Any, ...], weights: Sequence[int]
    ) -> tuple[Any, tuple[int, ...]]:
        """The result, and the weights with which all would have taken equally long.

        If it raises `NotShared`, nothing has run.
        """
        return self._trying(arguments, lambda written: self._run(arguments, written, weights))

    def _run(
        self, arguments: tuple[Any, ...], written: list[int], weights: Sequence[int]
    ) -> tuple[Any, tuple[int, ...]]:
        crew = members(weights)
        shares = [self.share(arguments, written, member) for member in crew]
        results: list[Any] = [None] * len(crew)
        errors: dict[int, BaseException] = {}

        def work(rank: int) -> None:
            teams.membership.team, start = crew[rank], time.perf_counter()
            try:
                results[rank] = self._sharers[rank].call_bound(shares[rank])
                for share in shares[rank]:
                    if isinstance(share, _Share) and share._block.flags.owndata:
                        rows = crew[rank].own(share._rows)
                        share.origin[rows.start : rows.stop] = share._part(rows)
            except BaseException as error:
                errors[rank] = error
                crew[rank].abandon()
            finally:
                teams.membership.team = None
                crew[rank].busy = time.perf_counter() - start - crew[rank].waited

        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(work, rank), daemon=True)
            for rank in range(1, len(crew))
        ]
        for thread in threads:
            thread.start()
        work(0)
        for thread in threads if all(isinstance(e, Exception) for e in [*errors.values()]) else ():
            thread.join()
        if errors:
            # That of the first rows is the one that Python would have met.
            raise errors[
                min([*errors], key=lambda rank: (isinstance(errors[rank], _Abandoned), rank))
            ]
        return _joined(results, crew, {}), balanced(weights, [member.busy for member in crew])


def balanced(weights: Sequence[int], seconds: Sequence[float]) -> tuple[int, ...]:
    rates = [weight / own for weight, own in zip(weights, seconds, strict=True)]
    return tuple(max(round(_WHOLE * rate / sum(rates)), 1) for rate in rates)


def _joined(parts: Sequence[Any], crew: Sequence[Team], made: dict[int, Any]) -> Any:
    first = parts[0]
    if isinstance(first, _Share):
        if first.origin is None and id(first) not in made:
            blocks = (p._part(team.own(p._rows)) for p, team in zip(parts, crew, strict=True))
            made[id(first)] = np.concatenate([*blocks])
        return made.get(id(first), first.origin)
    if not isinstance(first, tuple | list):
        return first
    items = [_joined(own, crew, made) for own in zip(*parts, strict=True)]
    is_same = all(new is old for new, old in zip(items, first, strict=True))
    return first if is_same else getattr(type(first), "_make", type(first))(items)
