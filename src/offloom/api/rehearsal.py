"""Running a compiled call again and again, and leaving no trace of it.

The program is linked as if every object that it reaches were an argument. So copies can stand in
for globals and fields too, and the user's own objects are never written, not even for a moment.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from offloom.library.machine_code import global_generator
from offloom.runtime import arrays, tables
from offloom.runtime.programs import Match, Program
from offloom.runtime.support_library import DECLINED, REFUSED, SupportLibrary
from offloom.support import boundary as b
from offloom.support.kinds import Phantom
from offloom.support.objects import set_field

CHANGED = "objects that the function reaches changed while it was being tuned"
_CACHE_LINE = 64


class Rehearsal:
    """One call, which programs that differ only in their schedules can each make."""

    def __init__(self, match: Match, support: SupportLibrary, device: str) -> None:
        self._originals, self._support, self._device = match.registers, support, device
        self._manifest = manifest = match.program.manifest
        reached = {
            register: match.registers[register]
            for register, step in enumerate(manifest.steps)
            if isinstance(step.kind, b.ArrayKind)
        }
        self._copies: dict[int, np.ndarray] = {}
        for group in _overlapping(reached):
            if not group.keys().isdisjoint(manifest.written):
                self._copies |= _copy_together(group)
        self._fields: list[object] = []
        self._global_generator: object = None
        self._stand_ins: dict[int, Callable[..., object]] = {
            id(print): lambda *args, **options: None,
            id(set_field): lambda owner, name, value: self._fields.append(value),
            id(global_generator): lambda: self._global_generator,
        }

    def link(self, program: Program) -> tables.Table:
        manifest = program.manifest
        if (manifest.steps, manifest.written) != (self._manifest.steps, self._manifest.written):
            raise RuntimeError(CHANGED)
        detached = manifest._replace(
            steps=tuple(
                step._replace(route="argument", source=0, key=register)
                for register, step in enumerate(manifest.steps)
            ),
            outcomes=tuple(
                outcome._replace(template=self._muted(outcome.template))
                for outcome in manifest.outcomes
            ),
        )
        program = program._replace(manifest=detached)
        return tables.link_version(program, self._originals, self._device)

    def seconds(self, version: tables.Table, clock: Callable[[], float]) -> float:
        objects = self._fresh_objects()
        start = clock()
        self._run(version, objects)
        return clock() - start

    def results(self, version: tables.Table) -> list[np.ndarray]:
        """Copies of all the numbers that the call returns or writes."""
        objects = self._fresh_objects()
        result = self._run(version, objects)
        written = [objects[register] for register in self._manifest.written]
        lists = [obj for obj in objects if type(obj) is list]
        return list(_numbers_in([result, written, lists, self._fields]))

    def _run(self, version: tables.Table, objects: Sequence[Any]) -> object:
        result = self._support.attempt(version, None, *objects)
        if result is REFUSED or result is DECLINED:
            raise RuntimeError(CHANGED)
        return result

    def _fresh_objects(self) -> list[Any]:
        """For each register, with the values that the user's have."""
        for register in self._manifest.written:
            if (array := self._copies[register]).flags.writeable:
                _usable(array)[...] = _usable(self._originals[register])
        self._fields.clear()
        made = {id(self._originals[n]): _usable(array) for n, array in self._copies.items()}
        self._global_generator = copy.deepcopy(global_generator(), made)

        def stand_in(obj: Any) -> Any:
            if isinstance(obj, np.random.Generator | np.random.RandomState):
                return copy.deepcopy(obj, made)
            if type(obj) is list and id(obj) not in made:
                made[id(obj)] = list(obj)
            return made[id(obj)] if id(obj) in made else _usable(obj)

        return list(map(stand_in, self._originals))

    def _muted(self, template: b.Template) -> b.Template:
        match template:
            case b.Constant(value):
                return b.Constant(self._stand_ins.get(id(value), value))
            case b.Tuple(parts) | b.Choice(parts):
                return type(template)(tuple(map(self._muted, parts)))
            case b.Apply(function, arguments, keywords):
                return b.Apply(self._muted(function), tuple(map(self._muted, arguments)), keywords)
        return template


def agree(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> bool:
    """Integers must be equal, and floats in two thirds of the digits of their array's largest."""
    return len(actual) == len(expected) and all(map(_close, actual, expected))


def _close(got: np.ndarray, want: np.ndarray) -> bool:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return False
    if want.dtype.kind not in "fc":
        return np.array_equal(got, want)
    with np.errstate(all="ignore"):
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        return np.allclose(got, want, 0, largest * np.finfo(want.dtype).eps ** (2 / 3), True)


def _numbers_in(obj: object) -> Iterator[np.ndarray]:
    if isinstance(obj, tuple | list):
        for item in obj:
            yield from _numbers_in(item)
    elif isinstance(obj, arrays.Array):
        yield obj.numpy()
    elif isinstance(obj, np.ndarray | np.generic | int | float | complex):
        yield np.array(obj)


def _usable(obj: Any) -> Any:
    return arrays.wrap(obj) if isinstance(obj, Phantom) else obj


def _home(array: np.ndarray) -> str:
    return array.home if isinstance(array, Phantom) else "cpu"


def _overlapping(reached: dict[int, np.ndarray]) -> list[dict[int, np.ndarray]]:
    """Groups of arrays, such that no two groups' spans of memory meet."""
    groups: list[dict[int, np.ndarray]] = []
    end = ("", 0)
    for register in sorted(reached, key=lambda n: (_home(reached[n]), byte_bounds(reached[n]))):
        array = reached[register]
        low, high = byte_bounds(array)
        if (_home(array), low) >= end:
            groups.append({})
        groups[-1][register] = array
        end = max(end, (_home(array), high))
    return groups


def _copy_together(group: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    """With the same strides, distances and alignment, which decide both the code and its speed."""
    lows, highs = zip(*map(byte_bounds, group.values()), strict=True)
    home = _home(next(iter(group.values())))
    size = max(max(highs) - min(lows), 0) + _CACHE_LINE
    memory = arrays.allocate(home, size, np.uint8)._phantom
    shift = (min(lows) - memory.ctypes.data) % _CACHE_LINE - min(lows)
    copies = {}
    for register, array in group.items():
        cls = type(array) if isinstance(array, Phantom) else np.ndarray
        offset = array.ctypes.data + shift if array.size else 0
        copies[register] = new = cls(array.shape, array.dtype, memory, offset, array.strides)
        _usable(new)[...] = _usable(array)
        new.flags.writeable = array.flags.writeable
    return copies
