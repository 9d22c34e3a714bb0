"""Changes to a preprocessed file, which keep its lines."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from offloom.driver.cc.launchers import site_text
from offloom.emit.dialect import string_literal
from offloom.frontend.c.declarations import Unit
from offloom.frontend.c.gaps import with_pragmas
from offloom.frontend.c.syntax import Expr, Pragma, Stmt
from offloom.support.span import Span

_SEMICOLON = re.compile(rb"(?:\s|^#.*$)*;", re.MULTILINE)


class Splices:
    def __init__(self, unit: Unit, caches: Iterator[int]) -> None:
        self.unit, self.source = unit, unit.parsed.sources[0]
        self.caches, self._pairs = caches, 0
        self._texts: list[tuple[int, int, int, int, bytes]] = []
        """Sorted, what closes comes before what opens, and each pair nests."""
        self._blanks: list[tuple[int, int]] = []

    def extent(self, node: Expr | Stmt) -> tuple[int, int]:
        start, end = self.unit.extent(node.cursor)
        if isinstance(node, Pragma) and node.written and not node.body:
            return node.written.start, node.written.end
        if isinstance(node, Stmt):
            start = with_pragmas(self.source, start)
            if self.source.code[end - 1] != ord(";") and (
                rest := _SEMICOLON.match(self.source.code, end)
            ):
                end = rest.end()
        return start, end

    def around(self, extent: tuple[int, int], before: str, after: str = "") -> None:
        """Of two around the same extent, the first is the outer one."""
        self.reserve(extent)(before, after)

    def reserve(self, extent: tuple[int, int]) -> Callable[[str, str], None]:
        """Like `around`, for texts that are known later."""
        self._pairs += 1
        (start, end), number = extent, self._pairs

        def fill(before: str, after: str) -> None:
            self._texts.append((start, 1, -end, number, self._placed(start, before)))
            self._texts.append((end, 0, -start, -number, self._placed(end, after)))

        return fill

    def _placed(self, offset: int, text: str) -> bytes:
        """A directive must have its line to itself."""
        line = self.source.code[self.source.line_start(offset) : self.source.line_end(offset)]
        if text and (line.lstrip().startswith(b"#") or "\n" in text):
            span = self.source.span(offset, "")
            marker = f"\n# {span.line} {string_literal(span.file)}\n"
            text = f"{marker}{text}{marker}"
        return text.encode()

    def blank(self, start: int, end: int) -> None:
        self._blanks.append((start, end))

    def touch(self, address: str, bytes: str, mode: str, span: Span) -> str:
        cache = f"offloom_caches() + {next(self.caches)}"
        return f"offloom_touch({cache}, {address}, {bytes}, {mode}, {site_text(span)});"

    def result(self) -> bytes:
        data, at = bytearray(self.source.data), 0
        parts: list[bytes | bytearray] = []
        for start, end in self._blanks:
            data[start:end] = re.sub(rb"[^\n]", b" ", data[start:end])
        for offset, *_, text in sorted(self._texts):
            parts += (data[at:offset], text)
            at = offset
        return b"".join([*parts, data[at:]])
