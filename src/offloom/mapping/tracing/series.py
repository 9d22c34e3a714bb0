"""Find the tables that a loop fills, such as one of pointers to rows, and with what."""

from __future__ import annotations

from collections.abc import Iterator

from offloom.analysis import polynomial as poly
from offloom.ir import make
from offloom.mapping.storage import Pointer, Storage, Value
from offloom.mapping.trace import Cycle
from offloom.mapping.tracing.memory import Cell, Changes, Memory, Series, Store

_BEFORE = make.const(-1)


def filled_by(
    cycle: Cycle, changes: Changes, stores: list[Store], memory: Memory
) -> Iterator[tuple[Storage, Series]]:
    """`changes` are those of one iteration. Memory must be as it was before the loop."""
    for table, contents in changes.items():
        if contents is None or table.born >= cycle.start:
            continue
        for key, cell in contents.cells.items():
            rivals = (c for s, spread, c in stores if s is table and spread.meets(cell.spread))
            if not _moves_evenly(cell, cycle, memory):
                continue
            if all(
                rival is not None and memory.numbers.key(rival.offset) == key for rival in rivals
            ) and (series := _series(table, cell, cycle, memory)):
                yield table, series


def _moves_evenly(cell: Cell, cycle: Cycle, memory: Memory) -> bool:
    numbers = memory.numbers
    step, first = poly.split(numbers.plain(cell.offset), numbers.facts.symbols.rank(cycle.index))
    return bool(poly.value_of(step)) and numbers.born(numbers.expression(first)) < cycle.start


def _series(table: Storage, cell: Cell, cycle: Cycle, memory: Memory) -> Series | None:
    assert cycle.trips is not None
    numbers, before = memory.numbers, memory.contents(table)
    # A loop often starts at the second entry, after the first was set by hand.
    seed = before.cells.get(numbers.key(numbers.in_iteration(cell.offset, cycle.index, _BEFORE)))
    value = cell.value
    made = value.storage if isinstance(value, Pointer) else None
    if made and made.kind in ("choice", "outside") and made.born >= cycle.start:
        value = _chained(table, cell, seed, cycle, memory)
    if value is None:
        return None
    if seed and not _are_same(memory.in_iteration(value, cycle.index, _BEFORE), seed.value, memory):
        seed = None
    earlier = (*before.smudges, *(c.spread for c in before.cells.values() if c is not seed))
    is_set = table.kind == "outside" or (before.is_zeroed and cell.type.kind == "integer")
    is_alone = not (is_set or any(spread.meets(cell.spread) for spread in earlier))
    start = _BEFORE if seed else make.ZERO
    return Series(cell._replace(value=value), cycle.index, start, cycle.trips, is_alone)


def _chained(table: Storage, cell: Cell, seed: Cell | None, cycle: Cycle, memory: Memory) -> Value:
    """For `m[r] = m[r - 1] + n`."""
    numbers, value, size = memory.numbers, cell.value, cell.type.size
    assert isinstance(value, Pointer)
    if not (
        seed and isinstance(seed.value, Pointer) and value.storage in table.holds and value.rows
    ):
        return None
    previous = make.mul(make.add(value.rows[-1], make.ONE), make.const(size))
    if not numbers.same(previous, cell.offset) or numbers.born(value.offset) >= cycle.start:
        return None
    return seed.value.plus(make.mul(make.add(cycle.index, make.ONE), value.offset))


def _are_same(first: Value, second: Value, memory: Memory) -> bool:
    if isinstance(first, Pointer) and isinstance(second, Pointer):
        is_same_block = (first.storage, first.rows) == (second.storage, second.rows)
        return is_same_block and memory.numbers.same(first.offset, second.offset)
    if first is None or second is None or isinstance(first, Pointer) or isinstance(second, Pointer):
        return False
    return memory.numbers.same(first, second)
