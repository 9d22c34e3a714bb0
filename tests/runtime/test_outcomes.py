"""What compiled code returns, raises and asks of Python."""

import gc
import pickle
import resource
import traceback
import weakref

import numpy as np
import pytest

from offloom.support import boundary as b
from tests.runtime.kernels import FLOAT, INT, SPAN, VECTOR, returning

FRESH = (
    "vector(context, out, in[0].i); for (int n = 0; n < in[0].i; n++) ((double *)out[1].p)[n] = n;"
)
SAME = "for (int n = 0; n < 4; n++) out[n] = in[n];"
VECTOR_KIND = b.ArrayKind("float64", (0,), "dense", True)


def failing(action, *arguments, cls=ValueError):
    return b.Outcome(action, b.Apply(b.Constant(cls), arguments), SPAN)


def calling(function, *arguments, results=()):
    return b.Outcome("call", b.Apply(function, arguments), SPAN, results)


@pytest.mark.parametrize("length", [0, 5, 10**6])
def test_a_fresh_array_is_an_ordinary_array(compiler, length):
    array = compiler.jit(lambda n: 0, FRESH, returning(VECTOR))(length)
    assert array.base is None
    assert array.flags.owndata
    assert array.flags.writeable
    assert array.ctypes.data % 64 == 0
    assert np.array_equal(pickle.loads(pickle.dumps(array)), np.arange(length))
    array.resize(length + 3, refcheck=False)
    assert np.array_equal(array, [*range(length), 0, 0, 0])


def test_views_of_one_fresh_buffer_share_it(compiler):
    body = FRESH + "for (int n = 0; n < 12; n++) out[n + 4] = out[n % 4]; out[2].i = out[6].i = 2;"
    template = b.Tuple((VECTOR, VECTOR, VECTOR, VECTOR._replace(writeable=False)))
    head, again, whole, frozen = compiler.jit(lambda n: 0, body, returning(template))(4)
    assert head is again
    assert head.base is whole
    assert not frozen.flags.writeable
    head[1] = 7
    del whole
    assert frozen.tolist() == [0, 7, 2, 3]


def test_an_argument_comes_back_as_itself_and_a_view_has_it_as_base(compiler):
    body = SAME + "out[2].i -= in[4].i;"
    shorten = compiler.jit(lambda a, n: 0, body, returning(VECTOR))
    array = np.arange(4.0)
    assert shorten(array, 0) is array
    assert shorten(array, 1).base is array


def test_a_complex_array_is_built_from_its_real_view(compiler):
    body = "for (int n = 0; n < 6; n++) out[n] = in[n]; out[2].i = 2; out[4].i = 4;"
    every_other = compiler.jit(lambda a: 0, body, returning(b.Array("complex64", 1)))
    assert every_other(np.array([1j, 2, 3 + 3j], np.complex64)).tolist() == [1j, 3 + 3j]


def test_memory_without_a_buffer_is_copied(compiler):
    body = "static const double x[] = {1, 2}; out[0].p = 0; out[1].p = (void *)x; "
    array = compiler.jit(lambda: 0, body + "out[2].i = 2; out[3].i = 1;", returning(VECTOR))()
    array += 1
    assert array.tolist() == [2, 3]


def test_templates_consume_values_from_left_to_right(compiler):
    choice = b.Choice((b.Tuple((INT, INT)), b.Constant(None), FLOAT))
    template = b.Apply(b.Constant(dict), (choice, INT), ("chosen", "last"))
    body = "out[0] = in[0]; out[1].i = 1; out[2].i = 2; out[3].f = 0.5; out[4].i = 9;"
    choose = compiler.jit(lambda n: 0, body, returning(template))
    assert [choose(n) for n in range(3)] == [{"chosen": x, "last": 9} for x in ((1, 2), None, 0.5)]


def test_a_failure_names_the_line_in_its_message_and_traceback(compiler):
    function = compiler.jit(lambda: 0, "", failing("fail", b.Constant("too far"), cls=IndexError))
    for _ in range(2):
        with pytest.raises(IndexError, match=r"^too far \(model.py:14\)$") as caught:
            function()
        last = traceback.extract_tb(caught.tb)[-1]
        assert (last.filename, last.lineno, last.name) == ("model.py", 14, "step")
        assert (last.colno, last.end_colno) == (11, 15)


