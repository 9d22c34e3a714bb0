"""Launch an explicit kernel: a group for each outer iteration, and a lane for each inner one.

An array in which each lane uses only its own elements goes to registers, and any other of the
group's to local memory. `lower/teams.py` then places the barriers.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import prod
from typing import Any

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import accesses_in
from offloom.analysis.symbols import Symbols
from offloom.ir import make
from offloom.ir.lanes import Box, box_around
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import Alloc, ArrayVar, Body, Enqueue, Expr, Let, Load, Loop, Stmt, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    allocations,
    defined_in,
    map_statements,
    rewrite_body,
    substitute,
    used_in,
    walk,
)
from offloom.ir.types import INDEX, Space
from offloom.plan.kernels import Launcher, obstacle_to_kernel, with_polls
from offloom.plan.planner import Planner
from offloom.support.diagnostics import CompileError
from offloom.support.remarks import quoted
from offloom.target.gpu import WARP
from offloom.transform import levels
from offloom.transform.spaces import constant_size, with_spaces

_MOST_LANES = 1024
"""Of a group in CUDA and HIP, whose compilers then fit the kernel to it."""
_PRIVATE: Space = "private"
_LOCAL: Space = "local"
_LARGEST_ARRAY = 512 << 10
"""In bytes: all that a CUDA thread may have. On a CPU it must fit a stack."""
_OWN_LOCAL_BYTES = 64
"""For the flag of a failure and the like."""


def launch_groups(loop: Loop, launcher: Launcher, planner: Planner) -> Enqueue:
    gpu, code = launcher.gpu, Sketch(loop.span)
    if obstacle := obstacle_to_kernel(loop, gpu):
        raise CompileError(
            f"this kernel cannot run on the device: {obstacle.reason}", obstacle.span
        )
    for let in allocations(walk(loop.body)).values():
        size, what = constant_size(let), f"on a device, the array that {quoted(let.span)} needs"
        if size is None:
            advice = "Use `ol.shared` and loops over elements."
            raise CompileError(f"{what} must have a constant size", let.span, advice)
        if size > _LARGEST_ARRAY:
            raise CompileError(f"{what} has {size:,} bytes, above {_LARGEST_ARRAY:,}", let.span)
    code.emit(Let(loop.index, make.GROUP, loop.span))
    code.positions.add(loop.index)
    body, lanes = with_polls(_with_zeros_stored(loop.body)), make.ONE
    if gpu.team_lanes > 1:
        most = gpu.group_lanes if gpu.dialect == "opencl" else _MOST_LANES
        group = _Group(body, most, gpu.group_lanes)
        body, lanes = group.lowered(), group.lanes
    shared = _shared_arrays(body) if lanes != make.ONE else {}
    size = sum(constant_size(let) or 0 for let in shared.values())
    if size + _OWN_LOCAL_BYTES > gpu.local_bytes:
        problem = (
            f"a group needs {size:,} bytes of local memory, and the device has {gpu.local_bytes:,}"
        )
        raise CompileError(problem, loop.span, "Make the shared arrays smaller.")
    spaces = dict.fromkeys(allocations(walk(body)), _PRIVATE) | dict.fromkeys(shared, _LOCAL)
    code.emit(*with_spaces(body, spaces))
    planner.remark(loop.span, "parallel", "each iteration is a group on the device")
    if shared:
        names = ", ".join(f"'{array.name}'" for array in shared)
        planner.remark(loop.span, "staged", f"keeps {names} in local memory")
    return launcher.enqueue(code, loop.stop, lanes, in_step=True)


def _with_zeros_stored(body: Body) -> Body:
    """Local memory cannot be declared with a value."""
    lanes_own = defined_in(levels.nests_in(body))

    def change(stmt: Stmt) -> Iterable[Stmt]:
        match stmt:
            case Let(ArrayVar() as array, Alloc(zeroed=True) as alloc) if array not in lanes_own:
                code = Sketch(stmt.span)
                code.emit(replace(stmt, value=replace(alloc, zeroed=False)))
                with code.loop("at", ZERO, make.product(alloc.shape), level="inner") as at:
                    indices = tuple(code.unravel(at, alloc.shape, False))
                    code.store(array, indices, const(0, array.type.element))
                return code.body
        return (stmt,)

    return map_statements(body, change)


def _shared_arrays(body: Body) -> dict[Any, Let]:
    nests = [stmt for stmt in walk(body) if isinstance(stmt, Loop) and stmt.vector]
    private = defined_in(nests)
    return {
        array: let
        for array, let in allocations(walk(body)).items()
        if isinstance(array, ArrayVar) and array not in private and array.type.space != _PRIVATE
    }


class _Group:
    def __init__(self, body: Body, most: int, usual: int) -> None:
        self.body = body
        self.nests = {loop: levels.rectangle(loop) for loop in levels.nests_in(body)}
        self.boxes: dict[int, Box] = {}
        """By depth."""
        for nest, _ in self.nests.values():
            counts = [loop.stop for loop in nest]
            self.boxes[len(nest)] = box_around(counts, self.boxes.get(len(nest), ()))
        largest = max([1, *(prod(box) if box else usual for box in self.boxes.values())])
        rounds = -(-largest // most)
        self.width = -(-largest // rounds)
        self.width = min(-(-self.width // WARP) * WARP, most) if rounds > 1 else self.width
        self.lanes: Expr = const(self.width)
        self.flats = {loop: Var("lane", INDEX) for loop in self.nests}

    def _sizes(self, nest: list[Loop]) -> list[Expr]:
        box = self.boxes[len(nest)]
        return [*map(const, box)] if box else [loop.stop for loop in nest]

    def lowered(self) -> Body:
        personal = self._personal_arrays()
        body = levels.map_nests(self.body, lambda loop: self._flattened(loop, personal))

        def shrunk(stmt: Stmt) -> Iterator[Stmt]:
            if isinstance(stmt, Let) and stmt.variable in personal:
                new, shape, _ = personal[stmt.variable]
                assert isinstance(stmt.value, Alloc)
                stmt = Let(new, replace(stmt.value, shape=shape), stmt.span)
            yield stmt

        return map_statements(body, shrunk)

    def _personal_arrays(self) -> dict[Any, tuple[ArrayVar, tuple[Expr, ...], int]]:
        """Each with its form for one lane, and the number of last axes that tell the lane."""
        symbols, inner = Symbols(on_wrap=lambda _: None), defined_in(self.nests)
        places: dict[ArrayVar, list[tuple[tuple[Expr, ...], Expr]]] = {}
        for nest, body in self.nests.values():
            lane = ZERO
            for loop, size in zip(nest, self._sizes(nest), strict=True):
                lane = make.add(make.mul(lane, size), loop.index)
            for access in accesses_in(body):
                places.setdefault(access.array, []).append((access.indices, lane))
        uses, found = used_in(self.body), {}
        for array, let in allocations(walk(self.body)).items():
            assert isinstance(array, ArrayVar) and isinstance(let.value, Alloc)
            if array in inner or uses.count(array) != len(places.get(array, ())):
                continue
            shape = let.value.shape
            for axes in range(1, len(shape) + 1):
                strides = make.dense_strides(shape[-axes:])

                def is_own(indices: tuple[Expr, ...], lane: Expr, strides: Any = strides) -> bool:
                    total = poly.scaled(symbols.polynomial(lane), -1)
                    for index, stride in zip(indices[::-1], strides[::-1], strict=False):
                        total = poly.plus(total, symbols.polynomial(make.mul(index, stride)))
                    return not total

                if all(is_own(*place) for place in places.get(array, ())):
                    own = (*shape[:-axes], make.pieces(make.product(shape[-axes:]), self.lanes))
                    type = make.dense_type(array.type.element, own, "private")
                    found[array] = ArrayVar(array.name, type), own, axes
                    break
        return found

    def _flattened(self, loop: Loop, personal: dict[Any, Any]) -> Iterable[Stmt]:
        (nest, body), flat, code = self.nests[loop], self.flats[loop], Sketch(loop.span)
        sizes = [code.let("count", make.op("max", size, ZERO)) for size in self._sizes(nest)]
        total = make.product(sizes)
        is_one_round = (make.integer_of(total) or self.width + 1) <= self.width
        turn = ZERO if is_one_round else make.op("quotient", flat, self.lanes)

        def rule(node: Any) -> Any:
            if type(node) is not Load or node.array not in personal:
                return node
            array, _, axes = personal[node.array]
            return Load(array, (*node.indices[:-axes], turn))

        with code.aside() as inside:
            indices = code.unravel(flat, sizes)
            places = dict(zip((own.index for own in nest), indices, strict=True))
            tests = (
                make.less(places[own.index], own.stop)
                for own, size in zip(nest, self._sizes(nest), strict=True)
                if own.stop != size
            )
            with code.when(make.all_of(*tests)):
                code.emit(*substitute(rewrite_body(body, rule), places))
        return (*code.body, Loop(flat, ZERO, total, tuple(inside), loop.span, vector=True))
