"""The state of one translation, and the three ways in which a construct can go wrong.

An error that Python would raise becomes code that raises it (`check`, `fail`), because the line may
never be reached. What offloom cannot compile is refused at once (`refuse`).
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

from offloom.frontend.python.recollection import Recollection
from offloom.frontend.python.scopes import Cell, Frame
from offloom.frontend.python.values import PY_INT, Value
from offloom.ir import make
from offloom.ir.builder import Builder, Oracle
from offloom.ir.nodes import ArrayVar, Check, Expr, Level, Operand, Return, Stmt
from offloom.support import boundary
from offloom.support.boundary import Apply, Constant, Number, Options, Outcome, Template
from offloom.support.diagnostics import CompileError
from offloom.target.gpu import Gpu

if TYPE_CHECKING:
    from offloom.frontend.python.flow import Carried
    from offloom.frontend.python.inputs import Inputs
    from offloom.frontend.python.recursion import Activation
    from offloom.frontend.python.slots import Slot

T = TypeVar("T")
Detail = Expr | Sequence[Expr]
"""An index, or a shape, to be shown in a message."""


class Unreachable(Exception):
    """Control does not pass the statement that was just emitted."""


class Restart(Exception):
    """Something was learnt that invalidates the code built so far."""


class Memory:
    """What earlier attempts at translating this function have learnt, by place."""

    def __init__(self) -> None:
        self._paths: dict[Hashable, int] = {}
        self._notes: dict[Hashable, Any] = {}

    def path(self, *steps: Hashable) -> int:
        return self._paths.setdefault(steps, len(self._paths))

    def forget_all_but(self, *kept: type) -> None:
        self._notes = {place: note for place, note in self._notes.items() if isinstance(note, kept)}

    def recall(self, place: Hashable, new: Callable[[], T]) -> T:
        note: T | None = self._notes.get((place, new))
        if note is None:
            note = self._notes[place, new] = new()
        return note


class Caller(Protocol):
    def __call__(
        self, ctx: Context, function: Value, /, *args: Value, **kwargs: Value
    ) -> Value: ...


class Context(Builder):
    frame: Frame
    inputs: Inputs

    def __init__(
        self, oracle: Oracle, options: Options, memory: Memory, caller: Caller, gpu: Gpu | None
    ) -> None:
        super().__init__(oracle)
        self.options = options
        self.gpu = gpu
        self.memory = memory
        self.target_name = "array"
        """A name for the arrays that the current statement makes."""
        self.path = -1
        """Identifies the chain of calls and unrolled iterations that led here."""
        self.is_unordered = False
        """Whether this is inside a `prange`."""
        self.level: Level | None = None
        """Of the nearest loop of an explicit kernel."""
        self.variables: dict[Cell, Value] = {}
        self.fields: dict[Cell, Value] = {}
        """The values on entry of the objects' fields that have been read or assigned."""
        self.assigned_fields: set[Cell] = set()
        self.allocated: set[ArrayVar] = set()
        """The arrays that were given new memory, rather than another's."""
        self.known = Recollection(self.allocated, self.may_share)
        self.finished_lists: set[Expr] = set()
        """The length variables of lists that a slot holds too, and that may no longer change."""
        self.pinned: dict[Cell, Slot] = {}
        """Variables that an enclosing loop carries. Each assignment writes their slot."""
        self.carriers: list[Carried] = []
        self.callers: list[Frame] = []
        self.recursions: list[Activation] = []
        self.outcomes: list[Outcome] = []
        self._caller = caller

    def call(self, function: Value, /, *args: Value, **kwargs: Value) -> Value:
        return self._caller(self, function, *args, **kwargs)

    def emit(self, *stmts: Stmt) -> None:
        super().emit(*stmts)
        for stmt in stmts if self.known else ():
            self.known.notice(stmt)

    @contextmanager
    def nested(self, body: list[Stmt] | None = None) -> Iterator[list[Stmt]]:
        with super().nested(body) as inner, self.known.scope():
            yield inner

    @property
    def plain_loops(self) -> bool:
        """Whether the library is to spell its functions as loops, as devices and ranks need."""
        return self.gpu is not None or self.has_ranks

    @property
    def has_ranks(self) -> bool:
        return self.options.shared or bool(self.inputs.blocks)

    def may_share(self, first: ArrayVar, second: ArrayVar) -> bool:
        roots = {self.inputs.wholes.get(array, array) for array in (first, second)}
        if first is second or roots - self.allocated - self.inputs.arrays.keys():
            return True
        return roots in self.inputs.overlapping()

    @contextmanager
    def within(self, *steps: Hashable) -> Iterator[None]:
        outer, self.path = self.path, self.memory.path(self.path, *steps)
        try:
            yield
        finally:
            self.path = outer

    @contextmanager
    def in_frame(self, frame: Frame) -> Iterator[None]:
        outer, span, self.frame = self.frame, self.span, frame
        try:
            yield
        finally:
            self.frame, self.span = outer, span

    def outcome(self, action: Any, template: Template, *results: Any) -> int:
        self.outcomes.append(Outcome(action, template, self.span, results))
        return len(self.outcomes) - 1

    def refuse(self, problem: str, advice: str) -> NoReturn:
        raise CompileError(problem, self.span, advice)

    def check(
        self,
        condition: Expr,
        error: type[BaseException],
        message: str,
        *details: Detail,
        deferrable: bool = False,
    ) -> None:
        if condition == make.FALSE and not deferrable:
            self.fail(error, message, *details)
        if not self.holds(condition):
            self.emit(
                Check(condition, *self.failure(error, message, details), self.span, deferrable)
            )
            if not deferrable:
                self.oracle.learn(condition)

    def fail(self, error: type[BaseException], message: str, *details: Detail) -> NoReturn:
        self.stop(*self.failure(error, message, details))

    def fail_like(self, error: Exception) -> NoReturn:
        """Fails as Python or NumPy just did, on stand-ins for the operands."""
        arguments = tuple(map(Constant, error.args))
        self.stop(self.outcome("fail", Apply(Constant(type(error)), arguments)), ())

    def stop(self, outcome: int, values: Sequence[Operand], error: bool = True) -> NoReturn:
        self.emit(Return(outcome, tuple(values), self.span, error))
        raise Unreachable

    def failure(
        self, error: type[BaseException], message: str, details: Sequence[Detail] = ()
    ) -> tuple[int, tuple[Expr, ...]]:
        text: Template = Constant(message)
        values: list[Expr] = []
        shown: list[Template] = []
        for detail in details:
            if isinstance(detail, Sequence):
                values += detail
                shown.append(boundary.Tuple((Number(PY_INT),) * len(detail)))
            else:
                values.append(detail)
                shown.append(Number(PY_INT))
        if shown:
            text = Apply(Constant(str.format), (text, *shown))
        return self.outcome("fail", Apply(Constant(error), (text,))), tuple(values)
