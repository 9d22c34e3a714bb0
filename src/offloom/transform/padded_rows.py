"""Give a batch's small arrays rows of whole, aligned vectors, so that its lanes need no masks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.aliasing import Aliases, written_in
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import Alloc, ArrayVar, Body, Expr, Extent, Let, Load, Loop, Stmt
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    allocations,
    defined_in,
    map_statements,
    rewrite_body,
    substitute,
    used_in,
    variables,
    walk,
)
from offloom.transform import levels

_LARGEST_COPY = 2**17
"""In elements."""


def _padded(
    array: ArrayVar, shape: list[int], vector_bytes: int
) -> tuple[ArrayVar, tuple[Expr, ...]]:
    lanes = vector_bytes * 8 // array.type.element.bits
    wider = tuple(map(const, (*shape[:-1], -(-shape[-1] // lanes) * lanes)))
    type = replace(make.dense_type(array.type.element, wider), padded=True)
    return ArrayVar(array.name, type), wider


def _lanes_of(access: Access) -> Loop | None:
    return next((s for s in access.path if isinstance(s, Loop) and levels.is_inner(s)), None)


def _each_element(code: Sketch, shape: tuple[Expr, ...], **marks: Any) -> Iterator[list[Expr]]:
    """Yields once, inside loops over all axes. The marks are for the last."""
    with code.loop("i", ZERO, shape[0], **(marks if len(shape) == 1 else {})) as index:
        for rest in _each_element(code, shape[1:], **marks) if shape[1:] else [[]]:
            yield [index, *rest]


def _is_on_whole_rows(access: Access, lanes: Loop | None, shape: tuple[Expr, ...]) -> bool:
    if lanes is None or not (access.writes or lanes.index in variables(*access.indices)):
        return True
    return (*access.indices[-1:], lanes.stop) == (lanes.index, *shape[-1:])


def with_padded_scratch(body: Body, vector_bytes: int) -> Body:
    """For the arrays that it makes, and whose rows its lanes fill to the end or not at all."""
    accesses, uses = list(accesses_in(body)), Counter(used_in(body))
    uses.subtract(access.array for access in accesses)
    in_lanes = defined_in(stmt for stmt in walk(body) if levels.is_inner(stmt))
    new: dict[Any, tuple[ArrayVar, tuple[Expr, ...]]] = {}
    for array, let in allocations(walk(body)).items():
        assert isinstance(array, ArrayVar) and isinstance(let.value, Alloc)
        shape = [make.integer_of(extent) or 0 for extent in let.value.shape]
        own = ((a, _lanes_of(a)) for a in accesses if a.array is array)
        is_whole = all(_is_on_whole_rows(*pair, let.value.shape) for pair in own)
        if shape and all(shape) and is_whole and not uses[array] and array not in in_lanes:
            new[array] = _padded(array, shape, vector_bytes)

    def change(stmt: Stmt) -> Body:
        if not (isinstance(stmt, Let) and isinstance(stmt.value, Alloc) and stmt.variable in new):
            return (stmt,)
        code, (array, shape) = Sketch(stmt.span), new[stmt.variable]
        code.emit(Let(array, replace(stmt.value, shape=shape, zeroed=False), stmt.span))
        # Whatever the stack held might be slow to compute with.
        writers = (_lanes_of(a) for a in accesses if a.writes and a.array is stmt.variable)
        is_cleared = stmt.value.zeroed or not all(writers)
        for indices in _each_element(code, shape, level="inner") if is_cleared else ():
            code.store(array, indices, const(0, array.type.element))
        return code.body

    return substitute(map_statements(body, change), {old: own for old, (own, _) in new.items()})


def with_operators_copied(loop: Loop, facts: Facts, aliases: Aliases, vector_bytes: int) -> Body:
    """Small arrays that all iterations read get copies, with the lanes' axis last."""
    code, inside, written = Sketch(loop.span), defined_in([loop]), written_in(loop.body)
    copies: dict[tuple[ArrayVar, int], ArrayVar] = {}
    places: dict[Load, Load] = {}
    for access in accesses_in(loop.body):
        array, indices, lanes = access.array, access.indices, _lanes_of(access)
        if lanes is None or array in inside or any(aliases.may_touch(array, w) for w in written):
            continue
        moving = [axis for axis, index in enumerate(indices) if lanes.index in variables(index)]
        extents = [facts.interval(Extent(array, axis)) for axis in range(len(indices))]
        shape = [low if low == high else 0 for low, high in extents]
        size = make.integer_of(make.product(map(const, shape))) or 0
        if (
            len(moving) != 1
            or indices[moving[0]] is not lanes.index
            or not 0 < size <= _LARGEST_COPY
        ):
            continue
        order = [*(axis for axis in range(len(shape)) if axis not in moving), *moving]
        if (key := (array, moving[0])) not in copies:
            copies[key], wider = _padded(array, [shape[axis] for axis in order], vector_bytes)
            code.emit(Let(copies[key], Alloc(wider, True, 0), code.span))
            for at in _each_element(code, tuple(map(const, shape))):
                code.store(copies[key], [at[axis] for axis in order], Load(array, tuple(at)))
        places[Load(array, indices)] = Load(copies[key], tuple(indices[axis] for axis in order))
    body = rewrite_body(loop.body, lambda node: places.get(node, node))
    return *code.body, replace(loop, body=body)
