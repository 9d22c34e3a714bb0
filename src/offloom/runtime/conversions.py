"""The conversions that the support library leaves to Python, because they are rare or large."""

from __future__ import annotations

from typing import Any

import numpy as np

from offloom.support.boundary import ArrayKind, Kind, NumberKind
from offloom.support.kinds import DTYPE_NAMES, kind_of, passed_values, same_kind


def arrays_if_of_kind(kind: Kind, fixed: bool, obj: object) -> list[Any] | None:
    return passed_values(obj, kind) if same_kind(kind_of(obj, fixed), kind) else None


def call_results(kinds: tuple[NumberKind | ArrayKind, ...], returned: Any) -> list[Any]:
    """What a "call" outcome passes back, as ints, floats and arrays."""
    values: list[Any] = []
    for kind, item in zip(kinds, [returned] if len(kinds) == 1 else returned, strict=True):
        values += [_array(kind, item)] if isinstance(kind, ArrayKind) else _numbers(kind, item)
    return values


def _numbers(kind: NumberKind, number: Any) -> list[int] | list[float]:
    if kind.dtype.startswith("complex"):
        return [float(number.real), float(number.imag)]
    if isinstance(number, complex | np.complexfloating):
        raise TypeError(f"the result is complex, but compiled code expected {kind.dtype}")
    if kind.dtype.startswith("float"):
        return [float(number)]
    if kind.python:
        kind_of(int(number))  # Raises if it does not fit.
    return [int(number)]


def _array(kind: ArrayKind, returned: Any) -> np.ndarray:
    array = np.asarray(returned, order="C" if kind.layout == "dense" else "K")
    if DTYPE_NAMES.get(array.dtype.char) != kind.dtype or array.ndim != len(kind.order):
        raise TypeError(
            f"the result is a {array.ndim}-D array of {array.dtype}, but compiled code expected "
            f"a {len(kind.order)}-D array of {kind.dtype}"
        )
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(kind.dtype, order="C")
