"""`ol.Array` behaves alike on every device, outside compiled functions and in them."""

import copy
import gc
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import offloom as ol


def traffic(profile):
    totals = profile.to_dict()["totals"]
    return totals["to_device"]["bytes"], totals["from_device"]["bytes"]


def random_index(rng, shape):
    def item(extent):
        start, stop = sorted(rng.integers(0, extent + 1, 2).tolist())
        options = [slice(None), slice(start, stop), slice(None, None, -1), slice(start, None, 2)]
        return [*options, int(rng.integers(-extent, extent))][rng.integers(5)]

    return (*map(item, shape), ...)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float32", "int64", "complex128"])
def test_an_array_is_a_copy_that_comes_back(device, dtype):
    for shape in [(), (0, 3), (5,), (3, 4, 2)]:
        source = np.ones(shape, dtype, order="F")
        array = ol.asarray(source, device=device)
        source[...] = 0
        assert (array.shape, array.dtype, array.device) == (shape, dtype, device)
        assert (array.ndim, array.size, array.nbytes) == (source.ndim, source.size, source.nbytes)
        assert array.numpy().flags.f_contiguous
        assert np.array_equal(np.asarray(array), np.ones(shape, dtype))
        assert np.array_equal(ol.zeros(shape, dtype, device=device), source)


def test_a_large_array_survives_the_stages(device):
    source = np.arange(3000 * 1001.0).reshape(3000, 1001)
    array = ol.asarray(source, device=device)
    assert np.array_equal(array, source)
    array[:, 1:] = source[::-1, :-1]
    assert np.array_equal(array[:, 1:], source[::-1, :-1])


def test_views_and_assignments_are_numpys(device):
    rng = np.random.default_rng(0)
    expected = rng.integers(99, size=(4, 4, 4, 4))
    array = ol.asarray(expected, device=device)
    for _ in range(150):
        index, axes = random_index(rng, expected.shape), rng.permutation(4)
        assert np.array_equal(array.transpose(axes)[index], expected.transpose(axes)[index])
        shape = expected[index].shape
        value = [7, 2.5, rng.integers(99, size=shape), rng.random(shape[-1:]) * 9][rng.integers(4)]
        array[index] = expected[index] = value
        array[index] = array.transpose(axes)[index]
        expected[index] = expected.transpose(axes)[index].copy()
        array[1:] = array[:-1]
        expected[1:] = expected[:-1]
        assert np.array_equal(array, expected)


def test_only_the_elements_named_move(accelerator):
    array = ol.zeros((100, 100), device=accelerator)
    with ol.profile() as profile:
        array[:, 3] = 1
        array[5] = array[:, 3]
        assert array[5, 9] == 1
        assert array[5].numpy().sum() == 100
    assert traffic(profile) == (800, 808)


def test_the_small_conveniences(device):
    array = ol.asarray([[1, 2, 3], [4, 5, 6]], np.float32, device=device)
    assert type(array[1, -1]) is np.float32
    assert [row.tolist() for row in array.T] == [[1, 4], [2, 5], [3, 6]]
    assert (len(array), float(array[0, 1, ...])) == (2, 2)
    assert repr(array) == f"offloom.Array(shape=(2, 3), dtype=float32, device={device!r})"
    assert array.T.reshape(-1).tolist() == [1, 4, 2, 5, 3, 6]
    copies = [array.copy(), copy.deepcopy(array), pickle.loads(pickle.dumps(array))]
    array.reshape(6)[1:] += 10
    assert (array == [[1, 12, 13], [14, 15, 16]]).all()
    assert [(other.device, np.sum(other)) for other in copies] == [(device, 21)] * 3
    assert ol.asarray(array) is array
    assert ol.asarray(array, np.int8).dtype == np.int8
    assert ol.asarray(array, device="cpu").device == "cpu"


