"""Find room for the arrays that a kernel's code makes, if their sizes can be told beforehand.

Small ones live with their lane or group. Each other gets a row of an array that the host makes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any, cast

from offloom.analysis.aliasing import bindings, with_sources
from offloom.analysis.bounds import UPPER, Bounds
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Alloc, ArrayVar, Assign, Body, Expr, Let, Loop, Repeat, Stmt, View
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import assigned_in, bodies, defined_in, map_bodies, substitute, walk
from offloom.ir.types import ArrayType
from offloom.support.remarks import Refusal, quoted
from offloom.transform.nests import total_of

_LARGEST_SMALL = 512
_ALL_SMALL = 4096
"""In bytes."""


class Scratch:
    """Of the `body` that is inside `loops`. `facts` must hold before those."""

    def __init__(self, loops: tuple[Loop, ...], body: Body, facts: Facts) -> None:
        self.small: set[ArrayVar] = set()
        self.rooms: dict[ArrayVar, Expr] = {}
        """The most elements that each of the others may have."""
        self.obstacle: Refusal | None = None
        self._lent = {v for stmt in walk(body) for _, sources in bindings(stmt) for v in sources}
        self._kept = with_sources((v for v in assigned_in(body) if isinstance(v, ArrayVar)), body)
        self._inner = defined_in(body) | assigned_in(body) | {loop.index for loop in loops}
        self._facts, self._spare = facts, _ALL_SMALL
        self._visit(body, list(loops), repeated=False)

    def unused(self) -> Scratch:
        return Scratch((), (), self._facts)

    def _visit(self, body: Body, loops: list[Loop], repeated: bool) -> None:
        for stmt in body:
            if isinstance(stmt, Let | Assign) and isinstance(stmt.value, Alloc):
                assert isinstance(stmt.variable, ArrayVar)
                if stmt.variable.mutable or (repeated and stmt.variable in self._kept):
                    reason = "makes an array that outlives an iteration of an inner loop"
                    self.obstacle = Refusal(stmt.span, f"{quoted(stmt.span)} {reason}")
                elif not self._measure(stmt.variable, stmt.value, loops):
                    reason = "makes an array whose size is not known beforehand"
                    self.obstacle = Refusal(stmt.span, f"{quoted(stmt.span)} {reason}")
            around = [*loops, stmt] if isinstance(stmt, Loop) else loops
            for inner in bodies(stmt):
                self._visit(inner, around, repeated or isinstance(stmt, Loop | Repeat))

    def _measure(self, array: ArrayVar, alloc: Alloc, loops: list[Loop]) -> bool:
        size = prod(make.integer_of(n) or _ALL_SMALL for n in alloc.shape)
        size *= array.type.element.bits // 8
        if 0 < size <= min(_LARGEST_SMALL, self._spare) and array not in self._lent:
            self._spare -= size
            self.small.add(array)
            return True
        bounds, room = Bounds(self._facts, self._inner, loops), []
        for extent in alloc.shape:
            most = bounds.expression(bounds.of(self._facts.symbols.polynomial(extent), UPPER))
            if most is None:
                return False
            room.append(make.op("max", most, make.ZERO))
        self.rooms[array] = total_of(room)
        return True

    def placed(self, body: Body, host: Sketch, groups: Expr | None, lanes: Expr | None) -> Body:
        """If `groups` run the body in step, what is made outside its `vector` loops is a group's.

        `lanes` is how many lanes, counted through all groups, may make an array of their own.
        """
        renamed: dict[Any, Any] = {}

        def visit(body: Body, in_lane: bool) -> Iterator[Stmt]:
            for stmt in body:
                if not (isinstance(stmt, Let) and isinstance(alloc := stmt.value, Alloc)):
                    inside = in_lane or (isinstance(stmt, Loop) and stmt.vector)
                    yield map_bodies(stmt, lambda b, inside=inside: tuple(visit(b, inside)))  # type: ignore[misc]
                    continue
                array = cast(ArrayVar, stmt.variable)
                if array not in self.small and array not in self.rooms:
                    yield stmt
                    continue
                code = Sketch(stmt.span)
                if array in self.small:
                    type = replace(array.type, space="private" if in_lane else "local")
                    source: Alloc | View = replace(alloc, zeroed=False)
                else:
                    owners = lanes if in_lane else groups
                    assert owners is not None
                    type, source = self._row(array, alloc, host, owners, in_lane)
                renamed[array] = ArrayVar(array.name, type)
                code.emit(Let(array, source, stmt.span))
                if alloc.zeroed:
                    clear(array, alloc.shape, code, shared=not in_lane)
                yield from code.body

        body = tuple(visit(body, in_lane=groups is None))
        return substitute(body, renamed) if renamed else body

    def _row(
        self, array: ArrayVar, alloc: Alloc, host: Sketch, owners: Expr, in_lane: bool
    ) -> tuple[ArrayType, View]:
        owner = make.add(make.mul(make.GROUP, make.LANES), make.LANE) if in_lane else make.GROUP
        room, origin = (owners, self.rooms[array]), (owner, make.ZERO)
        type, strides = array.type, make.dense_strides(alloc.shape)
        if in_lane and array not in self._lent:
            # Neighbouring lanes then use neighbouring elements.
            room, origin = room[::-1], origin[::-1]
            type = ArrayType(type.element, (None,) * type.ndim, dense=False)
            strides = tuple(make.mul(stride, owners) for stride in strides)
        rows = host.array(
            array.name, type.element, room, "global", home="partials", failure=alloc.failure
        )
        return type, View(rows, origin, alloc.shape, strides)


def clear(array: ArrayVar, shape: tuple[Expr, ...], code: Sketch, shared: bool) -> None:
    with code.loop("i", make.ZERO, make.product(shape), vector=shared, reductions=()) as flat:
        indices = code.unravel(flat, shape, modest=False) if shape else []
        code.store(array, indices, make.const(0, array.type.element))
