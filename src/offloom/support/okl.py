"""An OKL file once it is loaded, as plain data."""

from __future__ import annotations

from typing import NamedTuple

STAND_IN = "__okl__"
"""The global of a Python function that stands for an OKL kernel. It holds the `OklKernel`."""


class Parameter(NamedTuple):
    name: str
    spelling: str
    """Of its type."""
    dtype: str | None
    """Of the numbers in it or behind it. None if it points to `void`."""
    is_pointer: bool
    numbers: int = 0
    """How many a struct has, if it is one."""
    is_padded: bool = False
    """Whether it points to vectors of three, which take the room of four."""


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]
    file: str
    line: int


class OklKernel(NamedTuple):
    text: bytes
    """The whole file, preprocessed."""
    signature: Signature
    checks: bool
    fma: bool
