"""Choosing the version of a function that serves a call, and compiling one if none does.

Calls normally stay in the support library, which tries the versions that are linked here. Only
those that all versions refuse arrive in `Dispatcher.call`.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from offloom.api import compiling
from offloom.api.binding import bind, is_variadic
from offloom.api.devices import CHOICE, chosen_device, contenders, home_among, home_of_arguments
from offloom.api.racing import Race
from offloom.runtime import discovery, support_library, tables
from offloom.runtime.programs import Match, Program, Programs
from offloom.runtime.support_library import DECLINED, REFUSED, SupportLibrary
from offloom.runtime.toolchain import Toolchain, find_toolchain
from offloom.sharing import teams
from offloom.support import settings
from offloom.support.boundary import Manifest, Options, Speculation
from offloom.support.diagnostics import CompileError, DeviceError, NotShared
from offloom.support.kinds import homes
from offloom.support.okl import STAND_IN

SPECULATIONS = (Speculation.EXTENTS, Speculation.RELATIONS, Speculation.RELATIONS)
"""Of the successive versions for one set of kinds. After these comes the general version."""

MOST_LINKED_VERSIONS = 32
"""Bounds what a call spends on versions that refuse it. The rest stay on disk."""

_MORE_DEGREES = 5
"""Versions for small operators of other sizes, before those count as well."""
_MOST_CHANGES_DURING_A_CALL = 3


class _Version(NamedTuple):
    program: Program
    code: CodeType
    calls: tuple[Any, ...]
    """Equal for two versions of one program if they serve the same calls."""
    table: tables.Table


class Dispatcher:
    def __init__(self, function: FunctionType, device: object, options: Options) -> None:
        self.function = function
        self.device = device
        self.options = options
        self.entry: Callable[..., Any] | None = None
        """Takes the function's arguments and runs no Python if a linked version serves them."""
        self._support: SupportLibrary | None = None
        self._races: dict[tuple[tuple[str, ...], int], Race] = {}
        self._holder: list[Any] = [None]
        self._versions: list[_Version] = []

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if settings.disabled() and STAND_IN not in self.function.__globals__:
            return self.function(*args, **kwargs)
        if (names := contenders(self.device)) is not None:
            race = self.race_among(names)
            if (key := race.entry_for(args, kwargs)) is not None:
                return race.call(key, args, kwargs)
        arguments = bind(self.function, args, kwargs)
        # The entry does not bind the arguments of a variadic function.
        run = self.call_bound if is_variadic(self.function.__code__) else self._find_and_call
        try:
            return run(arguments)
        except (CompileError, DeviceError) as error:
            # These speak of the user's code and machine; the compiler's frames are noise.
            raise error.with_traceback(None) from None

    def call_bound(self, arguments: tuple[Any, ...]) -> Any:
        for linked in self._versions:
            result = self._attempt(linked, arguments)
            if result is not REFUSED and result is not DECLINED:
                return result
        return self._find_and_call(arguments)

    def _find_and_call(self, arguments: tuple[Any, ...]) -> Any:
        declined: set[str] = set()
        changes = 0
        while changes < _MOST_CHANGES_DURING_A_CALL:
            version, is_new = self._next_version(arguments, declined)
            result = REFUSED if version is None else self._attempt(version, arguments)
            if version is None or result is REFUSED:
                changes += 1
            elif result is not DECLINED:
                return result
            elif is_new or not version.program.speculative:
                raise self._internal_error("declined the arguments that it was compiled for")
            else:
                declined.add(version.program.name)
        raise self._internal_error("reaches objects whose types change each time they are read")

    def race_among(self, names: tuple[str, ...]) -> Race:
        """Without names, among all devices. A forked process has other devices than its parent."""
        if (key := (names, os.getpid())) not in self._races:
            self._races[key] = Race(self, names)
        return self._races[key]

    def on(self, device: str, shared: bool = False) -> Dispatcher:
        return Dispatcher(self.function, device, self.options._replace(shared=shared))

    @property
    def has_ranks(self) -> bool:
        return any(version.program.manifest.protocol for version in self._versions)

    def prepare(self, arguments: tuple[Any, ...]) -> Manifest | None:
        """Compiles for a call without making it."""
        version, _ = self._next_version(arguments, set())
        return None if version is None else version.program.manifest

    def programs(self, arguments: tuple[Any, ...], toolchain: Toolchain, device: str) -> Programs:
        gpu = found.gpu if (found := discovery.find(device)) else None
        return Programs(self.function, arguments, self.options, toolchain, gpu)

    def unlink(self) -> None:
        """Sends the next calls back to the cache, where a new schedule may await them."""
        self._publish([])

    def _attempt(self, version: _Version, arguments: tuple[Any, ...]) -> Any:
        if self._support is None or version.code is not self.function.__code__:
            return REFUSED
        return self._support.attempt(version.table, self.function, *arguments)

    def _next_version(
        self, arguments: tuple[Any, ...], declined: set[str]
    ) -> tuple[_Version | None, bool]:
        """One that has not declined, and whether it was compiled just now."""
        device = chosen_device(self.device) or home_of_arguments(arguments)
        toolchain = find_toolchain()
        with compiling.one_at_a_time():
            support_library.prepare(toolchain)
            matches, wanted, is_new = self._find(arguments, declined, toolchain, device or "cpu")
            # Only a manifest tells which arrays a function reaches in tuples, fields and globals.
            if wanted and not device and (device := home_among(homes(wanted.manifest))):
                matches, wanted, is_new = self._find(arguments, declined, toolchain, device)
        device = device or "cpu"
        if wanted and wanted.manifest.protocol:
            # The ranks' caches may hold other versions, but all must run the same one.
            if not _is_agreed(wanted):
                with compiling.one_at_a_time():
                    matches, wanted, is_new = self._find(
                        arguments, declined, toolchain, device, True
                    )
                if not (wanted and _is_agreed(wanted)):
                    raise self._disagreement()
            matches = [match for match in matches if match.program.name == wanted.name][:1]
        with compiling.one_at_a_time():
            return wanted and self._link(matches, toolchain, wanted, device), is_new

    def _disagreement(self) -> CompileError:
        code = self.function.__code__
        problem = f"the ranks call {code.co_qualname} ({code.co_filename}:{code.co_firstlineno})"
        if self.options.shared:
            return NotShared("the devices would split it in different ways")
        advice = "Give every rank the same kind of device, and the same arguments."
        return CompileError(f"{problem} with arguments that differ", None, advice)

    def _find(
        self,
        arguments: tuple[Any, ...],
        declined: set[str],
        toolchain: Toolchain,
        device: str,
        afresh: bool = False,
    ) -> tuple[list[Match], Program | None, bool]:
        """All programs that suit the call, the one to try, and whether that is new."""
        programs = self.programs(arguments, toolchain, device)
        programs = programs.under(programs.stored_schedule())
        matches = list(programs.matches())
        untried = [program for program, _ in matches if program.name not in declined]
        if untried and not afresh:
            return matches, min(untried, key=_generality), False
        # Halos cannot be told without knowing which shapes agree.
        has_ranks = any(program.manifest.protocol for program, _ in matches)
        last = Speculation.RELATIONS if has_ranks else Speculation.NONE
        degrees = {p.name for p, _ in matches if p.manifest.fixes_operators} & declined
        speculation = (*SPECULATIONS[len(declined) - min(len(degrees), _MORE_DEGREES) :], last)[0]
        compiled = compiling.compile_version(
            self.function, arguments, programs.options, speculation, programs.gpu
        )
        added = programs.add(*compiled, bool(speculation) or compiled[0].is_pinned)
        return ([added, *matches], added.program, True) if added else ([], None, True)

    def _link(
        self, matches: list[Match], toolchain: Toolchain, wanted: Program, device: str
    ) -> _Version:
        """Puts all of them first, so that a general version never hides a faster one."""
        self._support = support_library.load(toolchain)
        code = self.function.__code__
        linked = {(v.program.name, v.calls): v for v in self._versions if v.code is code}
        chooser = CHOICE if self.device is None else None
        first = []
        for program, registers in sorted(matches, key=lambda match: _generality(match.program)):
            calls = (tables.witnesses(program, registers), device, chooser and chooser.get(None))
            version = linked.pop((program.name, calls), None)
            if version is None:
                table = tables.link_version(program, registers, device, chooser)
                version = _Version(program, code, calls, table)
            first.append(version)
        self._publish([*first, *linked.values()][:MOST_LINKED_VERSIONS])
        self.entry = self.entry or self._support.new_entry(self._holder)
        return next(version for version in first if version.program.name == wanted.name)

    def _publish(self, versions: list[_Version]) -> None:
        self._versions = versions
        linked_tables = [version.table for version in versions]
        self._holder[0] = tables.link_dispatch(self.function, linked_tables, self.call)

    def _internal_error(self, problem: str) -> RuntimeError:
        code = self.function.__code__
        return RuntimeError(
            f"internal error in offloom: {self.function.__qualname__} "
            f"({code.co_filename}:{code.co_firstlineno}) {problem}"
        )


def _is_agreed(program: Program) -> bool:
    return len(set(teams.current().gather(program.manifest.protocol))) == 1


def _generality(program: Program) -> tuple[bool, int]:
    return not program.speculative, len(program.overlaps)
