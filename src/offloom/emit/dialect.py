"""How C spells the IR's types and operators.

An operator is a pattern over its operands. One that needs an operand twice is a small function,
defined only if the program uses it. In both, `T` is the operands' type and `U` its unsigned twin.
"""

from __future__ import annotations

import math

from offloom.ir.nodes import Const
from offloom.ir.operations import EXACT_FUNCTIONS
from offloom.ir.types import BOOL, F32, F64, INDEX, U64, WIDE, ScalarType

TYPES = {BOOL: "_Bool", F32: "float", F64: "double", INDEX: "ol_index", WIDE: "__int128"} | {
    type: type.label for type in ScalarType if "int" in type.label
}
STORED_TYPES = TYPES | {BOOL: "uint8"}
"""Of array elements and mutable variables. gcc does not vectorise `_Bool` in memory."""

PRELUDE = '#include "offloom.h"\n\n' + "".join(
    f"typedef __{type.label.upper()}_TYPE__ {type.label};\n"
    for type in ScalarType
    if "int" in type.label
)

HIDDEN_ZERO = "__attribute__((weak)) int32 hidden_zero;"
"""gcc 12 takes a float's round trip through an integer for `trunc`, which is wrong for -0.5.
Adding a zero that it cannot see prevents that."""

REDUCTION_CLAUSES = {
    "add": "+",
    "mul": "*",
    "and": "&",
    "or": "|",
    "xor": "^",
    "min": "min",
    "max": "max",
}

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_RELATIONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}

_FLOAT_MOD = "T r = __builtin_fmod{f}(a, b); "
_FUNCTIONS = {
    ("select", "any"): "return a ? b : c;",
    ("min", "float"): "return (a < b) | (a != a) ? a : b;",
    ("max", "float"): "return (a > b) | (a != a) ? a : b;",
    ("min", "any"): "return a < b ? a : b;",
    ("max", "any"): "return a > b ? a : b;",
    ("abs", "any"): "return a < 0 ? -a : a;",
    ("shl", "any"): "return (U)b < 8 * sizeof a ? (U)a << b : 0;",
    ("shr", "signed"): "return a >> ((U)b < 8 * sizeof a ? b : 8 * sizeof a - 1);",
    ("shr", "any"): "return b < 8 * sizeof a ? a >> b : 0;",
    ("floordiv", "float"): _FLOAT_MOD
    + "if (b == 0) return a / b; T q = (a - r) / b; if (r != 0 && (b < 0) != (r < 0)) q -= 1; "
    "if (q == 0) return __builtin_copysign{f}(0, a / b); "
    "T whole = __builtin_floor{f}(q); return q - whole > 0.5 ? whole + 1 : whole;",
    ("mod", "float"): _FLOAT_MOD
    + "return r == 0 ? __builtin_copysign{f}(0, b) : (b < 0) != (r < 0) ? r + b : r;",
    ("floordiv", "signed"): "if ((U)(b + 1) <= 1) return b ? -a : 0; "
    "T r = a % b; return a / b - ((r != 0) & ((r ^ b) < 0));",
    (
        "mod",
        "signed",
    ): "if ((U)(b + 1) <= 1) return 0; T r = a % b; return (r != 0) & ((r ^ b) < 0) ? r + b : r;",
    ("fmod", "signed"): "return (U)(b + 1) <= 1 ? 0 : a % b;",
    ("floordiv", "any"): "return b ? a / b : 0;",
    ("mod", "any"): "return b ? a % b : 0;",
    ("fmod", "any"): "return b ? a % b : 0;",
    ("pow", "any"): "T r = 1; for (; b > 0; b >>= 1, a *= a) if (b & 1) r *= a; return r;",
    ("add_fits", "any"): "return !__builtin_add_overflow(a, b, &a);",
    ("sub_fits", "any"): "return !__builtin_sub_overflow(a, b, &a);",
    ("mul_fits", "any"): "return !__builtin_mul_overflow(a, b, &a);",
    ("shl_fits", "any"): "return a == 0 || ((U)b < 64 && (T)((U)a << b) >> b == a);",
    ("pow_fits", "any"): "T r = 1; while (b > 0) {{ "
    "if ((b & 1) && __builtin_mul_overflow(r, a, &r)) return 0; "
    "if ((b >>= 1) && __builtin_mul_overflow(a, a, &a)) return 0; }} return 1;",
}


