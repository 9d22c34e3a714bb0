"""What the compiler needs to know of a CPU and its tool chain."""

from typing import NamedTuple


class Cpu(NamedTuple):
    vector_bytes: int
    has_fma: bool
    vector_functions: frozenset[str]
    """C names, like "exp" and "expf", whose vector forms can be linked."""
    compiler: str
    """Either "gcc" or "clang"."""
    threaded: bool
    has_streaming_stores: bool = False
    core_cache_bytes: int = 2**19
    """The largest cache that a core has to itself."""
    shared_cache_bytes: int = 2**24
    unroll: int = 0
    """The iterations or vectors that a loop has in flight. With 0 the C compiler chooses."""
    has_float_vectors: bool = True
