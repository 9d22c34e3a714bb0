"""What an exported function reaches: its arguments become C parameters, and the rest constants."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from offloom.emit.dialect import C
from offloom.frontend.python.values import element_type, is_complex
from offloom.ir import make
from offloom.support.boundary import ArrayKind, ListKind, Manifest, NumberKind, Step
from offloom.support.diagnostics import CompileError
from offloom.support.kinds import follow, passed_values, unwrap
from offloom.support.span import Span

Place = tuple[str | int, ...]
"""A parameter's name, and then the attributes and items that lead from it."""

LARGEST_CONSTANT = 2**20
"""In elements."""


def c_type(dtype: str) -> str:
    """Of a number, or of each part of a complex one."""
    type = element_type(dtype)
    return C.types[type] if type.is_float else "bool" if dtype == "bool" else f"{dtype}_t"


class Parameter(NamedTuple):
    place: Place
    dtype: str
    order: tuple[int, ...] | None
    """Of an array's axes, as in `ArrayKind`."""
    is_written: bool = False

    @property
    def name(self) -> str:
        return "_".join(map(str, self.place))

    def declarations(self) -> list[tuple[str, str]]:
        """C's types, each with what is added to the name."""
        type = c_type(self.dtype)
        if self.order is None:
            return [
                (f"{type} ", part) for part in (("_re", "_im") if is_complex(self.dtype) else ("",))
            ]
        extents = (("int64_t ", f"_n{axis}") for axis in range(len(self.order)))
        return [(f"{'' if self.is_written else 'const '}{type} *", ""), *extents]


class Reach:
    """The objects of one version's steps."""

    def __init__(
        self, manifest: Manifest, function: FunctionType, arguments: Sequence[Any], span: Span
    ) -> None:
        self.manifest, self.span = manifest, span
        self.objects: list[Any] = []
        self.places: list[Place | None] = []
        for route, source, key, *_ in manifest.steps:
            place: Place | None = None
            if route == "function":
                obj = function
            elif route == "argument":
                obj, place = unwrap(arguments[int(key)]), (function.__code__.co_varnames[int(key)],)
            else:
                obj = follow(route, self.objects[source], key)
                if route in ("attribute", "item") and (before := self.places[source]):
                    place = (*before, key)
            self.objects.append(obj)
            self.places.append(place)

    def fixed(self) -> dict[Place, object]:
        """The arguments whose values the code depends on."""
        return {
            place: obj
            for step, place, obj in zip(self.manifest.steps, self.places, self.objects, strict=True)
            if place and (step.fixed or obj is None or isinstance(obj, str | slice | range))
        }

    def passing(self) -> Iterator[tuple[int, Parameter]]:
        """The registers that pass values. Those that are not arguments have an empty place."""
        for register, step in enumerate(self.manifest.steps):
            place, is_written = self.places[register] or (), register in self.manifest.written
            if is_written and not place:
                self._refuse(step, "is changed, but an exported function has only a copy of it")
            match step.kind:
                case NumberKind(dtype):
                    yield register, Parameter(place, dtype, None)
                case ArrayKind(dtype, order):
                    yield register, Parameter(place, dtype, order, is_written)
                case ListKind((element,), None | "lists" as rows):
                    yield register, Parameter(place, element.dtype, (0, 1) if rows else (0,))
                case ListKind(elements) if elements:
                    self._refuse(step, "is a list that C has no type for")

    def constant(self, register: int, name: str) -> tuple[str, list[str]]:
        """A definition if it needs one, and what stands for its C parameters."""
        step, obj = self.manifest.steps[register], self.objects[register]
        values = passed_values(obj, step.kind)
        if isinstance(step.kind, NumberKind):
            return "", [_literal(value, step.kind.dtype) for value in values]
        (array,) = values
        if array.size > LARGEST_CONSTANT:
            self._refuse(step, f"has over {LARGEST_CONSTANT} numbers, too many to write into C")
        numbers = [_literal(value, array.dtype.name) for value in array.ravel().tolist()] or ["0"]
        rows = (", ".join(numbers[at : at + 4]) for at in range(0, len(numbers), 4))
        listed = "".join(f"    {row},\n" for row in rows)
        definition = f"static const {c_type(array.dtype.name)} {name}[] = {{\n{listed}}};"
        return definition, [name, *map(str, np.shape(obj))]

    def _refuse(self, step: Step, problem: str) -> None:
        name = f"'{step.key}'" if isinstance(step.key, str) else "an argument or an item"
        raise CompileError(f"{name} {problem}", self.span, "Pass it as an array argument.")


def _literal(value: float, dtype: str) -> str:
    return C.literal(make.const(value, element_type(dtype)))
