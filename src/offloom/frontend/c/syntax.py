"""The syntax tree of C and C++, after macros, overloads and templates have been resolved.

It leaves out what follows from types: an array in a place of a value is its address, and an
lvalue there is loaded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal as OneOf
from typing import NamedTuple, TypeAlias

from offloom.frontend.c.directives import Clause, Directive, Item
from offloom.frontend.c.sources import Location, Source, Written

# --- Types and declarations ---

TypeKind: TypeAlias = OneOf[
    "void", "integer", "float", "pointer", "reference", "array", "record", "function", "other"
]


@dataclass(eq=False)
class Type:
    kind: TypeKind
    size: int
    """In bytes; 0 if only a run knows it, or nothing does."""
    spelling: str
    is_const: bool = False
    is_signed: bool = True
    is_restrict: bool = False
    element: Type | None = None
    """Of an array, or what is pointed at."""
    record: Record | None = None
    length: Expr | None = None
    """Of an array, where its declaration was seen."""

    def __repr__(self) -> str:
        return self.spelling

    @property
    def target(self) -> Type:
        return self.element or VOID

    @property
    def is_aggregate(self) -> bool:
        return self.kind in ("array", "record")

    @property
    def is_constant(self) -> bool:
        return self.is_const or (self.kind == "array" and self.target.is_constant)

    @property
    def is_bool(self) -> bool:
        return (
            self.spelling.endswith(("_Bool", "bool")) and self.kind == "integer" and self.size == 1
        )

    @property
    def is_address(self) -> bool:
        return self.kind in ("pointer", "array")


VOID = Type("void", 1, "void")
INTEGER = Type("integer", 8, "long")
ADDRESS = Type("pointer", 8, "void *", element=VOID)


class Field(NamedTuple):
    name: str
    offset: int
    type: Type
    access: OneOf["public", "protected", "private"] = "public"
    overlaps: bool = False
    """It shares bytes with others: a bit field, or a member of a union."""
    initial: Expr | None = None
    is_bit_field: bool = False


class Layout(NamedTuple):
    fields: tuple[Field, ...]
    bases: tuple[tuple[int, Type], ...]
    methods: dict[str, Function]
    """Those that run without being named: "~", "copy", "move", "=", "new" for the default
    constructor, and the other constructors and the virtual functions by their signatures."""


@dataclass(eq=False)
class Record:
    key: str
    library_name: str | None
    """Such as "vector", if the standard library defines it."""
    arguments: tuple[Type, ...]
    read_layout: Callable[[], Layout]

    @cached_property
    def layout(self) -> Layout:
        return self.read_layout()

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Those of its bases and of its nameless members too, with offsets from its own start."""
        nameless = [(f.offset, f.type) for f in self.layout.fields if not f.name]
        return {
            name: inner._replace(offset=start + inner.offset)
            for start, part in (*self.layout.bases, *nameless)
            for name, inner in (part.record.fields if part.record else {}).items()
        } | {own.name: own for own in self.layout.fields if own.name}

    def offset_of(self, base: Record) -> int | None:
        if base.key == self.key:
            return 0
        for start, type in self.layout.bases:
            if type.record and (inner := type.record.offset_of(base)) is not None:
                return start + inner
        return None

    @property
    def has_virtuals(self) -> bool:
        return any("/" in key and not key.startswith("new/") for key in self.layout.methods)

    def method(self, signature: str) -> Function | None:
        """Its own. A template's are spelt with its parameters, so a name and a count may do."""
        start = "/".join(signature.split("/")[:2]) + "/"
        alike = [function for key, function in self.layout.methods.items() if key.startswith(start)]
        return self.layout.methods.get(signature) or (alike[0] if len(alike) == 1 else None)

    def overrider(self, signature: str) -> Function | None:
        inherited = (t.record.overrider(signature) for _, t in self.layout.bases if t.record)
        return self.method(signature) or next(filter(None, inherited), None)


@dataclass(eq=False)
class Variable:
    name: str
    type: Type
    is_static: bool = False
    """It lasts as long as the program."""
    is_exported: bool = False
    is_defined: bool = True
    is_on_device: bool = False
    """It is `declare target`."""
    is_linked: bool = False
    """It is `declare target link`: functions on the device can use it while it is mapped."""
    is_thread_local: bool = False
    cleanup: str | None = None
    """The function that GNU's attribute of that name calls."""
    count: Expr | None = None
    """Of an array's elements, as it is written."""
    declared_size: int = 0
    """In bytes, of a parameter that is written as an array."""
    read_initial: Callable[[], Expr | None] = lambda: None

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def initial(self) -> Expr | None:
        return self.read_initial()


class Definition(NamedTuple):
    parameters: tuple[Variable, ...]
    initialisers: tuple[tuple[Field, Expr], ...]
    """Of a constructor. A base is a field without a name."""
    body: Compound
    globals: tuple[tuple[str, Variable], ...]
    """Those of its file that are declared before it, by the names that it can use."""
    is_cpp: bool


@dataclass(eq=False)
class Function:
    name: str
    origin: OneOf["user", "c", "c++", "system"]
    """The standard libraries, or another that is installed in the system."""
    parameter_types: tuple[Type, ...]
    result: Type
    owner: Type | None = None
    """The class, if it takes `this`."""
    role: OneOf["plain", "constructor", "copy", "move", "destructor"] = "plain"
    is_implicit: bool = False
    is_inherited: bool = False
    is_const: bool = False
    signature: str = ""
    """Such as "step/2/int, double", with "new" as the name of a constructor."""
    never_returns: bool = False
    read_definition: Callable[[], Definition | None] = lambda: None

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def definition(self) -> Definition | None:
        return self.read_definition()


# --- Expressions ---


