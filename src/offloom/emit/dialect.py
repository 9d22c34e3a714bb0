"""How C, CUDA and OpenCL C spell the IR's types and operators.

An operator is a pattern over its operands. One that needs an operand twice is a small function,
defined only if the program uses it. In both, `T` is the operands' type, `U` its unsigned twin, and
`@name` the C library's function for `T`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offloom.ir.nodes import Const
from offloom.ir.operations import EXACT_FUNCTIONS
from offloom.ir.types import BOOL, F32, F64, INDEX, OFFSET, U64, WIDE, ScalarType


def _types(long: str) -> dict[ScalarType, str]:
    """`long` has 64 bits."""
    names = {8: "char", 16: "short", 32: "int", 64: long}
    return {
        type: ("signed " * (type.bits == 8) if type.is_signed else "unsigned ") + names[type.bits]
        for type in ScalarType
        if type.is_integer and type is not WIDE
    } | {F32: "float", F64: "double", INDEX: "ol_index", OFFSET: "ol_offset", WIDE: "ol_wide"}


_UNSIGNED = {OFFSET: "ol_unsigned", WIDE: "ol_unsigned_wide"}

HIDDEN_ZERO = "__attribute__((weak)) int hidden_zero;"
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

_FUNCTIONS = {
    ("select", "any"): "return a ? b : c;",
    ("min", "float"): "return (a < b) | (a != a) ? a : b;",
    ("max", "float"): "return (a > b) | (a != a) ? a : b;",
    ("min", "any"): "return a < b ? a : b;",
    ("max", "any"): "return a > b ? a : b;",
    ("abs", "any"): "return a < 0 ? -(U)a : (U)a;",
    ("shl", "any"): "return (U)b < 8 * sizeof a ? (U)a << b : 0;",
    ("shr", "signed"): "return a >> ((U)b < 8 * sizeof a ? b : 8 * sizeof a - 1);",
    ("shr", "any"): "return b < 8 * sizeof a ? a >> b : 0;",
    ("floordiv", "float"): "T r = @fmod(a, b); if (b == 0) return a / b; "
    "T q = (a - r) / b; if (r != 0 && (b < 0) != (r < 0)) q -= 1; "
    "if (q == 0) return @copysign((T)0, a / b); "
    "T whole = @floor(q); return q - whole > 0.5f ? whole + 1 : whole;",
    ("mod", "float"): "T r = @fmod(a, b); "
    "return r == 0 ? @copysign((T)0, b) : (b < 0) != (r < 0) ? r + b : r;",
    ("floordiv", "signed"): "if ((U)((U)b + 1) <= 1) return b ? -(U)a : 0; "
    "T r = a % b; return a / b - ((r != 0) & ((r ^ b) < 0));",
    ("mod", "signed"): "if ((U)((U)b + 1) <= 1) return 0; "
    "T r = a % b; return (r != 0) & ((r ^ b) < 0) ? r + b : r;",
    ("fmod", "signed"): "return (U)((U)b + 1) <= 1 ? 0 : a % b;",
    ("divide", "signed"): "return b == -1 ? -(U)a : b ? a / b : 0;",
    ("divide", "any"): "return b ? a / b : 0;",
    ("floordiv", "any"): "return b ? a / b : 0;",
    ("mod", "any"): "return b ? a % b : 0;",
    ("fmod", "any"): "return b ? a % b : 0;",
    ("pow", "any"): "U r = 1, x = a; for (; b > 0; b >>= 1, x = 1u * x * x) "
    "if (b & 1) r = 1u * r * x; return r;",
    ("add_fits", "any"): "return !__builtin_add_overflow(a, b, &a);",
    ("sub_fits", "any"): "return !__builtin_sub_overflow(a, b, &a);",
    ("mul_fits", "any"): "return !__builtin_mul_overflow(a, b, &a);",
    ("shl_fits", "any"): "return a == 0 || ((U)b < 64 && (T)((U)a << b) >> b == a);",
    ("pow_fits", "any"): "T r = 1; for (; b > 0; b >>= 1, a = (U)a * (U)a) { "
    "if (b & 1) { if (!mul_fits_index(r, a)) return 0; r *= a; } "
    "if (b > 1 && !mul_fits_index(a, a)) return 0; } return 1;",
}


def _without_gnu_builtins(high_half: str) -> dict[tuple[str, str], str]:
    return _FUNCTIONS | {
        ("add_fits", "any"): "T r = (U)a + (U)b; return ((a ^ r) & (b ^ r)) >= 0;",
        ("sub_fits", "any"): "T r = (U)a - (U)b; return ((a ^ b) & (a ^ r)) >= 0;",
        ("mul_fits", "any"): f"return {high_half}(a, b) == (T)((U)a * (U)b) >> 63;",
    }


class Dialect(NamedTuple):
    types: Mapping[ScalarType, str]
    inline: str
    """What goes before a small function."""
    library_call: str
    """The name of a C library function, from `{name}` and `{f}`, which is "f" for floats."""
    infinity: str
    nan: str
    functions: Mapping[tuple[str, str], str]
    wraps: bool
    """Signed arithmetic wraps, since the compiler is told that it must."""
    suffix: str = "L"
    """Of literals with 64 bits."""

    def stored(self, type: ScalarType) -> str:
        """Of array elements. gcc does not vectorise `_Bool` in memory, and OpenCL's has no size."""
        return "unsigned char" if type is BOOL else self.types[type]

    def spelt(self, text: str, type: ScalarType) -> str:
        unsigned = _UNSIGNED.get(type) or self.types[ScalarType[f"U{max(type.bits, 8)}"]]
        text = re.sub(r"\b[TU]\b", lambda t: self.types[type] if t[0] == "T" else unsigned, text)
        return re.sub(r"@(\w+)", lambda name: self.call(name[1], type), text)

    def call(self, name: str, type: ScalarType) -> str:
        return self.library_call.format(name=name, f="f" * (type is F32))

    def literal(self, constant: Const) -> str:
        value, type = constant.value, constant.type
        if type.is_float:
            suffix, sign = "f" * (type is F32), "-" * (math.copysign(1, value) < 0)
            if math.isfinite(value):
                return f"({float(value)!r}{suffix})" if sign else f"{float(value)!r}{suffix}"
            return f"({sign}({self.types[type]}){self.infinity if value == value else self.nan})"
        number = int(value)
        if type is BOOL or (type in (INDEX, OFFSET) and 0 <= number < 2**31):
            return f"{number}" + self.suffix * (type is INDEX)
        if not -(2**63) <= number < 2**64:
            high, low = whole(number >> 64, self.suffix), f"{number % 2**64}U{self.suffix}"
            return f"((ol_wide)((ol_unsigned_wide){high} << 64 | {low}))"
        return f"(({self.types[type]}){whole(number, self.suffix)})"

    def pattern(self, name: str, type: ScalarType) -> str | None:
        """For operators that need no function of their own."""
        if name in _RELATIONS:
            return f"({{0}} {_RELATIONS[name]} {{1}})"
        if name in ("quotient", "remainder"):
            return self.spelt(
                f"((T)((U){{0}} {'/' if name == 'quotient' else '%'} (U){{1}}))", type
            )
        if name in _INFIX or name in ("neg", "not"):
            # Indices are known not to overflow, which lets the compiler fold them into addresses.
            may_overflow = type.is_integer and not self.wraps and type not in (INDEX, OFFSET)
            first = ("(U){0}" if type.bits >= 32 else "(unsigned){0}") if may_overflow else "{0}"
            sign = "!" if type is BOOL else "-" if name == "neg" else "~"
            text = f"({first} {_INFIX[name]} {{1}})" if name in _INFIX else f"({sign}{first})"
            return self.spelt(f"((T){text})" if may_overflow or type.bits < 32 else text, type)
        if name == "signbit":
            return self.spelt("(@copysign((T)1, {0}) < 0)", type)
        arity = (EXACT_FUNCTIONS | {"abs": 1, "fma": 3, "fmod": 2}).get(name)
        if type.is_float and arity:
            arguments = ", ".join(f"{{{n}}}" for n in range(arity))
            return f"{self.call('fabs' if name == 'abs' else name, type)}({arguments})"
        return None

    def function(
        self, name: str, operands: Sequence[ScalarType], result: ScalarType
    ) -> tuple[str, str]:
        """The name and the definition of the function for an operator."""
        type = operands[-1]
        category = "float" if type.is_float else "signed" if type.is_signed else "any"
        body = self.functions.get((name, category)) or self.functions[name, "any"]
        return self.defined(f"{name}_{type.label}", result, operands, self.spelt(body, type))

    def defined(
        self, name: str, result: ScalarType, operands: Sequence[ScalarType], body: str
    ) -> tuple[str, str]:
        named = zip(operands, "abc", strict=False)
        parameters = ", ".join(f"{self.types[type]} {letter}" for type, letter in named)
        return name, f"{self.inline} {self.types[result]} {name}({parameters}) {{ {body} }}"

    def truncation(self, source: ScalarType, target: ScalarType, convert: str) -> tuple[str, str]:
        """The function that makes a float an integer, by way of a signed type as NumPy on x86-64.

        `convert` is how to get `{value}` into the signed `{type}`, whose lowest is `-{limit}`.
        """
        bits = max(target.bits, 32) if target is not ScalarType.U32 else 64

        def signed(value: str) -> str:
            type = self.types[WIDE if target is WIDE else ScalarType[f"I{bits}"]]
            return convert.format(value=value, type=type, limit=f"0x1p{bits - 1}f")

        result = signed("a")
        if target is U64:
            top = f"(1U{self.suffix} << 63)"
            result = f"a >= 0x1p63f ? {signed('(a - 0x1p63f)')} ^ {top} : {result}"
        name = f"{target.label}_of_{source.label}"
        return self.defined(name, target, [source], f"return {result};")


