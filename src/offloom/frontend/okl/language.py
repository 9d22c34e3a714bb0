"""What OKL has beyond a region's C: a little of C++, constants at file scope, and loose loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from offloom.frontend.c import syntax
from offloom.frontend.c.regions import usage
from offloom.frontend.c.regions.counting import Counting, counting
from offloom.frontend.c.regions.expressions import NOTHING
from offloom.frontend.c.regions.statements import Steps, has_jump
from offloom.frontend.c.regions.values import (
    INT,
    Fixed,
    Linear,
    Place,
    Pointer,
    Value,
)
from offloom.frontend.c.syntax import Function, Type, Variable
from offloom.frontend.okl.pointers import Pointers
from offloom.frontend.okl.prelude import ATOMIC_ADDS
from offloom.ir import make
from offloom.ir.nodes import Expr, Op, Var
from offloom.ir.types import I64, INDEX

_LARGEST_FACTOR = 1 << 24
"""A larger one suggests a hash, which counts on its arithmetic to wrap."""


class Language(Pointers):
    contracts = False
    """Whether a product and a sum in one expression are rounded once."""
    constants: dict[Variable, Place]

    @property
    def is_in_lanes(self) -> bool:
        raise NotImplementedError

    def ask_openmp(self, name: str) -> None:
        return None

    def hosts(self, variable: Variable) -> Place:
        if variable in self.constants:
            return self.constants[variable]
        if not (variable.type.is_constant and variable.initial):
            self.refuse(f"`{variable}` is a global that is not constant")
        return Fixed(self.converted(self.value(variable.initial), variable.type), variable)

    def define_tables(self, body: syntax.Stmt) -> None:
        """The constant arrays and structs at file scope."""
        for node in usage.with_callees(body):
            own = node.variable if isinstance(node, syntax.Name) else None
            if own and own.is_static and own.initial and own not in self.constants:
                self.define_tables(syntax.Evaluate(body.location, own.initial))
                if own.type.is_aggregate and own.type.is_constant:
                    self.constants[own] = place = self.allocate(own.name, own.type)
                    self.initialise(place, own.type, own.initial)

    # --- Arithmetic ---

    def compared(self, operator: str, left: Value, right: Value) -> Expr:
        sides = [left, right]
        exact = [
            self.linear(s) for s in sides if not isinstance(s, Pointer) and s.type in (INT, I64)
        ]
        if len(exact) == 2 and all(map(_is_position, exact)):
            sides = [side.expr for side in exact]
        return super().compared(operator, *sides)

    def operate(self, operator: str, left: Value, right: Value, type: Type) -> Value:
        if operator == "/" and not self.is_in_lanes and (quotient := self._quotient(left, right)):
            return quotient
        value = super().operate(operator, left, right, type)
        return make.fused(value) if self.contracts and isinstance(value, Op) else value

    def _quotient(self, left: Value, right: Value) -> Expr | None:
        """Such as a count of blocks, in indices, so that it can be reasoned about."""
        if isinstance(left, Pointer) or isinstance(right, Pointer) or left.type is not INT:
            return None
        divisor, dividend = make.integer_of(right) or 0, self.linear(left)
        if divisor <= 0 or right.type is not INT or not _is_position(dividend):
            return None
        exact = make.op("divide", dividend.expr, make.const(divisor))
        self.linears[value := self.let(make.cast(exact, INT))] = Linear.of(exact)
        return value

    # --- Loops ---

    def statement(self, stmt: syntax.Stmt) -> None:
        super().statement(_with_step(stmt) if isinstance(stmt, syntax.For) else stmt)

    def steps(self, loop: Counting, first: Value, is_trusted: bool = False) -> Steps | None:
        """A loop that has no other way out must count towards its bound."""
        found = super().steps(loop, first, is_trusted)
        jumps = (isinstance(n, syntax.Goto | syntax.Return) for n in usage.nodes_of(loop.body))
        is_signed = loop.variable.type.is_signed and loop.bound.type.is_signed
        if not is_trusted and (found or any(jumps) or not is_signed):
            return found
        found = found or super().steps(loop, first, is_trusted=True)
        assert found is not None
        pace = found.step.times(-1 if ">" in loop.relation else 1)
        ends = make.any_of(make.less(make.ZERO, pace.expr), make.at_most(found.stop, found.start))
        self.check(ends, "this loop counts away from its bound", ValueError)
        return found

    # --- C++ ---

    def converted(self, value: Value, type: Type) -> Value:
        return super().converted(value, type.target if type.kind == "reference" else type)

    def referred(self, expr: syntax.Expr, variable: Variable) -> Place:
        """What a reference is bound to."""
        type = variable.type.target
        is_place = isinstance(expr, syntax.Name | syntax.Index | syntax.Member)
        is_place = is_place or (isinstance(expr, syntax.Unary) and expr.operator == "*")
        if type.is_aggregate:
            return self.pointer(expr)
        if is_place and not (type.is_const and isinstance(expr, syntax.Name)):
            return self.pointer(syntax.Unary(syntax.ADDRESS, "&", expr))
        value = self.converted(self.value(expr), type)
        return Fixed(value if isinstance(value, Pointer) else self.let(value), variable)

    def argument(self, parameter: Variable, expr: syntax.Expr) -> Value | Place:
        is_reference = parameter.type.kind == "reference"
        return self.referred(expr, parameter) if is_reference else self.value(expr)

    def define(self, variable: Variable, is_declared: bool = False) -> None:
        if variable.type.kind == "reference" and variable.initial:
            self.frame[variable] = self.referred(variable.initial, variable)
        elif variable not in self.constants:
            super().define(variable, is_declared)

    def initialise(self, place: Place, type: Type, initial: syntax.Expr) -> None:
        if not self.leaves_unset(initial, type):
            super().initialise(place, type, initial)

    def leaves_unset(self, initial: syntax.Expr, type: Type) -> bool:
        """Whether it calls a constructor that does nothing."""
        while type.kind == "array":
            type = type.target
        fields = type.record.layout.fields if type.record else ()
        callee = initial.callee if isinstance(initial, syntax.Call) else None
        if not isinstance(callee, Function) or any(own.initial for own in fields):
            return False
        return callee.role == "constructor" and callee.is_implicit

    def call(self, call: syntax.Call) -> Value:
        function, arguments = call.callee, call.arguments
        if addition := _atomic_addition(call):
            return self.update(addition, is_captured=True)[0]
        if not (isinstance(function, Function) and function.owner):
            return super().call(call)
        if function.is_implicit and function.role in ("copy", "move"):
            return self.value(arguments[0])
        if function.is_implicit and function.name == "operator=" and call.receiver:
            value = self.value(arguments[0])
            self.store(target := self.pointer(call.receiver), function.owner, value)
            return target
        if function.role == "constructor":
            return self._construct(function, function.owner, arguments)
        self.refuse(f"it calls the method `{function}`")

    def _construct(self, function: Function, type: Type, arguments: Sequence[syntax.Expr]) -> Value:
        assert type.record is not None
        made, definition = self.allocate("value", type), function.definition
        given = [(own, own.initial) for own in type.record.layout.fields if own.initial]
        outer = self.frame
        if not definition:
            self.clear(made, type)
        elif not all(isinstance(own, syntax.Compound) for own in usage.nodes_of(definition.body)):
            self.refuse(f"the constructor of `{type}` has statements")
        else:
            pairs = zip(definition.parameters, arguments, strict=True)
            self.frame = {own: Fixed(self.value(expr), own) for own, expr in pairs}
            given += definition.initialisers
        for field, initial in given:
            self.initialise(made.plus(field.offset), field.type, initial)
        self.frame = outer
        return made

    def effects(self, expr: syntax.Expr) -> None:
        if addition := _atomic_addition(expr):
            self.update(addition, is_captured=False)
        else:
            super().effects(expr)

    def value(self, expr: syntax.Expr) -> Value:
        if isinstance(expr, syntax.Throw):
            self.check(make.FALSE, "the kernel throws", RuntimeError)
            return NOTHING
        return super().value(expr)


def _atomic_addition(call: syntax.Expr) -> syntax.Assign | None:
    match call:
        case syntax.Call(callee=Function() as callee, arguments=(pointer, term)):
            if callee.name in ATOMIC_ADDS and not callee.definition:
                return syntax.Assign(call.type, "+", syntax.Unary(call.type, "*", pointer), term)
    return None


def _is_position(value: Linear) -> bool:
    """Whether it is sure enough not to overflow, as C lets a compiler assume."""
    return all(
        abs(factor) <= _LARGEST_FACTOR
        and (factor in (1, -1) or (isinstance(term, Var) and term.type is INDEX))
        and not (isinstance(term, Op) and term.name == "mul" and _multiplies_data(term))
        for term, factor in value.terms
    )


def _multiplies_data(term: Expr) -> bool:
    if isinstance(term, Op) and term.name == "mul":
        return any(map(_multiplies_data, term.args))
    return isinstance(term, Op) and term.name == "cast"


@cache
def _with_step(loop: syntax.For) -> syntax.For:
    """A `while` whose last statement moves its counter, as a `for`."""
    body = loop.body
    if loop.step or loop.tests_last or not isinstance(body, syntax.Compound) or not body.body:
        return loop
    *rest, last = body.body
    if not isinstance(last, syntax.Evaluate) or has_jump(body, "continue"):
        return loop
    inner = syntax.Compound(body.location, tuple(rest))
    counted = syntax.For(loop.location, loop.condition, last.expression, inner)
    is_apart = usage.declared_in(inner).isdisjoint(usage.named_in(last))
    return counted if is_apart and counting(counted) else loop
