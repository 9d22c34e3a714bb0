"""The loops and memory of an explicit kernel. In plain Python they run in order."""

from __future__ import annotations

from typing import Any, SupportsIndex

import numpy as np


def outer(*bounds: SupportsIndex) -> range:
    """`range`, whose iterations are groups that do not depend on each other."""
    return range(*bounds)


def inner(*bounds: SupportsIndex) -> range:
    """`range`, whose iterations are the lanes of a group. All end before the group goes on."""
    return range(*bounds)


def shared(shape: Any, dtype: Any = np.float64) -> np.ndarray:
    """A small array of a group's own, whose elements are not set."""
    return np.empty(shape, dtype)


def barrier() -> None:
    """Stands between inner loops, where all lanes wait for each other in any case."""
