"""The host's code for the clauses that map data."""

from __future__ import annotations

import re
from collections.abc import Iterator

from offloom.driver.cc.accesses import Effects, anchor_of
from offloom.driver.cc.announcing import Announcer
from offloom.driver.cc.launchers import site_text
from offloom.emit.dialect import string_literal
from offloom.frontend.c import syntax
from offloom.frontend.c.syntax import Expr, Operand, Pragma, Variable

_LISTS = ("map", "to", "from", "extent")
_VALUES = ("if", "device", "num_teams", "thread_limit", "num_threads", "schedule", "dist_schedule")
_TYPES = {"to": ["to"], "from": ["from"], "tofrom": ["to", "from"], "delete": ["delete"]}
_WAIT = "\n#pragma omp taskwait\n"


class DataClauses:
    def __init__(self, pragma: Pragma, announcer: Announcer) -> None:
        self.pragma, self.announcer = pragma, announcer
        self.span = pragma.location.span
        self.site = site_text(self.span)
        self.ends = {item: ends for _, item, ends in pragma.directive.operands()}

    def effects(self, *clauses: str) -> Effects:
        """Of working out the clauses, and of copying the variables that they name."""
        values = self.pragma.named(*clauses or (*_VALUES, "firstprivate"))
        effects = Effects(
            *(operand.first for operand in values if operand.clause.name not in _LISTS)
        )
        for operand in self.pragma.named(*_LISTS if clauses else ()):
            effects.address(operand.first)
            effects.address(operand.last)
        for operand in (
            () if clauses else self.pragma.named("firstprivate", "lastprivate", "reduction")
        ):
            writes = operand.clause.name != "firstprivate"
            effects.access(operand.first, writes)
        return effects

    def announcements(self) -> str:
        """For the expressions that are copied out of the clauses."""
        effects, lines = self.effects("if", "device", *_LISTS), {}
        for lvalue, _, base in effects.accesses:
            if isinstance(base, Variable) and not base.type.is_aggregate:
                continue
            if (text := _spelt(lvalue)) is None:
                return f"offloom_touch_all({self.site});"
            if text not in lines and (
                anchor_of(base) is not base or base in self.announcer.survey.shared
            ):
                lines[text] = self.announcer.splices.touch(
                    f"&{text}", f"sizeof {text}", "offloom_read", self.span
                )
        return " ".join(lines.values())

    def _opening(self, name: str) -> str:
        pragma = self.pragma
        own = (o for o in pragma.named("if") if o.clause.modifiers[:1] in ((), ("target",)))
        tests = "".join(f"({operand.item.text}) && " for operand in own)
        device = next((operand.item.text for operand in pragma.named("device")), "-1")
        wait = _WAIT if pragma.directive.named("depend") else ""
        return f"{{ {wait}{self.announcements()} int {name} = {tests}offloom_is_device({device});"

    def _items(self) -> Iterator[tuple[Operand, str, str, str]]:
        """With its address, its size and its name."""
        for operand in self.pragma.named(*_LISTS):
            first, last = (f"(char *)&({end})" for end in self.ends[operand.item])
            size = f"{last} + sizeof({self.ends[operand.item][1]}) - {first}"
            name = re.sub(r"\s|\[.*\]", "", operand.item.text)
            yield operand, first, size, string_literal(name)

    def of_data_directive(self) -> tuple[str, str]:
        """What goes before and after it."""
        words, site, on = self.pragma.directive.words, self.site, self.announcer.name()
        if words[0] == "offloom":
            calls = (
                f"offloom_declare_extent({a}, {n}, {name});" for _, a, n, name in self._items()
            )
            return f"{{ {self.announcements()} {' '.join(calls)}", " }"
        saved, first, last = list[str](), list[str](), list[str]()
        for operand, address, size, name in self._items():
            type = _type(operand)
            if "update" in words:
                first.append(f"offloom_update({address}, {size}, {type}, {site});")
                continue
            if self.pragma.body:
                own = self.announcer.name()
                saved.append(
                    f"char *{own} = {on} ? {address} : 0; long {own}_size = {on} ? {size} : 0;"
                )
                address, size = own, f"{own}_size"
            if "exit" not in words:
                first.append(f"offloom_enter({address}, {size}, {type}, {name}, {site});")
                first += self._attaching(operand)
            if "enter" not in words:
                last.insert(0, f"offloom_exit({address}, {size}, {type}, {site});")
        before = f"{self._opening(on)} {' '.join(saved)} if ({on}) {{ {' '.join(first)} }} "
        return before, f" if ({on}) {{ {' '.join(last)} }} }}"

    def _attaching(self, operand: Operand) -> list[str]:
        """The device's copy of a pointer in mapped data is to lead to the section."""
        element = operand.first
        while isinstance(element, syntax.Index) and element.base.type.kind == "array":
            element = element.base
        pointer = _spelt(element.base) if isinstance(element, syntax.Index) else None
        if not pointer or isinstance(getattr(element, "base", None), syntax.Name):
            return []
        return [f"offloom_update(&{pointer}, sizeof {pointer}, offloom_to, {self.site});"]

    def of_target(self, call: str, before: str, after: str) -> tuple[str, str]:
        """`before` and `after` go around the original, when that runs."""
        on, site = self.announcer.name(), self.site
        items = [
            line
            for operand, address, size, name in self._items()
            for line in (
                f"offloom_target_item({address}, {size}, {_type(operand)}, {name}, {site});",
                *self._attaching(operand),
            )
        ]
        wait = _WAIT if self.pragma.directive.named("nowait") else ""
        return (
            f"{self._opening(on)} if ({on}) {{ offloom_begin_target(); {' '.join(items)} }} "
            f"if (!({on} && {call})) {{ if ({on}) offloom_target_on_host({site}); {before} ",
            f"{wait}{after} }} if ({on}) offloom_end_target({site}); }}",
        )


def _type(operand: Operand) -> str:
    clause = operand.clause
    known = (word for word in clause.modifiers if word in (*_TYPES, "alloc", "release"))
    words = _TYPES.get(next(known, "tofrom") if clause.name == "map" else clause.name, [])
    words = [*words, *["always"] * ("always" in clause.modifiers)]
    return " | ".join(f"offloom_{word}" for word in words) or "0"


def _spelt(expr: Expr) -> str | None:
    """None unless it is plain and changes nothing."""
    match expr:
        case syntax.Name():
            return expr.variable.name
        case syntax.Literal(value=int()):
            return f"({expr.value})"
        case syntax.Cast() if expr.type.kind == expr.operand.type.kind == "integer":
            return _spelt(expr.operand)
        case syntax.Member() if not expr.field.is_bit_field:
            base = _spelt(expr.base)
            return base and f"{base}{'->' if expr.base.type.is_address else '.'}{expr.field.name}"
        case syntax.Unary(operator="*"):
            inner = _spelt(expr.operand)
            return inner and f"(*{inner})"
        case syntax.Index():
            base, index = _spelt(expr.base), _spelt(expr.index)
            return base and index and f"{base}[{index}]"
        case syntax.Binary(operator="+" | "-" | "*" | "/" | "%"):
            left, right = _spelt(expr.left), _spelt(expr.right)
            return left and right and f"({left} {expr.operator} {right})"
    return None
