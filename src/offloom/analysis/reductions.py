"""Reductions: places that a loop only ever updates with one associative operator.

Besides the IR's own operators there are "greatest" and "least", Python's `max` and `min` of floats.
They skip NaN and keep the first of two equal zeros, so partial results must be combined in order.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from offloom.analysis.accesses import contents_used
from offloom.analysis.signs import Signs
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Body,
    Expr,
    Let,
    Load,
    Loop,
    Op,
    Reduction,
    Stmt,
    Store,
    Var,
    Variable,
)
from offloom.ir.traverse import bodies, operands, variables, walk
from offloom.ir.types import ScalarType

ORDERED = frozenset({"greatest", "least"})
COMPANION = "companion"
"""Takes its value from the part that has the loop's one ordered extreme."""
_COMMUTATIVE = frozenset({"add", "mul", "min", "max", "and", "or", "xor"})
_UNCHANGED = ""


def operator_of(value: Expr, place: Expr, target: Variable) -> str | None:
    """With which operator `place = value` updates the place, which belongs to `target`."""
    if value == place:
        return _UNCHANGED
    if not isinstance(value, Op):
        return None
    holding = [target in contents_used(arg) for arg in value.args]
    if value.name == "select":
        condition, then, otherwise = value.args
        if not holding[0]:
            return _common(operator_of(arm, place, target) for arm in (then, otherwise))
        if otherwise != place or holding[1] or not place.type.is_float:
            return None
        return {wins(name, place, then): name for name in ORDERED}.get(condition)
    name = (
        "add" if value.name == "accumulate" or (value.name == "sub" and holding[0]) else value.name
    )
    if name not in _COMMUTATIVE or sum(holding) != 1 or (name == "mul" and place.type.is_float):
        return None
    return _common([name, operator_of(value.args[holding.index(True)], place, target)])


def _common(operators: Iterable[str | None]) -> str | None:
    found = set(operators) - {_UNCHANGED}
    return None if len(found) > 1 else next(iter(found), _UNCHANGED)


def updated_place(stmt: Stmt) -> tuple[Variable, Expr, Expr] | None:
    """The variable, the place and the new value."""
    if isinstance(stmt, Store):
        return stmt.array, Load(stmt.array, stmt.indices), stmt.value
    if isinstance(stmt, Assign) and isinstance(stmt.variable, Var):
        return stmt.variable, stmt.variable, stmt.value  # type: ignore[return-value]
    return None


def reduction_operators(body: Body, targets: set[Variable], exact: bool) -> dict[Variable, str]:
    """Those of the targets that are reductions. With `exact`, sums of floats are not."""
    found: dict[Variable, list[str | None]] = {target: [] for target in targets}
    for stmt in walk(body):
        others = targets.intersection(contents_used(*operands(stmt)))
        if isinstance(stmt, Assign) and isinstance(stmt.variable, ArrayVar):
            others |= targets & {stmt.variable}
        if (update := updated_place(stmt)) and update[0] in targets:
            target, place, value = update
            if contents_used(place).count(target) == 1:
                found[target].append(operator_of(value, place, target))
                others.discard(target)
        for target in others:
            found[target].append(None)
    operators = {target: _common(names) for target, names in found.items()}
    return {
        target: name
        for target, name in operators.items()
        if name and not (exact and name == "add" and type_of(target).is_float)
    }


def extreme_with_companions(body: Body, targets: set[Variable]) -> dict[Variable, str]:
    """Finds `if x > best: best, where = x, i`, once it has become selections.

    The companions are assigned just when the extreme is, and nothing else uses any of them.
    """
    for inner in (body, *(nested for stmt in walk(body) for nested in bodies(stmt))):
        for at, stmt in enumerate(inner):
            if isinstance(stmt, Assign) and stmt.variable in targets and (found := _extreme(stmt)):
                operator, changes, candidate = found
                group, values = {stmt: stmt.variable}, [candidate]
                for earlier in reversed(inner[:at]):
                    match earlier:
                        case Assign(variable, Op("select", (test, value, old))) if (test, old) == (
                            changes,
                            variable,
                        ):
                            group[earlier] = variable
                            values.append(value)
                        case _:
                            break
                members = set(group.values())
                others = [other for other in walk(body) if other not in group]
                used = variables(*values, *(part for other in others for part in operands(other)))
                used += [other.variable for other in others if isinstance(other, Assign)]
                if (
                    len(members) == len(group) > 1
                    and members <= targets
                    and members.isdisjoint(used)
                ):
                    return dict.fromkeys(members, COMPANION) | {stmt.variable: operator}
    return {}


