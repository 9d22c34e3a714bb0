"""The interpreter's arrays: strided references into NumPy's memory that check every access."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from offloom.ir.evaluation import dtype_of
from offloom.ir.types import ArrayType, ScalarType
from offloom.ir.verifier import InvalidIR

POISON = 0x7B
"""Each byte of uninitialised memory: large in every type. NaN would hide among real ones."""


class Fault(InvalidIR):
    """The IR did something whose result compiled code would leave undefined."""


class Memory:
    """A flat run of elements. `owners` counts the references that keep it alive."""

    __slots__ = ("elements", "flat", "freed", "owners")

    def __init__(self, flat: np.ndarray, owners: int) -> None:
        self.flat = flat
        # A memoryview gives Python's numbers, several times faster than an array does.
        raw: Any = flat.view(np.uint8).data
        self.elements: Any = raw.cast(flat.dtype.char) if flat.size else ()
        self.owners = owners
        self.freed = False

    def release(self) -> None:
        self.owners -= 1
        self.freed = self.freed or self.owners == 0


@dataclass(slots=True)
class Reference:
    memory: Memory
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def address(self, indices: Sequence[int], may_run_on: bool) -> int:
        """With `may_run_on`, an index may pass the end of its axis, but not of the array."""
        address = self.offset
        inside = True
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=False):
            address += index * stride
            inside = inside and 0 <= index < extent
        if not inside and not (
            may_run_on and min(indices) >= 0 and 0 <= address - self.offset < math.prod(self.shape)
        ):
            raise Fault(f"index {list(indices)} is outside the shape {self.shape}")
        if self.memory.freed:
            raise Fault("the memory has been released")
        if not 0 <= address < len(self.memory.elements):
            raise Fault(f"index {list(indices)} of a view is outside its base's memory")
        return address

    def require_type(self, type_: ArrayType) -> None:
        """Strides along which no address moves may be anything."""
        if min(self.shape, default=1) <= 0:
            return
        promised = dense_strides(self.shape) if type_.dense else type_.strides
        for extent, stride, *claims in zip(
            self.shape, self.strides, promised, type_.strides, strict=True
        ):
            if extent > 1 and any(claim not in (None, stride) for claim in claims):
                raise Fault(f"shape {self.shape} with strides {self.strides} is not a {type_}")

    def to_numpy(self) -> np.ndarray:
        flat = self.memory.flat
        if min(self.shape, default=0) < 0:
            raise Fault(f"the shape {self.shape} has a negative extent")
        if 0 not in self.shape:
            axes = list(zip(self.shape, self.strides, strict=True))
            for sign in (1, -1):
                self.address([n - 1 if step * sign > 0 else 0 for n, step in axes], False)
        # The stride of an axis with one element may be too large for NumPy.
        strides = [
            step * flat.itemsize if n > 1 and 0 not in self.shape else 0
            for n, step in zip(self.shape, self.strides, strict=True)
        ]
        start = flat[self.offset :] if 0 <= self.offset < flat.size else flat
        return as_strided(start, self.shape, strides)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def allocate(element: ScalarType, shape: tuple[int, ...], zeroed: bool) -> Reference:
    if min(shape, default=0) < 0:
        raise Fault(f"the shape {shape} has a negative extent")
    flat = np.zeros(math.prod(shape), dtype_of(element))
    if not zeroed:
        flat.view(np.uint8).fill(1 if flat.dtype == bool else POISON)
    return Reference(Memory(flat, owners=0), 0, shape, dense_strides(shape))


def borrow(array: np.ndarray, type_: ArrayType) -> Reference:
    """A reference to memory that the host keeps alive."""
    if array.dtype != dtype_of(type_.element) or array.ndim != type_.ndim:
        raise Fault(f"a {array.ndim}-D array of {array.dtype} is not a {type_}")
    strides = tuple(stride // array.itemsize for stride in array.strides)
    reaches = [(n - 1) * step for n, step in zip(array.shape, strides, strict=True) if array.size]
    offset = -sum(reach for reach in reaches if reach < 0)
    length = 1 + sum(map(abs, reaches)) if array.size else 0
    ascending = np.flip(array, tuple(axis for axis, step in enumerate(strides) if step < 0))
    flat = as_strided(ascending if offset else array, (length,), (array.itemsize,))
    reference = Reference(Memory(flat, owners=1), offset, array.shape, strides)
    if type_.dense:
        reference.require_type(replace(type_, strides=(None,) * type_.ndim))
        reference.strides = dense_strides(array.shape)
    return reference
