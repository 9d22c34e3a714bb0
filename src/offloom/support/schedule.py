"""The compiler's choices that only a timing can settle. None of them changes what is promised."""

from __future__ import annotations

from typing import Any, Final, NamedTuple

DEEPEST: Final = 2**22
DEEPEST_IN_A_KERNEL: Final = 2**12
"""Of recursion, whatever Python's limit is. Each lane has a stack of its own."""


class Schedule(NamedTuple):
    """The defaults are the cost model's. `f.tune` tries the values in `ALTERNATIVES`."""

    fusion: bool = True
    """Whether loops that do not feed each other share one."""
    line_buffers: bool = True
    time_tile: float = 1
    """The room that a tile of a time loop may take, relative to the model's. 0 for no tiles."""
    cache_tile: float = 1
    """The same for the side of a tile of one nest."""
    block_vectors: int = 3
    """The width of a contraction's register block. 0 for no blocks."""
    jammed_vectors: int = 4
    """The iterations of an outer loop that run in step, in vectors. 0 for none."""
    rows_in_step: int = 4
    """The iterations of an outer loop that share an inner one. 1 for none."""
    streaming_stores: bool = True
    prefetches: bool = True
    """Whether wide stencils ask for memory before they need it."""
    thread_work: float = 1
    """The least work that is shared among threads, relative to the model's."""
    lane_items: int = 4
    """On a GPU, the iterations of a light loop for each lane."""
    staging: bool = True
    """Whether a GPU reads reused elements from local memory."""
    variant: str | None = None
    """How rows of uneven lengths are shared out, if not as their lengths suggest."""


VARIANTS: Final = ("lane", "warp", "group", "queues", "merge")


ALTERNATIVES: Final[dict[str, tuple[Any, ...]]] = {
    "time_tile": (0, 0.25, 4, 16),
    "block_vectors": (0, 1, 2, 4),
    "jammed_vectors": (0, 1, 2, 8),
    "rows_in_step": (1, 2, 8),
    "cache_tile": (0, 0.5, 2),
    "line_buffers": (False,),
    "fusion": (False,),
    "streaming_stores": (False,),
    "prefetches": (False,),
    "thread_work": (0.1, 30),
    "lane_items": (1, 2, 8),
    "staging": (False,),
    "variant": VARIANTS,
}
