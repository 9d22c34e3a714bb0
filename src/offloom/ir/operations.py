"""The IR's operators and what they mean. Operands have the result's type unless stated.

| operator              | meaning                                                               |
|-----------------------|-----------------------------------------------------------------------|
| add sub mul neg abs   | integers wrap; floats follow IEEE 754                                 |
| accumulate            | float `add` onto a long sum, which must keep pairwise accuracy        |
| div, fma              | floats only; `fma(a, b, c)` is a * b + c, rounded once                |
| floordiv mod          | NumPy's `floor_divide` and `remainder`; integers give 0 for divisor 0 |
| fmod                  | NumPy's `fmod`                                                        |
| divide                | C's `/` of integers, and 0 for divisor 0                              |
| pow                   | C's `pow`; integers wrap, and give 1 for a negative exponent          |
| min max               | NaN if either is NaN; of two zeros, the second                        |
| and or xor not        | bitwise; logical on bool                                              |
| shl shr               | a count that is negative, or the width or more, shifts every bit out  |
| lt le eq ne           | two operands of one type; the result is bool                          |
| select                | `select(condition, then, otherwise)`                                  |
| cast                  | from any type, as NumPy's `astype`                                    |
| add_fits, sub_fits, mul_fits, pow_fits, shl_fits | bool: the true result fits in an index     |
| signbit               | of a float; the result is bool                                        |
| threads               | no operands; how many threads a `Launch` can use, as an index         |
| quotient remainder    | of indices; the dividend is not negative, and the divisor is positive |
| block                 | an index: the runtime's number for the memory at an int64 address     |
| `KERNEL_VALUES`       | no operands; see there                                                |
| `MATH_FUNCTIONS`      | floats only; the C function of that name                              |
"""

EXACT_FUNCTIONS = dict.fromkeys(["sqrt", "floor", "ceil", "trunc", "rint"], 1) | {
    "copysign": 2,
    "nextafter": 2,
}
ROUNDED_FUNCTIONS = dict.fromkeys(
    [
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"),
        *("sin", "cos", "tan", "asin", "acos", "atan"),
        *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        *("erf", "erfc", "tgamma", "lgamma"),
    ],
    1,
) | {"atan2": 2, "hypot": 2}
MATH_FUNCTIONS = EXACT_FUNCTIONS | ROUNDED_FUNCTIONS

COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
OVERFLOW_TESTS = frozenset({"add_fits", "sub_fits", "mul_fits", "pow_fits", "shl_fits"})

KERNEL_VALUES = frozenset({"group", "lane", "lanes", "row", "rows", "stopped"})
"""The number of the group; the lane's place among the `lanes` of its row, and that row's among the
group's `rows`; and, as a bool, whether a failure or an interrupt has been noticed by now."""

REDUCTION_OPERATORS = frozenset(
    {"add", "mul", "min", "max", "and", "or", "xor", "greatest", "least", "companion"}
)
"""`analysis/reductions.py` explains the last three."""

ARITY = (
    MATH_FUNCTIONS
    | dict.fromkeys(COMPARISONS | OVERFLOW_TESTS, 2)
    | dict.fromkeys(["add", "sub", "mul", "accumulate", "div", "floordiv", "mod", "fmod"], 2)
    | dict.fromkeys(["pow", "min", "max", "and", "or", "xor", "shl", "shr"], 2)
    | dict.fromkeys(["neg", "abs", "not", "cast", "signbit"], 1)
    | dict.fromkeys(KERNEL_VALUES, 0)
    | {"select": 3, "fma": 3, "threads": 0, "divide": 2, "block": 1, "quotient": 2, "remainder": 2}
)
