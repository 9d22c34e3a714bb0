"""Calls. The program's functions are expanded in place, and the C library's are spelt out."""

from __future__ import annotations

import math
from collections.abc import Sequence

from offloom.frontend.c import syntax
from offloom.frontend.c.regions.expressions import NOTHING, Expressions, promoted
from offloom.frontend.c.regions.interface import Outcome
from offloom.frontend.c.regions.usage import without_casts
from offloom.frontend.c.regions.values import INT, Linear, Pointer, Value
from offloom.frontend.c.syntax import Function, Type
from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import Call, Expr, Return
from offloom.ir.operations import MATH_FUNCTIONS
from offloom.ir.types import F32, F64, I64, ScalarType

_MATH = {name: name for name in (*MATH_FUNCTIONS, "pow", "fmod", "fma")} | {
    "fabs": "abs",
    "nearbyint": "rint",
}
_SPELT_OUT = ("fmin", "fmax", "fdim", "round", "lround", "llround", "lrint", "llrint")
_CONSTANTS = {"huge_val": math.inf, "inf": math.inf, "nan": math.nan}
_BYTE = Type("integer", 1, "char")


class Calls(Expressions):
    def expand(self, function: Function, arguments: Sequence[syntax.Expr]) -> Value:
        raise NotImplementedError

    def ask_openmp(self, name: str) -> Expr | None:
        raise NotImplementedError

    def call(self, call: syntax.Call) -> Value:
        function, arguments = call.callee, call.arguments
        if not isinstance(function, Function):
            self.refuse("it calls a function through a pointer")
        if function.definition:
            return self.expand(function, arguments)
        name = function.name.removeprefix("__builtin_")
        if name in ("printf", "fprintf", "puts", "putchar", "fflush"):
            return self._print(name, arguments)
        if name in ("memcpy", "memset"):
            return self._fill_memory(name, *arguments)
        if name in ("exit", "abort", "__assert_fail", "trap"):
            return self._end(name, arguments)
        stem = name[:-1] if name[:-1] in (*_MATH, *_SPELT_OUT, *_CONSTANTS) else name
        if stem in _CONSTANTS:
            return const(_CONSTANTS[stem], self.number_type(call.type))
        result = self.ask_openmp(name)
        if result is None and not any(part.type.is_address for part in arguments):
            values = [self.let(self.number(part)) for part in arguments]
            if name in _MATH or name in _SPELT_OUT or (stem != name and name[-1] == "f"):
                type = F64 if name in _MATH or name in _SPELT_OUT else F32
                values = [make.cast(value, type) for value in values]
                result = _mathematics(name if type is F64 else stem, *values)
            elif values:
                result = _inspection(name, *values)
        if result is None:
            self.refuse(f"it calls `{function.name}`, which devices do not have")
        return self.converted(result, call.type)

    def _end(self, name: str, arguments: Sequence[syntax.Expr]) -> Value:
        values: tuple[Expr, ...] = ()
        if name == "exit":
            values = (make.cast(self.number(arguments[0]), INT),)
            outcome = self.surroundings.number(Outcome("exit", name, (INT,)))
        else:
            what = "this assertion fails" if arguments else "the program aborts"
            outcome = self.surroundings.fault(self.span, what, AssertionError)
        self.emit(Return(outcome, values, self.span, error=True))
        return NOTHING

    def _print(self, name: str, arguments: Sequence[syntax.Expr]) -> Value:
        parts: list[str | ScalarType] = []
        values = []
        for argument in arguments:
            match without_casts(argument):
                case syntax.Literal(value=None, spelling=text) if text:
                    parts.append(text)
                case syntax.Name(variable=stream) if stream.name in ("stdout", "stderr"):
                    parts.append(stream.name)
                case _ if argument.type.is_address:
                    self.refuse(f"`{name}` is given a pointer that is no string literal")
                case _:
                    number = self.number(argument)
                    parts.append(type := F64 if number.type.is_float else promoted(number.type))
                    values.append(make.cast(number, type))
        outcome = self.surroundings.number(Outcome("call", name, tuple(parts)))
        self.emit(Call(outcome, tuple(values), (), (), name, self.span, "output"))
        return NOTHING

    def _fill_memory(self, name: str, *arguments: syntax.Expr) -> Value:
        """Element by element, since private memory has types."""
        to, type = self.pointer(arguments[0]), without_casts(arguments[0]).type.target
        source = self.value(arguments[1])
        size = self.linear(self.let(self.number(arguments[2])))
        while type.kind == "array":
            type = type.target
        is_zero = not isinstance(source, Pointer) and make.integer_of(source) == 0
        count = size.divided(type.size) if type.kind != "void" and type.size else None
        if count is None or not (is_zero or name == "memcpy"):
            type, count = _BYTE, size
            self.lessons.stores_pointers = True

        def fill(at: Linear, part: Type) -> None:
            value = self.load(source.plus(at), part) if isinstance(source, Pointer) else source
            self.store(to.plus(at), part, self.converted(value, part))

        self.region.has_unions |= (
            type is not without_casts(arguments[1]).type.element and not is_zero
        )
        self.for_each(count, type, fill, Linear())
        return to


def _mathematics(name: str, *values: Expr) -> Expr:
    x, type = values[0], values[0].type
    if name == "pow" and values[1] == const(2, type):
        return make.mul(x, x)
    if name in _MATH:
        return make.op(_MATH[name], *values)
    if name in ("fmin", "fmax"):
        # Either of two zeros will do. With the variable first, `m = fmax(x, m)` is a reduction too.
        x, y = sorted(values, key=lambda value: not getattr(value, "mutable", False))
        is_better = make.less(y, x) if name == "fmin" else make.less(x, y)
        return make.select(make.any_of(is_better, make.is_nan(x)), y, x)
    if name == "fdim":
        return make.select(make.at_most(*values), const(0, type), make.sub(*values))
    if name.endswith("rint"):
        return make.op("rint", x)
    below_half = 0.5 - 2.0 ** (-54 if type is F64 else -25)
    return make.op("trunc", make.add(x, make.op("copysign", const(below_half, type), x)))


def _inspection(name: str, x: Expr, *others: Expr) -> Expr | None:
    match name:
        case "abs" | "labs" | "llabs":
            return make.op("abs", make.cast(x, INT if name == "abs" else I64))
        case "expect":
            return x
        case "isnan":
            return make.is_nan(x)
        case "isfinite":
            return make.is_finite(x)
        case "isinf" | "isinf_sign":
            sign = make.select(make.op("signbit", x), const(-1, INT), const(1, INT))
            return make.select(make.is_infinite(x), sign, NOTHING)
        case "signbit":
            return make.op("signbit", x)
    return None
