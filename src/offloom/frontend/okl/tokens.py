"""The tokens of preprocessed OKL."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

from offloom.frontend.c.sources import Source
from offloom.support.diagnostics import CompileError

_TOKEN = re.compile(
    r"""((?:^\#[ ]\d.*|\s)*)
    (^\#.* | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \.?\d(?:[eEpP][+-]|[\w.])*
    | [\w\\\x80-\xff]+ | . | \Z)""",
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_ATTRIBUTES_PRAGMA = re.compile(r"^#\s*pragma\s+occa\s+attributes", re.MULTILINE)
_OPENING, _CLOSING = "([{", ")]}"


@dataclass(eq=False)
class Token:
    text: str
    space: str = ""
    """What comes before it, line markers included."""
    offset: int = 0
    """In the text that it was read from."""

    @property
    def is_name(self) -> bool:
        return bool(re.match(r"[A-Za-z_\\\x80-\xff]", self.text))


def tokens_of(data: bytes) -> list[Token]:
    """The last is empty. Pragmas are blank."""
    text = _ATTRIBUTES_PRAGMA.sub(lambda match: " " * len(match[0]), data.decode("latin-1"))
    found, space = [], ""
    for match in _TOKEN.finditer(text):
        space += match[1]
        if match[2] == "\\":  # OCCA passes over a stray one.
            space += " "
        elif not match[2].startswith("#"):
            found.append(Token(match[2], space, match.start(2)))
            space = ""
    return found


def closing(tokens: Sequence[Token], at: int) -> int:
    """Where the bracket that opens here closes, or else the last token is."""
    depth = 0
    for end in range(at, len(tokens)):
        depth += nesting(tokens[end])
        if not depth:
            break
    return end


def nesting(token: Token) -> int:
    return 0 if len(token.text) != 1 else (token.text in _OPENING) - (token.text in _CLOSING)


def split(tokens: Sequence[Token], separator: str = ",") -> Iterator[list[Token]]:
    """At the separators that are outside all brackets. Their space is kept."""
    part: list[Token] = []
    depth = 0
    for token in tokens:
        depth += nesting(token)
        if token.text == separator and not depth:
            yield [*part, Token("", token.space, token.offset)]
            part = []
        else:
            part.append(token)
    yield part


def on_one_line(tokens: Sequence[Token]) -> str:
    return "".join(" " * bool(token.space) + token.text for token in tokens).strip()


def refuse(source: Source, token: Token, problem: str, advice: str = "") -> NoReturn:
    raise CompileError(problem, source.span(token.offset, "the file"), advice)
