"""`omp atomic`."""

from __future__ import annotations

from collections.abc import Callable

from offloom.frontend.c import syntax
from offloom.frontend.c.regions.expressions import OPERATORS, promoted
from offloom.frontend.c.regions.statements import Statements
from offloom.frontend.c.regions.usage import STEPS, changed_by, is_same, without_casts
from offloom.frontend.c.regions.values import INT, Local, Pointer, Value
from offloom.frontend.c.syntax import Type
from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import (
    Assign,
    Atomic,
    Block,
    Expr,
    If,
    Leave,
    Let,
    Repeat,
    Swap,
    Var,
    next_serial,
)

Change = Callable[[Value], Value]


class Atomics(Statements):
    def atomic(self, pragma: syntax.Pragma) -> None:
        directive, body = pragma.directive, pragma.body
        assert body is not None
        parts = body.body if isinstance(body, syntax.Compound) else (body,)
        steps = [part.expression for part in parts if isinstance(part, syntax.Evaluate)]
        if len(steps) != len(parts):
            self.refuse("this is no form of `atomic`")
        if directive.named("read") and self.uncounted_loops:
            self.refuse("a thread may wait for another, which a device cannot promise to run")
        if directive.named("read", "write"):
            self.statement(body)
        elif not directive.named("capture"):
            self.update(steps[0], is_captured=False)
        else:
            self.capture(steps)

    def capture(self, steps: list[syntax.Expr]) -> None:
        first, last = steps[0], steps[-1]
        reading = first
        if len(steps) == 1 and isinstance(first, syntax.Assign):
            update = without_casts(first.value)
            is_old = isinstance(update, syntax.Unary) and update.operator[0] == "x"
        else:
            target = changed_by(last)
            is_old = isinstance(first, syntax.Assign) and not first.operator
            is_old = is_old and is_same(getattr(first, "value", first), target or last)
            reading, update = (first, last) if is_old else (last, first)
        if not isinstance(reading, syntax.Assign):
            self.refuse("this is no form of `atomic capture`")
        value = self.update(update, is_captured=True)[not is_old]
        self.write(self.place(reading.target), reading.type, self.converted(value, reading.type))

    def update(self, update: syntax.Expr, is_captured: bool) -> tuple[Value, Value]:
        """Gives the old and the new value, if they are captured."""
        target = changed_by(update) or self.refuse("this is no form of `atomic`")
        type, (operator, operand, is_reversed) = target.type, self._taken_apart(update, target)

        def change(old: Value) -> Value:
            pair = (operand, old) if is_reversed else (old, operand)
            return self.converted(
                self.operate(operator, *pair, type) if operator else operand, type
            )

        place = self.place(target)
        if not isinstance(place, Pointer) or (isinstance(place.base, Local) and not self.forks):
            old = self.read(place, type)
            return old, self.write(place, type, change(old))
        if operator in OPERATORS and not (is_captured or is_reversed or type.kind == "pointer"):
            assert not isinstance(operand, Pointer)
            own = self.number_type(type)
            is_exact = promoted(own, operand.type) is own or not operand.type.is_float
            if is_exact and not type.is_bool:
                term = make.cast(operand, self.element_type(type))
                term = make.op("neg", term) if operator == "-" else term
                element = self.element(place, term.type)[0]
                name = OPERATORS[operator.replace("-", "+")]
                term = make.cast(term, element.type)
                self.emit(Atomic(name, element.array, element.indices, term, self.span))
                return operand, operand
        old = self.exchange(place, type, change)
        return old, change(old) if is_captured else old

    def _taken_apart(self, update: syntax.Expr, target: syntax.Expr) -> tuple[str, Value, bool]:
        if isinstance(update, syntax.Unary) and update.operator in STEPS:
            return update.operator[-1], const(1, INT), False
        assert isinstance(update, syntax.Assign)
        new = without_casts(update.value)
        if not update.operator and isinstance(new, syntax.Binary):
            if is_same(new.left, target):
                return new.operator, self.value(new.right), False
            if is_same(new.right, target):
                return new.operator, self.value(new.left), new.operator not in "+*&|^"
        return update.operator, self.value(update.value), False

    def exchange(self, pointer: Pointer, type: Type, change: Change) -> Value:
        """Tries until no other thread has come in between. Gives the old value."""
        stored = self.element_type(type)
        if stored.bits < 32 or type.kind == "pointer":
            self.refuse(f"devices cannot do this to a `{type}` in one step")
        element, span, end = self.element(pointer, stored)[0], self.span, next_serial()
        stored = element.type
        self.emit(Let(guess := Var("old", stored, mutable=True), const(0, stored), span))
        with self.nested() as body:
            old: Expr = self.let(guess)
            new = self.stored(pointer, type, change(make.cast(old, self.number_type(type))))
            seen, new = self.introduce(Var("seen", stored)), make.cast(new, stored)
            self.emit(Swap(seen, element.array, element.indices, old, new, span))
            self.emit(If(make.same_bits(seen, old), (Leave(end, span),), (), span))
            self.emit(Assign(guess, seen, span))
        self.emit(Block(end, (Repeat(tuple(body), span),), span))
        return make.cast(self.let(guess), self.number_type(type))
