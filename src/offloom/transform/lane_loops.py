"""Get an innermost loop over lanes ready for explicit vectors. Its integers must be canonical."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases
from offloom.analysis.symbols import Symbols
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Atomic,
    Barrier,
    Block,
    Body,
    Check,
    Const,
    Expr,
    If,
    Let,
    Load,
    Loop,
    Op,
    Return,
    Stmt,
    Store,
    Swap,
    Var,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    clone,
    conjuncts,
    defined_in,
    is_stable,
    map_bodies,
    nodes,
    nodes_in,
    operands,
    replacing,
    rewrite,
    rewrite_body,
    variables,
    walk,
    written_arrays,
)
from offloom.ir.types import INDEX, WIDE
from offloom.support.remarks import Refusal, quoted
from offloom.transform import levels
from offloom.transform.spaces import constant_size

_LARGEST_PRIVATE = 2048
"""In bytes, for one lane."""
_MOST_STEPS = 8
"""That are written out, so that the C compiler can keep a row in registers."""


def at_both_ends(condition: Expr, loop: Loop, lanes: Lanes) -> Expr | None:
    """What holds just if the condition does in all lanes of a loop that has some."""
    parts = []
    for part in conjuncts(condition):
        if lanes.varies(part):
            if not (isinstance(part, Op) and part.name in ("lt", "le")):
                return None
            found = levels.linear_in(loop.index, make.sub(*part.args[::-1]))
            if found is None or lanes.varies(found[1]):
                return None
            worst = loop.start if found[0] > 0 else make.sub(loop.stop, ONE)
            part = rewrite(part, replacing({loop.index: worst}))
        parts.append(part)
    return make.all_of(*parts)


def unswitched(loop: Loop, aliases: Aliases) -> Body:
    """What the lanes begin with alike runs before them, and tests of the lane become its bounds."""
    loop = levels.narrowed(loop)
    lanes, written, changed = Lanes(loop), written_arrays(loop.body), assigned_in(loop.body)
    inner = defined_in(loop.body)

    def is_outside(*values: Any) -> bool:
        loaded = [node.array for node in nodes(*values) if isinstance(node, Load)]
        return (inner | changed | {loop.index}).isdisjoint(variables(*values)) and not any(
            aliases.may_touch(array, other) for array in loaded for other in written
        )

    before: list[Stmt] = []
    rest = list(loop.body)
    for stmt in loop.body:
        moved = stmt
        if isinstance(stmt, Check):
            condition = at_both_ends(stmt.condition, loop, lanes)
            if condition is None or not is_outside(condition, *stmt.values):
                break
            moved = replace(stmt, condition=condition)
        elif not isinstance(stmt, Let | Assign | Store):
            break
        elif not (isinstance(stmt, Let) and _is_constant(stmt) and is_outside(*operands(stmt))):
            continue
        before.append(moved)
        rest.remove(stmt)
        inner -= defined_in([stmt])
    result: Body = (replace(loop, body=tuple(rest)),)
    match rest:
        case [If(condition) as branch] if is_outside(condition):

            def arm(body: Body) -> Body:
                (own,) = clone((replace(loop, body=body),))
                return body and unswitched(cast(Loop, own), aliases)

            result = (map_bodies(branch, arm),)
        case _ if before:
            result = unswitched(replace(loop, body=tuple(rest)), aliases)
        case _:
            return result
    code = Sketch(loop.span)
    with code.when(make.less(loop.start, loop.stop)):
        code.emit(*before, *result)
    return code.body


def _is_constant(let: Let) -> bool:
    return isinstance(let.variable, Var) and not let.variable.mutable


def in_rounds(loop: Loop) -> Loop | None:
    """Where each lane takes every so-many-th item of a range, has all take their turns together.

    The result has barriers where the loop over the lanes is to be split.
    """
    lanes, body = Lanes(loop), list[Stmt]()
    for stmt in loop.body:
        left = _distance_left(stmt) if isinstance(stmt, Loop) and lanes.varies(stmt.stop) else None
        found = left and levels.linear_in(loop.index, left)
        if not (isinstance(stmt, Loop) and left and found and found[0] == -1):
            body.append(stmt)
            continue
        rounds = rewrite(stmt.stop, replacing({loop.index: loop.start}))
        if lanes.varies(rounds, rewrite(found[1], replacing({stmt.index: ZERO}))):
            body.append(stmt)
            continue
        turn = If(make.less(ZERO, left), stmt.body, (), stmt.span), Barrier(stmt.span)
        body += (Barrier(stmt.span), replace(stmt, stop=rounds, body=turn))
    return replace(loop, body=tuple(body)) if len(body) > len(loop.body) else None


def _distance_left(loop: Loop) -> Expr | None:
    """What is positive just in the iterations of a loop that goes through a distance in steps."""
    symbols = Symbols(on_wrap=lambda _: None)
    stop = symbols.polynomial(loop.stop)
    count = symbols.table.get(poly.highest(stop))
    extra = poly.value_of(poly.minus(stop, poly.unknown(poly.highest(stop))))
    if not (count and isinstance(count.expr, Op) and count.expr.name in ("quotient", "floordiv")):
        return None
    if loop.start != ZERO or extra is None or not is_stable(loop.stop):
        return None
    dividend, step = count.operands
    distance = poly.minus(poly.plus(dividend, step, extra - 1), {}, 1)
    clamped = symbols.table.get(poly.highest(distance))
    if clamped and distance == poly.unknown(poly.highest(distance)):
        match clamped.expr:
            case Op("max", (_, Const(0))):
                distance = clamped.operands[0]
    gone = poly.times(symbols.polynomial(loop.index), step)
    return symbols.expression(poly.minus(distance, gone))


def obstacle_to_vectors(loop: Loop) -> Refusal | None:
    lanes, own = Lanes(loop), defined_in(loop.body)
    for stmt in walk(loop.body):
        if isinstance(stmt, Atomic | Swap | Return):
            return Refusal(stmt.span, f"{quoted(stmt.span)} is atomic, or raises")
        if isinstance(stmt, Block) and lanes.part_at(stmt):
            return Refusal(stmt.span, f"the lanes leave {quoted(stmt.span)} at different times")
        if isinstance(stmt, Loop) and lanes.varies(stmt.start, stmt.stop):
            return Refusal(stmt.span, f"the length of {quoted(stmt.span)} differs among the lanes")
        if isinstance(getattr(stmt, "variable", None), ArrayVar) and not _is_small_array(stmt):
            return Refusal(stmt.span, f"{quoted(stmt.span)} makes a view or a large array")
    if any(getattr(node, "type", None) is WIDE for node in nodes_in(loop.body)):
        return Refusal(loop.span, "it needs an integer of more than 64 bits")
    accesses = list(accesses_in(loop.body))
    read = {access.array for access in accesses if not access.writes}
    for array, indices, writes, _, stmt in accesses:
        if array in own and lanes.varies(*indices):
            return Refusal(stmt.span, f"the lanes use different elements of '{array.name}'")
        if writes and array in read - own and not _is_ones_own(indices, loop, lanes):
            return Refusal(stmt.span, f"several lanes might update one element of '{array.name}'")
    return None


def _is_small_array(stmt: Stmt) -> bool:
    if not (isinstance(stmt, Let) and isinstance(stmt.value, Alloc)) or stmt.variable.mutable:
        return False
    return 0 < (constant_size(stmt) or 0) <= _LARGEST_PRIVATE


def _is_ones_own(indices: tuple[Expr, ...], loop: Loop, lanes: Lanes) -> bool:
    found = (levels.linear_in(loop.index, index) for index in indices)
    return any(own and own[0] and not lanes.varies(own[1]) for own in found)


def in_steps(loop: Loop, width: int, may_repeat_body: bool) -> Body:
    """As loops that have a `width`."""
    code, size = Sketch(loop.span), const(width)
    start = code.let("start", loop.start)
    count = code.let("count", make.trips(start, loop.stop))
    length = make.integer_of(count)

    def step(number: Expr, lanes: Expr) -> None:
        index = Var("lane", INDEX)
        first = code.let("first", make.add(start, make.mul(number, size)))
        body = clone(loop.body, {loop.index: make.add(first, index)})
        code.emit(_separated(Loop(index, ZERO, lanes, body, loop.span, width=width)))

    if length is not None and length <= width * (_MOST_STEPS if may_repeat_body else 1):
        for first in range(0, length, width):
            step(const(first // width), const(min(length - first, width)))
    elif may_repeat_body or (length is not None and not length % width):
        whole = code.let("whole", make.op("quotient", count, size))
        with code.loop("step", ZERO, whole) as number:
            step(number, size)
        rest = code.let("rest", make.op("remainder", count, size))
        if rest != ZERO:
            with code.when(make.less(ZERO, rest)):
                step(whole, rest)
    else:
        with code.loop("step", ZERO, make.pieces(count, size)) as number:
            step(
                number,
                code.let("rest", make.op("min", size, make.sub(count, make.mul(number, size)))),
            )
    return code.body


def _separated(loop: Loop) -> Loop:
    """Subscripts and comparisons keep what the lanes share apart, as `Lanes.parts` expects."""
    lanes, symbols = Lanes(loop), Symbols(on_wrap=lambda _: None)

    def parts(value: Expr) -> tuple[Expr, Expr]:
        whole = symbols.polynomial(value)
        own = {m: c for m, c in whole.items() if lanes.varies(*(symbols.table[r].expr for r in m))}
        return symbols.expression(poly.minus(whole, own)), symbols.expression(own)

    def rule(node: Any) -> Any:
        if type(node) is Load and lanes.varies(*node.indices):
            return Load(node.array, tuple(make.add(*parts(index)) for index in node.indices))
        is_test = type(node) is Op and node.name in ("lt", "le", "eq", "ne")
        if is_test and node.args[0].type is INDEX and lanes.varies(node):
            for sign in (1, -1):
                shared, own = parts(make.sub(*node.args[::sign]))
                if own is loop.index:
                    return Op(node.name, (own, make.op("neg", shared))[::sign], node.type)
        return node

    def checked(body: Body) -> Iterator[Stmt]:
        """As far as all lanes come."""
        for stmt in body:
            if isinstance(stmt, Check) and not lanes.varies(*stmt.values):
                stmt = replace(
                    stmt, condition=at_both_ends(stmt.condition, loop, lanes) or stmt.condition
                )
            elif not lanes.part_at(stmt):
                stmt = map_bodies(stmt, lambda inner: tuple(checked(inner)))
            yield stmt

    return replace(loop, body=rewrite_body(tuple(checked(loop.body)), rule))
