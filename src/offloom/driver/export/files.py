"""The texts of an exported function's header and source."""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from offloom.driver.export.outcomes import KINDS
from offloom.driver.export.wrapper import Wrapper
from offloom.emit.c import Emitted
from offloom.emit.dialect import string_literal
from offloom.frontend.python.values import is_complex
from offloom.runtime import nvrtc
from offloom.runtime.device import kernel_names
from offloom.runtime.toolchain import HEADER_FOLDER
from offloom.support.boundary import LARGEST_EXTENT
from offloom.target.gpu import Gpu
from offloom.target.processors import Processor

_RESERVED = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl
    complex concept const const_cast consteval constexpr constinit continue decltype default delete
    do double dynamic_cast else enum errno explicit export extern false float for friend goto i386
    if imaginary inline int linux long main mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register requires restrict return short signed sizeof
    static static_assert static_cast std stderr stdin stdout struct switch template this
    thread_local throw true try typedef typeid typename typeof union unix unsigned using virtual
    void volatile wchar_t while xor xor_eq I""".split()
)

_HEADER = """\
/* Written by offloom for the target "{target}". Build it with
       cc {flags} -c {name}.c
   and link with {libraries}. Add -fopenmp to both for threads. */

#ifndef OFFLOOM_EXPORTED_{name}
#define OFFLOOM_EXPORTED_{name}

#include <stdbool.h>
#include <stdint.h>

#ifndef OFFLOOM_KIND
/* Of an error's code: one of the following, which are named after Python's exceptions. */
#define OFFLOOM_KIND(code) ((code) & 255)
enum {{
{kinds}}};
#endif

#ifdef __cplusplus
extern "C" {{
#endif

/* Returns 0, or the code of an error.{notes} */
int {name}({parameters});

/* What a code means, with the line of the source. */
const char *{name}_error(int code);

#ifdef __cplusplus
}}
#endif

#endif
"""

_OPENING = """\
/* Written by offloom. {name}.h says how to build and call it. */

#if defined __FAST_MATH__ || __FINITE_MATH_ONLY__
#error "fast math would change the results; add -fno-fast-math"
#endif
#if __FLT_EVAL_METHOD__ > 0 && __FLT_EVAL_METHOD__ != 16
#error "excess precision would change the results; on x86, add -msse2 -mfpmath=sse"
#endif
{requirement}#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Weverything"
#else
#pragma GCC optimize("fp-contract=off", "wrapv", "no-strict-aliasing", "no-trapping-math")
{silenced}#endif

{system}#include <stddef.h>

/* Memory aligned to 64 bytes. Define both to use an allocator of your own. */
#ifndef OFFLOOM_ALLOCATE
void *aligned_alloc(size_t, size_t), free(void *);
#define OFFLOOM_ALLOCATE(bytes) aligned_alloc(64, bytes)
#define OFFLOOM_FREE free
#endif

#include "{name}.h"

#define LARGEST_EXTENT {largest}ULL
{renamed}"""

_CLOSING = """\
#undef {name}
#undef {name}_error

int {name}({signature}) {{
    return offloom_call({forwarded});
}}

