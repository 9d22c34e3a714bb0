"""Places in users' source files."""

from __future__ import annotations

from typing import NamedTuple


class Span(NamedTuple):
    """A stretch of one source line. Columns count characters from 0."""

    file: str
    line: int
    column: int
    end_column: int
    function: str
    text: str
    """The whole line, kept so that a report stays right after the file has changed."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def excerpt(self) -> str:
        return self.text[self.column : self.end_column]


NOWHERE = Span("<generated>", 0, 0, 0, "", "")