def _extreme(stmt: Assign) -> tuple[str, Expr, Expr] | None:
    """The operator, the condition on which the variable changes, and its new value."""
    match stmt:
        case Assign(Var() as best, Op("select", (test, candidate, old))) if old is best:
            options = {wins(name, best, candidate): name for name in sorted(ORDERED)}
            return (options[test], test, candidate) if test in options else None
        case Assign(Var() as best, Op("min" | "max" as name, args)) if (
            best in args and best.type.is_integer
        ):
            operator, candidate = "greatest" if name == "max" else "least", args[args[0] is best]
            return operator, wins(operator, best, candidate), candidate
    return None


def keeps_an_order(body: Body, reductions: Sequence[Reduction]) -> bool:
    """Whether it shows in which order the terms of these reductions come, apart from rounding."""
    return any(
        operator == COMPANION or (operator in ORDERED and not has_no_negative_zero(body, target))
        for target, operator in reductions
    )


def has_no_negative_zero(body: Body, extreme: Variable) -> bool:
    """Among the candidates for an ordered extreme."""
    lets = (s for s in walk(body) if isinstance(s, Let) and not s.variable.mutable)
    signs = Signs({let.variable: let.value for let in lets if isinstance(let.value, Op)})
    updates = (found[2] for s in walk(body) if (found := updated_place(s)) and found[0] is extreme)
    return all(signs.is_never_negative(v.args[1]) for v in updates if isinstance(v, Op))


def wins(operator: str, earlier: Expr, later: Expr) -> Expr:
    return make.less(earlier, later) if operator == "greatest" else make.less(later, earlier)


def type_of(target: Variable) -> ScalarType:
    return target.type.element if isinstance(target, ArrayVar) else target.type


def identity(operator: str, type: ScalarType) -> Expr:
    low, high = (-math.inf, math.inf) if type.is_float else (type.lowest, type.highest)
    values = {"add": -0.0, "or": 0, "xor": 0, "mul": 1, "and": -1}
    return make.const(values.get(operator, low if operator in ("max", "greatest") else high), type)


def combine(operator: str, earlier: Expr, later: Expr) -> Expr:
    if operator not in ORDERED:
        return make.op(operator, earlier, later)
    return make.select(wins(operator, earlier, later), later, earlier)


def merged(reductions: Sequence[Reduction], later: Mapping[Any, Expr]) -> dict[Var, Expr]:
    """The new values of the scalar targets, given a later part's. Assign them in this order."""
    operators = {target: operator for target, operator in reductions if isinstance(target, Var)}
    followers = [target for target, operator in operators.items() if operator == COMPANION]
    values = {}
    for follower in followers:
        best, name = next(item for item in operators.items() if item[1] in ORDERED)
        values[follower] = make.select(wins(name, best, later[best]), later[follower], follower)
    return values | {
        t: combine(name, t, later[t]) for t, name in operators.items() if t not in values
    }


def merges(loop: Loop, later: Mapping[Any, Expr], reductions: Sequence[Reduction] = ()) -> Body:
    """Adds a later part's results to the targets, which are the loop's own by default."""
    precise = precise_sums(loop.body)
    return tuple(
        Assign(t, make.op("accumulate", t, later[t]) if t in precise else value, loop.span)
        for t, value in merged(reductions or loop.reductions, later).items()
    )


def precise_sums(body: Body) -> set[Variable]:
    """The variables whose sums must keep pairwise accuracy."""
    return {
        stmt.variable
        for stmt in walk(body)
        if isinstance(stmt, Assign)
        and isinstance(stmt.value, Op)
        and stmt.value.name == "accumulate"
    }
