"""Read graphs from Matrix Market files and edge lists."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from offloom.graph.rows import MOST_VERTICES
from offloom.graph.static import Graph

_BLOCK = 16_384
"""In lines."""
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEADINGS = (
    re.compile(r"(source|src|from|tail)(_?(node|vertex))?(_?id)?|[ui]|node_?1", re.IGNORECASE),
    re.compile(
        r"(target|dst|dest(ination)?|to|head)(_?(node|vertex))?(_?id)?|[vj]|node_?2", re.IGNORECASE
    ),
    re.compile(r"w|wt|weights?|cost|length|dist(ance)?|value", re.IGNORECASE),
)


def read(path: str | os.PathLike[str], directed: bool = True, weight: str | None = None) -> Graph:
    """From a Matrix Market file or an edge list, either of which may be compressed.

    `weight` is the heading of an edge list's column of weights.
    """
    name = os.fspath(path)
    opener = _OPENERS.get(os.path.splitext(name)[1].lower(), open)
    with opener(name, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            first = file.readline()
            if "\0" in first:
                raise ValueError("this is not UTF-8 text")
            if first.lower().startswith("%%matrixmarket"):
                return _matrix(first, file, directed)
            return _edge_list(chain([first], file), directed, weight)
        except EOFError:
            raise ValueError(f"{name}: the file is truncated") from None
        except (ValueError, TypeError, OverflowError, OSError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{name}: {error}") from None


def _matrix(first: str, file: IO[str], directed: bool) -> Graph:
    from scipy.io import mmread
    from scipy.sparse import coo_array

    text = f"%%MatrixMarket{first[len('%%MatrixMarket') :].lower()}{file.read()}\n".encode()
    matrix = coo_array(mmread(io.BytesIO(text)))
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a graph's matrix must be square, not of shape {matrix.shape}")
    return Graph.from_edges(matrix.row, matrix.col, matrix.data, directed, matrix.shape[0])


class _Lines:
    """Those that say something. It knows which was read last."""

    def __init__(self, lines: Iterable[str], before: int = 0) -> None:
        self.number, self.text, self._lines = before, "", enumerate(lines, before + 1)

    def __iter__(self) -> Iterator[str]:
        for self.number, line in self._lines:  # noqa: B020
            self.text = line.strip().rstrip(",;").removesuffix(" {}")
            if self.text and self.text[0] not in "#%":
                yield self.text


def _edge_list(file: Iterator[str], directed: bool, weight: str | None) -> Graph:
    rest = iter(lines := _Lines(file))
    line, names = next(rest, None), []
    if line is not None and not any(map(_is_number, _fields(line))):
        names, line = _fields(line), next(rest, None)
    if line is None:
        raise ValueError("the file has no edges")
    width = len(_fields(line))
    # R numbers its rows, in a column without a heading.
    names = [""] * (width == len(names) + 1 > 2) + names
    columns = _named_columns(names, weight) if names or weight else [0, 1, 2][: max(width, 2)]
    layout: dict[str, Any] = {"delimiter": _delimiter(line), "quotechar": '"', "ndmin": 1}
    if width != len(columns) or columns != sorted(columns):
        layout["usecols"] = columns
    tables, file, before = [], chain([line], file), lines.number - 1
    while block := list(islice(file, _BLOCK)):
        tables.append(_edges(block, before, columns, layout))
        before += len(block)
    src, dst, *weights = (np.concatenate(column) for column in zip(*tables, strict=True))
    del tables
    g = Graph.from_edges(src, dst, weights[0] if weights else None, directed)
    if len(columns) == 2:
        g._unread = [name for at, name in enumerate(names) if name and at not in columns]
    return g


def _edges(block: list[str], before: int, columns: list[int], layout: dict[str, Any]) -> list[Any]:
    """Its sources, targets and any weights. `before` counts the file's lines above it."""

    def parsed(lines: Iterable[str], vertex: type) -> list[Any]:
        fields = [("src", vertex), ("dst", vertex), ("weight", float)][: len(columns)]
        with warnings.catch_warnings(action="error"):
            # It warns of a block without edges, and before NumPy 2.3 of a fraction as an integer.
            warnings.filterwarnings("ignore", category=UserWarning)
            table = np.loadtxt(lines, fields, **layout)
        return [table[name] for name, _ in fields]

    found, tidied = None, _Lines(block, before)
    if 0 in columns:  # Then whatever needs tidying fails to parse, and that is five times as fast.
        with contextlib.suppress(ValueError):
            found = parsed(block, np.int32)
    try:
        found = found or parsed(tidied, float)
    except ValueError:
        wanted = "two whole numbers" + " and a weight" * (len(columns) > 2)
        raise ValueError(f"line {tidied.number} is not {wanted}: {tidied.text[:60]!r}") from None
    for ids in found[:2]:
        if len(wrong := ids[(ids < 0) | (ids >= MOST_VERTICES) | (ids != np.floor(ids))]):
            highest = f"{MOST_VERTICES - 1:,}"
            raise ValueError(
                f"the vertex {wrong[0]:.17g} is not a whole number from 0 to {highest}"
            )
    return [ids.astype(np.int32) for ids in found[:2]] + found[2:]


def _delimiter(line: str) -> str | None:
    return next((mark for mark in ";," if mark in line.partition("#")[0]), None)


def _fields(line: str) -> list[str]:
    fields = line.partition("#")[0].split(_delimiter(line))
    return [field.strip().strip('"') for field in fields]


def _is_number(field: str) -> bool:
    return bool(re.match(r"[-+.]*\d", field))


def _named_columns(names: list[str], weight: str | None) -> list[int]:
    src, dst, weights = (
        [at for at, name in enumerate(names) if heading.fullmatch(name)][:1]
        for heading in _HEADINGS
    )
    if weight is not None:
        if weight not in names:
            raise ValueError(f"no column is headed {weight!r}")
        weights = [names.index(weight)]
    others = [at for at in range(len(names)) if at not in weights]
    if not (src and dst) and len(others) != 2:
        raise ValueError(f"which of the columns {names} are 'source' and 'target'? Head them so")
    return (src + dst if src and dst else others) + weights
