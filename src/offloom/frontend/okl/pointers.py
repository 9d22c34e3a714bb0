"""Pointers that are kept in arrays, or that lead to several places.

A kernel knows all its memory, so such a pointer is a number: which piece, and how far into it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from offloom.frontend.c.regions.atomics import Atomics
from offloom.frontend.c.regions.interface import Region, Surroundings
from offloom.frontend.c.regions.scopes import Lessons
from offloom.frontend.c.regions.values import NULL, Heap, Linear, Local, Pointer, Value, Window
from offloom.frontend.c.syntax import Type
from offloom.ir import make
from offloom.ir.make import const
from offloom.ir.nodes import Expr, Load, Stmt, Var
from offloom.ir.types import I64, INDEX, ScalarType

_ROOM = 1 << 48
"""The addresses of one piece, which starts in their middle."""


@dataclass
class PointerLessons(Lessons):
    escaped: set[str] = field(default_factory=set)
    """The names of the pieces whose addresses become numbers."""

    @property
    def count(self) -> int:
        return super().count + len(self.escaped)


class Pointers(Atomics):
    lessons: PointerLessons

    def __init__(self, region: Region, surroundings: Surroundings, lessons: PointerLessons) -> None:
        super().__init__(region, surroundings, lessons)
        self.pieces: list[Local] = []
        """Those in scope."""
        self.nowhere: set[object] = set()
        """What the arguments that are None point at."""
        self._starts: dict[Local, int] = {}

    @contextmanager
    def nested(self, *indices: Var, is_floor: bool = False) -> Iterator[list[Stmt]]:
        count = len(self.pieces)
        with super().nested(*indices, is_floor=is_floor) as body:
            yield body
        del self.pieces[count:]

    def piece(self, name: str, windows: dict[ScalarType, Window]) -> Pointer:
        self.pieces.append(Local(name, windows, self.depth))
        return Pointer(self.pieces[-1])

    def allocate(self, name: str, type: Type, size: Linear | None = None) -> Pointer:
        made = super().allocate(name, type, size)
        assert isinstance(made.base, Local)
        self.pieces.append(made.base)
        return made

    def _start(self, piece: Local) -> int:
        return self._starts.setdefault(piece, (len(self._starts) + 1) * _ROOM + _ROOM // 2)

    def address_of(self, pointer: Pointer) -> Expr:
        if not isinstance(base := pointer.base, Local):
            return super().address_of(pointer)
        self.lessons.escaped.add(base.name)
        start = 0 if base in self.nowhere else self._start(base)
        return make.cast(pointer.offset.plus(start).expr, I64)

    def escaped(self, pointer: Pointer) -> Heap:
        return Heap(self.address_of(pointer), make.ZERO)

    def at_address(self, address: Expr) -> Pointer:
        return Pointer(Heap(address, make.ZERO))

    def compared(self, operator: str, left: Value, right: Value) -> Expr:
        sides = [NULL if getattr(own, "base", 0) in self.nowhere else own for own in (left, right)]
        if any(isinstance(getattr(own, "base", 0), Heap) and own != NULL for own in sides):
            sides = [self.address_of(own) if isinstance(own, Pointer) else own for own in sides]
        return super().compared(operator, *sides)

    def _in_each_piece(
        self, pointer: Pointer, type: Type, act: Callable[[Pointer], object]
    ) -> None:
        element, address = (
            self.element_type(type),
            self.let(make.cast(self.address_of(pointer), INDEX)),
        )
        tests = []
        for piece in list(self.pieces):
            if piece.name in self.lessons.escaped and element in piece.windows:
                start = self._start(piece)
                tests.append(
                    make.within(address, const(start - _ROOM // 2), const(start + _ROOM // 2))
                )
                with self.when(tests[-1]):
                    index = make.op("floordiv", make.sub(address, const(start)), const(type.size))
                    act(Pointer(piece, Linear.of(self.let(index)).times(type.size)))
        self.check(make.any_of(*tests), f"this follows a pointer that leads to no `{type}`")

    def load(self, pointer: Pointer, type: Type, name: str = "") -> Value:
        if type.is_aggregate or not isinstance(pointer.base, Heap):
            return super().load(pointer, type, name)
        result = self.register(type, "loaded", type)
        self._in_each_piece(
            pointer, type, lambda own: self.write(result, type, self.load(own, type))
        )
        return self.read(result, type)

    def store(self, pointer: Pointer, type: Type, value: Value) -> None:
        if type.is_aggregate or not isinstance(pointer.base, Heap):
            super().store(pointer, type, value)
        else:
            self._in_each_piece(pointer, type, lambda own: self.store(own, type, value))

    def element(self, pointer: Pointer, type: ScalarType) -> tuple[Load, Window, Expr]:
        if isinstance(pointer.base, Heap):
            self.refuse("an atomic update's pointer may lead to several arrays")
        return super().element(pointer, type)