def string_literal(text: str) -> str:
    plain = re.compile(rb"[\w !#%&'()*+,./:;<=>`\[\]-]")
    parts = (bytes([byte]) for byte in text.encode(errors="surrogateescape"))
    return '"' + "".join(p.decode() if plain.match(p) else f"\\{p[0]:03o}" for p in parts) + '"'


def whole(number: int, suffix: str = "L") -> str:
    """A literal for a number that fits in 64 bits."""
    if number >= 2**63:
        return f"{number}U{suffix}"
    return f"({number + 1}{suffix} - 1)" if number == -(2**63) else f"{number}{suffix}"


C = Dialect(
    types=_types("long long") | {BOOL: "_Bool"},
    inline="static inline",
    library_call="__builtin_{name}{f}",
    infinity="__builtin_inff()",
    nan='__builtin_nanf("")',
    functions=_FUNCTIONS,
    wraps=True,
    suffix="LL",
)
EXPORTED = C._replace(wraps=False)
"""Users choose the flags."""
CUDA = Dialect(
    types=_types("long") | {BOOL: "bool"},
    inline="static __device__ inline",
    library_call="{name}{f}",
    infinity="__int_as_float(0x7f800000)",
    nan="__int_as_float(0x7fc00000)",
    functions=_without_gnu_builtins("__mul64hi"),
    wraps=False,
)
OPENCL = CUDA._replace(
    inline="static inline",
    library_call="{name}",
    infinity="INFINITY",
    nan="as_float(0x7fc00000)",
    functions=_without_gnu_builtins("mul_hi"),
)
HIP = C._replace(
    types=CUDA.types,
    inline="static __attribute__((device)) inline",
    suffix="L",
    wraps=False,
)


def shortcut(name: str, type: ScalarType, in_lanes: bool) -> tuple[str, str] | None:
    """The name and definition of a function that avoids the slow cases of the C library's."""
    call, own = name + "f" * (type is F32), f"{name}_{type.label}"
    if name == "exp" and in_lanes:
        # It takes ten times as long if a lane underflows, as in the tail of a Gaussian.
        test = f"_Bool tiny = a < {-104 if type is F32 else -746};"
        body = f"{test} {C.types[type]} r = {call}(tiny ? 0 : a); return tiny ? 0 : r;"
        return C.defined(own, type, [type], body)
    if name == "hypot" and not in_lanes:
        squares = "double s = (double)a * a + (double)b * b;"
        result = f"s > 1e-280 && s < 1e280 ? __builtin_sqrt(s) : {call}(a, b)"
        return C.defined(own, type, [type, type], f"{squares} return {result};")
    return None


def math_declaration(name: str, type: ScalarType, arity: int, has_vector_form: bool) -> str:
    attributes = "const, nothrow" + ', simd("notinbranch")' * has_vector_form
    parameters = ", ".join([C.types[type]] * arity)
    return f"__attribute__(({attributes})) {C.types[type]} {name}({parameters});"
