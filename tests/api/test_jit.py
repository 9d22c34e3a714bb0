"""A `jit` function behaves like the function that it wraps."""

import copy
import gc
import importlib.metadata
import inspect
import pickle
import re
import sys
import traceback
import weakref

import pytest

import offloom as ol
from offloom.api import compiling
from offloom.support import boundary as b
from tests.runtime.kernels import INT, SPAN, returning

ECHO = "out[0] = in[0];"


@ol.jit
def importable(x, y=1):
    """Adds."""
    return x + y


def plain(x):
    return x


def parameters(count):
    return returning(b.Tuple(tuple(b.Reached(n + 1) for n in range(count))))


def mixed(a, /, b, c=3, *, d, e=5):
    return a, b, c, d, e


CALLS = [
    ((1, 2), {"d": 4}),
    ((1, 2, 9), {"e": 7, "d": 4}),
    ((1,), {"d": 4, "b": 8}),
    ((1, 2), {}),
    ((1, 2, 3, 4, 5), {}),
    ((), {"a": 1, "b": 2, "d": 4}),
    ((1, 2), {"b": 2, "d": 4}),
    ((1, 2), {"d": 4, "self": 0}),
]


def test_arguments_are_bound_as_python_binds_them(compiler):
    function = compiler.jit(mixed, "", parameters(5))
    for args, kwargs in [CALLS[-1], *CALLS]:
        try:
            expected = mixed(*args, **kwargs)
        except TypeError as error:
            with pytest.raises(TypeError, match=f"^{re.escape(str(error))}$"):
                function(*args, **kwargs)
        else:
            assert function(*args, **kwargs) == expected


def test_replaced_defaults_are_seen(compiler):
    function = compiler.jit(lambda a=1, *, b=2: 0, "", parameters(2))
    assert function() == (1, 2)
    function.py_func.__defaults__ = (3,)
    function.py_func.__kwdefaults__["b"] = 4
    assert function() == (3, 4)


def test_variadic_functions_work(compiler):
    function = compiler.jit(lambda a, *rest, b=0, **named: 0, "", parameters(4))
    assert function(1, 2, x=3) == (1, 0, (2,), {"x": 3})
    assert function(4, 5, b=6) == (4, 6, (5,), {})
    assert len(compiler.requests) == 1


def test_a_warm_call_runs_no_python(compiler):
    function = compiler.jit(mixed, "", parameters(5))
    function(1, 2, d=4)
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    function(1, d=4, b=2)
    sys.setprofile(None)
    assert "call" not in events


def test_methods_receive_their_instance(compiler):
    class Model:
        method = compiler.jit(lambda self, x: 0, "", parameters(2))
        static = ol.jit(staticmethod(compiler.jit(lambda x: 0, "", parameters(1))))

    model = Model()
    assert model.method(1) == Model.method(model, 1) == Model.method(self=model, x=1) == (model, 1)
    assert ol.jit(model.method)(2) == (model, 2)
    assert model.static(3) == (3,)


def test_it_carries_the_functions_description():
    assert (importable.__name__, importable.__doc__) == ("importable", "Adds.")
    assert str(inspect.signature(importable)) == "(x, y=1)"
    assert importable.py_func(1) == 2
    assert ol.jit(exact=True)(importable).py_func is importable.py_func


def test_it_pickles_by_name_or_as_its_function(compiler):
    assert pickle.loads(pickle.dumps(importable)) is copy.deepcopy(importable) is importable
    function = compiler.jit(plain, ECHO, returning(INT), exact=True)
    assert function(1) == pickle.loads(pickle.dumps(function))(1) == 1
    assert len(compiler.requests) == 1


def test_a_function_that_was_called_can_be_collected(compiler):
    function = compiler.jit(lambda x: 0, ECHO, returning(INT))
    function(1)
    references = [weakref.ref(function), weakref.ref(function._dispatcher)]
    del function
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_disabling_runs_the_function_undecorated(compiler, monkeypatch):
    monkeypatch.setenv("OFFLOOM_DISABLE", "1")
    assert ol.jit(lambda x: {x})(1) == {1}
    assert compiler.requests == []


def test_a_refusal_shows_no_frame_of_the_compiler(compiler, monkeypatch):
    def refuse(*_):
        raise ol.CompileError("no", SPAN)

    monkeypatch.setattr(compiling, "compile_version", refuse)
    with pytest.raises(ol.CompileError) as caught:
        ol.jit(plain)(1)
    assert [entry.name for entry in traceback.extract_tb(caught.tb)][1:] == ["__call__", "call"]


@pytest.mark.parametrize("thing", ["cpu", len, int])
def test_only_functions_can_be_decorated(thing):
    with pytest.raises(TypeError, match="def or lambda"):
        ol.jit(thing)


def test_the_small_names():
    assert ol.prange(9, 2, -3) == range(9, 2, -3)
    assert ol.__version__ == importlib.metadata.version("offloom")
