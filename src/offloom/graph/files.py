"""Read graphs from Matrix Market files and edge lists."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import numpy as np

from offloom.graph.rows import MOST_VERTICES
from offloom.graph.static import Graph

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEADINGS = (
    re.compile(r"(source|src|from|tail)(_?(node|vertex))?(_?id)?", re.IGNORECASE),
    re.compile(r"(target|dst|dest|destination|to|head)(_?(node|vertex))?(_?id)?", re.IGNORECASE),
    re.compile(r"w|wt|weights?|cost|length|dist(ance)?|value", re.IGNORECASE),
)


def read(path: str | os.PathLike[str], directed: bool = True) -> Graph:
    """From a Matrix Market file or an edge list, either of which may be compressed."""
    name = os.fspath(path)
    opener = _OPENERS.get(os.path.splitext(name)[1].lower(), open)
    with opener(name, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            first = file.readline()
            if "\0" in first:
                raise ValueError("this is not UTF-8 text")
            is_matrix = first.lower().startswith("%%matrixmarket")
            src, dst, weights, n = (_matrix if is_matrix else _edge_list)(first, file)
            return Graph.from_edges(src, dst, weights, directed, n)
        except EOFError:
            raise ValueError(f"{name}: the file is truncated") from None
        except (ValueError, TypeError, OverflowError, OSError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{name}: {error}") from None


def _matrix(first: str, file: IO[str]) -> tuple[Any, Any, Any, int | None]:
    from scipy.io import mmread
    from scipy.sparse import coo_array

    text = f"%%MatrixMarket{first[len('%%MatrixMarket') :].lower()}{file.read()}\n".encode()
    matrix = coo_array(mmread(io.BytesIO(text)))
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a graph's matrix must be square, not of shape {matrix.shape}")
    return matrix.row, matrix.col, matrix.data, matrix.shape[0]


class _Lines:
    """Those that say something. It knows which was read last."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.number, self.text, self._lines = 0, "", enumerate(lines, 1)

    def __iter__(self) -> Iterator[str]:
        for self.number, line in self._lines:  # noqa: B020
            self.text = line.strip().rstrip(",;")
            if self.text and self.text[0] not in "#%":
                yield self.text


def _edge_list(first: str, file: IO[str]) -> tuple[Any, Any, Any, int | None]:
    lines = _Lines(chain([first], file))
    rest = iter(lines)
    line, columns = next(rest, None), None
    if line is not None and not any(map(_is_number, names := _fields(line))):
        line, columns = next(rest, None), _named_columns(names)
    if line is None:
        raise ValueError("the file has no edges")
    width = len(_fields(line))
    columns = columns or list(range(min(max(width, 2), 3)))
    try:
        table = np.loadtxt(
            chain([line], rest),
            delimiter=_delimiter(line),
            usecols=columns if width != len(columns) or columns != sorted(columns) else None,
            quotechar='"',
            ndmin=2,
        )
    except ValueError:
        wanted = "two whole numbers" + " and a weight" * (len(columns) > 2)
        raise ValueError(f"line {lines.number} is not {wanted}: {lines.text[:60]!r}") from None
    ids = table[:, :2]
    if len(wrong := ids[(ids < 0) | (ids >= MOST_VERTICES) | (ids != np.floor(ids))]):
        highest = MOST_VERTICES - 1
        raise ValueError(f"the vertex {wrong[0]:.17g} is not a whole number from 0 to {highest:,}")
    return ids[:, 0], ids[:, 1], table[:, 2] if len(columns) > 2 else None, None


def _delimiter(line: str) -> str | None:
    return next((mark for mark in ";," if mark in line.partition("#")[0]), None)


def _fields(line: str) -> list[str]:
    fields = line.partition("#")[0].split(_delimiter(line))
    return [field.strip().strip('"') for field in fields]


def _is_number(field: str) -> bool:
    return bool(re.match(r"[-+.]*\d", field))


def _named_columns(names: list[str]) -> list[int] | None:
    src, dst, weight = (
        [at for at, name in enumerate(names) if heading.fullmatch(name)][:1]
        for heading in _HEADINGS
    )
    if src and dst:
        return src + dst + weight
    if not names[0]:
        raise ValueError("the first column has no heading; head two of them 'source' and 'target'")
    return None
