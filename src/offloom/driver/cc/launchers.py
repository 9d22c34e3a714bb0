"""The C that gets a region its arguments, and that does what its outcomes ask of the host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from offloom.driver.cc.regions import Compiled
from offloom.driver.cc.survey import Survey
from offloom.emit.c import Emitted
from offloom.emit.dialect import C, string_literal
from offloom.frontend.c.regions.interface import Length, Outcome, Region, Surroundings
from offloom.frontend.c.syntax import Variable
from offloom.ir.nodes import ArrayVar, Var
from offloom.runtime.device import kernel_names
from offloom.support.span import Span
from offloom.target.gpu import Gpu

_PRELUDE = """\
#include "offloom.h"
#include "host.h"
#include "regions.h"
extern struct _IO_FILE *stdout, *stderr;
int printf(const char *, ...), puts(const char *), putchar(int), fflush(struct _IO_FILE *);
int fprintf(struct _IO_FILE *, const char *, ...);
void exit(int);
"""


_DECLINING = "int offloom_region_{}(char **given) {{ return 0; }}"


def site_text(span: Span) -> str:
    """As `profiling/texts.py` reads it."""
    return string_literal(f";{span.file};{span.function};{span.line};1;;\noffloom\n")


def given_to(region: Region) -> list[Variable | Length]:
    """The launcher takes the addresses of the variables, and the sizes of the others' arrays."""
    variables = (*region.fixed, *(root.variable for root in region.roots.values()))
    return [*dict.fromkeys(variables), *region.lengths]


def regions_file(
    emitted: Emitted,
    regions: Sequence[Compiled | None],
    surroundings: Surroundings,
    survey: Survey,
    caches: int,
    gpu: Gpu | None,
    code: Path,
    cubin: Path | None,
) -> bytes:
    names = list(kernel_names(emitted.kernels).values())
    cases = (f"    case {n}: {_action(o)}; break;" for o, n in surroundings.outcomes.items())
    stores_pointers = any(own and own.region.stores_pointers for own in regions)
    facts = not gpu, bool(gpu and gpu.dialect == "cuda"), stores_pointers, len(names)
    members = [*(str(int(fact)) for fact in facts), "names", "offloom_code"]
    members.append("offloom_cubin" if cubin else "0")
    parts = [
        _PRELUDE + emitted.host.removeprefix('#include "offloom.h"\n'),
        *("\n".join(_launcher(own, survey)) for own in regions if own),
        *(_DECLINING.format(number) for number, own in enumerate(regions) if not own),
        "void offloom_outcome(int outcome, const ol_value *out) {\n    switch (outcome) {",
        *cases,
        "    }\n}",
        f"static __thread offloom_seen caches[{caches + 1}];",
        "offloom_seen *offloom_caches(void) { return caches; }",
        f"static const char *const names[] = {{{', '.join([*map(string_literal, names), '0'])}}};",
        *(_embedding(name, path) for name, path in (("code", code), ("cubin", cubin)) if path),
        f"const struct offloom_program offloom_program = {{{', '.join(members)}}};",
    ]
    return "\n".join([*parts, ""]).encode()


def _embedding(name: str, path: Path) -> str:
    data = f".incbin {string_literal(str(path))}\n.byte 0"
    lines = f".pushsection .rodata\n.balign 16\noffloom_{name}:\n{data}\n.popsection"
    hidden = '__attribute__((visibility("hidden")))'
    return f"__asm__({string_literal(lines)});\nextern {hidden} const char offloom_{name}[];"


def _action(outcome: Outcome) -> str:
    if outcome.kind == "fault":
        return f'offloom_fail("%s", {string_literal(outcome.text)})'
    arguments, taken = [], 0
    for part in outcome.arguments:
        if isinstance(part, str):
            arguments.append(part)
        else:
            arguments.append(f"({C.types[part]})out[{taken}].{'f' if part.is_float else 'i'}")
            taken += 1
    return f"{outcome.text}({', '.join(arguments)})"


def _launcher(compiled: Compiled, survey: Survey) -> Iterator[str]:
    region, slots, count = compiled.region, {}, 0
    for parameter in compiled.parameters:
        slots[parameter] = count
        count += 4 if isinstance(parameter, ArrayVar) else 1
    given = {own: f"given[{at}]" for at, own in enumerate(given_to(region))}

    def set_to(variable: object, value: str) -> Iterator[str]:
        if isinstance(variable, Var) and variable in slots:
            yield f"    in[{slots[variable]}].{'f' if variable.type.is_float else 'i'} = {value};"

    yield f"/* {string_literal(str(region.span)).replace('*/', '* /')} */"
    yield f"int offloom_region_{compiled.number}(char **given) {{"
    yield f"    ol_value in[{count + 1}];"
    yield f"    if (!offloom_begin({site_text(region.span)}, {int(region.is_target)})) return 0;"
    names = {root: f"root{at}" for at, root in enumerate(region.roots.values())}
    for root, name in names.items():
        address = given[root.variable]
        for at, offset in enumerate(root.path):
            is_own = at == 0 and not root.variable.type.is_aggregate
            address = (
                f"*(char **){address}" if is_own else f"offloom_pointer_at({address} + {offset})"
            )
        is_written = any(window.array in compiled.written for window in root.windows.values())
        flags = ["OFFLOOM_WRITTEN"] * is_written + ["OFFLOOM_DEEP"] * root.is_deep
        size = "0" if root.path else str(root.variable.type.size)
        for length in region.lengths:
            if length[:2] == (root.variable, 0) and not root.path:
                size = f"(ol_index){given[length]}"
        found = f"{address}, {size}, {' | '.join(flags) or 0}, {string_literal(root.name)}"
        yield f"    offloom_root {name} = offloom_find({found});"
        yield from set_to(root.address, f"(ol_index){name}.address")
        for type, window in root.windows.items():
            place = f"in + {slots[window.array]}" if window.array in slots else "(ol_value[4]){0}"
            call = f"offloom_window({place}, {name}, {type.bits // 8})"
            yield from list(set_to(window.origin, call)) or [f"    {call};"]
    for array in region.heaps.values():
        if array in slots:
            how = "OFFLOOM_WRITTEN" if array in compiled.written else "0"
            yield f"    offloom_heap(in + {slots[array]}, {array.type.element.bits // 8}, {how});"
    for array in (region.blocks, region.places):
        if array in slots:
            yield f"    offloom_table(in + {slots[array]}, {int(array is region.places)});"
    for array in compiled.log[:2]:
        if array in slots:
            yield f"    offloom_log(in + {slots[array]});"
    for variable, number in region.numbers.items():
        yield from set_to(number, f"*({C.types[number.type]} *){given[variable]}")
    for length, number in region.lengths.items():
        inner = (given[own] for own in region.lengths if own[:2] == (length[0], length[1] + 1))
        unit = length.unit or f"((ol_index){next(inner)} ?: 1)"
        yield from set_to(number, f"(ol_index){given[length]} / {unit}")
    yield from set_to(region.one, "1")
    yield from set_to(region.host_threads, "omp_get_max_threads()")
    yield from (
        f"    offloom_keep_fixed({given[v]});" for v in region.fixed if v in survey.escaping
    )
    first, second, *_ = *(version.name for version in compiled.versions), "0"
    tests = [f"{names[a]}.block != {names[b]}.block" for a, b in compiled.apart]
    yield f"    return offloom_run({' && '.join(tests) or 1} ? {first} : 0, {second}, in);"
    yield "}"
