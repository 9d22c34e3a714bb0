"""Have the host's code tell the runtime before it uses memory that the device may have.

A loop that comes to no region announces whole blocks, once. Any other access announces its element.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from offloom.driver.cc.accesses import Access, Effects, anchor_of, goes_backwards
from offloom.driver.cc.launchers import site_text
from offloom.driver.cc.splicing import Splices
from offloom.driver.cc.survey import Survey, is_libc
from offloom.frontend.c import syntax
from offloom.frontend.c.regions import usage
from offloom.frontend.c.regions.values import parts_of
from offloom.frontend.c.syntax import Expr, Function, Stmt, Type, Variable
from offloom.support.span import Span

_NOT_USING = frozenset(
    """free realloc munmap omp_target_free omp_target_is_present omp_target_memcpy
    omp_target_memcpy_rect offloom_register offloom_unregister offloom_translate""".split()
)
_SHALLOW = tuple(
    """mem strtod strtof strtol strtou qsort bsearch fread fwrite posix_memalign omp_ localtime
    mktime strftime""".split()
)
"""The C library's functions that do not follow the pointers in what they are given."""
_KEEPING = ("strtok", "setvbuf", "setbuf", "putenv", "fmemopen")
_READ, _WRITE = "offloom_read", "offloom_write"


@dataclass
class Stretch:
    """Code before which its accesses are announced."""

    span: Span
    changing: set[Variable]
    is_sealed: bool
    """Nothing can be inserted in it."""
    modes: dict[Variable, set[str]] = field(default_factory=dict)
    needs_all: bool = False


