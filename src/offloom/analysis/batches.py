"""A batch is a long loop that applies small operators, as to each element of a mesh.

All loops inside it have constant lengths, and short rows that C compilers vectorise badly.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from offloom.analysis.accesses import accesses_in
from offloom.ir import make
from offloom.ir.make import ZERO
from offloom.ir.nodes import Body, Call, Loop, Repeat, Stmt
from offloom.ir.traverse import bodies, contains, variables, walk

_FEWEST_LANES = 4
_LONGEST = 256
_LEAST_WORK = 300
"""Loads in an iteration. With fewer, it is better unrolled, with iterations side by side."""
_LEAST_REUSE = 3


def length_of(loop: Loop) -> int | None:
    length = make.integer_of(loop.stop)
    return length if loop.start == ZERO and length and length <= _LONGEST else None


def is_batch(stmt: Stmt) -> bool:
    if not isinstance(stmt, Loop) or length_of(stmt) or contains(stmt.body, Repeat | Call):
        return False
    inner = [own for own in walk(stmt.body) if isinstance(own, Loop)]
    if len(inner) < 2 or not all(map(length_of, inner)):
        return False
    loads = distinct = 0
    for access in (access for access in accesses_in(stmt.body) if not access.writes):
        loops = [step for step in access.path if isinstance(step, Loop)]
        used = variables(*access.indices)
        loads += prod(length_of(loop) or 1 for loop in loops)
        if stmt.index in used:
            distinct += prod(length_of(loop) or 1 for loop in loops if loop.index in used)
    return loads >= max(_LEAST_WORK, _LEAST_REUSE * distinct) and any(row_loops(stmt.body))


def row_loops(body: Body) -> Iterator[Loop]:
    """The innermost loops that fill rows."""
    for stmt in body:
        inner = [loop for own in bodies(stmt) for loop in row_loops(own)]
        yield from inner or ([stmt] if isinstance(stmt, Loop) and _fills_a_row(stmt) else [])


def _fills_a_row(loop: Loop) -> bool:
    writes = [access.indices for access in accesses_in(loop.body) if access.writes]
    is_long = (length_of(loop) or 0) >= _FEWEST_LANES
    return is_long and bool(writes) and all(loop.index in variables(*at[-1:]) for at in writes)
