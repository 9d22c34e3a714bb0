"""The processors that `ol.export` can write code for, by name."""

from typing import NamedTuple

from offloom.target.cpu import Cpu


class Processor(NamedTuple):
    cpu: Cpu
    flags: str = ""
    """What gcc or clang needs to use its vectors."""
    requires: str = ""
    """A macro that those define, if the code does not build without them."""


def _cpu(vector_bytes: int, unroll: int, cache_kib: int, has_fma: bool = True) -> Cpu:
    cpu = Cpu(vector_bytes, has_fma, frozenset(), "any", threaded=True, unroll=unroll)
    return cpu._replace(core_cache_bytes=cache_kib << 10)


PROCESSORS = {
    "portable": Processor(_cpu(16, 0, 256, has_fma=False)),
    "avx2": Processor(_cpu(32, 2, 512), "-march=x86-64-v3", "__AVX2__"),
    "avx512": Processor(
        _cpu(64, 2, 1024), "-march=x86-64-v4 -mprefer-vector-width=512", "__AVX512DQ__"
    ),
    "aarch64": Processor(_cpu(16, 4, 256), "-march=armv8-a"),
    # The vector extension promises 128 bits, and groups registers where others unroll.
    "riscv64": Processor(_cpu(16, 2, 256), "-march=rv64gcv"),
    # Its vectors hold integers only. Loops of floats are unrolled, to fill a packet's four slots.
    "hexagon": Processor(
        _cpu(128, 4, 256, has_fma=False)._replace(threaded=False, has_float_vectors=False),
        "-mv67 -mhvx",
    ),
}
