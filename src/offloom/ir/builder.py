"""Build IR statement by statement, asking an oracle what is already known.

A front end that asks before it emits never writes the checks and clamps that cannot matter, which
is far cheaper than removing them afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Const,
    Expr,
    Extent,
    Let,
    Loop,
    Source,
    Stmt,
    Store,
    Var,
    Variable,
)
from offloom.ir.traverse import is_stable, nodes
from offloom.ir.types import INDEX, ArrayType
from offloom.support.span import NOWHERE, Span

_LARGEST_INLINE_INDEX = 14


class Oracle(Protocol):
    """Knowledge about integers at the point being built. `analysis.facts.Facts` is one."""

    guards: list[Expr]
    was_refused: bool
    has_pins: bool
    samples: dict[Expr, Const]

    def pinned(self, value: Expr, most: int | None) -> Expr: ...
    def proves(self, condition: Expr) -> bool: ...
    def expects(self, condition: Expr) -> bool: ...
    def interval(self, value: Expr) -> tuple[int, int]: ...
    def simplify(self, value: Expr) -> Expr: ...
    def declare(self, parameter: Variable, sample: int | Sequence[int] | None) -> None: ...
    def define(self, variable: Var | Extent, value: Expr) -> None: ...
    def bound(self, variable: Var, low: int, high: int) -> None: ...
    def learn(self, condition: Expr) -> None: ...
    def always(self, condition: Expr) -> None: ...
    def count(self, index: Var, start: Expr, stop: Expr) -> None: ...
    def forget(self, variable: Variable | None = None) -> None: ...
    def scope(self) -> AbstractContextManager[None]: ...


class Builder:
    def __init__(self, oracle: Oracle) -> None:
        self.oracle = oracle
        self.body: list[Stmt] = []
        self.span: Span = NOWHERE
        self.loop_depth = 0
        self.emitted = 0

    def emit(self, *stmts: Stmt) -> None:
        self.body += stmts
        self.emitted += len(stmts)

    @contextmanager
    def nested(self, body: list[Stmt] | None = None) -> Iterator[list[Stmt]]:
        """Collects statements aside. What is learnt meanwhile is dropped at the end."""
        outer, self.body = self.body, [] if body is None else body
        try:
            with self.oracle.scope():
                yield self.body
        finally:
            self.body = outer

    @contextmanager
    def repeated(self) -> Iterator[list[Stmt]]:
        """Like `nested`, for the body of a loop."""
        self.oracle.forget()
        self.loop_depth += 1
        try:
            with self.nested() as body:
                yield body
        finally:
            self.loop_depth -= 1

    @contextmanager
    def loop(self, stop: Expr, name: str = "i") -> Iterator[Expr]:
        if stop == make.ONE:
            yield make.ZERO
            return
        index, span = Var(name, INDEX), self.span
        with self.repeated() as body:
            self.oracle.count(index, make.ZERO, stop)
            yield index
        self.emit(Loop(index, make.ZERO, stop, tuple(body), span))

    def let(self, value: Expr, name: str = "t") -> Var:
        variable = Var(name, value.type)
        self.emit(Let(variable, value, self.span))
        self.oracle.define(variable, value)
        return variable

    def share(self, value: Expr) -> Expr:
        """An equal expression that is cheap to repeat, until the next assignment."""
        return value if isinstance(value, Var) else self.freeze(value)

    def freeze(self, value: Expr, name: str = "t") -> Expr:
        """An equal expression that is cheap to repeat and that nothing later can change."""
        if isinstance(value, Const) or (isinstance(value, Var) and not value.mutable):
            return value
        if value.type is INDEX and is_stable(value):
            value = self.oracle.simplify(value)
            if len(nodes(value)) <= _LARGEST_INLINE_INDEX:
                return value
        return self.let(value, name)

    def mutable(self, value: Expr, name: str) -> Var:
        variable = Var(name, value.type, mutable=True)
        self.emit(Let(variable, value, self.span))
        return variable

    def array(self, type: ArrayType, value: Source, name: str = "array") -> ArrayVar:
        variable = ArrayVar(name, type)
        self.emit(Let(variable, value, self.span))
        return variable

    def assign(self, variable: Variable, value: Source) -> None:
        if value is not variable:
            self.emit(Assign(variable, value, self.span))
            self.oracle.forget(variable)

    def store(self, array: ArrayVar, indices: Sequence[Expr], value: Expr) -> None:
        self.emit(Store(array, tuple(indices), value, self.span))

    def holds(self, condition: Expr) -> bool:
        """Whether a check can be left out. Only inside a loop is that worth a guard."""
        return self.oracle.expects(condition) if self.loop_depth else self.oracle.proves(condition)

    def settled(self, condition: Expr) -> Expr:
        """The condition, or a constant if it is known or expected to have one value."""
        if self.oracle.expects(make.negate(condition)):
            return make.FALSE
        return make.TRUE if self.oracle.expects(condition) else condition

    def minimum(self, left: Expr, right: Expr) -> Expr:
        if self.oracle.proves(make.at_most(left, right)):
            return left
        if self.oracle.proves(make.at_most(right, left)):
            return right
        return self.freeze(make.op("min", left, right))

    def at_least_zero(self, value: Expr) -> Expr:
        if self.oracle.expects(make.at_most(make.ZERO, value)):
            return self.freeze(value)
        return self.freeze(make.op("max", value, make.ZERO))
