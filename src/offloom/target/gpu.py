"""What the compiler needs to know of a device that runs kernels in groups of lanes."""

from typing import Literal, NamedTuple

WARP = 32
"""The lanes that run an instruction together."""


class Gpu(NamedTuple):
    dialect: Literal["cuda", "opencl"]
    units: int
    """Multiprocessors, or OpenCL's compute units."""
    lanes_per_unit: int
    """How many lanes it takes to keep one unit busy."""
    group_lanes: int
    """The lanes of a full group: 256, or the largest power of two that the device allows."""
    local_bytes: int
    """The local memory that one group may have."""
    parameter_bytes: int
    """The most that a kernel's arguments may take together."""
    emulated: bool = False
    """It is a CPU, which runs the lanes of a group as a loop and has no real local memory."""
    has_float64: bool = True
    exact_float32: bool = True
    """It has float32 subnormals, and rounds float32 quotients and square roots correctly."""
    has_long_atomics: bool = True
    """Atomic operations on 64 bits."""
    has_blas: bool = False
    """`support.objects.multiply_on_device` works there."""
