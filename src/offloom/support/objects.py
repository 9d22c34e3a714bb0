"""Functions that compiled code has Python call. They are here so that a warm start can load them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from offloom.support.boundary import NumberKind


def list_from_columns(kinds: Sequence[NumberKind], *columns: np.ndarray) -> list[Any]:
    """The inverse of what a `ListKind` passes."""
    options = [
        column.tolist() if kind.python else list(column)
        for kind, column in zip(kinds, columns, strict=False)
    ]
    if len(kinds) == 1:
        return options[0]
    return [options[tag][index] for index, tag in enumerate(columns[-1].tolist())]


def with_fields_set(result: object, *assignments: tuple[object, str, object]) -> object:
    for owner, name, value in assignments:
        setattr(owner, name, value)
    return result


def with_cause(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error