def test_the_users_exception_keeps_its_arguments(compiler):
    function = compiler.jit(lambda x: 0, "out[0] = in[0];", failing("raise", b.Constant("no"), INT))
    with pytest.raises(ValueError, match="no") as caught:
        function(3)
    assert caught.value.args == ("no", 3)
    assert caught.value.__notes__ == ["raised at model.py:14"]


@pytest.mark.parametrize(("raised", "expected"), [(KeyError, KeyError), (3, TypeError)])
def test_what_is_raised_is_treated_as_python_treats_it(compiler, raised, expected):
    with pytest.raises(expected):
        compiler.jit(lambda: 0, "", b.Outcome("raise", b.Constant(raised), SPAN))()


def test_a_call_passes_results_back(compiler):
    def library(array):
        return array[::-1], np.float32(1.5), np.uint64(2**64 - 1)

    results = (VECTOR_KIND, b.NumberKind("float32", False), b.NumberKind("uint64", False))
    body = FRESH + "void *sent = out[0].p; if (SERVE(call, 1)) return OL_STOPPED; "
    function = compiler.jit(
        lambda n, library: 0,
        body + "SERVE(release, sent);",
        returning(b.Tuple((VECTOR, FLOAT, INT))),
        calling(b.Reached(2), VECTOR, results=results),
    )
    array, real, bits = function(3, library)
    assert (array.tolist(), array.strides, real, bits) == ([2, 1, 0], (8,), 1.5, -1)


def test_a_result_of_another_dtype_is_an_error(compiler):
    outcome = calling(b.Constant(np.arange), b.Constant(3), results=(VECTOR_KIND,))
    function = compiler.jit(lambda: 0, "SERVE(call, 0); return OL_STOPPED;", outcome)
    with pytest.raises(TypeError, match="expected a 1-D array of float64"):
        function()


def test_an_error_in_a_call_names_the_line_and_frees_what_was_held(compiler):
    seen = []

    def library(array):
        seen.append(weakref.ref(array))
        raise ArithmeticError

    body = FRESH + "return SERVE(call, 0) ? OL_STOPPED : OL_DECLINED;"
    function = compiler.jit(lambda n, f: 0, body, calling(b.Reached(2), VECTOR))
    with pytest.raises(ArithmeticError) as caught:
        function(3, library)
    assert [entry.name for entry in traceback.extract_tb(caught.tb)][-2:] == ["step", "library"]
    del caught
    gc.collect()
    assert seen[0]() is None


def test_a_call_may_enter_the_same_function_again(compiler):
    body = "out[0].i = 0; if (in[0].i) { out[0].i = in[0].i - 1; SERVE(call, 1); out[0].i += 2; }"
    again = calling(b.Reached(2), INT, b.Reached(2), results=(INT.kind,))
    double = compiler.jit(lambda n, f: 0, body, returning(INT), again)
    assert double(5, lambda n, f: double(n, f)) == 10


def test_too_large_a_request_gives_null(compiler):
    body = "out[0].i = !SERVE(allocate, in[0].i, 0) && !SERVE(allocate, in[0].i, 1);"
    refused = compiler.jit(lambda n: 0, body, returning(INT))
    assert refused(2**63 - 1) == refused(2**60) == refused(-1) == 1


def test_a_large_block_is_reused_and_zeroed_again(compiler):
    body = """
        ol_buffer *first = SERVE(allocate, 1 << 20, 0);
        char *data = first->data;
        data[99] = 1;
        SERVE(retain, first); SERVE(release, first);
        out[0].i = SERVE(allocate, 1 << 20, 0)->data != data;
        SERVE(release, first);
        out[1].i = SERVE(allocate, 1 << 20, 1)->data == data;
        out[2].i = data[99];"""
    assert compiler.jit(lambda: 0, body, returning(b.Tuple((INT,) * 3)))() == (1, 1, 0)


@pytest.mark.parametrize("ending", ["return 0;", "return 1;", "return SERVE(launch, task, in, 2);"])
def test_memory_is_freed_however_a_function_ends(compiler, ending):
    fill = "vector(context, out, 1 << 20); __builtin_memset(out[1].p, 1, 8 << 20);"
    function = compiler.jit(
        lambda: 0,
        fill + ending,
        returning(VECTOR),
        failing("raise", VECTOR),
        task=fill + "return 1;",
    )

    def peak_after(calls):
        for _ in range(calls):
            try:
                function()
            except ValueError as error:
                assert error.args[0].view(np.uint8)[-1] == 1
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    assert -peak_after(3) + peak_after(100) < 100_000
