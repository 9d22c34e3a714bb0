"""Parse the text of an OpenMP directive into its name, its clauses and their items.

Expressions stay text here. `marker` spells them as C, so that the compiler resolves them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

MARKER = "_Ol_Directive"

_NAME_WORDS = frozenset(
    """target data enter exit update teams distribute parallel for simd loop sections section single
    master masked critical atomic barrier taskwait taskyield taskgroup task taskloop flush ordered
    cancel cancellation point declare end begin requires threadprivate scan depobj scope tile unroll
    error nothing interop dispatch allocate assume assumes metadirective offloom""".split()
)
_DECLARATIVE = frozenset("declare end begin requires threadprivate allocate assumes".split())
_STANDALONE = frozenset(
    """barrier taskwait taskyield flush cancel cancellation scan depobj error nothing
    interop offloom""".split()
)
_LISTS = frozenset(
    """map to from private firstprivate lastprivate reduction in_reduction is_device_ptr depend
    has_device_addr use_device_ptr use_device_addr copyin extent""".split()
)
_VALUES = frozenset("if device num_teams thread_limit num_threads".split())
_OTHER_CLAUSES = frozenset(
    """nowait collapse shared default defaultmap schedule dist_schedule simdlen safelen aligned
    linear order ordered bind proc_bind allocate uses_allocators nontemporal device_type
    read write update capture compare seq_cst acq_rel release acquire relaxed untied mergeable final
    priority grainsize num_tasks nogroup copyprivate task_reduction hint threads affinity detach
    filter sizes partial full inclusive exclusive taskgroup destroy weak fail doacross""".split()
)
_CLAUSES = _LISTS | _VALUES | _OTHER_CLAUSES | {""}
_WORD = re.compile(r"[\s,]*(\w+)\s*")


class Item(NamedTuple):
    """A list item or a clause's expression. Positions count from the directive's start."""

    text: str
    start: int
    end: int


class Clause(NamedTuple):
    name: str
    modifiers: tuple[str, ...]
    """What stands before the colon."""
    items: tuple[Item, ...]
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Directive:
    words: tuple[str, ...]
    clauses: tuple[Clause, ...]
    text: str

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def is_declarative(self) -> bool:
        return not self.words or self.words[0] in _DECLARATIVE

    @property
    def moves_data(self) -> bool:
        return self.words[:1] == ("target",) and not self.is_kernel

    @property
    def is_kernel(self) -> bool:
        return self.words[:1] == ("target",) and not {"data", "update"} & set(self.words)

    @property
    def has_body(self) -> bool:
        if self.moves_data:
            return self.name == "target data"
        waits = self.name == "ordered" and bool(self.named("depend", "doacross"))
        return not (self.is_declarative or self.words[0] in _STANDALONE or waits)

    @property
    def hides_macros(self) -> bool:
        """Whether some of its structure only appears once macros are expanded."""
        if not self.words or self.is_declarative:
            return not self.words
        if self.text.count("(") != self.text.count(")"):
            return False
        items = (item for c in self.named("map", "to", "from") for item in c.items)
        return any(clause.name not in _CLAUSES for clause in self.clauses) or any(
            re.fullmatch(r"\w+\s*\(.*\)", item.text, re.DOTALL) for item in items
        )

    def _problem(self) -> str | None:
        if self.text.count("(") != self.text.count(")"):
            return "the parentheses of this directive do not match"
        if self.words[:1] == ("metadirective",) and "target" in self.text:
            return "offloom cannot follow a metadirective that offloads"
        strange = (
            c.name for c in self.clauses if c.name not in _CLAUSES and not c.name.startswith("ompx")
        )
        name = next(strange, None) if self.words[:1] == ("target",) else None
        return name and f"{name} is not a clause of OpenMP's target directives"

    def named(self, *names: str) -> list[Clause]:
        return [clause for clause in self.clauses if clause.name in names]

    def operands(self) -> Iterator[tuple[Clause, Item, tuple[str, ...]]]:
        """Each item that matters, with C for its value, or for its first and its last element."""
        for clause in () if self.is_declarative else self.clauses:
            if clause.name in _VALUES or clause.name == "collapse":
                yield from ((clause, item, (item.text,)) for item in clause.items[-1:])
            elif clause.name.endswith("schedule"):
                yield from ((clause, item, (item.text,)) for item in clause.items[1:])
            elif clause.name in _LISTS and not _has_own_names(clause):
                yield from ((clause, item, _ends(item.text)) for item in clause.items)

    def marker(self, number: int) -> str:
        """C, on one line, that stands where the directive stood."""
        if problem := self._problem():
            return f'_Static_assert(0, "{problem}");'
        if self.is_declarative:
            is_needed = {"target", "requires"} & set(self.words) or "mapper" in self.text
            return f'_Static_assert(1, "{MARKER} {number}");' if is_needed else ""
        wrapped = (f", ((void)({code}), 0)" for _, _, codes in self.operands() for code in codes)
        call = f"{MARKER}({number}{''.join(wrapped)})"
        return f"if ({call}); else" if self.has_body else f"{call};"


def parse_directive(text: str) -> Directive:
    """`text` follows the word `omp`, and has blanks for its comments and line breaks."""
    words: list[str] = []
    clauses: list[Clause] = []
    at = 0
    while match := _WORD.match(text, at):
        word, at = match[1], match.end()
        close = _closing(text, at) if text.startswith("(", at) else None
        if not clauses and _continues_name(words, word, close is not None):
            words.append(word)
            if close is None:
                continue
            word = ""
        if close is None:
            clauses.append(Clause(word, (), (), *match.span(1)))
        else:
            clauses.append(_clause(word, text, match.start(1), at + 1, close))
            at = close + 1
    return Directive(tuple(words), tuple(clauses), text)


def _continues_name(words: list[str], word: str, has_arguments: bool) -> bool:
    if word not in _NAME_WORDS or words == ["atomic"]:
        return False
    if word in ("ordered", "allocate"):
        return not words
    return not (has_arguments and word == "enter")


def _clause(name: str, text: str, start: int, first: int, close: int) -> Clause:
    modifiers: tuple[str, ...] = ()
    parts = _split(text, first, close, ":")
    if len(parts) > 1:
        before = _split(text, first, parts[-2].end, ",")
        modifiers = tuple(word for item in before for word in item.text.split())
    items = _split(text, parts[-1].start, close, ",") if name not in _VALUES else parts[-1:]
    return Clause(name, modifiers, tuple(item for item in items if item.text), start, close + 1)


def _has_own_names(clause: Clause) -> bool:
    """Whether its items use names that only OpenMP knows."""
    words = [*clause.modifiers, *(item.text for item in clause.items)]
    names = "iterator *\\(|omp_all_memory" + "|(source|sink)$" * (clause.name == "depend")
    return any(re.match(names, word) for word in words)


def _closing(text: str, opening: int) -> int:
    depth = 0
    for at in range(opening, len(text)):
        depth += (text[at] in "([{") - (text[at] in ")]}")
        if depth == 0:
            return at
    return len(text)


def _split(text: str, start: int, end: int, separator: str) -> list[Item]:
    """At the separators that belong to no bracket, no `::` and no `?`."""
    cuts, questions, at = [start - 1], 0, start
    while at < end:
        if text[at] in "([{":
            at = _closing(text, at)
        elif text.startswith("::", at):
            at += 1
        elif text[at] == "?":
            questions += 1
        elif text[at] == ":" and questions:
            questions -= 1
        elif text[at] == separator:
            cuts.append(at)
        at += 1
    items = []
    for before, after in zip(cuts, [*cuts[1:], end], strict=True):
        part = text[before + 1 : after]
        first = after - len(part.lstrip())
        items.append(Item(part.strip(), first, first + len(part.strip())))
    return items


def _ends(item: str) -> tuple[str, str]:
    """`a[2:n]` has the ends `a[2]` and `a[2 + n - 1]`."""
    first = last = ""
    at = 0
    while (opening := item.find("[", at)) >= 0:
        first, last = first + item[at:opening], last + item[at:opening]
        at = _closing(item, opening) + 1
        lower, *rest = (part.text for part in _split(item, opening + 1, at - 1, ":"))
        lower = upper = lower or "0"
        if rest and rest[0]:
            stride = rest[1] if rest[1:] and rest[1] else "1"
            upper = f"({lower}) + ((long)({rest[0]}) - 1) * ({stride})"
        elif rest:
            upper = f"sizeof({first}) / sizeof({first}[0]) - 1"
        first, last = f"{first}[{lower}]", f"{last}[{upper}]"
    return first + item[at:], last + item[at:]
