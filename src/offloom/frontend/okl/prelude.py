"""What every kernel may use without declaring it, as C++. A file gets only the parts it names."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterator, Set

from offloom.ir.operations import MATH_FUNCTIONS

_FUNCTIONS = MATH_FUNCTIONS | dict.fromkeys(("fabs", "round", "nearbyint"), 1) | {"fma": 3}
_FUNCTIONS |= dict.fromkeys(("pow", "fmod", "fmin", "fmax", "fdim"), 2)
_NUMBERS = {
    "M_PI": math.pi,
    "M_PI_2": math.pi / 2,
    "M_PI_4": math.pi / 4,
    "M_1_PI": 1 / math.pi,
    "M_2_PI": 2 / math.pi,
    "M_E": math.e,
    "M_SQRT2": math.sqrt(2),
    "M_SQRT1_2": math.sqrt(0.5),
    "M_LN2": math.log(2),
    "M_LN10": math.log(10),
    "M_LOG2E": math.log2(math.e),
    **{f"DBL_{n.upper()}": getattr(sys.float_info, n) for n in ("max", "min", "epsilon")},
    **{f"FLT_{name}": f"__FLT_{name}__" for name in ("MAX", "MIN", "EPSILON")},
    **{f"{name}_MAX": f"__{name}_MAX__" for name in ("INT", "LONG", "SHRT", "INT32", "INT64")},
    **{f"{name}_MIN": f"(-__{name}_MAX__ - 1)" for name in ("INT", "LONG", "INT32", "INT64")},
    "UINT_MAX": "4294967295u",
    "LLONG_MAX": "__LONG_MAX__",
    "NULL": "nullptr",
    "INFINITY": "__builtin_inff()",
    "HUGE_VAL": "__builtin_inf()",
    "NAN": "__builtin_nanf(0)",
    "restrict": "",
}
_ALWAYS = """\
#define assert(x) ((x) ? (void)0 : __assert_fail(0))
extern "C" { void __assert_fail(int); int printf(const char *, ...); }
extern "C" { int abs(int); long labs(long); }
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
namespace std {}
"""
_TYPES = {
    **{
        f"{sign}int{bits}_t": f"__{sign.upper()}INT{bits}_TYPE__"
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    **{f"u{name}": f"unsigned {name}" for name in ("char", "short", "int", "long")},
}
ATOMIC_ADDS = ("atomicAdd", "occaAtomicAdd")
_EITHER = "template <class A, class B> auto {0}(A a, B b) {{ return {1}; }}"
_OTHERS = {
    "min": _EITHER.format("min", "b < a || a != a ? b : a"),
    "max": _EITHER.format("max", "a < b || a != a ? b : a"),
    "clamp": "template <class T> T clamp(T x, T a, T b) { return x < a ? a : b < x ? b : x; }",
    "abs": "long abs(long x) { return labs(x); } float abs(float x) { return __builtin_fabsf(x); } "
    "double abs(double x) { return __builtin_fabs(x); }",
    "rsqrt": "float rsqrt(float x) { return 1 / __builtin_sqrtf(x); } "
    "double rsqrt(double x) { return 1 / __builtin_sqrt(x); }",
    **{name: f"template <class T, class U> T {name}(T *, U);" for name in ATOMIC_ADDS},
    **{
        f"sincos{f}": f"template <class T> void sincos{f}({t} x, T *s, T *c) "
        f"{{ *s = __builtin_sin{f}(x); *c = __builtin_cos{f}(x); }}"
        for f, t in (("", "double"), ("f", "float"))
    },
    "rsqrtf": "float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }",
    **{
        name: f"template <class T> bool {name}(T x) {{ return __builtin_{name}(x); }}"
        for name in ("isnan", "isinf", "isfinite", "signbit")
    },
}
_VECTOR = re.compile(r"(?:make_)?(u?(?:char|short|int|long)|float|double)([234])")


def prelude(text: str) -> str:
    words = set(re.findall(r"[A-Za-z_]\w*", text))
    own = set(re.findall(r"(?:struct\s+|}\s*|typedef[\w\s]*\s)(\w+)\s*[{;]", text))
    parts = [_ALWAYS]
    parts += (f"#define {name} {value}" for name, value in _NUMBERS.items() if name in words)
    parts += (f"typedef {type} {name};" for name, type in _TYPES.items() if name in words - own)
    for name, arity in _FUNCTIONS.items():
        if not words.isdisjoint((name, f"{name}f")) and not _defines(text, name):
            parts += _overloads(name, arity)
    parts += (code for name, code in _OTHERS.items() if name in words and not _defines(text, name))
    if "std" in words:
        named = set(re.findall(r"\bstd\s*::\s*(\w+)", text)) & {*_FUNCTIONS, *_OTHERS}
        parts += (f"namespace std {{ using ::{name}; }}" for name in sorted(named))
    vectors = {match.groups() for word in words - own if (match := _VECTOR.fullmatch(word))}
    for element, count in sorted(vectors):
        parts += _vector(f"{element}{count}", _TYPES.get(element, element), int(count), words, text)
    return "\n".join(parts) + "\n"


def _defines(text: str, name: str) -> bool:
    return bool(re.search(rf"\w\s+{name}\s*\([^();]*\)\s*{{", text))


def _overloads(name: str, arity: int) -> Iterator[str]:
    """As in C++: `float` if all operands are, and else `double`."""
    letters = "abc"[:arity]

    def listed(pattern: str) -> str:
        return ", ".join(pattern.format(letter, letter.upper()) for letter in letters)

    floats = listed("float {0}")
    yield f'extern "C" {{ double {name}({listed("double")}); float {name}f({floats}); }}'
    yield f"float {name}({floats}) {{ return {name}f({listed('{0}')}); }}"
    yield (
        f"template <{listed('class {1}')}> double {name}({listed('{1} {0}')}) "
        f"{{ return {name}({listed('(double){0}')}); }}"
    )


def _vector(name: str, element: str, count: int, words: Set[str], text: str) -> Iterator[str]:
    """One of three elements takes the room of four."""

    def each(pattern: str, between: str = ", ") -> str:
        return between.join(pattern.replace("$", field) for field in "xyzw"[:count])

    def made(pattern: str) -> str:
        return f"{{ return {name}({each(pattern)}); }}"

    parameters, one, two = each(f"{element} $"), f"{name} a", f"{name} a, {name} b"
    yield f"struct alignas({2 if count == 2 else 4} * sizeof({element})) {name} {{"
    yield f"{element} {each('$')}; {name}() = default;"
    yield f"{name}({parameters}) : {each('$($)')} {{}} }};"
    yield f"{name} make_{name}({parameters}) {made('$')}"
    yield f"{name} operator-({one}) {made('-a.$')}"
    for sign in "+-*/":
        yield f"{name} operator{sign}({two}) {made(f'a.$ {sign} b.$')}"
        yield f"{name} operator{sign}({one}, {element} b) {made(f'a.$ {sign} b')}"
        yield f"{name} operator{sign}({element} a, {name} b) {made(f'a {sign} b.$')}"
        for other in ("float", "double") if element not in ("float", "double") else ():
            for own in (f"({one}, T)", f"(T, {one})", f"=({name} &, T)"):
                exactly = f"template <class T, char(*)[__is_same(T, {other})] = nullptr>"
                yield f"{exactly} void operator{sign}{own} = delete;"
        for other in (name, element):
            yield f"void operator{sign}=({name} &a, {other} b) {{ a = a {sign} b; }}"
    root = f"__builtin_sqrt{'f' * (element == 'float')}({each('a.$ * a.$', ' + ')})"
    functions = {
        "dot": f"{element} dot({two}) {{ return {each('a.$ * b.$', ' + ')}; }}",
        "length": f"{element} length({one}) {{ return {root}; }}",
        "normalize": f"{name} normalize({one}) {{ return a / {root}; }}",
        "clamp": f"{name} clamp({one}, {element} b, {element} c) "
        + made("a.$ < b ? b : c < a.$ ? c : a.$"),
    }
    if count > 2:
        parts = "a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x"
        functions["cross"] = (
            f"{name} cross({two}) {{ return {name}({parts}{', 0' * (count - 3)}); }}"
        )
    yield from (code for own, code in functions.items() if own in words and not _defines(text, own))
