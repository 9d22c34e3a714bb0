"""Which values of an array each side has had, as the hashes of their blocks tell."""

from __future__ import annotations

from itertools import compress
from operator import eq
from typing import Final

from offloom.profiling import reasons
from offloom.profiling.events import FETCH, SEND
from offloom.profiling.reasons import Reason

HASH_BYTES: Final = 8
_MOST_REMEMBERED_BYTES = 2048 * HASH_BYTES
_HAS_RETURNED = 8

_Blocks = tuple[int, int, bytes]
"""The size of a block as a shift, the first block's number, and the hashes."""
_NOTHING: _Blocks = (0, 0, b"")


class History:
    """Of one array's copies to and from one device."""

    __slots__ = ("_fetched", "_latest", "_seen", "_sent")

    def __init__(self) -> None:
        self._seen: dict[int, int] = {}
        """By the digest of a copy: which way those values first went, and if they came back."""
        self._latest: dict[int, int] = {}
        """By address: the digest of the last copy that started there."""
        self._sent = self._fetched = _NOTHING

    def judge(
        self, way: int, address: int, shift: int, hashes: bytes, digest: int
    ) -> tuple[Reason | None, float]:
        """Notes a copy. Gives the reason why it is needless, if any, and for which share of it."""
        latest = self._latest.get(address)
        self._latest[address] = digest
        sent, fetched = self._sent, self._fetched
        is_divided = len(hashes) > HASH_BYTES
        if is_divided:
            blocks = (shift, address >> shift, hashes)
            if way == SEND:
                self._sent = _overlaid(sent, blocks)
            else:
                self._fetched = _overlaid(fetched, blocks)

        seen = self._seen.get(digest)
        if seen is None:
            self._seen[digest] = way
            if not is_divided:
                return None, 0
            if way == SEND:
                return _judge_changed_send(blocks, sent, fetched, is_new_section=latest is None)
            return _judge_changed_fetch(blocks, sent, fetched, is_new_section=latest is None)
        if way == FETCH:
            if seen & ~_HAS_RETURNED == FETCH:
                return reasons.FETCHED_AGAIN, 1
            return (reasons.RETURNED, 1) if latest == digest else (None, 0)
        if seen != FETCH:
            return reasons.SENT_AGAIN if latest == digest else reasons.RESET, 1
        self._seen[digest] = FETCH | _HAS_RETURNED
        return reasons.SENT_BACK, 1

    def undo_send(self, address: int, digest: int) -> None:
        """For new values that nothing read: the next copy of them is the one that is needed."""
        self._seen.pop(digest, None)
        self._latest.pop(address, None)
        self._sent = _NOTHING


def _judge_changed_send(
    blocks: _Blocks, sent: _Blocks, fetched: _Blocks, is_new_section: bool
) -> tuple[Reason | None, float]:
    again, back = _share_in(blocks, sent), _share_in(blocks, fetched)
    if back > again:
        return reasons.MOSTLY_SENT_BACK, back
    if again and is_new_section:
        return reasons.SECTION_SENT_AGAIN, again
    return (reasons.MOSTLY_SENT_AGAIN, again) if again else (None, 0)


def _judge_changed_fetch(
    blocks: _Blocks, sent: _Blocks, fetched: _Blocks, is_new_section: bool
) -> tuple[Reason | None, float]:
    count = len(blocks[2]) // HASH_BYTES
    if share := _share_in(blocks, fetched):
        # A field that is still constant where nothing has arrived yet is no mistake in a mapping.
        words = memoryview(blocks[2]).cast("Q")
        kept = set(compress(words, map(eq, words, memoryview(_part(fetched, blocks)).cast("Q"))))
        if 2 * len(kept) > share * count:
            return reasons.MOSTLY_FETCHED_AGAIN, share
    # The blocks at the ends of a section cannot be compared with those of the whole.
    elif is_new_section and (share := _share_in(blocks, sent)) and share >= (count - 2) / count:
        return reasons.RETURNED, share
    return None, 0


def _share_in(blocks: _Blocks, earlier: _Blocks) -> float:
    """Of the blocks that are as they were. Less than half counts as none."""
    hashes, before = blocks[2], _part(earlier, blocks)
    # Most copies differ everywhere, which counting equal bytes shows sooner.
    difference = int.from_bytes(hashes) ^ int.from_bytes(before)
    if not before or 2 * difference.to_bytes(len(hashes)).count(0) < len(hashes):
        return 0
    share = equal_blocks(hashes, before) * HASH_BYTES / len(hashes)
    return share if share >= 0.5 else 0


def equal_blocks(first: bytes, second: bytes) -> int:
    return sum(map(eq, memoryview(first).cast("Q"), memoryview(second).cast("Q")))


def _part(whole: _Blocks, wanted: _Blocks) -> bytes:
    """The hashes that `whole` has for the wanted blocks, with zeros for those that it lacks."""
    shift, first, hashes = whole
    start, length = (wanted[1] - first) * HASH_BYTES, len(wanted[2])
    if shift != wanted[0] or not -length < start < len(hashes):
        return b""
    if not start and length == len(hashes):
        return hashes
    return (bytes(max(-start, 0)) + hashes[max(start, 0) : start + length]).ljust(length, b"\0")


def _overlaid(old: _Blocks, new: _Blocks) -> _Blocks:
    shift, first, hashes = old
    start = (new[1] - first) * HASH_BYTES
    stop = start + len(new[2])
    if shift != new[0] or (start <= 0 and stop >= len(hashes)):
        return new
    if max(stop, len(hashes)) - min(start, 0) > _MOST_REMEMBERED_BYTES:
        return new
    before = hashes[:start].ljust(start, b"\0") if start > 0 else b""
    after = hashes[stop:] if stop >= 0 else bytes(-stop) + hashes
    return shift, min(first, new[1]), before + new[2] + after