@dataclass(eq=False)
class Expr:
    type: Type
    cursor: object = field(default=None, kw_only=True)
    """libclang's, with any parentheses. `Unit.extent` tells where it is."""


@dataclass(eq=False)
class Literal(Expr):
    value: int | float | None
    """None for a string."""
    name: str | None = None
    """The macro or the enumerator."""
    spelling: str = ""
    """Of a string, with its quotes."""


@dataclass(eq=False)
class Name(Expr):
    variable: Variable


@dataclass(eq=False)
class FunctionName(Expr):
    function: Function


@dataclass(eq=False)
class This(Expr):
    pass


@dataclass(eq=False)
class Member(Expr):
    base: Expr
    """The record, or a pointer to it."""
    field: Field


@dataclass(eq=False)
class Index(Expr):
    base: Expr
    index: Expr


@dataclass(eq=False)
class Unary(Expr):
    operator: str
    """As in C, but "x++" and "x--" are the postfix ones."""
    operand: Expr


@dataclass(eq=False)
class Binary(Expr):
    operator: str
    left: Expr
    right: Expr


@dataclass(eq=False)
class Assign(Expr):
    operator: str
    """Empty for plain `=`."""
    target: Expr
    value: Expr


@dataclass(eq=False)
class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(eq=False)
class Cast(Expr):
    operand: Expr
    is_reference: bool = False
    """Such as `reinterpret_cast<long &>(x)`, which is still an lvalue."""


@dataclass(eq=False)
class SizeOf(Expr):
    """Of a type whose size only a run knows."""

    operand: Type


@dataclass(eq=False)
class Call(Expr):
    """A call of a constructor has no receiver: it makes its result."""

    callee: Function | Expr
    arguments: tuple[Expr, ...]
    receiver: Expr | None = None
    is_virtual: bool = False


@dataclass(eq=False)
class New(Expr):
    count: Expr | None
    initial: Expr | None
    address: Expr | None = None


@dataclass(eq=False)
class Delete(Expr):
    operand: Expr


@dataclass(eq=False)
class InitList(Expr):
    parts: tuple[tuple[Field | None, Expr], ...]
    """In order; a part may name its field."""


@dataclass(eq=False)
class Lambda(Expr):
    function: Function
    copied: frozenset[str]
    """Its captures as they are written, such as "=", "a" and "&b"."""


@dataclass(eq=False)
class Throw(Expr):
    operands: tuple[Expr, ...]


@dataclass(eq=False)
class Statements(Expr):
    """GNU's `({ ... })`."""

    body: Compound


@dataclass(eq=False)
class Opaque(Expr):
    """What is not modelled. It may read and write all that its parts reach."""

    parts: tuple[Expr, ...] = ()


# --- Statements ---


class Gap(NamedTuple):
    """A place in the text where a statement can be inserted."""

    source: Source
    offset: int
    is_after: bool
    statement: int
    """Where the statement that it touches starts."""
    is_enclosable: bool
    """Whether that can be the body of a construct."""
    braces: tuple[int, int] | None = None
    """The statement's extent, if it is a body without braces."""


@dataclass(eq=False)
class Stmt:
    location: Location
    before: Gap | None = field(default=None, kw_only=True)
    after: Gap | None = field(default=None, kw_only=True)
    cursor: object = field(default=None, kw_only=True)


@dataclass(eq=False)
class Compound(Stmt):
    body: tuple[Stmt, ...]


@dataclass(eq=False)
class Declare(Stmt):
    variables: tuple[Variable, ...]


@dataclass(eq=False)
class Evaluate(Stmt):
    expression: Expr


@dataclass(eq=False)
class If(Stmt):
    condition: Expr
    then: Stmt
    otherwise: Stmt | None


@dataclass(eq=False)
class For(Stmt):
    """Any loop. What starts it comes before it, in a block of their own."""

    condition: Expr | None
    step: Expr | None
    body: Stmt
    tests_last: bool = False


@dataclass(eq=False)
class ForEach(Stmt):
    variable: Variable
    range: Expr
    body: Stmt


@dataclass(eq=False)
class Switch(Stmt):
    value: Expr
    body: Compound


@dataclass(eq=False)
class Label(Stmt):
    name: str
    """"case" and "default" too."""
    value: Expr | None = None


@dataclass(eq=False)
class Goto(Stmt):
    label: str
    """"break" and "continue" too. Empty if it is computed."""


@dataclass(eq=False)
class Return(Stmt):
    value: Expr | None


@dataclass(eq=False)
class Try(Stmt):
    body: Stmt
    handlers: tuple[Stmt, ...]


@dataclass(eq=False)
class Operand:
    clause: Clause
    item: Item
    first: Expr
    last: Expr
    """Both are the value, unless the item is a section."""


@dataclass(eq=False)
class Pragma(Stmt):
    directive: Directive
    written: Written | None
    """None if a macro made it."""
    operands: tuple[Operand, ...]
    body: Stmt | None

    def named(self, *names: str) -> list[Operand]:
        return [operand for operand in self.operands if operand.clause.name in names]


def walk(*roots: Expr | Stmt | None) -> Iterator[Expr | Stmt]:
    """Each node and all within it, with initial values and the bodies of lambdas."""
    pending: list[object] = list(reversed(roots))
    while pending:
        node = pending.pop()
        if isinstance(node, Expr | Stmt):
            yield node
            pending += reversed(vars(node).values())
            if isinstance(node, Declare):
                pending += (variable.initial for variable in node.variables)
            elif isinstance(node, Lambda) and node.function.definition:
                pending.append(node.function.definition.body)
        elif type(node) is tuple:
            pending += reversed(node)
        elif isinstance(node, Operand):
            pending += (node.last, node.first)
