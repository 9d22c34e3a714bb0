"""Share a function among ranks that each hold a block of the rows of its large arrays.

Every rank follows the same path. A parallel loop over rows is cut up, and other code that uses
such an array runs where its row is. Neighbouring pieces form a run, with one exchange before it.
"""

from __future__ import annotations

import hashlib
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple, TypeAlias

from offloom.analysis.accesses import accesses_in, own_accesses
from offloom.analysis.aliasing import Families, bindings, with_sources, written_in
from offloom.analysis.bounds import Bounds
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.analysis.footprints import Footprints, whole
from offloom.analysis.owners import NEAR, Home, Owners, Undistributable
from offloom.analysis.reductions import ORDERED
from offloom.analysis.split_arrays import SplitArrays
from offloom.ir import make
from offloom.ir.make import ZERO
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Body,
    Call,
    Check,
    Expr,
    Function,
    Let,
    Load,
    Loop,
    Repeat,
    Return,
    Stmt,
    Store,
    Var,
    Variable,
)
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    contains,
    defined_in,
    early_exit,
    free_in,
    is_stable,
    map_statements,
    rewrite_operands,
    substitute,
    used_in,
    walk,
)
from offloom.plan import loops
from offloom.plan.planner import Planner
from offloom.support.boundary import Apply, Constant
from offloom.support.diagnostics import CompileError, NotShared
from offloom.support.objects import after_changes
from offloom.transform.distribute import distribute
from offloom.transform.nests import nest_of
from offloom.transform.ranks import Output, Piece, RankCode, keeps_its_order
from offloom.transform.unflatten import unflattened

_FARTHEST_USE = 32
_ADVICE = (
    "Ranks hold blocks of the first axis, and a loop along it may use only nearby rows.\n"
    "  Pass the array whole (.gather()), or put another axis first."
)


class _Fence(NamedTuple):
    """Code that no run may span."""

    body: Body


Item: TypeAlias = Piece | _Fence | Stmt


def share_among_ranks(function: Function, planner: Planner) -> Function:
    pairs = combinations((block.rows for block in function.blocks.values()), 2)
    alike = (make.equal(a, b) for a, b in pairs if planner.samples[a] == planner.samples[b])
    function = replace(function, guards=(*function.guards, *alike))
    families = Families(function)
    given = set(map(families.of, function.blocks))
    plain = unflattened(function.body, lambda a: families.of(a) in given, Facts.at_entry(function))
    function = loops.find_parallel_loops(replace(function, body=plain), planner)
    if planner.options.shared:
        _refuse_effects(function, planner)
    kept_whole: set[Variable] = set()
    while True:
        facts = Facts.at_entry(function, planner.samples)
        attempt = replace(planner, remarks=[], outcomes=list(planner.outcomes))
        arrays = None
        try:
            arrays = SplitArrays(function, facts, kept_whole, planner.options.shared)
            sharer = _Sharer(function, arrays, attempt)
            body = sharer.emitted(sharer.items(function.body))
            break
        except Undistributable as refusal:
            kept_whole.add(_to_keep_whole(refusal, function, arrays, planner))
    if planner.options.shared and not any(run.sweeps for run in sharer.code.runs):
        raise NotShared(
            "it has no parallel loop whose rows can be split beforehand", function.body[0].span
        )
    function = sharer.code.finish(body, facts.guards, planner.number_arguments)
    planner.remarks += attempt.remarks
    text = re.sub(r"serial=\d+", "", repr((sharer.code.runs, function.guards)))
    planner.outcomes, planner.protocol = attempt.outcomes, hashlib.sha256(text.encode()).hexdigest()
    return replace(function, body=map_statements(function.body, loops.without_reductions))


def _refuse_effects(function: Function, planner: Planner) -> None:
    """Each device's thread would have them."""
    for stmt in walk(function.body):
        if isinstance(stmt, Call) and stmt.effect == "output":
            raise NotShared(f"it calls {stmt.label}", stmt.span)
    for outcome in planner.outcomes:
        if isinstance(outcome.template, Apply) and outcome.template[0] == Constant(after_changes):
            raise NotShared("it changes a field or a list", outcome.span)


def _to_keep_whole(
    refusal: Undistributable, function: Function, arrays: SplitArrays | None, planner: Planner
) -> Variable:
    """The family of an array that the function makes, and that every rank can afford."""
    given = {arrays.families.of(b) if arrays else b: own for b, own in function.blocks.items()}
    families = [arrays.families.of(a) if arrays else a for a in refusal.arrays]
    for family in families if arrays else ():
        is_large = arrays and family in arrays.essential and not planner.options.shared
        if family not in given and not is_large:
            return family
    if planner.options.shared:
        registers = (given[family].register for family in families if family in given)
        raise NotShared(refusal.reason, refusal.span, next(registers, None))
    raise CompileError(f"this cannot be distributed: {refusal.reason}", refusal.span, _ADVICE)


