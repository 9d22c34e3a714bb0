"""Compiled versions of a function: storing them, and finding those that suit a call."""

from __future__ import annotations

import copy
import ctypes
import functools
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from offloom.runtime import cache, support_library
from offloom.runtime.host import cpu_identity
from offloom.runtime.toolchain import Toolchain, broken_compiler, build_kernel
from offloom.support.boundary import ArrayKind, Manifest, Options
from offloom.support.diagnostics import DeviceError
from offloom.support.kinds import code_digest, follow, kind_of, same_kind, unwrap
from offloom.support.schedule import Schedule
from offloom.target.gpu import Gpu


class Program(NamedTuple):
    name: str
    manifest: Manifest
    speculative: bool
    overlaps: tuple[tuple[int, int], ...]
    """Registers whose arrays overlapped when it was compiled. It serves only calls where they
    do, because other calls deserve code that need not allow for it."""
    library: str

    def exports(self) -> tuple[int, int]:
        """The address of `offloom_main`, and `offloom_out_slots`."""
        return _open(self.library)


class Match(NamedTuple):
    program: Program
    registers: list[Any]


class Programs:
    """Those of one function for one choice of options and of the arguments' own kinds."""

    def __init__(
        self,
        function: FunctionType,
        arguments: tuple[Any, ...],
        options: Options,
        toolchain: Toolchain,
        gpu: Gpu | None = None,
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._toolchain = toolchain
        self.options, self.gpu = options, gpu
        kinds = [_kind_or_none(argument) for argument in arguments]
        self._key = (code_digest(function.__code__), kinds, gpu, toolchain.identity, environment())

    @property
    def _shelf(self) -> cache.Shelf:
        return cache.Shelf(*self._key, self.options)

    @property
    def _schedule_shelf(self) -> cache.Shelf:
        return cache.Shelf(*self._key, self.options, "schedule")

    def stored_schedule(self) -> Schedule | None:
        """What `f.tune` chose in place of the schedule in these options."""
        return next((entry.record for entry in self._schedule_shelf.entries()), None)

    def store_schedule(self, schedule: Schedule) -> None:
        self._schedule_shelf.replace(schedule)

    def under(self, schedule: Schedule | None) -> Programs:
        """Those that differ only in having this schedule, if it is one."""
        other = copy.copy(self)
        other.options = self.options._replace(schedule=schedule or self.options.schedule)
        return other

    def matches(self) -> Iterator[Match]:
        """The stored ones whose kinds and overlaps are this call's."""
        for entry in self._shelf.entries():
            manifest, _, overlaps = entry.record
            registers = reach(manifest, self._function, self._arguments)
            if (
                registers is not None
                and all(_overlap(registers, pair) for pair in overlaps)
                and not any(_overlap(registers, pair) for pair in manifest.disjoint)
                and _can_open(entry.library)
            ):
                yield Match(_program(entry), registers)

    def add(self, manifest: Manifest, source: str, speculative: bool) -> Match | None:
        """Builds and stores a program. None if the objects are no longer what it expects."""
        registers = reach(manifest, self._function, self._arguments)
        if registers is None:
            return None
        arrays = [n for n, step in enumerate(manifest.steps) if isinstance(step.kind, ArrayKind)]
        pairs = itertools.combinations(arrays, 2)
        overlaps = tuple(pair for pair in pairs if _overlap(registers, pair))
        try:
            library = build_kernel(self._toolchain, source, self._shelf.scratch_path())
        except DeviceError as error:
            support_library.load(self._toolchain)  # Raises if the compiler is to blame.
            error.add_note("This compiler built other code, so the fault may be offloom's.")
            raise
        entry = self._shelf.add((manifest, speculative, overlaps), library)
        try:
            _open(entry.library)
        except OSError as error:
            raise broken_compiler(self._toolchain, str(error)) from None
        return Match(_program(entry), registers)


def reach(manifest: Manifest, function: FunctionType, arguments: Sequence[Any]) -> list[Any] | None:
    """The objects of the steps, if all are of their kinds."""
    registers: list[Any] = []
    for step in manifest.steps:
        try:
            if step.route == "function":
                obj = function
            elif step.route == "argument":
                obj = unwrap(arguments[int(step.key)])
            else:
                obj = follow(step.route, registers[step.source], step.key)
            if not same_kind(kind_of(obj, step.fixed), step.kind):
                return None
        except Exception:  # The compiler will meet it too, and knows the user's line.
            return None
        registers.append(obj)
    return registers


def _program(entry: cache.Entry) -> Program:
    manifest, speculative, overlaps = entry.record
    return Program(entry.name, manifest, speculative, overlaps, entry.library)


def _kind_or_none(argument: object) -> object:
    try:
        return kind_of(argument)
    except (TypeError, OverflowError):
        return None


def _overlap(registers: Sequence[Any], pair: tuple[int, int]) -> bool:
    return bool(np.may_share_memory(registers[pair[0]], registers[pair[1]]))


@functools.cache
def _open(path: str) -> tuple[int, int]:
    """Libraries stay loaded, since another thread may be running in any of them."""
    if not cache.is_intact(path):
        raise OSError(f"{path} is damaged")
    library = ctypes.CDLL(path)
    main = ctypes.addressof(ctypes.c_char.in_dll(library, "offloom_main"))
    return main, ctypes.c_int.in_dll(library, "offloom_out_slots").value


def _can_open(path: str) -> bool:
    try:
        _open(path)
    except OSError:
        return False
    return True


@functools.cache
def environment() -> str:
    """Everything else that decides what code a function becomes."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    facts = (sys.version, sys.flags.optimize, np.__version__, cpu_identity(), _stamps(package))
    return cache.checksum(ascii(facts).encode())


def _stamps(folder: str) -> list[tuple[str, int, int]]:
    """Sizes and times stand for offloom's own sources, which would take too long to read."""
    stamps = []
    with os.scandir(folder) as children:
        for child in children:
            if child.name.endswith((".py", ".c", ".h")):
                stamps.append((child.name, child.stat().st_size, child.stat().st_mtime_ns))
            elif child.is_dir() and child.name != "__pycache__":
                stamps += _stamps(child.path)
    return sorted(stamps)
