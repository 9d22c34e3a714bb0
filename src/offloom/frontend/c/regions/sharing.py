"""The clauses that give threads copies of variables."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from offloom.frontend.c import syntax
from offloom.frontend.c.regions.atomics import Atomics
from offloom.frontend.c.regions.expressions import OPERATORS
from offloom.frontend.c.regions.values import Linear, Place, Pointer, Register, Value, parts_of
from offloom.frontend.c.syntax import Pragma, Type, Variable
from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import Assign, Atomic, Expr, Let, Var

_COMBINERS = OPERATORS | {"-": "add", "&&": "and", "||": "or", "min": "min", "max": "max"}


class Sum(NamedTuple):
    """A scalar that is reduced."""

    variable: Variable
    operator: str
    original: Place
    total: Var


class Sharing(Atomics):
    def listed(self, pragma: Pragma, *clauses: str) -> list[Variable]:
        ends = (operand.first for operand in pragma.named(*clauses))
        return [end.variable for end in ends if isinstance(end, syntax.Name)]

    @contextmanager
    def own_names(self) -> Iterator[None]:
        outer = self.frame, self.labels, self.threadprivate
        self.frame, self.labels = dict(self.frame), {}
        self.threadprivate = dict(self.threadprivate)
        yield
        self.frame, self.labels, self.threadprivate = outer

    def copy_of(self, variable: Variable, pragma: Pragma, is_filled: bool = False) -> Place:
        type, original = variable.type, self.place_of(variable) if is_filled else None
        if variable not in self.frame:
            self.measure(variable)
        place = self.declare(variable, (variable, pragma))
        if original:
            self.write(place, type, self.read(original, type))
        return place

    def privatise(self, pragma: Pragma) -> None:
        filled = self.listed(pragma, "firstprivate")
        for variable in dict.fromkeys(self.listed(pragma, "private", "lastprivate") + filled):
            self.frame[variable] = self.copy_of(variable, pragma, variable in filled)

    # --- Reductions ---

    def _operator(self, operand: syntax.Operand) -> str:
        operator = operand.clause.modifiers[-1]
        is_float = any(part.kind == "float" for part in parts_of(operand.first.type))
        if operator not in _COMBINERS or (is_float and operator in ("&&", "||")):
            self.refuse(f"the reduction `{operator}` of `{operand.item.text}` is not translated")
        return operator

    def identity(self, operator: str, type: Type) -> Expr:
        own = self.number_type(type)
        low, high = (-math.inf, math.inf) if own.is_float else (own.lowest, own.highest)
        return const({"*": 1, "&&": 1, "&": -1, "min": high, "max": low}.get(operator, 0), own)

    def combined(self, operator: str, first: Value, second: Value, type: Type) -> Value:
        assert not isinstance(first, Pointer) and not isinstance(second, Pointer)
        if operator in ("&&", "||"):
            first, second = self.truth(first), self.truth(second)
        return self.converted(make.op(_COMBINERS[operator], first, second), type)

    def begin_sums(self, pragma: Pragma) -> list[Sum]:
        sums = []
        for operand in pragma.named("reduction"):
            if isinstance(name := operand.first, syntax.Name) and not name.type.is_aggregate:
                operator, variable = self._operator(operand), name.variable
                total = Var(variable.name, self.number_type(name.type), mutable=True)
                self.emit(Let(total, self.identity(operator, name.type), self.span))
                self.region.teamwork.sums[total] = _COMBINERS[operator]
                sums.append(Sum(variable, operator, self.place_of(variable), total))
        return sums

    def end_sums(self, sums: list[Sum]) -> None:
        for variable, operator, original, total in sums:
            old = self.read(original, variable.type)
            self.write(original, variable.type, self.combined(operator, old, total, variable.type))

    @contextmanager
    def adding_to(self, sums: list[Sum], pragma: Pragma, in_place: bool) -> Iterator[None]:
        """In place, the body updates the totals themselves, as far as they can be registers."""
        apart = []
        for own in sums:
            variable, key = own.variable, (own.variable, pragma)
            if in_place and variable not in self.addressed and key not in self.lessons.in_memory:
                register = Register(key, (own.total,), self.depth, self.forks)
                self.frame[variable] = self.registers[own.total] = register
            else:
                self.frame[variable] = place = self.declare(variable, key)
                self.write(place, variable.type, self.identity(own.operator, variable.type))
                apart.append((own, place))
        yield
        for own, place in apart:
            type = own.variable.type
            total = self.combined(own.operator, own.total, self.read(place, type), type)
            assert not isinstance(total, Pointer)
            self.emit(Assign(own.total, total, self.span))

    @contextmanager
    def reducing_arrays(self, pragma: Pragma) -> Iterator[None]:
        """Each thread has a copy of the section, and adds it to the original in the end."""
        endings = []
        for operand in pragma.named("reduction"):
            name = operand.first
            if isinstance(name, syntax.Name) and not name.type.is_aggregate:
                continue
            while isinstance(name, syntax.Index):
                name = name.base
            if not isinstance(name, syntax.Name) or name.type.record:
                self.refuse("this reduction is not of numbers")
            operator, type = self._operator(operand), next(parts_of(operand.first.type))
            whole = self.pointer(name)
            first, last = (self.place(end) for end in (operand.first, operand.last))
            assert isinstance(first, Pointer) and isinstance(last, Pointer)
            if not first.base is last.base is whole.base:
                self.refuse("this reduction is not of one block")
            size = last.offset.plus(first.offset, -1).plus(self.size_of(operand.last.type))
            count, copy = (
                size.divided(type.size) or Linear(),
                self.allocate(name.variable.name, type, size),
            )
            self._fill_with(copy, count, type, self.identity(operator, type))
            shifted = copy.plus(whole.offset.plus(first.offset, -1))
            if name.type.kind == "array":
                self.frame[name.variable] = shifted
            else:
                self.frame[name.variable] = place = self.declare(name.variable, (name, pragma))
                self.write(place, name.type, shifted)
            endings.append((operator, type, count, copy, first))
        yield
        for ending in endings:
            self._merge_array(*ending)

    def _fill_with(self, array: Pointer, count: Linear, type: Type, value: Expr) -> None:
        self.for_each(count, type, lambda at, _: self.store(array.plus(at), type, value), Linear())

    def _merge_array(
        self, operator: str, type: Type, count: Linear, copy: Pointer, original: Pointer
    ) -> None:
        def merge(at: Linear, part: Type) -> None:
            term = self.load(copy.plus(at), part)
            assert not isinstance(term, Pointer)
            with self.when(make.op("ne", term, self.identity(operator, part))):
                if operator in ("&&", "||") or (operator in ("min", "max") and not part.is_signed):
                    self.exchange(
                        original.plus(at),
                        part,
                        lambda old: self.combined(operator, old, term, part),
                    )
                    return
                bits = make.cast(term, self.element_type(part))
                element = self.element(original.plus(at), bits.type)[0]
                name = _COMBINERS[operator]
                self.emit(Atomic(name, element.array, element.indices, bits, self.span))

        self.for_each(count, type, merge, Linear())
