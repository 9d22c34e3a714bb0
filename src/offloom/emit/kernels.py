"""Print lowered kernels as one module of CUDA or OpenCL C, as `runtime/offloom.h` describes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from offloom.emit import wide
from offloom.emit.dialect import CUDA, HIP, OPENCL, Dialect, string_literal
from offloom.emit.printer import Field, Printer, Unit
from offloom.ir import make
from offloom.ir.nodes import (
    ArrayVar,
    Atomic,
    Barrier,
    Block,
    Const,
    Expr,
    Fail,
    Kernel,
    Load,
    Loop,
    Op,
    Shuffle,
    Stmt,
    Swap,
    Variable,
)
from offloom.ir.operations import ROUNDED_FUNCTIONS
from offloom.ir.traverse import has_loop, variables
from offloom.ir.types import BOOL, F32, F64, OFFSET, U8, WIDE, ScalarType, Space
from offloom.target.gpu import Gpu

_PRELUDE = """\
typedef long ol_index;
#ifdef WIDE
typedef long ol_offset;
typedef unsigned long ol_unsigned;
#else
typedef int ol_offset;
typedef unsigned ol_unsigned;
#endif"""

_BLOCK = """\
{inline} ol_index block_at({memory}long *arena, long address) {{
    {memory}long *blocks = arena + arena[{directory}], *hints = arena + arena[{directory} + 1];
    long low = hints[(unsigned long)address * 0x9E3779B97F4A7C15UL >> arena[{directory} + 2]];
    if (blocks[4 * low] == address) return low;
    low = 0;
    for (long high = arena[{directory} + 3]; low + 1 < high;) {{
        long middle = (low + high) / 2;
        if (blocks[4 * middle + 3] <= address) low = middle; else high = middle;
    }}
    return low;
}}"""
"""`runtime/native/standalone/heap.c` describes what it searches."""
_DIRECTORY_WORD = 16

_BY_WARPS = """\
static __device__ inline T {name}(T *p, T b) {{
    unsigned active = __activemask(), lane = (threadIdx.y * blockDim.x + threadIdx.x) % 32;
    unsigned leader = __ffs(active) - 1;
    unsigned alike = __ballot_sync(active, b == __shfl_sync(active, b, leader));
    if (!(alike >> lane & 1)) return {single}(p, b);
    U first = lane == leader ? {single}(p, (U)b * __popc(alike)) : 0;
    return __shfl_sync(alike, first, leader) + (U)b * __popc(alike & ((1u << lane) - 1));
}}"""
"""The lanes that add what the first does make one request."""

_MOST_UNROLLED = 16

_HYPOT = (
    "double r = {hypot}(a, b); a = a < 0 ? -a : a; b = b < 0 ? -b : b; "
    "double big = a < b ? b : a, small = a < b ? a : b; "
    "return r > 1.7976931348623157e308 && small < big * 7e-9 ? big : r;"
)
"""A library's error in the last place would make the largest number infinite."""
_TRUNCATE = "({value} >= -{limit} && {value} < {limit} ? ({type}){value} : ({type})-{limit})"
"""What does not fit becomes the lowest number, as on x86-64. Devices would saturate."""


class _Table(NamedTuple):
    """What only kernels need of a dialect."""

    dialect: Dialect
    prelude: str
    heading: str
    spaces: Mapping[Space, str]
    """Qualifiers of pointers."""
    local: str
    """The qualifier of an array in local memory."""
    restrict: str
    values: Mapping[str, str]
    barrier: str
    fence: str
    word: Mapping[int, str]
    """The types, by their bits, on which `compare_and_swap` works."""
    compare_and_swap: Mapping[int, str]
    as_bits: Mapping[ScalarType, str]
    from_bits: Mapping[ScalarType, str]
    atomics: Mapping[tuple[str, ScalarType], str]
    """What the device does in one instruction, to the element `*p` with the value `b`."""
    in_double: frozenset[str]
    """Functions whose float32 form may be more than 4 ULP off."""
    library: str = ""
    """The name of a function such as `exp`, if that must be declared."""


