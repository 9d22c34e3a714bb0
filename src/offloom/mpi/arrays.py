"""An array of which each rank holds a block of rows."""

from __future__ import annotations

import hashlib
import itertools
import math
from typing import Any, NoReturn

import numpy as np

import offloom as ol
from offloom.api.devices import chosen_device
from offloom.mpi.world import WORLD
from offloom.sharing.teams import Blocks
from offloom.support.kinds import require_plain_class, supported_dtype

_PAGE = 4096
_STARTS = itertools.count(0, 25 * 64)


class DistributedArray(Blocks):
    """Made by `distribute`, `zeros` or a call. `jit` functions take it as they take an array."""

    __module__ = "offloom.mpi"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._rows, *self._block.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        dtype: np.dtype = self._block.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._rows * int(np.prod(self.shape[1:]))

    @property
    def device(self) -> str:
        return self._block.device if isinstance(self._block, ol.Array) else "cpu"

    @property
    def rows(self) -> range:
        """Those that this rank holds."""
        return WORLD.own(self._rows)

    @property
    def local(self) -> Any:
        """A view of those rows. A call may move them to make room for halos, so do not keep it."""
        return self._part(self.rows)

    def gather(self) -> np.ndarray:
        """The whole array, for every rank. All must call it."""
        return np.concatenate(WORLD.gather(np.asarray(self.local)))

    def copy(self) -> DistributedArray:
        return DistributedArray(self._block.copy(), self._rows, self._offset)

    def __len__(self) -> int:
        return self._rows

    def __repr__(self) -> str:
        return (
            f"DistributedArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r}, "
            f"rows={self.rows})"
        )

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            "no rank holds all of a distributed array; use it in a jit function, "
            "or use .local for this rank's rows or .gather() for all"
        )

    __array__ = __getitem__ = __setitem__ = __iter__ = __eq__ = __ne__ = __bool__ = _refuse
    __hash__ = Blocks.__hash__

    def _zeros(self, length: int) -> Any:
        return _block((length, *self.shape[1:]), self.dtype, self.device)


WORLD.adopt = DistributedArray


def _block(shape: tuple[int, ...], dtype: np.dtype, device: str) -> Any:
    if device != "cpu":
        return ol.zeros(shape, dtype, device=device)
    # A load waits for an earlier store to the same place in another page, so blocks start apart.
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + _PAGE, np.uint8)
    start = (next(_STARTS) - memory.ctypes.data) % _PAGE
    return memory[start : start + size].view(dtype).reshape(shape)


def _made(shape: Any, dtype: Any, device: str | None, contents: bytes = b"") -> DistributedArray:
    shape, dtype = np.empty(shape, np.dtype([])).shape, supported_dtype(np.dtype(dtype))
    if not shape:
        raise ValueError("a distributed array needs at least one axis")
    made = WORLD.gather((shape, dtype.name, contents))
    for other, theirs in enumerate(made):
        if theirs != made[0]:
            what = (
                "other values" if theirs[:2] == made[0][:2] else f"{theirs[:2]} for {made[0][:2]}"
            )
            raise ValueError(f"every rank must give the same array, but rank {other} has {what}")
    own = WORLD.own(shape[0])
    block = _block((max(len(own), 1), *shape[1:]), dtype, chosen_device(device) or "cpu")
    return DistributedArray(block, shape[0], own.start)


def zeros(shape: Any, dtype: Any = np.float64, *, device: str | None = None) -> DistributedArray:
    """An array of zeros that no rank holds whole."""
    return _made(shape, dtype, device)


def distribute(data: Any, *, device: str | None = None) -> DistributedArray:
    """A copy of an array that every rank holds, split into blocks of rows."""
    if isinstance(data, DistributedArray):
        return data.copy()
    if isinstance(data, np.ndarray):
        require_plain_class(data)
    whole = np.asarray(data)
    # A sample is enough to notice that each rank has drawn random numbers of its own.
    sample = whole.flat[:: whole.size // 1024 + 1].astype(supported_dtype(whole.dtype))
    array = _made(whole.shape, whole.dtype, device, hashlib.blake2b(sample.tobytes()).digest())
    array.local[...] = whole[array.rows.start : array.rows.stop]
    return array
