"""What is known about the contents of arrays, for as long as nothing may have changed them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from offloom.frontend.python.values import Array, Arraylike, Lazy, Scalar, sources_of
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Atomic,
    Call,
    Stmt,
    Store,
    Swap,
    Variable,
    next_serial,
)
from offloom.ir.traverse import variables


class _Note(NamedTuple):
    content: Any
    arrays: list[ArrayVar]
    """Whose elements it is about."""
    variables: list[Variable]
    loop_depth: int
    serial: int


def leaves(value: Arraylike | Scalar) -> Iterator[Array | Scalar]:
    if isinstance(value, Lazy):
        for operand in value.operands:
            yield from leaves(operand)
    else:
        yield value


class Recollection:
    def __init__(self, allocated: set[ArrayVar], may_share: Callable[[ArrayVar, ArrayVar], bool]):
        self._allocated, self._may_share = allocated, may_share
        self._notes: dict[Hashable, _Note] = {}
        self._at_end_of_scope = self._notes

    def __bool__(self) -> bool:
        return bool(self._notes)

    def keep(
        self, key: Hashable, content: Any, about: Iterable[Arraylike], loop_depth: int
    ) -> None:
        read = [leaf for value in about for leaf in leaves(value)]
        arrays = [leaf.base for leaf in read if isinstance(leaf, Array)]
        named = variables(*(source for leaf in read for source in sources_of(leaf)))
        self._notes[key] = _Note(content, arrays, named, loop_depth, next_serial())

    def find(self, key: Hashable, loop_depth: int) -> Any:
        """Nothing from outside a loop holds inside it, whose later statements are yet unknown."""
        note = self._notes.get(key)
        return note.content if note and note.loop_depth == loop_depth else None

    def notice(self, stmt: Stmt) -> None:
        """Forgets what the statement may make untrue."""
        if isinstance(stmt, Assign):
            self._forget(lambda note: stmt.variable in note.variables)
        elif isinstance(stmt, Store | Atomic | Swap | Call):
            written = stmt.writes if isinstance(stmt, Call) else [stmt.array]
            self._forget(lambda note: any(self._reaches(array, note) for array in written))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is noted inside may name variables that end with it."""
        mark = next_serial()
        try:
            yield
        finally:
            self._at_end_of_scope = self._notes
            self._forget(lambda note: note.serial > mark)

    def forget_all(self) -> None:
        self._notes = {}

    def extend_scope(self) -> None:
        """The statements of the scope that has just ended became part of this one."""
        self._notes = self._at_end_of_scope

    def _reaches(self, written: ArrayVar, note: _Note) -> bool:
        if written in self._allocated and written.serial > note.serial:
            return False
        return any(self._may_share(written, array) for array in note.arrays)

    def _forget(self, is_stale: Callable[[_Note], bool]) -> None:
        self._notes = {key: note for key, note in self._notes.items() if not is_stale(note)}
