"""Replace a loop of constant length by copies of its body."""

from __future__ import annotations

from offloom.ir import make
from offloom.ir.nodes import Body, Loop
from offloom.ir.traverse import clone


def constant_length(loop: Loop) -> int | None:
    start, stop = make.integer_of(loop.start), make.integer_of(loop.stop)
    return None if start is None or stop is None else max(stop - start, 0)


def is_short(loop: Loop, longest: int) -> bool:
    """Whether it has a constant number of iterations, from one to `longest`."""
    return 0 < (constant_length(loop) or 0) <= longest


def unroll(loop: Loop, length: int) -> Body:
    indices = (make.add(loop.start, make.const(offset)) for offset in range(length))
    return tuple(stmt for index in indices for stmt in clone(loop.body, {loop.index: index}))
