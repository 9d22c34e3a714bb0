"""What the planning passes share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from offloom.ir.nodes import Const, Expr, Loop, Variable
from offloom.support.boundary import Options, Outcome
from offloom.support.remarks import IN_ORDER, Remark, RemarkKind
from offloom.support.schedule import Schedule
from offloom.support.span import Span
from offloom.target.cpu import Cpu
from offloom.target.gpu import Gpu

_OPERATOR_NAMES = {"add": "sum", "mul": "product", "max": "maximum", "min": "minimum"}
_OPERATOR_NAMES |= {"greatest": "maximum", "least": "minimum", "companion": "place of the extreme"}
_OF_THE_HOST = ("parallel", "reduction", "vector", "scalar", "interchanged", "tiled")


@dataclass
class Planner:
    options: Options
    cpu: Cpu
    gpu: Gpu | None = None
    remarks: list[Remark] = field(default_factory=list)
    obstacles: dict[Span, str] = field(default_factory=dict)
    """Why the loop at a place was last found not to be parallel."""
    obstacles_to_appends: dict[Span, str] = field(default_factory=dict)
    """They come first, since later passes see only that the loop carries a list."""

    samples: Mapping[Expr, Const] = field(default_factory=dict)
    """The integers and extents of the first call, on which guards may rest."""

    arguments: Mapping[Variable, Any] = field(default_factory=dict)
    """The first call's arrays and integers. They serve remarks alone."""
    preview: Callable[[Any], Any] = lambda rows: None
    """The lengths that ragged rows have with those."""

    recursions: set[Span] = field(default_factory=set)
    """The loops that stand for them are not the user's, so little is said of those."""

    unspoken: set[Span] = field(default_factory=set)
    """Of code that the user did not write, and of which nothing is said."""

    has_ranks: bool = False
    """Until the function is shared out, what is decided may not depend on the device."""
    outcomes: list[Outcome] = field(default_factory=list)
    protocol: str = ""
    number_arguments: tuple[int, ...] = ()
    """Their registers."""

    has_offloaded: bool = False
    """The kernels are made, so what is decided now concerns the host's code."""

    @property
    def schedule(self) -> Schedule:
        return self.options.schedule

    def quiet(self) -> Planner:
        """One whose remarks go nowhere."""
        return Planner(self.options, self.cpu, self.gpu)

    def obstacle_of(self, loop: Loop) -> str:
        return self.obstacles_to_appends.get(loop.span) or self.obstacles.get(loop.span, IN_ORDER)

    def remark(self, span: Span, kind: RemarkKind, message: str) -> None:
        if span in self.unspoken or (span in self.recursions and kind != "parallel"):
            return
        where = "on the host, " * (self.has_offloaded and kind in _OF_THE_HOST)
        self.remarks.append(Remark(span, kind, where + message))

    def remark_on_reduction(self, span: Span, target: Variable, operator: str, how: str) -> None:
        what = _OPERATOR_NAMES.get(operator, f"'{operator}'")
        self.remark(span, "reduction", f"{what} into '{target.name}', by {how}")
