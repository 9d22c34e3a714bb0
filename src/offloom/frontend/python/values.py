"""What a Python expression stands for while a function is being translated.

Only numbers and arrays exist at run time. Tuples, functions, strings and the like are resolved
here, and a value whose type depends on the path taken is a `Mixed`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Const, Expr, Level, Source
from offloom.ir.types import BOOL, F32, F64, INDEX, SCALAR_TYPES, ScalarType
from offloom.support.boundary import NumberKind
from offloom.support.diagnostics import CompileError
from offloom.support.kinds import NUMBER_KINDS

if TYPE_CHECKING:
    from offloom.frontend.python.scopes import Frame

PY_BOOL, PY_INT, PY_FLOAT, PY_COMPLEX = (NUMBER_KINDS[cls] for cls in (bool, int, float, complex))
NP_BOOL = NumberKind("bool", False)

_ELEMENTS = SCALAR_TYPES | {"complex64": F32, "complex128": F64}


def is_complex(dtype: str) -> bool:
    return dtype[0] == "c"


def element_type(dtype: str) -> ScalarType:
    return _ELEMENTS[dtype]


def part_type(kind: NumberKind) -> ScalarType:
    return INDEX if kind == PY_INT else _ELEMENTS[kind.dtype]


@dataclass(frozen=True)
class Scalar:
    kind: NumberKind
    parts: tuple[Expr, ...]
    """The value, or its real and imaginary parts."""
    general: Scalar | None = field(default=None, compare=False)
    """In a case of a `Mixed`: this number converted to the type that the cases promote to.

    All cases name the same expression, so code that converts them anyway needs no branch.
    """

    @property
    def expr(self) -> Expr:
        return self.parts[0]

    @property
    def dtype(self) -> str:
        return self.kind.dtype


Ranks: TypeAlias = tuple[int | None, ...]
"""For each axis, a number that is larger where the stride is smaller; None if there is none."""


@dataclass(frozen=True)
class Array:
    """A view of `base`, kept as a map of indices so that analyses see through it."""

    base: ArrayVar
    dtype: str
    shape: tuple[Expr, ...]
    origin: tuple[Expr, ...]
    """The indices in `base` of the first element."""
    axes: tuple[tuple[int | None, Expr], ...]
    """For each axis, the axis of `base` that it moves along, if any, and the step."""
    writeable: bool = True

    @property
    def ranks(self) -> Ranks:
        return tuple(
            None if extent == make.ONE else axis
            for (axis, _), extent in zip(self.axes, self.shape, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Lazy:
    """The result of an elementwise operation, not yet stored anywhere."""

    dtype: str
    shape: tuple[Expr, ...]
    ranks: Ranks
    formula: Callable[..., Scalar]
    """Gives an element from those of the operands or, if there are none, from its indices."""
    operands: list[Array | Lazy | Scalar] = field(default_factory=list)
    """An entry may be replaced by another with the same elements."""
    name: str | None = None
    """Formulas of one name and dtype are the same. "astype" only converts."""


@dataclass(frozen=True, eq=False)
class Static:
    """A Python object that is known now. `register` says how a later call finds it again."""

    obj: Any
    register: int | None = None

    @property
    def identity(self) -> Hashable:
        return self.obj if type(self.obj) is str else (id(self.obj), self.register)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


NONE = Static(None)


@dataclass(frozen=True)
class Outside:
    """The site of a list that was made outside compiled code."""

    register: int
    is_row: bool = False


@dataclass(frozen=True)
class Items:
    """A tuple, a named tuple, or a list whose items are known and never change."""

    items: tuple[Value, ...]
    cls: Static = field(default=Static(tuple))
    site: Hashable = None
    """Where a list was made."""

    @property
    def is_list(self) -> bool:
        return self.cls.obj is list


@dataclass(frozen=True)
class List:
    """A list of numbers in memory, laid out as `ListKind` describes."""

    kinds: tuple[NumberKind, ...]
    items: tuple[Array, ...]
    site: Hashable
    used: Expr | None = None
    """If the list can grow: the variable that holds its length. Its arrays are then mutable."""
    width: int | None = None
    """If its rows are tuples: their length."""


@dataclass(frozen=True)
class Range:
    items: tuple[Value, ...]
    """Start, stop and step."""
    unordered: bool = False
    level: Level | None = None


@dataclass(frozen=True)
class Slice:
    items: tuple[Value, ...]
    """Start, stop and step."""


@dataclass(frozen=True)
class Closure:
    """A function defined in compiled code."""

    items: tuple[Value, ...]
    """The defaults, in the order written."""
    node: ast.FunctionDef | ast.Lambda
    parent: Frame


@dataclass(frozen=True)
class Method:
    items: tuple[Value, ...]
    """The function, then the first arguments."""


@dataclass(frozen=True)
class Keywords:
    """What a `**` parameter receives."""

    items: tuple[Value, ...]
    names: tuple[str, ...]


@dataclass(frozen=True)
class Deferred:
    """A call that Python makes if the object is ever needed: a message, or an exception."""

    items: tuple[Value, ...]
    """The function, then the arguments."""
    keywords: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sampler:
    """A random generator that was made in compiled code."""

    items: tuple[Value, ...]
    """What `machine_code.create` gives."""
    cls: type


@dataclass(frozen=True, eq=False)
class Stream:
    """An iterator whose items can be had by position: `zip`, `enumerate`, `reversed`."""

    length: Expr
    item: Callable[[Expr], Value]
    unrolled: int | None = None
    """If the positions must be constants: the most items that there can be."""
    after: Callable[[], None] | None = None
    """Emits what must be checked after each iteration."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Flat(Stream):
    """`array.flat`, which can also be indexed."""

    array: Array


