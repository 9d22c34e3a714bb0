"""Turn code for a team of threads, as `ir/teams.py` describes it, into ordinary loops.

What is the same in all threads runs once. A loop that the team shares out becomes a parallel loop,
with a thread for each iteration, unless threads keep something from it. All else becomes loops over
the threads, which end at each barrier and keep their variables in arrays.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from offloom.analysis.aliasing import written_in
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Atomic,
    Barrier,
    Block,
    Body,
    Call,
    Expr,
    Let,
    Load,
    Loop,
    Reduction,
    Stmt,
    Swap,
    Var,
    Variable,
)
from offloom.ir.sketch import Sketch
from offloom.ir.teams import Teamwork
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    early_exit,
    free_in,
    introduced,
    map_bodies,
    map_statements,
    operands,
    rewrite_body,
    rewrite_operands,
    substitute,
    variables,
    walk,
)
from offloom.ir.types import INDEX
from offloom.support.remarks import Refusal
from offloom.transform.localise import localise


class Room(NamedTuple):
    """For a team whose size the program cannot tell."""

    threads: int
    bytes: int
    is_interleaved: bool
    """Neighbouring threads should use neighbouring memory."""
    failure: int


class Divergence(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def split_teams(body: Body, marks: Teamwork, room: Room) -> Body:
    def change(stmt: Stmt) -> Iterable[Stmt]:
        is_team = isinstance(stmt, Loop) and stmt.index in marks.teams
        return (
            _Fission(stmt, marks, room).result() if isinstance(stmt, Loop) and is_team else [stmt]
        )

    apart = {index: sharing.depth for index, sharing in marks.shared.items()}
    counted = {index for index, own in marks.shared.items() if own.team and own.team.is_counted}
    return map_statements(localise(body, apart, apart.keys() - counted, marks.sums.keys()), change)


class _Fission:
    def __init__(self, loop: Loop, marks: Teamwork, room: Room) -> None:
        self.loop, self.marks, self.room = loop, marks, room
        self.thread, self.team = loop.index, marks.teams[loop.index]
        self.varying: set[Variable] = {self.thread}
        self.is_counted = self.team.is_counted
        self._mentions: dict[Stmt, set[Variable]] = {}
        self.own = {v for s in self._outline(loop.body) for v in introduced(s)} - marks.sums.keys()
        self.users: Counter[Variable] = Counter()
        self.places: dict[Variable, ArrayVar] = {}

    def result(self) -> Body:
        body = self._with_arrays_inside(self.loop.body)
        while True:
            count = len(self.varying)
            self._learn(body)
            if count == len(self.varying):
                break
        code = Sketch(self.loop.span)
        self._make_room(body, code)
        return (*code.body, *self._rewritten(body))

    # --- What each statement is ---

    def _is_shared(self, stmt: Stmt) -> bool:
        return isinstance(stmt, Loop) and stmt.index in self.marks.shared

    def _role(self, stmt: Stmt) -> str:
        if isinstance(stmt, Barrier) or self._is_shared(stmt):
            return "shared"
        if isinstance(stmt, Block) and stmt.label in self.marks.once:
            return "once"
        if isinstance(stmt, Block) and stmt.label in self.marks.critical:
            return "critical"
        if isinstance(stmt, Loop) and stmt.declared:
            return "plain"
        inner = {self._role(part) for body in bodies(stmt) for part in body} - {"plain"}
        if inner & {"shared", "around"}:
            return "around"
        is_steady = self.varying.isdisjoint(variables(*operands(stmt)))
        return "steady" if inner and is_steady and not self._diverges(stmt) else "plain"

    def _diverges(self, stmt: Stmt) -> bool:
        """Whether threads may go different ways through it, or leave it."""
        return any(
            early_exit((part,))
            and self._role(part) != "steady"
            and not self.varying.isdisjoint(self._mentioned(part))
            for body in bodies(stmt)
            for part in body
        )

    def _outline(self, body: Body) -> Iterator[Stmt]:
        """The statements that all threads come to together."""
        for stmt in body:
            yield stmt
            if self._role(stmt) in ("around", "steady"):
                for inner in bodies(stmt):
                    yield from self._outline(inner)

    def _mentioned(self, stmt: Stmt) -> set[Variable]:
        if stmt not in self._mentions:
            is_once = isinstance(stmt, Block) and stmt.label in self.marks.once
            inside = bodies(bodies(stmt)[0][0])[0] if is_once else (stmt,)
            own = () if isinstance(stmt, Loop) else introduced(stmt)
            self._mentions[stmt] = {*free_in(inside), *own}
        return self._mentions[stmt]

    def _has_effects(self, stmt: Stmt) -> bool:
        """Whether it matters how many threads run it."""
        return not self.marks.sums.keys().isdisjoint(
            assigned_in([stmt]) & self._mentioned(stmt)
        ) or any(
            isinstance(inner, Atomic | Swap | Call)
            or (isinstance(inner, Block) and inner.label in self.marks.critical)
            for inner in walk([stmt])
        )

    def _is_personal(self, stmt: Stmt) -> bool:
        return not self.varying.isdisjoint(self._mentioned(stmt)) or self._has_effects(stmt)

    def _pieces(self, body: Body) -> Iterator[tuple[str, Body]]:
        """Plain statements come in runs, which are "same" or "personal"."""
        for role, group in groupby(body, self._role):
            run = tuple(group)
            if role != "plain":
                yield from ((role, (stmt,)) for stmt in run)
            elif personal := [at for at, stmt in enumerate(run) if self._is_personal(stmt)]:
                first, stop = personal[0], personal[-1] + 1
                yield from (("same", run[:first]), ("personal", run[first:stop]))
                yield "same", run[stop:]
            else:
                yield "same", run

    def _learn(self, body: Body) -> None:
        for role, run in self._pieces(body):
            if role in ("around", "steady"):
                for inner in bodies(run[0]):
                    self._learn(inner)
            elif role != "same":
                made = {v for stmt in run if not bodies(stmt) for v in introduced(stmt)}
                changed = {*assigned_in(run), *written_in(run), *made}
                self.varying |= changed & self.own

    def _with_arrays_inside(self, body: Body) -> Body:
        """An array that only one shared loop uses is that loop's."""
        leaves = [s for s in self._outline(body) if self._role(s) not in ("around", "steady")]
        arrays = {
            s.variable: s for s in leaves if isinstance(s, Let) and isinstance(s.value, Alloc)
        }
        users = Counter(v for stmt in leaves for v in self._mentioned(stmt) if v in arrays)
        moved = {
            stmt: [arrays[v] for v in arrays if users[v] == 2 and v in self._mentioned(stmt)]
            for stmt in leaves
            if self._is_shared(stmt)
        }
        gone = {let for lets in moved.values() for let in lets}
        self.own -= {let.variable for let in gone}

        def inside(loop: Stmt, depth: int, lets: list[Let]) -> Stmt:
            if depth == 1:
                return map_bodies(loop, lambda inner: (*lets, *inner))
            return map_bodies(loop, lambda inner: (inside(inner[0], depth - 1, lets),))

        def visit(body: Body) -> Body:
            return tuple(
                inside(stmt, self.marks.shared[stmt.index].depth, moved[stmt])
                if isinstance(stmt, Loop) and stmt in moved
                else map_bodies(stmt, visit)
                for stmt in body
                if stmt not in gone
            )

        return visit(body) if gone else body

    # --- The threads' variables ---

    def _survey(self, body: Body) -> None:
        for role, run in self._pieces(body):
            if role in ("around", "steady"):
                self.users.update(2 * variables(*operands(run[0])))
                for inner in bodies(run[0]):
                    self._survey(inner)
                continue
            mentioned = set[Variable]().union(*map(self._mentioned, run))
            self.users.update(mentioned)
            if role in ("personal", "critical"):
                # Threads that print, or that all do the same, show how many they are.
                self.is_counted |= any(isinstance(stmt, Call) for stmt in walk(run)) or any(
                    self._has_effects(stmt) and self.varying.isdisjoint(self._mentioned(stmt))
                    for stmt in run
                )
                if exit := early_exit(run):
                    reason = "threads may go different ways here, before they meet again"
                    raise Divergence(Refusal(exit.span, reason))

    def _make_room(self, body: Body, code: Sketch) -> None:
        self._survey(body)
        outline = list(self._outline(body))
        kept = [
            v for s in outline for v in introduced(s) if v in self.varying and self.users[v] > 1
        ]
        shapes: dict[Variable, tuple[Expr, ...]] = dict.fromkeys(kept, ())
        defined = {s.variable: s.value for s in outline if isinstance(s, Let)}
        bytes: Expr = ONE
        for variable in kept:
            size = ONE
            if isinstance(alloc := defined.get(variable), Alloc):
                size = self._before(alloc.shape[0], defined)
                shapes[variable] = (size,)
            bytes = make.add(bytes, make.mul(size, const(8)))
        free = make.op("min", const(self.room.threads), make.pieces(const(self.room.bytes), bytes))
        code.emit(Let(self.team.size, self.team.wanted if self.is_counted else free, code.span))
        for variable, shape in shapes.items():
            element = variable.type.element if isinstance(variable, ArrayVar) else variable.type
            self.places[variable] = code.array(
                variable.name,
                element,
                self._ordered(self.team.size, shape),
                "global",
                failure=self.room.failure,
            )

    def _before(self, value: Expr, defined: dict[Variable, Any]) -> Expr:
        """A size, as it can be worked out before the team starts."""
        for variable in variables(value):
            if variable in self.own:
                own = defined.get(variable)
                if variable.mutable or variable in self.varying or not isinstance(own, Expr):
                    reason = "the size of a private array is not known when its team starts"
                    raise Divergence(Refusal(self.loop.span, reason))
                (let,) = substitute((Let(variable, value, self.loop.span),), {variable: own})
                return self._before(operands(let)[0], defined)  # type: ignore[arg-type]
        return value

    def _ordered(self, thread: Expr, others: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return (*others, thread) if self.room.is_interleaved else (thread, *others)

    def _of_thread(self, body: Body, thread: Expr) -> Body:
        def rule(node: Any) -> Any:
            if type(node) is Load and node.array in self.places:
                return Load(self.places[node.array], self._ordered(thread, node.indices))
            return node

        scalars = {v: Load(a, (thread,)) for v, a in self.places.items() if isinstance(v, Var)}
        kept = tuple(
            stmt
            for stmt in body
            if not (isinstance(stmt, Let) and stmt.variable in self.places)
            or isinstance(stmt.value, Expr)
        )
        return substitute(rewrite_body(kept, rule), {**scalars, self.thread: thread})

    # --- The new code ---

    def _rewritten(self, body: Body) -> Iterator[Stmt]:
        for role, run in self._pieces(body):
            if role == "same":
                yield from run
            elif role == "once":
                yield from self._of_thread(bodies(bodies(run[0])[0][0])[0], ZERO)
            elif role == "critical":
                yield self._for_threads(bodies(run[0])[0], is_parallel=False)
            elif role == "personal":
                if any(not isinstance(s, Let) or isinstance(s.value, Expr) for s in run):
                    yield self._for_threads(run)
            elif role == "shared":
                yield from self._shared(run[0]) if isinstance(run[0], Loop) else ()
            else:
                # All threads have the same bounds or condition, so the first's will do.
                (bare,) = self._of_thread((map_bodies(run[0], lambda _: ()),), ZERO)
                new = dict(zip(operands(run[0]), operands(bare), strict=True))
                stmt = rewrite_operands(run[0], lambda node, new=new: new.get(node, node))  # type: ignore[misc]
                yield map_bodies(stmt, lambda inner: tuple(self._rewritten(inner)))

    def _parallel(self, loop: Loop) -> Loop:
        outer = assigned_in(loop.body).intersection(free_in((loop,)))
        sums = (Reduction(v, operator) for v, operator in self.marks.sums.items() if v in outer)
        return replace(loop, parallel=True, declared=True, reductions=tuple(sums))

    def _for_threads(self, body: Body, is_parallel: bool = True) -> Loop:
        thread = Var("thread", INDEX)
        loop = Loop(thread, ZERO, self.team.size, self._of_thread(body, thread), body[0].span)
        return self._parallel(loop) if is_parallel else loop

    def _shared(self, loop: Loop) -> Iterator[Stmt]:
        sharing, size = self.marks.shared.pop(loop.index), self.team.size
        if self.varying.isdisjoint(self._mentioned(loop)):

            def marked(stmt: Stmt, depth: int) -> Stmt:
                assert isinstance(stmt, Loop)
                inner = stmt.body if depth == 1 else (marked(stmt.body[0], depth - 1),)
                return self._parallel(replace(stmt, body=inner))

            yield marked(loop, sharing.depth)
            return
        code, count = Sketch(loop.span), make.trips(loop.start, loop.stop)
        is_dealt = self.room.is_interleaved and not (self.is_counted or sharing.is_static)
        if chunk := sharing.chunk or (ONE if is_dealt else None):
            turns = make.pieces(count, make.mul(chunk, size))
            with code.loop("turn", ZERO, turns) as turn:
                first = make.mul(make.add(make.mul(turn, size), self.thread), chunk)
                self._run(loop, first, chunk, code)
        else:
            least, rest = (make.op(name, count, size) for name in ("quotient", "remainder"))
            first = make.add(make.mul(self.thread, least), make.op("min", self.thread, rest))
            longer = make.cast(make.less(self.thread, rest), INDEX)
            self._run(loop, first, make.add(least, longer), code)
        yield self._for_threads(code.body)

    def _run(self, loop: Loop, first: Expr, length: Expr, code: Sketch) -> None:
        start = code.let("first", make.add(loop.start, first))
        stop = make.op("min", make.add(start, length), loop.stop)
        code.emit(replace(loop, start=start, stop=stop))
