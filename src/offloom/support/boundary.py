"""How Python objects cross into compiled code and back, described as plain data.

The front end writes a `Manifest`; the runtime follows it on every call. It can be stored and
checked against live objects without importing the compiler.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Literal, NamedTuple, TypeAlias

from offloom.support.schedule import Schedule
from offloom.support.span import Span

# --- Kinds: what compiled code assumes of an object. Equal kinds may share compiled code. ---


class NumberKind(NamedTuple):
    """Passes one value; a complex number passes two.

    Python's numbers have `python` set and the dtype bool, int64, float64 or complex128.
    """

    dtype: str
    python: bool


Layout: TypeAlias = Literal["dense", "rows", "strided", "overlapping"]


class ArrayKind(NamedTuple):
    """Passes `array.transpose(order)` as one IR array, with a last axis of 2 added if complex.

    `order` lists the axes from the largest stride to the smallest. So transposed, the array is
    C-contiguous ("dense"), has a last stride of one item ("rows"), has any strides ("strided"),
    or is writeable and may reach one element through several indices ("overlapping").
    """

    dtype: str
    order: tuple[int, ...]
    layout: Layout
    writeable: bool
    device: str | None = None
    """Where it stays between calls, if it is an `ol.Array` or another library's device array."""


class ListKind(NamedTuple):
    """A list of numbers, whose sorted, distinct kinds are `elements` (none if it is empty).

    Passes one dense 1-D array for each kind (2-D if complex), as long as the list, in which the
    items of that kind are set. With several kinds, a uint8 array follows that holds each item's
    position in `elements`.
    """

    elements: tuple[NumberKind, ...]
    rows: Literal["lists"] | int | None = None
    """A long list may hold lists of one length, or tuples of this length, which adds an axis."""


class SequenceKind(NamedTuple):
    """A tuple, a named tuple, or a list of other things than numbers. Items have steps."""

    cls: str
    length: int


class ConstantKind(NamedTuple):
    """None, a string, Ellipsis, a slice or range of constants, or a number that a step fixes."""

    text: str
    """The object's `repr`."""


class FunctionKind(NamedTuple):
    """A Python function, or a `jit` function, which stands for the function that it wraps."""

    digest: str
    """Of its code, nested code, signature, file name and line numbers."""


class KnownKind(NamedTuple):
    """A module, class, dtype, ufunc or built-in function, or a function of NumPy or offloom."""

    name: str


class ObjectKind(NamedTuple):
    """Any other object. Its attributes have steps."""

    cls: str


class MissingKind(NamedTuple):
    """The global, cell, attribute or item does not exist."""


Kind: TypeAlias = (
    NumberKind
    | ArrayKind
    | ListKind
    | SequenceKind
    | ConstantKind
    | FunctionKind
    | KnownKind
    | ObjectKind
    | MissingKind
)

Route: TypeAlias = Literal["function", "argument", "global", "cell", "attribute", "item", "type"]


class Step(NamedTuple):
    """One object that the function reaches. Its position in `Manifest.steps` is its register.

    | route     | the object                                                        |
    |-----------|-------------------------------------------------------------------|
    | function  | the compiled function itself                                      |
    | argument  | parameter number `key`, in the order of `co_varnames`, once bound |
    | global    | `key` in the globals, then the built-ins, of function `source`    |
    | cell      | the contents of closure cell number `key` of function `source`    |
    | attribute | `getattr(source, key)`                                            |
    | item      | `source[key]`                                                     |
    | type      | `type(source)`                                                    |
    """

    route: Route
    source: int
    key: str | int
    kind: Kind
    fixed: bool = False
    """The code depends on this number's value, so its kind is a `ConstantKind`."""


# --- Templates: how to build a Python object. They consume IR values from left to right. ---


class Constant(NamedTuple):
    value: object
    """Anything that pickles by value or as an importable name, like `ValueError` or `np.dot`."""


class Reached(NamedTuple):
    register: int


class Number(NamedTuple):
    """Consumes one value, or two if complex."""

    kind: NumberKind


class Array(NamedTuple):
    """Consumes one IR array of `ndim` axes (one more if complex) and shares its memory.

    If that is exactly an array that came in, or one built already, it is that same object.
    """

    dtype: str
    ndim: int
    writeable: bool = True
    resident: bool = False
    """In a "return" or "raise": if the memory is new, the object is an `ol.Array` on the device
    that the function ran on. (A view of an argument always lives where the argument does.) In a
    "call": the object is an `ol.Array` over the device's copy, which the code has made valid."""


class Tuple(NamedTuple):
    items: tuple[Template, ...]


class Apply(NamedTuple):
    """Calls `function`. The last `len(keywords)` arguments are passed by those names."""

    function: Template
    arguments: tuple[Template, ...]
    keywords: tuple[str, ...] = ()


class Choice(NamedTuple):
    """Consumes an index and then the values of all options, and builds only that option."""

    options: tuple[Template, ...]


Template: TypeAlias = Constant | Reached | Number | Array | Tuple | Apply | Choice


def with_values(template: Template, change: Callable[[Template], Template]) -> Template:
    """Calls `change` for each IR value in turn, with the part that consumes it."""
    match template:
        case Array() | Number():
            if isinstance(template, Number) and template.kind.dtype.startswith("complex"):
                change(template)
            return change(template)
        case Apply(function, arguments, keywords):
            first, *others = (with_values(part, change) for part in (function, *arguments))
            return Apply(first, tuple(others), keywords)
        case Tuple(parts) | Choice(parts):
            if isinstance(template, Choice):
                change(template)
            return type(template)(tuple(with_values(part, change) for part in parts))
    return template


class Outcome(NamedTuple):
    """One thing that compiled code can ask of Python.

    "return" returns the object. "raise" raises it as the user wrote it. "fail" raises it with the
    place added to its message. "call" builds it for its effects, and passes `results` back: the
    object itself if there is one result, else its items. An array result has its axes in their
    own order, and its layout is "dense" (copied if need be) or "strided".
    """

    action: Literal["return", "raise", "fail", "call"]
    template: Template
    span: Span
    results: tuple[NumberKind | ArrayKind, ...] = ()


class Manifest(NamedTuple):
    """The IR function's parameters are the values that `steps` pass, in order."""

    steps: tuple[Step, ...]
    outcomes: tuple[Outcome, ...]
    disjoint: tuple[tuple[int, int], ...]
    """Pairs of registers whose arrays must not overlap, as `np.may_share_memory` judges it."""
    written: tuple[int, ...] = ()
    """The registers whose arrays the code may write."""
    kernels: str = ""
    """The source of the module that its launches name, if there are any."""
    is_pinned: bool = False
    """It has guards even without speculation, for sizes that must be constants."""
    fixes_operators: bool = False
    """It is for small operators of one size, as of one polynomial degree."""
    protocol: str = ""
    """If ranks share the call: equal where programs have the same guards and messages."""


class Options(NamedTuple):
    exact: bool = False
    fma: bool = False
    schedule: Schedule = Schedule()
    shared: bool = False
    """It is one device's share of a call."""
    standalone: bool = False
    """It will run without Python."""


class Speculation(IntEnum):
    """What code may assume of the arguments that it is compiled for, behind guards."""

    NONE = 0
    RELATIONS = 1
    """That shapes agree, and that indices are in range."""
    EXTENTS = 2
    """Also that short rows keep their length."""


BRANCHES_IN_LANES = "/* It has calls or branches in vector loops. */"
"""In generated C, asks for the compiler's flags that such loops need."""
LARGEST_EXTENT = 2**56
"""No axis is longer, so that sums of a few extents cannot overflow."""
