"""Take out the one iteration that writes what all the others read, so that they are parallel.

In Floyd-Warshall and Gauss-Jordan elimination, step k reads row and column k while it updates all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from offloom.analysis import polynomial as poly
from offloom.analysis.aliasing import Aliases
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reductions_if_parallel, scalar_reductions
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, add
from offloom.ir.nodes import Body, Expr, Loop
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, is_stable


def _pivots(dependences: Dependences) -> Iterator[Expr]:
    """The iterations that write a row which is read in every iteration."""
    for accesses in dependences.by_array().values():
        writes = [access for access in accesses if access.writes]
        if writes and (axis := dependences.own_axis(writes)) is not None:
            moving = dependences.linear(writes[0].indices[axis])
            for fixed in (dependences.linear(access.indices[axis]) for access in accesses):
                if moving and moving[0] == 1 and fixed and fixed[0] == 0:
                    yield dependences.facts.symbols.expression(poly.minus(fixed[1], moving[1]))


def split_at_pivot(loop: Loop, facts: Facts, aliases: Aliases) -> Body | None:
    if not (is_stable(loop.start) and is_stable(loop.stop)) or scalar_reductions(loop, True) != ():
        return None
    pivots = set(_pivots(Dependences(loop, facts, aliases)))
    if len(pivots) != 1 or not is_stable(pivot := pivots.pop()):
        return None
    stop, start = make.op("min", pivot, loop.stop), make.op("max", add(pivot, ONE), loop.start)
    for bounds in ({"stop": pivot}, {"start": add(pivot, ONE)}):
        (half,) = clone((replace(loop, **bounds),))  # type: ignore[arg-type]
        if not isinstance(half, Loop) or reductions_if_parallel(half, facts, aliases, True) != ():
            return None
    code = Sketch(loop.span)
    with code.loop("half", ZERO, make.const(2), rare=True) as number:
        is_first = make.equal(number, ZERO)
        first = code.let("first", make.select(is_first, loop.start, start))
        end = code.let("end", make.select(is_first, stop, loop.stop))
        code.emit(replace(loop, start=first, stop=end, parallel=True))
        with code.when(make.all_of(is_first, make.within(pivot, loop.start, loop.stop))):
            code.emit(*clone(loop.body, {loop.index: pivot}))
    return code.body
