"""Run by Python: NumPy's vectorised sort, which releases the GIL, on several threads."""

from __future__ import annotations

from collections.abc import Callable
from threading import Thread
from typing import Any

import numpy as np

from offloom.support import settings

_LEAST_SHARED = 2**17
_LEAST_SPLIT = 2**19
_LEAST_PACKED = 2**9
_SAMPLES, _PIECE = 2**12, 2**16


def _both(first: Callable[[], object], second: Callable[[], object]) -> None:
    errors: list[BaseException] = []

    def run() -> None:
        try:
            second()
        except BaseException as error:
            errors.append(error)

    (other := Thread(target=run)).start()
    try:
        first()
    finally:
        other.join()
    if errors:
        raise errors[0]


def _split(line: Any, source: Any, share: float) -> int:
    """Fills the line with about this share of the lowest first. Gives their number."""
    if line.dtype.kind == "c" or len(line) < _LEAST_SPLIT:
        line[...] = source
        line.partition(count := int(len(line) * share))
        return count
    sample = np.sort(source[:: len(line) // _SAMPLES | 1])
    pivot = sample[wanted := int(len(sample) * share)]
    first, last = (abs(sample.searchsorted(pivot, side) - wanted) for side in ("left", "right"))
    is_low, middle, counts = np.less if first <= last else np.less_equal, len(line) // 2, [0, 0]

    def gather(half: int, start: int, stop: int) -> None:
        for at in range(start, stop, _PIECE):
            piece = slice(at, min(at + _PIECE, stop))
            line[piece] = source[piece]
            counts[half] += int(np.count_nonzero(is_low(line[piece], pivot)))
        if counts[half] < stop - start:
            line[start:stop].partition(counts[half])

    _both(lambda: gather(0, 0, middle), lambda: gather(1, middle, len(line)))
    misplaced = min(middle - counts[0], counts[1])
    highs, lows = line[counts[0] :], line[middle + counts[1] - misplaced :]
    for at in range(0, misplaced, _PIECE):
        piece = slice(at, min(at + _PIECE, misplaced))
        highs[piece], lows[piece] = lows[piece], highs[piece].copy()
    return sum(counts)


def _sort_rows(rows: Any, source: Any, kind: Any, threads: int) -> None:
    """Threads take some rows each, or the lower and the upper part of the only one."""
    if threads < 2 or rows.size < _LEAST_SHARED or (len(rows) == 1 and rows.itemsize < 4):
        rows[...] = source
        rows.sort(kind=kind)
        return
    mine = threads // 2
    if len(rows) > 1:
        axis, cut = 0, max(len(rows) * mine // threads, 1)
    else:
        axis, cut, source = 1, _split(rows[0], source[0], mine / threads), rows
    low, high = zip(np.split(rows, [cut], axis), np.split(source, [cut], axis), strict=True)
    _both(lambda: _sort_rows(*low, kind, mine), lambda: _sort_rows(*high, kind, threads - mine))


def sort(a: Any, axis: int, kind: Any) -> Any:
    # Only the signs of zeros could show whether a sort is stable.
    is_stable = kind in ("stable", "mergesort") and a.dtype.kind in "fc"
    if a.size < _LEAST_SHARED or is_stable or axis % a.ndim != a.ndim - 1:
        return np.sort(a, axis, kind)
    result = np.empty(a.shape, a.dtype)
    rows, source = result.reshape(-1, a.shape[-1]), a.reshape(-1, a.shape[-1])
    _sort_rows(rows, source, "stable" if a.itemsize == 1 else None, settings.threads())
    return result


def argsort(a: Any, axis: int, kind: Any) -> Any:
    """Sorts words that hold a key's leading bits and its position, and then mends near ties."""
    if a.ndim > 1 or a.size < _LEAST_PACKED or a.itemsize < 4 or a.dtype.kind == "c":
        return np.argsort(a, axis, "stable")
    words, bits = _as_rising_words(a), (len(a) - 1).bit_length()
    words -= words.min()
    lost = max(int(words.max()).bit_length() + bits - 64, 0)
    words >>= lost
    words <<= bits
    words |= np.arange(len(a), dtype=np.uint64)
    _sort_rows(words[None], words[None], None, settings.threads())
    near = np.flatnonzero((words[1:] ^ words[:-1]) < 1 << bits) if lost else ()
    words &= (1 << bits) - 1
    order = words.view(np.int64)
    if len(near) and (a[order[near]] != a[order[np.add(near, 1)]]).any():
        is_tied = np.zeros(len(a), bool)
        is_tied[near] = is_tied[np.add(near, 1)] = True
        tied = order[is_tied]
        order[is_tied] = tied[np.argsort(a[tied], kind="stable")]
    return order


def _as_rising_words(a: Any) -> Any:
    if a.dtype.kind == "u":
        return a.astype(np.uint64)
    if a.dtype.kind == "f":
        signed = np.dtype(f"i{a.itemsize}")
        largest, numbers = np.iinfo(signed).max, (a + 0).view(signed)
        numbers ^= (numbers >> (8 * a.itemsize - 1)) & largest
        numbers[np.isnan(a)] = largest
        a = numbers
    words = a.astype(np.int64).view(np.uint64)
    words ^= 1 << 63
    return words