def test_misuse_is_refused_as_numpy_would(device):
    array = ol.zeros((2, 3), np.uint8, device=device)
    for index in [2, (0, 0, 0), [0], np.array([0]), True, 0.5, (0, [1])]:
        with pytest.raises(IndexError):
            array[index]
    with pytest.raises(ValueError, match="broadcast"):
        array[0] = np.ones(2)
    with pytest.raises(OverflowError):
        array[0] = 300
    with pytest.raises(ValueError, match="reshape"):
        array.T.reshape(4)
    for shape in (-1, (2**62, 2**62)):
        with pytest.raises(ValueError):
            ol.zeros(shape, device=device)
    for data in (np.ma.ones(2), np.ones(2, np.float16), ["text"]):
        with pytest.raises(TypeError):
            ol.asarray(data, device=device)


def test_a_view_keeps_the_memory(device):
    view = ol.asarray(np.arange(9.0), device=device)[3:]
    gc.collect()
    ol.zeros(9, device=device)
    assert view[0] == 3


def test_numpy_takes_it_through_dlpack(device):
    array = ol.asarray(np.arange(4), device=device)
    assert np.from_dlpack(array, device="cpu").tolist() == [0, 1, 2, 3]
    assert hasattr(array, "__cuda_array_interface__") == (device == "cuda")
    if device == "cpu":
        assert np.shares_memory(np.from_dlpack(array), np.asarray(array, copy=False))


# --- In compiled functions ---


@ol.jit
def step(a, b):
    a[1:] += b[:-1]
    new = a * 2
    return a, a[::2], new, new, a.sum()


def test_arrays_stay_where_they_are(device):
    a, b = (ol.asarray(np.ones(9000), device=device) for _ in range(2))
    with ol.profile() as profile:
        same, view, new, again, total = step(a, b)
    assert traffic(profile) == (0, 0)
    assert same is a and new is again and total == 17999
    assert (view.device, new.device) == (device, device)
    view[1] = -1
    assert a[:4].tolist() == [1, 2, -1, 2]
    assert new[:3].tolist() == [2, 4, 4]


def test_a_warm_call_runs_no_python(device):
    a, b = (ol.zeros(9000, device=device) for _ in range(2))
    events = []
    with ol.use(device):
        step(a, b)
        sys.setprofile(lambda frame, event, _: events.append(event))
        step(a, b)
        sys.setprofile(None)
    assert "call" not in events


def test_overlapping_views_and_numpy_arrays_mix(device):
    expected = np.arange(9000.0)
    array = ol.asarray(expected, device=device)
    for a in (array, expected):
        function = step if a is array else step.py_func
        function(a[:-1], a[1:])
        function(a, np.ones(9000))
        host = np.ones(9000)
        assert function(host, a)[1].base is host
    assert np.array_equal(array, expected)


def test_an_array_visits_the_device_that_is_chosen(accelerator):
    a, b = (ol.asarray(np.ones(9000), device=accelerator) for _ in range(2))
    with ol.use("cpu"), ol.profile() as profile:
        same, view, new, *_ = step(a[::2], b[::2])
    assert traffic(profile) == (8 * 4500, 8 * 9000)
    assert (same.device, view.device, new.device) == (accelerator, accelerator, "cpu")
    assert a[:4].tolist() == [1, 1, 2, 1]
    with ol.use(accelerator):
        assert step(new, new)[2].device == accelerator
    assert new[:3].tolist() == [2, 6, 8]


def test_arrays_are_found_in_fields_and_tuples(device):
    @ol.jit
    def advance(model, pair):
        model.u[:] += pair[0] * pair[1]
        return model.u + 1

    model = SimpleNamespace(u=ol.zeros(9000, device=device))
    pair = (ol.asarray(np.ones(9000), device=device), 3.0)
    assert advance.explain(model, pair).device == device
    with ol.profile() as profile:
        assert advance(model, pair).device == device
    assert traffic(profile) == (0, 0)
    assert model.u[-1] == 3


class Tensor:
    """Another library's array in the host's memory."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return 1, 0


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_another_librarys_tensor_is_used_in_place(device):
    tensor = Tensor(np.ones(9000))
    with ol.use(device):
        assert step(tensor, OldTensor(np.ones(9000)))[0] is tensor
        assert tensor.array[:2].tolist() == [1, 2]
        with pytest.raises(ValueError, match="read-only"):
            step(OldTensor(np.ones(9000)), tensor)
        with pytest.raises(TypeError, match=r"Tensor cannot be shared.*test_arrays\.py"):
            step(Tensor(np.array(["text"])), tensor)