class _Sharer:
    def __init__(self, function: Function, arrays: SplitArrays, planner: Planner) -> None:
        self.arrays, self.planner, self.facts = arrays, planner, arrays.facts
        self.owners: Owners = arrays.owners
        self.code = RankCode(function, arrays, planner.outcomes, planner.gpu is not None)
        self.refusals: dict[Var, Undistributable] = {}
        """By their indices, why the loops that every rank goes through were not cut up."""
        self.settled: set[Stmt] = set()
        """Loads that are to stay statements of their own."""

    def _split(self, used: Sequence[Variable]) -> list[ArrayVar]:
        return [v for v in used if isinstance(v, ArrayVar) and self.arrays.rows_of(v)]

    # --- From statements to pieces ---

    def items(self, body: Body) -> list[Item]:
        pending, items = deque(body), list[Item]()

        def drained() -> Iterator[Stmt]:
            while pending:
                yield pending.popleft()

        for stmt in in_order(drained(), self.facts):
            if self._can_inline(stmt, pending):
                continue
            found = self._item(stmt)
            if isinstance(found, list):
                pending.extendleft(reversed(found))
            else:
                items.append(found)
        return items

    def _can_inline(self, stmt: Stmt, pending: deque[Stmt]) -> bool:
        """Puts a load into the statement that uses it, so that the two run in one place."""
        if not (isinstance(stmt, Let) and self.owners.accesses((stmt,))) or stmt in self.settled:
            return False
        near = tuple(islice(pending, _FARTHEST_USE))
        users = [at for at, other in enumerate(near) if stmt.variable in used_in([other])]
        if (
            stmt.variable.mutable
            or not isinstance(stmt.value, Expr)
            or len(users) != 1
            or not all(isinstance(other, Let | Check) for other in near[: users[0]])
            or not isinstance(near[users[0]], Let | Assign | Store)
            or used_in(pending).count(stmt.variable) > 2
            or stmt.variable in used_in(islice(pending, _FARTHEST_USE, None))
        ):
            return False
        (pending[users[0]],) = substitute((near[users[0]],), {stmt.variable: stmt.value})
        return True

    def _item(self, stmt: Stmt) -> Item | list[Stmt]:
        """A list is of statements that are to stand in its place."""
        accesses = self.owners.accesses((stmt,))
        for call in (s for s in walk([stmt]) if isinstance(s, Call)):
            if given := self._split([v for v in call.values if isinstance(v, ArrayVar)]):
                reason = f"{call.label} needs all of '{given[0].name}'"
                raise Undistributable(call.span, reason, given)
        if not accesses and not self._has_reduction_to_share(stmt):
            moves = self._split([*assigned_in([stmt])]) and bodies(stmt)
            is_fence = moves or contains([stmt], Call) or early_exit((stmt,))
            return _Fence((stmt,)) if is_fence else stmt
        if not bodies(stmt):
            return self._simple(stmt)
        if any(self.arrays.rows_of(access.array) for access in own_accesses(stmt)):
            return self._with_loads_apart(stmt, None)
        if isinstance(stmt, Loop):
            return self._loop(stmt)
        return _Fence((descend(stmt, self.facts, lambda body: self.emitted(self.items(body))),))

    def _has_reduction_to_share(self, stmt: Stmt) -> bool:
        return self.planner.options.shared and any(
            isinstance(s, Loop) and s.parallel and s.reductions and self._length(s)
            for s in _outside_parallel_loops((stmt,))
        )

    def _length(self, loop: Loop) -> Expr | None:
        return self.owners.exactly_on_entry(make.trips(loop.start, loop.stop))

    def _simple(self, stmt: Stmt) -> Item | list[Stmt]:
        accesses = self.owners.accesses((stmt,))
        is_plain = isinstance(stmt, Store) or (
            isinstance(stmt, Let | Assign) and isinstance(stmt.variable, Var)
        )
        try:
            if is_plain:
                piece = self._of_one_row(stmt)
                if len(accesses) == 1 or not self._reaches_far(piece.home):
                    return self._allowed(piece)
        except Undistributable:
            if stmt in self.settled or len({a.indices[0] for a in accesses}) == 1:
                raise
        if not is_plain and any(access.writes for access in accesses):
            raise Undistributable(stmt.span, "it is an atomic update", [accesses[0].array])
        return self._with_loads_apart(stmt, next((a for a in accesses if a.writes), None) and stmt)

    def _reaches_far(self, home: Home) -> bool:
        ends = (end for distance in home.distances for end in (distance.low, distance.high))
        sizes = (self.facts.sample(self.facts.symbols.polynomial(end)) for end in ends)
        return any(size is None or abs(size) > NEAR for size in sizes)

    def _with_loads_apart(self, stmt: Stmt, store: Stmt | None) -> list[Stmt]:
        """Every rank gets the elements that it reads, but for the one that it writes."""
        lets: list[Stmt] = []
        place = Load(store.array, store.indices) if isinstance(store, Store) else None

        def rule(node: object) -> object:
            if not (isinstance(node, Load) and self.arrays.rows_of(node.array)) or node == place:
                return node
            lets.append(Let(own := Var(node.array.name, node.type), node, stmt.span))
            return own

        rest = rewrite_operands(stmt, rule)
        self.settled.update((*lets, rest))
        return [*lets, rest]

    def _of_one_row(self, stmt: Stmt) -> Piece:
        self.facts.define_all([stmt] if bodies(stmt) else [])
        return self._with_outputs(Piece(stmt, self.owners.of_one_row((stmt,))))

    def _allowed(self, piece: Piece) -> Piece:
        """Not if a loop around it would go through the rows with a message for each."""
        if piece.numbers or piece.outputs or piece.may_fail or not piece.is_aligned:
            in_turn = {loop.index for loop in self.owners.around}
            for loop in self.owners.around:
                is_over_rows = self.owners.moves_with(piece.home.row, loop.index)
                cut = (s for s in walk(loop.body) if isinstance(s, Loop) and s.index not in in_turn)
                if is_over_rows and not any(map(self._sweeps, cut)):
                    raise self.refusals[loop.index]
        return piece

    def _loop(self, loop: Loop) -> Item | list[Stmt]:
        self.facts.define_all([loop])
        used = [access.array for access in self.owners.accesses((loop,))]
        reason = f"its iterations depend on each other ({self.planner.obstacle_of(loop)})"
        reason = "its rows cannot be told beforehand" if loop.parallel else reason
        refusal = general = Undistributable(loop.span, reason, used)
        rebinds = self._split([v for stmt in walk(loop.body) for v, _ in bindings(stmt)])
        if not (rebinds or early_exit(loop.body) or contains(loop.body, Call)):
            if loop.parallel:
                try:
                    if found := self._parallel(loop):
                        return found
                except Undistributable as first:
                    refusal = first
            with suppress(Undistributable):
                if used and not any(map(self._sweeps, walk([loop]))):
                    return self._allowed(self._of_one_row(loop))
            is_map = loop.parallel and not loop.reductions
            if is_map and len(parts := distribute(loop, lambda _: True)) > 1:
                return [*parts]
        cut = (s for s in walk(loop.body) if isinstance(s, Loop) and self._is_over_rows(s))
        if self.planner.options.shared and (self._sweeps(loop) or self._are_uneven(cut, loop)):
            raise refusal  # Devices do better to hold an array whole than to take rows in turn.
        self.refusals[loop.index] = refusal
        try:
            return self._in_turn(replace(loop, parallel=False, reductions=()))
        except Undistributable:
            if refusal is not general:
                raise refusal from None
            raise

    def _without_data(self, stmt: Stmt) -> Bounds:
        """To it, what is made of counters and of values from outside the statement is outer."""
        counters = {loop.index for loop in walk([stmt]) if isinstance(loop, Loop)}
        return Bounds(self.facts, defined_in([stmt]) - counters)

    def _are_uneven(self, inner: Iterable[Loop], outer: Stmt) -> bool:
        """Whether the bounds of any of the loops are data that the outer statement looks up."""
        ends = (self.facts.symbols.polynomial(end) for s in inner for end in (s.start, s.stop))
        return not all(map(self._without_data(outer).is_outer, ends))

    def _is_over_rows(self, loop: Loop) -> bool:
        accesses = self.owners.accesses(loop.body)
        return any(self.owners.moves_with(access.indices[0], loop.index) for access in accesses)

    def _sweeps(self, stmt: Stmt) -> bool:
        """Whether it is a parallel loop over more than a few rows."""
        return (
            isinstance(stmt, Loop)
            and stmt.parallel
            and self._is_over_rows(stmt)
            and self.facts.interval(make.trips(stmt.start, stmt.stop))[1] > NEAR
        )

    def _parallel(self, loop: Loop) -> Piece | list[Stmt] | None:
        owners = self.owners
        if not (accesses := owners.accesses(loop.body)):
            if not (loop.reductions and (length := self._length(loop)) and is_stable(loop.start)):
                return None
            home = Home(None, length, make.sub(loop.index, loop.start), (ZERO, length))
            return self._with_outputs(Piece(loop, home, (1, make.op("neg", loop.start))))
        if found := owners.of_sweep(loop):
            return self._with_outputs(Piece(loop, found[0], found[1:]))
        nest = nest_of(loop, self.code.aliases)
        for inner in () if keeps_its_order(loop) else nest.loops[1:]:
            if self._sweeps(inner) and set(inner.reductions) == set(loop.reductions):
                others = (own for own in nest.loops if own is not inner)
                return [replace(nest, loops=(inner, *others)).as_loop()]
        data = Bounds(
            self.facts,
            defined_in([loop]) - {s.index for s in walk(loop.body) if isinstance(s, Loop)},
        )
        rows = (self.facts.symbols.polynomial(access.indices[0]) for access in accesses)
        if all(map(data.is_outer, rows)) or any(map(self._sweeps, walk(loop.body))):
            return None
        return self._scattered(loop)

    def _scattered(self, loop: Loop) -> Piece:
        """Each iteration finds its row, and then only the rank that has it goes on."""
        outer = {*written_in(loop.body), *assigned_in(loop.body)} - defined_in(loop.body)
        lead = next(
            at
            for at, stmt in enumerate(loop.body)
            if self.owners.accesses((stmt,)) or outer & {*written_in((stmt,)), *assigned_in([stmt])}
        )
        with self.facts.scope():
            self.facts.count(loop.index, loop.start, loop.stop)
            for stmt in loop.body[:lead]:
                self.facts.step_over(stmt)
            home = self.owners.of_one_row(loop.body[lead:])
        if home.span or keeps_its_order(loop):
            assert home.array is not None
            raise Undistributable(loop.span, "its rows cannot be told apart", [home.array])
        return self._with_outputs(Piece(loop, home, lead=lead))

    def _with_outputs(self, piece: Piece) -> Piece:
        stmt, body = piece.stmt, (piece.stmt,)
        is_shared = piece.line is not None or piece.lead is not None
        operators = dict(stmt.reductions) if is_shared and isinstance(stmt, Loop) else {}
        inside, footprints = defined_in(body), Footprints(self.facts)
        written = with_sources(written_in(body), body) - inside
        others = [a for a in sorted(written, key=lambda a: a.serial) if not self.arrays.rows_of(a)]
        boxes = [box for box in footprints.of(body) if box.mode != "read"] if others else []
        used = [access.array for access in self.owners.accesses(body)]
        if any(isinstance(v, ArrayVar) for v in assigned_in(body) - inside):
            raise Undistributable(stmt.span, "it makes a list or an array grow", used)
        for array in others:
            if operators.get(array) in ORDERED or array not in written_in(body):
                raise Undistributable(
                    stmt.span, f"its writes to '{array.name}' have an order", used
                )
            own = [box for box in boxes if box.array is array]
            (use,) = footprints.uses(
                own if len(own) == 1 else [whole(array, "update")], "host", stmt
            )
            reads = (access.array for access in accesses_in(body) if not access.writes)
            is_read = any(self.code.aliases.may_touch(array, other) for other in reads)
            is_overwritten = use.mode == "overwrite" and not is_read
            piece.outputs.append(Output(array, use.section, operators.get(array), is_overwritten))
        return piece

    def _in_turn(self, loop: Loop) -> Item:
        """A loop that every rank goes through."""
        found: list[Item] = []

        def collect(body: Body) -> Body:
            found.extend(self.items(body))
            return body

        self.owners.around.append(loop)
        descend(loop, self.facts, collect)
        self.owners.around.pop()
        plain = [item for item in found if not isinstance(item, _Fence)]
        pieces = [item for item in plain if isinstance(item, Piece)]
        if len(plain) < len(found) or not self._can_run_ahead(loop, pieces):
            return _Fence((replace(loop, body=self.emitted(found)),))
        self._remark(pieces, "one exchange of halos serves several steps")
        sent = sorted(self._split(free_in((loop,))), key=lambda array: array.serial)
        return _Fence(self.code.repeated(loop, plain, sent))

    def _can_run_ahead(self, loop: Loop, pieces: list[Piece]) -> bool:
        """Whether it pays, and is harmless, to compute with rows that are out of date."""
        # Where rows are planes, a device loses more by sending thick halos than it saves.
        on_devices = self.planner.gpu or self.planner.options.shared
        if on_devices and any(array.type.ndim > 2 for array in self._split(free_in((loop,)))):
            return False
        written = {self.arrays.families.of(array) for array in written_in(loop.body)}
        for piece in pieces:
            inner = [stmt for stmt in walk([piece.stmt]) if isinstance(stmt, Loop)]
            if (
                piece.home.span is None
                or piece.numbers
                or piece.outputs
                or contains([piece.stmt], Check | Return | Repeat)
                or self._are_uneven(inner[1:], piece.stmt)
                or any(
                    d.ratio != 1 or (d.wraps and self.arrays.families.of(d.array) in written)
                    for d in piece.home.distances
                )
            ):
                return False
        return not all(piece.is_aligned for piece in pieces)

    # --- From pieces to runs ---

    def emitted(self, items: list[Item]) -> Body:
        done: list[Stmt] = []
        run: list[Piece | Stmt] = []
        fresh: set[Variable] = set()
        """Arrays whose halos are as good as their rows, since nothing has been written yet."""

        def close() -> None:
            done.extend(self._run(run, fresh) if run else ())
            fresh.difference_update(*(written_in((i.stmt,)) for i in run if isinstance(i, Piece)))
            run.clear()

        for item in items:
            if isinstance(item, _Fence):
                close()
                done += item.body
                fresh -= set(used_in(item.body))
            elif isinstance(item, Piece):
                if item.home.span is None or self._wraps_what_is_written(item, run):
                    close()
                run.append(item)
                if item.home.span is None or item.numbers or item.outputs:
                    close()
            elif isinstance(item, Let) and isinstance(item.value, Alloc):
                fresh |= set() if item.variable.mutable and not run else {item.variable}
                (run or done).append(item)
            else:
                if self._split([variable for variable, _ in bindings(item)]):
                    close()
                    fresh -= {*used_in([item]), *assigned_in([item])}
                (run or done).append(item)
        close()
        return tuple(done)

    def _wraps_what_is_written(self, piece: Piece, run: Sequence[Piece | Stmt]) -> bool:
        written = written_in(tuple(item.stmt for item in run if isinstance(item, Piece)))
        wrapped = (distance.array for distance in piece.home.distances if distance.wraps)
        return any(self.code.aliases.may_touch(a, b) for a in wrapped for b in written)

    def _run(self, run: list[Piece | Stmt], fresh: set[Variable]) -> Body:
        pieces = [item for item in run if isinstance(item, Piece)]
        used = dict.fromkeys(d.array for piece in pieces for d in piece.home.distances)
        sent = [] if all(p.is_aligned for p in pieces) else [a for a in used if a not in fresh]
        first = pieces[0]
        # On a CPU, loops that pass temporaries on gain more from running row by row together.
        feeds = not self.planner.gpu and len(pieces) > 1 and written_in((first.stmt,)) <= fresh
        is_in_place = any(not written_in((piece.stmt,)).isdisjoint(sent) for piece in pieces[1:2])
        overlaps = (
            bool(sent)
            and isinstance(first.stmt, Loop)
            and first.line is not None
            and not keeps_its_order(first.stmt)
            and (not feeds or (is_in_place and len(pieces) == 2))
        )
        how = "halos arrive while the interior is computed" if overlaps else "halos arrive first"
        self._remark(pieces, how if sent else "")
        return self.code.run(run, sent, overlaps)

    def _remark(self, pieces: list[Piece], exchange: str) -> None:
        for piece in pieces:
            name = f" of '{piece.home.array.name}'" if piece.home.array else ""
            how = "is split by the rows" if piece.line else "runs on the rank that has its row"
            parts = [how + name if name else "is split among the ranks"]
            reads = [d for d in piece.home.distances if not (d.writes or d.aligned)]
            for array in dict.fromkeys(distance.array for distance in reads):
                ends = [e for d in reads if d.array is array for e in (d.low, d.high)]
                known = [self.facts.sample(self.facts.symbols.polynomial(end)) or 0 for end in ends]
                parts.append(f"reads rows {min(known):+} to {max(known):+} of '{array.name}'")
            parts += [exchange] if exchange and reads else []
            parts += ["every rank gets its results"] if piece.numbers or piece.outputs else []
            self.planner.remark(piece.stmt.span, "distributed", "; ".join(parts))


def _outside_parallel_loops(body: Body) -> Iterator[Stmt]:
    for stmt in body:
        yield stmt
        for inner in () if isinstance(stmt, Loop) and stmt.parallel else bodies(stmt):
            yield from _outside_parallel_loops(inner)
