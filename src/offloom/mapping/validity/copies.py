"""What reads, writes, directives and kernels do to the two copies, by OpenMP's rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from offloom.ir import make
from offloom.ir.nodes import Expr, Side
from offloom.mapping.moves import Move
from offloom.mapping.sections import Section, whole
from offloom.mapping.storage import Storage
from offloom.mapping.trace import (
    Kernel,
    Node,
)
from offloom.mapping.uses import Use
from offloom.mapping.validity.states import (
    Doubt,
    DoubtKind,
    Entry,
    Hit,
    Origin,
    Piece,
    State,
    World,
)

if TYPE_CHECKING:
    from offloom.mapping.validity.simulation import Simulation

_MOST_PIECES = 300
_MANY = 4
"""A count of references that stays as it is."""
_COPY_COST, _ALLOCATION_COST = 16, 4
"""In bytes. They only settle ties: the aim is the fewest bytes."""


def opposite(side: Side) -> Side:
    return "host" if side == "device" else "device"


class Copies:
    """One world and its pieces, as one node changes them."""

    def __init__(self, run: Simulation, node: Node, world: World, pieces: frozenset[Piece]) -> None:
        self.run, self.node, self.sections = run, node, run.sections
        self.world, self.pieces, self.entries = world, set(pieces), set(world.entries)

    def result(self) -> State:
        if len(self.pieces) > _MOST_PIECES:
            wide = (p._replace(section=whole(p.storage), is_tight=False) for p in self.pieces)
            self.pieces = set(wide)
        return {self.world._replace(entries=frozenset(self.entries)): frozenset(self.pieces)}

    def actual(self, storage: Storage) -> Storage | None:
        found = self.world.settled(storage)
        return found if found and self.run.family.has(found) else None

    def doubt(
        self, kind: DoubtKind, storage: Storage, is_certain: bool = False, **details: Any
    ) -> None:
        is_certain = is_certain and not self.world.is_blurred
        self.run.verdict.doubts[Doubt(self.node, kind, storage, is_certain, **details)] = None

    def blur(self, storage: Storage, reason: str) -> None:
        self.doubt("unproved", storage, reason=reason)
        self.world = self.world._replace(is_blurred=True)

    # --- Pieces ---

    def among(self, storage: Storage, state: str, section: Section) -> list[Piece]:
        own = (p for p in self.pieces if p.storage is storage and p.state == state)
        return [piece for piece in own if not self.sections.are_apart(piece.section, section)]

    def cut(self, storage: Storage, state: str, section: Section) -> None:
        for piece in self.among(storage, state, section):
            parts, is_exact = self.sections.minus(piece.section, section)
            self.pieces.remove(piece)
            is_real = piece.is_real and is_exact and piece.is_tight
            self.pieces.update(piece._replace(section=part, is_real=is_real) for part in parts)

    def add(self, piece: Piece) -> None:
        for other in self.among(piece.storage, piece.state, piece.section):
            is_alike = other._replace(section=piece.section) == piece
            if is_alike and (union := self.sections.join(other.section, piece.section)):
                self.pieces.remove(other)
                piece = piece._replace(section=union)
        self.pieces.add(piece)

    def part_of(self, piece: Piece, section: Section) -> Piece:
        is_real = piece.is_real and (
            self.sections.contains(section, piece.section)
            or (piece.is_tight and self.sections.surely_meet(piece.section, section))
        )
        return piece._replace(section=self.sections.meet(section, piece.section), is_real=is_real)

    def begin(self, storage: Storage, is_defined: bool) -> None:
        if is_defined:
            self.pieces.add(Piece(storage, "defined", whole(storage)))

    def mapped(self, storage: Storage) -> list[Entry]:
        return [entry for entry in self.entries if entry.storage is storage]

    def is_mapped(self, storage: Storage) -> bool:
        return storage.is_always_present or bool(self.mapped(storage))

    # --- Reads and writes ---

    def read(self, storage: Storage, side: Side, use: Use) -> None:
        for piece in self.among(storage, side, use.section):
            is_met = (use.is_tight and self.part_of(piece, use.section).is_real) or (
                piece.is_real
                and piece.is_tight
                and self.sections.contains(piece.section, use.section)
            )
            is_certain = is_met and not (
                use.is_guess
                or self.world.is_blurred
                or (storage.is_open and (side == "device" or storage.pinned is not None))
            )
            self.run.verdict.hits[
                Hit(self.node, side, use, piece, self.is_mapped(storage), is_certain)
            ] = None

    def write(self, storage: Storage, side: Side, use: Use) -> None:
        section, is_real = use.section, not use.is_guess
        if use.mode == "write":
            self.cut(storage, side, section)
            self.cut(storage, opposite(side), section)
        elif is_real:
            blunted = self.among(storage, side, section)
            self.pieces.difference_update(blunted)
            self.pieces.update(piece._replace(is_real=False) for piece in blunted)
        if side == "host" and self.among(storage, "returning", section):
            self.doubt(
                "unproved", storage, reason="the host writes it while a `nowait` kernel runs"
            )
        self.add(Piece(storage, "defined", section, None, is_real, use.is_tight))
        if side == "device" or self.is_mapped(storage):
            origin = Origin(self.node, side, use.storage, section)
            self.add(Piece(storage, opposite(side), section, origin, is_real, use.is_tight))
        if side == "host" and self.is_mapped(storage) and (use.target or use.is_guess):
            self.add(Piece(storage, "detached", section, None, is_real))

    def use_all(self, uses: Iterable[Use], side: Side) -> None:
        for use in sorted(uses, key=lambda use: "write" in use.mode):
            if storage := self.actual(use.storage):
                (self.write if "write" in use.mode else self.read)(storage, side, use)

    # --- Directives ---

    def copy(self, storage: Storage, goal: Side, section: Section, move: Move) -> None:
        if self.world.running:
            self.doubt("unproved", storage, reason="a `nowait` kernel may still be using it")
        spoilt = [
            self.part_of(piece, section) for piece in self.among(storage, opposite(goal), section)
        ]
        self.cut(storage, goal, section)
        self.pieces.update(piece._replace(state=goal) for piece in spoilt)
        size = self.sections.usual_size(section, move.storage)
        self.run.charge((self.node, move, goal), self.node, size + _COPY_COST)

    def holder(self, storage: Storage, section: Section, device: Expr) -> tuple[Entry | None, bool]:
        """The entry that a section falls in, and whether it is all in it."""
        near = []
        for entry in self.mapped(storage):
            gap = self.sections.numbers.value(make.sub(entry.device, device))
            if gap != 0:
                self.blur(storage, "it may be on two devices at once")
            if not gap and not self.sections.are_apart(entry.section, section):
                near.append(entry)
        within = [entry for entry in near if self.sections.contains(entry.section, section)]
        return (within[0], True) if within else (near[0] if near else None, False)

    def _sticks_out(self, section: Section, entry: Entry) -> bool:
        parts, is_exact = self.sections.minus(section, entry.section)
        return is_exact and any(self.sections.surely_meet(part, part) for part in parts)

    def _actual_moves(self, moves: Iterable[Move]) -> Iterator[tuple[Storage, Section, Move]]:
        for move in moves:
            if move.section is not None and (storage := self.actual(move.storage)):
                if move.fits is False:
                    self.doubt("beyond", storage, True, move=move)
                yield storage, move.section, move

    def enter(self, moves: tuple[Move, ...], device: Expr) -> None:
        made: set[Storage] = set()
        counted: set[tuple[Storage, Section]] = set()
        for storage, section, move in self._actual_moves(moves):
            entry, is_within = self.holder(storage, section, device)
            if entry is None and not storage.is_always_present:
                self.allocate(Entry(storage, section, 1, device, move, self.node))
                made.add(storage)
                counted.add((storage, section))
            elif entry:
                if not is_within:
                    is_certain = not move.is_implicit and self._sticks_out(section, entry)
                    self.doubt("overlap", storage, is_certain, move=move)
                    self.world = self.world._replace(
                        is_blurred=self.world.is_blurred or not move.is_implicit
                    )
                if (storage, entry.section) not in counted:
                    counted.add((storage, entry.section))
                    self._recount(entry, min(entry.references + 1, _MANY))
            if move.kind in ("to", "tofrom") and (move.is_always or storage in made):
                self.copy(storage, "device", section, move)
        for move in moves:
            self._attach(move)

    def allocate(self, entry: Entry) -> None:
        storage, section, move = entry.storage, entry.section, entry.move
        self.entries.add(entry)
        for piece in self.among(storage, "defined", section):
            origin = Origin(self.node, "host", move.storage, section, move)
            self.add(self.part_of(piece, section)._replace(state="device", origin=origin))
        if storage.holds:
            self.add(Piece(storage, "detached", section))
        self.run.charge((self.node, move), self.node, _ALLOCATION_COST)

    def _attach(self, move: Move) -> None:
        holder, target = self.actual(move.cell[0]) if move.cell else None, self.actual(move.storage)
        if holder and move.cell and (target is None or self.is_mapped(target)):
            self.cut(holder, "detached", move.cell[1])
            self.pieces.add(
                Piece(
                    holder,
                    "attached",
                    move.cell[1],
                    Origin(self.node, "device", target or holder, ()),
                )
            )

    def _recount(self, entry: Entry, references: int) -> None:
        self.entries.remove(entry)
        if references:
            self.entries.add(entry._replace(references=references))

    def exit(self, moves: tuple[Move, ...], device: Expr) -> None:
        leaving: dict[Entry, list[tuple[Section, Move, bool]]] = defaultdict(list)
        for storage, section, move in self._actual_moves(moves):
            entry, is_within = self.holder(storage, section, device)
            if entry:
                leaving[entry].append((section, move, is_within))
            elif storage.is_always_present and move.is_always and move.kind in ("from", "tofrom"):
                self.copy(storage, "host", section, move)
        for entry, own in leaving.items():
            is_deleted = any(move.kind == "delete" for _, move, _ in own)
            left = 0 if is_deleted else _MANY if entry.references == _MANY else entry.references - 1
            for section, move, is_within in own:
                if move.kind in ("from", "tofrom") and (not left or move.is_always):
                    if not is_within:
                        self.doubt(
                            "overlap", entry.storage, self._sticks_out(section, entry), move=move
                        )
                    self.copy(entry.storage, "host", section, move)
            self._recount(entry, left)
            if not left:
                self.release(entry, own[0][1])

    def release(self, entry: Entry, move: Move) -> None:
        storage = entry.storage
        if self.world.running:
            self.doubt("unproved", storage, reason="a `nowait` kernel may still be using it")
        for piece in self.among(storage, "host", entry.section):
            if piece.origin and piece.origin.side == "device" and not piece.origin.move:
                self.pieces.remove(piece)
                origin = Origin(self.node, "device", move.storage, entry.section, move)
                self.pieces.add(piece._replace(origin=origin))
        for state in ("device", "detached", "attached"):
            self.cut(storage, state, entry.section if self.mapped(storage) else whole(storage))
        for piece in [
            p
            for p in self.pieces
            if p.state == "attached" and p.origin and p.origin.storage is storage
        ]:
            self.pieces.remove(piece)
            self.pieces.add(Piece(piece.storage, "detached", piece.section))

    def update(self, moves: tuple[Move, ...], device: Expr) -> None:
        for storage, section, move in self._actual_moves(moves):
            entry, is_within = self.holder(storage, section, device)
            if entry and not is_within:
                self.doubt("overlap", storage, self._sticks_out(section, entry), move=move)
            if entry or storage.is_always_present:
                self.copy(storage, "device" if move.kind == "to" else "host", section, move)

    # --- Kernels ---

    def launch(self, kernel: Kernel, moves: list[Move], uses: list[Use]) -> None:
        device = kernel.device.number
        named = {(m.name, m.storage) for m in moves if not m.is_implicit and m.section}
        clauses = tuple(m for m in moves if not (m.is_implicit and (m.name, m.storage) in named))
        listed = {move.storage for move in clauses if move.section}
        running, self.world = self.world.running, self.world._replace(running=frozenset())
        was_mapped = {entry.storage for entry in self.entries}
        self.enter(clauses, device)
        for use in sorted(uses, key=lambda use: "write" in use.mode):
            if not (storage := self.actual(use.storage)):
                continue
            if storage in kernel.copied and storage not in listed:
                self._use_private_copy(storage, use)
            elif not self._is_reachable(kernel, storage, use, clauses):
                self.use_all([use], "host")
            elif use.mode == "link":
                if pieces := self.among(storage, "detached", use.section):
                    is_certain = any(
                        self.sections.contains(p.section, use.section) and p.is_real for p in pieces
                    )
                    self.doubt("detached", storage, is_certain and not storage.is_open, use=use)
            else:
                self.use_all([use], "device")
        self.exit(clauses, device)
        if kernel.is_async:
            used = {self.actual(use.storage) for use in uses}
            if any(
                s and (s in was_mapped or s.is_always_present) and s not in kernel.copied
                for s in used
            ):
                running |= {kernel.pragma}
            for storage, section, move in self._actual_moves(clauses):
                if move.kind in ("from", "tofrom") and storage not in was_mapped:
                    self.pieces.add(
                        Piece(storage, "returning", section, Origin(kernel, "device", storage, ()))
                    )
        self.world = self.world._replace(running=running)

    def _use_private_copy(self, storage: Storage, use: Use) -> None:
        if "write" not in use.mode:
            self.read(storage, "host", use)
        else:
            origin = Origin(self.node, "device", storage, use.section)
            self.pieces.add(Piece(storage, "host", use.section, origin, not use.is_guess))

    def _is_reachable(
        self, kernel: Kernel, storage: Storage, use: Use, clauses: tuple[Move, ...]
    ) -> bool:
        if storage.is_always_present:
            return True
        entry, is_within = self.holder(storage, use.section, kernel.device.number)
        if entry is None and use.mode == "link" and self.among(storage, "attached", use.section):
            return True
        is_sure = not (use.is_guess or storage.is_open)
        if entry is None or storage in kernel.strays or storage in kernel.containers:
            self.doubt("unmapped", storage, is_sure, use=use)
            return False
        stated = storage.stated and storage.extent is None and not (use.is_tight and use.is_reached)
        if not is_within and not stated:
            is_sure &= use.is_tight and len(self.mapped(storage)) == 1
            self.doubt(
                "unmapped", storage, is_sure and self._sticks_out(use.section, entry), use=use
            )
        own = [
            move
            for move in clauses
            if self.actual(move.storage) is storage and not move.is_implicit
        ]
        if any(move.is_bare for move in own) and not any(move.section for move in own):
            self.doubt("untranslated", storage, is_sure, use=use, move=own[0])
        named = {move.name for move in clauses if move.section}
        for base, name in kernel.bases:
            if self.actual(base.storage) is storage and name not in named:
                at = (
                    (
                        self.sections.of(base.offset),
                        self.sections.of(make.add(base.offset, make.ONE)),
                    ),
                )
                start = self.sections.normal(at, base.storage)[0][0]
                low = entry.section[-1][0]
                if low is not None and (start is None or not self.sections.at_most(low, start)):
                    self.doubt("untranslated", storage, is_sure and start is None, use=use)
        return True