_I32, _U32, _I64, _U64 = ScalarType.I32, ScalarType.U32, ScalarType.I64, ScalarType.U64
_INTEGER_ATOMICS = ("add", "min", "max", "and", "or", "xor")
_LONG = "unsigned long long"

_CUDA = _Table(
    CUDA,
    prelude="",
    heading='extern "C" __global__ void __launch_bounds__({lanes})',
    spaces={"global": "", "local": "", "private": ""},
    local="__shared__ ",
    restrict="__restrict__",
    values={
        "group": "(first_group + blockIdx.x)",
        "lane": "(ol_index)threadIdx.x",
        "lanes": "(ol_index)blockDim.x",
        "row": "(ol_index)threadIdx.y",
        "rows": "(ol_index)blockDim.y",
    },
    barrier="__syncthreads();",
    fence="__threadfence();",
    word={32: "unsigned", 64: _LONG},
    compare_and_swap={32: "atomicCAS", 64: "atomicCAS"},
    as_bits={F32: "__float_as_uint", F64: "__double_as_longlong"},
    from_bits={F32: "__uint_as_float", F64: "__longlong_as_double"},
    atomics={
        (name, type): f"return atomic{name.title()[:4]}(({word} *)p, ({word})b);"
        for name in (*_INTEGER_ATOMICS, "exchange")
        for type, word in {
            _I32: "int",
            _U32: "unsigned",
            _I64: "long long" if name in ("min", "max") else _LONG,
            _U64: _LONG,
        }.items()
    }
    | {
        ("add", F64): "return atomicAdd(p, b);",
        # The instruction flushes subnormals, which cannot matter beside a term of this size.
        ("add", F32): "if (!(fabsf(b) < 0x1p-100f)) return atomicAdd(p, b);",
    },
    in_double=frozenset({"tgamma", "lgamma"}),
)
_OPENCL = _Table(
    OPENCL,
    prelude='#pragma OPENCL FP_CONTRACT OFF\n#pragma clang diagnostic ignored "-Wparentheses"\n'
    + "".join(
        f"#ifdef {name}\n#pragma OPENCL EXTENSION {name} : enable\n#endif\n"
        for name in ("cl_khr_fp64", "cl_khr_int64_base_atomics")
    ),
    heading="__kernel void",
    spaces={"global": "__global ", "local": "__local ", "private": ""},
    local="__local ",
    restrict="restrict",
    values={
        "group": "(first_group + (ol_index)get_group_id(0))",
        "lane": "(ol_index)get_local_id(0)",
        "lanes": "(ol_index)get_local_size(0)",
        "row": "(ol_index)get_local_id(1)",
        "rows": "(ol_index)get_local_size(1)",
    },
    barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    fence="mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    word={32: "unsigned", 64: "unsigned long"},
    compare_and_swap={32: "atomic_cmpxchg", 64: "atom_cmpxchg"},
    as_bits={F32: "as_uint", F64: "as_ulong"},
    from_bits={F32: "as_float", F64: "as_double"},
    atomics={
        (name, type): f"return atomic_{name}(p, b);"
        for name in _INTEGER_ATOMICS
        for type in (_I32, _U32)
    }
    | {("add", type): "return atom_add(p, b);" for type in (_I64, _U64)},
    in_double=frozenset(
        ("tgamma", "lgamma", "erf", "erfc", "pow", "tan", "tanh", "atan", "atanh", "atan2")
    ),
)
_HIP = _Table(
    HIP,
    prelude=f"""\
#pragma clang fp contract(off)
template <class T> {HIP.inline} T swapped(T *p, T old, T value) {{
    __atomic_compare_exchange_n(p, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return old;
}}
template <class T, class U> {HIP.inline} T bits_as(U x) {{ return __builtin_bit_cast(T, x); }}
""",
    heading='extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, {lanes}))) void',
    spaces=_CUDA.spaces,
    local="__attribute__((shared)) ",
    restrict="__restrict__",
    values={
        "group": "(first_group + __builtin_amdgcn_workgroup_id_x())",
        "lane": "(ol_index)__builtin_amdgcn_workitem_id_x()",
        "lanes": "(ol_index)__builtin_amdgcn_workgroup_size_x()",
        "row": "(ol_index)__builtin_amdgcn_workitem_id_y()",
        "rows": "(ol_index)__builtin_amdgcn_workgroup_size_y()",
    },
    barrier='__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); __builtin_amdgcn_s_barrier(); '
    '__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");',
    fence='__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");',
    word=_OPENCL.word,
    compare_and_swap={32: "swapped", 64: "swapped"},
    as_bits={F32: "bits_as<unsigned>", F64: "bits_as<unsigned long>"},
    from_bits={F32: "bits_as<float>", F64: "bits_as<double>"},
    atomics={
        (name, type): f"return __atomic_fetch_{name}(p, b, __ATOMIC_RELAXED);"
        for name in _INTEGER_ATOMICS
        for type in (_I32, _U32, _I64, _U64)
    },
    in_double=_CUDA.in_double,
    library="__ocml_{name}_f{bits}",
)
_TABLES = {"cuda": _CUDA, "opencl": _OPENCL, "hip": _HIP}


