"""Shrink temporary arrays to what one iteration needs: a row, or a few scalars."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from offloom.analysis.accesses import Access, accesses_in
from offloom.ir import make
from offloom.ir.nodes import Alloc, ArrayVar, Body, Const, Function, Let, Load, Loop, Stmt, Var
from offloom.ir.traverse import allocations, map_bodies, rewrite_body, used_in
from offloom.support.span import Span

_MOST_SCALARS = 32


def contract(function: Function, report: Callable[[Span], None]) -> Function:
    def visit(body: Body) -> Body:
        temporaries = allocations(body)
        if temporaries:
            body = _contract_level(body, temporaries, report)
        return tuple(map_bodies(stmt, visit) for stmt in body)

    return replace(function, body=visit(function.body))


def _contract_level(
    body: Body, temporaries: dict[Any, Let], report: Callable[[Span], None]
) -> Body:
    uses = Counter(used_in(body))
    accesses: dict[ArrayVar, list[Access]] = defaultdict(list)
    for access in accesses_in(body):
        if access.array in temporaries:
            accesses[access.array].append(access)
    moved: dict[Stmt, list[Stmt]] = defaultdict(list)
    replaced: dict[Stmt, list[Stmt]] = {}
    places: dict[ArrayVar, Callable[[Load], Any]] = {}
    for array, found in accesses.items():
        if len(found) != uses[array]:
            continue
        let = temporaries[array]
        assert isinstance(let.value, Alloc)
        if scalars := _as_scalars(array, found):
            start = make.const(0, array.type.element) if let.value.zeroed else None
            replaced[let] = [Let(scalar, start, let.span) for scalar in scalars.values()]
            places[array] = lambda load, scalars=scalars: scalars[load.indices]  # type: ignore[misc]
        elif owner := _owner(found):
            loop, axis = owner
            shape = let.value.shape[:axis] + let.value.shape[axis + 1 :]
            row = ArrayVar(array.name, make.dense_type(array.type.element, shape))
            replaced[let] = []
            moved[loop].append(Let(row, replace(let.value, shape=shape), let.span))
            places[array] = (
                lambda load, row=row, axis=axis: Load(  # type: ignore[misc]
                    row, load.indices[:axis] + load.indices[axis + 1 :]
                )
            )
            report(let.span)
    if not places:
        return body
    result: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, Loop) and stmt in moved:
            result.append(replace(stmt, body=(*moved[stmt], *stmt.body)))
        else:
            result += replaced.get(stmt, [stmt])

    def rule(node: Any) -> Any:
        return places[node.array](node) if type(node) is Load and node.array in places else node

    return rewrite_body(tuple(result), rule)


def _as_scalars(array: ArrayVar, accesses: list[Access]) -> dict[Any, Var] | None:
    elements = dict.fromkeys(access.indices for access in accesses)
    if len(elements) > _MOST_SCALARS or not all(
        isinstance(i, Const) for at in elements for i in at
    ):
        return None
    return {indices: Var(array.name, array.type.element, mutable=True) for indices in elements}


def _owner(accesses: list[Access]) -> tuple[Loop, int] | None:
    """The loop that holds every access, and an axis on which each iteration has its own index."""
    loop = accesses[0].path[0] if accesses[0].path else None
    if not isinstance(loop, Loop) or any(access.path[:1] != (loop,) for access in accesses):
        return None
    axes = range(len(accesses[0].indices))
    own = (axis for axis in axes if all(access.indices[axis] is loop.index for access in accesses))
    return next(((loop, axis) for axis in own), None)
