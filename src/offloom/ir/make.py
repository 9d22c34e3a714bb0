"""Make expressions, folding what is constant or trivial. Float arithmetic is never folded."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from offloom.ir.nodes import ArrayVar, Const, Expr, Extent, Op, Stride
from offloom.ir.operations import COMPARISONS, OVERFLOW_TESTS
from offloom.ir.types import BOOL, F32, INDEX, ArrayType, ScalarType, Space

TRUE: Expr = Const(True, BOOL)
FALSE: Expr = Const(False, BOOL)
ZERO: Expr = Const(0, INDEX)
ONE: Expr = Const(1, INDEX)
GROUP, LANE, LANES, ROW, ROWS = (
    Op(name, (), INDEX) for name in ("group", "lane", "lanes", "row", "rows")
)

_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103

_INTEGER_RULES: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "quotient": lambda a, b: a // b if b else 0,
    "remainder": lambda a, b: a % b if b else 0,
    "divide": lambda a, b: abs(a) // abs(b) * (-1 if a * b < 0 else 1) if b else 0,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def const(value: float, type: ScalarType = INDEX) -> Const:
    """The value, converted as `cast` would."""
    if type is BOOL:
        return Const(bool(value), BOOL)
    if type.is_integer:
        return Const(type.wrap(int(value)), type)
    if type is F32:
        if abs(value) >= _FLOAT32_OVERFLOW:
            value *= float("inf")
        value = struct.unpack("f", struct.pack("f", value))[0]
    return Const(float(value), type)


def integer_of(expr: Expr) -> int | None:
    return int(expr.value) if isinstance(expr, Const) and not expr.type.is_float else None


def op(name: str, *args: Expr) -> Expr:
    """Any operator whose type follows from its operands."""
    if name == "select":
        return select(*args)
    first, type = args[0], args[0].type
    if name in COMPARISONS:
        if isinstance(first, Const) and isinstance(args[1], Const):
            return const(getattr(operator, name)(first.value, args[1].value), BOOL)
        if first == args[1] and not type.is_float:
            return const(name in ("le", "eq"), BOOL)
        return Op(name, args, BOOL)
    if name in OVERFLOW_TESTS or name == "signbit":
        return Op(name, args, BOOL)
    if not type.is_float and (folded := _fold_integers(name, args, type)) is not None:
        return folded
    return Op(name, args, type)


def _fold_integers(name: str, args: tuple[Expr, ...], type: ScalarType) -> Expr | None:
    values = [integer_of(arg) for arg in args]
    if None not in values and name in _INTEGER_RULES:
        return const(_INTEGER_RULES[name](*values), type)
    if type is BOOL and name == "not":
        return _negate(args[0])
    if len(args) != 2:
        return None
    (left, right), (a, b) = args, values
    if type is BOOL and name in ("and", "or"):
        neutral = int(name == "and")
        if a is not None or b is not None:
            return right if a == neutral or b == 1 - neutral else left
        return left if left == right else None
    if (b == 0 and name in ("add", "sub")) or (b == 1 and name in ("mul", "floordiv", "quotient")):
        return left
    if (a == 0 and name == "add") or (a == 1 and name == "mul"):
        return right
    if name == "mul" and 0 in values:
        return const(0, type)
    return left if name in ("min", "max") and left == right else None


def _negate(condition: Expr) -> Expr | None:
    match condition:
        case Const():
            return const(not condition.value, BOOL)
        case Op("not", (inner,)):
            return inner
        case Op("eq" | "ne", args):
            return Op("ne" if condition.name == "eq" else "eq", args, BOOL)
        case Op("lt" | "le", (left, right)) if not left.type.is_float:
            return Op("le" if condition.name == "lt" else "lt", (right, left), BOOL)
    return None


def cast(value: Expr, type: ScalarType) -> Expr:
    source = value.type
    if source is type:
        return value
    if isinstance(value, Const):
        if source.is_float and type.is_integer:
            exact = type.lowest <= value.value <= type.highest
        else:
            exact = source.is_float or type is not F32 or abs(value.value) < 2**53
        if exact:
            return const(value.value, type)
    if isinstance(value, Op) and value.name == "cast":
        inner = value.args[0].type
        whole = not (inner.is_float or source.is_float)
        if (inner is F32 and source.is_float) or (whole and holds_all(source, inner)):
            return cast(value.args[0], type)
    return Op("cast", (value,), type)


def holds_all(wide: ScalarType, narrow: ScalarType) -> bool:
    """Whether one integer type has every value of another."""
    return wide.lowest <= narrow.lowest and narrow.highest <= wide.highest


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    if then == otherwise:
        return then
    if then.type is BOOL:
        if otherwise == FALSE:
            return op("and", condition, then)
        if then == TRUE:
            return op("or", condition, otherwise)
    if then.type.is_integer and isinstance(condition, Op) and condition.name in ("lt", "le"):
        if condition.args == (then, otherwise):
            return op("min", otherwise, then)
        if condition.args == (otherwise, then):
            return op("max", otherwise, then)
    return Op("select", (condition, then, otherwise), then.type)


def add(left: Expr, right: Expr) -> Expr:
    return op("add", left, right)


def sub(left: Expr, right: Expr) -> Expr:
    return op("sub", left, right)


def mul(left: Expr, right: Expr) -> Expr:
    return op("mul", left, right)


def less(left: Expr, right: Expr) -> Expr:
    return op("lt", left, right)


def at_most(left: Expr, right: Expr) -> Expr:
    return op("le", left, right)


def equal(left: Expr, right: Expr) -> Expr:
    return op("eq", left, right)


def negate(condition: Expr) -> Expr:
    return op("not", condition)


def all_of(*conditions: Expr) -> Expr:
    return reduce(lambda a, b: op("and", a, b), conditions, TRUE)


def any_of(*conditions: Expr) -> Expr:
    return reduce(lambda a, b: op("or", a, b), conditions, FALSE)


def within(value: Expr, start: Expr, stop: Expr) -> Expr:
    return all_of(at_most(start, value), less(value, stop))


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(mul, factors, ONE)


def trips(start: Expr, stop: Expr) -> Expr:
    return sub(op("max", stop, start), start)


def pieces(count: Expr, size: Expr) -> Expr:
    """How many pieces of a positive size it takes to hold a count that is not negative."""
    return op("quotient", add(count, sub(size, ONE)), size)


def updated(operator: str, old: Expr, value: Expr) -> Expr:
    """What an `Atomic` stores."""
    return value if operator == "exchange" else Op(operator, (old, value), value.type)


def fused(value: Op) -> Expr:
    """A sum or a difference of floats, rounded once if a side is a product."""
    if value.name in ("add", "sub") and value.type.is_float:
        left, right = value.args
        if isinstance(right, Op) and right.name == "mul":
            factor = op("neg", right.args[0]) if value.name == "sub" else right.args[0]
            return op("fma", factor, right.args[1], left)
        if isinstance(left, Op) and left.name == "mul":
            return op("fma", *left.args, op("neg", right) if value.name == "sub" else right)
    return value


def is_nan(value: Expr) -> Expr:
    return op("ne", value, value)


def same_bits(left: Expr, right: Expr) -> Expr:
    """Except that all NaNs count as one."""
    if not left.type.is_float:
        return equal(left, right)
    same = all_of(equal(left, right), equal(op("signbit", left), op("signbit", right)))
    return any_of(same, all_of(is_nan(left), is_nan(right)))


def is_infinite(value: Expr) -> Expr:
    return equal(op("abs", value), const(float("inf"), value.type))


def is_finite(value: Expr) -> Expr:
    return less(op("abs", value), const(float("inf"), value.type))


def dense_strides(shape: Sequence[Expr]) -> tuple[Expr, ...]:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def dense_type(element: ScalarType, shape: Sequence[Expr], space: Space = "global") -> ArrayType:
    return ArrayType(element, tuple(map(integer_of, dense_strides(shape))), True, space)


def shape_of(array: ArrayVar) -> tuple[Expr, ...]:
    return tuple(Extent(array, axis) for axis in range(array.type.ndim))


def stride_of(array: ArrayVar, axis: int) -> Expr:
    known = array.type.strides[axis]
    return Stride(array, axis) if known is None else const(known)
