"""The C that stands between a caller's arguments and the versions of a function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offloom.driver.export.inputs import Parameter, Place, Reach, c_type
from offloom.driver.export.outcomes import (
    ArgumentError,
    Errors,
    Leaf,
    Result,
    common_results,
    leaves_of,
)
from offloom.emit.dialect import string_literal
from offloom.frontend.python.values import element_type, is_complex
from offloom.ir.nodes import Function, Return
from offloom.ir.traverse import walk
from offloom.support.boundary import Outcome
from offloom.support.diagnostics import DeviceError


class Version(NamedTuple):
    code: Function
    reach: Reach

    def returns(self) -> dict[int, Outcome]:
        outcomes = self.reach.manifest.outcomes
        numbers = (stmt.outcome for stmt in walk(self.code.body) if isinstance(stmt, Return))
        return {n: outcomes[n] for n in numbers if outcomes[n].action == "return"}


class Wrapper:
    """Its own names for the parameters are `p0`, `p1` and so on, which nothing can clash with."""

    def __init__(self, versions: Sequence[Version], order: Sequence[str], on_device: bool) -> None:
        self.versions, self.on_device, self.errors = versions, on_device, Errors()
        self.fixed = {place: obj for v in versions for place, obj in v.reach.fixed().items()}
        found: dict[Place, Parameter] = {}
        for own in (own for version in versions for _, own in version.reach.passing()):
            if (
                own.place
                and own.place not in self.fixed
                and (own.is_written or own.place not in found)
            ):
                found[own.place] = own
        self.parameters = sorted(found.values(), key=lambda own: order.index(str(own.place[0])))
        self.results = common_results([o for v in versions for o in v.returns().values()])
        self.declared: list[tuple[str, str]] = []
        """The C parameters' types, with the names that the header gives them."""
        self._names: dict[Place | int, list[str]] = {}
        self._constants: dict[int, tuple[str, list[str]]] = {}
        for own in self.parameters:
            self._declare(own.place, own.name, own.declarations())
        for at, (dtype, ndim) in enumerate(self.results):
            pointers = [(f"{c_type(dtype)} *{'*' * (ndim is not None)}", "")]
            name = f"result{at}" if len(self.results) > 1 else "result"
            self._declare(at, name, pointers + [("int64_t *", "_shape")] * bool(ndim))

    def _declare(self, key: Place | int, name: str, parts: list[tuple[str, str]]) -> None:
        self._names[key] = [f"p{len(self.declared) + n}" for n in range(len(parts))]
        self.declared += ((type, name + suffix) for type, suffix in parts)

    @property
    def signature(self) -> str:
        return ", ".join(f"{type}p{n}" for n, (type, _) in enumerate(self.declared)) or "void"

    @property
    def forwarded(self) -> str:
        return ", ".join(f"p{n}" for n in range(len(self.declared)))

    def source(self) -> str:
        """Defines `offloom_call` and `offloom_message`."""
        attempts = ["\n".join(self._attempt(version)) for version in self.versions]
        call, failure = "\n".join(self._call()), ""
        if self.on_device:
            failure = f"    if (code == {self._device_error()})\n        return device_message;\n"
        listed = "".join(f"        {string_literal(text)},\n" for text in self.errors.messages)
        message = (
            "static const char *offloom_message(int code) {\n"
            f"    static const char *const messages[] = {{\n{listed}    }};\n{failure}"
            f"    if ((unsigned)code / 256 >= {len(self.errors.messages)})\n"
            '        return "no such code";\n    return messages[code / 256];\n}'
        )
        constants = (definition for definition, _ in self._constants.values() if definition)
        return "\n\n".join([*constants, *attempts, call, message])

    def _call(self) -> Iterator[str]:
        most = 1 + max(len(list(version.reach.passing())) for version in self.versions)
        problem = "the function was exported for other sizes than these"
        yield f"static int offloom_call({self.signature}) {{"
        yield "    ol_value out[offloom_out_slots + 1];"
        yield f"    {'static ' * self.on_device}Buffer buffers[{most}];"
        yield f"    {'static ' * self.on_device}Context context;"
        yield f"    {'volatile ' * self.on_device}int code = OL_DECLINED;"
        if self.on_device:
            yield "    pthread_mutex_lock(&turn);"
        yield "    __builtin_memset(buffers, 0, sizeof buffers);"
        yield "    context = host_context(out);"
        if self.on_device:
            yield f"    if (setjmp(way_out))\n        code = {self._device_error()};"
            yield "    else\n        begin_call(&context);"
        for version in self.versions:
            given = ", ".join(filter(None, ["&context, buffers", self.forwarded]))
            yield f"    if (code == OL_DECLINED)\n        code = try_{version.code.name}({given});"
        yield "    discard_all(&context);"
        if self.on_device:
            yield f"    end_call(buffers, {most});\n    pthread_mutex_unlock(&turn);"
        declined = self.errors.code(ArgumentError, problem)
        yield f"    return code == OL_DECLINED ? {declined} : code;\n}}"

    def _device_error(self) -> int:
        """Its message is the driver's."""
        return self.errors.code(DeviceError, "")

    def _attempt(self, version: Version) -> Iterator[str]:
        reach, name = version.reach, version.code.name
        own = "" if self.signature == "void" else f", {self.signature}"
        yield f"static int try_{name}(Context *context, Buffer *buffers{own}) {{"
        yield from (f"    {line}" for line in self._inputs(version))
        yield f"    int outcome = {name}(&context->visible, in);"
        if self.on_device:
            yield "    if (has_failed())\n        outcome = kernel_outcome;"
            for at, (_, parameter) in enumerate(reach.passing()):
                if parameter.is_written:
                    yield f"    if (kernel_outcome < 0)\n        fetch(buffers + {at});"
        yield "    const ol_value *out = context->visible.out;\n    (void)out;"
        yield "    switch (outcome) {"
        for number, outcome in version.returns().items():
            yield f"    case {number}: {{"
            yield from (f"        {line}" for line in self._give(leaves_of(outcome)))
            yield "        return 0;\n    }"
        codes: dict[int, list[int]] = {}
        for number, outcome in enumerate(reach.manifest.outcomes):
            if outcome.action in ("raise", "fail"):
                codes.setdefault(self.errors.of(outcome, reach.objects), []).append(number)
        for code, numbers in codes.items():
            yield f"    {' '.join(f'case {n}:' for n in numbers)} return {code};"
        yield "    }\n    return outcome == OL_DONE ? 0 : OL_DECLINED;\n}"

    def _inputs(self, version: Version) -> list[str]:
        reach, lines, slot = version.reach, [], 0
        arrays: dict[int, tuple[int, str]] = {}
        for at, (register, own) in enumerate(reach.passing()):
            first, *others = self._names.get(own.place) or self._constant(reach, register)
            type = element_type(own.dtype)
            if own.order is None:
                for value in (first, *others):
                    lines.append(f"in[{slot}].{'f' if type.is_float else 'i'} = {value};")
                    slot += 1
                continue
            shape = [others[axis] for axis in own.order] + ["2"] * is_complex(own.dtype)
            extents = f"{len(shape)}, (const ol_index[]){{{', '.join(shape) or 0}}}"
            taken = f"take_array(in + {slot}, buffers + {at}, {first}, sizeof *{first}, {extents})"
            problem = f"'{own.name}' is null or misaligned, or has an impossible extent"
            lines.append(f"if (!{taken}) return {self.errors.code(ArgumentError, problem)};")
            arrays[register], slot = (at, own.name), slot + 2 + 2 * len(shape)
        for (one, name), (other, second) in (
            (arrays[a], arrays[b]) for a, b in reach.manifest.disjoint
        ):
            if name and second:
                code = self.errors.code(ArgumentError, f"'{name}' and '{second}' overlap")
                lines.append(f"if (overlap(buffers + {one}, buffers + {other})) return {code};")
        return [f"ol_value in[{slot + 1}] = {{{{0}}}};", *lines]

    def _constant(self, reach: Reach, register: int) -> list[str]:
        key = id(reach.objects[register])
        if key not in self._constants:
            self._constants[key] = reach.constant(register, f"constant_{len(self._constants)}")
        return self._constants[key][1]

    def _give(self, results: list[list[Leaf]]) -> Iterator[str]:
        """Nothing is handed over until all the memory is there."""
        lack = self.errors.code(MemoryError, "there is not enough memory for the result")
        later = []
        for at, (leaves, result) in enumerate(zip(results, self.results, strict=True)):
            pointer, *shape = self._names[at]
            if result.ndim is not None:
                yield f"Buffer *result{at} = 0;"
                later.append(f"if ({pointer}) *{pointer} = hand_over(result{at});")
            for own, slot, conditions in leaves:
                wanted = " && ".join([pointer, *conditions])
                if own.ndim is None:
                    later += (
                        f"if ({wanted}) {line}" for line in _number(pointer, result, own, slot)
                    )
                    continue
                if self.on_device:
                    yield f"if ({wanted}) fetch(out[{slot}].p);"
                axes = own.ndim + is_complex(own.dtype)
                taken = f"own_result(context, out + {slot}, sizeof **{pointer}, {axes})"
                yield f"if ({wanted} && !(result{at} = {taken})) return {lack};"
                for axis in range(own.ndim):
                    wanted = " && ".join([*shape, *conditions])
                    later.append(f"if ({wanted}) {shape[0]}[{axis}] = out[{slot + 2 + axis}].i;")
        yield from later


def _number(pointer: str, result: Result, own: Result, slot: int) -> Iterator[str]:
    member = "f" if element_type(own.dtype).is_float else "i"
    yield f"{pointer}[0] = ({c_type(own.dtype)})out[{slot}].{member};"
    if is_complex(result.dtype):
        yield f"{pointer}[1] = {f'out[{slot + 1}].f' if is_complex(own.dtype) else 0};"
