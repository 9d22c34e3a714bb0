"""Functions that compiled code has Python call, where a warm start can load them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from offloom.support.boundary import NumberKind


def list_from_columns(kinds: Sequence[NumberKind], *columns: np.ndarray) -> list[Any]:
    """The inverse of what a `ListKind` passes."""
    if columns[0].ndim > 1:
        return [list_from_columns(kinds, *rows) for rows in zip(*columns, strict=True)]
    options = [
        column.tolist() if kind.python else list(column)
        for kind, column in zip(kinds, columns, strict=False)
    ]
    if len(kinds) == 1:
        return options[0]
    return [options[tag][index] for index, tag in enumerate(columns[-1].tolist())]


def multiply_on_device(a: Any, b: Any, *, out: Any) -> None:
    """`np.matmul(a, b, out=out)` for 2-D `ol.Array`s of one dtype, by their device's BLAS."""
    out._set_to_product(a, b)


def after_changes(result: object, *calls: tuple[Any, ...]) -> object:
    """Makes the calls that write fields and lists back."""
    for function, *arguments in calls:
        function(*arguments)
    return result


class Absent:
    """The value of a field that the path taken has not made."""


def set_field(owner: object, name: str, value: object) -> None:
    if value is not Absent:
        setattr(owner, name, value)


def require_distinct(changed: object, *others: object) -> None:
    if any(changed is other for other in others):
        raise ValueError("compiled code changes an object that it also reaches under another name")


def printf(literal: str, *values: Any) -> None:
    """C's, for strings as they are written in C and for numbers."""

    def text(written: str) -> str:
        return codecs.escape_decode(written[1:-1].encode())[0].decode(errors="replace")

    pattern = re.sub(r"(%[-+ #\d.*]*)(?:hh?|ll?|[zjtL])?(.)", r"\1\2", text(literal))
    print(pattern % tuple(text(v) if isinstance(v, str) else v for v in values), end="")


def with_cause(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error
