"""What only CUDA does, on the test double of the driver. No GPU takes part."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

import offloom as ol
from offloom.runtime import interchange
from tests import cuda_double, targets

SCALE = """
    @ol.jit(device="cuda")
    def scale(a):
        a *= 2

    try:
        scale(np.ones(100_000))
    except ol.DeviceError as error:
        print(error)
"""


@pytest.fixture(autouse=True)
def driver(pytestconfig):
    if targets.DOUBLE not in (pytestconfig.getoption("devices") or targets.DOUBLE):
        pytest.skip("the double is not among the devices")
    ol.zeros(1, device="cuda")
    before = cuda_double.counts()
    yield ctypes.CDLL("libcuda.so.1")
    after = cuda_double.counts()
    assert (after["refusals"], after["faults"]) == (before["refusals"], before["faults"])


@pytest.fixture
def context(driver):
    """Another library's: the primary context of the first GPU, current on this thread."""
    handle = c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(byref(handle), 0) == 0
    assert driver.cuCtxPushCurrent_v2(handle) == 0
    yield handle
    driver.cuCtxPopCurrent_v2(byref(c_void_p()))


@ol.jit
def doubled(a):
    a *= 2
    return a


class Producer:
    """Another library's array of 0x01 bytes, which its own stream has not yet filled."""

    VALUE, LENGTH = 0x01010101, 4096

    def __init__(self, driver, read_only=False):
        self._driver, self._read_only = driver, read_only
        self.stream, self.address = c_void_p(), c_uint64()
        size = c_size_t(4 * self.LENGTH)
        assert driver.cuStreamCreate(byref(self.stream), 1) == 0
        assert driver.cuMemAlloc_v2(byref(self.address), size) == 0
        assert driver.cuMemsetD8Async(self.address, 1, size, self.stream) == 0

    def described(self):
        data = (self.address.value, self._read_only)
        return {"shape": (self.LENGTH,), "typestr": "<i4", "data": data, "version": 3}

    def contents(self):
        copy = np.empty(self.LENGTH, np.int32)
        self._driver.cuMemcpyDtoH_v2(
            c_void_p(copy.ctypes.data), self.address, c_size_t(copy.nbytes)
        )
        return copy


class InterfaceProducer(Producer):
    @property
    def __cuda_array_interface__(self):
        return self.described() | {"stream": self.stream.value}


class DlpackProducer(Producer):
    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version=None):
        event = c_void_p()
        self._driver.cuEventCreate(byref(event), 2)
        self._driver.cuEventRecord(event, self.stream)
        self._driver.cuStreamWaitEvent(c_void_p(stream), event, 0)
        self.__array_interface__ = self.described()
        return interchange.to_dlpack(np.asarray(self), "cuda", max_version)


@pytest.mark.parametrize("kind", [InterfaceProducer, DlpackProducer])
def test_another_librarys_array_is_used_in_place_and_in_order(driver, context, kind):
    for _ in range(2):  # The second call does not wait for the compiler, so order is at stake.
        array = kind(driver)
        with ol.profile() as profile:
            assert doubled(array) is array
        assert (array.contents() == 2 * Producer.VALUE).all()
        assert profile.to_dict()["totals"]["to_device"]["count"] == 0
    shared = ol.asarray(array)
    assert shared.device == "cuda"
    assert shared.__cuda_array_interface__["data"][0] == array.address.value
    with pytest.raises(ValueError, match="read-only"):
        doubled(kind(driver, read_only=True))


def test_a_consumer_sees_the_finished_array_on_its_own_stream(driver, context):
    array = doubled(ol.asarray(np.arange(5000.0), device="cuda"))[1000:]
    described, stream, seen = array.__cuda_array_interface__, c_void_p(), np.empty(4000)
    assert (described["shape"], described["strides"], described["stream"]) == ((4000,), None, None)
    driver.cuStreamCreate(byref(stream), 1)
    source, size = c_uint64(described["data"][0]), c_size_t(seen.nbytes)
    assert driver.cuMemcpyDtoHAsync_v2(c_void_p(seen.ctypes.data), source, size, stream) == 0
    driver.cuStreamSynchronize(stream)
    assert (seen == 2 * np.arange(1000, 5000)).all()


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_names_the_gpu_and_keeps_the_memory(version):
    class Holder:
        def __init__(self, array):
            self.capsule = array.__dlpack__(stream=1, max_version=version)

        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, **_):
            return self.capsule

    holder = Holder(ol.asarray(np.arange(12).reshape(3, 4), device="cuda:1").T[::2])
    assert interchange._Capsule(holder.capsule).device[:] == [2, 1]
    ol.zeros((3, 4), np.int64, device="cuda:1")
    again = ol.asarray(holder)
    assert (again.device, again.tolist()) == ("cuda:1", [[0, 4, 8], [2, 6, 10]])


