"""Split the first and last few iterations off a parallel loop, if the rest then needs fewer tests.

Away from the ends, `a[i - 1]` does not wrap, `(i + 1) % n` is `i + 1`, `max(i - 1, 0)` is `i - 1`
and `if i > 0` always holds, so the interior walks along memory and can be vectorised.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.analysis.reductions import ORDERED
from offloom.ir import make
from offloom.ir.make import ZERO, add, sub
from offloom.ir.nodes import Body, Check, Const, Expr, If, Let, Loop, Op, Stmt, Var
from offloom.ir.operations import COMPARISONS
from offloom.ir.traverse import bodies, clone, is_stable, nodes_in, rewrite_operands
from offloom.ir.types import BOOL, INDEX
from offloom.transform.invariants import unless_empty

_MARGINS = (1, 2, 4, 8)
_ROOM = 2 * _MARGINS[-1]


def peel(loop: Loop, facts: Facts) -> Body | None:
    if not loop.parallel or any(operator in ORDERED for _, operator in loop.reductions):
        return None
    if not (
        is_stable(loop.start) and is_stable(loop.stop) and any(map(_is_test, nodes_in(loop.body)))
    ):
        return None
    if _leaves_room(loop, facts):
        return _peeled(loop, facts)
    # The margins of such bounds could wrap around, unless the loop is not empty.
    with facts.scope():
        facts.learn(make.less(loop.start, loop.stop))
        peeled = _peeled(loop, facts) if _leaves_room(loop, facts) else None
    return peeled and (unless_empty(loop, peeled),)


def _leaves_room(loop: Loop, facts: Facts) -> bool:
    lowest, highest = make.const(INDEX.lowest + _ROOM), make.const(INDEX.highest - _ROOM)
    return facts.proves(
        make.all_of(make.at_most(loop.start, highest), make.at_most(lowest, loop.stop))
    )


def _peeled(loop: Loop, facts: Facts) -> Body | None:
    _, most = _interior(loop, _MARGINS[-1], facts)
    if not most or most == _interior(loop, 0, facts)[1]:
        return None
    margin, interior = next(
        (m, found[0]) for m in _MARGINS if (found := _interior(loop, m, facts))[1] >= most
    )
    span, number, index = loop.span, Var("i", INDEX), Var(loop.index.name, INDEX)
    size = make.const(margin)
    resumed = sub(make.op("max", interior.start, interior.stop), size)
    place = Let(index, add(number, make.select(make.less(number, size), loop.start, resumed)), span)
    guarded = If(make.less(index, loop.stop), clone(loop.body, {loop.index: index}), (), span)
    return Loop(number, ZERO, make.const(2 * margin), (place, guarded), span, rare=True), interior


def _is_test(node: Any) -> bool:
    named = type(node) is Op and (node.name in ("min", "max", "mod") or node.name in COMPARISONS)
    return named and node.args[0].type is INDEX


def _interior(loop: Loop, margin: int, facts: Facts) -> tuple[Loop, int]:
    """The loop without its margins, and how many tests that settles."""
    settled = []

    def rule(node: Any) -> Any:
        if type(node) is not Op:
            return node
        if _is_test(node) and (known := _outcome(node, facts)) is not None:
            settled.append(node)
            return known
        foldable = node.name == "select" or (
            node.type is BOOL and node.name in ("and", "or", "not")
        )
        return make.op(node.name, *node.args) if foldable else node

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in in_order((rewrite_operands(original, rule) for original in body), facts):
            if isinstance(stmt, If) and isinstance(stmt.condition, Const):
                result += visit(stmt.then if stmt.condition.value else stmt.otherwise)
            elif not (isinstance(stmt, Check) and stmt.condition == make.TRUE):
                result.append(descend(stmt, facts, visit) if bodies(stmt) else stmt)
        return tuple(result)

    size = make.const(margin)
    # A copy, since facts about a variable's range last as long as the variable.
    (copy,) = clone((replace(loop, start=add(loop.start, size), stop=sub(loop.stop, size)),))
    interior = descend(copy, facts, visit)
    assert isinstance(interior, Loop)
    return interior, len(settled)


def _outcome(test: Op, facts: Facts) -> Expr | None:
    left, right = test.args
    if test.name == "mod":
        return left if facts.proves(make.within(left, ZERO, right)) else None
    if test.name in COMPARISONS:
        return (
            make.TRUE
            if facts.proves(test)
            else make.FALSE
            if facts.proves(make.negate(test))
            else None
        )
    for smaller, larger in ((left, right), (right, left)):
        if facts.proves(make.at_most(smaller, larger)):
            return smaller if test.name == "min" else larger
    return None
