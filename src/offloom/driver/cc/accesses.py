"""What the host's code reads and writes, and where it hands out addresses."""

from __future__ import annotations

from typing import NamedTuple

from offloom.frontend.c import syntax
from offloom.frontend.c.regions.usage import STEPS, changed_by, nodes_of
from offloom.frontend.c.syntax import Expr, Stmt, Variable


class Access(NamedTuple):
    lvalue: Expr
    writes: bool
    base: Variable | Expr
    """The variable that it is a part of, or the pointer through which it goes."""


class Effects:
    """Of expressions. Statements within them are only listed."""

    def __init__(self, *roots: Expr | None) -> None:
        self.accesses: list[Access] = []
        self.escaping: set[Variable] = set()
        self.calls: list[syntax.Call] = []
        self.assignments: list[syntax.Assign] = []
        self.statements: list[Stmt] = []
        self.functions: set[syntax.Function] = set()
        """Those whose addresses are taken."""
        self.handed_out: list[Expr] = []
        """The pointers that go to what is not modelled, such as an atomic builtin."""
        self.is_opaque = False
        self.has_offsets = False
        """Whether it keeps a pointer that may lie before its block."""
        for root in filter(None, roots):
            self.value(root)

    def value(self, expr: Expr, is_kept: bool = True) -> None:
        if target := changed_by(expr):
            self.access(target, writes=True)
            if isinstance(expr, syntax.Assign):
                self.has_offsets |= expr.operator == "-" and target.type.is_address
                self.assignments.append(expr)
                self.value(expr.value)
            return
        match expr:
            case syntax.Name() | syntax.Index() | syntax.Member() | syntax.Unary(operator="*"):
                if expr.type.kind in ("array", "function"):
                    self.address(expr)
                else:
                    self.access(expr, writes=False)
            case syntax.Unary(operator="&"):
                self.has_offsets |= is_kept and goes_backwards(expr)
                self.address(expr.operand)
            case syntax.Unary() | syntax.Cast():
                self.value(expr.operand, is_kept)
            case syntax.Binary():
                self.has_offsets |= is_kept and expr.operator == "-" and expr.type.is_address
                for side in (expr.left, expr.right):
                    self.value(side, expr.operator == "," or (is_kept and expr.type.is_address))
            case syntax.Conditional():
                for part in (expr.condition, expr.then, expr.otherwise):
                    self.value(part)
            case syntax.Call():
                self.calls.append(expr)
                for given in (expr.callee, *expr.arguments):
                    if isinstance(given, Expr):
                        self.value(given)
            case syntax.InitList():
                for _, part in expr.parts:
                    self.value(part)
            case syntax.Opaque():
                self.is_opaque |= expr.type is syntax.VOID and bool(expr.parts)
                self.handed_out += (part for part in expr.parts if part.type.is_address)
                for part in expr.parts:
                    self.value(part)
            case syntax.Statements():
                self.statements.append(expr.body)
            case syntax.FunctionName():
                self.functions.add(expr.function)

    def address(self, lvalue: Expr) -> None:
        if isinstance(base := self._base(lvalue), Variable):
            self.escaping.add(base)

    def access(self, lvalue: Expr, writes: bool) -> None:
        if base := self._base(lvalue):
            self.accesses.append(Access(lvalue, writes, base))

    def _base(self, lvalue: Expr) -> Variable | Expr | None:
        match lvalue:
            case syntax.Name():
                return lvalue.variable
            case syntax.Index() | syntax.Member():
                inner = lvalue.base
                if isinstance(lvalue, syntax.Index):
                    self.value(lvalue.index)
            case syntax.Unary(operator="*"):
                inner = lvalue.operand
            case syntax.Unary(operator="real" | "imag"):
                inner = lvalue.operand
            case _:
                self.value(lvalue)
                return None
        if inner.type.kind != "pointer":
            return self._base(inner)
        self.value(inner, is_kept=False)
        return inner


def own_expressions(stmt: Stmt) -> list[Expr]:
    """Apart from those of the statements in it, and of a directive's clauses."""
    if isinstance(stmt, syntax.Declare):
        found = []
        for variable in stmt.variables:
            type: syntax.Type | None = variable.type
            while type and not variable.is_static:
                found += [type.length] if type.length else []
                type = type.element
            found += [variable.initial] if variable.initial else []
        return found
    return [part for part in vars(stmt).values() if isinstance(part, Expr)]


def inner_statements(stmt: Stmt) -> list[Stmt]:
    if isinstance(stmt, syntax.Compound):
        return list(stmt.body)
    return [part for part in vars(stmt).values() if isinstance(part, Stmt)]


def anchor_of(base: Variable | Expr) -> Variable | None:
    """The array or the pointer variable whose block an access stays in."""
    match base:
        case Variable():
            return base
        case syntax.Name():
            return base.variable
        case syntax.Cast() if base.operand.type.is_address:
            return anchor_of(base.operand)
        case syntax.Binary(operator="+" | "-"):
            return anchor_of(base.left if base.left.type.is_address else base.right)
        case syntax.Unary() if base.operator in STEPS:
            return anchor_of(base.operand)
        case syntax.Index() if base.type.kind == "array":
            return anchor_of(base.base)
    return None


def goes_backwards(expr: Expr) -> bool:
    return any(
        (isinstance(node, syntax.Unary) and node.operator in ("-", "--", "x--"))
        or (isinstance(node, syntax.Binary) and node.operator == "-" and node.type.is_address)
        for node in nodes_of(expr)
    )
