"""Numbers whose type depends on the path, kept free of branches where the types allow it.

After `s = 0` and `s += x[i]`, `s` is an int or a float64. Its cases promote to one general type,
and the expression for that type is kept valid in every case. Most operations convert to the general
type anyway, so they compile to the same code in each case and the tag is never read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from offloom.frontend.python.values import (
    PY_BOOL,
    PY_INT,
    Mixed,
    Scalar,
    Static,
    Unbound,
    Value,
    cases_of,
    class_of_number,
    element_type,
    is_complex,
    numpy_scalar,
    part_type,
)
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.ir.types import BOOL, F32, F64, ScalarType
from offloom.support.boundary import NumberKind

Storage = tuple[str, ScalarType]
"""A dtype and the type of its parts. Python's float and NumPy's float64 have the same."""
Parts = tuple[Expr, ...]


def storage_of(kind: NumberKind) -> Storage:
    return kind.dtype, part_type(kind)


INT_STORAGE = storage_of(PY_INT)


def promote(kinds: Iterable[NumberKind]) -> str:
    """As in NumPy 2, where Python's numbers are weak."""
    return np.result_type(*(class_of_number(kind)(0) for kind in kinds)).name


def cast(value: Scalar, dtype: str) -> Scalar:
    """As `astype` does it: nothing is checked."""
    if value.general is not None and value.general.dtype == dtype:
        return value.general
    type, parts = element_type(dtype), value.parts
    if type is BOOL and value.dtype != "bool":
        zero = make.const(0, parts[0].type)
        return numpy_scalar(dtype, make.any_of(*(make.op("ne", part, zero) for part in parts)))
    if value.kind == PY_INT and type is F32:
        parts = (make.cast(parts[0], F64),)
    padded = (*parts, make.const(0, type))[: 1 + is_complex(dtype)]
    return numpy_scalar(dtype, *(make.cast(part, type) for part in padded))


def general_storage(cases: Iterable[Value]) -> Storage | None:
    kinds = [case.kind for case in cases if isinstance(case, Scalar)]
    if len(kinds) < 2 or set(kinds) == {PY_BOOL, PY_INT}:
        return None
    dtype = promote(kinds)
    general = dtype, element_type(dtype)
    return general if general in map(storage_of, kinds) else None


def case(kind: NumberKind, parts: Parts, general: Storage | None, held: Parts | None) -> Scalar:
    return Scalar(kind, parts, numpy_scalar(general[0], *held) if general and held else None)


def first_that_holds(options: Sequence[tuple[Expr, Expr]]) -> Expr:
    result = options[-1][1]
    for guard, value in reversed(options[:-1]):
        result = make.select(guard, value, result)
    return result


def by_storage(value: Value, general: Storage | None) -> dict[Storage, Parts]:
    """What each storage must hold for the numbers among the value's cases."""
    wanted: dict[Storage, list[tuple[Expr, Parts]]] = {}
    for guard, number in cases_of(value):
        if isinstance(number, Scalar):
            if storage_of(number.kind) != general:
                wanted.setdefault(storage_of(number.kind), []).append((guard, number.parts))
            if general:
                wanted.setdefault(general, []).append((guard, cast(number, general[0]).parts))
    return {
        storage: tuple(
            first_that_holds([(guard, parts[part]) for guard, parts in options])
            for part in range(len(options[0][1]))
        )
        for storage, options in wanted.items()
    }


def blend(condition: Expr, then: Value, otherwise: Value) -> Value | None:
    """One value for both, if that takes no statements."""
    guards: dict[Value | NumberKind, list[Expr]] = {}
    for side, value in enumerate((then, otherwise)):
        for guard, option in cases_of(value):
            if not isinstance(option, Scalar | Static | Unbound):
                return None
            key = option.kind if isinstance(option, Scalar) else option
            guards.setdefault(key, [make.FALSE, make.FALSE])[side] = guard
    general = general_storage(Scalar(key, ()) for key in guards if isinstance(key, NumberKind))
    first, second = by_storage(then, general), by_storage(otherwise, general)
    held = first | second
    for storage in first.keys() & second.keys():
        pairs = zip(first[storage], second[storage], strict=True)
        held[storage] = tuple(make.select(condition, *pair) for pair in pairs)
    cases = tuple(
        (
            _either(condition, *sides),
            case(key, held[storage_of(key)], general, general and held[general])
            if isinstance(key, NumberKind)
            else key,
        )
        for key, sides in guards.items()
    )
    return cases[0][1] if len(cases) == 1 else Mixed(cases)


def _either(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if then == make.FALSE:
        return make.all_of(make.negate(condition), otherwise)
    return make.select(condition, then, otherwise)


def generalize(value: Value, range_of: Callable[[Expr], tuple[int, int]]) -> Value:
    """A mixture as one NumPy number, if that surely has the same value; else as it is."""
    numbers = [option for _, option in cases_of(value) if isinstance(option, Scalar)]
    general = general_storage(numbers)
    if general is None or len(numbers) < len(cases_of(value)):
        return value
    if NumberKind(general[0], False) not in (number.kind for number in numbers):
        return value
    type = general[1]
    least, most = (-(2**24), 2**24) if type.is_float else (type.lowest, type.highest)
    for number in (number for number in numbers if number.dtype != general[0]):
        if number.kind != PY_INT or not all(least <= end <= most for end in range_of(number.expr)):
            return value
    return numpy_scalar(general[0], *by_storage(value, general)[general])
