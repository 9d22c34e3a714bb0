"""Write the code that one rank runs: its own rows of each loop, and the calls that pass data.

`sharing/geometry.py` works out which rows those are, on entry. The code only looks them up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from offloom.analysis.aliasing import Aliases
from offloom.analysis.owners import Home
from offloom.analysis.reductions import COMPANION, ORDERED, identity, type_of
from offloom.analysis.split_arrays import SplitArrays
from offloom.ir import make
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import (
    AGAIN,
    Alloc,
    ArrayVar,
    Assign,
    Body,
    Call,
    Check,
    Expr,
    Extent,
    Function,
    If,
    Let,
    Load,
    Loop,
    Operand,
    Return,
    Section,
    Stmt,
    Store,
    Var,
    Variable,
    View,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    defined_in,
    introduced,
    map_statements,
    replacing,
    rewrite_body,
    substitute,
    walk,
)
from offloom.ir.types import I64, INDEX, ArrayType, ScalarType
from offloom.sharing import outline, steps
from offloom.sharing.outline import ENDLESS
from offloom.support import boundary
from offloom.support.boundary import Apply, ArrayKind, Constant, NumberKind, Outcome, Template
from offloom.transform.segment import merging


class Output(NamedTuple):
    """An array that every rank holds whole, and that each writes a part of."""

    array: ArrayVar
    section: Section
    operator: str | None
    is_overwritten: bool


@dataclass
class Piece:
    """A statement that ranks share by its home's rows."""

    stmt: Stmt
    home: Home
    line: tuple[int, Expr] | None = None
    """For a loop that is cut up: the step and the start of its rows."""
    lead: int | None = None
    """For a loop that every rank goes through: the statements of its body that all run."""
    outputs: list[Output] = field(default_factory=list)

    @property
    def numbers(self) -> list[Var]:
        """The scalars that it gives values."""
        own = introduced(self.stmt) if isinstance(self.stmt, Let) else ()
        changed = {*own, *(assigned_in([self.stmt]) - defined_in([self.stmt]))}
        return sorted((v for v in changed if isinstance(v, Var)), key=lambda v: v.serial)

    @property
    def is_aligned(self) -> bool:
        return all(distance.aligned for distance in self.home.distances)

    @property
    def may_fail(self) -> bool:
        """On some ranks only."""
        own = self.stmt.body[self.lead :] if isinstance(self.stmt, Loop) else (self.stmt,)
        return any(isinstance(stmt, Check | Return) for stmt in walk(own))


def _dtype(type: ScalarType) -> str:
    return "int64" if type is INDEX else type.label


