"""C's values while a region is translated. A pointer is a piece of storage and an offset."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from offloom.frontend.c.syntax import Type, Variable
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Expr, Var
from offloom.ir.types import F32, F64, I64, SCALAR_TYPES, U64, ScalarType
from offloom.support.span import Span

INT = ScalarType.I32
POINTER = U64
"""As an element of memory. All other integers are stored as signed ones."""


class Unsupported(Exception):
    """The region cannot run on a device."""

    def __init__(self, span: Span, reason: str) -> None:
        super().__init__(span, reason)
        self.span, self.reason = span, reason


def number_type(type: Type) -> ScalarType | None:
    if type.kind == "integer":
        return SCALAR_TYPES.get(f"{'' if type.is_signed else 'u'}int{8 * type.size}")
    if type.kind == "float":
        name = type.spelling.replace("const ", "").replace("volatile ", "")
        return {"float": F32, "double": F64}.get(name)
    return None


def element_type(type: Type) -> ScalarType | None:
    if type.kind == "pointer":
        return POINTER
    number = number_type(type)
    return SCALAR_TYPES[f"int{number.bits}"] if number and number.is_integer else number


def parts_of(type: Type) -> Iterator[Type]:
    """The types of the numbers and pointers in it."""
    if type.kind == "array":
        yield from parts_of(type.target)
    elif type.record:
        for member in type.record.layout.fields:
            yield from parts_of(member.type)
    else:
        yield type


class Linear(NamedTuple):
    """A sum of indices, each times a constant."""

    terms: tuple[tuple[Expr, int], ...] = ()
    constant: int = 0

    @classmethod
    def of(cls, term: Expr) -> Linear:
        value = make.integer_of(term)
        return cls(((term, 1),)) if value is None else cls((), I64.wrap(value))

    def plus(self, other: Linear | int, sign: int = 1) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.constant + sign * other)
        terms = dict(self.terms)
        for term, factor in other.terms:
            terms[term] = terms.get(term, 0) + sign * factor
        kept = tuple(item for item in terms.items() if item[1])
        return Linear(kept, self.constant + sign * other.constant)

    def times(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear().plus(self, other)
        product = self.times(other.constant).plus(Linear(other.terms), self.constant)
        for first, factor in self.terms:
            for second, weight in other.terms:
                product = product.plus(Linear.of(make.mul(first, second)), factor * weight)
        return product

    def divided(self, unit: int) -> Linear | None:
        """None unless it is sure to be a multiple."""
        if self.constant % unit or any(factor % unit for _, factor in self.terms):
            return None
        return Linear(tuple((t, factor // unit) for t, factor in self.terms), self.constant // unit)

    @property
    def expr(self) -> Expr:
        total = make.ZERO
        for term, factor in self.terms:
            total = make.add(total, make.mul(term, make.const(factor)))
        return make.add(total, make.const(self.constant))


class Window(NamedTuple):
    """A block of memory as an array of one type."""

    array: ArrayVar
    origin: Expr
    """The element that a pointer without an offset is at."""
    extent: Expr
    shift: Expr = make.ZERO
    """Where in the array the block starts."""


@dataclass(eq=False)
class Root:
    """Memory of the host's that can be found before the region starts."""

    variable: Variable
    path: tuple[int, ...]
    """From the variable's address: each is an offset at which a pointer is read and followed."""
    name: str
    address: Var
    windows: dict[ScalarType, Window] = field(default_factory=dict)
    is_deep: bool = False
    """It, and all that it leads to, may be reached through pointers that the region reads."""


@dataclass(eq=False)
class Local:
    """A variable of the region's own that needs memory. It has an array for each of its types."""

    name: str
    windows: dict[ScalarType, Window]
    depth: int


class Heap(NamedTuple):
    """Where a pointer leads that only the run knows."""

    address: Expr
    block: Expr


class Pointer(NamedTuple):
    base: Root | Local | Heap
    offset: Linear = Linear()
    """In bytes."""

    def plus(self, offset: Linear | int) -> Pointer:
        return Pointer(self.base, self.offset.plus(offset))


NULL = Pointer(Heap(make.const(0, I64), make.ZERO))
Value: TypeAlias = Expr | Pointer
"""That of a struct is its address."""


@dataclass(eq=False)
class Register:
    """A scalar variable. A pointer is an offset from one `base`, or else an address and a block."""

    key: object
    parts: tuple[Var, ...]
    depth: int
    forks: int
    """How many teams are around its declaration."""
    unit: int = 1
    base: Root | Local | None = None


class Fixed(NamedTuple):
    """A scalar that nothing changes."""

    value: Value
    variable: Variable


Place: TypeAlias = Pointer | Register | Fixed
