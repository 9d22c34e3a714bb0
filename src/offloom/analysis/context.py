"""Walk a function while keeping the facts that hold at each statement."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Body, If, Leave, Loop, Repeat, Return, Stmt
from offloom.ir.traverse import bodies, map_bodies


def in_order(body: Iterable[Stmt], facts: Facts) -> Iterator[Stmt]:
    """Yields each statement while `facts` holds just before it, whether or not it is entered."""
    with facts.scope():
        for stmt in body:
            yield stmt
            facts.step_over(stmt)
            match stmt:
                case If(condition, (*_, Leave() | Return()), ()):
                    facts.learn(make.negate(condition))


def descend(stmt: Stmt, facts: Facts, change: Callable[[Body], Body]) -> Stmt:
    """Changes the statement's bodies, each while `facts` holds at its start."""
    if isinstance(stmt, If):
        arms = []
        for holds, body in (
            (stmt.condition, stmt.then),
            (make.negate(stmt.condition), stmt.otherwise),
        ):
            with facts.scope():
                facts.learn(holds)
                arms.append(change(body))
        return If(stmt.condition, arms[0], arms[1], stmt.span)
    with facts.scope():
        if isinstance(stmt, Loop | Repeat):
            facts.forget()
        if isinstance(stmt, Loop):
            facts.count(stmt.index, stmt.start, stmt.stop)
        return map_bodies(stmt, change)


def map_loops(body: Body, facts: Facts, change: Callable[[Loop], Iterable[Stmt]]) -> Body:
    """Replaces each loop, innermost first, while `facts` holds just before it."""

    def visit(body: Body) -> Body:
        result: list[Stmt] = []
        for original in in_order(body, facts):
            stmt = descend(original, facts, visit) if bodies(original) else original
            result += change(stmt) if isinstance(stmt, Loop) else (stmt,)
        return tuple(result)

    return visit(body)
