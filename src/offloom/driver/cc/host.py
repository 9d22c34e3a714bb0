"""The host's code: the user's own text, with calls of the regions and of the runtime spliced in.

Each region keeps its original text too, for the runs in which it stays on the host.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from offloom.driver.cc.accesses import Effects, inner_statements, own_expressions
from offloom.driver.cc.announcing import Announcer
from offloom.driver.cc.directives import DataClauses
from offloom.driver.cc.launchers import given_to, site_text
from offloom.driver.cc.splicing import Splices
from offloom.driver.cc.survey import Survey, is_libc
from offloom.emit.dialect import string_literal
from offloom.frontend.c import syntax
from offloom.frontend.c.declarations import Unit
from offloom.frontend.c.regions import usage
from offloom.frontend.c.regions.interface import Length, Region
from offloom.frontend.c.syntax import Definition, Pragma, Stmt, Variable
from offloom.runtime.libraries import SOURCE_FOLDER
from offloom.support.diagnostics import CompileError


def spliced(
    unit: Unit,
    survey: Survey,
    regions: Mapping[Pragma, Region],
    caches: Iterator[int],
    is_cpu: bool,
) -> bytes:
    host = (_CpuHost if is_cpu else _Host)(Splices(unit, caches), survey, regions)
    for _, definition in survey.definitions[unit]:
        host.function(definition)
    for found in re.finditer(rb"\bregister\b", host.splices.source.code):
        host.splices.blank(*found.span())
    header = Path(os.path.join(SOURCE_FOLDER, "standalone", "host.h")).read_text()
    opening = [
        '# 1 "<offloom>"',
        re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL),
        *dict.fromkeys(host.declarations),
    ]
    closing = ["", '# 1 "<offloom>"', *host.globals()]
    return (
        "\n".join([*opening, ""]).encode()
        + host.splices.result()
        + "\n".join([*closing, ""]).encode()
    )


class _Host:
    def __init__(self, splices: Splices, survey: Survey, regions: Mapping[Pragma, Region]) -> None:
        self.unit, self.survey, self.regions = splices.unit, survey, regions
        self.splices = splices
        self.announcer = Announcer(self.splices, survey)
        self.declarations: list[str] = []
        self.numbers = {variable: n for n, variable in enumerate(survey.program.globals)}
        self.has_regions = False
        self.constructs = 0

    # --- Variables ---

    def _is_block(self, variable: Variable) -> bool:
        is_wanted = variable.type.is_aggregate or variable in self.survey.escaping
        return is_wanted and variable in self.survey.shared

    def _declaring(self, variable: Variable, guard: str = "0") -> str:
        type, name = variable.type, variable.name
        flags = ["offloom_scalar"] * (not type.is_aggregate) + [
            "offloom_constant"
        ] * type.is_constant
        how = f"{' | '.join(flags) or 0}, {string_literal(name)}, {guard}"
        return f"offloom_declare(&{name}, sizeof {name}, {how})"

    def _guarded(self, variable: Variable) -> str:
        own = self.announcer.name()
        if variable.is_static:
            return f" static char {own}; {own} = {own} || {self._declaring(variable)};"
        guard = f"__attribute__((cleanup(offloom_end_scope))) char {own}"
        return f" {guard} = {self._declaring(variable, f'&{own}')};"

    def globals(self) -> Iterator[str]:
        used = {own for region in self.regions.values() for own in given_to(region)}
        for variable in self.unit.own_globals:
            if variable in used:
                name = f"offloom_global_{self.numbers[variable]}"
                yield f"__attribute__((weak)) void *{name}(void) {{ return (void *)&{variable}; }}"
        yield "__attribute__((constructor(102))) static void offloom_declare_globals(void) {"
        yield from (
            f"    {self._declaring(v)};" for v in self.unit.own_globals if self._is_block(v)
        )
        yield "}"

    def function(self, definition: Definition) -> None:
        """A function that comes to no region has no variables that a kernel could see."""
        self.has_regions = self.survey.reaches_region(definition.body)
        start = definition.body.location.offset + 1
        own = (v for v in definition.parameters if self.has_regions and self._is_block(v))
        self.splices.around(
            (start, len(self.splices.source.data)), "".join(map(self._guarded, own))
        )
        self.statement(definition.body)

    # --- Statements ---

    def statement(self, stmt: Stmt, is_in_block: bool = False) -> None:
        if isinstance(stmt, Pragma):
            self._directive(stmt)
        elif self._can_announce_before(stmt):
            with self.announcer.stretch(stmt, is_sealed=False) as lines:
                self._parts(stmt)
            if lines:
                self.splices.around(self.splices.extent(stmt), f"{{ {' '.join(lines)} ", " }")
        else:
            self._parts(stmt)
        if isinstance(stmt, syntax.Declare) and is_in_block and not self.constructs:
            own = (v for v in stmt.variables if self._is_block(v) and not v.is_exported)
            text = "".join(self._guarded(v) for v in own if self.has_regions or v.is_static)
            self.splices.around(self.splices.extent(stmt), "", text)

    def _can_announce_before(self, stmt: Stmt) -> bool:
        last = stmt.body[-1] if isinstance(stmt, syntax.Compound) and stmt.body else stmt
        is_loop = isinstance(last, syntax.For) and last.location == stmt.location
        if not (is_loop and stmt.cursor) or self.constructs or self.survey.reaches_region(stmt):
            return False
        inner = usage.nodes_of(stmt)
        labels = {node.name for node in inner if isinstance(node, syntax.Label)}
        has_switch = any(isinstance(node, syntax.Switch) for node in inner)
        return labels <= ({"case", "default"} if has_switch else set())

    def _parts(self, stmt: Stmt) -> None:
        is_static = isinstance(stmt, syntax.Declare) and any(v.is_static for v in stmt.variables)
        effects = Effects(*() if is_static else own_expressions(stmt))
        self._announce(effects, stmt)
        code = self.splices.source.code
        is_block = isinstance(stmt, syntax.Compound) and code.startswith(b"{", stmt.location.offset)
        for inner in (*effects.statements, *inner_statements(stmt)):
            self.statement(inner, is_block)

    def _announce(self, effects: Effects, stmt: Stmt) -> None:
        span = stmt.location.span
        if effects.is_opaque and self.announcer.stretches:
            self.announcer.stretches[0].needs_all = True
        elif effects.is_opaque and stmt.cursor:
            everything = f"offloom_touch_all({site_text(span)});"
            self.splices.around(self.splices.extent(stmt), f"{{ {everything} ", " }")
        self.announcer.announce(effects, span)

    # --- Directives ---

    def _directive(self, pragma: Pragma) -> None:
        directive, splices, span = pragma.directive, self.splices, pragma.location.span
        clauses = DataClauses(pragma, self.announcer)
        if directive.words[0] == "offloom" or directive.moves_data:
            if not pragma.written or (
                directive.words[0] == "offloom" and not pragma.named("extent")
            ):
                raise CompileError(
                    "offloom cannot read this directive",
                    span,
                    "Write `#pragma offloom extent(p[0:n])`.",
                )
            self._refuse_device_libraries(pragma)
            splices.blank(pragma.written.start, pragma.written.end)
            splices.around(splices.extent(pragma), *clauses.of_data_directive())
            if pragma.body:
                self.statement(pragma.body)
            return
        if pragma.body is None:
            return
        # The order in which they are spliced in makes the outer ones come first.
        outer = splices.reserve(splices.extent(pragma))
        self.constructs += 1
        with self.announcer.stretch(pragma, is_sealed=True) as lines:
            self.announcer.announce(clauses.effects(), span)
            self.statement(pragma.body)
        self.constructs -= 1
        before, after = " ".join(lines), ""
        if self.survey.reaches_region(pragma.body):
            before, after = f"{before} offloom_stay(1);", " offloom_stay(-1);"
        call = self._call(pragma) if pragma in self.regions else "0"
        if directive.is_kernel:
            outer(*clauses.of_target(call, before, after))
        elif call != "0":
            tests = "".join(f"({operand.item.text}) && " for operand in pragma.named("if"))
            outer(
                f"{{ {clauses.announcements()} if (!({tests}{call})) {{ {before} ", f"{after} }} }}"
            )
        elif not self.constructs:
            outer(f"{{ {before} ", f"{after} }}")

    def _refuse_device_libraries(self, pragma: Pragma) -> None:
        if not pragma.named("use_device_ptr", "use_device_addr"):
            return
        for node in usage.with_callees(pragma.body):
            callee = node.callee if isinstance(node, syntax.Call) else None
            if isinstance(callee, syntax.Function) and not (callee.definition or is_libc(callee)):
                problem = f"`{callee}` cannot be given device pointers: offloom's are the host's"
                raise CompileError(
                    problem, pragma.location.span, "Drop `use_device_ptr`, and update the host."
                )

    def _call(self, pragma: Pragma) -> str:
        region, number, given = self.regions[pragma], list(self.regions).index(pragma), []
        for own in given_to(region):
            if isinstance(own, Length):
                given.append(f"sizeof({'*' * own.stars}{own.variable})")
            elif own in self.numbers:
                self.declarations.append(f"void *offloom_global_{self.numbers[own]}(void);")
                given.append(f"offloom_global_{self.numbers[own]}()")
            elif own in region.fixed and own not in self.survey.escaping:
                is_also_memory = (own, ()) in region.roots
                # A copy, so that the compiler can keep the variable in a register.
                given.append(f"&{own}" if is_also_memory else f"&(__typeof__({own})){{{own}}}")
            else:
                given.append(f"&{own}")
        self.declarations.append(f"int offloom_region_{number}(char **);")
        listed = "".join(f"(char *){own}, " for own in given)
        return f"offloom_region_{number}((char *[]){{{listed}0}})"


class _CpuHost(_Host):
    """Memory is shared, so all that it adds is the blocks of variables and the calls of regions."""

    def _can_announce_before(self, stmt: Stmt) -> bool:
        return False

    def _announce(self, effects: Effects, stmt: Stmt) -> None:
        pass

    def _directive(self, pragma: Pragma) -> None:
        if pragma.directive.words[0] == "offloom":
            super()._directive(pragma)
        elif pragma in self.regions and not pragma.directive.named("if", "depend"):
            call = self._call(pragma)
            self.splices.around(self.splices.extent(pragma), f"{{ if (!{call}) {{ ", " } }")
        elif pragma.body and pragma.directive.moves_data:
            self.statement(pragma.body)
