"""Print the vector loops that only fill arrays, in the forms that `plan/stores.py` chooses.

Both depend on addresses, which the IR does not know.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from offloom.emit.printer import Printer
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, If, Load, Loop, Store, Var
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import clone, replacing, rewrite, substitute
from offloom.ir.types import INDEX, ArrayType, ScalarType
from offloom.target.cpu import Cpu

FENCE = '__asm__ volatile("sfence" ::: "memory");'

I32 = ScalarType.I32
_FEWEST_ALIGNED = 6
"""In vectors. Aligning takes one more."""
_AHEAD = 1024
"""In bytes."""
_PIECE_BYTES = 1024
_STREAM = """\
typedef char ol_line __attribute__((vector_size({size}), aligned(1)));
static inline void stream(char *to, const char *from, ol_index bytes) {{
    ol_index at = -(unsigned long)to % 64 < bytes ? -(unsigned long)to % 64 : bytes;
    if (at) __builtin_memcpy(to, from, at);
    for (ol_index whole = at + (bytes - at) / 64 * 64; at < whole; at += {size})
        __asm__("{move} %1, %0" : "=m"(*(ol_line *)(to + at)) : "v"(*(ol_line *)(from + at)));
    if (at < bytes) __builtin_memcpy(to + at, from + at, bytes - at);
}}"""


@contextmanager
def in_pieces(loop: Loop, printer: Printer, cpu: Cpu) -> Iterator[Loop]:
    """For stores that bypass the caches, which C lacks. Gives the loop to print for one piece.

    Each piece fills a buffer, which is then copied out. If the arrays are small, the same code is
    one piece that stores directly.
    """
    move = "movntdq" if cpu.vector_bytes == 16 else "vmovntdq"
    printer.define("stream", _STREAM.format(size=cpu.vector_bytes, move=move))
    stores = [s for s in loop.body if isinstance(s, Store) and s.array in loop.streams]
    bytes_each = stores[0].array.type.element.bits // 8
    length = _PIECE_BYTES // bytes_each
    is_large = make.all_of(
        make.at_most(make.const(length), make.sub(loop.stop, loop.start)),
        make.less(
            make.const(cpu.shared_cache_bytes // bytes_each),
            make.product(make.shape_of(stores[0].array)),
        ),
    )
    variables = [Var(name, INDEX) for name in ("first", "end", "stop", "streams")]
    first, end, stop, streams = (printer.scalar(variable).name for variable in variables)
    values = (loop.start, make.ZERO, loop.stop, make.cast(is_large, INDEX))
    for variable, value in zip(variables, values, strict=True):
        printer.declare(*printer.scalar(variable), printer.expr(value))
    with printer.braces(f"for (; {first} < {stop}; {first} = {end})"):
        places: dict[Any, Load] = {}
        for store in stores:
            piece = ArrayVar("piece", ArrayType(store.array.type.element, (1,), True))
            (name, pointer), place = printer.data(piece), Load(store.array, store.indices)
            home = rewrite(place, replacing({loop.index: variables[0]}))
            printer.declare(
                f"{name}_home", pointer, f"&{printer.element(home.array, home.indices)}"
            )
            printer.line(f"_Alignas(64) {pointer[:-1]}{name}_buffer[{length}];")
            printer.declare(name, pointer, f"{streams} ? {name}_buffer : {name}_home")
            places[place] = Load(piece, (make.sub(loop.index, variables[0]),))
        names = [printer.data(place.array).name for place in places.values()]
        printer.line(f"{end} = {first} + {length} - (ol_index){names[0]}_home % 64 / {bytes_each};")
        printer.line(f"if (!{streams} || {end} > {stop}) {end} = {stop};")
        body = substitute(loop.body, places)
        yield replace(loop, start=variables[0], stop=variables[1], body=body, streams=())
        for name in names:
            size = f"({end} - {first}) * sizeof *{name}"
            printer.line(f"if ({streams}) stream((char *){name}_home, (char *){name}, {size});")


def in_whole_vectors(loop: Loop, printer: Printer, cpu: Cpu) -> None:
    """They are aligned to the first store. Those at the ends overlap the others, or are masked."""
    store = next(stmt for stmt in loop.body if isinstance(stmt, Store))
    bytes_each = store.array.type.element.bits // 8
    lanes = cpu.vector_bytes // bytes_each
    start, stop, first = (Var(name, INDEX) for name in ("start", "stop", "first"))
    for variable, value in ((start, loop.start), (stop, loop.stop), (first, start)):
        printer.declare(*printer.scalar(variable), printer.expr(value))
    begin, end, at = (printer.scalar(variable).name for variable in (start, stop, first))
    home = rewrite(Load(store.array, store.indices), replacing({loop.index: start}))
    address = f"(unsigned long)&{printer.element(home.array, home.indices)}"
    excess = f"(ol_index)({address} % {cpu.vector_bytes} / {bytes_each})"

    def vector(masked: bool) -> None:
        lane = Var("lane", INDEX)
        body = clone(loop.body, {loop.index: make.add(first, lane)})
        for lead in loop.leads:
            place = rewrite(lead, replacing({loop.index: first}))
            ahead = f"(char *)&{printer.element(place.array, place.indices)} + {_AHEAD}"
            printer.line(f"__builtin_prefetch({ahead});")
        if masked:
            code = Sketch(loop.span)
            low, high = (
                code.let(
                    "edge", make.cast(make.op("min", make.sub(e, first), make.const(lanes)), I32)
                )
                for e in (make.op("max", start, first), stop)
            )
            printer.body(code.body)
            body = (If(make.within(make.cast(lane, I32), low, high), body, (), loop.span),)
        printer.loop(Loop(lane, make.ZERO, make.const(lanes), body, loop.span, vector=True))

    if loop.ends == "masked":
        printer.line(f"if ({end} - {begin} > {_FEWEST_ALIGNED * lanes}) {at} -= {excess};")
        with printer.braces(f"while ({at} < {end})"):
            vector(masked=True)
            with printer.braces(f"for ({at} += {lanes}; {at} + {lanes} <= {end}; {at} += {lanes})"):
                vector(masked=False)
        return
    with printer.braces(f"if ({end} - {begin} < {lanes})"):
        printer.loop(replace(loop, start=start, stop=stop, vector=False, ends=None))
    with printer.braces(f"else for (ol_index next = {at} - {excess}, last = {end} - {lanes};;)"):
        vector(masked=False)
        printer.line(f"if ({at} == last) break;")
        printer.line(f"next += {lanes};")
        printer.line(f"{at} = next < last ? next : last;")
