"""A heap for the arrays and lists that a kernel's iterations make, whatever their sizes.

Blocks have sizes that are powers of two. A lane takes new ones from a counter that all share, and
keeps those that it frees in a list for each size, so that no two lanes ever wait for each other. An
iteration that finds the heap full gives up, and runs again once the host has made more room.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, bindings, with_sources
from offloom.analysis.reductions import COMPANION, ORDERED, combine, identity
from offloom.ir import make
from offloom.ir.make import ONE, TRUE, ZERO, const
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Atomic,
    Block,
    Body,
    Check,
    Expr,
    If,
    Leave,
    Let,
    Load,
    Loop,
    Reduction,
    Release,
    Repeat,
    Stmt,
    Store,
    Swap,
    Var,
    View,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, defined_in, map_statements, substitute, walk
from offloom.ir.types import BOOL, I64, INDEX, ScalarType
from offloom.support.remarks import Refusal, quoted
from offloom.transform.nests import total_of
from offloom.transform.releases import with_releases
from offloom.transform.scratch import clear

_GRAIN = const(8)
"""The elements of the smallest block."""
_SIZES = 32
_FIRST_GRAINS = 32
"""For each lane."""
_MOST_GRAINS = 2**25
"""Beyond so many, fewer lanes are tried before a larger heap."""
_NONE = const(-1)


class _Heap(NamedTuple):
    """Of one type. A block is known by its first grain times `_SIZES`, plus its size's number."""

    elements: ArrayVar
    links: ArrayVar
    """At a block's first grain: its references or, if it is free, the next free block."""
    taken: ArrayVar
    free: ArrayVar
    """The lane's own."""


def _allocation(stmt: Stmt) -> Alloc | None:
    return stmt.value if isinstance(stmt, Let | Assign) and isinstance(stmt.value, Alloc) else None


def obstacle_to_heap(loop: Loop, aliases: Aliases) -> Refusal | None:
    """An iteration that gives up must not have done anything that it cannot do again."""
    if any(operator in (*ORDERED, COMPANION) for _, operator in loop.reductions):
        return Refusal(loop.span, "the order of its iterations decides which extreme wins")
    inside = defined_in(loop.body)

    def outer(array: ArrayVar) -> set[ArrayVar]:
        return with_sources([array], loop.body) - inside

    read = {own for a in accesses_in(loop.body) if not a.writes for own in outer(a.array)}
    stmts = list(walk(loop.body))
    makers = (s for s in stmts if isinstance(s, Loop | Repeat) and any(map(_allocation, walk([s]))))
    early = {own for maker in makers for own in walk([maker])}
    early.update(stmts[: max(at for at, stmt in enumerate(stmts) if _allocation(stmt))])
    for stmt in stmts:
        if stmt in early and isinstance(stmt, Store | Atomic | Swap):
            shows = (aliases.may_touch(a, b) for a in outer(stmt.array) for b in read)
            if any(shows) or (outer(stmt.array) and not isinstance(stmt, Store)):
                return Refusal(stmt.span, f"it makes arrays after {quoted(stmt.span)}")
    return None


def with_heap(loop: Loop, small: Collection[ArrayVar], most_lanes: int, failure: int) -> Body:
    """The `small` arrays are left as they are."""
    host, span, finished = Sketch(loop.span), loop.span, next_serial()
    first = host.let("first", loop.start)
    count = host.let("count", make.trips(first, loop.stop))
    done = host.array("done", BOOL, [count], "global", zeroed=True, failure=failure)
    width = host.mutable("lanes", make.op("min", make.op("max", count, ONE), const(most_lanes)))
    room = host.mutable("grains", make.mul(width, const(_FIRST_GRAINS)))
    with host.aside() as attempt:
        lanes, grains = host.let("lanes", width), host.let("grains", room)
        starved, lane = host.mutable("starved", ZERO), Sketch(span)
        iteration = _Iteration(loop, small, host, lane, grains, starved, failure)
        marks = {"reductions": (*loop.reductions, Reduction(starved, "add")), "unordered": True}
        with host.loop("lane", ZERO, lanes, parallel=True, declared=True, **marks) as number:
            with lane.loop("turn", ZERO, make.pieces(make.sub(count, number), lanes)) as turn:
                at = lane.let("at", make.add(number, make.mul(turn, lanes)))
                with lane.when(make.negate(Load(done, (at,)))):
                    lane.emit(Let(loop.index, make.add(first, at), span))
                    lane.emit(iteration.ending_with(Store(done, (at,), TRUE, span)))
            host.emit(*lane.body)
        host.emit(If(make.equal(starved, ZERO), (Leave(finished, span),), (), span))
        is_large = make.all_of(make.less(const(_MOST_GRAINS), grains), make.less(ONE, lanes))
        host.assign(width, make.select(is_large, make.pieces(lanes, const(4)), lanes))
        host.assign(room, make.select(is_large, grains, make.mul(grains, const(4))))
    return clone((*host.body, Block(finished, (Repeat(tuple(attempt), span),), span)))


