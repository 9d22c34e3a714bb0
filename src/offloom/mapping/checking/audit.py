"""Go through the written mappings once more, counting what they move and what of it is waste.

A loop's first iteration is told from the rest, so that the counts are exact where its trips are.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from offloom.ir.nodes import Const, Expr, Side
from offloom.mapping.families import Family, cycles_around
from offloom.mapping.moves import Move, Schedule, Step
from offloom.mapping.sections import Section, whole
from offloom.mapping.storage import Storage
from offloom.mapping.trace import Branch, Cycle, Kernel, Node, Scope
from offloom.mapping.uses import Use
from offloom.mapping.validity.copies import Copies, opposite
from offloom.mapping.validity.simulation import Simulation
from offloom.mapping.validity.states import Entry, Origin, Piece, State, joined
from offloom.profiling.report import Kind

_DEEPEST_PEELED = 4


def total(values: Iterable[int | None]) -> int | None:
    """None stands for what only a run can know."""
    known = list(values)
    return None if None in known else sum(filter(None, known))


def product(*values: int | None) -> int | None:
    return 0 if 0 in values else None if None in values else math.prod(filter(None, values))


class Event(NamedTuple):
    """A copy to one side, or with no side an allocation."""

    node: Node
    move: Move
    goal: Side | None


class Occurrence(NamedTuple):
    times: int | None
    size: int | None
    waste: Kind | None
    """The kind, if it was seen to be needless as it happened."""
    wasted: int | None


class _Counted(Copies):
    """Adds the states "differs" (had the device's copy been kept), "went host" and "went device"
    (the last copy that was needed), "unread host", "unread device" and "allocated"."""

    run: Audit

    def read(self, storage: Storage, side: Side, use: Use) -> None:
        super().read(storage, side, use)
        self._consume(storage, side, use.section)

    def _consume(self, storage: Storage, side: Side, section: Section) -> None:
        for piece in self.among(storage, f"unread {side}", section):
            assert piece.origin and piece.origin.move
            event = Event(piece.origin.node, piece.origin.move, side)
            read = self.sections.widened(section, cycles_around(self.node))
            self.run.consumed[event].add(self.sections.meet(read, piece.section))

    def write(self, storage: Storage, side: Side, use: Use) -> None:
        super().write(storage, side, use)
        self.add(Piece(storage, "differs", use.section))
        if use.mode == "write":
            self.cut(storage, f"unread {side}", use.section)

    def launch(self, kernel: Kernel, moves: list[Move], uses: list[Use]) -> None:
        used = {self.actual(use.storage) for use in uses}
        self.run.used.update(entry.move for entry in self.entries if entry.storage in used)
        self.run.used.update(move for move in moves if self.actual(move.storage) in used)
        super().launch(kernel, moves, uses)

    def copy(self, storage: Storage, goal: Side, section: Section, move: Move) -> None:
        sections, source = self.sections, opposite(goal)
        needed = [
            sections.meet(p.section, section) for p in self.among(storage, "differs", section)
        ]
        size, sizes = (
            sections.size(section, move.storage),
            [sections.size(s, move.storage) for s in set(needed)],
        )
        wasted = size if not needed else None
        if size is not None and needed and None not in sizes:
            wasted = max(size - sum(filter(None, sizes)), 0)
        waste: Kind | None = None
        if not needed or wasted:
            is_back = self.among(storage, f"went {source}", section)
            waste = (
                "round-trip"
                if is_back
                else "duplicate-transfer"
                if self.among(storage, f"went {goal}", section)
                else None
            )
        self._consume(storage, source, section)
        super().copy(storage, goal, section, move)
        self.cut(storage, "differs", section)
        for part in needed:
            self.cut(storage, f"went {source}", part)
            self.add(Piece(storage, f"went {goal}", part))
        self.cut(storage, f"unread {goal}", section)
        self.pieces.add(
            Piece(
                storage, f"unread {goal}", section, Origin(self.node, goal, storage, section, move)
            )
        )
        self.run.record(Event(self.node, move, goal), size, waste, wasted)

    def allocate(self, entry: Entry) -> None:
        storage, section = entry.storage, entry.section
        earlier = self.among(storage, "allocated", section)
        is_again = any(self.sections.contains(piece.section, section) for piece in earlier)
        size = self.sections.size(section, entry.move.storage)
        self.run.record(
            Event(self.node, entry.move, None),
            size,
            "repeated-allocation" if is_again else None,
            size,
        )
        self.add(Piece(storage, "allocated", section))
        super().allocate(entry)

    def release(self, entry: Entry, move: Move) -> None:
        super().release(entry, move)
        self.cut(entry.storage, "unread device", entry.section)
        for piece in self.among(entry.storage, "host", entry.section):
            self.add(Piece(entry.storage, "differs", piece.section))

    def begin(self, storage: Storage, is_defined: bool) -> None:
        super().begin(storage, is_defined)
        self.pieces.add(Piece(storage, "differs", whole(storage)))


class Audit(Simulation):
    copies = _Counted

    def __init__(self, family: Family, schedule: Schedule) -> None:
        super().__init__(family, schedule)
        self.occurrences: dict[Event, dict[Hashable, list[Occurrence]]] = defaultdict(
            lambda: defaultdict(list)
        )
        """For each pass through the loops around it, one for each world."""
        self.consumed: dict[Event, set[Section]] = defaultdict(set)
        self.used: set[Move] = set()
        self._passes: tuple[int, ...] = ()
        self._times: int | None = 1

    def record(
        self, event: Event, size: int | None, waste: Kind | None, wasted: int | None
    ) -> None:
        if self._times != 0:
            times = None if is_skippable(event.node) else self._times
            self.occurrences[event][self._passes].append(Occurrence(times, size, waste, wasted))

    def agreed(self, event: Event) -> Iterator[Occurrence]:
        """One for each pass. It is waste only if it is so in every world."""
        for first, *others in self.occurrences[event].values():
            yield first if all(other.waste for other in others) else first._replace(waste=None)

    @contextmanager
    def _counting(self, label: int, times: int | None) -> Iterator[None]:
        outer = self._passes, self._times
        self._passes += (label,)
        self._times = product(self._times, times)
        yield
        self._passes, self._times = outer

    def cycle(self, node: Cycle, state: State) -> State:
        trips = None if node.trips is None else self.sections.numbers.value(node.trips)
        if self._times == 0 or len(cycles_around(node)) >= _DEEPEST_PEELED:
            with self._counting(0, None):
                return super().cycle(node, state)
        with self._counting(1, 1):
            ends = self.around(node, self.body(node.body, state))
        if trips != 1:
            with self._counting(0, 0):
                later = joined(ends, self.settle(node, ends))
            with self._counting(2, None if trips is None else trips - 1):
                ends = self.around(node, self.body(node.body, later))
        return self.after(node, state, ends)

    # A fault must be sure, and values that are not followed may rule these ways out.

    def skipped(self, state: State, condition: Expr) -> State:
        return _marked(state, lambda piece: piece._replace(is_skipped=True))

    def conditional(self, step: Step, state: State) -> State:
        condition = step.device.condition
        if isinstance(condition, Const) or any(
            k.device.condition == condition for k in self.family.kernels
        ):
            return state
        return joined(
            *({world._replace(is_blurred=True): pieces} for world, pieces in state.items())
        )

    def unskipped(self, state: State) -> State:
        return _marked(
            state, lambda p: p._replace(is_real=False, is_skipped=False) if p.is_skipped else p
        )

    def bypassing(self, state: State) -> State:
        return {
            world._replace(is_blurred=True): frozenset(
                p._replace(is_real=False) for p in pieces if p.state in _STALE
            )
            for world, pieces in state.items()
        }


_STALE = ("host", "device")


def _marked(state: State, change: Callable[[Piece], Piece]) -> State:
    return {
        world: frozenset(change(piece) if piece.state in _STALE else piece for piece in pieces)
        for world, pieces in state.items()
    }


def is_skippable(node: Node) -> bool:
    """Whether only a run can tell how often it is reached. The outermost branch picks a root."""
    outer, loops = list(node.ancestors())[:-2], cycles_around(node)
    jumps = (jump for scope in outer if isinstance(scope, Scope) for jump in scope.jumps)
    return any(isinstance(one, Branch) for one in outer) or any(
        jump.order < node.order
        or (jump.target and any(jump.target.holds(loop) and loop.holds(jump) for loop in loops))
        for jump in jumps
    )
