"""Users' files, and the form in which libclang gets them.

libclang hides what OpenMP constructs contain, so each directive is replaced by a marker in plain C.
Lines keep their numbers, and `Source.original` undoes the shift of offsets.
"""

from __future__ import annotations

import bisect
import linecache
import os
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from offloom.frontend.c.directives import Directive, parse_directive
from offloom.support.span import Span

PRAGMA_OPERATOR = "_Ol_Omp"
"""Stands for `_Pragma`, and is as long."""
EXPANDED = "_Ol_Expand"

_SKIPPED = re.compile(
    rb"""\\[ \t]*\r?\n
    | //(?:\\\r?\n|[^\r\n])* | /\*.*?\*/
    | (?<![\w])(?:u8|[uUL])?R"([^(\s]{0,16})\(.*?\)\1"
    | "(?:\\.|[^"\\\n])*" | (?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'""",
    re.VERBOSE | re.DOTALL,
)
_PRAGMA = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*(#[ \t]*pragma[ \t]+omp\b)([^\r\n]*)", re.MULTILINE)
_OPERATOR = re.compile(rb'\b_Pragma(?=\s*\(\s*(?:"\s*omp\b|[^"\s]))')
_LINE_MARKER = re.compile(rb'^# (\d+) "(.*)"', re.MULTILINE)
_DEFINITION = re.compile(rb"^[ \t]*#[ \t]*(define|undef)[ \t]+(\w+)([^\r\n]*)", re.MULTILINE)


class Written(NamedTuple):
    """A `#pragma omp` line. The directive's own positions count from `text_start`."""

    source: Source
    start: int
    text_start: int
    end: int


class Source:
    def __init__(self, path: str, name: str, data: bytes | None = None) -> None:
        self.path = path
        self.name = name
        """As the user would write it."""
        self.data = Path(path).read_bytes() if data is None else data
        self.code = _SKIPPED.sub(_blank, self.data)
        """The same length, with blanks for comments, escaped line ends and quoted text."""
        self._marked_ends: list[int] = []
        self._replaced: list[tuple[int, int, int]] = []

    def __repr__(self) -> str:
        return self.name

    def with_markers(self, directives: list[tuple[Directive, Written | None]]) -> bytes:
        """Adds the file's directives to the list; a marker holds its place in it."""
        data = bytearray(self.data)
        for match in _OPERATOR.finditer(self.data):
            if self.code[match.start()] == ord("_"):
                data[match.start() : match.end()] = PRAGMA_OPERATOR.encode()
        marked, at = bytearray(), 0
        for match in _PRAGMA.finditer(self.code):
            start, end = match.start(1), match.end()
            directive = parse_directive(match[2].decode("latin-1"))
            if directive.hides_macros:
                marker = f"{EXPANDED}(omp {directive.text})"
            else:
                marker = directive.marker(len(directives))
                directives.append((directive, Written(self, start, match.start(2), end)))
            marked += data[at:start]
            self._replaced.append((len(marked), start, end))
            marked += marker.encode("latin-1") + b"\n" * self.data.count(b"\n", start, end)
            self._marked_ends.append(len(marked))
            at = end
        return bytes(marked + data[at:])

    def original(self, offset: int, is_last: bool = False) -> int:
        """Where an offset of the marked text is in the file.

        A marker is at its line's `#`, or with `is_last` at the directive's last character.
        """
        index = bisect.bisect_right(self._marked_ends, offset)
        if index < len(self._replaced) and offset >= self._replaced[index][0]:
            return self._replaced[index][2] - 1 if is_last else self._replaced[index][1]
        return (
            offset - self._marked_ends[index - 1] + self._replaced[index - 1][2]
            if index
            else offset
        )

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(rb"\n", self.data))]

    def line_start(self, offset: int) -> int:
        return self._line_starts[bisect.bisect_right(self._line_starts, offset) - 1]

    def line_end(self, offset: int) -> int:
        """Just past the line's break."""
        return self.data.find(b"\n", offset) + 1 or len(self.data)

    def span(self, offset: int, function: str) -> Span:
        """In preprocessed OKL, it is the whole line as the user wrote it."""
        start = self.line_start(offset)
        text = self.data[start : self.line_end(offset)].decode(errors="replace").rstrip()
        column = len(self.data[start:offset].decode(errors="replace"))
        line = bisect.bisect_right(self._line_starts, offset)
        name, at = self.name, bisect.bisect_right(self._line_markers, (line,))
        if at:
            marker, first, name = self._line_markers[at - 1]
            line += first - marker - 1
        if self.path.endswith(".ii") and (written := linecache.getline(name, line).rstrip()):
            text, column = written, len(written) - len(written.lstrip())
        return Span(name, line, column, len(text), function, text)

    @cached_property
    def _line_markers(self) -> list[tuple[int, int, str]]:
        """Of preprocessed text: each one's own line, and the line and file that it announces."""
        return [
            (
                bisect.bisect_right(self._line_starts, m.start()),
                int(m[1]),
                os.fsdecode(m[2].decode("unicode_escape").encode("latin-1")),
            )
            for m in (_LINE_MARKER.finditer(self.data) if self.path.endswith((".i", ".ii")) else ())
        ]

    @cached_property
    def indents_directives(self) -> bool:
        return bool(
            re.search(rb"^[ \t]+#[ \t]*pragma[ \t]+omp[ \t]+target", self.code, re.MULTILINE)
        )

    @cached_property
    def macros(self) -> list[tuple[str, bool, int]]:
        """Each `#define` and `#undef`: its name, whether it is one whole operand, and where."""
        return [
            (m[2].decode("latin-1"), m[1] == b"define" and _is_operand(m[3]), m.start())
            for m in _DEFINITION.finditer(self.code)
        ]


class Location(NamedTuple):
    source: Source
    offset: int
    function: str

    @property
    def span(self) -> Span:
        return self.source.span(self.offset, self.function)


def _blank(match: re.Match[bytes]) -> bytes:
    text = match[0]
    return b'"' + b" " * (len(text) - 2) + b'"' if text[0] not in b"/\\" else b" " * len(text)


def _is_operand(body: bytes) -> bool:
    return bool(re.fullmatch(rb"\s+(\w+|\((?:[^()]|\([^()]*\))*\))\s*", body))
