"""Making arrays that stay on a device between calls."""

from __future__ import annotations

from typing import Any

import numpy as np

from offloom.api.devices import chosen_device
from offloom.runtime import arrays
from offloom.runtime.arrays import Array


def asarray(data: Any, dtype: Any = None, *, device: str | None = None) -> Array:
    """`data` as an `ol.Array`. NumPy's arrays are copied, on every device.

    An `ol.Array`, or another library's array, is shared if it has that device and dtype already.
    If nothing chooses a device, it stays where it is.
    """
    source = arrays.resident_or_numpy(data, dtype)
    home = source.device if isinstance(source, Array) else None
    name = chosen_device(device) or home or "cpu"
    wanted = source.dtype if dtype is None else np.dtype(dtype)
    if isinstance(source, Array) and (name, wanted) == (home, source.dtype):
        return source
    return arrays.copy_to(name, source, wanted)


def empty(shape: Any, dtype: Any = np.float64, *, device: str | None = None) -> Array:
    """An `ol.Array` whose elements are not set."""
    return arrays.allocate(chosen_device(device) or "cpu", shape, dtype)


def zeros(shape: Any, dtype: Any = np.float64, *, device: str | None = None) -> Array:
    """An `ol.Array` of zeros, which are made on the device."""
    return arrays.allocate(chosen_device(device) or "cpu", shape, dtype, zeroed=True)
