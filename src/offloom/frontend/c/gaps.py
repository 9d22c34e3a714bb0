"""Find where statements can be inserted. There is no such place inside what a macro expands to."""

from __future__ import annotations

import re
from collections.abc import Sequence

from offloom.frontend.c.sources import Source
from offloom.frontend.c.syntax import (
    Compound,
    Declare,
    For,
    ForEach,
    Gap,
    If,
    Label,
    Pragma,
    Stmt,
    Switch,
    Try,
)

_PUNCTUATION = re.compile(rb"[;()\[\]{}]")
_LOOP_PRAGMA = re.compile(rb"[ \t]*#[ \t]*pragma[ \t]+(?:GCC|clang loop|(?:no)?unroll|ivdep)")


def mark_gaps(stmt: Stmt, limit: int) -> int | None:
    """Gives gaps to all within a statement that ends before `limit`. Returns where it ends."""
    source, start, _ = stmt.location
    match stmt:
        case Compound() | Switch():
            block = stmt.body if isinstance(stmt, Switch) else stmt
            return _in_block(block, limit)
        case If(then=then, otherwise=otherwise):
            end = _in_body(then, start, otherwise.location.offset if otherwise else limit)
            return _in_body(otherwise, start, limit) if otherwise else end
        case For(tests_last=True):
            _in_body(stmt.body, start, limit)
            return None
        case For() | ForEach():
            return _in_body(stmt.body, start, limit)
        case Try():
            return [mark_gaps(part, limit) for part in (stmt.body, *stmt.handlers)][-1]
        case Pragma(body=None):
            return stmt.written.end if stmt.written else None
        case Pragma(body=Stmt() as body):
            is_data = stmt.directive.moves_data
            return _in_body(body, start, limit) if is_data else mark_gaps(body, limit)
        case Label():
            return None
    return _end_of(source, start, limit, b";")


def with_gaps(body: Compound) -> Compound:
    """A function's body. An empty one gets a statement, so that directives can go in it."""
    source, start, _ = body.location
    mark_gaps(body, len(source.data))
    if not body.body and re.compile(rb"{\s*}").match(source.code, start):
        inside = Gap(source, start + 1, True, start, False)
        body.body = (Compound(body.location, (), after=inside),)
    return body


def _in_block(block: Compound, limit: int) -> int | None:
    source, start, _ = block.location
    if source.code[start : start + 1] != b"{":
        # The reader made it, around a statement and what its header declares; or a macro did.
        is_made = bool(block.body) and block.body[-1].location.offset == start
        is_header = is_made and source.code.startswith((b"for", b"if", b"switch", b"while"), start)
        return mark_gaps(block.body[-1], limit) if is_header else None
    if (end := _end_of(source, start, limit, b"}")) is not None:
        _in_sequence(block.body, source, start, end - 1)
    return end


def _in_sequence(body: Sequence[Stmt], source: Source, opening: int, closing: int) -> None:
    starts = [s.location.offset if s.location.source is source else -1 for s in body]
    previous = opening
    for stmt, start, following in zip(body, starts, [*starts[1:], closing], strict=False):
        if start > previous:
            end = mark_gaps(stmt, following)
            is_enclosable = end is not None and not isinstance(stmt, Declare | Pragma)
            if not isinstance(stmt, Label):
                stmt.before = Gap(source, with_pragmas(source, start), False, start, is_enclosable)
            if end is not None:
                stmt.after = Gap(source, end, True, start, is_enclosable)
        previous = max(start, previous)


def _in_body(body: Stmt, parent: int, limit: int) -> int | None:
    source, start, _ = body.location
    end = mark_gaps(body, limit) if start > parent else None
    if end is not None and source.code[start : start + 1] != b"{":
        extent = (with_pragmas(source, start), end)
        if not re.search(rb"#\s*(if|el|endif)", source.code[parent : extent[1]]):
            body.before = Gap(source, extent[0], False, start, False, extent)
            body.after = Gap(source, end, True, start, False, extent)
    return end


def _end_of(source: Source, start: int, limit: int, last: bytes) -> int | None:
    depth = 0
    for match in _PUNCTUATION.finditer(source.code, start, limit):
        depth += (match[0] in b"([{") - (match[0] in b")]}")
        if depth <= 0 and match[0] == last:
            return match.end() if depth == 0 else None
    return None


def with_pragmas(source: Source, start: int) -> int:
    """A loop's other pragmas must stay next to it."""
    while (line := source.line_start(start)) and not source.code[line:start].strip():
        above = source.line_start(line - 1)
        if not _LOOP_PRAGMA.match(source.code, above):
            break
        start = source.code.index(b"#", above)
    return start
