"""Python's operators, on any values."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from enum import Enum, IntEnum
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np

from offloom.frontend.python import arrays, lists, numbers, positions, python_numbers, ufuncs
from offloom.frontend.python.context import Context
from offloom.frontend.python.flow import by_case, choose, scalar_by_case
from offloom.frontend.python.inputs import LONGEST_SEQUENCE
from offloom.frontend.python.mixtures import cast
from offloom.frontend.python.values import (
    NONE,
    PY_BOOL,
    PY_COMPLEX,
    PY_FLOAT,
    PY_INT,
    UNBOUND,
    Array,
    Deferred,
    Items,
    Keywords,
    Lazy,
    List,
    Mixed,
    Range,
    Scalar,
    Static,
    Value,
    boolean,
    cases_of,
    constant,
    describe,
    is_complex,
    known_number,
)
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.library import sequences
from offloom.support.boundary import NumberKind


class Operator(NamedTuple):
    function: Callable[..., Any]
    ufunc: np.ufunc
    name: str
    """In the IR."""
    swapped: bool = False


OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: Operator(operator.add, np.add, "add"),
    ast.Sub: Operator(operator.sub, np.subtract, "sub"),
    ast.Mult: Operator(operator.mul, np.multiply, "mul"),
    ast.Div: Operator(operator.truediv, np.divide, "div"),
    ast.FloorDiv: Operator(operator.floordiv, np.floor_divide, "floordiv"),
    ast.Mod: Operator(operator.mod, np.remainder, "mod"),
    ast.Pow: Operator(operator.pow, np.power, "pow"),
    ast.MatMult: Operator(operator.matmul, np.matmul, "matmul"),
    ast.LShift: Operator(operator.lshift, np.left_shift, "shl"),
    ast.RShift: Operator(operator.rshift, np.right_shift, "shr"),
    ast.BitAnd: Operator(operator.and_, np.bitwise_and, "and"),
    ast.BitOr: Operator(operator.or_, np.bitwise_or, "or"),
    ast.BitXor: Operator(operator.xor, np.bitwise_xor, "xor"),
    ast.Lt: Operator(operator.lt, np.less, "lt"),
    ast.LtE: Operator(operator.le, np.less_equal, "le"),
    ast.Gt: Operator(operator.gt, np.greater, "lt", swapped=True),
    ast.GtE: Operator(operator.ge, np.greater_equal, "le", swapped=True),
    ast.Eq: Operator(operator.eq, np.equal, "eq"),
    ast.NotEq: Operator(operator.ne, np.not_equal, "ne"),
    ast.USub: Operator(operator.neg, np.negative, "neg"),
    ast.UAdd: Operator(operator.pos, np.positive, "pos"),
    ast.Invert: Operator(operator.invert, np.invert, "not"),
}
ABS = Operator(abs, np.absolute, "abs")
EQUAL = OPERATORS[ast.Eq]

_FLOAT64 = NumberKind("float64", False)
_LARGEST_FOLDED_POWER = 4096
_LONGEST_REPEATED = 64
_FUNCTIONS = (BuiltinFunctionType, type(np.clip))
"""The kinds of these tell them apart."""


def _is_numpy(value: Value) -> bool:
    return isinstance(value, Array | Lazy) or (isinstance(value, Scalar) and not value.kind.python)


def _is_text(value: Value) -> bool:
    return isinstance(value, Deferred) or (isinstance(value, Static) and type(value.obj) is str)


def _is_sequence(value: Value) -> bool:
    return isinstance(value, Items | List)


def unary(ctx: Context, op: Operator, value: Value) -> Value:
    if isinstance(value, Mixed):
        return by_case(ctx, lambda case: unary(ctx, op, case), value)
    if known_number(value) is not None:
        return numbers.evaluated(ctx, op.function, value)
    if _is_numpy(value):
        return ufuncs.apply(ctx, op.ufunc, value)
    return python_numbers.unary(ctx, op.name, numbers.as_scalar(ctx, value))


def binary(ctx: Context, op: Operator, left: Value, right: Value) -> Value:
    if isinstance(left, Mixed) or isinstance(right, Mixed):
        if op.name != "matmul" and any(isinstance(side, Array | Lazy) for side in (left, right)):
            return ufuncs.apply(ctx, op.ufunc, left, right)
        return by_case(ctx, lambda a, b: binary(ctx, op, a, b), left, right)
    if op.name == "matmul":
        if not any(isinstance(side, Array | Lazy) for side in (left, right)):
            ctx.fail(
                TypeError, f"@ is not supported between {describe(left)} and {describe(right)}"
            )
        return ctx.call(Static(np.matmul), left, right)
    known = known_number(left), known_number(right)
    if None not in known and not (
        op.name in ("pow", "shl") and abs(known[1]) > _LARGEST_FOLDED_POWER
    ):
        return numbers.evaluated(ctx, op.function, left, right)
    if not all(isinstance(s, Scalar | Array | Lazy) or numbers.is_huge(s) for s in (left, right)):
        return _on_objects(ctx, op, left, right)
    # A float64 is a float, so Python's complex deals with it.
    if isinstance(left, Scalar) and left.kind == PY_COMPLEX and ufuncs.kind_of(right) == _FLOAT64:
        right = Scalar(PY_FLOAT, right.parts) if isinstance(right, Scalar) else right
    if _is_numpy(left) or _is_numpy(right):
        return _on_numpy(ctx, op, left, right)
    if numbers.is_huge(left) or numbers.is_huge(right):
        return _with_huge_int(ctx, op, left, right)
    assert isinstance(left, Scalar) and isinstance(right, Scalar)
    return python_numbers.binary(ctx, op.name, *((right, left) if op.swapped else (left, right)))


def _on_numpy(
    ctx: Context, op: Operator, left: Value, right: Value, out: Array | None = None
) -> Value:
    """An array to certain powers goes to another ufunc, which differs in type or at infinity."""
    if op.name == "pow" and isinstance(left, Array | Lazy) and ufuncs.kind_of(right) == PY_INT:
        if left.dtype == "bool" and known_number(ctx.inputs.fix(right)) == 2:
            return ufuncs.apply(ctx, np.square, left, out=out)
        if is_complex(left.dtype) and (power := known_number(right)) in (-1, 2):
            return ufuncs.apply(ctx, np.square if power == 2 else np.reciprocal, left, out=out)
    return ufuncs.apply(ctx, op.ufunc, left, right, out=out)


def _with_huge_int(ctx: Context, op: Operator, left: Value, right: Value) -> Value:
    """One side is a constant beyond 64 bits, and the other a Python number."""
    huge, other = (left, right) if numbers.is_huge(left) else (right, left)
    number, size = numbers.as_scalar(ctx, other), known_number(huge)
    if number.expr.type.is_float:
        converted = numbers.evaluated(ctx, float, huge)
        return binary(ctx, op, *(converted if side is huge else side for side in (left, right)))
    if op.name in ("lt", "le", "eq", "ne"):
        return constant(op.function(*(size if side is huge else 0 for side in (left, right))))
    wraps = size > 0 and (op.name == "and" or (op.name == "mod" and huge is right))
    if not wraps:
        ctx.fail(OverflowError, numbers.TOO_LARGE)
    value = numbers.to_int(ctx, number)
    ctx.check(make.at_most(make.ZERO, value.expr), OverflowError, numbers.TOO_LARGE)
    return binary(ctx, op, value, constant(size % 2**63)) if op.name == "and" else value


def _on_objects(ctx: Context, op: Operator, left: Value, right: Value) -> Value:
    """At least one side is neither a number nor an array."""
    sides = (left, right)
    if any(isinstance(side, Static) and isinstance(side.obj, IntEnum) for side in sides):
        plain = (
            constant(int(s.obj)) if isinstance(s, Static) and isinstance(s.obj, IntEnum) else s
            for s in sides
        )
        if not any(map(_is_numpy, sides)) or op.name in ("eq", "ne"):
            return binary(ctx, op, *plain)
    if _is_text(left) and op.name in ("add", "mod", "mul"):
        if (
            isinstance(left, Static)
            and isinstance(right, Static)
            and _is_text(right)
            and op.name == "add"
        ):
            return Static(left.obj + right.obj)
        return Deferred((Static(op.function), left, right))
    repeats = op.name == "mul" and any(
        isinstance(side, Scalar) and not side.expr.type.is_float for side in sides
    )
    if (
        any(map(_is_numpy, sides))
        and any(isinstance(s, Items | List | Range) for s in sides)
        and not repeats
    ):
        return ufuncs.apply(ctx, op.ufunc, left, right)
    if repeats and any(map(_is_sequence, sides)):
        return _repeat(ctx, *(sides if _is_sequence(left) else sides[::-1]))
    if _is_sequence(left) and _is_sequence(right) and _is_list(left) == _is_list(right):
        if op.name == "add":
            return _concatenate(ctx, left, right)
        if op.name in ("lt", "le", "eq", "ne"):
            return _compare_sequences(ctx, op, left, right)
    if all(isinstance(side, Static) and _is_plain(side.obj) for side in sides):
        try:
            return constant(op.function(*(side.obj for side in sides if isinstance(side, Static))))
        except TypeError as error:
            ctx.fail_like(error)
    if any(isinstance(side, Static) and isinstance(side.obj, int | float) for side in sides):
        ctx.refuse(
            "this number is of a class of its own",
            "Convert it with int(...) or float(...) before the call.",
        )
    simple = all(
        isinstance(s, Scalar | Items | List) or (isinstance(s, Static) and _is_plain(s.obj))
        for s in sides
    )
    if simple and op.name in ("eq", "ne"):
        return constant(
            op.name == "ne" if not any(map(_is_numpy, sides)) else np.bool_(op.name == "ne")
        )
    if simple or (NONE in sides and op.name not in ("eq", "ne")):
        ctx.fail(TypeError, f"unsupported operand types: {describe(left)} and {describe(right)}")
    ctx.refuse(
        f"this operator is not supported between {describe(left)} and {describe(right)}",
        "To test for None, write `is None`." if NONE in sides else "Apply it to numbers or arrays.",
    )


def _is_plain(obj: object) -> bool:
    """Whether comparing it depends on nothing that can change between calls."""
    return obj is None or type(obj) is str or isinstance(obj, np.dtype | type | np.ufunc | Enum)


def _is_list(value: Value) -> bool:
    return isinstance(value, List) or (isinstance(value, Items) and value.is_list)


def _sequence_like(ctx: Context, model: Items, items: tuple[Value, ...]) -> Value:
    return lists.literal(ctx, items, (ctx.path, ctx.span)) if model.is_list else Items(items)


def _repeat(ctx: Context, sequence: Value, times: Value) -> Value:
    count = known_number(times if _is_list(sequence) else ctx.inputs.fix(times))
    longest = _LONGEST_REPEATED if _is_list(sequence) else LONGEST_SEQUENCE
    if isinstance(sequence, Items) and count is not None and count * len(sequence.items) <= longest:
        return _sequence_like(ctx, sequence, sequence.items * int(count))
    if not _is_list(sequence):
        ctx.refuse("a tuple can only be repeated a constant number of times", "Use np.full.")
    return ctx.call(Static(sequences.repeated), sequence, times)


def _concatenate(ctx: Context, left: Value, right: Value) -> Value:
    if isinstance(left, Items) and isinstance(right, Items):
        return _sequence_like(ctx, left, left.items + right.items)
    return ctx.call(Static(sequences.joined), left, right)


def _compare_sequences(ctx: Context, op: Operator, left: Value, right: Value) -> Value:
    return ctx.call(Static(sequences.compare), Static(op.function), left, right)


def is_updated_in_place(value: Value) -> bool:
    return isinstance(value, Array) or _is_list(value)


def in_place(ctx: Context, op: Operator, target: Value, value: Value) -> Value:
    """`target op= value`. The result is what the target must be bound to."""
    if isinstance(target, Mixed) and not all(isinstance(c, Scalar) for _, c in cases_of(target)):
        return by_case(ctx, lambda case: in_place(ctx, op, case, value), target)
    if isinstance(target, Array):
        if op.name != "matmul":
            return _on_numpy(ctx, op, target, value, out=target)
        ctx.refuse("@= is not supported", "Write a[...] = a @ b.")
    if _is_list(target):
        if op.name != "add":
            ctx.refuse("this operator cannot change a list in place", "Write x = x * n.")
        ctx.call(Static(sequences.extend), target, value)
        return target
    return binary(ctx, op, target, value)


def truth(ctx: Context, value: Value) -> Expr:
    def of_case(case: Value) -> Scalar:
        match case:
            case Scalar():
                return boolean(cast(case, "bool").expr)
            case Array() | Lazy():
                single = make.all_of(*(make.equal(extent, make.ONE) for extent in case.shape))
                message = "the truth value of an array of shape {} is ambiguous; use any() or all()"
                ctx.check(single, ValueError, message, case.shape)
                return of_case(
                    numbers.frozen(ctx, arrays.element(case, [make.ZERO] * len(case.shape)))
                )
            case Items(items) | Keywords(items):
                return boolean(bool(items))
            case List():
                return boolean(make.less(make.ZERO, lists.length(ctx, case)))
            case Range():
                return boolean(make.less(make.ZERO, positions.of_range(ctx, case).length))
            case Static(obj) if _is_plain(obj) or numbers.is_huge(case):
                return boolean(bool(obj))
            case Static(obj) if hasattr(obj, "__bool__") or hasattr(obj, "__len__"):
                ctx.refuse(
                    f"the truth of {describe(case)} cannot be tested", "Test it before the call."
                )
            case Deferred():
                ctx.refuse(
                    "the truth of a computed string cannot be tested", "Test the numbers in it."
                )
        return boolean(True)

    return scalar_by_case(ctx, of_case, value).expr


def identical(ctx: Context, left: Value, right: Value) -> Expr:
    """`left is right`"""

    def of_cases(a: Value, b: Value) -> Scalar:
        for singleton, other in ((a, b), (b, a)):
            if isinstance(singleton, Static) and (
                _is_plain(singleton.obj) or singleton.obj is Ellipsis
            ):
                return boolean(isinstance(other, Static) and singleton.obj is other.obj)
            if isinstance(singleton, Static) and isinstance(singleton.obj, _FUNCTIONS):
                return boolean(isinstance(other, Static) and singleton.obj is other.obj)
            if type(known_number(singleton)) is bool:
                if not (isinstance(other, Scalar) and other.kind == PY_BOOL):
                    return boolean(False)
                return boolean(other.expr if known_number(singleton) else make.negate(other.expr))
        ctx.refuse(
            "`is` can only compare with None, True, False or a type",
            "Compare values with ==, or use np.shares_memory before the call.",
        )

    return scalar_by_case(ctx, of_cases, left, right).expr


def contains(ctx: Context, container: Value, item: Value) -> Expr:
    """`item in container`"""

    def among(options: tuple[Value, ...]) -> Value:
        if not options:
            return boolean(False)
        found = truth(ctx, binary(ctx, EQUAL, item, options[0]))
        return choose(ctx, found, lambda: boolean(True), lambda: among(options[1:]))

    if isinstance(container, Keywords) and isinstance(item, Static):
        return boolean(item.obj in container.names).expr
    if isinstance(container, Items):
        return truth(ctx, among(container.items))
    if isinstance(container, Static) and isinstance(item, Static) and _is_text(container):
        return boolean(item.obj in container.obj).expr
    if (
        isinstance(container, Static)
        and type(container.obj) is dict
        and isinstance(item, Static)
        and _is_text(item)
    ):
        return boolean(ctx.inputs.follow("item", container, item.obj) != UNBOUND).expr
    return truth(ctx, ctx.call(Static(sequences.contains), container, item))
