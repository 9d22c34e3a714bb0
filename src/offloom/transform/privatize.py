"""Give each iteration its own copy of a scratch array that it fills before it reads it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from offloom.analysis.accesses import Access, accesses_in, enter
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Alloc, ArrayVar, Body, Expr, Function, Let, Loop, Stmt, Variable
from offloom.ir.traverse import (
    allocations,
    bodies,
    defined_in,
    early_exit,
    is_stable,
    used_in,
    variables,
    walk,
)

_BOXES_TRIED = 6

Box = list[tuple[Expr, Expr]]
"""For each axis, the first index and the one after the last."""


def privatize(function: Function) -> Function:
    facts, uses = Facts.at_entry(function), Counter(used_in(function.body))
    made = allocations(walk(function.body))
    moved: set[Variable] = set()

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for original in in_order(body, facts):
            stmt = descend(original, facts, visit) if bodies(original) else original
            if isinstance(stmt, Loop) and not stmt.parallel and not early_exit(stmt.body):
                inside = Counter(access.array for access in accesses_in(stmt.body))
                outer = inside.keys() & made.keys() - moved - defined_in(stmt.body)
                for array in sorted(outer, key=lambda variable: variable.serial):
                    assert isinstance(array, ArrayVar)
                    if inside[array] == uses[array] and _fills_first(stmt, array, facts):
                        let = made[array]
                        assert isinstance(let.value, Alloc)
                        own = replace(let, value=replace(let.value, zeroed=False))
                        stmt = replace(stmt, body=(own, *stmt.body))
                        moved.add(array)
            result.append(stmt)
        return tuple(
            s
            for s in result
            if not (isinstance(s, Let) and s is made.get(s.variable) and s.variable in moved)
        )

    return replace(function, body=visit(function.body)) if made else function


def _fills_first(loop: Loop, array: ArrayVar, facts: Facts) -> bool:
    """Whether each read is of an element that the same iteration has surely written."""
    written: list[Box] = []
    with facts.scope():
        facts.forget()
        facts.count(loop.index, loop.start, loop.stop)
        for stmt in walk(loop.body):
            if isinstance(stmt, Let):
                facts.step_over(stmt)
        for stmt in loop.body:
            own = [access for access in accesses_in((stmt,)) if access.array is array]
            writes = [access for access in own if access.writes]
            so_far = _with(written, (_box(write, up_to=stmt) for write in writes), facts)
            for at, access in enumerate(own):
                if not access.writes and not (
                    any(_rewrites(earlier, access) for earlier in own[:at])
                    or _is_within(access, so_far, facts)
                ):
                    return False
            written = _with(written, map(_box, writes), facts)
    return True


def _with(boxes: list[Box], more: Iterable[Box | None], facts: Facts) -> list[Box]:
    """Adds boxes, each also joined to one that it continues."""
    result = list(boxes)
    for box in filter(None, more):
        for earlier in boxes[-_BOXES_TRIED:]:
            axes = [axis for axis in range(len(box)) if box[axis] != earlier[axis]]
            if len(axes) == 1 and facts.proves(make.at_most(box[axes[0]][0], earlier[axes[0]][1])):
                result.append(
                    [(first[0], second[1]) for first, second in zip(earlier, box, strict=True)]
                )
        result.append(box)
    return result


def _rewrites(write: Access, read: Access) -> bool:
    """Whether the write comes before the read on every path, with the same subscripts."""
    same = write.indices == read.indices and all(map(is_stable, read.indices))
    modelled = None not in write.path and all(isinstance(s, Loop) for s in write.path)
    return write.writes and same and modelled and read.path[: len(write.path)] == write.path


def _box(write: Access, up_to: Stmt | None = None) -> Box | None:
    """The elements that an access is sure to reach, if they form a box.

    Given its outermost loop, those reached before that loop's current iteration.
    """
    if up_to is not None and write.path[:1] != (up_to,):
        return None
    loops: dict[Expr, Loop] = {step.index: step for step in write.path if isinstance(step, Loop)}
    if len(loops) < len(write.path) or any(early_exit(loop.body) for loop in loops.values()):
        return None
    inner = defined_in(loops.values())
    box: Box = []
    for index in write.indices:
        own = loops.pop(index, None)
        box.append((own.start, own.stop) if own else (index, make.add(index, make.ONE)))
    ends = [end for span in box for end in span]
    if isinstance(up_to, Loop):
        pairs = zip(write.indices, box, strict=True)
        box = [(first, index if index is up_to.index else stop) for index, (first, stop) in pairs]
    return (
        None
        if loops or inner.intersection(variables(*ends)) or not all(map(is_stable, ends))
        else box
    )


def _is_within(read: Access, boxes: list[Box], facts: Facts) -> bool:
    with facts.scope():
        enter(facts, read.path)
        return any(
            all(
                facts.proves(make.within(i, *span))
                for i, span in zip(read.indices, box, strict=True)
            )
            for box in boxes[-_BOXES_TRIED:]
        )
