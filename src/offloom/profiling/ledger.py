"""Going once through the events of a process, and judging each operation.

A send is judged when a kernel takes its mapping, or when it is clear that none will. An allocation
is judged when it ends. Each operation gets one reason at most.
"""

from __future__ import annotations

from array import array as Numbers
from collections import defaultdict

from offloom.profiling import reasons
from offloom.profiling.contents import HASH_BYTES, History, equal_blocks
from offloom.profiling.events import (
    ALLOCATE,
    FETCH,
    FILLED,
    FOR_GOOD,
    HASHED,
    INPUT,
    LAUNCH,
    NEEDED,
    ON_STACK,
    OPEN,
    POINTER,
    PRIVATE,
    SEND,
    UNIFORM,
    WANTED,
    Event,
    Stream,
)
from offloom.profiling.reasons import Reason
from offloom.profiling.texts import Variable, is_array, read_variable

SCALAR_BYTES = 16

_BYTES_PER_NANOSECOND, _SHORTEST_READ = 20, 2000
"""A host that takes less time than these give has not read an array."""
_FEW_SENDS = 16
_SMALL_STRUCT, _LARGE_STRUCT = 256, 1024
_WITHIN_A_MAPPING = {
    reasons.SENT_AGAIN: reasons.UPDATED_AGAIN,
    reasons.SENT_BACK: reasons.UPDATED_BACK,
}


class Waste:
    """All operations of one site on one variable that have the same reason."""

    __slots__ = ("bytes", "count", "largest", "nanoseconds", "number", "other_site")

    def __init__(self, number: int, other_site: int) -> None:
        self.number, self.other_site = number, other_site
        self.count = self.bytes = self.largest = 0
        self.nanoseconds = 0.0


class _Array:
    """Data of the host's, as one device has seen it."""

    __slots__ = ("declarations", "history", "is_doubtful", "is_freed", "last_fetch", "released")

    def __init__(self) -> None:
        self.declarations: set[object] = set()
        self.history = History()
        self.is_freed = False
        self.is_doubtful = False
        """Whether another array may have taken this one's address."""
        self.released: dict[int, int] = {}
        """By address, how many allocations have ended that no later one has repeated."""
        self.last_fetch: tuple[int, int, float, int] | None = None
        """Its address, site, nanoseconds that no finding has claimed, and the host's clock."""


_Send = tuple[int, Event, int, Reason | None, float, float, int, _Array]
"""The event's index and itself, its digest, reason, needless share and time, and the other site."""


class _Mapping:
    __slots__ = (
        *("allocation", "array", "copied", "flags", "index", "is_filled", "is_moved_by_parts"),
        *("is_repeat", "is_used", "nanoseconds", "sends", "stale"),
    )

    def __init__(self, index: int, allocation: Event, array: _Array, flags: int) -> None:
        self.index, self.allocation, self.array, self.flags = index, allocation, array, flags
        self.is_used = bool(flags & NEEDED)
        self.is_repeat = self.is_filled = self.is_moved_by_parts = False
        self.nanoseconds = 0.0
        self.sends: dict[tuple[int, int], _Send] = {}
        """Those that no kernel has taken yet, by their address on the device and their size."""
        self.copied: tuple[Event, bytes] | None = None
        self.stale: list[tuple[int, int, int]] = []


