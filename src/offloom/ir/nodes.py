"""The whole IR: six expressions, two ways to make an array, and the statements.

Expressions are pure, cannot fail and may be evaluated eagerly (`select` too), so all checks are
statements. Statements carry the source span. A variable is visible from its `Let` to the end of
the enclosing body. `operations.py` defines the operators.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from offloom.ir.types import INDEX, ArrayType, ScalarType
from offloom.support.span import Span

next_serial = itertools.count().__next__

# --- Expressions ---


@dataclass(frozen=True, eq=False, slots=True)
class Const:
    value: bool | int | float
    type: ScalarType

    def __eq__(self, other: object) -> bool:
        # By text, because -0.0 is not 0.0 and a NaN is itself.
        return (
            isinstance(other, Const)
            and self.type is other.type
            and repr(self.value) == repr(other.value)
        )

    def __hash__(self) -> int:
        return hash(self.value) if self.value == self.value else 0


@dataclass(frozen=True, eq=False, slots=True)
class Var:
    """A scalar variable. Variables are equal only to themselves; later ones have larger serials."""

    name: str
    type: ScalarType
    mutable: bool = False
    serial: int = field(default_factory=next_serial)


@dataclass(frozen=True, eq=False, slots=True)
class ArrayVar:
    """A reference to an array. If `mutable`, it can be pointed at another array."""

    name: str
    type: ArrayType
    mutable: bool = False
    serial: int = field(default_factory=next_serial)


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    args: tuple[Expr, ...]
    type: ScalarType
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash((self.name, self.args, self.type)))

    def __hash__(self) -> int:
        return self._hash


@dataclass(frozen=True, slots=True)
class Load:
    """The element at the sum of index times stride.

    Each index is within its axis, except that once loops are flattened, an index into a dense
    array may run on into the following rows.
    """

    array: ArrayVar
    indices: tuple[Expr, ...]

    @property
    def type(self) -> ScalarType:
        return self.array.type.element


@dataclass(frozen=True, slots=True)
class Extent:
    array: ArrayVar
    axis: int
    type = INDEX


@dataclass(frozen=True, slots=True)
class Stride:
    array: ArrayVar
    axis: int
    type = INDEX


Expr: TypeAlias = Const | Var | Op | Load | Extent | Stride
Variable: TypeAlias = Var | ArrayVar

# --- Arrays. These stand only on the right of `Let` and `Assign`, as may an `ArrayVar`. ---


@dataclass(frozen=True, slots=True)
class Alloc:
    """New dense memory. If there is too little, the function ends with outcome `failure`."""

    shape: tuple[Expr, ...]
    zeroed: bool
    failure: int
    home: Literal["host", "both", "device", "numbers", "partials"] = "host"
    """The sides that use it. The last two hold the compiler's own scalars and partial results, on
    both sides and on the device alone."""


@dataclass(frozen=True, slots=True)
class View:
    """The memory of `base` seen anew, starting at its element `origin`."""

    base: ArrayVar
    origin: tuple[Expr, ...]
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]


Source: TypeAlias = Expr | ArrayVar | Alloc | View
Operand: TypeAlias = Expr | ArrayVar

# --- Statements ---


@dataclass(frozen=True, eq=False, slots=True)
class Let:
    """Introduces a variable. A mutable one may start without a value: zero, or an empty array."""

    variable: Variable
    value: Source | None
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Assign:
    variable: Variable
    value: Source
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Store:
    array: ArrayVar
    indices: tuple[Expr, ...]
    value: Expr
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class If:
    condition: Expr
    then: Body
    otherwise: Body
    span: Span


Level: TypeAlias = Literal["outer", "inner"]


class Reduction(NamedTuple):
    """Inside the loop, `target` is only ever updated with `operator`."""

    target: Variable
    operator: str


@dataclass(frozen=True, eq=False, slots=True)
class Loop:
    """Counts `index` from `start` up to `stop` in ones. The bounds are evaluated once."""

    index: Var
    start: Expr
    stop: Expr
    body: Body
    span: Span
    unordered: bool = False
    """The user's word that the iterations may run in any order."""
    parallel: bool = False
    """Proven: apart from `reductions`, no iteration depends on another."""
    reductions: tuple[Reduction, ...] = ()
    vector: bool = False
    """Chosen: the iterations run in SIMD lanes or, in a kernel, in the lanes of a group."""
    rare: bool = False
    """The few iterations at the ends of another loop, which are not worth optimising."""
    fallback: bool = False
    """It runs only where a twin without checks may not, as when an index is wrong or negative."""
    scans: tuple[Reduction, ...] = ()
    """Proven: only these running totals order the iterations. See `analysis/scans.py`."""
    streams: tuple[ArrayVar, ...] = ()
    """Chosen last: it only fills a run of each, which may bypass the caches."""
    ends: Literal["overlapping", "masked"] | None = None
    """Chosen last: it runs in whole, aligned vectors, and these are the first and the last."""
    leads: tuple[Load, ...] = ()
    """Chosen last: each vector asks for the memory some way after these."""
    declared: bool = False
    """`parallel` and `reductions` are the user's word, which no analysis is to question."""
    apart: tuple[ArrayVar, ...] = ()
    """Tested just before it: no two iterations use the same element of any of these."""
    tasks: bool = False
    """Its iterations are calls of a recursive function, whose work no model can tell."""
    level: Level | None = None
    """The user's word that the iterations are an explicit kernel's groups, or a group's lanes."""
    width: int = 0
    """Chosen last: all iterations run at once, in vectors of so many lanes. See `lanes.py`."""


