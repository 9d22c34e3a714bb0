"""Tell from a call's arguments that it applies small operators to many small blocks of data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from offloom.sharing.teams import Blocks
from offloom.support.kinds import unwrap

_LONGEST_AXIS = 128
_LARGEST_BLOCK = 8192
_DEEPEST = 2


def _shapes(value: Any, depth: int = 0) -> Iterator[tuple[int, ...]]:
    if isinstance(value := unwrap(value), np.ndarray):
        yield value.shape
    elif isinstance(value, Blocks):
        yield value._rows, *value._block.shape[1:]
    elif depth < _DEEPEST and not isinstance(value, type | ModuleType):
        for part in value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values():
            yield from _shapes(part, depth + 1)


def extents_to_fix(arguments: Sequence[Any]) -> set[int]:
    """Those that stay as they are when the mesh grows. None, unless it is such a call."""
    shapes = [shape for argument in arguments for shape in _shapes(argument) if shape]
    batches = [
        shape
        for shape in shapes
        if len(shape) > 1
        and shape[0] > max(shape[1:])
        and 0 < math.prod(shape[1:]) <= _LARGEST_BLOCK
    ]
    counts = {shape[0] for shape in batches}
    operators = (
        s for s in shapes if len(s) > 1 and max(s) <= _LONGEST_AXIS and counts.isdisjoint(s)
    )
    sides = {n for shape in batches if len(shape) > 2 for n in shape[1:]}
    if not any(min(shape[-2:]) > 3 and sides.intersection(shape) for shape in operators):
        return set()
    return {n for shape in shapes for n in shape if 0 < n <= _LONGEST_AXIS} - counts
