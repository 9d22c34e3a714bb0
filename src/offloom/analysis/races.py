"""Find the races among a group's lanes that are plain to see."""

from __future__ import annotations

from offloom.analysis import polynomial as poly
from offloom.analysis.accesses import Access, accesses_in, deciders
from offloom.analysis.symbols import Symbols
from offloom.ir import make
from offloom.ir.lanes import Lanes
from offloom.ir.nodes import Loop, Store
from offloom.ir.traverse import defined_in, nodes
from offloom.support.remarks import Refusal, quoted


def race_among_lanes(loop: Loop) -> Refusal | None:
    """Only accesses that every lane makes are looked at. The subscripts must be canonical."""
    count = make.integer_of(loop.stop)
    if count in (0, 1):
        return None
    lanes, symbols, own = Lanes(loop), Symbols(on_wrap=lambda _: None), defined_in(loop.body)

    def is_sure(access: Access) -> bool:
        tests = deciders(access.path)
        return access.array not in own and tests is not None and not lanes.varies(*tests)

    sure = [access for access in accesses_in(loop.body) if is_sure(access)]
    for write in sure:
        if not isinstance(write.stmt, Store) or not write.writes:
            continue
        where = quoted(write.stmt.span)
        reads = [a for a in sure if (a.array, a.writes, a.path) == (write.array, False, write.path)]
        if not lanes.varies(*write.indices):
            if any(other.indices == write.indices and other.stmt is write.stmt for other in reads):
                return Refusal(write.stmt.span, f"all lanes update one element in {where}", True)
            continue
        for read in reads:
            if read.indices[:-1] != write.indices[:-1] or own.intersection(nodes(*read.indices)):
                continue
            mine, theirs = (symbols.polynomial(access.indices[-1]) for access in (write, read))
            pace = poly.value_of(poly.split(mine, symbols.rank(loop.index))[0])
            distance = poly.value_of(poly.minus(mine, theirs))
            if pace and distance and not distance % pace and abs(distance // pace) < (count or 2):
                reason = f"{quoted(read.stmt.span)} reads what another lane writes in this loop"
                return Refusal(read.stmt.span, reason, True)
    return None
