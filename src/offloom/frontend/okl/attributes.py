"""Take OKL's attributes out of the text, which leaves C++, and note what each belongs to."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from offloom.frontend.c.sources import Source
from offloom.frontend.okl.dimensions import with_subscripts
from offloom.frontend.okl.tokens import (
    Token,
    closing,
    nesting,
    on_one_line,
    refuse,
    split,
    tokens_of,
)

_OF_LOOPS = ("outer", "inner", "tile")
_OF_VARIABLES = ("shared", "exclusive")
_OF_STATEMENTS = ("atomic", "barrier")
_HINTS = ("restrict", "global", "globalPtr", "nobarrier", "max_inner_dims", "simd_length")
"""The compiler finds these out itself."""
_KNOWN = ("kernel", "dim", "dimOrder", *_OF_LOOPS, *_OF_VARIABLES, *_OF_STATEMENTS, *_HINTS)
_WITHOUT_ARGUMENTS = ("kernel", "atomic", "restrict", "global", "nobarrier", *_OF_VARIABLES)
_IN_A_TILE = re.compile(rf"(@(outer|inner|{'|'.join(_HINTS)})(\(.*\))?)*|check=(true|false)")


class Attribute(NamedTuple):
    name: str
    arguments: tuple[str, ...] = ()
    """Of `@tile`, those after the size, which becomes the last operand of the loop's step."""
    variable: str | None = None
    """The one that it follows, if it does not stand before a whole declaration."""


class Plain(NamedTuple):
    text: bytes
    kernels: list[str]
    attributes: dict[int, list[Attribute]]
    """By the offset at which their statement starts."""


def without_attributes(source: Source) -> Plain:
    scanner = _Scanner(source, with_subscripts(tokens_of(source.data), source))
    parts, attributes, offset = [], {}, 0
    for token in scanner.kept:
        if token in scanner.owners:
            attributes[offset + len(token.space)] = scanner.owners[token]
        parts.append(token.space + token.text)
        offset += len(parts[-1])
    return Plain("".join(parts).encode("latin-1"), scanner.kernels, attributes)


class _Scanner:
    def __init__(self, source: Source, tokens: list[Token]) -> None:
        self.source, self.tokens = source, tokens
        self.kept: list[Token] = []
        self.kernels: list[str] = []
        self.owners: dict[Token, list[Attribute]] = defaultdict(list)
        self._waiting: list[tuple[Token, Attribute, str]] = []
        at = 0
        while at < len(tokens):
            at = self._step(at)

    def _step(self, at: int) -> int:
        token = self.tokens[at]
        if token.text == "@":
            return self._attribute(at)
        if token.text == "for" and self.tokens[at + 1].text == "(":
            return self._loop(at)
        for sign, attribute, _ in self._waiting:
            if attribute.name in _OF_LOOPS:
                refuse(self.source, sign, f"@{attribute.name} belongs to a `for` loop")
        self._keep(token)
        return at + 1

    def _keep(self, token: Token) -> None:
        self.kept.append(token)
        for _, attribute, _ in self._waiting:
            self.owners[token].append(attribute)
        self._waiting = []

    def _blank(self, start: int, stop: int) -> None:
        self.kept.append(Token("", "".join(token.space for token in self.tokens[start:stop]) + " "))

    def _attribute(self, at: int) -> int:
        tokens, sign, end = self.tokens, self.tokens[at], at + 2
        name, arguments = tokens[at + 1].text, list[str]()
        if name not in _KNOWN:
            advice = f"It has {', '.join(f'@{known}' for known in _KNOWN[:10])} and some hints."
            refuse(self.source, sign, f"OKL has no attribute @{name}", advice)
        if tokens[end].text == "(" and name not in _WITHOUT_ARGUMENTS:
            end = closing(tokens, end) + 1
            arguments = [on_one_line(part) for part in split(tokens[at + 3 : end - 1])]
        self._blank(at, end)
        if name == "kernel":
            opening = next((n for n in range(end, len(tokens)) if tokens[n].text == "("), 0)
            self.kernels.append(tokens[opening - 1].text)
        elif name in _OF_VARIABLES:
            self._declaration(sign, name, tokens[end].text in (",", ";", "="))
        elif name in (*_OF_LOOPS, *_OF_STATEMENTS):
            size = arguments.pop(0) if name == "tile" and arguments else ""
            attribute = Attribute(name, tuple(own.replace(" ", "") for own in arguments))
            for own in attribute.arguments if name == "tile" else ():
                if not _IN_A_TILE.fullmatch(own):
                    advice = "It takes a size, then @outer, @inner or `check=false`."
                    refuse(self.source, sign, f"@tile does not know `{own}`", advice)
            self._waiting.append((sign, attribute, size))
        return min(end, len(tokens) - 1)

    def _declaration(self, sign: Token, name: str, is_last: bool) -> None:
        before: list[Token] = []
        for token in reversed(self.kept):
            if token.text in (";", "{", "}"):
                break
            before += [token] * bool(token.text)
        if not before:
            self._waiting.append((sign, Attribute(name), ""))
            return
        depth, variable = 0, None
        for token in before if is_last else ():
            depth += nesting(token)
            if token.is_name and not depth:
                variable = token.text
                break
        self.owners[before[-1]].append(Attribute(name, (), variable))

    def _loop(self, at: int) -> int:
        """Its attributes stand before it, or after a third semicolon."""
        tokens, end = self.tokens, closing(self.tokens, at + 1)
        clauses = list(split(tokens[at + 2 : end], ";"))
        if len(clauses) < 3:
            self._keep(tokens[at])
            return at + 1
        rest = at + 2 + sum(map(len, clauses[:3])) - (len(clauses) > 3)
        self.kept += tokens[at:rest]
        position = rest
        while position < end:
            if tokens[position].text == "@":
                position = self._attribute(position)
            elif tokens[position].text in (";", ","):
                self._blank(position, position + 1)
                position += 1
            else:
                refuse(self.source, tokens[position], "only attributes can follow a loop's step")
        for sign, attribute, size in self._waiting:
            if attribute.name == "tile" and not size:
                refuse(self.source, sign, "@tile needs a size")
            self.kept += [Token(f", ({size})")] * bool(size)
            self.owners[tokens[at]].append(attribute)
        self._waiting = []
        return end
