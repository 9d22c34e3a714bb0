"""Pass the element that one iteration stores to the next in a variable, not through memory."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import Any

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access
from offloom.analysis.aliasing import Aliases
from offloom.analysis.dependence import Dependences
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import Assign, Body, Call, If, Let, Load, Loop, Stmt, Store, Use, Var
from offloom.ir.traverse import (
    contains,
    early_exit,
    is_stable,
    replacing,
    rewrite,
    substitute,
    variables,
    walk,
)
from offloom.transform.invariants import exists, unless_empty


def forward_stores(loop: Loop, facts: Facts, aliases: Aliases) -> Body:
    """For an innermost loop that is not parallel."""
    if early_exit(loop.body) or contains(loop.body, Call | Use):
        return (loop,)
    dependences = Dependences(loop, facts, aliases)
    writes = [access for access in dependences.accesses if access.writes]
    certain = set(takewhile(lambda stmt: isinstance(stmt, Let | Assign | Store), loop.body))
    carried: dict[Any, Var] = {}
    before: list[Stmt] = []
    after: list[Stmt] = []
    taken: dict[Stmt, list[tuple[Var, Load]]] = {}
    for read in dependences.accesses:
        load = Load(read.array, read.indices)
        rivals = [write for write in writes if _may_meet(read, write, dependences)]
        if read.writes or load in carried or not rivals or not _follows(read, rivals, dependences):
            continue
        stored = Load(read.array, rivals[0].indices)
        first = rewrite(load, replacing({loop.index: loop.start}))
        with facts.scope():
            facts.learn(make.less(loop.start, loop.stop))
            if not (read.stmt in certain or exists(first, facts)) or not _always_stores(
                loop.body, stored
            ):
                continue
        carried[load] = previous = Var(read.array.name, load.type, mutable=True)
        before.append(Let(previous, first, read.stmt.span))
        # The C compiler takes the value from the store just before.
        last = next(stmt for stmt in loop.body[::-1] if rivals[-1].stmt in walk([stmt]))
        latest = Var(read.array.name, load.type)
        taken.setdefault(last, []).append((latest, stored))
        after.append(Assign(previous, latest, read.stmt.span))
    if not carried:
        return (loop,)
    body: list[Stmt] = []
    for stmt in loop.body:
        body += substitute((stmt,), carried)
        body += (Let(*pair, stmt.span) for pair in taken.get(stmt, ()))
    return (unless_empty(loop, [*before, replace(loop, body=(*body, *after))]),)


def _may_meet(read: Access, write: Access, dependences: Dependences) -> bool:
    """They do not if they stay in different rows."""
    if write.array is not read.array or dependences.aliases.may_share(read.array, read.array):
        return dependences.aliases.may_touch(write.array, read.array)
    forms = (
        map(dependences.linear, pair) for pair in zip(read.indices, write.indices, strict=True)
    )
    return not any(
        a and b and a[0] == b[0] == 0 and poly.value_of(poly.minus(a[1], b[1])) for a, b in forms
    )


def _follows(read: Access, writes: list[Access], dependences: Dependences) -> bool:
    """Whether every write is to the one element that the next iteration reads."""
    write, index = writes[0], dependences.loop.index
    if any((other.array, other.indices) != (read.array, write.indices) for other in writes):
        return False
    exprs = (*read.indices, *write.indices)
    if not all(map(is_stable, exprs)) or (dependences.varying - {index}).intersection(
        variables(*exprs)
    ):
        return False
    following = (rewrite(at, replacing({index: make.add(index, make.ONE)})) for at in read.indices)
    same = all(
        dependences.facts.proves(make.equal(*pair))
        for pair in zip(following, write.indices, strict=True)
    )
    return same and dependences.distance(write, read) == -1


def _always_stores(body: Body, place: Load) -> bool:
    return any(
        (isinstance(stmt, Store) and Load(stmt.array, stmt.indices) == place)
        or (
            isinstance(stmt, If)
            and _always_stores(stmt.then, place)
            and _always_stores(stmt.otherwise, place)
        )
        for stmt in body
    )
