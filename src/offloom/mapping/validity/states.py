"""What is known at a point of the program, and what the analysis finds.

Worlds are kept apart by what is mapped, by what each choice of storage is, and by the outcomes of
conditions that are tested again. Within one, the pieces that may be stale are a set.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from offloom.ir.nodes import Expr, Side
from offloom.mapping.moves import Move
from offloom.mapping.sections import Section
from offloom.mapping.storage import Storage
from offloom.mapping.trace import (
    Kernel,
    Node,
)
from offloom.mapping.uses import Use


class Origin(NamedTuple):
    """Where the only good copy of some data came to be on one side."""

    node: Node
    side: Side
    storage: Storage
    section: Section
    move: Move | None = None
    """The mapping that left it behind, if no write did."""

    def private_copy(self) -> Kernel | None:
        """The kernel, if it wrote to a scalar that is `firstprivate` by default."""
        node = self.node
        return (
            node
            if isinstance(node, Kernel) and self.storage in node.copied and not self.move
            else None
        )


class Piece(NamedTuple):
    storage: Storage
    state: str
    """"host" or "device": that copy is stale. "defined": it has values. "detached" and "attached":
    of the device's pointers there. "returning": a `nowait` kernel will copy it back."""
    section: Section
    origin: Origin | None = None
    is_real: bool = True
    """On some run of the program, some of it is so."""
    is_tight: bool = True
    is_skipped: bool = False
    """It would have been copied if a condition had held."""


class Entry(NamedTuple):
    storage: Storage
    section: Section
    references: int
    device: Expr
    move: Move
    node: Node


class World(NamedTuple):
    chosen: frozenset[tuple[Storage, Storage | None]] = frozenset()
    outcomes: frozenset[Expr] = frozenset()
    entries: frozenset[Entry] = frozenset()
    running: frozenset[Hashable] = frozenset()
    is_blurred: bool = False
    """What is mapped is no longer known for sure."""

    def settled(self, storage: Storage) -> Storage | None:
        if storage.leader:
            leader = self.settled(storage.leader[0])
            return storage.leader[1].get(leader) if leader else None
        return dict(self.chosen).get(storage) if storage.kind == "choice" else storage


State: TypeAlias = dict[World, frozenset[Piece]]


class Hit(NamedTuple):
    """A read that may see a stale copy."""

    node: Node
    side: Side
    use: Use
    piece: Piece
    is_mapped: bool
    is_certain: bool

    @property
    def origin(self) -> Origin:
        assert self.piece.origin
        return self.piece.origin

    def order(self) -> tuple[int, int, str]:
        return self.node.order, self.origin.node.order, repr((self.use.section, self.piece.section))


DoubtKind: TypeAlias = Literal[
    "unmapped", "detached", "untranslated", "overlap", "beyond", "leak", "unproved"
]


class Doubt(NamedTuple):
    node: Node
    kind: DoubtKind
    storage: Storage
    is_certain: bool = False
    use: Use | None = None
    move: Move | None = None
    reason: str = ""
    entered: Node | None = None


@dataclass
class Verdict:
    hits: dict[Hit, None] = field(default_factory=dict)
    doubts: dict[Doubt, None] = field(default_factory=dict)
    costs: dict[Hashable, float] = field(default_factory=dict)

    @property
    def is_proved(self) -> bool:
        return not (self.hits or self.doubts)

    @property
    def cost(self) -> float:
        return sum(self.costs.values())


def joined(*states: State) -> State:
    result: State = {}
    for state in states:
        for world, pieces in state.items():
            result[world] = result[world] | pieces if world in result else pieces
    return result
