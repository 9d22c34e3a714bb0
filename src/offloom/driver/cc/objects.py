"""An object file is the C compiler's own, with its preprocessed source in a section."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

SECTION = ".offloom"
_MAGIC = b"\0offloom unit 1\0"
_EXTENT = re.compile(rb"^[ \t]*#[ \t]*pragma[ \t]+offloom\b(.*)$", re.MULTILINE)
_DEFINITION = re.compile(rb"^#[ \t]*(?:define|undef)\b.*$", re.MULTILINE)


class Carried(NamedTuple):
    name: str
    text: bytes
    flags: list[str]
    """With which to compile that text."""
    device: str | None

    def packed(self) -> bytes:
        return _MAGIC + zlib.compress(
            json.dumps([self[0], *self[2:]]).encode() + b"\n" + self.text, 1
        )


def carried_in(data: bytes) -> Iterator[Carried]:
    """Of an object, or of all those that a linker has put together."""
    for found in re.finditer(re.escape(_MAGIC), data):
        head, text = (
            zlib.decompressobj().decompress(memoryview(data)[found.end() :]).split(b"\n", 1)
        )
        name, flags, device = json.loads(head)
        yield Carried(name, text, flags, device)


def has_extents(text: bytes) -> bool:
    return bool(_EXTENT.search(text))


def with_extents(text: bytes, defining: bytes, preprocess: Callable[[bytes], bytes]) -> bytes:
    """Makes them OpenMP directives, with their macros expanded, as no preprocessor would have.

    `defining` is the same text with its definitions of macros left in.
    """
    lines = [(m.start(), m[0]) for m in _DEFINITION.finditer(defining)]
    lines += [(m.start(), b"@" + m[1]) for m in _EXTENT.finditer(defining)]
    expanded = iter(
        preprocess(b"\n".join(line for _, line in sorted(lines)) + b"\n").split(b"@")[1:]
    )
    return _EXTENT.sub(lambda _: b"#pragma omp offloom " + b" ".join(next(expanded).split()), text)