class _Iteration:
    """It gives `host` the heaps to make, and `lane` what each lane does first."""

    def __init__(
        self,
        loop: Loop,
        small: Collection[ArrayVar],
        host: Sketch,
        lane: Sketch,
        grains: Expr,
        starved: Var,
        failure: int,
    ) -> None:
        self.loop, self.grains, self.starved, self.label = loop, grains, starved, next_serial()
        made = (s for s in walk(loop.body) if isinstance(s, Let | Assign) and _allocation(s))
        self.made = {stmt: Var("block", INDEX, True) for stmt in made if stmt.variable not in small}
        self.heaps: dict[ScalarType, _Heap] = {}
        for type in dict.fromkeys(stmt.variable.type.element for stmt in self.made):  # type: ignore[union-attr]
            self.heaps[type] = heap = _Heap(
                host.array("heap", type, [make.mul(grains, _GRAIN)], "global", failure=failure),
                host.array("links", INDEX, [grains], "global", failure=failure),
                host.array("taken", I64, [ONE], "global", zeroed=True, failure=failure),
                lane.array("free", INDEX, [const(_SIZES)], "global"),
            )
            with lane.loop("size", ZERO, const(_SIZES)) as size:
                lane.store(heap.free, [size], _NONE)
        bound = (v for stmt in walk(loop.body) for v, _ in bindings(stmt))
        self.blocks = {
            array: Var("block", INDEX, True)
            for array in bound
            if array.type.element in self.heaps and array not in small
        }

    def ending_with(self, last: Stmt) -> Stmt:
        """Its terms of the loop's reductions count only if it comes to its end."""
        code, loop = Sketch(self.loop.span), self.loop
        scalars = [(t, operator) for t, operator in loop.reductions if isinstance(t, Var)]
        own: dict[Any, Any] = {t: code.mutable(t.name, identity(op, t.type)) for t, op in scalars}
        whole = Block(self.label, map_statements(loop.body, self._after_taking), code.span)
        (counted,) = map_statements(with_releases((whole,)), self._counting)
        assert isinstance(counted, Block)
        code.emit(*substitute(counted.body, own))
        for target, operator in scalars:
            code.assign(target, combine(operator, target, own[target]))
        return replace(counted, body=(*code.body, last))

    def _after_taking(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Let | Assign) and stmt in self.made:
            assert isinstance(stmt.value, Alloc) and isinstance(stmt.variable, ArrayVar)
            yield from self._take(self.heaps[stmt.variable.type.element], stmt.value, stmt)
        yield stmt

    def _take(self, heap: _Heap, alloc: Alloc, stmt: Let | Assign) -> Body:
        code, block, found = Sketch(stmt.span), self.made[stmt], next_serial()
        wanted, size = code.let("wanted", total_of(alloc.shape)), code.mutable("size", ZERO)
        is_possible = make.within(wanted, ZERO, make.op("shl", _GRAIN, const(_SIZES - 1)))
        code.emit(Check(is_possible, alloc.failure, (), code.span))
        fits = If(
            make.at_most(wanted, make.op("shl", _GRAIN, size)),
            (Leave(found, code.span),),
            (),
            code.span,
        )
        doubling = Repeat((fits, Assign(size, make.add(size, ONE), code.span)), code.span)
        code.emit(
            Block(found, (doubling,), code.span), Let(block, Load(heap.free, (size,)), code.span)
        )
        with code.aside() as fresh:
            length, first = code.let("length", make.op("shl", ONE, size)), Var("first", I64)
            code.emit(Atomic("add", heap.taken, (ZERO,), make.cast(length, I64), code.span, first))
            with code.when(make.less(self.grains, make.add(make.cast(first, INDEX), length))):
                code.assign(self.starved, make.add(self.starved, ONE))
                code.emit(Leave(self.label, code.span))
            code.assign(block, make.add(make.mul(make.cast(first, INDEX), const(_SIZES)), size))
        reused = Store(heap.free, (size,), _link(heap, block), code.span)
        code.emit(If(make.less(block, ZERO), tuple(fresh), (reused,), code.span))
        code.store(heap.links, _link(heap, block).indices, ONE)
        return code.body

    def _counting(self, stmt: Stmt) -> Body:
        """Each array variable knows its block, whose references are counted as on the host."""
        code = Sketch(stmt.span)
        if isinstance(stmt, Release):
            if stmt.array in self.blocks:
                self._release(code, stmt.array)
            return code.body
        if not (isinstance(stmt, Let | Assign) and isinstance(array := stmt.variable, ArrayVar)):
            return (stmt,)
        if array not in self.blocks:
            return (stmt,)
        heap, source = self.heaps[array.type.element], stmt.value
        lender = source.base if isinstance(source, View) else source
        new = code.let("block", self.made.get(stmt) or self.blocks.get(lender) or _NONE)  # type: ignore[arg-type]
        if isinstance(lender, ArrayVar) and new != _NONE and (array.mutable or lender.mutable):
            with code.when(make.at_most(ZERO, new)):
                code.store(heap.links, _link(heap, new).indices, make.add(_link(heap, new), ONE))
        if isinstance(stmt, Assign):
            self._release(code, array)
        code.emit(type(stmt)(self.blocks[array], new, code.span))
        if isinstance(source, Alloc):
            start = make.mul(_link(heap, new).indices[0], _GRAIN)
            view = View(heap.elements, (start,), source.shape, make.dense_strides(source.shape))
            code.emit(replace(stmt, value=view))
            if source.zeroed:
                clear(array, source.shape, code, shared=False)
        else:
            code.emit(stmt)
        return code.body

    def _release(self, code: Sketch, array: ArrayVar) -> None:
        heap, block = self.heaps[array.type.element], self.blocks[array]
        link, size = _link(heap, block), make.op("remainder", block, const(_SIZES))
        with code.when(make.at_most(ZERO, block)):
            left = code.let("left", make.sub(link, ONE))
            is_last = make.equal(left, ZERO)
            code.store(
                heap.links, link.indices, make.select(is_last, Load(heap.free, (size,)), left)
            )
            with code.when(is_last):
                code.store(heap.free, [size], block)


def _link(heap: _Heap, block: Expr) -> Load:
    return Load(heap.links, (make.op("quotient", block, const(_SIZES)),))
