"""The reads and writes of array elements in a stretch of code."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Atomic,
    Body,
    Expr,
    Extent,
    If,
    Load,
    Loop,
    Source,
    Stmt,
    Store,
    Stride,
    Swap,
)
from offloom.ir.traverse import bodies, children, is_stable, nodes, operands

Path = tuple[Loop | Expr | None, ...]
"""The enclosing loops and conditions. None stands for control flow that is not modelled."""


class Access(NamedTuple):
    array: ArrayVar
    indices: tuple[Expr, ...]
    writes: bool
    path: Path
    stmt: Stmt


def deciders(path: Path) -> list[Expr] | None:
    """The bounds and conditions that decide how often its end is reached, if they alone do."""
    found: list[Expr] = []
    for step in path:
        if step is None:
            return None
        found += (step.start, step.stop) if isinstance(step, Loop) else (step,)
    return found


def contents_used(*roots: Source) -> list[Source]:
    """The parts of the expressions, without the arrays of which only the shape is used."""
    found = list(roots)
    for node in found:
        if not isinstance(node, Extent | Stride):
            found += children(node)
    return found


def enter(facts: Facts, path: Path) -> None:
    """Learns what holds inside the loops and branches of a path."""
    for step in path:
        if isinstance(step, Loop):
            facts.count(step.index, step.start, step.stop)
        elif step is not None and is_stable(step):
            facts.learn(step)


def own_accesses(stmt: Stmt, path: Path = ()) -> Iterator[Access]:
    """Those of the statement itself, apart from its bodies."""
    for node in nodes(*operands(stmt)):
        if type(node) is Load:
            yield Access(node.array, node.indices, False, path, stmt)
    if isinstance(stmt, Store | Atomic | Swap):
        yield Access(stmt.array, stmt.indices, True, path, stmt)


def accesses_in(body: Body, path: Path = ()) -> Iterator[Access]:
    """In program order. Calls are left out."""
    for stmt in body:
        yield from own_accesses(stmt, path)
        if isinstance(stmt, If):
            yield from accesses_in(stmt.then, (*path, stmt.condition))
            yield from accesses_in(stmt.otherwise, (*path, make.negate(stmt.condition)))
        else:
            for inner in bodies(stmt):
                yield from accesses_in(inner, (*path, stmt if isinstance(stmt, Loop) else None))