class RankCode:
    """`outcomes` gets those that the code adds."""

    def __init__(
        self, function: Function, arrays: SplitArrays, outcomes: list[Outcome], on_device: bool
    ) -> None:
        self.function, self.arrays, self.outcomes = function, arrays, outcomes
        self.on_device, self.aliases = on_device, Aliases(function)
        self.families: dict[Variable | Expr, Expr] = dict(
            sorted(arrays.rows.items(), key=lambda item: item[0].serial)
        )
        """With their rows. A loop over no array has its length for a family."""
        self.runs: list[outline.Run] = []
        self._numbers: dict[Expr, int] = {}
        self._entries: list[Var] = []

    def _number(self, value: Expr) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def _family(self, array: ArrayVar) -> int:
        return list(self.families).index(self.arrays.families.of(array))

    def _look_up(self, names: Sequence[str]) -> list[Var]:
        self._entries += (new := [Var(name, INDEX) for name in names])
        return new

    def call(
        self,
        code: Sketch,
        function: Callable[..., Any],
        *arguments: Operand | Constant | boundary.Tuple,
        results: Sequence[Variable] = (),
    ) -> None:
        """It may write all the arrays that it is given."""
        values = tuple(a for a in arguments if not isinstance(a, Constant | boundary.Tuple))
        arrays = tuple(value for value in values if isinstance(value, ArrayVar))
        there = self.on_device and bool(arrays)

        def template(argument: Any) -> Template:
            if isinstance(argument, ArrayVar):
                return boundary.Array(
                    _dtype(argument.type.element), argument.type.ndim, True, there
                )
            if isinstance(argument, Constant | boundary.Tuple):
                return argument
            is_count = argument.type is INDEX and function not in (
                steps.gathered,
                steps.of_the_owner,
            )
            return boundary.Number(NumberKind(_dtype(argument.type), is_count))

        kinds = tuple(
            ArrayKind(_dtype(r.type.element), (0,), "dense", True)
            if isinstance(r, ArrayVar)
            else NumberKind(_dtype(r.type), False)
            for r in results
        )
        whole = Apply(Constant(function), tuple(map(template, arguments)))
        self.outcomes.append(Outcome("call", whole, code.span, kinds))
        call = Call(len(self.outcomes) - 1, values, tuple(results), arrays, "", code.span, "output")
        code.emit(replace(call, effect="device") if there else call)

    # --- Runs ---

    def _declare(
        self, pieces: list[Piece], arrays: list[ArrayVar], sent: list[ArrayVar], repeats: bool
    ) -> Constant:
        families, sweeps = self.arrays.families, []
        for home in (piece.home for piece in pieces):
            if home.array is None:
                self.families.setdefault(home.rows, home.rows)
            touches = (
                outline.Touch(
                    arrays.index(d.array),
                    *d.ratio.as_integer_ratio(),
                    self._number(d.low),
                    self._number(d.high),
                    d.writes,
                    d.wraps,
                )
                for d in home.distances
            )
            first, stop = map(self._number, home.span or (ZERO, make.op("max", home.rows, ONE)))
            family = (
                self._family(home.array) if home.array else list(self.families).index(home.rows)
            )
            sweeps.append(outline.Sweep(family, first, stop, tuple(dict.fromkeys(touches))))

        def meet(first: ArrayVar, second: ArrayVar) -> bool:
            is_kin = families.of(first) is families.of(second)
            return is_kin if repeats else self.aliases.may_touch(first, second)

        meets = tuple(tuple(at for at, b in enumerate(arrays) if meet(a, b)) for a in arrays)
        numbers = tuple(map(self._family, arrays)), meets, tuple(map(arrays.index, sent))
        self.runs.append(outline.Run(tuple(sweeps), *numbers, repeats))
        return Constant(len(self.runs) - 1)

    def run(self, items: Sequence[Piece | Stmt], sent: list[ArrayVar], overlaps: bool) -> Body:
        """The first item is a piece, and only the last piece has results for all ranks."""
        pieces = [item for item in items if isinstance(item, Piece)]
        used = (distance.array for piece in pieces for distance in piece.home.distances)
        number = self._declare(pieces, list(dict.fromkeys(used)), sent, repeats=False)
        self._look_up(outline.RUN_ENTRIES)
        code, after = Sketch(pieces[0].stmt.span), Sketch(pieces[-1].stmt.span)
        if sent:
            self.call(code, steps.start_exchange if overlaps else steps.exchange, number, *sent)
        for item in items:
            if isinstance(item, Piece):
                self._piece(item, code, after, sent if overlaps and item is items[0] else [])
            else:
                code.emit(item)
        if any(piece.may_fail for piece in pieces):
            code.statements = list(map_statements(code.body, self._failing_together))
            self.call(code, steps.agree)
        return *code.body, *after.body

    def repeated(self, loop: Loop, items: Sequence[Piece | Stmt], sent: list[ArrayVar]) -> Body:
        """Several steps follow each exchange. In the rows around its own, a rank computes what its
        neighbours do, and the part of that which is right shrinks from step to step."""
        pieces = [item for item in items if isinstance(item, Piece)]
        used = (distance.array for piece in pieces for distance in piece.home.distances)
        number = self._declare(pieces, list(dict.fromkeys((*sent, *used))), sent, repeats=True)
        (count,), code, step = (
            self._look_up(outline.RUN_ENTRIES),
            Sketch(loop.span),
            Sketch(loop.span),
        )
        for item in items:
            if isinstance(item, Piece):
                self._piece(item, step, step, [])
            else:
                step.emit(item)
        start, stop = code.let("start", loop.start), code.let("stop", loop.stop)
        with code.loop("round", ZERO, make.pieces(make.trips(start, stop), count)) as round:
            self.call(code, steps.exchange, number, *sent)
            first = code.let("first", make.add(start, make.mul(round, count)))
            end = code.let("end", make.add(first, make.op("min", count, make.sub(stop, first))))
            code.emit(replace(loop, start=first, stop=end, body=step.body))
        return code.body

    def _failing_together(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Check | Return):
            old = self.outcomes[stmt.outcome]
            template = Apply(Constant(steps.fail), (old.template, Constant(str(old.span))))
            self.outcomes.append(old._replace(template=template))
            stmt = replace(stmt, outcome=len(self.outcomes) - 1)
        yield stmt

    # --- Pieces ---

    def _piece(self, piece: Piece, code: Sketch, after: Sketch, awaited: list[ArrayVar]) -> None:
        """`after` gets what gives every rank the results."""
        first, stop, own_first, own_stop, *inner = self._look_up(outline.SWEEP_ENTRIES)
        home, code.span = piece.home, piece.stmt.span
        (stmt,) = _with_halos((piece.stmt,), home.wrapped)
        is_own = make.within(home.row, own_first, own_stop)
        if not all(distance.aligned for distance in home.distances if distance.writes):
            results: set[Variable] = {*piece.numbers, *(output.array for output in piece.outputs)}
            (stmt,) = map_statements((stmt,), lambda s: [_only_if(is_own, s, results, piece)])
        for array, section, operator, is_overwritten in piece.outputs:
            if operator or is_overwritten:
                start = identity(operator or "or", type_of(array)), Constant(not operator)
                self.call(code, steps.before_terms, array, *start, *chain(*section))
            else:
                self.call(code, steps.before_writes, array, *chain(*section))
        if piece.line is None and piece.lead is None:
            self._of_one_row(piece, stmt, make.within(home.row, first, stop), is_own, code, after)
        else:
            assert isinstance(stmt, Loop)
            loop = self._reducing(stmt, code, after)
            if piece.line is None:
                rest = If(
                    make.within(home.row, first, stop), loop.body[piece.lead :], (), loop.span
                )
                code.emit(replace(loop, body=(*loop.body[: piece.lead], rest)))
            elif awaited:
                self._inside_first(loop, piece.line, (first, *inner, stop), awaited, code)
            else:
                code.emit(_cut(loop, piece.line, first, stop, code))
        for array, section, operator, _ in reversed(piece.outputs):
            self.call(after, steps.after_writes, array, Constant(operator), *chain(*section))

    def _inside_first(
        self,
        loop: Loop,
        line: tuple[int, Expr],
        edges: Sequence[Expr],
        awaited: list[ArrayVar],
        code: Sketch,
    ) -> None:
        """The interior, and then the rows on each side of it."""
        with code.loop("part", ZERO, const(3)) as part:
            with code.when(make.equal(part, ONE)):
                self.call(code, steps.finish_exchange, *awaited)
            first, stop = (
                code.let(
                    "edge",
                    make.select(
                        make.equal(part, ZERO), b, make.select(make.equal(part, ONE), a, c)
                    ),
                )
                for a, b, c in (edges[:3], edges[1:])
            )
            code.emit(_cut(loop, line, first, stop, code))

    def _reducing(self, loop: Loop, code: Sketch, after: Sketch) -> Loop:
        scalars = tuple(own for own in loop.reductions if isinstance(own.target, Var))
        if not scalars:
            return loop
        own: dict[Any, Var] = {
            t: code.mutable(t.name, identity(op, type_of(t))) for t, op in scalars
        }
        parts = {t: ArrayVar("parts", ArrayType(v.type, (1,), True)) for t, v in own.items()}
        self.call(after, steps.gathered, *own.values(), results=list(parts.values()))
        rank, count = Var("rank", INDEX), Extent(next(iter(parts.values())), 0)
        found = {target: Load(array, (rank,)) for target, array in parts.items()}
        after.emit(replace(merging(scalars, found, rank, count, loop), rare=True))
        (changed,) = substitute((loop,), own)
        assert isinstance(changed, Loop)
        return changed

    def _of_one_row(
        self, piece: Piece, stmt: Stmt, runs: Expr, is_own: Expr, code: Sketch, after: Sketch
    ) -> None:
        numbers = piece.numbers
        own: dict[Any, Var] = {
            v: code.mutable(v.name, const(0, v.type) if isinstance(stmt, Let) else v)
            for v in numbers
        }
        is_owner = code.let("is_owner", is_own)
        if isinstance(stmt, Let):
            assert stmt.value is not None
            stmt = Assign(stmt.variable, stmt.value, stmt.span)
        code.emit(If(runs, substitute((stmt,), own), (), stmt.span))
        if numbers:
            found = [Var(v.name, v.type) for v in numbers]
            self.call(after, steps.of_the_owner, is_owner, *own.values(), results=found)
            kind = Let if isinstance(piece.stmt, Let) else Assign
            after.emit(*(kind(*pair, stmt.span) for pair in zip(numbers, found, strict=True)))

    # --- The function ---

    def finish(self, body: Body, guards: Sequence[Expr], numbers: Sequence[int]) -> Function:
        """`numbers` are the registers of the arguments that are numbers."""
        function, code = self.function, Sketch(body[0].span)
        windows = [[Var(name, INDEX) for name in outline.FAMILY_ENTRIES] for _ in self.families]
        given = (
            boundary.Tuple(
                tuple(
                    boundary.Reached(register)
                    for block, (_, register) in function.blocks.items()
                    if self.arrays.families.of(block) is family
                )
            )
            for family in self.families
        )
        whole = outline.Outline(tuple(map(self._number, self.families.values())), tuple(self.runs))
        table = ArrayVar("table", ArrayType(I64, (1,), True))
        alike = boundary.Tuple(tuple(map(boundary.Reached, numbers)))
        arguments = Constant(whole), boundary.Tuple(tuple(given)), alike, *self._numbers
        self.call(code, steps.begin, *arguments, results=[table])
        has_moved = make.op("ne", Load(table, (const(outline.AGAIN),)), const(0, I64))
        code.emit(If(has_moved, (Return(AGAIN, (), code.span),), (), code.span))
        for at, variable in enumerate((*chain(*windows), *self._entries), 1):
            # The bounds are for the analyses.
            least = {"steps": 1, "length": 1}.get(variable.name, -ENDLESS)
            value = make.op("max", make.cast(Load(table, (const(at),)), INDEX), const(least))
            code.emit(Let(variable, make.op("min", value, const(ENDLESS)), code.span))
        body = self._in_blocks(map_statements(body, self._handing_back), windows)
        return replace(function, body=(*code.body, *body), guards=(*function.guards, *guards))

    def _handing_back(self, stmt: Stmt) -> Iterator[Stmt]:
        if isinstance(stmt, Return | Check):
            old, values = self.outcomes[stmt.outcome], iter(stmt.values)

            def adopted(leaf: Template) -> Template:
                value = next(values)
                if not (isinstance(value, ArrayVar) and self.arrays.rows_of(value)):
                    return leaf
                return Apply(Constant(steps.adopt), (leaf, Constant(self._family(value))))

            template = boundary.with_values(old.template, adopted)
            self.outcomes.append(old._replace(template=Apply(Constant(steps.end), (template,))))
            stmt = replace(stmt, outcome=len(self.outcomes) - 1)
        yield stmt

    def _in_blocks(self, body: Body, windows: list[list[Var]]) -> Body:
        """From rows of the whole arrays to those of their blocks."""
        rows_of, blocks = self.arrays.rows_of, dict[Any, ArrayVar]()

        def rule(node: Any) -> Any:
            if isinstance(node, Extent) and node.axis == 0:
                return rows_of(node.array) or node
            if isinstance(node, Load) and rows_of(node.array):
                offset, _ = windows[self._family(node.array)]
                return Load(node.array, (make.sub(node.indices[0], offset), *node.indices[1:]))
            return node

        def change(stmt: Stmt) -> Iterator[Stmt]:
            match stmt:
                case Let(array, View(base)) if base in self.function.blocks:
                    blocks[array] = base
                case Let(ArrayVar() as array, Alloc() as alloc) | Assign(
                    ArrayVar() as array, Alloc() as alloc
                ) if rows_of(array):
                    _, length = windows[self._family(array)]
                    yield replace(stmt, value=replace(alloc, shape=(length, *alloc.shape[1:])))
                case _:
                    yield stmt

        body = map_statements(rewrite_body(body, rule), change)
        return substitute(body, blocks)


def _with_halos(body: Body, wrapped: dict[Load, Load]) -> Body:
    return rewrite_body(body, replacing(wrapped)) if wrapped else body


def _only_if(is_own: Expr, stmt: Stmt, results: set[Variable], piece: Piece) -> Stmt:
    """Of the ranks that run an iteration, only its owner may count it."""
    counts = (isinstance(stmt, Store) and stmt.array in results) or (
        isinstance(stmt, Assign) and stmt.variable in results and piece.line is not None
    )
    return If(is_own, (stmt,), (), stmt.span) if counts else stmt


def _cut(loop: Loop, line: tuple[int, Expr], first: Expr, stop: Expr, code: Sketch) -> Loop:
    """The iterations whose rows lie between these."""
    step, start = line

    def from_row(row: Expr) -> Expr:
        return make.op("floordiv", make.add(make.sub(row, start), const(step - 1)), const(step))

    return replace(
        loop,
        start=code.let("start", make.op("max", loop.start, from_row(first))),
        stop=code.let("stop", make.op("min", loop.stop, from_row(stop))),
    )


def keeps_its_order(loop: Loop) -> bool:
    return any(operator in (*ORDERED, COMPANION) for _, operator in loop.reductions)
