"""Ways to write a place or a number in C at some point, and what they then stand for.

A directive is written once but runs in every call of its function, so each name is also read back
at each of those points.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from offloom.frontend.c.syntax import ADDRESS, INTEGER, Field, Type
from offloom.ir import make
from offloom.ir.nodes import Const, Expr, Op, Var
from offloom.ir.traverse import nodes, rewrite
from offloom.ir.types import BOOL, INDEX
from offloom.mapping.families import Model
from offloom.mapping.numbers import conditions
from offloom.mapping.storage import Pointer, Storage, Value, is_set, ordered, through
from offloom.mapping.trace import Point
from offloom.mapping.tracing.containers import SIZE_AT, element_of, library_name

_SPELLINGS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "floordiv": "/",
    "mod": "%",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
    "and": "&",
    "or": "|",
}
_TIGHTNESS = {"mul": 3, "floordiv": 3, "mod": 3, "add": 2, "sub": 2}


class Formula(NamedTuple):
    """An integer. Some of its symbols stand for paths; the others are macros and counters."""

    expr: Expr
    paths: tuple[tuple[Var, Path], ...] = ()

    def text(self, names: dict[Expr, str]) -> str:
        atoms = {symbol: path.text(names) for symbol, path in self.paths}
        narrow = {symbol for symbol, path in self.paths if path.type.size < 8}
        return _spelt(self.expr, names | atoms, narrow, 0)


def _spelt(expr: Expr, names: dict[Expr, str], narrow: set[Var], needed: int) -> str:
    def part(inner: Expr, tightness: int) -> str:
        return _spelt(inner, names, narrow, tightness)

    match expr:
        case Const(value):
            return str(int(value))
        case Op("max", (Op("sub", (left, right)) as gap, Const(0))):
            return f"({part(left, 2)} > {part(right, 2)} ? {part(gap, 1)} : 0)"
        case Op("min" | "max" as name, (left, right)):
            first, second = part(left, 2), part(right, 2)
            return f"({first} {'<' if name == 'min' else '>'} {second} ? {first} : {second})"
        case Op("select", (test, then, otherwise)):
            return f"({part(test, 1)} ? {part(then, 1)} : {part(otherwise, 1)})"
        case Op(name, (left, right)):
            own = _TIGHTNESS.get(name, 1)
            if name in ("and", "or"):
                operator = _SPELLINGS[name] * (2 if expr.type is BOOL else 1)
                return f"({part(left, 2)} {operator} {part(right, 2)})"
            # A product of two `int`s may be too large for one.
            is_narrow = not narrow.isdisjoint(nodes(left)) and getattr(left, "name", "") != "mul"
            is_wide = name == "mul" and is_narrow and not isinstance(right, Const)
            text = (
                f"{'(long)' * is_wide}{part(left, own)} {_SPELLINGS[name]} {part(right, own + 1)}"
            )
            return f"({text})" if own < needed else text
    return names[expr]


def is_spellable(operation: Op) -> bool:
    return operation.name in (*_SPELLINGS, "min", "max", "select")


Step: TypeAlias = str | Formula
"""A field's name, a call such as "size()", or an index."""


class Path(NamedTuple):
    """An lvalue, or a call that gives a number or a pointer."""

    root: str
    steps: tuple[Step, ...]
    type: Type
    is_arrow: tuple[bool, ...] = ()
    """For each step, whether it starts from a pointer."""

    def then(self, step: Step, type: Type) -> Path:
        return Path(
            self.root, (*self.steps, step), type, (*self.is_arrow, self.type.kind == "pointer")
        )

    def text(self, names: dict[Expr, str]) -> str:
        text, is_pointer = self.root, False
        for at, step in enumerate(self.steps):
            if isinstance(step, str):
                text, is_pointer = f"{text}{'->' if is_pointer else '.'}{step}", False
                continue
            is_followed = at + 1 < len(self.steps) and isinstance(self.steps[at + 1], str)
            is_pointer = is_followed and self.is_arrow[at] and step.expr == make.ZERO
            text = text if is_pointer else f"{text}[{step.text(names)}]"
        return text

    @property
    def has_call(self) -> bool:
        return any(isinstance(step, str) and step.endswith(")") for step in self.steps)