@dataclass(frozen=True, eq=False, slots=True)
class Repeat:
    """Runs its body until something leaves it."""

    body: Body
    span: Span


class Recursion(NamedTuple):
    parameters: tuple[Variable, ...]
    results: tuple[Variable, ...]
    """Both are mutable, and are read as soon as they have been passed."""
    limit: Expr
    outcome: int
    """For more calls than `limit` at a time."""


@dataclass(frozen=True, eq=False, slots=True)
class Block:
    label: int
    body: Body
    span: Span
    appends: bool = False
    """It is all that adds an item to a list, in a loop whose iterations may run in any order."""
    recursion: Recursion | None = None
    """It is a recursive function, which the first pass turns into loops."""


@dataclass(frozen=True, eq=False, slots=True)
class Reenter:
    """Runs the enclosing block that has this label, with new variables for those that it makes."""

    label: int
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Leave:
    """Goes on after the enclosing block that has this label."""

    label: int
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Check:
    """Unless `condition` holds, ends the function with an outcome and its values."""

    condition: Expr
    outcome: int
    values: tuple[Operand, ...]
    span: Span
    deferrable: bool = False
    """Nothing later relies on the condition, so the failure may be reported late."""


@dataclass(frozen=True, eq=False, slots=True)
class Return:
    """Ends the function with an outcome and its values."""

    outcome: int
    values: tuple[Operand, ...]
    span: Span
    error: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Call:
    """Code that the IR does not model, known by its effects. It introduces `results`.

    It reads all arrays among `values`. If it fails, the function ends.
    """

    outcome: int
    values: tuple[Operand, ...]
    results: tuple[Variable, ...]
    writes: tuple[ArrayVar, ...]
    label: str
    """Empty for a call that passes data between ranks."""
    span: Span
    effect: Literal["pure", "view", "output", "device"] = "pure"
    """"view": array results may share memory with `values`. "output": users see it happen.
    "device": it works on the device's copies of the arrays."""
    native: Literal["call", "load", "store", "give", "keep", "take"] | None = None
    """Does what the outcome does, without Python. The first value is an address: of a C
    function that takes the others (an array as a pointer), of the result, or for the second value.

    A part of a launch can "give" the second value, an array, to the code after the launch, by
    noting it in the first, from where that code can "take" the result. "keep" notes
    it for the same code, with a reference of its own."""
    kernel: Function | None = None
    """What it runs instead of an outcome: a parallel loop, kept from the passes for plain ones."""


# --- Statements that only lowering makes ---


@dataclass(frozen=True, eq=False, slots=True)
class Launch:
    """Runs `body` for each `index` below `count` on threads. It assigns no outer variable."""

    index: Var
    count: Expr
    body: Body
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Release:
    """Drops a reference. Memory is freed with its last one."""

    array: ArrayVar
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Poll:
    """Accounts for `work` simple steps, and now and then lets the host interrupt."""

    work: Expr
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Prefetch:
    """Says that an element will soon be used. It need not exist."""

    place: Load
    span: Span


