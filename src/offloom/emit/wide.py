"""128-bit integers for kernels, as pairs of words. They are rare, so they may be slow."""

from __future__ import annotations

import re

from offloom.emit.dialect import Dialect, whole
from offloom.ir.nodes import Op
from offloom.ir.types import BOOL, F64, I64, U64, WIDE, ScalarType

TYPE = "typedef struct { unsigned long low; long high; } ol_wide;"

_BINARY = (WIDE, (WIDE, WIDE))
_TEST = (BOOL, (WIDE, WIDE))

_FUNCTIONS: dict[str, tuple[tuple[ScalarType, tuple[ScalarType, ...]], str]] = {
    "pair": ((WIDE, (I64, U64)), "ol_wide r = {b, a}; return r;"),
    "of_signed": ((WIDE, (I64,)), "return wide_pair(a >> 63, a);"),
    "of_float": (
        (WIDE, (F64,)),
        "double size = fabs(a), high = floor(size * 0x1p-64); "
        "ol_wide r = wide_pair((long)high, (unsigned long)(size - high * 0x1p64)); "
        "return a < 0 ? wide_neg(r) : r;",
    ),
    "to_float": (
        (F64, (WIDE,)),
        # Bits that are shifted out stick to the last one, so that it rounds once.
        "ol_wide r = wide_abs(a); double scale = a.high < 0 ? -1 : 1; "
        "for (; r.high; scale *= 2) { long odd = r.low & 1; r = wide_half(r); r.low |= odd; } "
        "return scale * r.low;",
    ),
    "half": (
        (WIDE, (WIDE,)),
        # Volatile, or this becomes a funnel shift, which Oclgrind cannot run.
        "volatile unsigned long carry = (unsigned long)a.high << 63; "
        "return wide_pair(a.high >> 1, carry | a.low >> 1);",
    ),
    "select": ((WIDE, (BOOL, WIDE, WIDE)), "if (a) return b; return c;"),
    "add": (
        _BINARY,
        "unsigned long low = a.low + b.low; "
        "return wide_pair((unsigned long)a.high + b.high + (low < a.low), low);",
    ),
    "neg": ((WIDE, (WIDE,)), "return wide_pair(~(unsigned long)a.high + !a.low, -a.low);"),
    "sub": (_BINARY, "return wide_add(a, wide_neg(b));"),
    "abs": ((WIDE, (WIDE,)), "return wide_select(a.high < 0, wide_neg(a), a);"),
    "mul": (
        _BINARY,
        "ol_wide r = wide_pair(a.low * b.high, 0); "
        "r.high += a.high * b.low; a.high = 0; "
        "for (; b.low; b.low >>= 1, a = wide_add(a, a)) if (b.low & 1) r = wide_add(r, a); "
        "return r;",
    ),
    "lt": (_TEST, "return a.high < b.high || (a.high == b.high && a.low < b.low);"),
    "le": (_TEST, "return !wide_lt(b, a);"),
    "eq": (_TEST, "return a.high == b.high && a.low == b.low;"),
    "ne": (_TEST, "return !wide_eq(a, b);"),
    "min": (_BINARY, "return wide_select(wide_lt(a, b), a, b);"),
    "max": (_BINARY, "return wide_select(wide_lt(b, a), a, b);"),
    "or": (_BINARY, "return wide_pair(a.high | b.high, a.low | b.low);"),
    "and": (_BINARY, "return wide_pair(a.high & b.high, a.low & b.low);"),
    "shl": (
        _BINARY,
        "for (int n = b.high || b.low > 128 ? 128 : b.low; n; n--) a = wide_add(a, a); return a;",
    ),
    "shr": (
        _BINARY,
        "for (int n = b.high || b.low > 128 ? 128 : b.low; n; n--) a = wide_half(a); return a;",
    ),
    "floordiv": (
        _BINARY,
        "ol_wide q = wide_abs(a), d = wide_abs(b), r = wide_pair(0, 0); "
        "if (wide_eq(d, r)) return r; "
        "if (!q.high && !d.high) { r.low = q.low % d.low; q.low /= d.low; } "
        "else for (int n = 128; n; n--) { "
        "r = wide_add(r, r); r.low |= q.high < 0; q = wide_add(q, q); "
        "if (wide_le(d, r)) { r = wide_sub(r, d); q.low |= 1; } } "
        "if ((a.high ^ b.high) >= 0) return q; "
        "return wide_sub(wide_neg(q), wide_pair(0, r.low || r.high));",
    ),
    "mod": (
        _BINARY,
        "if (!b.high && !b.low) return b; return wide_sub(a, wide_mul(wide_floordiv(a, b), b));",
    ),
}


def call(name: str, args: list[str], dialect: Dialect, definitions: dict[str, str]) -> str:
    definitions.setdefault("ol_wide", TYPE)
    if f"wide_{name}" not in definitions:
        signature, body = _FUNCTIONS[name]
        for needed in re.findall(r"\bwide_(\w+)", body):
            call(needed, [], dialect, definitions)
        definitions.update([dialect.defined(f"wide_{name}", *signature, body)])
    return f"wide_{name}({', '.join(args)})"


def literal(number: int) -> tuple[str, list[str]]:
    return "pair", [whole(number >> 64), f"{number % 2**64}UL"]


def operation(op: Op, args: list[str], dialect: Dialect, definitions: dict[str, str]) -> str:
    """For an operator with an operand or a result of 128 bits."""
    name, source = op.name, op.args[-1].type
    if name == "cast" and source is WIDE:
        if op.type.is_float:
            value = call("to_float", args, dialect, definitions)
        else:
            value = f"{args[0]}.low"
        return f"(({dialect.types[op.type]}){value})"
    if name == "cast":
        name = "of_float" if source.is_float else "pair" if source is U64 else "of_signed"
        args = ["0", *args] if name == "pair" else args
    return call(name, args, dialect, definitions)