@dataclass(frozen=True, eq=False)
class Generator:
    node: ast.GeneratorExp | ast.ListComp
    parent: Frame
    source: Value
    """What its first `for` runs over."""
    key: int
    """Of its frame, which all its iterations share."""


@dataclass(frozen=True)
class Product:
    """An iterator over every combination of the items of some sequences."""

    sources: tuple[Value, ...]
    pack: Callable[[Items], Value] = field(default=lambda items: items, compare=False)


@dataclass(frozen=True)
class Mixed:
    """Exactly one case's condition holds."""

    cases: tuple[tuple[Expr, Value], ...]


@dataclass(frozen=True)
class Unbound:
    pass


@dataclass(frozen=True)
class Refused:
    """A value that could not be followed. That only matters if it is used."""

    error: CompileError = field(compare=False)


UNBOUND = Unbound()

Compound: TypeAlias = (
    Items | List | Range | Slice | Closure | Method | Keywords | Deferred | Sampler
)
Arraylike: TypeAlias = Array | Lazy
Value: TypeAlias = (
    Scalar
    | Array
    | Lazy
    | Static
    | Compound
    | Stream
    | Generator
    | Product
    | Mixed
    | Unbound
    | Refused
)


def integer(expr: Expr | int) -> Scalar:
    return Scalar(PY_INT, (make.const(expr) if isinstance(expr, int) else expr,))


def boolean(expr: Expr | bool) -> Scalar:
    return Scalar(PY_BOOL, (make.const(expr, BOOL) if isinstance(expr, bool) else expr,))


def real(expr: Expr) -> Scalar:
    return Scalar(PY_FLOAT, (expr,))


def numpy_scalar(dtype: str, *parts: Expr) -> Scalar:
    return Scalar(NumberKind(dtype, False), parts)


def integers(exprs: Sequence[Expr]) -> Items:
    return Items(tuple(map(integer, exprs)))


def constant(obj: Any) -> Value:
    """The value for an object that will never change."""
    if type(obj) is tuple:
        return Items(tuple(map(constant, obj)))
    kind = NUMBER_KINDS.get(type(obj))
    if kind is None or (kind == PY_INT and not INDEX.lowest <= obj <= INDEX.highest):
        return Static(obj)
    number = obj if kind.python else obj.item()
    parts = (number.real, number.imag) if is_complex(kind.dtype) else (number,)
    return Scalar(kind, tuple(make.const(part, part_type(kind)) for part in parts))


_CLASSES = {kind: cls for cls, kind in reversed(NUMBER_KINDS.items())}


def class_of_number(kind: NumberKind) -> type:
    return _CLASSES[kind]


def known_number(value: Value) -> Any:
    """The Python or NumPy number, if it is a constant; else None."""
    if isinstance(value, Static) and type(value.obj) is int:
        return value.obj
    if not isinstance(value, Scalar):
        return None
    parts = [part.value for part in value.parts if isinstance(part, Const)]
    if len(parts) < len(value.parts):
        return None
    return _CLASSES[value.kind](complex(*parts) if len(parts) == 2 else parts[0])


def cases_of(value: Value) -> tuple[tuple[Expr, Value], ...]:
    return value.cases if isinstance(value, Mixed) else ((make.TRUE, value),)


def is_number(value: Value) -> bool:
    """Whether it is one on every path."""
    return all(isinstance(case, Scalar) for _, case in cases_of(value))


def with_items(value: Compound, items: Sequence[Value]) -> Value:
    return replace(value, items=tuple(items))  # type: ignore[arg-type]


def sources_of(value: Value) -> list[Source]:
    """The IR that a stored value refers to."""
    match value:
        case Scalar():
            return [*value.parts, *(value.general.parts if value.general else ())]
        case Array():
            return [value.base, *value.shape, *value.origin, *(step for _, step in value.axes)]
        case Mixed():
            return [part for guard, case in value.cases for part in (guard, *sources_of(case))]
    if isinstance(value, Compound):
        own = [value.used] if isinstance(value, List) and value.used else []
        return [*own, *(part for item in value.items for part in sources_of(item))]
    return []


def class_of(value: Value) -> type | None:
    """The class that the value has in Python, where that is simple to say."""
    match value:
        case Scalar():
            return _CLASSES[value.kind]
        case Static():
            return type(value.obj)
        case Items():
            return value.cls.obj  # type: ignore[no-any-return]
        case Sampler():
            return value.cls
    classes = {Array: np.ndarray, Lazy: np.ndarray, List: list, Range: range, Slice: slice}
    return classes.get(type(value))


_DESCRIPTIONS = {
    Closure: "a function defined in compiled code",
    Method: "a method",
    Keywords: "a ** parameter",
    Deferred: "a computed string",
    Stream: "an iterator",
    Flat: "an iterator",
    Generator: "a generator",
    Product: "an iterator",
    Mixed: "a value whose type depends on the path",
}


def describe(value: Value) -> str:
    cls = class_of(value)
    return f"'{cls.__name__}'" if cls else _DESCRIPTIONS.get(type(value), "this value")
