"""The pieces of memory that a program has, and pointers into them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from offloom.frontend.c.sources import Location
from offloom.frontend.c.syntax import INTEGER, Function, Type, Variable
from offloom.ir import make
from offloom.ir.nodes import Expr, Var
from offloom.mapping.numbers import Numbers

Kind: TypeAlias = Literal["variable", "heap", "outside", "choice", "unmapped", "null"]
""""outside" is what a pointer of unknown origin points at, counted from that pointer. A "choice"
stands for one of several others. "unmapped" memory needs no mapping: code, text, device memory."""

ELSEWHERE = "elsewhere"
"""The origin of what code outside the given files may have made or seen."""


class Closure(NamedTuple):
    function: Function
    captures: dict[Variable, Pointer]
    this: Pointer | None


@dataclass(eq=False)
class Storage:
    name: str
    kind: Kind
    location: Location | None = None
    extent: Expr | None = None
    """In bytes."""
    born: int = 0
    variable: Variable | None = None
    element: Type | None = None
    """Of outside storage."""
    closure: Closure | None = None

    options: set[Storage] = field(default_factory=set)
    """What a choice may be. None of them is a choice."""
    decided: tuple[Expr, Pointer, Pointer] | None = None
    """A choice's condition, and what it is if that holds and if not."""
    leader: tuple[Storage, dict[Storage, Storage]] | None = None
    """Another choice that settles this one, and what each of its options leads to."""
    followers: dict[Hashable, Storage] = field(default_factory=dict)
    origins: set[Hashable] = field(default_factory=set)
    """Outside storage may overlap the storage in this set, and any that shares a member."""
    holds: set[Storage] = field(default_factory=set)
    """All that pointers in it have ever pointed at."""
    indices: tuple[Var, ...] = ()
    """If it stands for many rows: the indices of the loops that made them, outermost first."""
    depth: int = 0
    """How many pointers of unknown origin lead to it."""

    is_argument: bool = False
    """Unknown callers pass it. It is taken to be the same as any other such, or apart from it."""
    is_captured: bool = False
    """A lambda's copy, which the compiler takes to the device along with the lambda."""
    is_nullable: bool = False
    is_offloaded: bool = False
    is_changed_by_kernel: bool = False
    is_shared: bool = False
    """Another thread uses it, at unknown times."""
    is_open: bool = False
    """Code that is not seen may have mapped it."""
    pinned: tuple[str, Location] | None = None
    """Why its mappings must stay as they are written."""
    stated: tuple[Expr, Expr] | None = None
    """The section that a directive maps of it, which stands in for an extent that is not known."""

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @property
    def concrete(self) -> set[Storage]:
        return self.options if self.kind == "choice" else {self}

    @property
    def is_mappable(self) -> bool:
        return any(s.kind not in ("unmapped", "null") for s in self.concrete)

    @property
    def is_always_present(self) -> bool:
        return self.variable is not None and self.variable.is_on_device


NOTHING = Storage("null", "null", extent=make.ZERO)
GARBAGE = Storage("null", "null", extent=make.ZERO)
"""What a pointer that was never set points at."""


class Pointer(NamedTuple):
    storage: Storage
    offset: Expr = make.ZERO
    rows: tuple[Expr, ...] = ()
    window: tuple[int, int] | None = None
    """The bytes of the member array that it cannot leave."""

    def plus(self, amount: Expr) -> Pointer:
        return Pointer(self.storage, make.add(self.offset, amount), self.rows, self.window)


NULL = Pointer(NOTHING)
Value: TypeAlias = Expr | Pointer | None
"""None for all that is not followed, such as floats. A record's value is its address."""


def reach(*roots: Storage) -> list[Storage]:
    """The storage, and all that can be got at from it. None of it is a choice."""
    found = dict.fromkeys(s for root in roots for s in ordered(root.concrete))
    pending = list(found)
    while pending:
        for held in ordered(pending.pop().holds):
            if held not in found:
                found[held] = None
                pending.append(held)
    return [storage for storage in found if storage.kind != "null"]


