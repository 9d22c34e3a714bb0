"""The tables of docs/supported.md say what the compiler supports, and no more."""

import importlib
import inspect
import re
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import offloom as ol
from offloom.driver.cc.survey import Survey
from offloom.frontend.c import directives
from offloom.frontend.c.commands import Command
from offloom.frontend.c.program import Program
from offloom.frontend.c.regions import constructs, usage
from offloom.frontend.c.regions.interface import Surroundings
from offloom.frontend.c.regions.values import Unsupported
from offloom.frontend.python import kernels, translate  # noqa: F401 (it fills HANDLERS)
from offloom.frontend.python.handlers import HANDLERS
from offloom.library import catalog, delegated, intrinsics, methods
from tests.mapping.commands import offloom

PAGE = (Path(__file__).parents[2] / "docs/supported.md").read_text()


def table(heading, number=0):
    """The code in each row's last cell, by the row's first cell."""
    section = re.split(r"\n#+ ", PAGE.split(f"# {heading}\n")[1])[0]
    rows = re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)[number].splitlines()[2:]
    cells = (row.strip("| ").split(" | ") for row in rows)
    return {own[0]: re.findall(r"`(.*?)`", own[-1]) for own in cells}


def names(heading):
    return {row: set(" ".join(spans).split()) for row, spans in table(heading).items()}


def listed(heading, number=0):
    return [(row, span) for row, spans in table(heading, number).items() for span in spans]


# --- Python ---


def has_translation(function):
    is_kernel = isinstance(function, np.ufunc) and function.__name__ in kernels.SUPPORTED
    return bool(is_kernel or id(function) in HANDLERS or catalog.implementation_of(function))


def mentions_numpy(function, seen=()):
    """Whether a library function, or one that it names, may have NumPy compute the result."""
    if function in (intrinsics.by_numpy, intrinsics.delegate):
        return True
    if function in seen or not inspect.isfunction(function) or not catalog.owns(function):
        return False
    named = filter(callable, map(function.__globals__.get, function.__code__.co_names))
    return any(mentions_numpy(other, (*seen, function)) for other in named)


def in_numpy(heading):
    own = set().union(*names(heading).values())
    return {reduce(getattr, name.split("."), np) for name in own}


def numpy_functions():
    public = (getattr(home, name) for home in (np, np.linalg, np.fft) for name in home.__all__)
    return {np.lib.stride_tricks.sliding_window_view, *filter(callable, public)}


def is_called_back(function):
    square = np.eye(2)

    def one(a):
        return function(a)

    def two(a, b):
        return function(a, b)

    second = {np.linalg.solve: square, np.linalg.matrix_power: 2}
    if function in second:
        report = ol.jit(two).explain(square, second[function])
    else:
        report = ol.jit(one).explain(
            (square, square) if function is np.linalg.multi_dot else square
        )
    return any(remark["kind"] == "library" for remark in report.to_dict()["remarks"])


recent_numpy = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="the page names functions of NumPy 2.1"
)


@recent_numpy
def test_numpys_functions_are_listed_just_if_they_are_supported():
    supported = {f for f in numpy_functions() if has_translation(f) or id(f) in delegated.FUNCTIONS}
    compiled, by_numpy = in_numpy("Compiled"), in_numpy("Computed by NumPy")
    other_ufuncs = {f for f in by_numpy - supported if isinstance(f, np.ufunc) and f.nout == 1}
    assert compiled | (by_numpy - other_ufuncs) == supported
    assert not compiled & by_numpy
    assert set(filter(has_translation, compiled)) == compiled


@recent_numpy
def test_what_is_listed_as_numpys_own_is_called_back():
    in_library = set(filter(has_translation, in_numpy("Computed by NumPy")))
    assert set(filter(is_called_back, in_library)) == in_library
    assert not is_called_back(np.tril)


def test_a_compiled_function_that_may_call_numpy_is_marked():
    assert in_numpy("Compiled, but for some calls") == {
        f
        for f in in_numpy("Compiled")
        if id(f) in delegated.FUNCTIONS or mentions_numpy(catalog.implementation_of(f))
    }


def test_the_methods_are_those_of_the_library():
    assert names("Methods") == {
        own: set(getattr(methods, f"OF_{own.upper()}"))
        for own in ("arrays", "ufuncs", "numbers", "lists")
    }


@pytest.mark.parametrize("module", ["builtins", "math", "cmath", "operator", "itertools"])
def test_pythons_functions_are_listed_just_if_they_are_supported(module):
    members = vars(importlib.import_module(module)).items()
    supported = {name for name, f in members if name[0] != "_" and has_translation(f)}
    assert names("Python's library")[module] == supported


def test_scipys_functions_are_those_of_the_library():
    pytest.importorskip("scipy", "1.15")
    importlib.import_module("scipy.special")
    special = catalog.special()
    assert list(names("SciPy").values()) == [set(special.FORMULAS), set(special.FUNCTIONS)]


# --- offloom cc ---

LOOP = "for (int i = 0; i < 8; i++) a[i] = i;"
_USES = {
    "distribute": f"teams\n#pragma omp distribute\n{LOOP}",
    "sections": "sections\n{ a[0] = 1; }",
    "parallel sections": "parallel sections\n{ a[0] = 1; }",
    "section": "sections\n{\n#pragma omp section\na[0] = 1;\n}",
    "atomic": "atomic\nx += 1;",
    "allocate": "allocate(x)",
}


