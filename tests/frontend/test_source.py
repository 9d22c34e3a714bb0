"""`definition_of` gives a function's own code, or says why it cannot."""

import ast
import doctest
import functools
import importlib.util
import linecache
import os
import subprocess
import sys
import textwrap
import zipfile
import zipimport
from pathlib import Path

import pytest

from offloom.frontend.python import source
from offloom.frontend.python.source import definition_of
from offloom.support.diagnostics import CompileError


def last_line(function):
    node = definition_of(function).node
    return ast.unparse(node.body if isinstance(node, ast.Lambda) else node.body[-1])


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text):
        path = tmp_path / "a folder" / "model.py"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        spec = importlib.util.spec_from_file_location("model", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


def python(*arguments, stdin=None):
    done = subprocess.run([sys.executable, *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_lambdas_on_one_line_are_told_apart():
    functions = [lambda x: x + 1, lambda x: x + 1.0, lambda: 0.0, lambda: -0.0, lambda x: x + 1]
    assert [last_line(f) for f in functions] == ["x + 1", "x + 1.0", "0.0", "-0.0", "x + 1"]
    assert definition_of(functions[0]).node is not definition_of(functions[4]).node


def test_nested_lambdas_and_lambdas_as_defaults():
    outer = lambda x, g=lambda z: -z: lambda y: x * y  # noqa: E731
    assert last_line(outer) == "lambda y: x * y"
    assert last_line(outer(2)) == "x * y"
    assert last_line(outer.__defaults__[0]) == "-z"


def test_a_wrapper_is_not_mistaken_for_what_it_wraps():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(x):
            return 2 * function(x)

        return wrapper

    @doubled
    def inner(x):
        return x + 1

    assert last_line(inner) == "return 2 * function(x)"
    assert last_line(inner.__wrapped__) == "return x + 1"


def test_private_names_in_methods_are_mangled():
    class _Grid:
        def step(self, __dt):
            return self.__size * __dt + len(self.__dict__)

    assert last_line(_Grid.step) == "return self._Grid__size * _Grid__dt + len(self.__dict__)"


def test_asserts_that_pytest_has_rewritten():
    def checked(x):
        assert x > 0 and abs(x) < 9, f"bad {x}"

    assert last_line(checked) == "assert x > 0 and abs(x) < 9, f'bad {x}'"


def test_a_changed_assert_in_a_test_module_is_noticed(tmp_path):
    path = tmp_path / "test_edited.py"
    path.write_text(
        textwrap.dedent("""
        import pathlib, pytest
        from offloom.frontend.python.source import CompileError, definition_of
        def checked(x):
            assert x > 0
        def test_it():
            definition_of(checked)
            path = pathlib.Path(__file__)
            path.write_text(path.read_text().replace("x > 0", "x > 1"))
            with pytest.raises(CompileError, match="changed"):
                definition_of(checked)
        """)
    )
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", str(path))


@pytest.mark.parametrize(
    "text",
    [
        b"def f(x):\r\n    s = '''a\r\nb'''\r\n    return x + 1\r\n",
        b"def f(x):\r    return x + 1\r",
        b"\xef\xbb\xbfdef f(x):\n    return x + 1",
        b"def f(x):\n\tif x:\n\t\tpass\n\treturn x + 1\n",
        b"# coding: latin-1\ndef f(x):\n    \xe9 = '\xe9'; return x + 1\n",
        "\x0c\n# \x0c \u2028\ndef f(x):\n    θ = '🙂'; return x + 1\n".encode(),
        b"from __future__ import annotations\ndef f(x):\n    def g(y: A): 0\n    return x + 1\n",
        b"def f(x):\n    y = 1e999 - 1e999, x in {1, 2, 'a'}\n    return x + 1\n",
        b"def f(x):\n    return 0\n@(\n  lambda g: g\n)\ndef f(x):\n    return x + 1\n",
    ],
)
def test_spans_count_characters_however_the_file_is_written(load, text):
    module = load(text)
    definition = definition_of(module.f)
    span = definition.span(definition.node.body[-1].value)
    assert (span.excerpt, span.function, span.file) == ("x + 1", "f", module.__file__)


def test_a_span_ends_with_its_first_line(load):
    definition = definition_of(load("def f(é):\n    return (é +\n 1)\n").f)
    assert definition.span(definition.node.body[0].value).excerpt == "é +"
    assert definition.span(definition.node.args).excerpt == "def f(é):"


@pytest.mark.filterwarnings("ignore")
def test_the_files_warnings_are_not_repeated(load, recwarn):
    module = load("def f(x):\n    return x is 1\n")
    recwarn.clear()
    definition_of(module.f)
    assert not recwarn


@pytest.mark.parametrize(
    "edited", ["def f(x):\n    return x + 2\n", "def f(x):\n    return x + 1.\n", "def f(x:\n", "#"]
)
def test_a_changed_file_is_refused(load, edited):
    module = load("def f(x):\n    return x + 1\n")
    Path(module.__file__).write_text(edited)
    with pytest.raises(CompileError, match="changed since it was imported"):
        definition_of(module.f)


def test_an_edit_below_the_function_does_no_harm(load):
    module = load("def f(x):\n    return x + 1\n")
    Path(module.__file__).write_text("def f(x):\n    return x + 1\ny = 2\n")
    assert last_line(module.f) == "return x + 1"


def test_a_reloaded_module_is_read_again_despite_linecache(load):
    old = load("def f(x):\n    return x + 1\n")
    linecache.getlines(old.__file__)
    assert last_line(old.f) == "return x + 1"
    new = load("def f(x):\n    return x + 2\n")
    assert (last_line(old.f), last_line(new.f)) == ("return x + 1", "return x + 2")


def test_a_deleted_file_is_reported(load):
    module = load("def f(x):\n    return x\n")
    os.remove(module.__file__)
    with pytest.raises(CompileError, match="cannot be read"):
        definition_of(module.f)


def test_exec_keeps_no_source():
    scope = dict(globals())
    exec("def f(x):\n    return x\n", scope)
    with pytest.raises(CompileError, match="kept no source"):
        definition_of(scope["f"])


def test_coroutines_are_refused():
    async def waiting():
        pass

    with pytest.raises(CompileError, match="async"):
        definition_of(waiting)


def test_a_module_in_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("zipped.py", "def f(x):\n    return -x\n")
    spec = zipimport.zipimporter(str(tmp_path / "all.zip")).find_spec("zipped")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert last_line(module.f) == "return -x"


@pytest.mark.parametrize("name", ["<ipython-input-3-5f2a>", "/absent/ipykernel_7/123.py"])
def test_a_notebook_cell_compiled_statement_by_statement(monkeypatch, name):
    import __future__

    cell = "import math\ndef f(x: Later):\n    return math.sin(x)\nif 0: await f(1)\n"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    scope, flags = {}, __future__.annotations.compiler_flag
    for statement in ast.parse(cell).body[:2]:
        exec(compile(ast.Module([statement], []), name, "exec", flags), scope)
    assert last_line(scope["f"]) == "return math.sin(x)"


def test_doctest():
    text = ">>> def f(x):\n...     return x * 3\n>>> last_line(f)\n'return x * 3'\n"
    test = doctest.DocTestParser().get_doctest(text, {"last_line": last_line}, "t", None, 0)
    assert doctest.DocTestRunner(verbose=False).run(test) == (0, 2)


SCRIPT = """\
import ast
from offloom.frontend.python.source import CompileError, definition_of
def f(x):
    "Documented."
    assert x
    return x

try:
    print([type(s).__name__ for s in definition_of(f).node.body])
except CompileError as error:
    print(error)

"""


@pytest.mark.parametrize("flag", ["-O", "-OO"])
def test_optimised_python_has_no_asserts(tmp_path, flag):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert "'Pass', 'Return'" in python(flag, str(tmp_path / "script.py"))


def test_the_prompt_and_dash_c_keep_their_source_from_python_3_13():
    expected = "'Assert', 'Return'" if sys.version_info >= (3, 13) else "kept no source"
    assert expected in python("-c", SCRIPT)
    assert expected in python("-i", stdin=SCRIPT)


def test_a_file_is_parsed_and_compiled_once(load, monkeypatch):
    module = load("".join(f"def f{n}(x):\n    return x + {n}\n" for n in range(100)))
    calls = []
    parse, index = ast.parse, source._index
    monkeypatch.setattr(ast, "parse", lambda *a: calls.append("parse") or parse(*a))
    monkeypatch.setattr(source, "_index", lambda *a: calls.append("compile") or index(*a))
    for n in range(100):
        definition_of(getattr(module, f"f{n}"))
    assert calls == ["parse", "compile"]
