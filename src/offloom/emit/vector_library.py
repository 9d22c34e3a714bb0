"""The types and small functions of explicit vector code, in GNU C with x86's intrinsics.

A bool is a mask: a vector of integers that are 0 or -1, which fills a register.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from offloom.emit.dialect import C
from offloom.emit.printer import Printer
from offloom.ir.types import BOOL, F32, ScalarType

_AHEAD = 1024
"""In bytes."""
_PREFIXES = {16: "_mm", 32: "_mm256", 64: "_mm512"}
_REGISTERS = {16: "__m128", 32: "__m256", 64: "__m512"}


class VectorLibrary:
    def __init__(self, printer: Printer, width: int, register_bytes: int) -> None:
        self.printer, self.width, self.register_bytes = printer, width, register_bytes
        self.mask = ScalarType[f"I{register_bytes * 8 // width}"]
        self.is_x86 = register_bytes in (32, 64)

    def _label(self, type: ScalarType) -> str:
        return f"{(self.mask if type is BOOL else type).label}x{self.width}"

    def _bytes(self, type: ScalarType) -> int:
        return self.width * type.bits // 8

    def type(self, type: ScalarType) -> str:
        element, name = self.mask if type is BOOL else type, self._label(type)
        if self.is_x86:
            self.printer.define("intrinsics", "#include <immintrin.h>")
        size = f"vector_size({self._bytes(element)})"
        return self.printer.define(
            name, f"typedef {C.types[element]} {name} __attribute__(({size}));"
        )

    def in_memory(self, type: ScalarType, address: str) -> str:
        """The vector that starts at any element."""
        own, alignment = self.type(type), f"__attribute__((aligned({type.bits // 8})))"
        name = self.printer.define(f"any_{own}", f"typedef {own} any_{own} {alignment};")
        return f"(*({name} *){address})"

    def integers(self, like: ScalarType) -> ScalarType:
        return self.mask if like is BOOL else ScalarType[f"I{like.bits}"]

    def converted(self, value: str, source: ScalarType, target: ScalarType) -> str:
        to = self.type(target)
        return value if source is target else f"__builtin_convertvector({value}, {to})"

    def of(self, type: ScalarType, elements: Sequence[object]) -> str:
        return f"({self.type(type)}){{{', '.join(map(str, elements))}}}"

    def _function(
        self, name: str, type: ScalarType, result: str, parameters: str, body: Callable[[], str]
    ) -> str:
        name = f"{name}_{self._label(type)}"
        if name in self.printer.definitions:
            return name
        heading = f"static inline __attribute__((always_inline)) {result} {name}({parameters})"
        return self.printer.define(name, f"{heading} {{ {body()} }}")

    def _each(self, statement: str) -> str:
        return f"for (int l = 0; l < {self.width}; l++) {statement};"

    def _intrinsic(self, name: str, type: ScalarType) -> str | None:
        """The prefix goes before the name, if a register holds exactly one vector of the type."""
        fits = self.is_x86 and type.bits >= 32 and 16 <= self._bytes(type) <= self.register_bytes
        return f"{_PREFIXES[self._bytes(type)]}_{name}" if fits else None

    def _register(self, type: ScalarType) -> str:
        suffix = "i" if not type.is_float else "" if type is F32 else "d"
        return _REGISTERS[self._bytes(type)] + suffix

    def splat(self, type: ScalarType) -> str:
        own, element = self.type(type), C.types[self.mask if type is BOOL else type]
        return self._function(
            "splat", type, own, f"{element} a", lambda: f"return {self.of(type, 'a' * self.width)};"
        )

    def bits(self) -> str:
        """A bit for each lane of a mask."""

        def body() -> str:
            if self.register_bytes == 64:
                return f"return _mm512_movepi{self.mask.bits}_mask((__m512i)m);"
            if self.is_x86:
                is_wide = self.mask.bits == 64
                return f"return _mm256_movemask_p{'sd'[is_wide]}((__m256{'d' * is_wide})m);"
            return f"unsigned r = 0; {self._each('r |= (m[l] & 1) << l')} return r;"

        return self._function("bits", BOOL, "unsigned", f"{self.type(BOOL)} m", body)

    def select(self, type: ScalarType) -> str:
        own, whole = self.type(type), self.integers(type)

        def body() -> str:
            blend = self._intrinsic(f"mask_blend_epi{whole.bits}", whole)
            if blend and self.register_bytes == 64:
                register = self._register(whole)
                return f"return ({own}){blend}({self.bits()}(m), ({register})b, ({register})a);"
            plain, mask = self.type(whole), self.converted("m", self.mask, whole)
            return f"{plain} k = {mask}; return ({own})((k & ({plain})a) | (~k & ({plain})b));"

        return self._function("select", type, own, f"{self.type(BOOL)} m, {own} a, {own} b", body)

    def load(self, type: ScalarType) -> str:
        """Of the neighbouring elements that a mask picks. The other lanes are zero."""
        own, whole = self.type(type), self.integers(type)

        def body() -> str:
            if self.register_bytes == 64 and (name := self._intrinsic("maskz_loadu", type)):
                return f"return ({own}){name}_epi{type.bits}({self.bits()}(m), p);"
            if name := self._intrinsic("maskload", type):
                mask = f"({self._register(whole)}){self.converted('m', self.mask, whole)}"
                return f"return ({own}){name}_epi{type.bits}((const void *)p, {mask});"
            return f"{own} r = {{0}}; {self._each('if (m[l]) r[l] = p[l]')} return r;"

        parameters = f"{self.type(BOOL)} m, const {C.types[type]} *p"
        return self._function("load", type, own, parameters, body)

    def store(self, type: ScalarType) -> str:
        whole = self.integers(type)

        def body() -> str:
            if self.register_bytes == 64 and (name := self._intrinsic("mask_storeu", type)):
                return f"{name}_epi{type.bits}(p, {self.bits()}(m), ({self._register(whole)})v);"
            if name := self._intrinsic("maskstore", type):
                mask, register = self.converted("m", self.mask, whole), self._register(whole)
                return f"{name}_epi{type.bits}((void *)p, ({register}){mask}, ({register})v);"
            return self._each("if (m[l]) p[l] = v[l]")

        parameters = f"{self.type(BOOL)} m, {C.types[type]} *p, {self.type(type)} v"
        return self._function("store", type, "void", parameters, body)

    def scatter(self, type: ScalarType, index: ScalarType, count: int | None) -> str:
        """With a count, the mask has just so many first lanes."""
        parameters = f"{self.type(BOOL)} m, {C.types[type]} *p, {self.type(index)} at"

        def body() -> str:
            stores = (f"if (k >> {n} & 1) p[at[{n}]] = v[{n}];" for n in range(self.width))
            on = 2**count - 1 if count else f"{self.bits()}(m)"
            return f"unsigned k = {on}; {' '.join(stores)}"

        name = f"scatter_{count or 'masked'}_{index.label}"
        return self._function(name, type, "void", f"{parameters}, {self.type(type)} v", body)

    def masked_gather(self, type: ScalarType, index: ScalarType) -> str | None:
        """AVX-512's instruction."""
        size = max(self._bytes(type), self._bytes(index))
        if self.register_bytes != 64 or size > 64 or min(type.bits, index.bits) < 32:
            return None
        whole, own = self.integers(type), self.type(type)
        name = f"{_PREFIXES[size]}_{'m' * (size < 64)}mask_i{index.bits}gather_epi{type.bits}"
        zero, at = f"({self._register(whole)}){{0}}", f"({self._register(index)})at"
        parameters = f"{self.type(BOOL)} m, const {C.types[type]} *p, {self.type(index)} at"
        call = f"{name}({zero}, {self.bits()}(m), {at}, p, {type.bits // 8})"
        # Processors do not see a stream in gathers, and meshes are numbered nearly in order.
        body = f"__builtin_prefetch(p + at[0] + {_AHEAD * 8 // type.bits}); return ({own}){call};"
        return self._function(f"gather_{index.label}", type, own, parameters, lambda: body)

    def gather(self, type: ScalarType, index: ScalarType, count: int) -> str:
        """Of the first lanes, by single loads, which suit offsets that are known."""
        elements = [f"p[at[{lane}]]" for lane in range(count)]
        parameters = f"const {C.types[type]} *p, {self.type(index)} at"
        name, own = f"gather_{count}_{index.label}", self.type(type)
        return self._function(
            name, type, own, parameters, lambda: f"return {self.of(type, elements)};"
        )

    def instruction(
        self, name: str, type: ScalarType, args: Sequence[str], has_fma: bool
    ) -> str | None:
        """For an operator of floats that x86 has."""
        own = {"sqrt": "sqrt", "fma": "fmadd" if has_fma else None}.get(name)
        function = own and self._intrinsic(f"{own}_p{'s' if type is F32 else 'd'}", type)
        if not function:
            return None
        listed = ", ".join(f"({self._register(type)}){arg}" for arg in args)
        return f"({self.type(type)}){function}({listed})"

    def elementwise(
        self,
        name: str,
        result: ScalarType,
        types: Sequence[ScalarType],
        formula: Callable[[list[str]], str],
    ) -> str:
        """Any operator, as a loop for the C compiler to put in lanes."""
        named = list(zip(types, "abc", strict=False))
        parameters = ", ".join(f"{self.type(type)} {letter}" for type, letter in named)

        def body() -> str:
            value = formula([f"({letter}[l]{' != 0' * (type is BOOL)})" for type, letter in named])
            loop = self._each(f"r[l] = {'-' * (result is BOOL)}({value})")
            return f'{self.type(result)} r; _Pragma("omp simd") {loop} return r;'

        name = f"{name}_of_{types[-1].label}_as_{result.label}"
        return self._function(name, result, self.type(result), parameters, body)
