"""Read graphs from Matrix Market files and edge lists."""

from __future__ import annotations

import bz2
import contextlib
import csv
import gzip
import io
import lzma
import os
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from offloom.graph.rows import MOST_VERTICES
from offloom.graph.static import Graph

_BLOCK = 16_384
"""In lines."""
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = ValueError, TypeError, OverflowError, OSError, csv.Error, zlib.error, lzma.LZMAError
_QUOTED = re.compile(r'"[^"]*"')
_REMARK = re.compile(r'\s#\s[^"]*$')
"""At the end of a line. Any other "#" may be part of a label."""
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
            head = [file.readline()]
            while head[-1].isspace():
                head.append(file.readline())
            if "\0" in head[-1]:
                raise ValueError("this is not UTF-8 text")
            if banner := re.match(r"\s*%+\s*matrixmarket(.*)", head[-1].lower()):
                return _matrix(banner[1], "\n" * len(head) + file.read(), directed)
            if re.search(r"\.mtx(\.(gz|bz2|xz))?$", name, re.IGNORECASE):
                raise ValueError("it does not start with '%%MatrixMarket'")
            return _edge_list(chain(head, file), directed, weight)
        except EOFError:
            raise ValueError(f"{name}: the file is truncated") from None
        except _DAMAGE as error:
            raise ValueError(f"{name}: {error}") from None


def _matrix(kind: str, body: str, directed: bool) -> Graph:
    from scipy.io import mmread
    from scipy.sparse import coo_array

    # SciPy reads a number as far as it can, and drops the rest: "1,5" and an integer "1.5" are 1.
    comments = re.match(r"(\s*%.*)*", body)
    start = comments.end() if comments else 0
    if stray := re.compile(r"[^-+.0-9eE \t\ninfatyINFATY]").search(body, start):
        number = body.count("\n", 0, stray.start()) + 1
        raise ValueError(f"line {number} has a stray {stray[0]!r}")
    head = re.sub(".+", "%", body[:start])
    text = f"%%MatrixMarket{kind.replace('integer', 'real')}{head}{body[start:]}\n".encode()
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
            # A tab at the start may end an empty field.
            bare = _REMARK.sub("", line) if "#" in line else line
            self.text = bare.rstrip().rstrip(",;").removesuffix(" {}").lstrip(" ")
            if self.text and self.text.lstrip()[0] not in "#%":
                yield self.text


def _edge_list(file: Iterator[str], directed: bool, weight: str | None) -> Graph:
    rest = iter(lines := _Lines(file))
    line, heading = next(rest, None), ""
    if line is not None and not any(map(_is_number, _fields(line, _delimiter(line)))):
        heading, line = line, next(rest, None)
    if line is None:
        raise ValueError("the file has no edges")
    delimiter = _delimiter(line, heading)
    names = _fields(heading, delimiter if delimiter and delimiter in heading else None)
    width = len(_fields(line, delimiter))
    if width == len(names) + 1 > 2 and re.match(r'"1"|"\d+".[^"]', line):
        names.insert(0, "")  # R numbers its rows, in a column without a heading.
    columns = _named_columns(names, weight) if names or weight else [0, 1, 2][: max(width, 2)]
    layout = _Layout(delimiter, columns, len(names) or width, is_headed=bool(names))
    tables, file, before = [], chain([line], file), lines.number - 1
    while block := list(islice(file, _BLOCK)):
        tables.append(_edges(block, before, layout))
        before += len(block)
    src, dst, *weights = (np.concatenate(column) for column in zip(*tables, strict=True))
    del tables
    g = Graph.from_edges(src, dst, weights[0] if weights else None, directed)
    if len(columns) == 2:
        g._unread = [name for at, name in enumerate(names) if name and at not in columns]
    return g


class _Layout(NamedTuple):
    delimiter: str | None
    columns: list[int]
    """Of the source, the target and any weight."""
    width: int
    is_headed: bool

    def parsed(self, lines: Iterable[str], vertex: type, is_ragged: bool) -> list[Any]:
        kinds = dict(zip(self.columns, (vertex, vertex, float), strict=False))
        has_labels = self.is_headed and self.width > len(kinds)
        taken = sorted(kinds) if is_ragged else range(self.width)
        with warnings.catch_warnings(action="error"):
            # It warns of a block without edges, and before NumPy 2.3 of a fraction as an integer.
            warnings.filterwarnings("ignore", category=UserWarning)
            table = np.loadtxt(
                lines,
                [(str(at), kinds.get(at, "U1")) for at in taken],
                comments=None if has_labels and self.delimiter else "#",
                delimiter=self.delimiter,
                usecols=taken if is_ragged else None,
                ndmin=1,
                quotechar='"',
            )
        return [table[str(at)] for at in self.columns]

    def fitting(self, line: str) -> str:
        """A field too many, or one too few between blanks, would shift those after it."""
        if self.delimiter == "\t" and "\t" not in line and len(line.split()) == self.width:
            return "\t".join(line.split())
        if not self.is_headed:
            return line
        count = len(_fields(line, self.delimiter))
        if count > self.width or (count < self.width and not self.delimiter):
            raise ValueError
        return line


def _edges(block: list[str], before: int, layout: _Layout) -> list[Any]:
    """Its sources, targets and any weights. `before` counts the file's lines above it."""
    found, tidied, columns = None, _Lines(block, before), layout.columns
    # Then whatever needs tidying fails to parse, and not tidying is many times as fast.
    if 0 in columns or not any(map("".join(block).count, "#%")):
        with contextlib.suppress(ValueError):
            found = layout.parsed(block, np.int32, is_ragged=False)
    lines = map(layout.fitting, tidied)
    try:
        found = found or layout.parsed(lines, float, is_ragged=layout.width > len(columns))
    except ValueError:
        wanted = "two whole numbers" + " and a weight" * (len(columns) > 2)
        wanted += f" under {layout.width} headings" * layout.is_headed
        raise ValueError(f"line {tidied.number} is not {wanted}: {tidied.text[:60]!r}") from None
    for ids in found[:2]:
        if len(wrong := ids[(ids < 0) | (ids >= MOST_VERTICES) | (ids != np.floor(ids))]):
            highest = f"{MOST_VERTICES - 1:,}"
            raise ValueError(
                f"the vertex {wrong[0]:.17g} is not a whole number from 0 to {highest}"
            )
    return [ids.astype(np.int32) for ids in found[:2]] + found[2:]


def _delimiter(line: str, heading: str = "") -> str | None:
    """None stands for blanks. Tabs count as such, unless a field between them may be empty."""
    for text in heading, "" if "\t" in heading else line:
        bare = _QUOTED.sub("q", text).partition("#")[0]
        if mark := next((mark for mark in ";," if mark in bare), None):
            return mark
    names, fields = _fields(heading, "\t"), _fields(line, "\t")
    if heading:
        fits = all(fields) or len(fields) <= len(names)
        return "\t" if len(names) > 2 and len(fields) > 1 and all(names[1:]) and fits else None
    return "\t" if len(fields) > 3 and all(fields[:3]) else None


def _fields(line: str, delimiter: str | None) -> list[str]:
    if delimiter:
        return [field.strip(' \t"') for field in next(csv.reader([line], delimiter=delimiter), [])]
    words = re.findall(r'"[^"]*"|#.*|[^\s#]+', line)
    return [word.strip('"') for word in words if word[0] != "#"]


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
