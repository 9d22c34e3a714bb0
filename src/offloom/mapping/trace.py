"""What a program does with its memory: one tree for the whole of it, with every call inlined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from offloom.frontend.c.sources import Location
from offloom.frontend.c.syntax import Definition, Function, Gap, Operand, Pragma, Variable
from offloom.ir.nodes import Expr, Var
from offloom.mapping.numbers import Known
from offloom.mapping.storage import Pointer, Storage


@dataclass(eq=False)
class Frame:
    """One call of a function."""

    function: Function | None
    definition: Definition | None
    caller: Frame | None
    context: int
    """The same whenever the same chain of calls is gone through again."""
    this: Pointer | None = None
    places: dict[Variable, Pointer] = field(default_factory=dict)

    def chain(self) -> Iterator[Frame]:
        """Itself and its callers."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller


class Visible(NamedTuple):
    """The local variables in scope, innermost first."""

    variable: Variable
    place: Pointer
    rest: Visible | None


@dataclass(eq=False)
class Node:
    location: Location
    known: Known | None = field(default=None, kw_only=True, repr=False)
    parent: Node | None = field(default=None, init=False, repr=False)
    siblings: list[Node] = field(init=False, repr=False)
    position: int = field(default=0, init=False, repr=False)
    order: int = field(default=0, init=False, repr=False)
    """Its place in a walk over the whole tree."""
    last: int = field(default=0, init=False, repr=False)
    """That of the last node within it."""

    def bodies(self) -> tuple[list[Node], ...]:
        return ()

    def holds(self, other: Node) -> bool:
        return self.order <= other.order <= self.last

    def ancestors(self) -> Iterator[Node]:
        node = self.parent
        while node is not None:
            yield node
            node = node.parent


@dataclass(eq=False)
class Point(Node):
    """A moment at which a directive could run, and what has a name then."""

    gap: Gap | None
    frame: Frame
    visible: Visible | None
    time: int
    is_usable: bool = True


AccessMode: TypeAlias = Literal["read", "write", "may write", "link"]
"""A link is a pointer that a kernel loads and follows."""


@dataclass(eq=False)
class Access(Node):
    pointer: Pointer
    size: Expr | None
    """None for any part of the storage."""
    mode: AccessMode
    is_guess: bool = False
    """The code was not seen, and this is the worst that it could do."""
    target: Pointer | None = None
    """The pointer that is followed, or written."""
    is_literal: bool = False
    """What is written is a constant."""


@dataclass(eq=False)
class Birth(Node):
    """The storage is new, or may have moved."""

    storage: Storage
    is_defined: bool


@dataclass(eq=False)
class Death(Node):
    storage: Storage


@dataclass(eq=False)
class Bind(Node):
    """Each choice becomes one of its sources, all at once."""

    choices: dict[Storage, tuple[Storage, ...]]


@dataclass(eq=False)
class Branch(Node):
    condition: Expr
    then: list[Node]
    otherwise: list[Node]

    def bodies(self) -> tuple[list[Node], ...]:
        return self.then, self.otherwise


@dataclass(eq=False)
class Nest(Node):
    body: list[Node] = field(default_factory=list, kw_only=True)

    def bodies(self) -> tuple[list[Node], ...]:
        return (self.body,)


@dataclass(eq=False)
class Scope(Nest):
    """Jumps go to its end."""

    jumps: list[Jump] = field(default_factory=list, repr=False)
    is_last: bool = False
    """It is that of `main`, so what is still mapped does no harm."""


@dataclass(eq=False)
class Jump(Node):
    target: Scope | None
    """None ends the program."""


@dataclass(eq=False)
class Cycle(Nest):
    """Counts `index` from 0 up to `trips`, or goes on until a jump leaves it."""

    index: Var
    start: int
    """Symbols that are born from this time until `stop` differ between iterations."""
    stop: int = 0
    trips: Expr | None = None
    runs: bool = True


@dataclass(eq=False)
class Recursion(Cycle):
    """Any one activation of a function that calls itself."""


@dataclass(eq=False)
class Reentry(Node):
    recursion: Recursion


@dataclass(eq=False)
class Wait(Node):
    kernels: frozenset[Pragma] | None
    """None for all."""


MapKind: TypeAlias = Literal["to", "from", "tofrom", "alloc", "release", "delete"]


@dataclass(eq=False)
class Mapped:
    """One item of a clause."""

    kind: MapKind
    first: Pointer
    end: Expr
    operand: Operand | None = None
    """None if OpenMP maps it implicitly."""
    is_always: bool = False
    cell: Pointer | None = None
    """Where the pointer is stored through which it is named."""
    name: str = ""
    """The variable through which it is named."""
    is_bare: bool = False
    """The clause names the pointer itself, and so maps nothing of what it points at."""
    loops: tuple[Cycle, ...] = ()
    """It is mapped for each iteration of these, which do nothing else."""


class Device(NamedTuple):
    number: Expr
    condition: Expr


@dataclass(eq=False)
class Transfer(Node):
    phase: Literal["enter", "update", "exit"]
    pragma: Pragma
    items: list[Mapped]
    device: Device


@dataclass(eq=False)
class Kernel(Nest):
    pragma: Pragma
    launch: Point
    device: Device
    is_async: bool
    items: list[Mapped] = field(default_factory=list)
    copied: set[Storage] = field(default_factory=set)
    """Scalars that are `firstprivate` unless a clause maps them."""
    bases: list[tuple[Pointer, str]] = field(default_factory=list)
    """Pointers that must lie in mapped memory to be translated, with their names."""
    strays: dict[Storage, Location] = field(default_factory=dict)
    """Globals that functions use on the device, without `declare target`."""
    containers: dict[Storage, Location] = field(default_factory=dict)
    """Elements that it reaches through a `std::vector`."""


def walk(body: Iterable[Node]) -> Iterator[Node]:
    pending = list(body)[::-1]
    while pending:
        yield (node := pending.pop())
        for inner in reversed(node.bodies()):
            pending += reversed(inner)


def link(root: Node) -> list[Node]:
    """Tells each node where it stands. Returns them all, in order."""
    found = list(walk([root]))
    for order, node in enumerate(found):
        node.order = node.last = order
        for body in node.bodies():
            for position, child in enumerate(body):
                child.parent, child.siblings, child.position = node, body, position
    for node in reversed(found):
        if node.parent:
            node.parent.last = max(node.parent.last, node.last)
    return found
