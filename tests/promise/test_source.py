"""The code that is compiled is the function's own, wherever Python keeps its source."""

import functools
import importlib.util
import linecache

import pytest

import offloom as ol
from tests.language.samples import whole


def load(path):
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


@pytest.fixture
def run_cell(monkeypatch):
    """Runs text as IPython does: its source is only in `linecache`."""
    namespace = {"__name__": "__main__"}

    def run(number, text):
        name = f"<ipython-input-{number}-0123456789ab>"
        entry = (len(text), None, text.splitlines(keepends=True), name)
        monkeypatch.setitem(linecache.cache, name, entry)
        exec(compile(text, name, "exec"), namespace)
        return namespace

    return run


def test_notebook_cells_may_redefine_functions_and_helpers(agrees, run_cell):
    run_cell(1, "import numpy as np\ndef step(x):\n    return x + 1\n")
    notebook = run_cell(2, "def model(a):\n    return np.abs(step(a))\n")
    agrees(notebook["model"], whole(4))
    run_cell(3, "def step(x):\n    return x - 1\n")
    agrees(notebook["model"], whole(4))
    run_cell(4, "def model(a):\n    return step(a)[10]")
    error = agrees(notebook["model"], whole(4), raises=IndexError)
    assert "<ipython-input-4-0123456789ab>:2" in str(error)


def test_a_cell_that_imports_and_defines_is_compiled_a_statement_at_a_time(agrees, monkeypatch):
    name, lines = "<cell>", ["import math\n", "def root(x):\n", "    return math.sqrt(x)\n"]
    monkeypatch.setitem(linecache.cache, name, (0, None, lines, name))
    notebook = {}
    exec(compile(lines[0], name, "exec"), notebook)
    exec(compile("\n" + "".join(lines[1:]), name, "exec"), notebook)
    agrees(notebook["root"], 2.0)


def test_lambdas_on_one_line_are_told_apart(agrees):
    for function in (lambda x: x + 1, lambda x: x + 1.0, lambda x: x * 3):
        agrees(function, 5)


def test_functions_of_one_name_are_told_apart(agrees):
    for first in (True, False):
        if first:

            def variant(x):
                return x + 1
        else:

            def variant(x):
                return x + 2

        agrees(variant, 5)


def test_a_decorators_wrapper_is_not_mistaken_for_what_it_wraps(agrees):
    def doubled(function):
        @functools.wraps(function)
        def wrapper(x):
            return 2 * function(x)

        return wrapper

    @doubled
    def successor(x):
        return x + 1

    agrees(successor, 5)
    agrees(lambda x: successor(x), 5)


def test_a_function_with_an_assert_that_pytest_has_rewritten_compiles(agrees):
    def checked(x):
        assert x > 0
        return x + 1

    agrees(checked, 1)
    with pytest.raises(AssertionError):
        agrees.compiled(checked)(0)


def test_names_that_mean_something_in_c_or_are_not_ascii_work(agrees, tmp_path):
    path = tmp_path / "modèle 1.py"
    path.write_text(
        "def main(double, int, θ):\n"
        '\t"""A docstring with */ and a backslash \\\\"""\n'
        "\tfor static in range(int):\n"
        "\t\tdouble[static] = θ * static  # */ ??/ \\\n"
        "\tNULL = exp = errno = θ; return NULL + exp + errno\n",
        encoding="utf-8",
    )
    agrees(load(path).main, whole(3), 3, 0.5)


def test_a_function_made_by_exec_is_refused(agrees):
    namespace = {}
    exec("def hidden(x):\n    return x + 1", namespace)
    hidden = namespace["hidden"]
    for function in (hidden, lambda x: hidden(x)):
        with pytest.raises(ol.CompileError, match="source"):
            agrees.compiled(function)(1)


@pytest.mark.parametrize(
    "edited",
    [
        "def f(x):\n    return x - 1\n",
        "def f(x):\n    return x + 2\n",
        "def f(x):\n    return x + 1.0\n",
        "def g(x):\n    return 0\n",
        "def f(x:\n",
        "",
    ],
    ids=["operator", "constant", "type of constant", "name", "syntax error", "emptied"],
)
def test_a_file_that_changed_after_import_is_refused(agrees, tmp_path, edited):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return x + 1\n")
    function = load(path).f
    path.write_text(edited)
    with pytest.raises(ol.CompileError, match=r"changed|source"):
        agrees.compiled(function)(1)


def test_a_module_that_is_edited_and_loaded_again_runs_its_new_code(agrees, tmp_path):
    path = tmp_path / "reloaded.py"
    for result in ("x + 1", "x * 100"):
        path.write_text(f"def f(x):\n    return {result}\n")
        agrees(load(path).f, 2)
