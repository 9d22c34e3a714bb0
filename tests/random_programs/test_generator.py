"""The generator writes valid programs that cover the language. No compiler is involved."""

import collections
import itertools
import re

import numpy as np
import pytest

from tests.random_programs.generator import generate
from tests.random_programs.judge import Difference, expectations, imported
from tests.random_programs.model import DTYPES
from tests.random_programs.reduction import reduce
from tests.random_programs.writer import HAZARDS

PROGRAMS = 1000
FEWEST = 3

CONSTRUCTS = {
    "range": r"for \w+ in range\(",
    "downward range": r"range\(.*, -[12]\):",
    "triangular nest": r"for i\d+ in range\((.*, )?i\d+",
    "loop over an array": r"for e\d+ in [aw]\d+:",
    "enumerate": r"enumerate\(",
    "zip": r"zip\(",
    "while": r"while ",
    "elif": r"elif ",
    "break": r"break$",
    "continue": r"continue$",
    "else of a loop": r"^( +)(for|while) .*\n(\1 .*\n)+\1else:",
    "early return": r"return 'early'",
    "tuple": r"pair\d+ = ",
    "swap of arrays": r"([at]\d+), ([at]\d+) = \2, \1",
    "swap of elements": r"(\w+\[.*\]), (\w+\[.*\]) = \2, \1",
    "rebinding": r"^ +a\d+ = ",
    "type change": r"(x\d+) = \(?\1 / 4",
    "type that depends on the run": r"general_type",
    "helper": r"^def helper",
    "closure": r"^ +def g\d+",
    "lambda": r"lambda ",
    "closure variable": r"(?s)def make\(captured.*captured",
    "global": r"(?s)GAIN =.*GAIN",
    "assert": r"assert not",
    "raise": r"raise \w+Error",
    "f-string in a message": r'Error\(f"',
    "print": r"print\(",
    "math": r"math\.\w+\(",
    "list comprehension": r"\[.* for j\d+ in",
    "generator": r"(sum|any|all)\([^\[].* for j\d+ in",
    "dataclass": r"config\.\w",
    "named tuple": r"point\.\w",
    "self": r"(?s)def program_\d+\(self.*self\.",
    "None": r"limit is",
    "string": r"mode (==|!=|in)",
    "tuple parameter": r"window\[",
    "function parameter": r"function\(",
    "list parameter": r"(?s)def program[^\n]*(items\d+).*\1",
    "default": r"scale=",
    "keyword": r"m=m",
    **{name: rf"np\.{name}\(" for name in ("zeros", "ones", "empty", "full", "arange", "eye")},
    **{name: rf"np\.{name}\(" for name in ("zeros_like", "where", "maximum", "exp", "cumsum")},
    **{name: rf"\.{name}\(" for name in ("sum", "prod", "min", "max", "mean", "argmax", "any")},
    **{name: rf"\.{name}\(" for name in ("dot", "reshape", "transpose", "astype", "copy")},
    **{symbol: f" {re.escape(symbol)} " for symbol in ("@", "//", "%", "**", "<<", ">>", "^")},
    "axis": r"axis=",
    "keepdims": r"keepdims=True",
    "T": r"\.T\b",
    "view": r"v\d+ = ",
    "new axis": r":, (None|np\.newaxis)\]",
    "stretched axis": r"(?s)def program[^\n]*\b(b\d+)\b.*\1",
    "stepped slice": r"::-?2",
    "shifted update": r"(a\d+)\[[12]:.*\] [-+]?= \1\[:-[12]",
    "recurrence": r"(a\d+)\[(i\d+)\] = \1\[\2 - 1\]",
    "scalar reduction": r"s\d+ \+= ",
    "array reduction": r"t\d+\[i\d+, i\d+\] \+= ",
    "histogram": r"\[k\d+\[i\d+\]\] \+= ",
    "negative index": r"\[-i\d+\]",
    "periodic index": r"\[\(i\d+ [-+] \d\) % n\]",
    "clamped index": r"\[max\(i\d+ - \d, 0\)\]",
    "bounds from an array": r"range\((u\d+)\[i\d+\], \1\[",
    "counter that falls": r"while k\d+ >= ",
    "mask": r"(u\d+)\[\1 [<>]",
    "array of indices": r"u\d+\[(k\d+\]|np\.arange)",
    "recursion": r"def divide\d+",
    "atomic": r"ol\.atomic\.",
    "explicit kernel": r"ol\.outer\(",
    "append": r"\.append\(",
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Raises if a program raises anything but its hazard."""
    folder, found = tmp_path_factory.mktemp("samples"), []
    for program in map(generate, range(PROGRAMS)):
        path = folder / f"{program.name}.py"
        path.write_text(program.source())
        with imported(path) as module:
            found.append((program, list(expectations(module))))
    return found


def arrays_of(arguments):
    return [argument for argument in arguments if isinstance(argument, np.ndarray)]


def test_a_seed_always_gives_the_same_program():
    assert generate(7).source() == generate(7).source() != generate(8).source()


def test_every_construct_occurs(samples):
    sources = [program.source() for program, _ in samples]
    counts = {
        name: sum(bool(re.search(pattern, source, re.MULTILINE)) for source in sources)
        for name, pattern in CONSTRUCTS.items()
    }
    assert {name: count for name, count in counts.items() if count < FEWEST} == {}


def test_every_dtype_is_passed_written_and_returned(samples):
    passed, written, returned = set(), set(), set()
    for arguments, run in (case for _, cases in samples for case in cases):
        for before, after in zip(arrays_of(arguments), arrays_of(run.arguments[0]), strict=True):
            passed.add(before.dtype)
            if before.tobytes() != after.tobytes():
                written.add(before.dtype)
        if isinstance(run.result, tuple):
            returned |= {array.dtype for array in arrays_of(run.result)}
    wanted = {np.dtype(name) for names in DTYPES.values() for name in names}
    assert passed == written == returned == wanted


def test_every_layout_overlap_and_special_value_occurs(samples):
    questions = {
        "Fortran": lambda a: a.flags.f_contiguous and not a.flags.c_contiguous,
        "stepped": lambda a: a.ndim and a.strides[-1] == 2 * a.itemsize,
        "reversed": lambda a: min(a.strides, default=0) < 0,
        "broadcast": lambda a: a.size > 1 and 0 in a.strides and not a.flags.writeable,
        "overlaps itself": lambda a: a.size > 1 and 0 in a.strides and a.flags.writeable,
        "empty": lambda a: a.size == 0,
        "long": lambda a: max(a.shape, default=0) > 64,
        "0-d": lambda a: a.ndim == 0,
        "3-d": lambda a: a.ndim == 3,
        "read-only": lambda a: not a.flags.writeable,
        "NaN": lambda a: np.isnan(a).any(),
        "infinity": lambda a: np.isinf(a).any(),
        "-0.0": lambda a: a.dtype.kind == "f" and np.signbit(a[a == 0]).any(),
        "least integer": lambda a: a.dtype.kind == "i" and (a == np.iinfo(a.dtype).min).any(),
    }
    counts = collections.Counter()
    for arguments, _ in (case for _, cases in samples for case in cases):
        arrays = arrays_of(arguments)
        counts.update(name for name, holds in questions.items() if any(map(holds, arrays)))
        for first, second in itertools.combinations(arrays, 2):
            if np.shares_memory(first, second):
                counts["the same" if first is second else "overlapping"] += 1
    assert [name for name in [*questions, "the same", "overlapping"] if counts[name] < FEWEST] == []


def test_most_calls_finish_but_every_hazard_strikes(samples):
    errors = [type(run.error).__name__ for _, cases in samples for _, run in cases]
    assert errors.count("NoneType") > 0.8 * len(errors)
    assert min(errors.count(hazard) for hazard in HAZARDS) >= FEWEST


def test_types_depend_on_the_run_only_where_that_is_declared(samples):
    for program, cases in samples:
        finals = [run.result for _, run in cases if isinstance(run.result, tuple) and not run.error]
        finals = [items for items in finals if not isinstance(items[0], str)]
        for result, *items in zip(program.results, *finals, strict=False):
            kinds = {(type(item), getattr(item, "dtype", None)) for item in items}
            assert len(kinds) <= 1 or result.tolerance == {"general_type": True}, program.seed


def test_a_failing_program_is_reduced_to_the_paragraph_at_fault():
    program = next(p for p in map(generate, itertools.count()) if len(p.paragraphs) > 3)
    culprit, difference = program.paragraphs[1], Difference("compiled", "wrong", "")

    def differs(candidate):
        return difference if culprit in candidate.paragraphs and candidate.calls else None

    small, _ = reduce(program, difference, differs)
    assert (small.paragraphs, small.results, len(small.calls)) == ([culprit], [], 1)
