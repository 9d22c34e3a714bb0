"""Hand-written kernels and manifests, which stand in for the compiler."""

import textwrap

import offloom as ol
from offloom.api import compiling
from offloom.support import boundary as b
from offloom.support.kinds import follow, kind_of, unwrap
from offloom.support.span import Span

SPAN = Span("model.py", 14, 11, 15, "step", "    return a[i]")
INT = b.Number(b.NumberKind("int64", True))
FLOAT = b.Number(b.NumberKind("float64", True))
VECTOR = b.Array("float64", 1)

_PRELUDE = """\
#include "offloom.h"
#define SERVE(name, ...) context->services->name(context, ##__VA_ARGS__)
#define DEVICE(name, ...) if (context->device->name(context, __VA_ARGS__)) return OL_STOPPED
#define USE(slot, side, mode) /* all of a vector of 8-byte elements */ \\
    DEVICE(use, (slot)[0].p, (slot)[1].p, 8, 1, \\
           &(ol_axis){0, (slot)[2].i, (slot)[2].i, (slot)[3].i}, OL_##side, mode)
#define ARRAY(slot) {(slot)[1], 8, 1, (slot)[0].p}
#define NUMBER(value) {{value}, 8}
#define ENQUEUE(kernel, groups, ...) do { \\
    ol_argument passed[] = {__VA_ARGS__}; \\
    DEVICE(enqueue, &(ol_grid){kernel, 1, 0, groups, 1, 1}, \\
           sizeof passed / sizeof *passed, passed); } while (0)
const int offloom_out_slots = 40;
static ol_buffer *vector(ol_context *context, ol_value *slot, ol_index length) {
    ol_buffer *buffer = SERVE(allocate, 8 * length, 1);
    slot[0].p = buffer, slot[1].p = buffer->data, slot[2].i = length, slot[3].i = 1;
    return buffer;
}
"""


def returning(template):
    return b.Outcome("return", template, SPAN)


def source(body, task=""):
    """`body` sees `context`, `in` and `out`; `task` sees `context`, `in`, `out` and `part`."""
    return _PRELUDE + textwrap.dedent(f"""
        static int task(ol_context *context, const void *captured, ol_index part) {{
            const ol_value *in = captured;
            ol_value *out = context->out;
            {task}
            return OL_DONE;
        }}
        int offloom_main(ol_context *context, const ol_value *in) {{
            ol_value *out = context->out;
            {body}
            return 0;
        }}
    """)


_DIALECTS = {
    "cuda": """
        typedef long long int64;
        #define KERNEL(number, ...) extern "C" __global__ void kernel_##number( \\
            volatile int *status, int64 first_group, __VA_ARGS__)
        #define GLOBAL
        #define GROUP (first_group + blockIdx.x)
        #define CLAIM(status) (atomicCAS((int *)status, 0, 1) == 0)
    """,
    "opencl": """
        typedef long int64;
        #define KERNEL(number, ...) __kernel void kernel_##number( \\
            __global volatile int *status, int64 first_group, __VA_ARGS__)
        #define GLOBAL __global
        #define GROUP (first_group + get_group_id(0))
        #define CLAIM(status) (atomic_cmpxchg(status, 0, 1) == 0)
    """,
}


def module(dialect, *kernels):
    """Each kernel is its parameters, and a body that sees `GROUP`, `AT` and `FAIL`."""
    shared = """
        #define ARRAY(name) GLOBAL char *name, int64 name##_offset
        #define AT(name, index) ((GLOBAL int64 *)(name + name##_offset))[index]
        #define FAIL(outcome, value) if (CLAIM(status)) \\
            ((GLOBAL int64 *)status)[1] = outcome, ((GLOBAL int64 *)status)[2] = value
    """
    bodies = (
        f"/* kernel_{number}() */ KERNEL({number}, {parameters}) {{ {body} }}\n"
        for number, (parameters, body) in enumerate(kernels)
    )
    return "".join([_DIALECTS[dialect], shared, *bodies])


def steps_for(function, arguments, routes=()):
    """The function is register 0 and its arguments follow; then come `routes`."""
    objects = [function, *map(unwrap, arguments)]
    steps = [b.Step("function", -1, 0, kind_of(function))]
    steps += [b.Step("argument", -1, n, kind_of(obj)) for n, obj in enumerate(arguments)]
    for route, register, key, *fixed in routes:
        objects.append(follow(route, objects[register], key))
        steps.append(b.Step(route, register, key, kind_of(objects[-1], *fixed), *fixed))
    return tuple(steps)


class StandIn:
    """Takes the compiler's place, and records what it is asked for."""

    def __init__(self, monkeypatch):
        self.requests = []
        self._recipes = {}
        monkeypatch.setattr(compiling, "compile_version", self._compile)

    def jit(
        self, function, body, *outcomes, task="", routes=(), disjoint=(), kernels=(), **options
    ):
        """`body`, `disjoint` and outcomes may be functions of the arguments and `speculate`."""
        self._recipes[function] = (body, outcomes, task, routes, disjoint, kernels)
        return ol.jit(function, **options)

    def _compile(self, function, arguments, options, speculation, gpu):
        speculate = bool(speculation)

        def settled(part):
            return part(arguments, speculate) if callable(part) else part

        self.requests.append(speculate)
        body, outcomes, task, routes, disjoint, kernels = self._recipes[function]
        steps = steps_for(function, arguments, routes)
        manifest = b.Manifest(steps, tuple(map(settled, outcomes)), settled(disjoint))
        if kernels:
            manifest = manifest._replace(kernels=module(gpu.dialect, *kernels))
        return manifest, source(settled(body), task)
