"""How each file is compiled: the flags from the command line and from `compile_commands.json`."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from offloom.support.diagnostics import CompileError

FORTRAN = frozenset(".f .for .ftn .f77 .f90 .f95 .f03 .f08".split())
_WITH_PATH = ("-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-isysroot", "-I")
_WITH_VALUE = ("-D", "-U", "-x")
_ALONE = (
    *("-std=", "-stdlib=", "--sysroot=", "--gcc-toolchain=", "-ansi", "-pthread", "-O", "-m32"),
    *("-march=", "-mavx", "-msse", "-mfma", "-fms-extensions", "-fsigned-char", "-funsigned-char"),
)
_PASSED_ON = ("-Xopenmp-target", "-Xclang", "-Xlinker", "-Xarch", "-Xcuda", "-Xoffload")


class Command(NamedTuple):
    path: str
    name: str
    flags: tuple[str, ...]


def commands_for(files: Sequence[str], build: str | None, flags: Sequence[str]) -> list[Command]:
    """With a build folder and no files, every file that it compiles."""
    recorded = dict(_recorded(build)) if build else {}
    names = {os.path.realpath(name): name for name in files or map(os.path.relpath, recorded)}
    commands = []
    for path, name in names.items():
        if os.path.splitext(name)[1].lower() in FORTRAN:
            if files:
                raise CompileError(f"{name} is Fortran, and offloom reads only C and C++")
            continue
        own = (*recorded.get(path, ()), *_for_parsing(flags, os.getcwd()))
        commands.append(Command(path, name, own))
    return commands


def _recorded(build: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    path = Path(build) if os.path.isfile(build) else Path(build, "compile_commands.json")
    if not path.is_file():
        raise CompileError(
            f"{path} does not exist",
            advice="Write it with `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON` or `bear -- make`.",
        )
    try:
        for entry in json.loads(path.read_bytes()):
            folder = os.path.join(path.parent.absolute(), entry["directory"])
            compiler, *words = entry.get("arguments") or shlex.split(entry["command"])
            language = ("-x", "c++") if "++" in os.path.basename(compiler) else ()
            file = os.path.realpath(os.path.join(folder, entry["file"]))
            yield file, (*language, *_for_parsing(words, folder))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise CompileError(f"{path} is not a compilation database: {cause}") from None


def _for_parsing(words: Sequence[str], folder: str) -> Iterator[str]:
    """The flags that change what the source means. Another compiler's others would be refused."""
    rest = iter(words)
    for word in rest:
        option = next((o for o in _WITH_PATH + _WITH_VALUE if word.startswith(o)), None)
        if word.startswith((*_PASSED_ON, "-include-pch")) or word == "-o":
            next(rest, None)
        elif option:
            value = word[len(option) :] or next(rest, "")
            is_there = option != "-include" or os.path.exists(os.path.join(folder, value))
            is_path = option in _WITH_PATH and is_there
            yield from (option, os.path.join(folder, value) if is_path else value)
        elif word.startswith(_ALONE):
            yield word
