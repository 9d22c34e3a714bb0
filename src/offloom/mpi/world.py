"""The processes as a team. One that fails or leaves early takes the others with it."""

from __future__ import annotations

import atexit
import itertools
import os
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from offloom.sharing import teams
from offloom.sharing.teams import Parcel, Team
from offloom.support import settings
from offloom.support.diagnostics import DeviceError

T = TypeVar("T")

_DATA, _FAREWELL = range(2)
_SPINS, _LONG_WAIT = 20, 20_000
_LARGEST_MESSAGE = 2**30


class _Alone(Team):
    """A program that was started without `mpiexec`."""

    def __init__(self) -> None:
        super().__init__(0, (0, 1))

    def gather(self, value: T) -> list[T]:
        return [value]

    def post(self, sends: Sequence[Parcel], receives: Sequence[Parcel]) -> None:
        for (_, source), (_, target) in zip(sends, receives, strict=True):
            target[...] = source

    def wait(self) -> None:
        pass


class _Processes(Team):
    def __init__(self, mpi: Any) -> None:
        # Its own communicator keeps these messages apart from the program's.
        self._mpi, self._comm = mpi, mpi.COMM_WORLD.Dup()
        super().__init__(self._comm.rank, tuple(range(self._comm.size + 1)))
        self._requests: list[Any] = []
        self._steps = 0
        self._farewell = self._comm.irecv(source=(self.rank - 1) % self.size, tag=_FAREWELL)
        self._last_step: int | None = None
        """Of the rank before this one, once it has left."""
        self._report = sys.excepthook
        sys.excepthook = self._end_all
        self._process = os.getpid()
        atexit.register(self._leave)

    def gather(self, value: T) -> list[T]:
        self._meet()
        found: list[T] = self._comm.allgather(value)
        return found

    def reduce(self, value: T, combine: Callable[[T, T], T]) -> T:
        self._meet()
        total: T = self._comm.allreduce(value, combine)
        return total

    def require_equal(self, numbers: tuple[Any, ...]) -> None:
        self._steps += 1
        digest = zlib.crc32(repr(numbers).encode())
        both = np.array([digest, -digest])
        self._finish([self._comm.Iallreduce(self._mpi.IN_PLACE, both, self._mpi.MAX)])
        if both[0] != -both[1]:
            first, *others = self.gather(repr(numbers))
            rank, theirs = next(pair for pair in enumerate(others, 1) if pair[1] != first)
            raise ValueError(
                f"every rank must pass the same numbers, but rank 0 has {first} "
                f"and rank {rank} has {theirs}"
            )

    def _meet(self) -> None:
        self._steps += 1
        self._finish([self._comm.Ibarrier()])

    def post(self, sends: Sequence[Parcel], receives: Sequence[Parcel]) -> None:
        self._steps += 1
        for start, parcels in ((self._comm.Irecv, receives), (self._comm.Isend, sends)):
            for other, array in parcels:
                data = array.reshape(-1).view(np.uint8)
                for at in range(0, len(data), _LARGEST_MESSAGE):
                    self._requests.append(start(data[at : at + _LARGEST_MESSAGE], other, _DATA))

    def wait(self) -> None:
        requests, self._requests = self._requests, []
        self._finish(requests)

    def _finish(self, requests: list[Any]) -> None:
        """MPI's own waits are deaf to Ctrl-C, and keep the core from a rank that shares it."""
        for spins in itertools.count():
            if self._mpi.Request.Testall(requests):
                return
            if spins > _LONG_WAIT:
                self._look_for_farewell()
                time.sleep(1e-4)
            elif spins > _SPINS:
                os.sched_yield()

    def _look_for_farewell(self) -> None:
        if self._last_step is None:
            _, self._last_step = self._farewell.test()
        if self._last_step is not None and self._last_step < self._steps:
            raise RuntimeError(
                f"rank {(self.rank - 1) % self.size} has left the program, but rank {self.rank} "
                "waits for it; every rank must make the same calls"
            )

    def _leave(self) -> None:
        if os.getpid() == self._process and not self._mpi.Is_finalized():
            self._comm.send(self._steps, (self.rank + 1) % self.size, _FAREWELL)
            while self._last_step is None:
                time.sleep(1e-3)
                _, self._last_step = self._farewell.test()

    def _end_all(self, *error: Any) -> None:
        time.sleep(0.5 * bool(self.rank))  # If all have failed alike, the first speaks for them.
        print(f"rank {self.rank} of {self.size} has failed:", file=sys.stderr)
        self._report(*error)
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.1)  # The launcher may drop what it has not passed on.
        self._mpi.COMM_WORLD.Abort(1)


def _join() -> Team:
    expected = settings.ranks()
    if expected is None and "mpi4py.MPI" not in sys.modules:
        return _Alone()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        if expected == 1:
            return _Alone()
        raise DeviceError(
            f"offloom.mpi needs mpi4py and an MPI library ({str(error).splitlines()[0]}).\n"
            "  Install them with: pip install 'offloom[mpi]'"
        ) from None
    if expected and expected > 1 and MPI.COMM_WORLD.size == 1:
        raise DeviceError(
            f"{expected} processes were started, but MPI sees each one alone.\n"
            "  Use the mpiexec of the MPI library that mpi4py loads."
        )
    return _Processes(MPI) if MPI.COMM_WORLD.size > 1 else _Alone()


WORLD = _join()
teams.worlds.append(WORLD)
rank: int = WORLD.rank
size: int = WORLD.size


def allgather(value: T) -> list[T]:
    """Every rank's value, which may be anything that pickles, in the order of the ranks."""
    return WORLD.gather(value)


def allreduce(value: T, combine: Callable[[Any, Any], Any] = np.add) -> T:
    """Combines the ranks' numbers or arrays. All get the same bits."""
    return WORLD.reduce(value, combine)
