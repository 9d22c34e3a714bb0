"""Python's names: which function owns each, and where each is still needed."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from offloom.frontend.python.source import Definition
from offloom.ir.nodes import next_serial

if TYPE_CHECKING:
    from offloom.frontend.python.flow import Exit
    from offloom.frontend.python.values import Static

Names = frozenset[str]
Comprehension = ast.ListComp | ast.GeneratorExp
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)


class Cell(NamedTuple):
    """A variable. `owner` is a frame's key, or for an object's field, -1 minus its register."""

    owner: int
    name: str


class Scope:
    """What can be told from a function's text alone."""

    def __init__(self, node: ast.FunctionDef | ast.Lambda | Comprehension) -> None:
        self.live_after: dict[ast.AST, Names] = {}
        self.live_at_head: dict[ast.AST, Names] = {}
        self.captured: Names = frozenset()
        self.yields: list[ast.AST] = []
        self.is_comprehension = isinstance(node, _COMPREHENSIONS)
        if isinstance(node, _COMPREHENSIONS):
            self.locals = assigned_names(clause.target for clause in node.generators)
            return
        body = node.body if isinstance(node.body, list) else [node.body]
        own = list(_own_nodes(body))
        outer = {name for n in own if isinstance(n, ast.Nonlocal | ast.Global) for name in n.names}
        self.yields = [n for n in own if isinstance(n, ast.Yield | ast.YieldFrom)]
        parameters = {n.arg for n in ast.iter_child_nodes(node.args) if isinstance(n, ast.arg)}
        self.locals = (assigned_names(body) | parameters) - outer
        self.captured = frozenset().union(*(_reads(n) for n in own if isinstance(n, _FUNCTIONS)))
        if isinstance(node, ast.FunctionDef):
            self._live(node.body, frozenset(), frozenset(), frozenset())

    def _live(
        self, body: list[ast.stmt], live: Names, on_break: Names, on_continue: Names
    ) -> Names:
        for stmt in reversed(body):
            self.live_after[stmt] = live
            match stmt:
                case ast.If():
                    arms = (stmt.body, stmt.orelse)
                    then, otherwise = (self._live(arm, live, on_break, on_continue) for arm in arms)
                    live = then | otherwise | _reads(stmt.test)
                case ast.For() | ast.While():
                    live = self._loop(
                        stmt, live, self._live(stmt.orelse, live, on_break, on_continue)
                    )
                case ast.With():
                    live = self._live(stmt.body, live, on_break, on_continue).union(
                        *map(_reads, stmt.items)
                    )
                case ast.Break():
                    live = on_break
                case ast.Continue():
                    live = on_continue
                case ast.Return() | ast.Raise():
                    live = _reads(stmt)
                case ast.Assign():
                    live = live - assigned_names(stmt.targets) | _reads(stmt)
                case ast.AnnAssign(value=ast.expr()):
                    live = live - assigned_names([stmt.target]) | _reads(stmt)
                case ast.FunctionDef():
                    live = live - {stmt.name} | _reads(stmt)
                case _:
                    live = live | _reads(stmt)
        return live

    def _loop(self, loop: ast.For | ast.While, after: Names, exhausted: Names) -> Names:
        def head_given(at_next: Names) -> Names:
            inside = self._live(loop.body, at_next, after, at_next)
            if isinstance(loop, ast.For):
                return exhausted | inside - assigned_names([loop.target]) | _reads(loop.target)
            endless = isinstance(loop.test, ast.Constant) and loop.test.value
            return inside if endless else exhausted | inside | _reads(loop.test)

        # One round finds the fixed point, and each visit starts from the last one's.
        known = self.live_at_head.get(loop, frozenset()) | exhausted
        head = head_given(known) | known
        if head != known:
            head_given(head)
        self.live_at_head[loop] = head
        return head | _reads(loop.iter) if isinstance(loop, ast.For) else head


scope_of = lru_cache(maxsize=512)(Scope)


@dataclass(eq=False)
class Frame:
    """One inlined call. Its `key` is the same each time that the call is translated."""

    key: int
    scope: Scope
    definition: Definition
    function: Static
    """The outermost enclosing function, whose globals and closure are in view."""
    parent: Frame | None = None
    in_library: bool = False
    on_return: Exit | None = None
    loops: list[tuple[Exit, Exit]] = field(default_factory=list)
    """Where `break` and `continue` lead."""
    serial: int = field(default_factory=next_serial)
    finished: bool = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frame) and self.key == other.key

    def __hash__(self) -> int:
        return self.key

    def owner_of(self, name: str) -> Frame | None:
        frame: Frame | None = self
        while frame is not None and name not in frame.scope.locals:
            frame = frame.parent
        return frame


def assigned_names(roots: Iterable[ast.AST], updates: bool = True) -> Names:
    names, skipped = set(), set()
    for node in _own_nodes(roots):
        if isinstance(node, ast.AugAssign) and not updates:
            skipped.add(node.target)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            if node not in skipped:
                names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return frozenset(names)


def _own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that belong to the scope of the roots, and the nested scopes' own nodes."""
    pending = list(roots)
    for node in pending:
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, _FUNCTIONS):
            pending += ast.iter_child_nodes(node)


def _reads(root: ast.AST) -> Names:
    names = set()
    for node in ast.walk(root):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        elif isinstance(node, ast.Nonlocal):
            names.update(node.names)
    return frozenset(names)
