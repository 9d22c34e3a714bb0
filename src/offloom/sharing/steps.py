"""What compiled code has Python do when its arrays are split among ranks.

The arrays that it hands over are NumPy's, or `ol.Array`s if it runs on a device.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offloom.sharing import teams
from offloom.sharing.geometry import Geometry, geometry_of, hull
from offloom.sharing.outline import Outline
from offloom.sharing.teams import Blocks, Team

_COMBINERS = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


class _Call(NamedTuple):
    team: Team
    geometry: Geometry
    rows: list[int]
    offsets: list[int]
    arrays: list[Blocks]
    arrivals: list[tuple[int, slice, np.ndarray]]
    """Rows on their way to a device."""
    before: list[np.ndarray | None]


class _Running(threading.local):
    call: _Call


_running = _Running()


def begin(
    outline: Outline, families: Sequence[Sequence[Blocks]], alike: tuple[Any, ...], *numbers: int
) -> np.ndarray:
    """Gives the arguments room for their halos, and returns the table that `outline.py` lists."""
    team = teams.current()
    geometry = geometry_of(outline, numbers, team.shares, team.rank)
    table = [0]
    for window, members in zip(geometry.windows, families, strict=True):
        if members:
            window = hull(window, *(member._window for member in members))
        for member in members:
            if member._window != window:
                member._move(window, team.own(member._rows))
                table[0] = 1
        table += window.start, len(window)
    if alike and not table[0]:  # Otherwise this rank begins again.
        team.require_equal(alike)
    rows, arrays = [numbers[at] for at in outline.rows], [a for own in families for a in own]
    _running.call = _Call(team, geometry, rows, table[1::2], arrays, [], [])
    return np.array(table + geometry.entries)


def end(result: object) -> object:
    """Lets go of the arguments."""
    _running.call.arrays.clear()
    return result


def start_exchange(run: int, *blocks: Any, may_change: bool = True) -> None:
    call = _running.call
    sends, receives = list[teams.Parcel](), list[teams.Parcel]()
    for parcels, messages in zip((sends, receives), call.geometry.exchanges[run], strict=True):
        for rank, array, family, rows in messages:
            where = slice(rows.start - call.offsets[family], rows.stop - call.offsets[family])
            part = blocks[array][where]
            if parcels is sends:
                part = np.array(part) if may_change else np.asarray(part)
            elif not isinstance(part, np.ndarray):
                part = np.empty(part.shape, part.dtype)
                call.arrivals.append((array, where, part))
            parcels.append((rank, part))
    call.team.post(sends, receives)


def finish_exchange(*blocks: Any) -> None:
    call = _running.call
    call.team.wait()
    while call.arrivals:
        array, where, rows = call.arrivals.pop()
        blocks[array][where] = rows


def exchange(run: int, *blocks: Any) -> None:
    start_exchange(run, *blocks, may_change=False)
    finish_exchange(*blocks)


def gathered(*numbers: np.generic) -> Any:
    """For each, an array with every rank's."""
    columns = zip(*_running.call.team.gather([number.item() for number in numbers]), strict=True)
    found = [np.array(own, number.dtype) for own, number in zip(columns, numbers, strict=True)]
    return found[0] if len(found) == 1 else found


def of_the_owner(is_owner: bool, *numbers: np.generic) -> Any:
    own = [number.item() for number in numbers] if is_owner else []
    found = _running.call.team.reduce(own, lambda first, second: first or second)
    return found[0] if len(found) == 1 else found


def _section(bounds: Sequence[int]) -> tuple[Any, ...]:
    ends = zip(bounds[::2], bounds[1::2], strict=True)
    return *(slice(max(first, 0), max(last + 1, 0)) for first, last in ends), ...


def before_writes(array: Any, *bounds: int) -> None:
    """Of an array that every rank holds whole, and whose section only some may write."""
    call, section = _running.call, _section(bounds)
    # What has never been written may differ from rank to rank.
    call.before.append(old := call.team.reduce(np.array(array[section]), lambda first, _: first))
    array[section] = old


def before_terms(array: Any, identity: Any, everywhere: bool, *bounds: int) -> None:
    """The same for a reduction, or for a section that is overwritten `everywhere`."""
    _running.call.before.append(None)
    if everywhere or _running.call.team.rank:
        array[_section(bounds)] = identity


def after_writes(array: Any, operator: str | None, *bounds: int) -> None:
    """Gives every rank what all have written."""
    call, section = _running.call, _section(bounds)
    old, new = call.before.pop(), np.array(array[section])
    with np.errstate(all="ignore"):
        if operator:
            array[section] = call.team.reduce(new, _COMBINERS[operator])
        else:
            old = np.zeros_like(new) if old is None else old
            bits = f"u{old.itemsize}"
            changes = call.team.reduce(old.view(bits) ^ new.view(bits), np.bitwise_or)
            array[section] = (old.view(bits) ^ changes).view(old.dtype)


def fail(error: Any, place: str) -> Any:
    """Tells the other ranks, which `agree` next, of an error in this rank's rows."""
    team = _running.call.team
    team.wait()
    team.gather((copy.copy(error), place))
    return error


def agree() -> None:
    for rank, failure in enumerate(_running.call.team.gather(None)):
        if failure is not None:
            error, place = failure
            error = error() if isinstance(error, type) else copy.copy(error)
            error.add_note(f"raised at {place}, on rank {rank}")
            raise error


def adopt(block: Any, family: int) -> Blocks:
    """The array that this is a block of."""
    call = _running.call
    for array in call.arrays:
        if array._block is block:
            return array
    call.arrays.append(call.team.adopt(block, call.rows[family], call.offsets[family]))
    return call.arrays[-1]
