"""Whether a loop's iterations are independent, apart from reductions."""

from __future__ import annotations

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.analysis.reductions import ORDERED, extreme_with_companions, reduction_operators
from offloom.ir.nodes import ArrayVar, Assign, Call, Enqueue, Loop, Reduction, Use, Var, Variable
from offloom.ir.traverse import allocations, assigned_in, defined_in, early_exit, variables, walk
from offloom.support.remarks import Refusal, quoted

_MOST_ACCESSES = 64


def scalar_reductions(loop: Loop, exact: bool) -> tuple[Reduction, ...] | Refusal:
    """Looks at all that can order the iterations, except array elements."""
    if exit := early_exit(loop.body):
        return Refusal(exit.span, f"{quoted(exit.span)} can leave the loop early")
    for stmt in walk(loop.body):
        if isinstance(stmt, Call) and not stmt.label:
            return Refusal(stmt.span, "ranks exchange data in each iteration")
        if isinstance(stmt, Call) and stmt.kernel:
            return Refusal(stmt.span, f"line {stmt.span.line} has the threads")
        if isinstance(stmt, Call):
            why = "runs in order" if stmt.native else "needs Python"
            return Refusal(stmt.span, f"{quoted(stmt.span)} calls {stmt.label}, which {why}")
        if isinstance(stmt, Use | Enqueue):
            return Refusal(stmt.span, f"{quoted(stmt.span)} works with the device")
    carried = assigned_in(loop.body) - defined_in(loop.body)
    operators = reduction_operators(loop.body, carried, exact) if carried else {}
    if len(carried) > len(operators) + 1 and ORDERED.isdisjoint(operators.values()):
        operators |= extreme_with_companions(loop.body, carried - operators.keys())
    for stmt in walk(loop.body):
        if isinstance(stmt, Assign) and stmt.variable in carried and stmt.variable not in operators:
            return _carried_variable(loop, stmt, exact)
    return _sorted(operators)


def _carried_variable(loop: Loop, stmt: Assign, exact: bool) -> Refusal:
    variable = stmt.variable
    if exact and reduction_operators(loop.body, {variable}, exact=False):
        return Refusal(stmt.span, f"exact=True keeps the order of the sum {quoted(stmt.span)}")
    certain = isinstance(variable, Var) and stmt in loop.body and variable in variables(stmt.value)
    name = variable.name.removesuffix("_kind")
    what = f"'{name}'" if name == variable.name else f"the type of '{name}'"
    return Refusal(
        stmt.span, f"{quoted(stmt.span)} carries {what} from one iteration to the next", certain
    )


def reductions_if_parallel(
    loop: Loop, facts: Facts, aliases: Aliases, exact: bool
) -> tuple[Reduction, ...] | Refusal:
    scalars = scalar_reductions(loop, exact)
    if isinstance(scalars, Refusal):
        return scalars
    dependences = Dependences(loop, facts, aliases)
    groups = dependences.by_array()
    operators: dict[Variable, str] = {}
    for array, own in groups.items():
        if not any(access.writes for access in own):
            continue
        for other, theirs in groups.items():
            if (obstacle := dependences.between(own, theirs)) is None:
                continue
            if aliases.may_share(array, other) or array in dependences.varying:
                return obstacle
            if array in loop.apart:
                continue
            if found := reduction_operators(loop.body, {array}, exact):
                operators |= found
            elif (
                obstacle.certain
                or not loop.unordered
                or reduction_operators(loop.body, {array}, False)
            ):
                return obstacle._replace(certain=obstacle.certain and not exact)
    return scalars + _sorted(operators)


def reads_only_ahead(loop: Loop, facts: Facts, aliases: Aliases) -> bool:
    """Whether all that orders the iterations is that each reads what later ones overwrite.

    Then they can still run in SIMD lanes, which all read before any writes.
    """
    if scalar_reductions(loop, exact=True) != ():
        return False
    dependences = Dependences(loop, facts, aliases)
    if len(dependences.accesses) > _MOST_ACCESSES:
        return False
    for at, access in enumerate(dependences.accesses):
        for place, other in enumerate(dependences.accesses if access.writes else ()):
            if dependences.between([access], [other]) is not None:
                distance = dependences.distance(access, other)
                if other.writes or place > at or distance is None or distance < 0:
                    return False
    return True


def is_repeatable(loop: Loop, aliases: Aliases) -> bool:
    """Whether running an iteration again changes nothing."""
    read = {access.array for access in accesses_in(loop.body) if not access.writes}
    written = written_in(loop.body) - allocations(loop.body).keys()
    return (
        loop.parallel
        and not loop.reductions
        and not any(aliases.may_touch(a, b) for a in read for b in written)
    )


def reduces_arrays(loop: Loop) -> bool:
    return any(isinstance(target, ArrayVar) for target, _ in loop.reductions)


def _sorted(operators: dict[Variable, str]) -> tuple[Reduction, ...]:
    return tuple(Reduction(*item) for item in sorted(operators.items(), key=lambda i: i[0].serial))
