"""When sequential work is better done on the host, and when on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from offloom.analysis.accesses import accesses_in
from offloom.ir import make
from offloom.ir.nodes import Alloc, Body, Const, Expr, Let, Loop, Repeat, Stmt, Use, Var, Variable
from offloom.ir.traverse import assigned_in, bodies, is_stable, map_bodies, used_in, variables, walk
from offloom.ir.types import F64, INDEX
from offloom.plan import costs
from offloom.transform.unroll import is_short

_LANE_SLOWNESS = 40
"""How much longer one lane of a device takes than a core of the host."""
_ROUND_TRIP = 40_000
"""In the host's cycles: waiting for the device, and a small transfer each way."""
_CYCLES_PER_BYTE = 0.5

_TINY_LAUNCH = 3000
"""The host's cycles for work that it finishes sooner than it could launch it."""
_MANY_LAUNCHES = 1024


def _number(value: float) -> Expr:
    return make.const(value, F64)


def _cycles(body: Sequence[Stmt]) -> Expr:
    once = Loop(Var("once", INDEX), make.ZERO, make.ONE, tuple(body), body[0].span)
    return costs.work_of(once).cycles


def is_cheaper_in_a_lane(stmt: Stmt, moved: Sequence[Use]) -> Expr:
    """Than on the host, with these sections moved there and back."""
    saved = _number(_ROUND_TRIP / _LANE_SLOWNESS)
    cycles = _cycles([stmt])
    if isinstance(cycles, Const) and cycles.value <= _ROUND_TRIP / _LANE_SLOWNESS:
        return make.TRUE
    for use in moved:
        lengths = (make.cast(make.trips(a, make.add(b, make.ONE)), F64) for a, b in use.section)
        each = _number(use.array.type.element.bits / 8 * _CYCLES_PER_BYTE / _LANE_SLOWNESS)
        saved = make.add(saved, reduce(make.mul, lengths, each))
    return make.at_most(cycles, saved)


def has_tiny_launches(loop: Loop | Repeat, is_nest: Callable[[Stmt], bool]) -> Expr:
    """Whether the loop would start very many kernels with next to nothing to do.

    Never for a time loop, since a small problem is how people try out a large one.
    """
    varying: set[Variable] = {loop.index} if isinstance(loop, Loop) else set()
    varying |= {variable for variable in assigned_in(loop.body) if isinstance(variable, Var)}
    for stmt in walk(loop.body):
        if isinstance(stmt, Let) and stmt.value is not None and not isinstance(stmt.value, Alloc):
            is_number = isinstance(stmt.variable, Var)
            if is_number and (
                not is_stable(stmt.value) or varying.intersection(variables(stmt.value))
            ):
                varying.add(stmt.variable)

    def moves_on(nest: Loop) -> bool:
        places = (index for access in accesses_in(nest.body) for index in access.indices)
        return not varying.isdisjoint(variables(nest.start, nest.stop, *places))

    nests = [stmt for stmt in walk(loop.body) if isinstance(stmt, Loop) and is_nest(stmt)]
    if any(nest.declared for nest in nests):
        return make.FALSE
    is_refused = isinstance(loop, Loop) and is_nest(loop)
    if not is_refused and not (nests and all(map(moves_on, nests))):
        return make.FALSE
    count = max(len(nests) - len({s for n in nests for s in walk(n.body) if is_nest(s)}), 1)
    if isinstance(loop, Repeat):
        return make.less(_cycles(loop.body), _number(count * _TINY_LAUNCH))
    if is_short(loop, _MANY_LAUNCHES // count) and not any(
        _sweeps(s, is_nest) for s in walk(loop.body)
    ):
        return make.FALSE

    launches = _launches(loop, is_nest)
    return make.all_of(
        make.less(_number(_MANY_LAUNCHES), launches),
        make.less(_cycles([loop]), make.mul(launches, _number(_TINY_LAUNCH))),
    )


def _sweeps(stmt: Stmt, is_nest: Callable[[Stmt], bool]) -> bool:
    """Whether it is a loop that starts nests, and no time loop."""
    return (
        isinstance(stmt, Loop)
        and not is_nest(stmt)
        and any(is_nest(s) and stmt.index in used_in([s]) for s in walk(stmt.body))
    )


def _launches(loop: Loop, is_nest: Callable[[Stmt], bool]) -> Expr:
    """The cost model counts them, if each nest costs the same and dwarfs everything else."""
    one = Loop(Var("launch", INDEX), make.ZERO, make.const(2**30), (), loop.span)

    def outline(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in body:
            if is_nest(stmt):
                result.append(one)
            elif bodies(stmt) and not _sweeps(stmt, is_nest):
                result += (inner for arm in bodies(stmt) for inner in outline(arm))
            else:
                result.append(map_bodies(stmt, outline))
        return tuple(result)

    return make.op("div", _cycles([map_bodies(loop, outline)]), _cycles([one]))
