"""Make the arrays of an explicit kernel's group cheaper to read in vectors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

from offloom.analysis.accesses import Access, accesses_in, deciders
from offloom.analysis.symbols import Symbols
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import Alloc, ArrayVar, Body, Expr, Let, Load, Loop, Stmt, Store
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    allocations,
    defined_in,
    map_bodies,
    replacing,
    rewrite,
    rewrite_body,
    used_in,
    walk,
    written_arrays,
)
from offloom.transform import levels
from offloom.transform.unroll import constant_length


def lane_loops(body: Body) -> list[Loop]:
    """The innermost inner loops."""
    inner = (stmt for stmt in walk(body) if isinstance(stmt, Loop) and levels.is_inner(stmt))
    return [loop for loop in inner if not levels.has_inner(loop.body)]


def _plain_arrays(body: Body) -> dict[ArrayVar, tuple[Expr, ...]]:
    """The shapes of the group's own that it uses only element by element."""
    uses, accesses = Counter(used_in(body)), Counter(own.array for own in accesses_in(body))
    private = defined_in(stmt for stmt in walk(body) if levels.is_inner(stmt))
    return {
        array: let.value.shape
        for array, let in allocations(walk(body)).items()
        if isinstance(array, ArrayVar) and isinstance(let.value, Alloc)
        if array not in private and uses[array] == accesses[array]
    }


def read_first_lane(body: Body) -> Body:
    """Of an array that gets one value in all lanes, so that the value is seen to be shared."""
    loops, same = lane_loops(body), set(_plain_arrays(body))
    within = {loop: list(accesses_in(loop.body)) for loop in loops}
    counts = Counter(access.array for access in accesses_in(body))
    counts.subtract(access.array for own in within.values() for access in own)
    same -= {array for array, outside in counts.items() if outside}
    lengths: dict[ArrayVar, set[tuple[bool, int]]] = {array: set() for array in same}
    for loop, accesses in within.items():
        for access in (own for own in accesses if own.array in same):
            if _is_whole_row(access, loop):
                lengths[access.array].add((access.writes, constant_length(loop) or 0))
            else:
                same.discard(access.array)
    same -= {a for a, own in lengths.items() for w, n in own if w for _, m in own if n % m}

    def from_first(loop: Loop, arrays: set[ArrayVar]) -> Loop:
        def rule(node: Any) -> Any:
            is_same = type(node) is Load and node.array in arrays
            return rewrite(node, replacing({loop.index: ZERO})) if is_same else node

        return replace(loop, body=rewrite_body(loop.body, rule))

    count = 0
    while count != (count := len(same)) and same:
        for loop in (own for own in loops if same & written_arrays(own.body)):
            lanes = Lanes(seen := from_first(loop, same))
            for array, _, writes, path, stmt in accesses_in(seen.body):
                tests = deciders(path)
                if writes and (
                    not isinstance(stmt, Store) or tests is None or lanes.varies(stmt.value, *tests)
                ):
                    same.discard(array)

    def change(loop: Loop) -> list[Loop]:
        return [from_first(loop, same - written_arrays(loop.body))]

    return levels.map_lane_loops(body, change) if same else body


def _is_whole_row(access: Access, loop: Loop) -> bool:
    """Whether the lanes use an aligned run of elements, one each."""
    *first, last = access.indices or (ZERO,)
    length, found, lanes = constant_length(loop), levels.linear_in(loop.index, last), Lanes(loop)
    if not (length and found and found[0] == 1) or lanes.varies(found[1], *first):
        return False
    start = Symbols(on_wrap=lambda _: None).polynomial(found[1])
    return not any(factor % length for factor in start.values())


def with_transposes(body: Body) -> Body:
    """An array that the lanes often read with a stride gets a copy in which they are neighbours."""
    sizes = {a: make.integer_of(make.product(shape)) for a, shape in _plain_arrays(body).items()}
    reads, writes = Counter[tuple[ArrayVar, int]](), Counter[ArrayVar]()
    for access in accesses_in(body):
        loops = [step for step in access.path if isinstance(step, Loop)]
        lanes = [loop for loop in loops if loop.level]
        if access.writes:
            around = loops[: loops.index(lanes[0])] if lanes else loops
            writes[access.array] += prod(constant_length(loop) or 8 for loop in around)
        elif lanes and access.array not in written_arrays(lanes[0].body):
            found = _strided(access.array, access.indices, lanes[-1], sizes)
            for stride in found[:1] if found else ():
                reads[access.array, stride] += prod(constant_length(loop) or 8 for loop in loops)
    for (array, stride), count in reads.items():
        if count > 3 * writes[array] * (size := sizes[array] or 0):
            body = _with_transpose(body, array, stride, size)
    return body


def _strided(
    array: ArrayVar, indices: tuple[Expr, ...], loop: Loop, sizes: dict[ArrayVar, int | None]
) -> tuple[int, Expr] | None:
    size = sizes.get(array)
    found = levels.linear_in(loop.index, _flat(array, indices)) if size else None
    is_even = size and found and found[0] > 1 and not size % found[0]
    return found if found and is_even and not Lanes(loop).varies(found[1]) else None


def _flat(array: ArrayVar, indices: tuple[Expr, ...]) -> Expr:
    total = ZERO
    for axis, index in enumerate(indices):
        total = make.add(total, make.mul(index, make.stride_of(array, axis)))
    return total


def _with_transpose(body: Body, array: ArrayVar, stride: int, size: int) -> Body:
    shape = const(stride), const(size // stride)
    copy = ArrayVar(array.name, make.dense_type(array.type.element, shape))
    own_shape = _plain_arrays(body)[array]

    def reading(loop: Loop) -> Loop:
        def rule(node: Any) -> Any:
            is_own = type(node) is Load and node.array is array
            found = _strided(array, node.indices, loop, {array: size}) if is_own else None
            if not found or found[0] != stride:
                return node
            column, row = (make.op(name, found[1], shape[0]) for name in ("mod", "floordiv"))
            return Load(copy, (column, make.add(row, loop.index)))

        return replace(loop, body=rewrite_body(loop.body, rule))

    def visit(body: Body) -> Iterator[Stmt]:
        for stmt in body:
            is_leaf = levels.is_inner(stmt) or not levels.has_inner([stmt])
            if isinstance(stmt, Let) and stmt.variable is array:
                assert isinstance(stmt.value, Alloc)
                yield from (stmt, Let(copy, replace(stmt.value, shape=shape), stmt.span))
            elif not is_leaf:
                yield map_bodies(stmt, lambda inner: tuple(visit(inner)))
            elif array in written_arrays([stmt]):
                code = Sketch(stmt.span)
                with (
                    code.loop("at", ZERO, shape[0]) as at,
                    code.loop("row", ZERO, shape[1], level="inner") as row,
                ):
                    flat = make.add(make.mul(row, shape[0]), at)
                    code.store(
                        copy, (at, row), Load(array, tuple(code.unravel(flat, own_shape, False)))
                    )
                yield from (stmt, *code.body)
            else:
                yield from levels.map_lane_loops((stmt,), lambda loop: [reading(loop)])

    return tuple(visit(body))