class Wanted(NamedTuple):
    """One argument of a kernel."""

    parameter: Variable
    size: int | None = None
    """Which of an array's extents and strides, if not the array itself."""


class Module(Printer):
    address_type = OFFSET

    def __init__(self, gpu: Gpu, with_lines: bool = False) -> None:
        self.gpu, self.table = gpu, _TABLES[gpu.dialect]
        super().__init__(self.table.dialect)
        self.kernels: list[str] = []
        self.lanes: list[int] = []
        self.with_lines = with_lines
        """Whether `#line` tells where each statement comes from."""
        self._given: set[Variable] = set()
        self._added: dict[Kernel, tuple[int, list[Wanted]]] = {}

    def source(self) -> str:
        if not self.kernels:
            return ""
        parts = (self.table.prelude + _PRELUDE, "\n".join(self.definitions.values()), *self.kernels)
        return "\n\n".join(filter(None, parts)) + "\n"

    def add(self, kernel: Kernel) -> tuple[int, list[Wanted]]:
        """Its number and its arguments, which are only those that it uses."""
        if kernel not in self._added:
            self._added[kernel] = len(self.kernels), self._print(kernel)
        return self._added[kernel]

    def _print(self, kernel: Kernel) -> list[Wanted]:
        self.unit, self.names, self._given = Unit(), {}, set(kernel.parameters)
        self.body(kernel.body)
        used, memory = self.unit.captured, self.table.spaces["global"]
        declared = [f"{memory}long *status", "long first_group"]
        wanted, opening = [], []
        for parameter in kernel.parameters:
            if not isinstance(parameter, ArrayVar):
                if (name := self.scalar(parameter).name) in used:
                    declared.append(f"{self.dialect.stored(parameter.type)} {name}")
                    wanted.append(Wanted(parameter))
                continue
            name, type = self.data(parameter)
            if name in used:
                restrict = f"{self.table.restrict} " * (parameter in kernel.unaliased)
                declared += [f"{type}{restrict}{name}_base", f"long {name}_offset"]
                start = f"({memory}char *){name}_base + {name}_offset"
                opening.append(f"    {type}{name} = ({type})({start});")
                wanted.append(Wanted(parameter))
            for at, (name, _) in enumerate(self.sizes(parameter)):
                if name in used:
                    declared.append(f"long {name}")
                    wanted.append(Wanted(parameter, at))
        heading = self.table.heading.format(lanes=kernel.most_lanes)
        # No name may begin with another, or Oclgrind counts the local memory of both.
        signature = f"kernel_{len(self.kernels)}_line_{kernel.span.line}({', '.join(declared)})"
        lines = [heading, signature, "{", *opening]
        self.kernels.append("\n".join([*lines, *self.unit.lines, "}"]))
        self.lanes.append(kernel.most_lanes)
        return wanted

    def data(self, array: ArrayVar) -> Field:
        name, type = super().data(array)
        return Field(name, self.table.spaces[array.type.space] + type)

    # --- Expressions ---

    def literal(self, constant: Const) -> str:
        if constant.type is WIDE:
            return wide.call(*wide.literal(int(constant.value)), self.dialect, self.definitions)
        return super().literal(constant)

    def operation(self, op: Op, args: list[str]) -> str:
        if op.name == "stopped":
            word = f"(volatile {self.table.spaces['global']}int *)status"
            return f"({f'atomic_or({word}, 0)' if self.gpu.polls_atomically else f'*{word}'} != 0)"
        if op.name == "block":
            words = {"inline": self.dialect.inline, "memory": self.table.spaces["global"]}
            name = self.define("block_at", _BLOCK.format(directory=_DIRECTORY_WORD, **words))
            return f"{name}(status, {args[0]})"
        if not args:
            return f"({self.table.values[op.name]})"
        type, listed = op.args[-1].type, ", ".join(args)
        if WIDE in (type, op.type):
            return wide.operation(op, args, self.dialect, self.definitions)
        if op.name == "cast" and type.is_float and op.type.is_integer:
            return f"{self.define(*self.dialect.truncation(type, op.type, _TRUNCATE))}({listed})"
        if op.name == "abs" and type.is_integer and self.gpu.dialect == "opencl":
            return f"(({self.dialect.types[type]})abs({listed}))"
        if type is F32 and op.name in ("div", "sqrt") and not self.gpu.divides_exactly:
            # Twice the digits and more, so rounding again gives the correctly rounded result.
            exact = super().operation(
                Op(op.name, (make.const(0, F64),) * len(args), F64),
                [f"(double){arg}" for arg in args],
            )
            return f"((float){exact})"
        if op.name not in ROUNDED_FUNCTIONS and not (op.name == "pow" and type.is_float):
            return super().operation(op, args)
        if type is F32 and op.name in self.table.in_double and self.gpu.has_float64:
            return f"((float){self.rounded(op, F64)}({', '.join(f'(double){a}' for a in args)}))"
        name = self.rounded(op, type)
        if op.name == "hypot" and type is F64:
            body = _HYPOT.format(hypot=name)
            name = self.define(*self.dialect.defined("finite_hypot", F64, [F64, F64], body))
        return f"{name}({listed})"

    def rounded(self, op: Op, type: ScalarType) -> str:
        if not (name := self.table.library.format(name=op.name, bits=type.bits)):
            return self.dialect.call(op.name, type)
        own = self.dialect.types[type]
        heading = f"{own} {name}({', '.join([own] * len(op.args))})"
        return self.define(name, f'extern "C" __attribute__((device)) {heading};')

    # --- Statements ---

    def statement(self, stmt: Stmt) -> None:
        if self.with_lines and stmt.span.line and not isinstance(stmt, Block):
            self.unit.lines.append(f"#line {stmt.span.line} {string_literal(stmt.span.file)}")
        match stmt:
            case Barrier():
                self.line(self.table.barrier)
            case Shuffle(variable, value, source):
                sent = f"{'(int)' * (value.type.bits < 32)}{self.expr(value)}"
                lane = self.expr(make.cast(source, _I32))
                self.declare(*self.scalar(variable), f"__shfl_sync(0xffffffffu, {sent}, {lane})")
            case Atomic(operator, array) if array.type.space != "private":
                function = self.atomic(operator, array.type.element, array.type.space)
                if stmt.fenced:
                    self.line(self.table.fence)
                    self.call_atomic(stmt, function)
                    self.line(self.table.fence)
                else:
                    self.call_atomic(stmt, self.by_warps(stmt, function) or function)
            case Swap() if stmt.array.type.space != "private":
                self.swap(stmt)
            case Fail():
                self.fail(stmt)
            case _:
                super().statement(stmt)

    def loop(self, loop: Loop) -> None:
        """By now, `vector` marks a loop whose loads should be in flight together."""
        pragma = ""
        if loop.vector and self.gpu.emulated and not has_loop(loop.body):
            # That also lets it reorder the loop's sums.
            trips = make.integer_of(make.sub(loop.stop, loop.start))
            pragma = "clang loop vectorize(enable)" + f" vectorize_width({trips})" * (
                trips in (16, 32)
            )
        elif loop.vector and (make.integer_of(loop.stop) or _MOST_UNROLLED + 1) <= _MOST_UNROLLED:
            pragma = "unroll"
        elif loop.vector and not has_loop(loop.body):
            pragma = "unroll 4"
        with self.braces(self.heading(loop, pragma)):
            self.body(loop.body)

    def array_of(self, array: ArrayVar) -> str:
        qualifier = self.table.local if array.type.space == "local" else ""
        return qualifier + self.dialect.stored(array.type.element)

    def swap(self, stmt: Swap) -> None:
        table, type = self.table, stmt.variable.type
        word = table.word[type.bits]
        old, new = (
            f"({word}){table.as_bits.get(type, '')}({self.expr(value)})"
            for value in (stmt.expected, stmt.value)
        )
        element = self.element(stmt.array, stmt.indices)
        place = f"({table.spaces[stmt.array.type.space]}{word} *)&{element}"
        seen = f"{table.compare_and_swap[type.bits]}({place}, {old}, {new})"
        self.line(table.fence)
        self.declare(*self.scalar(stmt.variable), f"{table.from_bits.get(type, '')}({seen})")
        self.line(table.fence)

    def fail(self, fail: Fail) -> None:
        word = f"({self.table.spaces['global']}unsigned *)status"
        with self.braces(f"if ({self.table.compare_and_swap[32]}({word}, 0u, 1u) == 0)"):
            self.line(f"status[1] = {fail.outcome};")
            for at, value in enumerate(fail.values, 2):
                assert not isinstance(value, ArrayVar)
                self.line(f"status[{at}] = {self.as_word(value)};")

    def as_word(self, value: Expr) -> str:
        if value.type.is_float:
            return f"{self.table.as_bits[F64]}({self.expr(make.cast(value, F64))})"
        return self.expr(value)

    def by_warps(self, stmt: Atomic, single: str) -> str | None:
        """The function for taking places from one counter, where warps can do that as one."""
        type, place = stmt.value.type, Load(stmt.array, stmt.indices)
        is_counter = stmt.operator == "add" and type.is_integer and type.bits >= 32
        is_shared = stmt.array.type.space == "global" and self._given.issuperset(variables(place))
        if not (self.gpu.dialect == "cuda" and is_counter and is_shared and stmt.variable):
            return None
        name = f"{single}_by_warps"
        return self.define(
            name, self.dialect.spelt(_BY_WARPS.format(name=name, single=single), type)
        )

    def atomic(self, operator: str, element: ScalarType, space: Space) -> str:
        """The name of a function that tries one instruction, and else swaps until it succeeds."""
        table, type = self.table, U8 if element is BOOL else element
        name = f"atomic_{operator}_{type.label}_{space}"
        if name in self.definitions:
            return name
        memory, bits = table.spaces[space], max(type.bits, 32)
        word, stored = table.word[bits], self.dialect.stored(type)
        body = table.atomics.get((operator, _I64 if type.label == "index" else type), "")
        if not body.startswith("return"):
            new = self.updated(operator, type)
            if type.is_float:
                old, new = f"{table.from_bits[type]}(old)", f"{table.as_bits[type]}({new})"
            elif type.bits < 32:
                mask = f"{2**type.bits - 1}u"
                body = "int shift = (size_t)p % 4 * 8; p -= shift / 8 / sizeof b;"
                old, new = "old >> shift", f"(old & ~({mask} << shift)) | ({new} & {mask}) << shift"
            else:
                old = "old"
            # A first guess of zero spares a plain read, which would race with other updates.
            swap = f"{table.compare_and_swap[bits]}(({memory}{word} *)p, old, ({word})({new}))"
            body += (
                f" for ({word} old = 0, seen;; old = seen) {{ {stored} a = {old}; "
                f"if ((seen = {swap}) == old) return a; }}"
            )
        heading = f"{self.dialect.inline} {stored} {name}({memory}{stored} *p, {stored} b)"
        return self.define(name, f"{heading} {{ {body.strip()} }}")
