"""Write new statements in reading order, for passes that make more than a few."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Body,
    Const,
    Expr,
    If,
    Let,
    Loop,
    Stmt,
    Store,
    Var,
)
from offloom.ir.types import INDEX, ScalarType, Space
from offloom.support.span import Span


class Sketch:
    def __init__(self, span: Span) -> None:
        self.span = span
        self.statements: list[Stmt] = []
        self.positions: set[Var] = set()

    @property
    def body(self) -> Body:
        return tuple(self.statements)

    def emit(self, *stmts: Stmt) -> None:
        self.statements += stmts

    def let(self, name: str, value: Expr) -> Expr:
        if isinstance(value, Const) or (isinstance(value, Var) and not value.mutable):
            return value
        self.emit(Let(variable := Var(name, value.type), value, self.span))
        return variable

    def position(self, name: str, value: Expr) -> Expr:
        """Like `let`, for a place in a kernel's grid. See `Kernel.modest`."""
        if (variable := self.let(name, value)) is not value and isinstance(variable, Var):
            self.positions.add(variable)
        return variable

    def mutable(self, name: str, value: Expr) -> Var:
        self.emit(Let(variable := Var(name, value.type, mutable=True), value, self.span))
        return variable

    def array(
        self, name: str, element: ScalarType, shape: Sequence[Expr], space: Space, **how: Any
    ) -> ArrayVar:
        array = ArrayVar(name, make.dense_type(element, shape, space))
        how = {"zeroed": False, "failure": 0} | how
        self.emit(Let(array, Alloc(tuple(shape), **how), self.span))
        return array

    def assign(self, variable: Var, value: Expr) -> None:
        self.emit(Assign(variable, value, self.span))

    def store(self, array: ArrayVar, indices: Sequence[Expr], value: Expr) -> None:
        self.emit(Store(array, tuple(indices), value, self.span))

    @contextmanager
    def aside(self) -> Iterator[list[Stmt]]:
        outer, self.statements = self.statements, []
        try:
            yield self.statements
        finally:
            self.statements = outer

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self.aside() as body:
            yield
        self.emit(*body if condition == make.TRUE else [If(condition, tuple(body), (), self.span)])

    @contextmanager
    def loop(self, name: str, start: Expr, stop: Expr, **marks: Any) -> Iterator[Expr]:
        if (start, stop) == (make.ZERO, make.ONE) and "reductions" not in marks:
            yield start
            return
        index = Var(name, INDEX)
        with self.aside() as body:
            yield index
        self.emit(Loop(index, start, stop, tuple(body), self.span, **marks))

    def unravel(self, flat: Expr, counts: Sequence[Expr], modest: bool = True) -> list[Expr]:
        """The row-major indices of a flat one. They are `positions` if the flat one is."""
        let, indices = self.position if modest else self.let, []
        for count in counts[:0:-1]:
            indices.append(let("i", make.op("remainder", flat, count)))
            flat = let("i", make.op("quotient", flat, count))
        return [flat, *indices[::-1]]
