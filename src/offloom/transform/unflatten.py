"""Turn flat views of some arrays back into their axes, so that loops over them have rows again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from offloom.analysis.accesses import accesses_in
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.make import ONE, ZERO
from offloom.ir.nodes import ArrayVar, Body, Expr, Extent, Let, Load, Loop, Stmt, Var, View
from offloom.ir.traverse import map_statements, rewrite_body, substitute, used_in, walk
from offloom.ir.types import INDEX


def unflattened(body: Body, is_wanted: Callable[[ArrayVar], bool], facts: Facts) -> Body:
    facts.define_all(body)

    def is_size(count: Expr, array: ArrayVar) -> bool:
        return facts.proves(make.equal(count, make.product(make.shape_of(array))))

    bases: dict[ArrayVar, ArrayVar] = {}
    for stmt in walk(body):
        match stmt:
            case Let(ArrayVar(mutable=False) as flat, View(base, origin, (size,), strides)):
                is_dense = base.type.dense and not base.mutable and strides == (ONE,)
                if is_dense and is_wanted(base) and {*origin} == {ZERO} and is_size(size, base):
                    bases[flat] = base

    def nested(loop: Stmt) -> Iterator[Stmt]:
        accesses = accesses_in(loop.body) if isinstance(loop, Loop) else ()
        flats = [a.array for a in accesses if a.array in bases and a.indices == (loop.index,)]  # type: ignore[union-attr]
        if not (isinstance(loop, Loop) and flats and loop.start == ZERO):
            yield loop
            return
        shape = make.shape_of(bases[flats[0]])
        if not is_size(loop.stop, bases[flats[0]]):
            yield loop
            return
        indices, flat = [Var("i", INDEX) for _ in shape], ZERO
        for index, extent in zip(indices, shape, strict=True):
            flat = make.add(make.mul(flat, extent), index)
        places: dict[Any, Expr] = {
            Load(own, (loop.index,)): Load(bases[own], tuple(indices))
            for own in flats
            if len(other := make.shape_of(bases[own])) == len(shape)
            and facts.proves(make.all_of(*map(make.equal, shape, other)))
        }
        inner: Body = (Let(loop.index, flat, loop.span), *substitute(loop.body, places))
        for index, extent in zip(indices[::-1], shape[::-1], strict=True):
            inner = (replace(loop, index=index, stop=extent, body=inner, parallel=False),)
        yield from inner

    def rule(node: Any) -> Any:
        if isinstance(node, Extent) and node.array in bases:
            return make.product(make.shape_of(bases[node.array]))
        if not (isinstance(node, Load) and node.array in bases):
            return node
        (rest,), indices = node.indices, []
        for extent in make.shape_of(bases[node.array])[:0:-1]:
            indices.append(make.op("mod", rest, extent))
            rest = make.op("floordiv", rest, extent)
        return Load(bases[node.array], (rest, *indices[::-1]))

    if not bases:
        return body
    body = rewrite_body(map_statements(body, nested), rule)
    unused = bases.keys() - set(used_in(body))
    return map_statements(
        body, lambda s: () if isinstance(s, Let) and s.variable in unused else (s,)
    )