def where_it_runs(directive, folder):
    text = f"#pragma omp {_USES.get(directive) or directive + chr(10) + LOOP}\n"
    if not re.match("target|teams|distribute", directive):
        text = f"#pragma omp parallel\n{{\n{text}}}\n"
    (path := folder / "use.c").write_text(f"double a[8], x;\nint main(void) {{\n{text}}}\n")
    survey = Survey(Program([Command(str(path), path.name, ())]))
    (region,) = survey.regions
    try:
        survey.check(region)
        constructs.translate(region, Surroundings(survey.threadprivate, survey.mapped_scalars))
    except Unsupported as refusal:
        return "host" if refusal.reason.startswith(f"`{directive}`") else refusal.reason
    return "device"


def test_directives_run_where_the_page_says(tmp_path):
    said = {directive: row.partition(",")[0] for row, directive in listed("Directives")}
    found = {directive: where_it_runs(directive, tmp_path) for directive in said}
    usage.nodes_of.cache_clear()  # It would keep libclang's objects past the library's own end.
    assert found == said


def test_clauses_run_where_the_page_says():
    said = {clause: row.startswith("device") for row, clause in listed("Clauses")}
    parsed = {
        clause: directives.parse_directive(f"for nowait {clause}").clauses[1] for clause in said
    }
    assert {clause: constructs._is_translated(own) for clause, own in parsed.items()} == said


def test_the_page_has_just_the_directives_and_clauses_that_the_parser_knows():
    named = listed("Directives") + listed("Directives", 1)
    assert {word for _, name in named for word in name.split()} == directives._NAME_WORDS
    clauses = listed("Clauses") + listed("Clauses", 1)
    assert {clause.partition("(")[0] for _, clause in clauses} == directives._CLAUSES - {""}


# --- offloom map and check ---

_WASTEFUL = """
struct pair {{ double *p; }};
#include <omp.h>
static double a[8];
{top}
#define MACRO(x) x[0:8]
int main(int n, char **argv) {{
  for (int t = 0; t < 9; t++) {{
    {before}
    #pragma omp target teams distribute parallel for {clauses}
    for (int i = 0; i < 8; i++) a[i] += i;
    {after}
  }}
  return a[0] + a[7];
}}
"""
_ENTER, _EXIT = (
    "#pragma omp target enter data map(to: a)",
    "#pragma omp target exit data map(from: a)",
)


def _updated(clauses):
    return {"before": f"{_ENTER}\n#pragma omp target update {clauses}", "after": _EXIT}


_FEATURES = {
    "map": {},
    "always": {"clauses": "map(always, tofrom: a)"},
    "target data": {"before": "#pragma omp target data map(tofrom: a)"},
    "target enter data": {"before": _ENTER, "after": _EXIT},
    "target update": _updated("to(a)"),
    "declare target": {"top": "#pragma omp declare target(a)", "clauses": "map(always, tofrom: a)"},
    "if": {"clauses": "map(tofrom: a) if(n > 1)"},
    "device": {"clauses": "map(tofrom: a) device(1)"},
    "nowait": {"clauses": "map(tofrom: a) nowait", "after": "#pragma omp taskwait"},
    "use_device_ptr": {
        "before": "double *p = a;\n#pragma omp target data map(a) use_device_ptr(p)"
    },
    "use_device_addr": {"before": "#pragma omp target data map(a) use_device_addr(a)"},
    "omp_target_is_present": {"before": "n += omp_target_is_present(a, 0);"},
    "present": {"before": _ENTER, "clauses": "map(present, tofrom: a)", "after": _EXIT},
    "close": {"clauses": "map(close, tofrom: a)"},
    "declare mapper": {
        "top": "#pragma omp declare mapper(struct pair s) map(s, s.p[0:8])",
        "before": "struct pair s = {a};\n#pragma omp target map(s)\ns.p[0] = 1;",
    },
    "target update nowait": _updated("to(a) nowait\n#pragma omp taskwait"),
    "target update depend": _updated("to(a) depend(in: a)"),
    "to(a[0:n:2])": _updated("to(a[0:4:2])"),
    "map(MACRO(a))": {"clauses": "map(MACRO(a))"},
    "requires unified_shared_memory": {"top": "#pragma omp requires unified_shared_memory"},
    "iterator": _updated("to(iterator(k = 0:8): a[k])"),
    "metadirective": {"before": "#pragma omp metadirective default(target)\na[0] = 1;"},
}


def what_map_does(feature, folder):
    parts = {"top": "", "before": "", "clauses": "map(tofrom: a)", "after": ""} | _FEATURES[feature]
    (path := folder / "use.c").write_text(_WASTEFUL.format(**parts))
    result = offloom("map", path)
    if result.exit_code:
        assert feature in result.stderr.partition("\n")[0]
        assert offloom("check", path).exit_code == result.exit_code
        return "refuses the program"
    if result.stdout:
        return "rewrites it"
    assert result.stderr, feature
    return "has nothing to do" if "nothing needs" in result.stderr else "keeps it, with a note"


def test_map_treats_each_feature_as_the_page_says(tmp_path):
    said = {feature: row for row, feature in listed("OpenMP in `offloom map` and `offloom check`")}
    assert {feature: what_map_does(feature, tmp_path) for feature in _FEATURES} == said
