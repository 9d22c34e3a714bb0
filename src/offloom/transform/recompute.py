"""Work out the elements of a temporary where they are read, so that it needs no loop or memory.

Unlike fusion this serves readers at any offset, as in a pipeline of stencils, but repeats work.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.facts import Facts
from offloom.analysis.sweeps import perfect_loops
from offloom.ir import make
from offloom.ir.nodes import Alloc, ArrayVar, Body, Expr, Extent, Let, Load, Store, Var
from offloom.ir.traverse import (
    is_stable,
    nodes,
    nodes_in,
    replacing,
    rewrite,
    rewrite_body,
    used_in,
    variables,
)
from offloom.transform.blocks import inlined


def recompute(
    body: Body,
    facts: Facts,
    aliases: Aliases,
    pays: Callable[[Expr, Sequence[Access]], bool],
) -> Body | None:
    """The body without the array that its first statement makes. `facts` must hold in it."""
    let = body[0]
    assert isinstance(let, Let)
    array, alloc = let.variable, let.value
    assert isinstance(array, ArrayVar) and isinstance(alloc, Alloc)
    users = [at for at, stmt in enumerate(body) if stmt is not let and array in used_in([stmt])]
    writers = [at for at in users if array in written_in(body[at : at + 1])]
    if len(writers) != 1 or not (loops := perfect_loops(body[writers[0]])):
        return None
    definitions = tuple(stmt for loop in loops[:-1] for stmt in loop.body[:-1])
    match inlined((*definitions, *loops[-1].body), lambda value: True):
        case (Store(target, indices, value),) if target is array:
            pass
        case _:
            return None
    ranges = {loop.index: (loop.start, loop.stop) for loop in loops}
    if (
        set(indices) != set(ranges)
        or len(indices) != len(loops)
        or not all(map(is_stable, alloc.shape))
    ):
        return None
    for index, extent in zip(indices, alloc.shape, strict=True):
        start, stop = ranges[index]  # type: ignore[index]
        if start != make.ZERO or not facts.proves(make.equal(stop, extent)):
            return None
    before, later = body[: writers[0]], body[writers[0] + 1 : users[-1] + 1]
    reads = [access for access in accesses_in(later) if access.array is array]
    others = (*before, *later)
    extents = sum(isinstance(part, Extent) and part.array is array for part in nodes_in(others))
    sources = {part.array for part in nodes(value) if isinstance(part, Load)}
    if (
        used_in(others).count(array) != len(reads) + extents
        or array in sources
        or any(isinstance(v, Var | ArrayVar) and v.mutable for v in variables(value))
        or any(aliases.may_touch(a, b) for a in sources for b in written_in(later))
        or not pays(value, reads)
    ):
        return None

    def rule(node: Any) -> Any:
        if type(node) is Load and node.array is array:
            moved = rewrite(value, replacing(dict(zip(indices, node.indices, strict=True))))
            return rewrite(moved, rule)
        return alloc.shape[node.axis] if type(node) is Extent and node.array is array else node

    kept = tuple(stmt for at, stmt in enumerate(body) if stmt is not let and at != writers[0])
    return rewrite_body(kept, rule)
