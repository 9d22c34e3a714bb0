"""Join the states in which two ways through the program meet."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from offloom.frontend.c.syntax import VOID
from offloom.ir import make
from offloom.ir.nodes import Expr
from offloom.mapping.storage import GARBAGE, NULL, Pointer, Storage, Value, common_extent, ordered
from offloom.mapping.tracing.memory import Changes, Contents, Memory


@dataclass
class Outcome:
    changes: Changes
    value: Value


class Merger:
    """`first` is taken if `condition` holds. Memory must be as it was before both."""

    def __init__(
        self, memory: Memory, condition: Expr, new_choice: Callable[[Hashable, str], Storage]
    ) -> None:
        self.memory, self.numbers = memory, memory.numbers
        self.condition, self.new_choice = condition, new_choice
        self.choices: dict[tuple[Storage, Storage], Storage] = {}

    def outcome(self, first: Outcome, second: Outcome) -> Outcome:
        changes: Changes = {}
        for storage in {**first.changes, **second.changes}:
            is_old = (
                self.memory.exists(storage) or storage in self.memory.at_start or not storage.born
            )
            before = self.memory.contents(storage) if is_old or storage.kind == "outside" else None
            mine, theirs = (way.changes.get(storage, before) for way in (first, second))
            is_shared = mine is not None and theirs is not None and mine is not theirs
            changes[storage] = (
                self._contents(storage, mine, theirs)
                if mine and theirs and is_shared
                else mine or theirs
            )
        return Outcome(changes, self.value("value", first.value, second.value))

    def _contents(self, storage: Storage, first: Contents, second: Contents) -> Contents:
        cells = {}
        smudges = dict(first.smudges)
        for spread, stamp in second.smudges.items():
            smudges[spread] = max(smudges.get(spread, stamp), stamp, key=lambda s: s.time)
        for key, cell in {**first.cells, **second.cells}.items():
            mine, theirs = first.cells.get(key), second.cells.get(key)
            if mine is theirs:
                cells[key] = cell
            elif not cell.spread.stride or (mine and theirs):
                place = Pointer(storage, cell.offset)
                values = (self.memory.find(side, place, cell.type) for side in (first, second))
                value = self.value((storage, key), *values)
                cells[key] = cell._replace(value=value, stamp=self.memory.stamp())
        # Where nothing was stored, one way's series is as good as any value.
        series = tuple(
            one
            for own, other in ((first, second), (second, first))
            for one in own.series
            if (own is first if any(one is o for o in other.series) else self._is_unset(other))
        )
        for own in (*first.series, *second.series):
            if not any(own is kept for kept in series):
                smudges[own.cell.spread] = self.memory.stamp()
        return Contents(cells, smudges, series, first.is_zeroed and second.is_zeroed)

    def _is_unset(self, contents: Contents) -> bool:
        return not (contents.cells or contents.smudges or contents.is_zeroed)

    def value(self, key: Hashable, first: Value, second: Value) -> Value:
        if isinstance(first, Pointer) or isinstance(second, Pointer):
            mine, theirs = (v if isinstance(v, Pointer) else NULL for v in (first, second))
            return self._pointer(key, mine, theirs)
        return None if first is None or second is None else self._integer(first, second)

    def _integer(self, first: Expr, second: Expr) -> Expr:
        if self.numbers.same(first, second):
            return first
        return self.numbers.modest(make.select(self.condition, first, second))

    def _pointer(self, key: Hashable, first: Pointer, second: Pointer) -> Pointer:
        if first == second:
            return first
        if "null" in (first.storage.kind, second.storage.kind):
            real = second if first.storage.kind == "null" else first
            offset, rows, window = real.offset, real.rows, real.window
        else:
            offset = self._integer(first.offset, second.offset)
            rows = tuple(map(self._integer, first.rows, second.rows))
            window = first.window if first.window == second.window else None
        if first.storage is second.storage:
            return Pointer(first.storage, offset, rows, window)
        pair = (first.storage, second.storage)
        if pair not in self.choices:
            name = (second if first.storage.kind == "null" else first).storage.name
            choice = self.choices[pair] = self.new_choice(key, name)
            choice.options = first.storage.concrete | second.storage.concrete
            choice.decided = (self.condition, first, second)
            mine, theirs = first.storage.extent, second.storage.extent
            choice.extent = None if mine is None or theirs is None else self._integer(mine, theirs)
            if GARBAGE not in choice.options:
                # Where it is null, directives test the pointer.
                choice.extent = (
                    common_extent(self.numbers, ordered(choice.options)) or choice.extent
                )
            choice.element = first.storage.element or second.storage.element or VOID
        return Pointer(self.choices[pair], offset, rows, window)
