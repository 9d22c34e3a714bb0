"""Which version serves a call, and when another is compiled."""

import types

import numpy as np
import pytest

import offloom as ol
from offloom.api import dispatch
from offloom.support import boundary as b
from tests.runtime.kernels import INT, returning

NOTHING = returning(b.Constant(None))


def only_this_number(arguments, speculate):
    guard = f"if (in[0].i != {arguments[0]}) return OL_DECLINED;" if speculate else ""
    return guard + f"out[0].i = {int(speculate)};"


def test_three_speculative_versions_come_before_the_general_one(compiler):
    function = compiler.jit(lambda n: 0, only_this_number, returning(INT))
    assert [function(n) for n in (0, 1, 0, 2, 3, 4, 1)] == [1, 1, 1, 1, 0, 0, 1]
    assert compiler.requests == [True, True, True, False]


def test_versions_on_disk_count_and_the_general_one_hides_none(compiler):
    def function(n): ...

    for n in range(4):
        compiler.jit(function, only_this_number, returning(INT))(n)
    later = ol.jit(function)
    assert [later(n) for n in (9, 0, 1, 2)] == [0, 1, 1, 1]
    assert compiler.requests == [True, True, True, False]


def test_declining_its_own_sample_is_an_internal_error(compiler):
    with pytest.raises(RuntimeError, match="internal error"):
        compiler.jit(lambda: 0, "return OL_DECLINED;", NOTHING)()
    assert len(compiler.requests) == 1


def test_an_attribute_that_never_keeps_its_type_is_an_error(compiler):
    class Restless:
        reads = 0

        @property
        def value(self):
            self.reads += 1
            return str(self.reads)

    function = compiler.jit(lambda x: 0, "", NOTHING, routes=[("attribute", 1, "value")])
    with pytest.raises(RuntimeError, match="change each time"):
        function(Restless())


@pytest.mark.parametrize("overlapping_first", [False, True])
def test_overlapping_arguments_have_a_version_of_their_own(compiler, overlapping_first):
    function = compiler.jit(
        lambda a, b: 0,
        "",
        lambda arguments, _: returning(b.Constant(np.may_share_memory(*arguments))),
        disjoint=lambda arguments, _: () if np.may_share_memory(*arguments) else ((1, 2),),
    )
    x = np.zeros(8)
    pairs = [(x[:4], x[4:]), (x, x), (x[:5], x[4:]), (x[2:2], x), (x[4:], x[:4]), (x[3:], x[:4])]
    for pair in pairs[overlapping_first:]:
        assert function(*pair) == np.may_share_memory(*pair)
    assert len(compiler.requests) == 2


def test_a_version_that_was_dropped_comes_back_without_compiling(compiler, monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_LINKED_VERSIONS", 2)
    function = compiler.jit(lambda x: 0, "", lambda arguments, _: returning(b.Constant(*arguments)))
    assert [function(text) for text in "abcabc"] == list("abcabc")
    assert len(compiler.requests) == 3


def test_options_have_versions_of_their_own(compiler):
    def function(): ...

    for options in ({}, {"exact": True}, {"fma": True}, {"device": "cpu"}):
        compiler.jit(function, "", NOTHING, **options)()
    assert len(compiler.requests) == 3


def test_replaced_code_is_seen(compiler):
    function = compiler.jit(lambda x: 0, "out[0] = in[0];", returning(INT))
    assert function(x=1) == 1
    function.py_func.__code__ = (lambda y: 1).__code__
    assert function(y=2) == function(2) == 2
    assert len(compiler.requests) == 2


def test_functions_with_the_same_code_read_their_own_globals(compiler):
    code = (lambda: 0).__code__
    for value in (1, 2):
        function = types.FunctionType(code, {"N": value})
        routes = [("global", 0, "N")]
        assert compiler.jit(function, "out[0] = in[0];", returning(INT), routes=routes)() == value
    assert len(compiler.requests) == 1