class Announcer:
    def __init__(self, splices: Splices, survey: Survey) -> None:
        self.splices, self.survey = splices, survey
        self.stretches: list[Stretch] = []
        self._names = 0
        self._calls_outside = (
            any(
                not function.definition
                and any(type.is_address for type in function.parameter_types)
                for function in survey.pointed_at
            )
            or "dlsym" in survey.called
        )

    def name(self) -> str:
        self._names += 1
        return f"offloom_{self._names}"

    @contextmanager
    def stretch(self, stmt: Stmt, is_sealed: bool) -> Iterator[list[str]]:
        """In the end the list holds the statements that are to come before it."""
        changing = usage.declared_in(stmt)
        for node in usage.with_callees(stmt):
            if isinstance(node, syntax.Assign) and isinstance(node.target, syntax.Name):
                changing |= set() if node.operator else {node.target.variable}
            elif isinstance(node, syntax.Call) and not isinstance(node.callee, Function):
                changing |= {variable for variable in usage.named_in(stmt) if variable.is_static}
        self.stretches.append(own := Stretch(stmt.location.span, changing, is_sealed))
        lines: list[str] = []
        yield lines
        self.stretches.pop()
        if own.needs_all:
            lines.append(f"offloom_touch_all({site_text(own.span)});")
            return
        for variable, modes in own.modes.items():
            address = f"{'&' * (variable.type.kind != 'pointer')}{variable.name}"
            lines.append(self.splices.touch(address, "0", " | ".join(sorted(modes)), own.span))

    def _hoisted(self, base: Variable | Expr, *modes: str) -> bool:
        anchor = anchor_of(base)
        is_pointer = bool(anchor and anchor.type.kind == "pointer")
        if anchor and not is_pointer and anchor not in self.survey.shared:
            return True
        is_steady = anchor and not (
            is_pointer and (self.survey.has_offsets or anchor in self.survey.escaping)
        )
        for stretch in self.stretches:
            if (
                anchor
                and is_steady
                and (anchor not in stretch.changing or (not is_pointer and stretch.is_sealed))
            ):
                if anchor not in stretch.changing:
                    stretch.modes.setdefault(anchor, set()).update(modes)
                stretch.needs_all |= anchor.is_static and anchor in stretch.changing
                return True
            if stretch.is_sealed:
                stretch.needs_all = True
                return True
        return False

    def announce(self, effects: Effects, span: Span) -> None:
        late = {
            own.target: own for own in effects.assignments if self.survey.reaches_region(own.value)
        }
        # Of two that wrap the same text, the one that uses the other's value must come first.
        for call in effects.calls:
            self._call(call, span)
        for pointer in effects.handed_out:
            self._give(pointer, [_WRITE], span)
        for access in reversed(effects.accesses):
            base = access.base
            if isinstance(base, Variable) and not base.type.is_aggregate:
                continue
            modes = [_WRITE if access.writes else _READ]
            modes += ["offloom_backwards"] * (
                not isinstance(base, Variable) and goes_backwards(access.lvalue)
            )
            if not self._hoisted(base, *modes):
                self._wrap(access, late.get(access.lvalue), span)

    def _wrap(self, access: Access, assignment: syntax.Assign | None, span: Span) -> None:
        splices, lvalue, own = self.splices, access.lvalue, self.name()
        touch = splices.touch(own, f"sizeof *{own}", _WRITE if access.writes else _READ, span)
        if isinstance(lvalue, syntax.Member) and lvalue.field.is_bit_field:
            lvalue, assignment = lvalue.base, None
            if lvalue.type.is_address:
                splices.around(
                    splices.extent(lvalue), f"({{ __auto_type {own} = (", f"); {touch} {own}; }})"
                )
                return
        if assignment is None:
            splices.around(
                splices.extent(lvalue), f"(*({{ __auto_type {own} = &(", f"); {touch} {own}; }}))"
            )
            return
        # The value comes first, since a region that it runs would undo the announcement.
        left, right = splices.extent(lvalue), splices.extent(assignment.value)
        store = f"*{own} {assignment.operator}= {own}_value;"
        splices.blank(left[1], right[0])
        splices.around(
            (left[0], right[1]), f"({{ __auto_type {own} = &(", f"); {touch} {store} }})"
        )
        splices.around(left, "", f"); __auto_type {own}_value = (")

    def _call(self, call: syntax.Call, span: Span) -> None:
        callee = call.callee
        if not isinstance(callee, Function):
            if self._calls_outside:
                self._before(call, "offloom_touch_all", span)
            return
        name, count = callee.name.removeprefix("__builtin_"), len(callee.parameter_types)
        if name in _NOT_USING or name.startswith("va_"):
            return
        # A function of the program's may pass its variable arguments on to the C library.
        first = len(callee.definition.parameters) if callee.definition else 0
        arguments = list(enumerate(call.arguments))[first:]
        pointers = [(at, own) for at, own in arguments if own.type.is_address]
        is_library = not (callee.definition or is_libc(callee))
        targets = [usage.without_casts(own).type.target for _, own in pointers]
        is_deep = any(
            part.kind == "pointer"
            for type in targets
            if not _is_the_librarys(type)
            for part in parts_of(type)
        )
        is_shallow = callee.definition or name.lstrip("_").startswith(_SHALLOW)
        if (is_library and callee.origin == "user") or (is_deep and not is_shallow):
            self._before(call, "offloom_touch_all", span)
        keeps = is_library or name in _KEEPING
        if keeps:
            self._before(call, "offloom_touch_kept", span)
        for at, argument in pointers:
            only_reads = (
                callee.parameter_types[at].target.is_const if at < count else "printf" in name
            )
            self._give(argument, [_READ if only_reads else _WRITE, *["offloom_keep"] * keeps], span)

    def _give(self, pointer: Expr, modes: list[str], span: Span) -> None:
        inner = usage.without_casts(pointer)
        is_address = isinstance(inner, syntax.Unary) and inner.operator == "&"
        whole = getattr(inner, "operand", None) if is_address else None
        if (
            isinstance(inner, syntax.Literal)
            or _is_the_librarys(inner.type.target)
            or (isinstance(whole, syntax.Name) and not whole.type.is_aggregate)
            or any(isinstance(node, syntax.InitList) for node in usage.nodes_of(inner))
            or self._hoisted(whole if isinstance(whole, syntax.Name) else pointer, *modes)
        ):
            return
        touch = self.splices.touch(own := self.name(), "0", " | ".join(modes), span)
        extent = self.splices.extent(pointer)
        self.splices.around(extent, f"({{ __auto_type {own} = (", f"); {touch} {own}; }})")

    def _before(self, call: syntax.Call, routine: str, span: Span) -> None:
        if self.stretches:
            self.stretches[0].needs_all = True
        else:
            self.splices.around(self.splices.extent(call), f"({routine}({site_text(span)}), ", ")")


def _is_the_librarys(type: Type) -> bool:
    return type.kind == "function" or "_IO_FILE" in type.spelling or "va_list" in type.spelling
