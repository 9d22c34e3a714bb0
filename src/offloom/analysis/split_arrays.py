"""Which of a function's arrays are split by rows: its distributed arguments, and the arrays that it
makes and goes through beside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from offloom.analysis.accesses import Access, accesses_in
from offloom.analysis.aliasing import Families, bindings
from offloom.analysis.facts import Facts
from offloom.analysis.owners import Owners, Undistributable
from offloom.ir import make
from offloom.ir.nodes import Alloc, ArrayVar, Body, Expr, Function, Loop, Stmt, Variable, View
from offloom.ir.traverse import bodies, defined_in, walk


class SplitArrays:
    """The families in `whole` stay whole. With `seeds`, all that parallel loops fill are split."""

    def __init__(
        self, function: Function, facts: Facts, whole: Collection[Variable], seeds: bool
    ) -> None:
        self.function, self.facts, self.seeds = function, facts, seeds
        self.families = Families(function)
        self.rows: dict[Variable, Expr] = {}
        """By family, in terms of the parameters."""
        self.essential: set[Variable] = set()
        """The families that are as large as one that no rank holds whole."""
        self.owners = Owners(facts, self.rows_of, function.parameters)
        facts.define_all(function.body)
        self._makers: dict[Variable, list[Stmt]] = defaultdict(list)
        for stmt in walk(function.body):
            for variable, _ in bindings(stmt):
                if not isinstance(getattr(stmt, "value", stmt), ArrayVar | None):
                    self._makers[self.families.of(variable)].append(stmt)
        self._take_arguments()
        given = {self.families.of(parameter) for parameter in function.parameters}
        made = (family for family in self._makers if family not in {*given, *whole})
        self._candidates = {family: rows for family in made if (rows := self._rows_made(family))}
        for family, rows in self._candidates.items():
            shapes = ((own, block.type.ndim) for block, (own, _) in function.blocks.items())
            if any(self._are_equal(rows, own) and _ndim(family) >= ndim for own, ndim in shapes):
                self.rows[family] = rows
        while self._spread(function.body):
            pass

    def rows_of(self, array: ArrayVar) -> Expr | None:
        return self.rows.get(self.families.of(array))

    def _are_equal(self, first: Expr, second: Expr) -> bool:
        return self.facts.proves(make.equal(first, second))

    def _take_arguments(self) -> None:
        blocks = self.function.blocks
        for parameter in self.function.parameters:
            family = self.families.of(parameter)
            block = next((own for own in blocks if self.families.of(own) is family), None)
            if block is None or (family in self.rows and parameter in blocks):
                continue
            rows, span = (
                blocks[block].rows,
                self._makers[family][0].span
                if self._makers[family]
                else self.function.body[0].span,
            )
            if parameter not in blocks:
                reason = (
                    f"'{block.name}' may stand for '{parameter.name}', which is not distributed"
                )
                raise Undistributable(span, reason, [block])
            self.rows[family] = rows
            self.essential.add(family)
            for stmt in self._makers[family]:
                own = self._rows_of_maker(stmt)
                if own is None or not self.facts.expects(make.equal(own, rows)):
                    what = (
                        "a copy or view of another shape"
                        if own
                        else "reshaped, or handed on as a view"
                    )
                    raise Undistributable(stmt.span, f"'{block.name}' is {what}", [block])

    def _rows_of_maker(self, stmt: Stmt) -> Expr | None:
        match getattr(stmt, "value", None):
            case Alloc(shape=(rows, *_)):
                return self.owners.exactly_on_entry(rows)
            case View(base, _, (rows, *_)) if base in self.function.blocks:
                return rows
        return None

    def _rows_made(self, family: Variable) -> Expr | None:
        first, *others = [*map(self._rows_of_maker, self._makers[family])]
        alike = first and all(other and self._are_equal(first, other) for other in others)
        return first if alike else None

    def _swept(self, loop: Loop) -> Iterator[Access]:
        inside = defined_in(loop.body)
        for access in accesses_in(loop.body):
            rows = () if access.array in inside else access.indices[:1]
            if any(self.owners.moves_with(row, loop.index) for row in rows):
                yield access

    def _spread(self, body: Body) -> bool:
        """Whether it found more."""
        before = len(self.rows)
        for stmt in body:
            swept = list(self._swept(stmt)) if isinstance(stmt, Loop) else []
            split = [access.array for access in swept if self.rows_of(access.array)]
            is_seed = self.seeds and isinstance(stmt, Loop) and stmt.parallel and bool(swept)
            for access in swept if split or is_seed else ():
                family = self.families.of(access.array)
                if family in self._candidates and (split or access.writes):
                    self.rows[family] = self._candidates[family]
                    large = (a for a in split if self.families.of(a) in self.essential)
                    if access.writes and any(_ndim(a) <= _ndim(family) for a in large):
                        self.essential.add(family)
            for inner in () if split or is_seed else bodies(stmt):
                self._spread(inner)
        return len(self.rows) > before


def _ndim(array: Variable) -> int:
    return array.type.ndim if isinstance(array, ArrayVar) else 0
