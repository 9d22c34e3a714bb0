"""Change the text of the files. Every byte that need not change stays as it is."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from offloom.frontend.c.directives import Clause
from offloom.frontend.c.sources import Source, Written
from offloom.frontend.c.syntax import Gap, Operand, Pragma
from offloom.mapping.planning.wording import Line, Wording
from offloom.mapping.trace import MapKind

_WIDTH = 100
_LOOP_HEAD = re.compile(
    rb"(?m)^[ \t]*for *\(\w+ (\w+) *= *\w+; *\1 *< *[\w.>-]+; *(\1\+\+|\+\+\1)\) *{\r?\n"
)
_LOOP_TAIL = re.compile(rb"[ \t]*}\r?\n")
_BOM = b"\xef\xbb\xbf"


class Edit(NamedTuple):
    start: int
    end: int
    rank: tuple[int, int]
    """The order of insertions at one place."""
    text: bytes


def edited(wording: Wording, dropped: Mapping[Operand, Pragma]) -> dict[Source, bytes]:
    edits: dict[Source, list[Edit]] = defaultdict(list)
    gone: dict[Written, set[int]] = defaultdict(set)
    pragmas = {
        site.written: site
        for site in (*wording.at, *dropped.values())
        if isinstance(site, Pragma) and site.written
    }
    for operand, pragma in dropped.items():
        if pragma.written:
            gone[pragma.written].add(operand.item.start)
    for written, pragma in pragmas.items():
        own = [p for p in wording.at if isinstance(p, Pragma) and p.written == written]
        added = list(dict.fromkeys(item for p in own for item in wording.on_kernel(p)))
        edits[written.source] += _rewritten(pragma, written, gone[written], added, wording)
    for source, removals in edits.items():
        removals += _emptied_loops(source, removals)
    braced = set()
    for gap in (site for site in wording.at if isinstance(site, Gap)):
        if lines := wording.lines(gap):
            # A label needs a statement, and a directive is none.
            is_labelled = (
                gap.source.code[max(gap.offset - 400, 0) : gap.offset].rstrip().endswith(b":")
            )
            lines = [Line(0, ";")] * (is_labelled and not gap.is_after) + lines
            edits[gap.source].append(_insertion(gap, lines, 1))
            if gap.braces and (gap.source, gap.braces) not in braced:
                braced.add((gap.source, gap.braces))
                edits[gap.source] += _braces(gap, *gap.braces)
    return {source: _applied(source.data, own) for source, own in edits.items() if own}


def _emptied_loops(source: Source, edits: list[Edit]) -> list[Edit]:
    """Those that held nothing but directives that are now gone."""
    removed = {edit.start: edit.end for edit in edits if not edit.text}
    found = []
    for loop in _LOOP_HEAD.finditer(source.code) if removed else ():
        code_above = re.sub(
            rb"(?m)^[ \t]*#.*", b"", source.code[max(loop.start() - 2000, 0) : loop.start()]
        )
        if not code_above.rstrip().endswith((b";", b"{", b"}")):
            continue
        at = loop.end()
        while at in removed:
            at = removed[at]
        if at > loop.end() and (close := _LOOP_TAIL.match(source.data, at)):
            found += [
                Edit(loop.start(), loop.end(), (0, 0), b""),
                Edit(at, close.end(), (0, 0), b""),
            ]
    return found


def _applied(data: bytes, edits: list[Edit]) -> bytes:
    parts: list[bytes] = []
    at = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, not edit.text, edit.rank)):
        if (
            edit.start < at
            and edit.text.startswith((b"\r\n", b"\n"))
            and parts[-1].rstrip(b" \t").endswith(b"\n")
        ):
            # An earlier insertion has already broken the line here.
            parts[-1] = parts[-1].rstrip(b" \t")
            edit = edit._replace(text=edit.text.lstrip(b"\r\n"))
        parts += [data[at : edit.start], edit.text]
        at = max(at, edit.end)
    return b"".join([*parts, data[at:]])


def _line_end(source: Source, offset: int) -> bytes:
    end = source.data.find(b"\n", offset)
    end = source.data.rfind(b"\n") if end < 0 else end
    return b"\r\n" if source.data[max(end - 1, 0) : end + 1] == b"\r\n" else b"\n"


def _indent(source: Source, offset: int) -> bytes:
    """Of the statement. That of a directive says nothing, so the code below it is asked."""
    match = re.compile(rb"(?:[ \t]*(?:#[^\n]*)?\r?\n)*([ \t]*)").match(
        source.code, source.line_start(offset)
    )
    assert match
    return re.match(rb"[ \t]*", source.data[match.start(1) : match.end(1)])[0]  # type: ignore[index]


def _step(indent: bytes) -> bytes:
    return b"\t" if b"\t" in indent else b"  "


def _wrapped(
    start: bytes, clauses: Iterable[str], indent: bytes, newline: bytes, column: int = 0
) -> bytes:
    text, column = start, column + len(start)
    for clause in clauses:
        for word in (part.encode() for part in re.split(r"(?<=,) ", clause)):
            if column + len(word) + 3 > _WIDTH and column > len(indent) + 24:
                text, column = text + b" \\" + newline + indent + b"   ", len(indent) + 3
            text, column = text + b" " + word, column + len(word) + 1
    return text


def _insertion(gap: Gap, lines: Iterable[Line], rank: int, indent: bytes | None = None) -> Edit:
    source, offset = gap.source, gap.offset
    newline = _line_end(source, offset)
    if indent is None:
        indent = _indent(source, gap.statement)
        if gap.braces and source.code[source.line_start(gap.statement) : gap.statement].strip():
            indent += _step(indent)
    text = b""
    for line in lines:
        own = indent + _step(indent) * line.depth
        own = b"" if not source.indents_directives and line.text.startswith("#") else own
        text += _wrapped(own + line.text.encode(), line.clauses, own, newline) + newline
    # At one place, what closes an inner statement comes first, and what opens one comes last.
    order = (-gap.statement - len(source.data), rank) if gap.is_after else (gap.statement, rank)
    if gap.is_after:
        end = source.code.find(b"\n", offset)
        if end >= 0 and not source.code[offset:end].strip():
            return Edit(end + 1, end + 1, order, text)
        rest = re.compile(rb"[ \t]*").match(source.data, offset)
        return Edit(offset, rest.end() if rest else offset, order, newline + text + indent)
    start = source.line_start(offset)
    if not source.data[start:offset].strip():
        return Edit(start, start, order, text)
    return Edit(len(source.data[:offset].rstrip(b" \t")), offset, order, newline + text + indent)


def _braces(gap: Gap, start: int, end: int) -> Iterator[Edit]:
    source = gap.source
    above = len(source.code[:start].rstrip())
    indent = _indent(source, above - 1)
    if source.line_start(start) <= above:
        text = b" {" + _line_end(source, start) + _indent(source, start) + _step(indent)
        yield Edit(len(source.data[:start].rstrip(b" \t")), start, (gap.statement, 0), text)
    else:
        yield _insertion(gap._replace(offset=start, is_after=False), [Line(0, "{")], 0, indent)
    yield _insertion(gap._replace(offset=end, is_after=True), [Line(0, "}")], 2, indent)


def _rewritten(
    pragma: Pragma,
    written: Written,
    gone: set[int],
    added: list[tuple[MapKind, str]],
    wording: Wording,
) -> Iterator[Edit]:
    source, directive, base = written.source, pragma.directive, written.text_start
    lists = directive.named("map", "to", "from")
    for clause in lists:
        for item in clause.items:
            same = [
                (k, t)
                for k, t in added
                if (k,) == (clause.modifiers or ("tofrom",))
                and t.replace(" ", "") == item.text.replace(" ", "")
            ]
            if same and item.start in gone:
                gone, added = gone - {item.start}, [one for one in added if one not in same]
    end = base + len(directive.text.rstrip())
    is_left = any(item.start not in gone for clause in lists for item in clause.items)
    if (
        directive.moves_data
        and not is_left
        and not directive.named("use_device_ptr", "use_device_addr")
    ):
        start, stop = source.line_start(written.start), source.line_end(written.end)
        is_alone = (
            not source.data[start : written.start].strip() and not source.data[end:stop].strip()
        )
        yield Edit(start, stop, (0, 0), b"") if is_alone else Edit(written.start, end, (0, 0), b"")
        return
    for clause in lists:
        yield from (
            Edit(base + a, base + b, (0, 0), b"") for a, b in _cuts(directive.text, clause, gone)
        )
    if added:
        indent = source.data[source.line_start(written.start) : written.start].removeprefix(_BOM)
        column = (
            end
            - source.line_start(end)
            - sum(b - a for c in lists for a, b in _cuts(directive.text, c, gone))
        )
        text = _wrapped(b"", wording.clauses(added), indent, _line_end(source, end), column)
        yield Edit(end, end, (0, 0), text)


def _cuts(text: str, clause: Clause, gone: set[int]) -> Iterator[tuple[int, int]]:
    items = clause.items
    if items and all(item.start in gone for item in items):
        yield len(text[: clause.start].rstrip().removesuffix(",")), clause.end
        return
    for at, item in enumerate(items):
        if item.start in gone:
            has_earlier = any(other.start not in gone for other in items[:at])
            yield (
                (items[at - 1].end, item.end) if has_earlier else (item.start, items[at + 1].start)
            )
