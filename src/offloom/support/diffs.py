"""Unified diffs of files in which a few lines here and there have changed."""

from __future__ import annotations

import difflib
import io
from collections.abc import Iterator

_FURTHEST = 300
"""Lines that one change may span."""
_CONTEXT = 3


class _InOrder(difflib.SequenceMatcher):  # type: ignore[type-arg]
    """Resumes at the nearest lines that agree.

    difflib's own matching takes quadratic time, or else marks lines that recur often as changed.
    """

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self.old, self.new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new, blocks = self.old, self.new, []
        here = there = 0
        while here < len(old) and there < len(new):
            size = 0
            while old[here + size : here + size + 1] == new[there + size : there + size + 1] != []:
                size += 1
            if size:
                blocks.append(difflib.Match(here, there, size))
            here, there = self._resumed(here + size, there + size)
        return [*blocks, difflib.Match(len(old), len(new), 0)]

    def _resumed(self, here: int, there: int) -> tuple[int, int]:
        for distance in range(1, _FURTHEST):
            for removed in range(distance + 1):
                first, second = here + removed, there + distance - removed
                line = self.old[first : first + 1]
                # To skip old lines for a lone brace, the next line must agree too.
                count = 1 if line and (not removed or len(line[0].strip()) > 1) else 2
                if line and self.old[first : first + count] == self.new[second : second + count]:
                    return first, second
        return len(self.old), len(self.new)


def unified(name: bytes, before: bytes, after: bytes) -> Iterator[bytes]:
    old, new = (io.BytesIO(data).readlines() for data in (before, after))
    name += b"\t" * (b" " in name)
    yield b"--- %s\n+++ %s\n" % (name, name)
    for group in _InOrder(old, new).get_grouped_opcodes(_CONTEXT):
        (_, first, _, start, _), (_, _, last, _, stop) = group[0], group[-1]
        yield b"@@ -%d,%d +%d,%d @@\n" % (first + 1, last - first, start + 1, stop - start)
        for tag, a, b, c, d in group:
            marked = [b" " + line for line in old[a:b]]
            if tag != "equal":
                marked = [b"-" + line for line in old[a:b]] + [b"+" + line for line in new[c:d]]
            for line in marked:
                yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
