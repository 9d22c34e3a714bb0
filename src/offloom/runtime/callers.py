"""For a profile: the user's line that uses a device, and what that line calls its arrays."""

from __future__ import annotations

import ctypes
import itertools
import linecache
import os
import re
import sys
import weakref
from types import CodeType, FrameType, FunctionType
from typing import NamedTuple

import numpy as np

from offloom.runtime.device import Device
from offloom.support.kinds import ArrayWrapper

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_LIBRARIES = (_PACKAGE, os.path.dirname(np.__file__) + os.sep)
_MADE_UP_ADDRESSES = itertools.count(1 << 62, 1 << 40)


class _Place(NamedTuple):
    """A call or a copy in the user's source."""

    site: int
    paths: list[str]
    """The names and attributes in it."""
    target: str | None
    """What its line assigns to."""


class _Lineage(NamedTuple):
    """A whole copy of an array counts as that array, so that its way back is a round trip."""

    array: int
    start: int
    """Where this copy really is."""
    watch: weakref.ref[np.ndarray]


class Callers:
    """`native/device/tracing.c` calls it, with the GIL, before the work that it describes."""

    def __init__(self, probe: ctypes.PyDLL) -> None:
        self._probe = probe
        self._texts: dict[str, int] = {}
        self._places: dict[tuple[CodeType, int, Device | None], _Place] = {}
        self._lineages: dict[int, _Lineage] = {}

    def repeat_texts(self) -> None:
        """For new files. The texts keep their numbers, which calls under way may be using."""
        for text, number in list(self._texts.items()):
            self._probe.offloom_define_text(number, os.fsencode(text))

    def describe_call(
        self,
        device: Device | None,
        function: FunctionType,
        *passed: tuple[np.ndarray, int | str | None],
    ) -> list[int]:
        """Each array comes with its position, or the name by which the function reaches it.

        Gives the site, the name of the function's own arrays, and three numbers for each array.
        """
        frame, place = self._caller(device)
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        numbers = [place.site, self._name(f"{function.__name__}(...)")]
        for array, key in passed:
            inner = names[key] if isinstance(key, int) and key < len(names) else key
            name = _name_in(frame, place, array) or str(inner or "an array of a closure")
            numbers += (self._name(name), *self._identify(array, None))
        return numbers

    def describe_copy(
        self, device: Device, to: np.ndarray | None, source: np.ndarray | None
    ) -> list[int]:
        """As above, for the array that is copied. Without any, it is that of an allocation."""
        frame, place = self._caller(device)
        if to is None or source is None:
            return [place.site, self._name(place.target or "a new array")]
        name = _name_in(frame, place, source) or _name_in(frame, place, to) or place.target
        identity = self._identify(source, next(_MADE_UP_ADDRESSES))
        heir = _root(to)
        is_whole_copy = to.strides == source.strides and to.nbytes == heir.nbytes
        if is_whole_copy and id(heir) not in self._lineages:
            self._follow(heir, identity[0], identity[0] + _start(to) - _start(source) - identity[1])
        return [place.site, 0, self._name(name or "a temporary array"), *identity]

    def _identify(self, array: np.ndarray, made_up: int | None) -> tuple[int, int]:
        """The address that stands for it, and what to add to its addresses to match that."""
        root = _root(array)
        lineage = self._lineages.get(id(root))
        if lineage is None:
            start = _start(root)
            lineage = self._follow(root, made_up or start, start, is_original=True)
        return lineage.array, lineage.array - lineage.start

    def _follow(
        self, root: np.ndarray, array: int, start: int, is_original: bool = False
    ) -> _Lineage:
        key, lineages, forget = id(root), self._lineages, self._probe.offloom_forget

        def end(_: object) -> None:
            del lineages[key]
            if is_original and array == start:
                forget(array)

        lineages[key] = _Lineage(array, start, weakref.ref(root, end))
        return lineages[key]

    def _caller(self, device: Device | None) -> tuple[FrameType, _Place]:
        frame = sys._getframe(2) if sys._getframe(1).f_back else sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
            frame = frame.f_back
        key = (frame.f_code, frame.f_lasti, device)
        if key not in self._places:
            self._places[key] = self._read_place(frame, device.name if device else "cpu")
        return frame, self._places[key]

    def _read_place(self, frame: FrameType, device: str) -> _Place:
        code = frame.f_code
        place = f";{code.co_filename};{code.co_name};{frame.f_lineno};1;;"
        site = self._text(f"{place}\npython\n{device}")
        positions = itertools.islice(code.co_positions(), frame.f_lasti // 2, None)
        first, last, _, _ = next(positions, (None,) * 4)
        lines = linecache.getlines(code.co_filename, frame.f_globals)
        text = "".join(lines[first - 1 : last]) if first and last else ""
        target = re.match(r"\s*([\w.]+)(\[.*\])?\s*[-+*/]?=(?!=)", text)
        paths = list(dict.fromkeys(re.findall(r"[^\W\d]\w*(?:\.\w+)*", text)))
        return _Place(site, paths, target[1] if target else None)

    def _name(self, name: str) -> int:
        return self._text(f";{name.replace(';', ',')};;0;0;;")

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = self._probe.offloom_add_text(os.fsencode(text))
        return self._texts[text]


def _name_in(frame: FrameType, place: _Place, array: np.ndarray) -> str | None:
    """The first name or attribute on the line whose array has the same memory.

    Only plain dictionaries are read, so that none of the user's code runs.
    """
    root, scopes = _root(array), (frame.f_locals, frame.f_globals)
    for path in place.paths:
        first, *rest = path.split(".")
        value = next((scope[first] for scope in scopes if first in scope), None)
        for length, attribute in enumerate([*rest, ""], 1):
            own = value._phantom if isinstance(value, ArrayWrapper) else value
            if isinstance(own, np.ndarray):
                if _root(own) is root:
                    return ".".join(path.split(".")[:length])
                break
            value = _attributes(value).get(attribute)
    return None


def _attributes(value: object) -> dict[str, object]:
    try:
        attributes: dict[str, object] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes


def _root(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _start(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])
