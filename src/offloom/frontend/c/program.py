"""Read the files of one program, and link them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from offloom.frontend.c import cursors
from offloom.frontend.c.commands import Command
from offloom.frontend.c.declarations import Linker, Unit
from offloom.frontend.c.parsing import Parser
from offloom.frontend.c.sources import Written
from offloom.frontend.c.syntax import Function, Variable


class Program:
    """`texts` stand in for the files at those paths."""

    def __init__(
        self, commands: Sequence[Command], texts: Mapping[str, bytes] | None = None
    ) -> None:
        self.parser = Parser(texts)
        self._linker = Linker(self.parser)
        self.units = [Unit(parsed, self._linker) for parsed in self.parser.parse_all(commands)]

    def functions(self, name: str | None = None) -> list[Function]:
        """Those that its files define. Templates are left out."""
        defined = ((unit, cursor) for unit in self.units for cursor in unit.defined)
        found = (u.function(c) for u, c in defined if name is None or c.spelling == name)
        return list(dict.fromkeys(found))

    @cached_property
    def finalisers(self) -> list[Function]:
        defined = ((unit, cursor) for unit in self.units for cursor in unit.defined)
        return [u.function(c) for u, c in defined if cursors.attribute(c, "destructor") is not None]

    @cached_property
    def globals(self) -> list[Variable]:
        return list(dict.fromkeys(variable for unit in self.units for _, variable in unit.globals))

    def declares(self, word: str) -> bool:
        """Whether a directive such as `requires` or `declare mapper` has this word."""
        return any(word in directive.text for directive in self._linker.declarative)

    def is_compiled(self, written: Written) -> bool:
        """Whether the preprocessor keeps the directive."""
        return any(unit.holds_code(written) for unit in self.units)
