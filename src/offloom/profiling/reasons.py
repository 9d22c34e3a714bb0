"""Each way in which an operation can be needless or wrong, and what to say of it.

In the texts, `{name}` is the bare variable, `{item}` is as a clause spells it, and `{other}` is
the line of the operation that it is compared with.
"""

from __future__ import annotations

from offloom.profiling.report import Kind


class Reason:
    __slots__ = ("fix", "kind", "message", "python_fix")

    def __init__(self, kind: Kind, message: str, fix: str, python_fix: str = "") -> None:
        self.kind, self.message, self.fix = kind, message, fix
        self.python_fix = python_fix or fix

    @property
    def routine_fix(self) -> str:
        """Where one of OpenMP's routines did it, and no directive."""
        return _FOR_ROUTINES[self.kind]


_FOR_ROUTINES = {
    "duplicate-transfer": "Copy only the part of `{name}` that has changed, and only when it has.",
    "round-trip": "Drop this copy of `{name}`: its destination has had these values.",
    "unused-transfer": "Drop this copy of `{name}`.",
    "repeated-allocation": "Allocate `{name}` once, before the repeats, and free it after them.",
    "unused-allocation": "Drop this allocation.",
}


_KEEP = (
    'Write `{name} = ol.asarray({name}, device="{device}")` once, before these calls, and pass '
    "that; `.numpy()` brings it back."
)
_KEEP_AND_ASSIGN = f"{_KEEP} Assign to a slice of it, and only that slice moves."
_REGION = "Put one `#pragma omp target data map({way}: {{item}})` around the repeats"

SENT_AGAIN = Reason(
    "duplicate-transfer",
    "`{name}` is sent with the values that the device has already received",
    _REGION.format(way="to")
    + ", with `target update to` after any change by the host. If a kernel changes it, reset it in "
    "a kernel too.",
    _KEEP,
)
UPDATED_AGAIN = Reason(
    "duplicate-transfer",
    SENT_AGAIN.message,
    "Send `{item}` only after the host has changed it. If this undoes what a kernel wrote, reset "
    "it in a kernel. If no update names it, keep it mapped around the repeats.",
    "Assign to `{name}` only when the values have changed.",
)
PRIVATE_AGAIN = Reason(
    "duplicate-transfer",
    "firstprivate `{name}` is sent with the same values at each launch",
    "If the kernel only reads it, drop `firstprivate` and map it once: `#pragma omp target data "
    "map(to: {item})`.",
)
RESET = Reason(
    "duplicate-transfer",
    "`{name}` is set back to values that the device has received before",
    "Keep it on the device, with `#pragma omp target data map(alloc: {item})`, and set those "
    "values in a kernel, or copy them there from a second array.",
    "Keep those values in an array from `ol.asarray`, and pass its `.copy()`.",
)
MOSTLY_SENT_AGAIN = Reason(
    "duplicate-transfer",
    "all of `{name}` is sent again after a small change",
    "Keep it mapped, and send only what changed: `#pragma omp target update "
    "to({name}[FIRST:COUNT])`.",
    _KEEP_AND_ASSIGN,
)
SECTION_SENT_AGAIN = Reason(
    "duplicate-transfer",
    "the device has already received most or all of this section of `{name}`",
    "Send only the part of `{item}` that the host has changed, if any.",
    _KEEP_AND_ASSIGN,
)
FETCHED_AGAIN = Reason(
    "duplicate-transfer",
    "`{name}` comes back with values that the host has already received",
    "Bring it back once, after the last kernel that changes it: `#pragma omp target update "
    "from({item})`, or `map(from: {item})` on a `target data` around the repeats.",
    f"{_KEEP} If it is an `ol.Array` already, keep what `.numpy()` has given.",
)
MOSTLY_FETCHED_AGAIN = Reason(
    "duplicate-transfer",
    "all of `{name}` comes back again after a small change",
    "Keep it mapped, and fetch only what changed: `#pragma omp target update "
    "from({name}[FIRST:COUNT])`.",
    f"{_KEEP} Read a slice of it, and only that slice moves.",
)
RETURNED = Reason(
    "round-trip",
    "`{name}` comes back as it was sent",
    "Do not copy it back: write `map(to: {item})`, or drop it from `from`.",
    _KEEP,
)
SENT_BACK = Reason(
    "round-trip",
    "`{name}` is sent back as it came from the device{other}",
    _REGION.format(way="tofrom")
    + ", with `#pragma omp target update from({item})` where the host reads it, and `to` where "
    "the host changes it.",
    _KEEP,
)
UPDATED_BACK = Reason(
    "round-trip",
    SENT_BACK.message,
    "Do not send `{item}` here: the device still has these values.",
    "Drop this assignment: the device still has these values.",
)
MOSTLY_SENT_BACK = Reason(
    "round-trip",
    "`{name}` is sent back nearly as it came from the device{other}",
    "Keep it mapped, and move only what the host changes: `#pragma omp target update "
    "to({name}[FIRST:COUNT])`.",
    _KEEP_AND_ASSIGN,
)
OVERWRITTEN = Reason(
    "unused-transfer",
    "`{name}` is sent, and overwritten{other} before any kernel takes it",
    "Send it once, after the host's last change: write `map(alloc: {item})` here, or drop it "
    "from this update.",
    "Make it with `ol.empty`, or drop this assignment.",
)
UNREAD = Reason(
    "unused-transfer",
    "`{name}` is sent, and no kernel takes it afterwards",
    "Remove `{item}` from this directive, or skip it for data that no kernel needs.",
    "Do not copy `{name}` to the device here.",
)
UNSET = Reason(
    "unused-transfer",
    "`{name}` comes back though nothing gave it values on the device, so the host gets garbage",
    "Remove `{item}` from this directive.",
    "Do not read `{name}` before something has been stored in it.",
)
ALLOCATED_AGAIN = Reason(
    "repeated-allocation",
    "device memory for `{name}` is allocated and freed again and again",
    "Map it once, with `#pragma omp target data` around the repeats or `target enter data` "
    "before them, and the item `{item}`.",
    _KEEP,
)
UNUSED = Reason(
    "unused-allocation",
    "no kernel uses `{name}` while it is on the device",
    "Remove `{item}` from this directive, and from the one that unmaps it, or skip them for data "
    "that no kernel needs.",
    "Do not make `{name}` on the device.",
)
STALE = Reason(
    "stale-read",
    "the kernel is given the device's `{name}`, which the host has changed since it was "
    "copied{other}",
    "If the kernel is meant to see the change, write `#pragma omp target update to({item})` after "
    "it. A `map` clause copies nothing while the data is already mapped.",
)
NEVER_SENT = Reason(
    "stale-read",
    "the kernel's input `{name}` was never sent: it is already mapped{other}, so `to` copies "
    "nothing",
    "Write `#pragma omp target update to({item})` before the kernel, or `map(always, to: {item})`.",
)
