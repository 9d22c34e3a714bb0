"""The types of IR values."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Literal, TypeAlias


class ScalarType(Enum):
    """Machine numbers. Complex numbers are pairs of floats by the time they reach the IR."""

    BOOL = ("bool", "b", 8)
    I8 = ("int8", "i", 8)
    I16 = ("int16", "i", 16)
    I32 = ("int32", "i", 32)
    I64 = ("int64", "i", 64)
    U8 = ("uint8", "u", 8)
    U16 = ("uint16", "u", 16)
    U32 = ("uint32", "u", 32)
    U64 = ("uint64", "u", 64)
    F32 = ("float32", "f", 32)
    F64 = ("float64", "f", 64)
    INDEX = ("index", "i", 64)
    """Stored like int64, but known not to wrap, so analyses treat it as a true integer."""
    WIDE = ("wide", "i", 128)
    """For guards, which must be exact for any arguments."""
    OFFSET = ("offset", "i", 64)
    """An index in a kernel that fits in 32 bits, and has no more, when the sizes are modest."""

    def __init__(self, label: str, category: str, bits: int) -> None:
        self.label = label
        self.bits = bits
        self.is_float = category == "f"
        self.is_integer = category in "iu"
        self.is_signed = category == "i"
        self.lowest = -(2 ** (bits - 1)) if self.is_signed else 0
        self.highest = 1 if category == "b" else 2 ** (bits - self.is_signed) - 1

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.label

    def wrap(self, value: int) -> int:
        return (value - self.lowest) % (self.highest - self.lowest + 1) + self.lowest


BOOL, INDEX, WIDE, OFFSET = ScalarType.BOOL, ScalarType.INDEX, ScalarType.WIDE, ScalarType.OFFSET
I64, U8, U64 = ScalarType.I64, ScalarType.U8, ScalarType.U64
F32, F64 = ScalarType.F32, ScalarType.F64
SCALAR_TYPES = {member.label: member for member in ScalarType}

Space: TypeAlias = Literal["global", "local", "private"]
"""Where elements live: in the main memory of the side that runs the code, in memory that the lanes
of a group share, or with one thread. The last two have a constant shape and end with their scope.
"""


@dataclass(frozen=True)
class ArrayType:
    """A reference to elements, with a shape and strides. Strides count elements."""

    element: ScalarType
    strides: tuple[int | None, ...]
    """One for each axis; None where only the running program knows it."""
    dense: bool
    """Contiguous, in row-major order."""
    space: Space = "global"
    padded: bool = False
    """Its rows end in spare elements, up to a whole vector, which lanes may read and overwrite."""

    @property
    def ndim(self) -> int:
        return len(self.strides)


Type: TypeAlias = ScalarType | ArrayType
