"""What the generator knows of a program's types, shapes and variables."""

import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = {
    "bool": ["bool_"],
    "int": INTEGERS,
    "float": ["float32", "float64"],
    "complex": ["complex64", "complex128"],
}
"""By category. A type is one of these, or the name of a category for Python's own number."""
CATEGORIES = list(DTYPES)
CATEGORY = {name: category for category, names in DTYPES.items() for name in (category, *names)}


def is_python(type_):
    return type_ in DTYPES


def is_inexact(type_):
    return CATEGORY[type_] in ("float", "complex")


def up_to(category):
    return CATEGORIES[: CATEGORIES.index(category) + 1]


def constructor(type_):
    return type_ if is_python(type_) else f"np.{type_}"


@functools.cache
def result_type(form, *operands):
    """Asks Python and NumPy. Operands are (type, is an array); None means not supported."""
    samples = [
        f"np.ones(1, {constructor(type_)})" if is_array else f"{constructor(type_)}(1)"
        for type_, is_array in operands
    ]
    try:
        with np.errstate(all="ignore"):
            result = eval(form.format(*samples), {"np": np, "math": math})
    except TypeError:
        return None
    if not isinstance(result, np.ndarray | np.generic):
        return type(result).__name__
    name = result.dtype.name.replace("bool", "bool_")
    return name if name in CATEGORY else None


class Dim(NamedTuple):
    """The extent of `x[cut:]`, or of `x[::2]`, for an axis `x` whose extent is `symbol`."""

    symbol: str
    cut: int = 0
    halved: bool = False

    def __str__(self):
        if self.halved:
            return f"(({self.symbol} + 1) // 2)"
        return f"max({self.symbol} - {self.cut}, 0)" if self.cut else self.symbol


N, M, THREE = Dim("n"), Dim("m"), Dim("3")


def tuple_text(items):
    items = list(map(str, items))
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def shape_text(shape):
    return str(shape[0]) if len(shape) == 1 else tuple_text(shape)


class Value(NamedTuple):
    """An expression. Its text needs no further parentheses."""

    text: str
    type: str
    is_array: bool = False
    bits: int = 0
    """For Python's integers: the magnitude is at most 2 ** bits."""
    is_view: bool = False

    def __str__(self):
        return self.text

    @property
    def bare(self):
        """The text without its outermost parentheses."""
        depth = 0
        for position, character in enumerate(self.text):
            depth += {"(": 1, ")": -1}.get(character, 0)
            if depth == 0:
                encloses = position == len(self.text) - 1 and position > 0
                return self.text[1:-1] if encloses else self.text
        return self.text


@dataclass(eq=False)
class Variable:
    name: str
    type: str
    shape: tuple[Dim, ...] | None = None
    """None for a scalar."""
    role: str = "data"
    """"data" holds anything; "tame" whole numbers up to 8; "index" indices into `n`; "list" is a
    Python list; "stretched" may have an extent of 1 on any axis."""
    writable: bool = False
    """Its elements may be written."""
    assignable: bool = False
    """Its name may be bound anew."""
    bits: int = 10
    family: set = field(default_factory=set)
    """The names of the variables that the compiler can see to share its memory."""

    def __post_init__(self):
        self.family.add(self.name)


class Counter(NamedTuple):
    """An integer with `low <= name < symbol - cut`."""

    name: str
    symbol: str
    low: int = 0
    cut: int = 0


class Callee(NamedTuple):
    """A function from scalars to a scalar, without effects."""

    name: str
    parameters: tuple[str, ...]
    type: str
    captures: frozenset[str] = frozenset()


class Result(NamedTuple):
    text: str
    tolerance: dict | None = None
    """Arguments for `tests.comparison.Tolerance`."""
