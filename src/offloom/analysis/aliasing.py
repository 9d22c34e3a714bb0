"""Which array variables may refer to the same memory.

The analysis follows pairs of variables through the function, rather than the allocations that each
may point to. So it knows that two arrays swapped in a time loop are never the same one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Atomic,
    Block,
    Body,
    Call,
    Function,
    If,
    Leave,
    Let,
    Return,
    Stmt,
    Store,
    Swap,
    Use,
    Variable,
    View,
)
from offloom.ir.traverse import bodies, walk

Pairs = frozenset[frozenset[ArrayVar]]
"""The variables that may share memory at one point."""


def bindings(stmt: Stmt) -> Iterator[tuple[ArrayVar, list[ArrayVar]]]:
    """The array variables that the statement points somewhere, and whose memory each may get."""
    if isinstance(stmt, Let | Assign) and isinstance(stmt.variable, ArrayVar):
        source = stmt.value.base if isinstance(stmt.value, View) else stmt.value
        yield stmt.variable, [source] if isinstance(source, ArrayVar) else []
    elif isinstance(stmt, Call):
        shared = [v for v in stmt.values if isinstance(v, ArrayVar) and stmt.effect == "view"]
        yield from ((result, shared) for result in stmt.results if isinstance(result, ArrayVar))


def with_sources(arrays: Iterable[ArrayVar], body: Body) -> set[ArrayVar]:
    """The arrays, and all from which they may have got their memory within the body."""
    sources: dict[ArrayVar, list[ArrayVar]] = defaultdict(list)
    for stmt in walk(body):
        for variable, origins in bindings(stmt):
            sources[variable] += origins
    found, pending = set(), list(arrays)
    while pending:
        if (array := pending.pop()) not in found:
            found.add(array)
            pending += sources[array]
    return found


def written_in(body: Body) -> set[ArrayVar]:
    """A `Use` counts, since it may bring new values from the device."""
    stored = {stmt.array for stmt in walk(body) if isinstance(stmt, Store | Atomic | Swap | Use)}
    return stored.union(*(stmt.writes for stmt in walk(body) if isinstance(stmt, Call)))


class Families:
    """Sorts variables so that two which ever refer to the same memory are in one family."""

    def __init__(self, function: Function) -> None:
        self._parents: dict[Variable, Variable] = {}
        given = ((v, *sources) for stmt in walk(function.body) for v, sources in bindings(stmt))
        for first, *others in (*given, *function.overlaps):
            for other in others:
                if (mine := self.of(first)) is not (theirs := self.of(other)):
                    self._parents[mine] = theirs

    def of(self, variable: Variable) -> Variable:
        """The member that stands for its family."""
        while (parent := self._parents.get(variable)) is not None:
            self._parents[variable] = variable = self._parents.get(parent, parent)
        return variable


class Aliases:
    def __init__(self, function: Function) -> None:
        self._ever: set[frozenset[ArrayVar]] = set(function.overlaps)
        self._on_leaving: dict[int, Pairs] = {}
        self._run(function.body, function.overlaps)

    def may_share(self, first: ArrayVar, second: ArrayVar) -> bool:
        """Of one variable with itself: whether different indices may reach one element."""
        return frozenset((first, second)) in self._ever

    def may_touch(self, first: ArrayVar, second: ArrayVar) -> bool:
        return first is second or self.may_share(first, second)

    def _run(self, body: Body, pairs: Pairs) -> Pairs:
        local = set()
        for stmt in body:
            for variable, sources in bindings(stmt):
                pairs = self._bind(variable, sources, pairs)
                if not isinstance(stmt, Assign):
                    local.add(variable)
            if isinstance(stmt, If):
                pairs = self._run(stmt.then, pairs) | self._run(stmt.otherwise, pairs)
            elif isinstance(stmt, Block):
                pairs = self._run(stmt.body, pairs) | self._on_leaving.pop(stmt.label, frozenset())
            elif isinstance(stmt, Leave | Return):
                if isinstance(stmt, Leave):
                    self._on_leaving[stmt.label] = self._on_leaving.get(stmt.label, pairs) | pairs
                return frozenset()
            else:
                for inner in bodies(stmt):
                    while not (after := self._run(inner, pairs)) <= pairs:
                        pairs |= after
        return frozenset(pair for pair in pairs if not pair & local) if local else pairs

    def _bind(self, variable: ArrayVar, sources: list[ArrayVar], pairs: Pairs) -> Pairs:
        if not sources and not variable.mutable:
            return pairs
        touching = [pair for pair in pairs if not pair.isdisjoint(sources)]
        others = set(sources).union(*touching) - {variable}
        new = {frozenset((variable, other)) for other in others}
        if any(len(pair) == 1 for pair in touching):
            new.add(frozenset((variable,)))
        self._ever |= new
        return frozenset(pair for pair in pairs if variable not in pair) | new