def test_the_threads_context_is_left_as_it_was(driver, context):
    doubled(ol.zeros(5000, device="cuda:1"))
    driver.cuCtxGetCurrent(byref(current := c_void_p()))
    assert current.value == context.value


def test_an_array_visits_another_gpu():
    array = ol.asarray(np.ones(5000), device="cuda:1")
    with ol.use("cuda:0"):
        assert doubled(array[::2]).device == "cuda:1"
    assert array.numpy().sum() == 7500


def test_a_warm_call_allocates_nothing():
    with ol.use("cuda"):
        doubled(np.ones(100_000))
        before = cuda_double.counts()
        doubled(np.ones(100_000))
    calls = cuda_double.counts() - before
    assert calls["cuLaunchKernel"] == calls["copies_to_device"] == calls["copies_to_host"] == 1
    assert not {"cuMemAlloc", "cuMemFree", "cuMemHostAlloc", "cuEventCreate"} & calls.keys()


def test_a_block_of_a_volume_is_one_copy_unless_the_driver_refuses():
    expected = np.arange(512).reshape(8, 8, 8)
    block = ol.asarray(expected, device="cuda")[1:4, 2:7, 3:5]
    for copies in (1, 3):
        before = cuda_double.counts()
        assert np.array_equal(block, expected[1:4, 2:7, 3:5])
        assert (cuda_double.counts() - before)["copies_to_host"] == copies
        if copies == 1:
            cuda_double.fail_next("cuMemcpy3DAsync", 1)


@pytest.mark.parametrize("call", ["cuLaunchKernel", "cuMemcpyDtoHAsync", "cuEventQuery"])
def test_a_drivers_error_is_named(call):
    with ol.use("cuda"):
        doubled(np.ones(100_000))
        cuda_double.fail_next(call, 999)
        with pytest.raises(ol.DeviceError, match="CUDA_ERROR_UNKNOWN"):
            doubled(np.ones(100_000))
        assert (doubled(np.ones(100_000)) == 2).all()


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"init_error": 100}, "CUDA_VISIBLE_DEVICES"),
        ({"init_error": 803}, "must restart"),
        ({"driver_version": 12000}, "too old for NVRTC"),
        ({"capability": 61}, "before Turing"),
        ({"memory": 500_000}, "out of memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_condition_names_its_remedy(run_script, settings, remedy):
    assert remedy in run_script(SCALE, **cuda_double.environment(**settings))


def test_a_warm_start_imports_none_of_nvidias_packages(run_script):
    script = f"{SCALE}\n    import sys\n    print('cuda.bindings' in sys.modules)"
    run_script(script)
    assert run_script(script) == "False\n"


def test_cublas_multiplies_views(run_script):
    run_script(
        """
        import itertools
        from offloom.runtime import discovery
        from offloom.support.objects import multiply_on_device

        assert discovery.find("cuda").gpu.has_blas
        rng = np.random.default_rng(0)
        views = [lambda x: x, lambda x: x.T, lambda x: x[::-1]]
        shapes = [(3, 4, 5), (1, 4, 1), (3, 1, 2), (3, 0, 2), (0, 2, 2)]
        for code, (m, k, n), one, other in itertools.product("fdFD", shapes, views, views):
            x = rng.integers(9, size=(7, 7)) * (1 + 2j if code.isupper() else 1)
            on_device = ol.asarray(x, code, device="cuda")
            out = ol.empty((m, n), code, device="cuda")
            multiply_on_device(one(on_device)[:m, 1:][:, :k], other(on_device)[:k, :n], out=out)
            assert np.array_equal(out, one(x)[:m, 1:][:, :k] @ other(x)[:k, :n])
        """,
        **cuda_double.environment(cublas=True),
    )