def literal(constant: Const) -> str:
    value, type = constant.value, constant.type
    if type.is_float:
        suffix, sign = "f" * (type is F32), "-" * (math.copysign(1, value) < 0)
        if math.isfinite(value):
            return f"({float(value)!r}{suffix})" if sign else f"{float(value)!r}{suffix}"
        return (
            f"({sign}__builtin_inf{suffix}())"
            if value == value
            else f'({sign}__builtin_nan{suffix}(""))'
        )
    number = int(value)
    if type is BOOL or (type is INDEX and 0 <= number < 2**31):
        return f"{number}" + "L" * (type is INDEX)
    if abs(number) >= 2**64:
        return f"(((__int128)(int64){number >> 64}LL << 64) | {number % 2**64}ULL)"
    digits = (
        f"{number}ULL"
        if number >= 2**63
        else f"(-{-number - 1}LL - 1)"
        if number <= -(2**63)
        else f"{number}LL"
    )
    return f"(({TYPES[type]}){digits if number > -(2**63) - 1 else f'-(__int128){-number}ULL'})"


def truncation(source: ScalarType, target: ScalarType) -> tuple[str, str]:
    """The name and the definition of the function that converts a float to an integer."""
    name, result = f"{target.label}_of_{source.label}", TYPES[target]
    # Through a signed type, as NumPy does on x86-64, so that negative values wrap.
    if target is U64:
        value = "a < 0 ? (uint64)(int64)a : (uint64)a"
    else:
        signed = "int32" if target.bits < 32 else "int64"
        value = f"({result if target.is_signed and target.bits >= 32 else signed})a"
    return (
        name,
        f"static inline {result} {name}({TYPES[source]} a) {{ return ({value}) + hidden_zero; }}",
    )


def pattern(name: str, operand: ScalarType) -> str | None:
    """For operators that need no function of their own."""
    suffix = "f" * (operand is F32)
    narrowed = f"({TYPES[operand]})" if operand.bits < 32 else ""
    if name in _RELATIONS:
        return f"({{0}} {_RELATIONS[name]} {{1}})"
    if name in _INFIX:
        return (
            f"({narrowed}({{0}} {_INFIX[name]} {{1}}))"
            if narrowed
            else f"({{0}} {_INFIX[name]} {{1}})"
        )
    if name in ("neg", "not"):
        return "(!{0})" if operand is BOOL else f"({narrowed}{'-' if name == 'neg' else '~'}{{0}})"
    if name == "signbit":
        return f"(__builtin_copysign{suffix}(1, {{0}}) < 0)"
    arity = (EXACT_FUNCTIONS | {"abs": 1, "fma": 3, "fmod": 2}).get(name)
    if operand.is_float and arity:
        arguments = ", ".join(f"{{{n}}}" for n in range(arity))
        return f"__builtin_{'fabs' if name == 'abs' else name}{suffix}({arguments})"
    return None


def function(name: str, operands: list[ScalarType], result: ScalarType) -> tuple[str, str]:
    """The name and the definition of the function for an operator."""
    type = operands[-1]
    category = "float" if type.is_float else "signed" if type.is_signed else "any"
    body = _FUNCTIONS.get((name, category)) or _FUNCTIONS[name, "any"]
    unsigned = "unsigned __int128" if type is WIDE else f"uint{type.bits}"
    body = (
        body.format(f="f" * (type is F32))
        .replace("T ", f"{TYPES[type]} ")
        .replace("(T)", f"({TYPES[type]})")
    )
    return _inline(f"{name}_{type.label}", result, operands, body.replace("(U)", f"({unsigned})"))


def _inline(
    name: str, result: ScalarType, operands: list[ScalarType], body: str
) -> tuple[str, str]:
    parameters = ", ".join(f"{TYPES[own]} {x}" for own, x in zip(operands, "abc", strict=False))
    return name, f"static inline {TYPES[result]} {name}({parameters}) {{ {body} }}"


def shortcut(name: str, type: ScalarType, in_lanes: bool) -> tuple[str, str] | None:
    """The name and definition of a function that avoids the slow cases of the C library's."""
    call, own = name + "f" * (type is F32), f"{name}_{type.label}"
    if name == "exp" and in_lanes:
        # It takes ten times as long if a lane underflows, as in the tail of a Gaussian.
        test = f"_Bool tiny = a < {-104 if type is F32 else -746};"
        return _inline(
            own,
            type,
            [type],
            f"{test} {TYPES[type]} r = {call}(tiny ? 0 : a); return tiny ? 0 : r;",
        )
    if name == "hypot" and not in_lanes:
        squares = "double s = (double)a * a + (double)b * b;"
        result = f"s > 1e-280 && s < 1e280 ? __builtin_sqrt(s) : {call}(a, b)"
        return _inline(own, type, [type, type], f"{squares} return {result};")
    return None


def math_declaration(name: str, type: ScalarType, arity: int, has_vector_form: bool) -> str:
    attributes = "const, nothrow" + ', simd("notinbranch")' * has_vector_form
    return (
        f"__attribute__(({attributes})) {TYPES[type]} {name}({', '.join([TYPES[type]] * arity)});"
    )