# --- Devices: the host's statements ---

Side: TypeAlias = Literal["host", "device"]
Section: TypeAlias = tuple[tuple[Expr, Expr], ...]
"""For each axis, the first and the last index. What lies outside the array is ignored."""


@dataclass(frozen=True, eq=False, slots=True)
class Use:
    """Gets a section ready for the code that follows on one side. It moves only what is stale."""

    array: ArrayVar
    section: Section
    side: Side
    mode: Literal["read", "update", "overwrite"]
    span: Span


@dataclass(frozen=True, eq=False)
class Kernel:
    """What each lane of each group runs. It sees nothing but its parameters."""

    parameters: tuple[Variable, ...]
    body: Body
    span: Span
    most_lanes: int
    in_step: bool
    """A group runs the body as one, and shares out only the loops that are marked `vector`."""
    unaliased: frozenset[ArrayVar]
    """Parameters whose elements no other parameter writes, or uses while this one writes them."""
    modest: frozenset[Var]
    """Positions in the grid: they and their parts are hardly larger than the largest size."""


@dataclass(frozen=True, eq=False, slots=True)
class Enqueue:
    """Starts a kernel. The device runs them in order, and may report a failure later."""

    kernel: Kernel
    arguments: tuple[Operand, ...]
    groups: Expr
    lanes: Expr
    rows: Expr
    sizes: tuple[Expr, ...]
    """If one of these is large, the kernel's offsets need 64 bits."""
    span: Span


# --- Devices: a kernel's statements ---


@dataclass(frozen=True, eq=False, slots=True)
class Atomic:
    """Updates an element with a reduction's operator, or "exchange"s it, in one step."""

    operator: str
    array: ArrayVar
    indices: tuple[Expr, ...]
    value: Expr
    span: Span
    variable: Var | None = None
    """Introduced as the element was."""
    fenced: bool = False
    """In a kernel: no other access moves across it."""


@dataclass(frozen=True, eq=False, slots=True)
class Swap:
    """Introduces `variable`, an element as it was, and stores `value` if it had the bits expected.

    It is one step, and no other access moves across it.
    """

    variable: Var
    array: ArrayVar
    indices: tuple[Expr, ...]
    expected: Expr
    value: Expr
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Barrier:
    """Waits for all lanes of the group, and for their writes."""

    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Shuffle:
    """Introduces `variable`: the `value` that lane `source` of this warp has. All take part."""

    variable: Var
    value: Expr
    source: Expr
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Fail:
    """Records an outcome and its values for the host, unless one is there already, and goes on."""

    outcome: int
    values: tuple[Operand, ...]
    span: Span


Stmt: TypeAlias = (
    Let
    | Assign
    | Store
    | If
    | Loop
    | Repeat
    | Block
    | Leave
    | Reenter
    | Check
    | Return
    | Call
    | Launch
    | Release
    | Poll
    | Prefetch
    | Use
    | Enqueue
    | Atomic
    | Swap
    | Barrier
    | Shuffle
    | Fail
)
Body: TypeAlias = tuple[Stmt, ...]

DECLINED = -1
"""The outcome of a function whose guard does not hold."""
AGAIN = -4
"""The outcome of one that has had Python move its arguments, and is to be started anew."""
LARGEST_MODEST = 2**29
"""The largest size for which a kernel's offsets have 32 bits. A sum of three still fits."""


class Split(NamedTuple):
    """Of a parameter that is one rank's block of an array. A view of it stands for the whole."""

    rows: Expr
    register: int


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    parameters: tuple[Variable, ...]
    body: Body
    guards: tuple[Expr, ...] = ()
    """What the body assumes of the parameters. They are tested first, in order."""
    overlaps: frozenset[frozenset[ArrayVar]] = frozenset()
    """Pairs of parameters that may share memory. One alone may overlap itself."""
    resident: frozenset[ArrayVar] = frozenset()
    """The parameters that stay on a device between calls."""
    out_of_memory: int = 0
    """The outcome for when memory that the compiler itself asks for is not to be had."""
    blocks: Mapping[ArrayVar, Split] = field(default_factory=dict)