const char *{name}_error(int code) {{
    return offloom_message(code);
}}
"""

_SILENCED = """unknown-pragmas unused-variable unused-but-set-variable unused-function unused-label
    unused-parameter missing-field-initializers type-limits sign-compare psabi
    maybe-uninitialized""".split()
_DEVICE_HEADERS = "dlfcn pthread setjmp stdarg stdio stdlib string time".split()
_SHARED_NAMES = "offloom_out_slots offloom_program offloom_fail offloom_cuda offloom_opencl".split()


def require_c_name(name: str) -> None:
    advice = "; it is the last part of the path, so choose another"
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) or name in _RESERVED:
        raise ValueError(f"{name!r} cannot be the name of a C function{advice}")
    libraries = [None] if sys.platform == "darwin" else ["libc.so.6", "libm.so.6"]
    if name.startswith("offloom_") or any(hasattr(ctypes.CDLL(own), name) for own in libraries):
        raise ValueError(f"the C library has a function named {name!r} already{advice}")


def header(name: str, wrapper: Wrapper, target: str, processor: Processor) -> str:
    names: list[str] = []
    for _, wanted in wrapper.declared:
        own = re.sub("[^A-Za-z0-9_]", "_", wanted)
        own += "_" * (own.isupper() and len(own) > 2)  # It might be a macro.
        while own in _RESERVED or own in names or own.endswith("_t"):
            own += "_"
        names.append(own)
    declared = (type + own for (type, _), own in zip(wrapper.declared, names, strict=True))
    flags = "-O2 -fopenmp-simd -fno-math-errno", processor.flags, "-std=gnu17" * wrapper.on_device
    return _HEADER.format(
        name=name,
        target=target,
        flags=" ".join(filter(None, flags)),
        libraries="-lm -ldl -pthread" if wrapper.on_device else "-lm",
        kinds="".join(f"    OFFLOOM_{kind}_ERROR = {n},\n" for n, kind in enumerate(KINDS, 1)),
        notes="".join(f"\n   {_as_comment(note)}" for note in _notes(wrapper)),
        parameters=", ".join(declared) or "void",
    )


def _notes(wrapper: Wrapper) -> Iterator[str]:
    for own in wrapper.parameters:
        if own.order is not None:
            shape = "".join(f"[{own.name}_n{axis}]" for axis in own.order) or "[1]"
            parts = "[2], real and imaginary parts" * is_complex(own.dtype)
            yield f"{own.name} points to {own.name}{shape}{parts}."
    if wrapper.versions[-1].code.guards:
        yield "It takes only sizes that relate as the sample's did; others get a code."
    for place, obj in wrapper.fixed.items():
        yield f"{'_'.join(map(str, place))} is fixed at {obj!r}."
    for at, (dtype, ndim) in enumerate(wrapper.results):
        name, numbers = (
            f"result{at if len(wrapper.results) > 1 else ''}",
            "a complex " * is_complex(dtype),
        )
        if ndim is None:
            yield f"{name} receives {numbers or 'a '}number{', as two parts' * bool(numbers)}."
        else:
            extents = f", and {name}_shape its {ndim} extent{'s' * (ndim > 1)}" * bool(ndim)
            yield f"{name} receives {numbers or 'a '}row-major array, which you free(){extents}."
    if wrapper.results:
        yield "Pass NULL for a result that you do not want."


def _as_comment(text: str) -> str:
    return re.sub(r"[^ -~]|[*?\\]", "_", text)[:200]


def source(
    name: str, wrapper: Wrapper, emitted: Emitted, processor: Processor, gpu: Gpu | None
) -> str:
    requirement = (
        f'#ifndef {processor.requires}\n#error "build this with {processor.flags}"\n#endif\n'
    )
    system = "#undef _GNU_SOURCE\n#define _GNU_SOURCE\n" + "".join(
        f"#include <{own}.h>\n" for own in _DEVICE_HEADERS
    )
    # The runtime's own names must not meet this function's, or those of another export.
    renamed = (name, f"{name}_error", *_SHARED_NAMES)
    opening = _OPENING.format(
        name=name,
        requirement=requirement * bool(processor.requires),
        silenced="".join(f'#pragma GCC diagnostic ignored "-W{own}"\n' for own in _SILENCED),
        system=system * bool(gpu),
        largest=LARGEST_EXTENT,
        renamed="".join(f"#define {own} offloom_{name}_{own}\n" for own in renamed),
    )
    parts = [
        opening,
        _inlined("../offloom.h"),
        emitted.host.removeprefix('#include "offloom.h"\n'),
        _inlined("standalone/threads.c"),
        _inlined("exported/calls.c"),
        *(_for_device(emitted.kernels, gpu) if gpu else ()),
        wrapper.source(),
        _CLOSING.format(name=name, signature=wrapper.signature, forwarded=wrapper.forwarded),
    ]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def _for_device(kernels: str, gpu: Gpu) -> Iterator[str]:
    is_cuda, names = gpu.dialect == "cuda", kernel_names(kernels).values()
    code = nvrtc.build_ptx(kernels).rstrip(b"\0").decode() if is_cuda and names else kernels
    lines = "\n".join(f"    {string_literal(line)}" for line in code.splitlines(True) or [""])
    yield _inlined("standalone/program.h")
    listed = ", ".join([*map(string_literal, names), "0"])
    yield f"static const char *const kernel_names[] = {{{listed}}};"
    yield (
        "const struct offloom_program offloom_program = {\n"
        f"    .is_cuda = {int(is_cuda)}, .kernel_count = {len(names)},\n"
        "    .kernels = kernel_names, .code =\n"
        f'{lines}\n}};\n#define OTHER_REMEDY ""'
    )
    yield from map(_inlined, ("standalone/driving.c", "exported/mirrors.c"))


def _inlined(name: str | Path) -> str:
    path = Path(HEADER_FOLDER, "native", name)
    return re.sub(
        r'(?m)^#include "(.+)"$', lambda own: _inlined(path.parent / own[1]), path.read_text()
    )
