"""Take the copies of one family along every way through the program."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import product

from offloom.ir import make
from offloom.ir.nodes import Const, Expr, Op
from offloom.mapping.families import Family, Slice, cycles_around, frequency, jumps_out_of
from offloom.mapping.moves import Schedule, Step
from offloom.mapping.sections import whole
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
from offloom.mapping.validity.copies import Copies
from offloom.mapping.validity.states import (
    Doubt,
    Piece,
    State,
    Verdict,
    World,
    joined,
)

_MOST_WORLDS = 200
_MOST_PASSES = 40


class Simulation:
    copies = Copies

    def __init__(self, family: Family, schedule: Schedule) -> None:
        self.family, self.schedule, self.sections = family, schedule, family.model.sections
        self.verdict = Verdict()
        self.units = family.units(schedule.steps)
        nodes = [*self.units, *family.events, *schedule.steps]
        self._exits: dict[Node, list[Jump]] = {
            u: jumps_out_of(u, u) for u in self.units if isinstance(u, Cycle)
        }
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
                *(self.schedule.clauses.get(node, ()) if isinstance(node, Kernel) else ()),
            ]
            named += (
                one
                for move in moves
                for one in (move.storage, *(move.cell[:1] if move.cell else ()))
            )
            named += (
                (s for sources in node.choices.values() for s in sources)
                if isinstance(node, Bind)
                else ()
            )
            named += [node.storage] if isinstance(node, Death) else []
            for choice in (storage for storage in named if storage.kind == "choice"):
                while choice.leader:
                    choice = choice.leader[0]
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
        last = node.siblings[-1]
        if (
            storage.kind == "variable"
            and isinstance(last, Jump)
            and last.target
            and last.target.is_last
        ):
            copies.entries.difference_update(
                copies.mapped(storage) if isinstance(node, Death) else ()
            )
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
        ways = product(*({world.settled(s) for s in sources} for sources in own.values()))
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
        ends = [self.body(body, arm) for body, arm in zip(node.bodies(), arms, strict=True)]
        inside = [n for n in self.schedule.steps if node.holds(n)]
        for at, body in enumerate(node.bodies()):
            if any(not any(own.holds(n) for own in self.slice.kept(body)) for n in inside):
                ends[at] = self.skipped(ends[at], node.condition)
        return joined(*ends)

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
