"""The objects that a function reaches from outside: arguments, globals, cells and attributes.

Each is recorded as a step of the manifest, so that later calls can find it and check its kind.
Numbers and arrays become parameters, so new values do not need new code.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from offloom.frontend.python import arrays, lists
from offloom.frontend.python.context import Context
from offloom.frontend.python.small_operators import extents_to_fix
from offloom.frontend.python.values import (
    UNBOUND,
    Array,
    Items,
    List,
    Outside,
    Range,
    Scalar,
    Slice,
    Static,
    Value,
    constant,
    element_type,
    is_complex,
    part_type,
)
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Extent, Split, Stmt, Var, Variable, View
from offloom.ir.traverse import defined_in
from offloom.ir.types import ArrayType
from offloom.sharing.teams import Blocks
from offloom.support.boundary import (
    LARGEST_EXTENT,
    ArrayKind,
    ConstantKind,
    ListKind,
    MissingKind,
    NumberKind,
    Route,
    SequenceKind,
    Speculation,
    Step,
)
from offloom.support.kinds import MISSING, follow, kind_of, passed_values, unwrap

LONGEST_SEQUENCE = 1000
LONGEST_FIXED_ROW = 8
LARGE_ARRAY = 512
"""In a call with so many elements, code is specialised for the length of short rows."""
FIXED_MODULES = frozenset(
    {"numpy", "math", "cmath", "builtins", "operator", "itertools", "offloom"}
)


class Inputs:
    def __init__(
        self,
        ctx: Context,
        function: FunctionType,
        arguments: Sequence[Any],
        speculation: Speculation,
    ) -> None:
        self.steps: list[Step] = []
        self.objects: list[Any] = []
        self.parameters: list[Variable] = []
        self.arrays: dict[ArrayVar, int] = {}
        """The register of each array parameter that is the caller's own memory."""
        self.blocks: dict[ArrayVar, Split] = {}
        self.wholes: dict[ArrayVar, ArrayVar] = {}
        """The views that stand for all of a distributed array, with this rank's blocks."""
        self.prologue: list[Stmt] = []
        """Statements that come before all others."""
        self.outermost: set[Variable] = set()
        """The parameters and the prologue's variables, which are in scope everywhere."""
        self.changed_lists: dict[int, List] = {}
        self.prepared: dict[Value, list[Value]] = {}
        """The results of the calls that the prologue makes."""
        self._is_block = False
        self._names: dict[str, str] = {}
        self._numbers: dict[Var, int] = {}
        self._reached: dict[tuple[Route, int, str | int, bool], Value] = {}
        self._ctx = ctx
        large = any(_size(argument) >= LARGE_ARRAY for argument in map(unwrap, arguments))
        self._fixes_rows = large and speculation is Speculation.EXTENTS
        self.small = extents_to_fix(arguments) if speculation is Speculation.EXTENTS else set()
        self._roots = {"function": [function], "argument": arguments}

    def reach(self, route: Route, source: int, key: Any, fixed: bool = False) -> Value:
        """`UNBOUND` if there is no such object."""
        if (route, source, key, fixed) not in self._reached:
            if route in self._roots:
                obj = unwrap(self._roots[route][key])
            else:
                obj = follow(route, self.objects[source], key)
            constant_number = fixed or (route != "argument" and _is_huge(obj))
            try:
                kind = kind_of(obj, constant_number)
            except (TypeError, OverflowError) as error:
                name = f"'{key}': " if isinstance(key, str) else ""
                raise type(error)(f"{name}{error} ({self._ctx.span})") from None
            self.steps.append(Step(route, source, key, kind, constant_number))
            self.objects.append(obj)
            self._reached[route, source, key, fixed] = self._changeable(
                self._value(len(self.steps) - 1)
            )
        return self._reached[route, source, key, fixed]

    def follow(self, route: Route, source: Static, key: Any = "") -> Value:
        obj = source.obj
        unchanging = isinstance(obj, ModuleType) and obj.__name__.partition(".")[0] in FIXED_MODULES
        if source.register is not None and not unchanging:
            return self.reach(route, source.register, key)
        found = follow(route, obj, key)
        return UNBOUND if found is MISSING else constant(found)

    def fix(self, value: Value) -> Value:
        """Specialises the code for a number that came from outside, which becomes a constant."""
        if isinstance(value, Items):
            return replace(value, items=tuple(map(self.fix, value.items)))
        if isinstance(value, Scalar) and value.expr in self._numbers:
            assert isinstance(value.expr, Var)
            step = self.steps[self._numbers[value.expr]]
            fixed = self.reach(step.route, step.source, step.key, fixed=True)
            assert isinstance(fixed, Scalar)
            return Scalar(value.kind, fixed.parts) if len(value.parts) == 1 else value
        return value

    def overlapping(self) -> set[frozenset[ArrayVar]]:
        found = {
            frozenset({first, second})
            for (first, one), (second, other) in combinations(self.arrays.items(), 2)
            if np.may_share_memory(self.objects[one], self.objects[other])
        }
        for array, register in self.arrays.items():
            if getattr(self.steps[register].kind, "layout", "") == "overlapping":
                found.add(frozenset({array}))
        return found

    def resident(self) -> frozenset[ArrayVar]:
        kinds = {array: self.steps[register].kind for array, register in self.arrays.items()}
        return frozenset(
            a for a, kind in kinds.items() if isinstance(kind, ArrayKind) and kind.device
        )

    def confine_to_degenerate_arrays(self) -> None:
        """Code for a nearly empty array has needless clamps, so it must decline real data."""
        for array, register in self.arrays.items() if self._ctx.oracle.was_refused else ():
            kind, sample = self.steps[register].kind, self.objects[register]
            if array in self.blocks:
                continue
            if isinstance(kind, ArrayKind) and sample.ndim and sample.size <= 1:
                axis = kind.order.index(int(np.argmin(sample.shape)))
                self._ctx.oracle.expects(make.at_most(Extent(array, axis), make.ONE))
                return

    def _changeable(self, value: Value) -> Value:
        ctx = self._ctx
        if not (isinstance(value, List | Items) and isinstance(value.site, Outside)):
            return value
        if not lists.plan_for(ctx, value.site).changes:
            return value
        with ctx.nested(self.prologue):
            copy = lists.own_copy(ctx, value)
        assert isinstance(copy, List)
        self.changed_lists[value.site.register] = copy
        self.outermost |= defined_in(self.prologue)
        for carrier in ctx.carriers:
            carrier.stale = True  # A `return` earlier in the loop must write it back too.
        return copy

    def _value(self, register: int) -> Value:
        obj, step = self.objects[register], self.steps[register]
        name = self._names.pop(step.key, step.key) if isinstance(step.key, str) else "item"
        if step.route == "argument":
            name = self.objects[0].__code__.co_varnames[step.key]
        match kind := step.kind:
            case NumberKind():
                parts = tuple(Var(name, part_type(kind)) for _ in passed_values(obj, kind))
                for part, sample in zip(parts, passed_values(obj, kind), strict=True):
                    self._declare(part, sample if part.type.is_integer else None)
                if len(parts) == 1:
                    self._numbers[parts[0]] = register
                return Scalar(kind, parts)
            case ArrayKind():
                array = self._array(name, kind, obj.transpose(kind.order).shape)
                self.arrays[array.base] = register
                return array
            case ListKind():
                return self._list(name, register, kind)
            case SequenceKind(_, length):
                return self._sequence(register, length)
            case ConstantKind() if isinstance(obj, slice | range):
                bounds = tuple(map(constant, (obj.start, obj.stop, obj.step)))
                return Slice(bounds) if isinstance(obj, slice) else Range(bounds)
            case ConstantKind():
                return constant(obj)
            case MissingKind():
                return UNBOUND
        return (
            self._distributed(name, register) if isinstance(obj, Blocks) else Static(obj, register)
        )

    def _distributed(self, name: str, register: int) -> Array:
        self._names.update(_block=name, _rows=f"rows_of_{name}")
        self._is_block = True
        block, rows = (self.reach("attribute", register, field) for field in ("_block", "_rows"))
        self._is_block = False
        assert isinstance(block, Array) and isinstance(rows, Scalar)
        ctx, base = self._ctx, block.base
        ctx.oracle.expects(make.within(rows.expr, make.ZERO, make.const(LARGEST_EXTENT)))
        shape = (rows.expr, *make.shape_of(base)[1:])
        strides = tuple(make.stride_of(base, axis) for axis in range(len(shape)))
        with ctx.nested(self.prologue):
            whole = ctx.array(
                base.type, View(base, (make.ZERO,) * len(shape), shape, strides), name
            )
        for axis, extent in enumerate(shape):
            ctx.oracle.define(Extent(whole, axis), extent)
        self.outermost.add(whole)
        self.blocks[base], self.wholes[whole] = Split(rows.expr, register), base
        return replace(block, base=whole, shape=(rows.expr, *block.shape[1:]))

    def _list(self, name: str, register: int, kind: ListKind) -> Value:
        obj, (elements, rows) = self.objects[register], kind
        dtypes = [element.dtype for element in elements] + ["uint8"] * (len(elements) > 1)
        if not dtypes:
            return Items((), Static(list), Outside(register))
        sample = (len(obj), len(obj[0])) if rows else (len(obj),)
        order = arrays.row_major(len(sample))
        columns = [
            self._array(name, ArrayKind(dtype, order, "dense", True), sample) for dtype in dtypes
        ]
        width = rows if isinstance(rows, int) else None
        shape = (columns[0].shape[0], make.const(width)) if width else columns[0].shape
        return List(
            elements,
            tuple(replace(c, shape=shape) for c in columns),
            Outside(register),
            width=width,
        )

    def _sequence(self, register: int, length: int) -> Items:
        if length > LONGEST_SEQUENCE:
            self._ctx.refuse(
                f"a tuple, or a list of arrays, may have at most {LONGEST_SEQUENCE} items",
                "Pass an array instead.",
            )
        items = tuple(self.reach("item", register, position) for position in range(length))
        cls = type(self.objects[register])
        if cls is list:
            return Items(items, Static(list), Outside(register))
        named = Static(tuple) if cls is tuple else self.reach("type", register, "")
        assert isinstance(named, Static)
        return Items(items, named)

    def _array(self, name: str, kind: ArrayKind, sample: tuple[int, ...]) -> Array:
        type, last = array_type(kind), len(sample) - 1
        fixed = {axis for axis, extent in enumerate(sample) if extent in self.small}
        if self._is_block:
            fixed.discard(0)
        is_short = last > 0 and kind.layout == "dense" and 0 < sample[-1] <= LONGEST_FIXED_ROW
        if self._fixes_rows and is_short:
            fixed.add(last)
        strides = list(type.strides)
        for axis in range(last, 0, -1) if kind.layout == "dense" else ():
            if axis in fixed and (stride := strides[axis]):
                strides[axis - 1] = stride * sample[axis]
        base = ArrayVar(name, replace(type, strides=tuple(strides)))
        self._declare(base, sample)
        shape = list(make.shape_of(base)[: last + 1])
        for axis in sorted(fixed):
            self._ctx.oracle.expects(make.equal(shape[axis], make.const(sample[axis])))
            shape[axis] = make.const(sample[axis])
        return replace(arrays.whole(base, kind.dtype, shape, kind.order), writeable=kind.writeable)

    def _declare(self, parameter: Variable, sample: int | Sequence[int] | None) -> None:
        self.parameters.append(parameter)
        self.outermost.add(parameter)
        self._ctx.oracle.declare(parameter, sample)


def array_type(kind: ArrayKind) -> ArrayType:
    unit = kind.layout in ("dense", "rows")
    strides: list[int | None] = [None] * len(kind.order)
    if strides and unit:
        strides[-1] = 2 if is_complex(kind.dtype) else 1
    parts = [1] * is_complex(kind.dtype)
    return ArrayType(element_type(kind.dtype), (*strides, *parts), kind.layout == "dense")


def _size(obj: object) -> int:
    if isinstance(obj, Blocks):
        return obj._rows * math.prod(obj._block.shape[1:])
    return obj.size if isinstance(obj, np.ndarray) else 0


def _is_huge(obj: object) -> bool:
    """Such as a 64-bit mask, which can only be used as a constant."""
    return type(obj) is int and not -(2**63) <= obj < 2**63
