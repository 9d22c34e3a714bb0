"""The support library tests and passes objects exactly as `support/kinds.py` defines."""

import collections
import math
import sys
import types
from contextlib import suppress

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import offloom as ol
from offloom.runtime import support_library, tables
from offloom.runtime.programs import Programs
from offloom.runtime.toolchain import find_toolchain
from offloom.support import boundary as b
from offloom.support.kinds import kind_of, passed_values
from tests.runtime.kernels import FLOAT, INT, returning, source, steps_for

ECHO = "out[0] = in[0];"
SCALE = 2.0


def random_view(rng, dtype):
    shape = rng.integers(1, 4, 3)
    if rng.random() < 0.3:
        strides = rng.integers(-4, 9, 3) * np.dtype(dtype).itemsize
        view = as_strided(np.zeros(200, dtype)[100:], shape, strides)
    else:
        cuts = [slice(None), slice(None), slice(None, None, 2), slice(None, None, -1), slice(1, 3)]
        view = np.zeros(shape, dtype)[tuple(cuts[n] for n in rng.integers(0, 5, 3))]
    view = view.transpose(rng.permutation(3))
    view.flags.writeable = rng.random() < 0.7
    return view


@pytest.mark.parametrize("dtype", ["int16", "complex64"])
def test_a_version_takes_exactly_the_arrays_of_its_kind(compiler, dtype):
    def function(a): ...

    rng = np.random.default_rng(0)
    views = [random_view(rng, dtype) for _ in range(1500)]
    count = 7 if dtype == "int16" else 9
    text = source(f"for (int n = 0; n < {count}; n++) out[n] = in[n + 1];")
    outcomes = (returning(b.Tuple((INT,) * count)),)
    manifest = b.Manifest(steps_for(function, views[:1]), outcomes, ())
    toolchain = find_toolchain()
    program, _ = Programs(function, (), b.Options(), toolchain).add(
        manifest._replace(steps=()), text, True
    )
    attempt = support_library.load(toolchain).attempt

    kinds = [kind_of(view) for view in views]
    assert {kind.layout for kind in kinds} == {"dense", "rows", "strided", "overlapping"}
    for kind, sample in dict(zip(kinds, views, strict=True)).items():
        linked = manifest._replace(steps=steps_for(function, [sample]))
        table = tables.link_version(program._replace(manifest=linked), [function, sample])
        for view, actual in zip(views, kinds, strict=True):
            result = attempt(table, function, view)
            if actual != kind:
                assert result is support_library.REFUSED
                continue
            [passed] = passed_values(view, kind)
            strides = [stride // passed.itemsize for stride in passed.strides]
            assert result == (passed.ctypes.data, *passed.shape, *strides)


def test_every_number_comes_back_as_it_went_in(compiler):
    def function(x): ...

    def body(arguments, _):
        return ECHO + "out[1] = in[1];" * np.iscomplexobj(arguments[0])

    echo = compiler.jit(function, body, lambda args, _: returning(b.Number(kind_of(args[0]))))
    numbers = [True, -(2**63), -0.0, 1 - 2j, np.True_, np.float32(0.1), np.float64(math.inf)]
    numbers += [np.int8(-128), np.uint8(255), np.int32(-5), np.uint64(2**64 - 1)]
    numbers += [np.complex64(1 + 2j), np.complex128(3 - 4j)]
    for number in numbers * 2:
        assert repr(echo(number)) == repr(number)
    assert len(compiler.requests) == len(numbers)


def test_data_that_no_kind_describes_never_reaches_the_code(compiler):
    first = compiler.jit(lambda a: 0, "", returning(b.Constant("ran")))
    assert first(np.zeros(2)) == first(1) == first([1]) == "ran"
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    long = np.broadcast_to(np.zeros(1, np.uint8), (2**57,))
    for array in (np.zeros(2, ">f8"), np.ma.zeros(2), unaligned, long):
        with pytest.raises(TypeError):
            first(array)
    for huge in (2**63, [2**63]):
        with pytest.raises(OverflowError):
            first(huge)


def test_other_types_of_the_same_kind_need_no_compilation(compiler, tmp_path):
    length = compiler.jit(lambda a: 0, "out[0] = in[2];", returning(INT))
    assert length(np.zeros(2, np.int64)) == 2
    assert length(np.zeros(3, np.longlong)) == 3
    assert length(np.memmap(tmp_path / "data", np.int64, "w+", shape=4)) == 4
    assert len(compiler.requests) == 1


def test_a_list_is_passed_as_its_arrays(compiler):
    body = """out[0].f = 0;
        for (int n = 0; n < in[2].i; n++)
            out[0].f += ((char *)in[9].p)[n] ? 100 * ((long *)in[5].p)[n]
                                             : ((double *)in[1].p)[n];"""
    total = compiler.jit(lambda items: 0, body, returning(FLOAT))
    assert total([1, 0.5]) == 100.5
    assert total([0.25, 2, 3]) == 500.25
    assert len(compiler.requests) == 1


def test_a_new_value_of_a_global_is_seen_without_compiling(compiler, monkeypatch):
    scale = compiler.jit(lambda: SCALE, ECHO, returning(FLOAT), routes=[("global", 0, "SCALE")])
    assert scale() == 2.0
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert scale() == 3.0
    assert len(compiler.requests) == 1


def test_a_global_that_comes_to_hide_a_built_in_is_seen(compiler, monkeypatch):
    routes = [("global", 0, "abs"), ("global", 0, "absent")]
    found = compiler.jit(lambda: 0, "", returning(b.Reached(1)), routes=routes)
    assert found() is found() is abs
    monkeypatch.setitem(globals(), "abs", np.abs)
    assert found() is np.abs
    monkeypatch.setitem(globals(), "absent", None)
    found()
    assert len(compiler.requests) == 3


def test_cells_attributes_items_and_types_are_followed(compiler):
    model = types.SimpleNamespace(rates={"k": 1.5})
    routes = [("cell", 0, 0), ("type", 1, ""), ("attribute", 1, "rates"), ("item", 3, "k")]
    rate = compiler.jit(lambda: model, ECHO, returning(FLOAT), routes=routes)
    assert rate() == 1.5
    model = types.SimpleNamespace(rates={"k": 2.5})
    assert rate() == 2.5
    assert len(compiler.requests) == 1


Point = collections.namedtuple("Point", "x y")


@pytest.mark.parametrize(
    ("make", "other"),
    [
        (lambda: "".join(["a", "b"]), "c"),
        (lambda: slice(1, 2), slice(1, 3)),
        (lambda: slice(1.0), slice(1)),
        (lambda: range(0), range(1, 1)),
        (lambda: np.add.reduce, np.add.accumulate),
        (lambda: math.sin, math.cos),
        (lambda: np.dtype("f4"), np.dtype(">f4")),
        (lambda: lambda: 1, lambda: 2),
        (lambda: ol.jit(lambda: 1), ol.jit(lambda: 2)),
        (lambda: Point(1, 2), (1, 2)),
        (lambda: (1, 2), (1, 2, 3)),
        (lambda: None, ...),
    ],
)
def test_fresh_objects_of_one_kind_stay_in_the_support_library(compiler, monkeypatch, make, other):
    function = compiler.jit(lambda x: 0, "", returning(b.Constant(None)))
    function(make())
    with monkeypatch.context() as patch:
        patch.setenv("OFFLOOM_DEVICE", "only-the-slow-path-reads-this")
        function(make())
    function(other)
    assert len(compiler.requests) == 2


def test_a_fixed_number_selects_its_version_by_value(compiler):
    box = types.SimpleNamespace()
    routes = [("attribute", 1, "value", True)]

    def outcome(arguments, _):
        return returning(b.Constant(repr(arguments[0].value)))

    fixed = compiler.jit(lambda box: 0, "", outcome, routes=routes)
    for box.value in (1, True, 0.0, -0.0, 10**30, 1, 0.0):
        assert fixed(box) == repr(box.value)
    assert len(compiler.requests) == 5


def test_no_path_keeps_a_reference_to_an_argument(compiler):
    body = "if (in[2].i == 1) return 1; if (in[2].i == 2) return OL_DECLINED;"
    failure = returning(b.Apply(b.Constant(ValueError), ()))._replace(action="fail")
    function = compiler.jit(lambda a, x=0.0: 0, body, returning(b.Reached(1)), failure)
    for array in (np.zeros(3), np.zeros(1), np.zeros(2), np.zeros(3, "f2")):
        before = sys.getrefcount(array)
        for _ in range(2):
            with suppress(ValueError, RuntimeError, TypeError):
                function(array)
        assert sys.getrefcount(array) == before
