"""What the planning passes share."""

from __future__ import annotations

from dataclasses import dataclass, field

from offloom.ir.nodes import Loop
from offloom.support.boundary import Options
from offloom.support.remarks import Remark, RemarkKind
from offloom.support.span import Span
from offloom.target.cpu import Cpu


@dataclass
class Planner:
    options: Options
    cpu: Cpu
    remarks: list[Remark] = field(default_factory=list)
    obstacles: dict[Span, str] = field(default_factory=dict)
    """Why the loop at a place was last found not to be parallel."""

    def obstacle_of(self, loop: Loop) -> str:
        return self.obstacles.get(loop.span, "the order of its iterations matters")

    def remark(self, span: Span, kind: RemarkKind, message: str) -> None:
        self.remarks.append(Remark(span, kind, message))
