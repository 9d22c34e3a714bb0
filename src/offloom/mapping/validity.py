"""Follow which sections are mapped, and which copies are stale, on every way through the program.

States are kept apart by what is mapped, by what each choice of storage is, and by the outcomes of
conditions that are tested again. Within one, the pieces that may be stale are a set.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Literal, NamedTuple, TypeAlias

from offloom.ir import make
from offloom.ir.nodes import Const, Expr, Op, Side
from offloom.mapping.families import Family, Slice, cycles_around, frequency, jumps_out_of
from offloom.mapping.moves import Move, Schedule, Step
from offloom.mapping.sections import Section, whole
from offloom.mapping.storage import Storage
from offloom.mapping.trace import (
    Bind,
    Birth,
    Branch,
    Cycle,
    Death,
    Jump,
    Kernel,
    Node,
    Recursion,
    Reentry,
    Scope,
    Wait,
)
from offloom.mapping.uses import Use

_MOST_WORLDS = 200
_MOST_PIECES = 300
_MOST_PASSES = 40
_MANY = 4
"""A count of references that stays as it is."""
_COPY_COST, _ALLOCATION_COST = 16, 4
"""In bytes. They only settle ties: the aim is the fewest bytes."""


class Origin(NamedTuple):
    """Where the only good copy of some data came to be on one side."""

    node: Node
    side: Side
    storage: Storage
    section: Section
    move: Move | None = None
    """The mapping that left it behind, if no write did."""


class Piece(NamedTuple):
    storage: Storage
    state: str
    """"host" or "device": that copy is stale. "defined": it has values. "detached": the device's
    pointers there lead nowhere. "returning": a `nowait` kernel will copy it back."""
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


State: TypeAlias = dict[World, frozenset[Piece]]


class Hit(NamedTuple):
    """A read that may see a stale copy."""

    node: Node
    side: Side
    use: Use
    piece: Piece
    is_mapped: bool
    is_certain: bool


class Doubt(NamedTuple):
    node: Node
    kind: Literal["unmapped", "detached", "untranslated", "overlap", "beyond", "leak", "unproved"]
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


def _other(side: Side) -> Side:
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
        found = dict(self.world.chosen).get(storage) if storage.kind == "choice" else storage
        return found if found and self.run.family.has(found) else None

    def doubt(
        self, kind: str, storage: Storage, is_certain: bool = False, **details: object
    ) -> None:
        is_certain = is_certain and not self.world.is_blurred
        self.run.verdict.doubts[Doubt(self.node, kind, storage, is_certain, **details)] = None  # type: ignore[arg-type]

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
            if other._replace(section=piece.section) == piece:
                if (union := self.sections.join(other.section, piece.section)) is not None:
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
                use.is_guess or self.world.is_blurred or storage.is_open and side == "device"
            )
            self.run.verdict.hits[
                Hit(self.node, side, use, piece, self.is_mapped(storage), is_certain)
            ] = None

    def write(self, storage: Storage, side: Side, use: Use) -> None:
        section, is_real = use.section, not use.is_guess
        if use.mode == "write":
            self.cut(storage, side, section)
            self.cut(storage, _other(side), section)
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
            self.add(Piece(storage, _other(side), section, origin, is_real, use.is_tight))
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
            self.part_of(piece, section) for piece in self.among(storage, _other(goal), section)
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


class Simulation:
    copies = Copies

    def __init__(self, family: Family, schedule: Schedule) -> None:
        self.family, self.schedule, self.sections = family, schedule, family.model.sections
        self.verdict = Verdict()
        self.units = family.units(schedule.steps)
        nodes = [*self.units, *family.events, *schedule.steps]
        self._exits = {u: jumps_out_of(u, u) for u in self.units if isinstance(u, Cycle)}
        self.slice = Slice(family.model, nodes)
        self._arrived: dict[Node, State] = defaultdict(dict)
        self._returned: dict[Node, State] = defaultdict(dict)
        self._heads: dict[Node, State] = {}
        self._needed: dict[Hashable, int] = {}
        self._note_needs()

    def _note_needs(self) -> None:
        """Until when each choice, and each condition that is tested again, must be remembered."""
        tests: Counter[Expr] = Counter()
        for node in self.slice.nodes:
            if any(outer in self.units for outer in node.ancestors()):
                continue
            steps = self.schedule.steps.get(node, ())
            own = [step.device.condition for step in steps]
            own += [node.condition] if isinstance(node, Branch) else []
            own += [node.device.condition] if isinstance(node, Kernel) else []
            for test in map(_either_way, own):
                tests[test] += 1
                self._need(test, node, self.sections.numbers.born(test))
            named = [touch.storage for touch in self.units.get(node, ())]
            moves = [
                *(m for step in steps for m in step.moves),
                *self.schedule.clauses.get(node, ()),
            ]  # type: ignore[call-overload]
            named += (move.storage for move in moves)
            named += (
                (s for sources in node.choices.values() for s in sources)
                if isinstance(node, Bind)
                else ()
            )
            named += [node.storage] if isinstance(node, Death) else []
            for choice in (storage for storage in named if storage.kind == "choice"):
                self._need(choice, node, choice.born)
        self._repeated = {test for test, count in tests.items() if count > 1}

    def _need(self, key: Hashable, node: Node, born: int) -> None:
        loops = [
            cycle for cycle in cycles_around(node) if isinstance(key, Storage) or born < cycle.start
        ]
        self._needed[key] = max(self._needed.get(key, 0), loops[-1].last if loops else node.order)

    def charge(self, key: Hashable, node: Node, cost: float) -> None:
        if key not in self.verdict.costs:
            self.verdict.costs[key] = cost * frequency(node, self.sections)

    def run(self) -> Verdict:
        root = self.family.model.root
        start = self.copies(self, root, World(), frozenset())
        for storage in self.family.members:
            # Rows are made one by one, so they count from the start.
            births = (
                n for n in self.family.events if isinstance(n, Birth) and n.storage is storage
            )
            is_zeroed = bool(storage.indices) and any(birth.is_defined for birth in births)
            start.begin(storage, is_zeroed or storage.kind == "outside" or not storage.born)
        self.body(root.bodies()[0], start.result())
        return self.verdict

    def each(self, node: Node, state: State, change: Callable[[Copies], None]) -> State:
        results = []
        for world, pieces in state.items():
            change(copies := self.copies(self, node, world, pieces))
            results.append(copies.result())
        return joined(*results)

    def body(self, nodes: list[Node], state: State) -> State:
        for node in self.slice.kept(nodes):
            if not state:
                break
            state = self.step(node, state)
            if len(state) > 1:
                state = self._forgetting(node, state)
        return state

    def _forgetting(self, node: Node, state: State) -> State:
        def trimmed(world: World) -> World:
            chosen = frozenset(c for c in world.chosen if self._needed.get(c[0], 0) > node.last)
            outcomes = frozenset(
                o for o in world.outcomes if self._needed[_either_way(o)] > node.last
            )
            return world._replace(
                chosen=chosen, outcomes=outcomes if len(state) < _MOST_WORLDS // 4 else frozenset()
            )

        state = joined(*({trimmed(world): pieces} for world, pieces in state.items()))
        if len(state) > _MOST_WORLDS:
            reason = "its pointers are exchanged in too many ways"
            self.verdict.doubts[Doubt(node, "unproved", self.family.members[0], reason=reason)] = (
                None
            )
            return {}
        return state

    def step(self, node: Node, state: State) -> State:
        for step in self.schedule.steps.get(node, ()):
            state = self._directive(node, step, state)
        if node in self.family.rivals:
            return self.each(node, state, self._rival)
        if node in self.units:
            return self._unit(node, state)
        match node:
            case Branch():
                return self._branch(node, state)
            case Recursion():
                return self._recursion(node, state)
            case Cycle():
                return self.cycle(node, state)
            case Scope():
                state = self.body(node.body, state)
                return joined(state, self._arrived.pop(node, {}))
            case Jump():
                self._jump(node, state)
                return {}
            case Reentry():
                self._arrived[node.recursion] = joined(self._arrived[node.recursion], state)
                returned = self._returned[node.recursion]
                return joined(
                    state,
                    {
                        w: p
                        for w, p in returned.items()
                        if any(w.entries == own.entries for own in state)
                    },
                )
            case Bind():
                return joined(*(self._bind(node, world, pieces) for world, pieces in state.items()))
            case Birth() | Death() if not node.storage.indices:
                return self.each(node, state, self._renew)
            case Wait():
                return self.each(node, state, self._wait)
        return state

    def _jump(self, jump: Jump, state: State) -> None:
        if jump.target:
            left = [c for c in cycles_around(jump) if jump.target.holds(c)]
            state = self.unskipped(state) if left else state
            self._arrived[jump.target] = joined(self._arrived[jump.target], state)
        else:
            self.end(jump, state)

    def end(self, jump: Jump, state: State) -> None:
        """Of the program. What a library function leaves mapped, its next call would find so."""
        for world in state:
            for entry in world.entries:
                if (
                    entry.storage.is_open
                    and jump.parent
                    and jump.parent.parent is self.family.model.root
                ):
                    self.verdict.doubts[
                        Doubt(
                            jump,
                            "unproved",
                            entry.storage,
                            reason="it stays mapped for callers that were not given",
                        )
                    ] = None

    def _directive(self, node: Node, step: Step, state: State) -> State:
        active, idle = self._split(step.device.condition, state)
        change = {
            "enter": self.copies.enter,
            "exit": self.copies.exit,
            "update": self.copies.update,
        }
        done = self.each(
            node, active, lambda copies: change[step.phase](copies, step.moves, step.device.number)
        )
        return self.conditional(step, joined(done, self.skipped(idle, step.device.condition)))

    def conditional(self, step: Step, state: State) -> State:
        """After a directive that may have an `if` clause."""
        return state

    def _unit(self, node: Node, state: State) -> State:
        uses = self.family.uses(node, self.units[node])
        launched: State = {}
        if isinstance(node, Kernel):
            active, state = self._split(node.device.condition, state)
            moves = self.schedule.clauses.get(node, [])
            launched = self.each(node, active, lambda copies: copies.launch(node, moves, uses))
            uses = [use for use in uses if not ("write" in use.mode and use.storage in node.copied)]
        state = joined(
            launched, self.each(node, state, lambda copies: copies.use_all(uses, "host"))
        )
        for jump in self._exits.get(node, ()):
            self._jump(jump, state)
        return {} if isinstance(node, Cycle) and node.trips is None else state

    def _rival(self, copies: Copies) -> None:
        for storage in self.family.members:
            if copies.is_mapped(storage):
                copies.doubt(
                    "unproved", storage, reason="this kernel may reach it by another pointer"
                )
            use = Use(storage, "read", whole(storage), copies.node.location, False, True)
            copies.use_all([use, use._replace(mode="may write")], "host")

    def _renew(self, copies: Copies) -> None:
        node = copies.node
        assert isinstance(node, Birth | Death)
        if not (storage := copies.actual(node.storage)):
            return
        if isinstance(node, Birth) and any(one is storage for _, one in copies.world.chosen):
            # A pointer may still lead to the block that this made in an earlier iteration.
            self._outlive(copies, storage)
        for entry in copies.mapped(storage):
            copies.doubt(
                "leak",
                storage,
                storage.kind == "heap" and isinstance(node, Death),
                move=entry.move,
                entered=entry.node,
            )
            copies.entries.remove(entry)
        copies.pieces = {piece for piece in copies.pieces if piece.storage is not storage}
        if isinstance(node, Birth):
            copies.begin(storage, node.is_defined)

    def _outlive(self, copies: Copies, storage: Storage) -> None:
        elder = self.family.elder(storage)
        if copies.mapped(storage):
            return
        chosen = frozenset((c, elder if one is storage else one) for c, one in copies.world.chosen)
        copies.world = copies.world._replace(chosen=chosen)
        copies.pieces |= {p._replace(storage=elder) for p in copies.pieces if p.storage is storage}

    def _wait(self, copies: Copies) -> None:
        node = copies.node
        assert isinstance(node, Wait)

        def is_done(pragma: Hashable) -> bool:
            return node.kernels is None or pragma in node.kernels

        copies.world = copies.world._replace(
            running=frozenset(p for p in copies.world.running if not is_done(p))
        )
        returning = (p for p in list(copies.pieces) if p.state == "returning" and p.origin)
        copies.pieces -= {
            p
            for p in returning
            if p.origin and isinstance(p.origin.node, Kernel) and is_done(p.origin.node.pragma)
        }

    def _bind(self, node: Bind, world: World, pieces: frozenset[Piece]) -> State:
        old = dict(world.chosen)
        own = {
            choice: sources
            for choice, sources in node.choices.items()
            if choice in self.family.choices
        }
        ways = product(
            *(
                {old.get(s) if s.kind == "choice" else s for s in sources}
                for sources in own.values()
            )
        )
        return {
            world._replace(
                chosen=frozenset((old | dict(zip(own, way, strict=True))).items())
            ): pieces
            for way in ways
        }

    # --- Control ---

    def _split(self, condition: Expr, state: State) -> tuple[State, State]:
        if isinstance(condition, Const):
            return (state, {}) if condition.value else ({}, state)
        is_kept = _either_way(condition) in self._repeated

        def given(holds: Expr) -> State:
            possible = ((w, p) for w, p in state.items() if make.negate(holds) not in w.outcomes)
            return joined(
                *(
                    {w._replace(outcomes=w.outcomes | {holds}) if is_kept else w: p}
                    for w, p in possible
                )
            )

        return given(condition), given(make.negate(condition))

    def _branch(self, node: Branch, state: State) -> State:
        is_kept = _either_way(node.condition) in self._repeated
        arms = self._split(node.condition, state if is_kept else self.unskipped(state))
        ends = [self.arm(body, arm) for body, arm in zip(node.bodies(), arms, strict=True)]
        inside = [n for n in self.schedule.steps if node.holds(n)]
        for at, body in enumerate(node.bodies()):
            if any(not any(own.holds(n) for own in self.slice.kept(body)) for n in inside):
                ends[at] = self.skipped(ends[at], node.condition)
        return joined(*ends)

    def arm(self, body: list[Node], state: State) -> State:
        return self.body(body, state)

    def skipped(self, state: State, condition: Expr) -> State:
        """A directive did not run. Its condition may be tied to a later one in unknown ways."""
        return state

    def unskipped(self, state: State) -> State:
        return state

    def around(self, node: Cycle, state: State) -> State:
        """As the next iteration, or the code after the loop, finds it."""
        sections, numbers = self.sections, self.sections.numbers

        def change(copies: Copies) -> None:
            moving = {p for p in copies.pieces if not sections.is_steady(p.section, node)}
            copies.pieces -= moving
            for piece in moving:
                section = sections.normal(sections.widened(piece.section, [node]), piece.storage)
                copies.add(piece._replace(section=section, is_tight=False))
            for entry in [e for e in copies.entries if not sections.is_steady(e.section, node)]:
                copies.entries.remove(entry)
                copies.entries.add(entry._replace(section=sections.widened(entry.section, [node])))
                copies.blur(entry.storage, "a loop maps it piece by piece")
            steady = (
                o for o in copies.world.outcomes if not node.start <= numbers.born(o) <= node.stop
            )
            copies.world = copies.world._replace(outcomes=frozenset(steady))

        return self.each(node, state, change)

    def settle(self, node: Cycle, state: State) -> State:
        """The states at the end of all iterations."""
        ends: State = {}
        for _ in range(_MOST_PASSES):
            ends = self.around(node, self.body(node.body, state))
            grown = joined(state, ends)
            if grown == state:
                return ends
            state = grown
        self.verdict.doubts[
            Doubt(node, "unproved", self.family.members[0], reason="this loop is too intricate")
        ] = None
        return ends

    def cycle(self, node: Cycle, state: State) -> State:
        # Deep in other loops, it starts from all that it has met, so that passes do not multiply.
        is_deep = len(cycles_around(node)) >= 3
        start = joined(state, self._heads.get(node, {})) if is_deep else state
        ends = self.settle(node, start)
        if is_deep:
            self._heads[node] = joined(start, ends)
        return self.after(node, state, ends)

    def after(self, node: Cycle, before: State, ends: State) -> State:
        if node.trips is None:
            return {}
        return (
            self.unskipped(ends)
            if node.runs
            else joined(self.unskipped(ends), self.bypassing(before))
        )

    def bypassing(self, state: State) -> State:
        """A loop that does not run at all."""
        return state

    def _recursion(self, node: Recursion, state: State) -> State:
        entries = {world.entries for world in state}
        self._returned[node] = {}
        for _ in range(_MOST_PASSES):
            ends = joined(self._returned[node], self.around(node, self.body(node.body, state)))
            again = self.around(node, self._arrived.pop(node, {}))
            if any(world.entries not in entries for world in again):
                reason = "it is mapped across a recursive call"
                culprit = self.family.model.reentries[node][0]
                self.verdict.doubts[
                    Doubt(culprit, "unproved", self.family.members[0], reason=reason)
                ] = None
                break
            grown = joined(state, again)
            if (grown, ends) == (state, self._returned[node]):
                break
            state, self._returned[node] = grown, ends
        return ends


def _either_way(condition: Expr) -> Expr:
    """The same for a condition and its opposite."""
    is_negative = isinstance(condition, Op) and condition.name in ("not", "ne", "le")
    return make.negate(condition) if is_negative else condition


def simulate(family: Family, schedule: Schedule) -> Verdict:
    return Simulation(family, schedule).run()
