"""What the compiler needs to know of a device that runs kernels in groups of lanes."""

from typing import Literal, NamedTuple

WARP = 32
"""The lanes that run an instruction together."""


class Gpu(NamedTuple):
    dialect: Literal["cuda", "opencl", "hip"]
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
    has_subnormals: bool = True
    """In float32."""
    divides_exactly: bool = True
    """It rounds quotients and square roots of float32 correctly. Otherwise float64 does them."""
    has_long_atomics: bool = True
    """Atomic operations on 64 bits."""
    has_blas: bool = False
    """`support.objects.multiply_on_device` works there."""

    @property
    def polls_atomically(self) -> bool:
        """OpenCL promises that a group sees another's writes only through atomic operations."""
        return self.dialect == "opencl" and not self.emulated

    @property
    def groups_can_meet(self) -> bool:
        """Fences let one group see what another has written. OpenCL 1.2 does not promise that."""
        return self.dialect == "cuda"

    @property
    def team_lanes(self) -> int:
        """Of a group that runs in step.

        A CPU is fastest with one, which walks along memory and needs no barriers. That also avoids
        PoCL 3, which miscompiles barriers in loops that have several exits.
        """
        return 1 if self.emulated else self.group_lanes


MODELS = {
    "cuda": Gpu("cuda", 108, 2048, 256, 48 << 10, 4096),
    "opencl": Gpu("opencl", 32, 2048, 128, 32 << 10, 1024),
    "hip": Gpu("hip", 104, 2048, 256, 64 << 10, 4096),
}
"""For code that must suit a device that is not at hand."""
