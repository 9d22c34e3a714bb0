"""Trace a loop once, for all its iterations.

What the loop changes gets a symbol, or a choice of storage, at its head. The body is traced again
until nothing more is found to change. What is found is kept, so nested loops take one more pass.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from offloom.analysis import polynomial as poly
from offloom.frontend.c.syntax import Type
from offloom.ir import make
from offloom.ir.nodes import Const, Expr, Op, Var
from offloom.mapping.storage import Pointer, Storage, Value, common_extent, ordered, reach
from offloom.mapping.trace import Bind, Cycle, Kernel, Node, Recursion, Transfer, walk
from offloom.mapping.tracing.memory import Changes, Spread
from offloom.mapping.tracing.series import filled_by
from offloom.mapping.tracing.tracer import Tracer
from offloom.support.diagnostics import CompileError

_MOST_PASSES = 30


@dataclass
class Carried:
    """How one cell changes from iteration to iteration."""

    type: Type
    step: int | None
    """None if not by a constant."""
    is_tried: bool = False
    """Whether a step has been tried and found wrong."""
    options: set[Storage] | None = None
    """Of a pointer that goes from one storage to another."""


@dataclass
class Hints:
    cells: dict[tuple[Storage, int], Carried] = field(default_factory=dict)
    smudges: dict[tuple[Storage, Spread], None] = field(default_factory=dict)


def repeat(
    t: Tracer,
    key: Hashable,
    body: Callable[[Cycle], None],
    test: Callable[[], Expr] | None = None,
    trips: Expr | None = None,
    kind: type[Cycle] = Cycle,
) -> None:
    """Without a test or a count, the body must leave by a jump. `test` leaves to "break"."""
    _Loop(t, key, body, test, trips, kind).trace()


def any_number_of_times(t: Tracer, key: Hashable, body: Callable[[Cycle], None]) -> None:
    """At least once."""
    repeat(t, key, body, trips=t.numbers.between(1))


class _Loop:
    def __init__(
        self,
        t: Tracer,
        key: Hashable,
        body: Callable[[Cycle], None],
        test: Callable[[], Expr] | None,
        trips: Expr | None,
        kind: type[Cycle],
    ) -> None:
        self.t, self.numbers, self.memory = t, t.numbers, t.memory
        self.key, self.body, self.test, self.trips, self.kind = key, body, test, trips, kind
        self.hints = t.hints.setdefault((t.frame.context, key), Hints())
        self.location, self.site = t.location, (t.frame.context, key)
        self.entry: dict[tuple[Storage, int], Value] = {}

    def trace(self) -> None:
        t, memory = self.t, self.memory
        first_test: list[Node] = []
        if self.test:
            with t.rehearsal() as first_test:
                is_skipped = self.test() == make.FALSE
            if is_skipped:
                self.test()
                return
        mark, stores, known = memory.mark(), len(memory.journal), t.known
        departures = [len(target.departures) for target in t.targets]
        for _ in range(_MOST_PASSES):
            growth, index = memory.growth, self.numbers.between(0)
            cycle = self.kind(self.location, index, self.numbers.born(index), trips=self.trips)
            head = self._set_head(index)
            body_stores = len(memory.journal)
            with t.within(cycle.body):
                self._iterate(cycle)
            cycle.stop, t.known, t.location = self.numbers.now, known, self.location
            self.numbers.loop_ends[index] = cycle.stop
            is_last = not t.is_reached or self.kind is Recursion
            is_new = t.is_reached and self._learn(cycle, head, body_stores)
            if not is_new and (growth == memory.growth or (is_last and self.kind is Cycle)):
                break
            t.undo(mark, stores, departures)
        else:
            raise CompileError("the pointers in this loop are too intricate", self.location.span)
        if cycle.trips is not None and self.test:
            t.body += first_test
        self._bind(t.body, head, self.entry)
        if t.is_reached:
            self._bind(cycle.body, head, {cell: self._load(cell) for cell in head})
        t.emit(cycle)
        was_left = departures != [len(target.departures) for target in t.targets]
        self._finish(cycle, head, mark, body_stores, was_left)

    def _iterate(self, cycle: Cycle) -> None:
        t = self.t
        t.learn(self.numbers.flag())
        if self.test:
            stores = len(self.memory.journal)
            condition = self.test()
            is_pure = all(s.born >= cycle.start for s, _, _ in self.memory.journal[stores:])
            if is_pure and not any(isinstance(n, Kernel | Transfer) for n in walk(cycle.body)):
                cycle.trips = self._count(condition, cycle)
            if cycle.trips is None:
                t.branch(condition, lambda: None, lambda: t.leave(t.find_target("break")))
        if cycle.trips is not None:
            runs, facts = make.less(make.ZERO, cycle.trips), self.numbers.facts
            cycle.runs = self.numbers.proves(runs, t.known)
            self.numbers.counts.append(cycle.trips)
            t.learn(runs)
            facts.bound(cycle.index, 0, max(facts.interval(cycle.trips)[1] - 1, 0))
            below = make.less(cycle.index, cycle.trips)
            t.learn(below)
            if poly.highest(self.numbers.polynomial(cycle.trips)) < facts.symbols.rank(cycle.index):
                facts.learn(below)
        if t.is_reached:
            self.body(cycle)

    def _count(self, condition: Expr, cycle: Cycle) -> Expr | None:
        if not isinstance(condition, Op) or condition.name not in ("lt", "le", "ne"):
            return None
        numbers = self.numbers
        left, right = map(numbers.polynomial, condition.args)
        room = poly.minus(right, left, condition.name == "le")
        slope, rest = poly.split(room, numbers.facts.symbols.rank(cycle.index))
        step = -(poly.value_of(numbers.without_names(slope)) or 0)
        if step < 0 and condition.name == "ne":
            step, rest = -step, poly.scaled(rest, -1)
        if step <= 0 or numbers.born(numbers.expression(rest)) >= cycle.start:
            return None
        rounded = numbers.expression(poly.minus(rest, {}, step - 1))
        return make.op("floordiv", rounded, make.const(step))

    # --- What is carried ---

    def _load(self, cell: tuple[Storage, int]) -> Value:
        return self.memory.load(Pointer(cell[0], make.const(cell[1])), self.hints.cells[cell].type)

    def _set_head(self, index: Expr) -> dict[tuple[Storage, int], Value]:
        self.memory.site = self.site
        self.entry = {cell: self._load(cell) for cell in self.hints.cells}
        head = {cell: self._at(cell, index) for cell in self.hints.cells}
        self._set(head)
        return head

    def _set(self, values: dict[tuple[Storage, int], Value]) -> None:
        for storage, spread in self.hints.smudges:
            self.memory.smudge(storage, spread)
        for cell, value in values.items():
            place, carried = Pointer(cell[0], make.const(cell[1])), self.hints.cells[cell]
            spread = self.memory.spread(place, carried.type)
            if not any(s is cell[0] and spread.meets(other) for s, other in self.hints.smudges):
                self.memory.store(place, carried.type, value)

    def _at(self, cell: tuple[Storage, int], index: Expr) -> Value:
        carried, entry = self.hints.cells[cell], self.entry[cell]
        start = entry.offset if isinstance(entry, Pointer) else entry
        if carried.step is None or start is None:
            number: Expr = (
                self.numbers.fresh(carried.type) if start is entry else self.numbers.fresh()
            )
        else:
            number = make.add(start, make.mul(index, make.const(carried.step)))
        if not isinstance(entry, Pointer):
            return number
        rows = (
            entry.rows
            if carried.step is not None
            else tuple(self.numbers.fresh() for _ in entry.rows)
        )
        if carried.options is None:
            return Pointer(entry.storage, number, rows, entry.window if carried.step else None)
        options = carried.options | entry.storage.concrete
        name = (
            entry.storage
            if entry.storage.kind != "null"
            else min(carried.options, key=lambda s: s.born)
        ).name
        extent = common_extent(self.numbers, ordered(options))
        is_steady = extent is not None and self.numbers.born(extent) < self.numbers.born(index)
        choice = self.t.storage(
            ("carried", self.key, cell), name, "choice", extent if is_steady else None
        )
        choice.options = options
        return Pointer(choice, number)

    def _learn(self, cycle: Cycle, head: dict[tuple[Storage, int], Value], stores: int) -> bool:
        """Whether the body changes anything in a way that its head did not allow for."""
        hints, is_new = self.hints, False
        for storage, spread, cell in self.memory.journal[stores:]:
            if storage.born >= cycle.start and storage.kind != "outside":
                continue
            if cell is None or spread.stride:
                is_new |= (storage, spread) not in hints.smudges
                hints.smudges[storage, spread] = None
            elif (storage, spread.low) not in hints.cells:
                hints.cells[storage, spread.low] = Carried(cell.type, 0)
                place = Pointer(storage, cell.offset)
                before = self.memory.load(place, cell.type, cycle.start)
                self._compare((storage, spread.low), before, is_first=True)
                is_new = True
        changed = [self._compare(cell, value, is_first=False) for cell, value in head.items()]
        return is_new or any(changed)

    def _compare(self, cell: tuple[Storage, int], before: Value, is_first: bool) -> bool:
        carried, after = self.hints.cells[cell], self._load(cell)
        old = (carried.step, set(carried.options or ()))
        moved = None
        if isinstance(before, Pointer) and isinstance(after, Pointer):
            if before.storage is not after.storage:
                carried.options = (carried.options or set()) | after.storage.concrete
            if before.rows == after.rows:
                moved = (
                    make.ZERO
                    if after.storage.kind == "null"
                    else make.sub(after.offset, before.offset)
                )
        elif (
            before and after and not isinstance(before, Pointer) and not isinstance(after, Pointer)
        ):
            moved = make.sub(after, before)
        step = None if moved is None else self.numbers.value(moved)
        if carried.options and step:
            step = None
        if is_first or (carried.step is None and not carried.is_tried):
            carried.step = step
        elif step != carried.step:
            carried.step, carried.is_tried = None, True
        return old != (carried.step, carried.options or set())

    def _bind(
        self,
        body: list[Node],
        head: dict[tuple[Storage, int], Value],
        values: dict[tuple[Storage, int], Value],
    ) -> None:
        choices: dict[Storage, tuple[Storage, ...]] = {
            choice.storage: (source.storage,)
            for cell, choice in head.items()
            if self.hints.cells[cell].options
            and isinstance(choice, Pointer)
            and isinstance(source := values[cell], Pointer)
        }
        if choices:
            body.append(Bind(self.location, choices))

    # --- After the loop ---

    def _finish(
        self,
        cycle: Cycle,
        head: dict[tuple[Storage, int], Value],
        mark: int,
        stores: int,
        was_left: bool,
    ) -> None:
        t, memory = self.t, self.memory
        if cycle.trips is None or (cycle.runs and not t.is_reached):
            t.is_reached = False
            return
        journal, ends = memory.journal[stores:], t.is_reached
        last = {cell: self._load(cell) for cell in head} if ends else {}
        changes = memory.changes(mark) if ends else {}
        memory.roll_back(mark)
        memory.site, t.is_reached = self.site, True
        made: Changes = {
            s: c for s, c in changes.items() if s.born >= cycle.start and s.kind == "heap"
        }
        filled = [] if was_left else list(filled_by(cycle, changes, journal, memory))
        memory.apply(made)
        count = cycle.trips if cycle.runs else make.op("max", cycle.trips, make.ZERO)
        self._set(
            {cell: self._after(cell, head[cell], last.get(cell), cycle, count) for cell in head}
        )
        for storage, series in filled:
            contents = memory.contents(storage)
            series = series._replace(cell=series.cell._replace(stamp=memory.stamp()))
            memory.put(storage, contents._replace(series=(series, *contents.series)))
            if isinstance(series.cell.value, Pointer):
                for row in reach(series.cell.value.storage):
                    if row in made and cycle.index not in row.indices:
                        row.indices = (cycle.index, *row.indices)
        if was_left:
            t.learn(self.numbers.flag())

    def _after(
        self, cell: tuple[Storage, int], head: Value, last: Value, cycle: Cycle, count: Expr
    ) -> Value:
        carried = self.hints.cells[cell]
        if isinstance(head, Pointer) and carried.options:
            return head if carried.step == 0 else head._replace(offset=self.numbers.fresh())
        is_steady = isinstance(last, Const | Var | Op) and self.numbers.born(last) < cycle.start
        return last if is_steady and cycle.runs else self._at(cell, count)