def is_set(numbers: Numbers, storage: Storage) -> Expr:
    """Whether a pointer to it is not null. Allocations are taken to succeed."""
    if storage.decided:
        condition, first, second = storage.decided
        return make.select(
            condition, is_set(numbers, first.storage), is_set(numbers, second.storage)
        )
    if storage.kind == "null":
        return make.FALSE
    if all(one.kind in ("variable", "heap") or one.closure for one in storage.concrete):
        return make.TRUE
    if storage.indices:
        return numbers.flag()
    return make.equal(numbers.apply((storage, "set"), storage.born, (), INTEGER), make.ONE)


def follower(numbers: Numbers, choice: Storage, targets: dict[Storage, Storage]) -> Storage:
    """What a pointer that is stored in a choice's options points at, such as `current->data`."""
    if len(set(targets.values())) == 1:
        return next(iter(targets.values()))
    if (key := frozenset(targets.items())) not in choice.followers:
        name = next(iter(targets.values())).name
        choice.followers[key] = Storage(name, "choice", choice.location, leader=(choice, targets))
    made = choice.followers[key]
    made.born, made.options = choice.born, set(targets.values())
    made.extent = common_extent(numbers, made.options)
    return made


def through(numbers: Numbers, choice: Storage, values: dict[Storage, Value]) -> Value:
    """One value for what each option holds, if there is one."""
    first = next(iter(values.values()))
    pointers = {one: value for one, value in values.items() if isinstance(value, Pointer)}
    if not isinstance(first, Pointer):
        numeric = [v for v in values.values() if v is not None and not isinstance(v, Pointer)]
        is_same = (
            first and len(numeric) == len(values) and all(numbers.same(v, first) for v in numeric)
        )
        return first if is_same else None

    def is_alike(other: Pointer) -> bool:
        pairs = zip((other.offset, *other.rows), (first.offset, *first.rows), strict=False)
        is_plain = other.storage.kind != "choice" and len(other.rows) == len(first.rows)
        return is_plain and all(numbers.same(*pair) for pair in pairs)

    if len(pointers) < len(values) or not all(map(is_alike, pointers.values())):
        return None
    targets = {one: pointer.storage for one, pointer in pointers.items()}
    return Pointer(follower(numbers, choice, targets), first.offset, first.rows)


def common_extent(numbers: Numbers, storages: Iterable[Storage]) -> Expr | None:
    extents = [storage.extent for storage in storages if storage.kind != "null"]
    first = extents[0] if extents else None
    is_common = first and all(e is not None and numbers.same(e, first) for e in extents)
    return first if is_common else None


def extent_at(numbers: Numbers, pointer: Pointer) -> Expr | None:
    """Of its storage, or of its own row: a row's extent is in terms of the loop that made it."""
    extent = pointer.storage.extent
    for index, row in zip(pointer.storage.indices[::-1], pointer.rows[::-1], strict=False):
        extent = extent and numbers.in_iteration(extent, index, row)
    return extent


def ordered(storages: set[Storage]) -> list[Storage]:
    return sorted(storages, key=lambda storage: (storage.born, storage.name))


def close_origins(storage: Storage) -> None:
    """What it may overlap may itself be other storage."""
    pending = list(storage.origins)
    while pending:
        origin = pending.pop()
        if isinstance(origin, Storage) and not all(
            ELSEWHERE in s.origins for s in (origin, storage)
        ):
            pending += origin.origins - storage.origins - {storage}
            storage.origins |= origin.origins - {storage}


def may_overlap(first: Storage, second: Storage) -> bool:
    """Of two that are different, and no choices."""
    types = (s.element for s in (first, second) if s.element and s.element.size > 1)
    if len({(t.kind, t.size) for t in types if t.kind in ("integer", "float", "pointer")}) > 1:
        return False
    return (
        first in second.origins or second in first.origins or bool(first.origins & second.origins)
    )
