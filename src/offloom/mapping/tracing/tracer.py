"""The state of a trace in the making: where it is, what it has recorded, and how it branches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from offloom.frontend.c.directives import Directive
from offloom.frontend.c.program import Program
from offloom.frontend.c.sources import Location
from offloom.frontend.c.syntax import INTEGER, Function, Gap, Pragma, Type, Variable
from offloom.ir import make
from offloom.ir.nodes import Const, Expr
from offloom.mapping.numbers import Known, Numbers, conditions
from offloom.mapping.storage import (
    ELSEWHERE,
    NULL,
    Kind,
    Pointer,
    Storage,
    Value,
    common_extent,
    ordered,
    through,
)
from offloom.mapping.trace import (
    Access,
    AccessMode,
    Bind,
    Birth,
    Branch,
    Frame,
    Jump,
    Kernel,
    Node,
    Point,
    Recursion,
    Scope,
    Visible,
)
from offloom.mapping.tracing.memory import NEVER, Contents, Memory
from offloom.mapping.tracing.merging import Merger, Outcome

if TYPE_CHECKING:
    from offloom.mapping.tracing.loops import Hints

N = TypeVar("N", bound=Node)
_LARGEST_TABLE = 8


@dataclass
class Departure:
    """One way to the end of a scope."""

    outcome: Outcome
    condition: Expr
    body: list[Node]
    jump: Jump | None = None


@dataclass
class Target:
    """A scope that is open."""

    scope: Scope
    label: str
    frame: Frame
    mark: int
    known: Known | None
    blocks: int
    departures: list[Departure] = field(default_factory=list)
    value: Value = None


class Tracer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.numbers = Numbers()
        self.memory = Memory(self.numbers)
        self.location = Location(program.units[0].parsed.sources[0], 0, "")
        self.body: list[Node] = []
        self.is_reached = True
        self.known: Known | None = None
        self.frame = Frame(None, None, None, 0)
        self.visible: Visible | None = None
        self.blocks: list[list[Callable[[], None]]] = []
        """For each open block, what ends with it."""
        self.targets: list[Target] = []
        self.results: list[Pointer | None] = []
        """For each open call, where a record that it returns goes."""
        self.recursions: dict[Function, tuple[Recursion, list[Storage]]] = {}
        self.kernel: Kernel | None = None
        self.threads: dict[str, Expr] = {}
        """What `omp_get_thread_num` and its like return here."""
        self.probes: set[Expr] = set()
        """What `omp_is_initial_device` has returned."""
        self.is_probing = False
        """Within an `if` and `else` on one of those: the code expects the copies to differ."""
        self.is_concurrent = False
        self.is_detached = False
        self.outstanding: list[tuple[Pragma, list[tuple[bool, Hashable]]]] = []
        """The `nowait` kernels so far, with their dependences."""
        self.at_exit: list[Pointer] = []
        self.is_ending = False
        self.undeclared: set[Variable] = set()
        self.statics: dict[Variable, Pointer] = {}
        self.code: dict[Hashable, Storage] = {}
        """The functions whose address is taken, and the classes that have virtual ones."""
        self.seen: set[Directive] = set()
        self.unread: list[Location] = []
        """Directives with items that cannot be evaluated."""
        self.lengths: dict[tuple[int, Type], Expr] = {}
        """Of the arrays whose size only a run knows, in each chain of calls."""
        self.hints: dict[Hashable, Hints] = {}
        self.summarised: set[Function] = set()
        self.calls: Counter[Function] = Counter()
        self.effort: Counter[Function] = Counter()
        self.steps = 0
        self.jumps = 0
        self._storages: dict[Hashable, Storage] = {}
        self._contexts: dict[Hashable, int] = {}
        self.default_device = Pointer(Storage("device", "variable"))
        self.memory.store(self.default_device, INTEGER, self.numbers.fresh(born=0))

    def emit(self, node: N) -> N:
        node.known = self.known
        self.body.append(node)
        return node

    def context(self, key: Hashable) -> int:
        return self._contexts.setdefault((self.frame.context, key), len(self._contexts) + 1)

    def point(self, gap: Gap | None) -> Point:
        is_usable = not (self.kernel or self.is_concurrent)
        now = self.numbers.now
        return Point(self.location, gap, self.frame, self.visible, now, is_usable, known=self.known)

    # --- Storage ---

    def storage(self, key: Hashable, name: str, kind: Kind, extent: Expr | None = None) -> Storage:
        """The same each time that the same code, in the same chain of calls, asks for it."""
        full = (self.frame.context, key)
        if full not in self._storages:
            self._storages[full] = Storage(name, kind, self.location)
        storage = self._storages[full]
        storage.born, storage.extent = self.numbers.tick(), extent
        return storage

    def allocate(
        self, key: Hashable, name: str, kind: Kind, extent: Expr | None, is_zeroed: bool = False
    ) -> Pointer:
        storage = self.storage(key, name, kind, extent)
        storage.indices = ()
        if extent is not None and not isinstance(extent, Const):
            self.numbers.counts.append(extent)
        self.memory.put(storage, Contents({}, {}, is_zeroed=is_zeroed))
        if not self.kernel:
            self.emit(Birth(self.location, storage, is_zeroed))
        return Pointer(storage)

    def touch(
        self,
        place: Pointer,
        size: Expr | None,
        mode: AccessMode,
        is_guess: bool = False,
        target: Pointer | None = None,
    ) -> None:
        storage, kernel = place.storage, self.kernel
        if storage.is_captured or not storage.is_mappable:
            return
        if kernel and storage.kind != "choice" and storage.born > kernel.launch.time:
            return
        for one in (storage, *storage.options) if kernel or self.is_detached else ():
            one.is_shared |= self.is_detached
            one.is_offloaded |= kernel is not None
            one.is_changed_by_kernel |= kernel is not None and "write" in mode
        if self.is_probing and mode == "read" and not kernel and storage.is_changed_by_kernel:
            is_guess = True
            storage.pinned = (
                "what is read depends on whether the kernel was offloaded",
                self.location,
            )
        self.emit(Access(self.location, place, size, mode, is_guess, target))

    def clobber(self, place: Pointer, size: Expr | None = None, is_guess: bool = True) -> None:
        """Something may write anything there."""
        self.touch(place, size, "may write", is_guess)
        self.memory.smudge(place.storage)

    def load(self, place: Pointer, type: Type) -> Value:
        value = self.peek(place, type)
        if self.kernel and isinstance(value, Pointer) and value.storage.is_mappable:
            if place.storage.is_captured:
                self.kernel.bases.append((value, place.storage.name))
            self.touch(place, make.const(type.size), "link", target=value)
        else:
            self.touch(place, make.const(type.size), "read")
        return value

    def store(self, place: Pointer, type: Type, value: Value) -> None:
        target = value if isinstance(value, Pointer) else None
        self.touch(place, make.const(type.size), "write", target=target)
        self.poke(place, type, value)

    def poke(self, place: Pointer, type: Type, value: Value) -> None:
        if type.kind not in ("integer", "pointer", "reference"):
            return
        if isinstance(value, Const) and place.window is None and isinstance(place.offset, Const):
            value = self.numbers.named((place.storage, place.offset), int(value.value))
        elif value is None:
            value = self.unknown(type, (place.storage, "stored"))
        elif not isinstance(value, Pointer):
            value = self.numbers.modest(value)
        self.memory.store(place, type, value)

    def peek(self, place: Pointer, type: Type) -> Value:
        """What is there, with no record of the access."""
        storage = place.storage
        if type.kind not in ("integer", "pointer", "reference"):
            return None
        if storage.kind == "null":
            return self.numbers.fresh(type) if type.kind == "integer" else NULL
        if storage.kind != "choice":
            return self._from_table(place, type) or self.memory.load(place, type)
        options = [one for one in ordered(storage.options) if one.kind != "null"]
        is_current = (
            storage.decided or storage.leader or all(one.born < storage.born for one in options)
        )
        if options and is_current and len(options) <= _LARGEST_TABLE:
            values = [self.peek(place._replace(storage=one), type) for one in options]
            found = through(self.numbers, storage, dict(zip(options, values, strict=True)))
            if found := found or self.one_of((storage, self.numbers.key(place.offset)), values):
                return found
        if type.kind == "integer":
            return self.numbers.fresh(type)
        return self.memory.unknown_pointer(place, type, NEVER._replace(time=storage.born))

    def _from_table(self, place: Pointer, type: Type) -> Value:
        """Such as `buffers[step % 2]`."""
        if type.kind == "integer" or place.rows or self.numbers.value(place.offset) is not None:
            return None
        contents, spread = self.memory.contents(place.storage), self.memory.spread(place, type)
        if place.storage.kind == "outside" or any(s.meets(spread) for s in contents.smudges):
            return None
        values = [cell.value for cell in contents.cells.values() if cell.spread.meets(spread)]
        return self.one_of((self.memory.site, place.storage), values)

    def one_of(self, key: Hashable, values: list[Value]) -> Value:
        """None if nothing useful can be said."""
        if len(set(values)) <= 1:
            return values[0] if values else None
        pointers = [value for value in values if isinstance(value, Pointer) and not value.rows]
        if len(pointers) < len(values):
            return None
        first, sources = pointers[0], tuple(dict.fromkeys(p.storage for p in pointers))
        is_aligned = all(self.numbers.same(p.offset, first.offset) for p in pointers)
        offset = first.offset if is_aligned else self.numbers.fresh()
        if len(sources) == 1:
            return Pointer(first.storage, offset)
        key = ("one of", key, self.memory.site)
        choice = self.storage(
            key, first.storage.name, "choice", common_extent(self.numbers, sources)
        )
        choice.options = set().union(*(source.concrete for source in sources))
        self.emit(Bind(self.location, {choice: sources}))
        return Pointer(choice, offset)

    def unknown(self, type: Type, key: Hashable, origins: set[Hashable] | None = None) -> Value:
        """Any value. A pointer is to `origins`, or else to what code elsewhere can get at."""
        if type.kind == "integer":
            return self.numbers.fresh(type)
        if type.kind not in ("pointer", "reference"):
            return None
        storage = self.storage((key, self.memory.site), "memory", "outside")
        storage.element = type.target
        if origins is None:
            origins = {ELSEWHERE, *self.memory.escaped}
            self.memory.escaped.add(storage)
        storage.origins |= origins - {storage}
        return Pointer(storage)

    # --- Branching ---

    def learn(self, condition: Expr) -> None:
        self.known = Known(condition, self.known)

    @contextmanager
    def within(self, body: list[Node]) -> Iterator[None]:
        outer, self.body = self.body, body
        try:
            yield
        finally:
            self.body = outer

    def branch(
        self, condition: Expr, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        opposite = make.negate(condition)
        settled = (c for c in conditions(self.known) if c in (condition, opposite))
        if isinstance(condition, Const) or (found := next(settled, None)) is not None:
            holds = condition.value if isinstance(condition, Const) else found == condition
            return then() if holds else otherwise()
        node = self.emit(Branch(self.location, condition, [], []))
        site, mark, before, jumps = self.memory.site, self.memory.mark(), self.known, self.jumps
        ways, knowns = [], []
        for holding, run, body in (
            (condition, then, node.then),
            (opposite, otherwise, node.otherwise),
        ):
            self.known, self.is_reached = Known(holding, before), True
            with self.within(body):
                value = run()
            if self.is_reached:
                ways.append(Departure(Outcome(self.memory.changes(mark), value), holding, body))
                knowns.append(self.known)
            self.memory.roll_back(mark)
        self.known = knowns[0] if len(knowns) == 1 else before
        if len(knowns) == 2 and self.jumps > jumps:
            self.learn(self.numbers.flag())
        if not (node.then or node.otherwise or len(ways) < 2):
            self.body.pop()
            value = self._meet(site, ways)
            if node.then or node.otherwise:
                self.body.append(node)
            return value
        return self._meet(site, ways)

    def _meet(self, site: Hashable, ways: list[Departure]) -> Value:
        self.is_reached = bool(ways)
        if not ways:
            return None
        merged = ways[-1].outcome
        bound: list[dict[Storage, Storage]] = [{} for _ in ways]
        for at in range(len(ways) - 2, -1, -1):

            def new_choice(key: Hashable, name: str, at: int = at) -> Storage:
                return self.storage(("choice", site, len(ways), at, key), name, "choice")

            merger = Merger(self.memory, ways[at].condition, new_choice)
            merged = merger.outcome(ways[at].outcome, merged)
            for (mine, theirs), choice in merger.choices.items():
                bound[at][choice] = mine
                for later in bound[at + 1 :]:
                    later[choice] = later.get(theirs, theirs)
        for way, choices in zip(ways, bound, strict=True):
            if choices:
                bind = Bind(
                    self.location, {choice: (source,) for choice, source in choices.items()}
                )
                way.body.insert(len(way.body) - (way.jump is not None), bind)
        self.memory.apply(merged.changes)
        return merged.value

    @contextmanager
    def scope(self, label: str) -> Iterator[Target]:
        """What `leave` can jump out of. It is recorded only if something does."""
        site, scope = (self.memory.site, label), Scope(self.location)
        target = Target(scope, label, self.frame, self.memory.mark(), self.known, len(self.blocks))
        self.targets.append(target)
        with self.within(scope.body):
            yield target
        self.targets.pop()
        ways = target.departures
        if ways and ways[-1].body is scope.body:
            scope.body.pop()
            ways[-1].jump = None
        elif self.is_reached and ways:
            outcome = Outcome(self.memory.changes(target.mark), target.value)
            ways.append(Departure(outcome, make.TRUE, scope.body))
        scope.jumps = [way.jump for way in ways if way.jump]
        if scope.jumps:
            self.memory.roll_back(target.mark)
            self.known = target.known
            target.value = self._meet(site, ways)
            self.emit(scope)
        else:
            self.body += scope.body
            if ways:
                self.is_reached, target.value = True, ways[0].outcome.value

    def find_target(self, label: str) -> Target | None:
        is_local = label != "throw"
        found = (t for t in reversed(self.targets) if t.label == label)
        return next((t for t in found if t.frame is self.frame or not is_local), None)

    def leave(self, target: Target | None, value: Value = None) -> None:
        """With no target, the program ends."""
        for block in reversed(self.blocks[target.blocks :]) if target else ():
            for end in reversed(block):
                end()
        jump = self.emit(Jump(self.location, target.scope if target else None))
        if target and self.is_reached:
            outcome = Outcome(self.memory.changes(target.mark), value)
            condition = make.all_of(*conditions(self.known, target.known))
            target.departures.append(Departure(outcome, condition, self.body, jump))
            self.jumps += 1
        self.is_reached = False

    @contextmanager
    def block(self) -> Iterator[None]:
        visible = self.visible
        self.blocks.append([])
        yield
        for end in reversed(self.blocks.pop()):
            if self.is_reached:
                end()
        self.visible = visible

    @contextmanager
    def rehearsal(self) -> Iterator[list[Node]]:
        """Whatever happens in it is undone."""
        mark, stores, known = self.memory.mark(), len(self.memory.journal), self.known
        counts = [len(target.departures) for target in self.targets]
        with self.within(body := []):  # type: ignore[var-annotated]
            yield body
        self.undo(mark, stores, counts)
        self.known = known

    def undo(self, mark: int, stores: int, departures: list[int]) -> None:
        self.memory.roll_back(mark)
        del self.memory.journal[stores:]
        for target, count in zip(self.targets, departures, strict=True):
            del target.departures[count:]
        self.is_reached = True
