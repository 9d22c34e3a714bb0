"""A C compiler's command line."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from offloom.frontend.c.commands import FORTRAN
from offloom.support.diagnostics import CompileError

_WITH_VALUE = frozenset(
    """-o -I -D -U -L -l -x -u -T -z -B -MF -MT -MQ -include -imacros -isystem -iquote -idirafter
    -isysroot -Xlinker -Xassembler -Xpreprocessor -Xclang --param -target""".split()
)
_CXX = frozenset(".C .cc .cp .cpp .CPP .cxx .c++ .ii .cu .hpp .mm".split())
_OFFLOADING = ("-fopenmp", "-foffload", "--offload-arch", "-qopenmp", "-flto")
"""offloom chooses these itself."""
_PREPROCESSING = ("-I", "-D", "-U", "-M", "-i", "-x", "-Xpreprocessor", "-Wp,")
_LINKING = ("-l", "-L", "-Wl,", "-Xlinker", "-u", "-T", "-z", "-static", "-rdynamic")
_ONLY_ASKING = ("-E", "-M", "-MM", "-S", "-fsyntax-only")

Flag = tuple[str, ...]
"""With its value, if that is a word of its own."""


class Choices(NamedTuple):
    device: str | None
    emit: Path | None
    requires_device: bool


class Command(NamedTuple):
    words: tuple[Flag, ...]
    """The flags and the inputs in their order, but for `-o` and `-c`."""
    sources: tuple[str, ...]
    output: str | None
    links: bool

    @property
    def flags(self) -> list[Flag]:
        return [flag for flag in self.words if flag[0].startswith("-") and flag[0] != "-"]

    @property
    def only_asks(self) -> bool:
        """Whether it makes no code that offloom would have to know of."""
        has_inputs = len(self.flags) < len(self.words) and ("-",) not in self.words
        return not has_inputs or any(flag[0] in _ONLY_ASKING for flag in self.flags)

    def for_compiling(self) -> list[str]:
        return flat(flag for flag in self.flags if not flag[0].startswith(_LINKING))

    def for_preprocessing(self) -> list[str]:
        left_out = (*_LINKING, "-M", "-Wp,-M", "-g", "-v")
        return flat(flag for flag in self.flags if not flag[0].startswith(left_out))

    def for_preprocessed(self) -> list[str]:
        left_out = (*_LINKING, *_PREPROCESSING, "-W", "-pedantic", "-v", "-save-temps")
        return flat(flag for flag in self.flags if not flag[0].startswith(left_out))


def flat(flags: Iterator[Flag] | Sequence[Flag]) -> list[str]:
    return [word for flag in flags for word in flag]


def read_command(words: Sequence[str]) -> Command:
    kept: list[Flag] = []
    sources, output, links, language = [], None, True, ""
    rest = _expanded(words)
    for word in rest:
        flag = (word, next(rest, "")) if word in _WITH_VALUE else (word,)
        if word.startswith("-o") and not word.startswith("-offload"):
            output = flag[-1] if word == "-o" else word[2:]
        elif word == "-c":
            links = False
        elif word.startswith("-x"):
            language = "".join(flag)[2:]
        elif not word.startswith(_OFFLOADING):
            kept.append(flag)
        if not word.startswith("-") and _is_source(word, language):
            sources.append(word)
    if ("-",) in kept:
        kept.insert(0, ("-x", language or "c"))
    return Command(tuple(kept), tuple(sources), output, links)


def _expanded(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]):
            yield from shlex.split(os.fsdecode(Path(word[1:]).read_bytes()))
        else:
            yield word


def _is_source(name: str, language: str) -> bool:
    suffix = os.path.splitext(name)[1]
    if language == "c":
        return True
    if suffix.lower() in FORTRAN or language.startswith("f"):
        raise CompileError(f"{name} is Fortran, and `offloom cc` compiles only C")
    if suffix in _CXX or "++" in language:
        advice = "`offloom map` and `offloom check` take C++."
        raise CompileError(f"{name} is C++, and `offloom cc` compiles only C", advice=advice)
    return suffix == ".c"