class Found(NamedTuple):
    """What a path stands for."""

    type: Type
    place: Pointer | None
    value: Value
    """The address, for an array or a record."""
    cell: Pointer | None = None
    """The last pointer on the way that is stored in memory which a device could have."""


@dataclass(eq=False)
class Scope:
    """The names at one point."""

    model: Model
    point: Point
    counters: tuple[Var, ...]
    """They index tables of rows, in loops that are written around a directive."""
    members: set[str] = field(default_factory=set)
    """The roots that are those of `this`."""

    @cached_property
    def roots(self) -> dict[str, Found]:
        found: dict[str, Found] = {}
        visible, frame = self.point.visible, self.point.frame
        while visible:
            variable, where, visible = visible
            type = variable.type.target if variable.type.kind == "reference" else variable.type
            if variable.name and variable.name not in found:
                found[variable.name] = self._at(
                    where, type, where if variable.type.kind == "reference" else None
                )
        owner = frame.function.owner if frame.function else None
        if frame.this and owner and owner.record:
            this = Found(owner, frame.this, frame.this)
            for name, own in owner.record.fields.items():
                if name not in found and (member := self.field(this, own)):
                    found[name] = member
                    self.members.add(name)
            found["this"] = Found(Type("pointer", 8, "", element=owner), None, frame.this)
        for name, variable in frame.definition.globals if frame.definition else ():
            if name not in found and (place := self.model.tracer.statics.get(variable)):
                found[name] = self._at(
                    place, variable.type, place if variable.is_on_device else None
                )
        return found

    def _at(self, place: Pointer, type: Type, cell: Pointer | None) -> Found:
        if type.is_aggregate:
            return Found(type, place, place, cell if cell is not place else None)
        options = [one for one in ordered(place.storage.concrete) if one.kind != "null"]
        # The host's copy of what kernels write may be stale.
        is_readable = options and not any(one.is_changed_by_kernel for one in options)
        if not is_readable or type.kind not in ("integer", "pointer"):
            return Found(type, place, None, cell if cell is not place else None)
        memory, time = self.model.tracer.memory, self.point.time
        values = {one: memory.load(place._replace(storage=one), type, time) for one in options}
        is_chosen = len(options) > 1
        value = (
            through(self.model.numbers, place.storage, values) if is_chosen else values[options[0]]
        )
        return Found(
            type, place, value, cell if type.kind == "pointer" or cell is not place else None
        )

    def _stored(self, place: Pointer, type: Type, base: Found) -> Found:
        return self._at(place, type, place if type.kind == "pointer" else base.cell)

    def field(self, record: Found, field: Field) -> Found | None:
        owner = self.point.frame.function.owner if self.point.frame.function else None
        own = owner.record if owner else None
        is_own = own is not None and own.key == getattr(record.type.record, "key", None)
        is_inherited = own is not None and field not in own.layout.fields
        if (
            not isinstance(record.value, Pointer)
            or field.overlaps
            or field.type.kind == "reference"
        ):
            return None
        is_visible = field.access == "public" or (
            is_own and not (is_inherited and field.access == "private")
        )
        return (
            self._stored(record.value.plus(make.const(field.offset)), field.type, record)
            if is_visible
            else None
        )

    def size_of(self, type: Type) -> Expr | None:
        if type.kind != "array" or type.size:
            return make.const(type.size) if type.size and type.kind != "void" else None
        length, inner = (
            self.model.tracer.lengths.get((self.point.frame.context, type)),
            self.size_of(type.target),
        )
        return None if length is None or inner is None else make.mul(length, inner)

    def element(self, base: Found, index: Expr) -> Found | None:
        size = self.size_of(base.type.target)
        if (
            size is None
            or not isinstance(base.value, Pointer)
            or not base.value.storage.is_mappable
        ):
            return None
        place = base.value.plus(make.mul(index, size))
        is_safe = base.type.kind == "array" or self._is_valid(place, size, base.type.target)
        return self._stored(place, base.type.target, base) if is_safe else None

    def _is_valid(self, place: Pointer, size: Expr, type: Type) -> bool:
        """Whether a name may go through it, even if the program itself would not get to."""
        numbers, storage, known = self.model.numbers, place.storage, self.point.known
        may_be_null = storage.is_nullable or any(one.kind == "null" for one in storage.concrete)
        if may_be_null and not numbers.proves(is_set(numbers, storage), known):
            return False
        if any(part in self.counters for part in nodes(place.offset)):
            return True
        if storage.extent is None or place.rows:
            return type.kind != "pointer"
        options = (one for one in storage.concrete if one.kind != "null")
        was_set = all(self._was_set(one, place.offset) for one in options)
        extent = self.model.sections.unguarded(storage.extent, storage)
        return was_set or numbers.proves(make.at_most(make.add(place.offset, size), extent), known)

    def _was_set(self, storage: Storage, offset: Expr) -> bool:
        numbers, contents = (
            self.model.numbers,
            self.model.tracer.memory.contents(storage, self.point.time),
        )
        seeded = (series for series in contents.series if series.start != make.ZERO)
        seeds = (numbers.in_iteration(s.cell.offset, s.counter, s.start) for s in seeded)
        return numbers.key(offset) in contents.cells or any(numbers.same(s, offset) for s in seeds)

    def calls(self, base: Found) -> Iterator[tuple[str, Found]]:
        name, where = library_name(base.type), base.value
        if isinstance(where, Pointer) and name in ("vector", "unique_ptr", "shared_ptr", "array"):
            type = Type("pointer", 8, "", element=element_of(base.type))
            held = where if name == "array" else self._at(where, ADDRESS, None).value
            yield "get()" if "ptr" in name else "data()", Found(type, None, held)
            if name == "vector":
                yield (
                    "size()",
                    Found(INTEGER, None, self._at(where.plus(SIZE_AT), INTEGER, None).value),
                )

    def follow(self, path: Path) -> Found | None:
        found = self.roots.get(path.root)
        for step in path.steps:
            if found is None:
                break
            if isinstance(step, Formula):
                index = self.number(step)
                found = (
                    None
                    if index is None or not found.type.is_address
                    else self.element(found, index)
                )
            elif step.endswith(")"):
                found = dict(self.calls(found)).get(step)
            else:
                field = found.type.record.fields.get(step) if found.type.record else None
                found = self.field(found, field) if field else None
        return found

    def number(self, formula: Formula) -> Expr | None:
        values: dict[Expr, Expr] = {}
        for symbol, path in formula.paths:
            found = self.follow(path)
            if found is None or found.value is None or isinstance(found.value, Pointer):
                return None
            values[symbol] = found.value

        def fold(node: Expr) -> Expr:
            return (
                make.op(node.name, *node.args) if isinstance(node, Op) else values.get(node, node)
            )

        result = rewrite(formula.expr, fold)
        return result if self.can_evaluate(result, values.values()) else None

    def can_evaluate(self, value: Expr, stored: Collection[Expr] = ()) -> bool:
        """Without dividing by zero. The `stored` values have been worked out already."""
        if not isinstance(value, Op) or value in stored:
            return True
        numbers = self.model.numbers
        if value.name in ("floordiv", "mod") and not numbers.value(value.args[1]):
            test = numbers.truth(value.args[1])
            if test not in conditions(self.point.known) and not numbers.proves(
                test, self.point.known
            ):
                return False
        return all(self.can_evaluate(part, stored) for part in value.args)


def symbol_for(path: Path) -> Formula:
    symbol = Var("path", INDEX)
    return Formula(symbol, ((symbol, path),))


def combined(name: str, *parts: Formula) -> Formula:
    paths = dict(pair for part in parts for pair in part.paths)
    return Formula(make.op(name, *(part.expr for part in parts)), tuple(paths.items()))


def length_of(formula: Formula) -> int:
    return len(nodes(formula.expr)) + sum(len(path.steps) for _, path in formula.paths)


def storage_of(found: Found) -> Storage | None:
    return found.value.storage if isinstance(found.value, Pointer) else None
