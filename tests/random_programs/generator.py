"""From a seed to the text of a module that holds one program and the calls to make."""

import random
from typing import NamedTuple

from offloom.support.schedule import VARIANTS
from tests.random_programs import grids, kernels, patterns, statements, subscripts
from tests.random_programs.expressions import value
from tests.random_programs.model import Result
from tests.random_programs.signature import Signature, write_calls, write_signature
from tests.random_programs.writer import Writer

_IMPORTS = """\
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import offloom as ol
from tests.random_programs.data import array, overlapping

"""
_CONSTRUCTOR = [
    "def __init__(self, rate, grid):",
    "    self.rate = rate",
    "    self.grid = grid",
    "",
]


class Program(NamedTuple):
    """Any paragraphs, results and calls can be left out, as long as no name goes missing."""

    seed: int
    signature: Signature
    definitions: list[str]
    paragraphs: list[list[str]]
    results: list[Result]
    calls: list[list[str]]
    settings: dict[str, object]

    @property
    def name(self):
        return f"program_{self.seed}"

    def source(self):
        tolerances = {n: item.tolerance for n, item in enumerate(self.results) if item.tolerance}
        settings = {**self.settings, "TOLERANCES": tolerances}
        lines = [_IMPORTS, *self.definitions, *self._function()]
        lines += [f"{name} = {setting!r}" for name, setting in settings.items()]
        for number, call in enumerate(self.calls):
            lines += ["", "", f"def call_{number}():", *_indented(call)]
        lines += ["", "", f"CALLS = [{', '.join(f'call_{n}' for n in range(len(self.calls)))}]"]
        return "\n".join(lines) + "\n"

    def _function(self):
        signature = self.signature
        body = signature.preamble + [line for paragraph in self.paragraphs for line in paragraph]
        texts = [result.text for result in self.results]
        # A result that has a tolerance is found by its position in a tuple.
        comma = "," * (len(texts) == 1 and bool(self.results[0].tolerance))
        body.append(f"return {', '.join(texts)}{comma}".rstrip())
        parameters = ", ".join(filter(None, [*signature.parameters, signature.default]))
        lines, function = [f"def {self.name}({parameters}):", *_indented(body)], self.name
        if signature.is_method:
            lines = ["class Record:", *_indented(_CONSTRUCTOR + lines)]
            function = f"Record.{self.name}"
        elif signature.closure:
            lines = ["def make(captured):", *_indented([*lines, "", f"return {self.name}"])]
            function = f"make({signature.closure})"
        return [*lines, "", "", f"FUNCTION = {function}"]


def _indented(lines):
    return [f"    {line}" if line else "" for line in lines]


def generate(seed):
    w = Writer(random.Random(seed))
    signature = write_signature(w)
    given = list(w.variables)
    paragraphs = []
    forms = {
        kernels.kernel: w.pick([0.5, 0.5, 10]),
        grids.kernel: w.pick([0.3, 0.3, 6]),
        patterns.pattern: 1,
        statements.statement: 1,
    }
    for _ in range(w.pick([1, 2, 2, 3, 3, 4, 5])):
        w.lines = []
        w.weighted(forms)(w)
        paragraphs.append(w.lines)
    results = _results(w, given) + w.results
    settings = {
        "EXACT": w.exact,
        "THREADS_ALWAYS": w.chance(0.5),
        "MAY_RAISE": w.hazard,
        # Of several possible errors any may be raised, so only a lone one has a known message.
        "SAME_MESSAGE": not w.raises_in_loop and w.hazard in ("AssertionError", "RuntimeError"),
    }
    calls = write_calls(w, signature)
    settings["VARIANT"] = w.pick([None, None, *VARIANTS])
    return Program(seed, signature, w.definitions, paragraphs, results, calls, settings)


def _results(w, given):
    """Most new variables, so that little is dead, and some arguments and views of them."""
    results, families = [], set()
    for variable in reversed(w.variables):
        odds = 0.9 if variable not in given else 0.25 if variable.assignable else 0
        if variable.role == "list" or not w.chance(odds):
            continue
        # Two views of one new array would show its memory order, which is not promised.
        if variable.shape is not None and variable.family & families:
            results.append(Result(f"{variable.name}.copy()"))
            continue
        families |= variable.family
        text = variable.name
        if variable.shape and variable.role != "stretched" and w.chance(0.25):
            view = subscripts.view(w, variable, subscripts.part_of(w, variable))
            text = view.text if view else text
        results.append(Result(text))
    unchanged = [a for a in given if a.shape and a.role == "tame" and not a.family & families]
    if unchanged and w.chance(0.1):
        results.append(Result(w.pick(unchanged).name + w.pick([".reshape(-1)", ".ravel()", ".T"])))
    if w.chance(0.3):
        results.append(Result(statements.own(value(w, w.category(), w.pick([(), w.shape()])))))
    return results[::-1]