class Ledger:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.texts = stream.texts()
        self.counts, self.bytes = [0] * 9, [0] * 9
        """By the kind of event."""
        self.wastes: dict[tuple[Reason, int, int], Waste] = {}
        """By reason, site and name. An array without a name has its size, negated, for one."""
        self.verdicts = Numbers("I", bytes(4 * stream.most_events))
        """For each event, the number of its waste, or zero."""
        self.fetched_scalars: set[int] = set()
        self.span = (0, 0)
        self.overlap = 1.0
        """How many operations were under way together, on average."""

        self._variables: dict[int, Variable] = {}
        self._arrays: dict[int, dict[int, _Array]] = defaultdict(dict)
        self._mappings: dict[object, _Mapping] = {}
        self._waiting: dict[int, set[_Mapping]] = defaultdict(set)
        """By device: the mappings that its next kernel may use, whatever it takes."""
        self._read(stream)
        for mapping in self._mappings.values():
            self._close(mapping, is_over=bool(stream.header.has_ended))

    def variable(self, name: int) -> Variable:
        if name not in self._variables:
            self._variables[name] = read_variable(self.texts[name])
        return self._variables[name]

    def _read(self, stream: Stream) -> None:
        handlers = (
            *(self._forget, self._allocate, self._release, self._copy, self._copy),
            *(self._launch, self._touch, self._sample, self._forget),
        )
        counts, sizes = self.counts, self.bytes
        first = horizon = busy = covered = 0
        for index, (event, payload) in enumerate(stream):
            kind, start, duration = event[1], event[9], event[10]
            counts[kind] += 1
            sizes[kind] += event[14]
            handlers[kind](index, event, payload)
            if duration:
                first = first or start
                busy += duration
                if (end := start + duration) > horizon:
                    covered += duration if start > horizon else end - horizon
                    horizon = end
        self.span, self.overlap = (first, horizon), busy / covered if covered else 1.0

    def _charge(
        self, reason: Reason, index: int, event: Event, share: float, time: float, other: int = 0
    ) -> None:
        size = event[14]
        key = (reason, event[5], event[6] or -size)
        waste = self.wastes.get(key)
        if waste is None:
            waste = self.wastes[key] = Waste(len(self.wastes) + 1, other)
        waste.count += 1
        waste.bytes += int(size * share)
        waste.nanoseconds += time
        if size > waste.largest:
            waste.largest = size
        self.verdicts[index] = waste.number

    # --- Arrays ---

    def _array(self, event: Event) -> _Array:
        """An address may serve one array after another, and an array may have many names."""
        arrays = self._arrays[event[4]]
        array = arrays.get(event[12])
        name = event[6] or -event[5]
        if array is not None and name in array.declarations and not array.is_freed:
            return array
        declaration = self.variable(name).declaration if name > 0 else name
        is_new_here = array is None or declaration not in array.declarations
        if array is None or (array.is_freed and is_new_here):
            array = arrays[event[12]] = _Array()
        elif array.is_freed:
            array.is_freed, array.is_doubtful = False, True
        elif is_new_here and event[2] & ON_STACK:
            array.is_doubtful = True
        array.declarations |= {name, declaration}
        return array

    def _forget(self, index: int, event: Event, payload: bytes) -> None:
        for arrays in self._arrays.values():
            if array := arrays.get(event[12]):
                array.is_freed = True
                if event[2] & FOR_GOOD:
                    del arrays[event[12]]

    # --- Allocations ---

    def _allocate(self, index: int, event: Event, payload: bytes) -> None:
        flags, address = event[2], event[13]
        if flags & POINTER:
            return
        if not event[12]:
            mapping = _Mapping(index, event, _Array(), flags)
        else:
            known = self._arrays[event[4]].get(event[12])
            was_freed = known is not None and known.is_freed
            array = self._array(event)
            mapping = _Mapping(index, event, array, flags)
            if array.released.get(address):
                array.released[address] -= 1
                mapping.is_repeat = was_freed or not array.is_doubtful
        mapping.nanoseconds = event[10]
        self._mappings[event[7]] = mapping
        if flags & OPEN:
            self._waiting[event[4]].add(mapping)

    def _release(self, index: int, event: Event, payload: bytes) -> None:
        if mapping := self._mappings.pop(event[7], None):
            mapping.nanoseconds += event[10]
            self._close(mapping, is_over=True)
            self.verdicts[index] = self.verdicts[mapping.index]
            released, address = mapping.array.released, mapping.allocation[13]
            released[address] = released.get(address, 0) + 1
            self._waiting[event[4]].discard(mapping)

    def _close(self, mapping: _Mapping, is_over: bool) -> None:
        """Unless the mapping's life `is_over`, a kernel might yet have used it."""
        if mapping.sends and is_over:
            for send in mapping.sends.values():
                self._discard(send, reasons.UNREAD)
        elif mapping.sends:
            self._use(mapping)
        if mapping.stale and not mapping.is_moved_by_parts:
            self._charge_stale(mapping)
        event = mapping.allocation
        if event[1] != ALLOCATE:
            return
        if is_over and not mapping.is_used:
            self._charge(reasons.UNUSED, mapping.index, event, 1, mapping.nanoseconds)
        elif mapping.is_repeat:
            self._charge(reasons.ALLOCATED_AGAIN, mapping.index, event, 1, mapping.nanoseconds)

    # --- Copies ---

    def _copy(self, index: int, event: Event, hashes: bytes) -> None:
        way, flags, shift, device, site, name, number = event[1:8]
        time, idle, _, address, size, target = event[10:]
        mapping = self._mappings.get(number)
        if flags & POINTER:
            if mapping:
                mapping.nanoseconds += time
            return
        if mapping and mapping.allocation[13]:
            array = mapping.array
        else:
            array = self._array(event)
            if mapping is None:  # A `declare target` variable, or what is copied on demand.
                mapping = _Mapping(index, event, array, flags | OPEN)
                if not flags & NEEDED:
                    mapping = self._mappings.setdefault((device, event[12]), mapping)
                    mapping.is_used = True
        is_update = mapping.copied is not None
        mapping.copied = (event, hashes)
        if size + SCALAR_BYTES < mapping.allocation[14]:
            mapping.is_moved_by_parts = True
        digest = hash((address, hashes)) if flags & HASHED else 0
        is_repeated_unread = way == SEND and mapping.sends and self._replace(mapping, event, digest)

        reason, share = None, 0.0
        if digest:
            reason, share = array.history.judge(way, address, shift, hashes, digest)
        if array.is_doubtful:
            array.is_doubtful = False
            if share < 1 or flags & UNIFORM:
                reason, share = None, 0
                array.history, array.last_fetch = History(), None
                array.history.judge(way, address, shift, hashes, digest)
            elif mapping.allocation[1] == ALLOCATE:
                mapping.is_repeat = True

        # The fetch before is needless too, if the host has had no time to read it.
        fetch, other_site, unread = array.last_fetch, 0, 0.0
        if fetch and fetch[0] == address:
            other_site, array.last_fetch = fetch[1], None
            if idle - fetch[3] < _SHORTEST_READ + size / _BYTES_PER_NANOSECOND:
                unread = fetch[2]

        if way == FETCH:
            mapping.nanoseconds += unread
            if size <= SCALAR_BYTES:
                self.fetched_scalars.add(name or -size)
            if not (mapping.is_used or mapping.is_filled):
                reason, share = reasons.UNSET, 1
            elif not reason and not mapping.is_used:
                self._use(mapping)  # Something has changed it.
            if reason:
                self._charge(reason, index, event, share, time * share)
            array.last_fetch = (address, site, time * (1 - share), idle)
            return

        mapping.is_filled = True
        if flags & PRIVATE and reason:
            reason = reasons.PRIVATE_AGAIN if share == 1 else None
        elif is_update and reason:
            reason = _WITHIN_A_MAPPING.get(reason, reason)
        saved = (time + unread) * share
        if mapping.flags & NEEDED or is_repeated_unread:
            if reason:
                self._charge(reason, index, event, share, saved, other_site)
            return
        send = (index, event, digest, reason, share, saved, other_site, array)
        mapping.sends[target, size] = send
        if mapping.flags & OPEN:
            self._waiting[device].add(mapping)

    def _replace(self, mapping: _Mapping, event: Event, digest: int) -> bool:
        """Discards the unread sends that this one overwrites. True if it only repeats one."""
        sends, address, size = mapping.sends, event[15], event[14]
        same = sends.get((address, size))
        if same and digest and same[2] == digest:
            return True
        is_scanned = len(sends) <= _FEW_SENDS or size + SCALAR_BYTES >= mapping.allocation[14]
        for start, length in list(sends) if is_scanned else [(address, size)] * bool(same):
            if address <= start and start + length <= address + size:
                self._discard(sends.pop((start, length)), reasons.OVERWRITTEN, event[5])
        return False

    def _discard(self, send: _Send, reason: Reason, other_site: int = 0) -> None:
        index, event, digest, _, share, saved, _, array = send
        if share < 1:
            array.history.undo_send(event[13], digest)
        self._charge(reason, index, event, 1, max(saved, event[10]), other_site)

    # --- Kernels ---

    def _launch(self, index: int, event: Event, taken: bytes) -> None:
        if waiting := self._waiting[event[4]]:
            for open_mapping in waiting:
                self._use(open_mapping)
            waiting.clear()
        for number in memoryview(taken).cast("I"):
            mapping = self._mappings.get(number)
            if mapping and not mapping.flags & OPEN:
                # It may have left the address on the device, for any later kernel to follow.
                mapping.flags |= OPEN
                self._use(mapping)

    def _use(self, mapping: _Mapping) -> None:
        mapping.is_used = True
        for index, event, _, reason, share, saved, other_site, _ in mapping.sends.values():
            if reason:
                self._charge(reason, index, event, share, saved, other_site)
        mapping.sends.clear()

    def _touch(self, index: int, event: Event, payload: bytes) -> None:
        if mapping := self._mappings.get(event[7]):
            mapping.flags |= event[2]
            if event[2] & FILLED:
                mapping.is_filled = True
            elif event[2] & OPEN:
                self._waiting[event[4]].add(mapping)
            else:
                self._use(mapping)

    # --- Stale data ---

    def _sample(self, index: int, event: Event, hashes: bytes) -> None:
        mapping = self._mappings.get(event[7])
        if mapping is None or mapping.array.is_freed:
            return
        if event[2] & INPUT:
            if not mapping.is_used:
                self._charge(reasons.NEVER_SENT, index, event, 1, 0, mapping.allocation[5])
            return
        if mapping.copied is None or not mapping.copied[0][2] & HASHED:
            return
        copy, copied = mapping.copied
        shift, size = copy[3], copy[14]
        start = ((event[13] >> shift) - (copy[13] >> shift)) * HASH_BYTES
        before = copied[start : start + len(hashes)]
        if before == hashes or len(before) != len(hashes) or shift != event[3]:
            return
        changed = 1 - equal_blocks(before, hashes) * HASH_BYTES / len(hashes)
        # A host that rewrites all that it has fetched is using a result, which kernels replace.
        if copy[1] == FETCH and changed > 0.5 and not event[2] & WANTED:
            return
        # Of a struct, kernels often read only some members.
        could_be_struct = not (event[6] and is_array(self.variable(event[6])))
        largest = _SMALL_STRUCT if changed > 0.5 else _LARGE_STRUCT
        if not (could_be_struct and HASH_BYTES < size <= largest):
            mapping.stale.append((event[5], int(event[14] * changed), copy[5]))

    def _charge_stale(self, mapping: _Mapping) -> None:
        """An array that is shared among devices is stale on each, where that device has no work."""
        event = mapping.allocation
        if sum(event[12] in arrays for arrays in self._arrays.values()) > 1:
            return
        verdict = self.verdicts[mapping.index]
        for site, size, other_site in mapping.stale:
            launch = (0, LAUNCH, 0, 0, 0, site, *event[6:])
            self._charge(reasons.STALE, mapping.index, launch, size / event[14], 0, other_site)
        self.verdicts[mapping.index] = verdict
