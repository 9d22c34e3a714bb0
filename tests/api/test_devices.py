"""Naming and choosing devices, and what `explain` and `ol.profile` say of them."""

import asyncio
import threading

import numpy as np
import pytest

import offloom as ol


def double(a):
    a *= 2


def launches_of(function, *arguments):
    with ol.profile() as profile:
        function(*arguments or [np.ones(100_000)])
    return profile.to_dict()["totals"]["launches"]


def test_the_cpu_is_listed_first(device):
    assert ol.devices()[0] == "cpu"
    assert device in ol.devices()


def test_the_order_of_choice(accelerator, monkeypatch):
    free, resident = ol.jit(double), ol.zeros(100_000, device=f"{accelerator}:0")
    for _ in range(2):  # The second time, versions for both devices are linked.
        assert (launches_of(free), launches_of(free, resident)) == (0, 1)
        with ol.use(accelerator):
            assert (launches_of(free), launches_of(ol.jit(double, device="cpu"))) == (1, 0)
            with ol.use("cpu"):
                assert launches_of(free, resident) == 0
                assert ol.asarray(resident).device == "cpu"
            assert ol.empty(1).device == accelerator
    assert ol.empty(1).device == "cpu"
    monkeypatch.setenv("OFFLOOM_DEVICE", accelerator)
    assert launches_of(ol.jit(double)) == 1
    with ol.use("cpu"):
        assert launches_of(ol.jit(double)) == 0


def test_a_choice_belongs_to_its_thread_and_its_task(accelerator):
    seen = []

    async def task(name):
        with ol.use(name):
            await asyncio.sleep(0)
            return ol.empty(1).device

    async def both():
        return await asyncio.gather(task(accelerator), task("cpu"))

    assert asyncio.run(both()) == [accelerator, "cpu"]
    thread = threading.Thread(target=lambda: seen.append(ol.empty(1).device))
    with ol.use(accelerator):
        thread.start()
        thread.join()
    assert seen == ["cpu"]


@pytest.mark.parametrize("name", ["cuda:99", "opencl:99", "gpu", "cpu:1", "cuda:", "", 0])
def test_an_absent_device_is_named_with_the_remedy(monkeypatch, name):
    with pytest.raises(ol.DeviceError, match=f'(?s){name!r}.*device="cpu"'):
        ol.jit(double, device=name)(1)
    with pytest.raises(ol.DeviceError, match=r"ol\.use"), ol.use(name):
        pass
    if name:
        monkeypatch.setenv("OFFLOOM_DEVICE", name)
        with pytest.raises(ol.DeviceError, match="OFFLOOM_DEVICE=cpu"):
            ol.jit(double)(1)


def test_what_is_not_installed_is_named(run_script):
    printed = run_script(
        """
        import ctypes, sys
        sys.modules["pyopencl"] = None

        class WithoutDriver(ctypes.CDLL):
            def __init__(self, name, *args, **options):
                super().__init__(name.replace("libcuda.", "libabsent."), *args, **options)

        ctypes.CDLL = WithoutDriver
        assert ol.devices() == ["cpu"]
        for name in ("opencl", "cuda"):
            try:
                ol.zeros(1, device=name)
            except ol.DeviceError as error:
                print(error)

        @ol.jit
        def double(a):
            a *= 2

        print(double.explain(np.ones(100_000), device="cuda"))
        """
    )
    assert 'pip install ".[opencl]"' in printed
    assert "NVIDIA driver was not found" in printed
    assert "100% occupancy" in printed


def test_the_cpu_loads_no_driver(run_script):
    run_script("""
        import sys
        with ol.profile():
            ol.jit(lambda a: a + 1)(np.ones(3))
        assert not {"pyopencl", "cuda", "offloom.runtime.device"} & sys.modules.keys()
    """)


def test_a_forked_child_is_refused_the_device_and_keeps_the_cpu(run_script, accelerator):
    printed = run_script(f"""
        import os, sys

        @ol.jit
        def double(a):
            a *= 2

        double(array := ol.asarray(np.ones(9000), device={accelerator!r}))
        if (child := os.fork()) == 0:
            for use in (array.numpy, lambda: double(array), array.copy):
                try:
                    use()
                except ol.DeviceError as error:
                    print("spawn" in str(error))
            del array, use
            double(np.ones(9000))
            sys.exit({accelerator!r} in ol.devices())
        assert os.waitpid(child, 0)[1] == 0
        double(array)
        assert array[0] == 4
    """)
    assert printed.split() == ["True"] * 3


def test_explain_lists_the_kernels(device):
    report = ol.jit(double).explain(np.ones(100_000), device=device)
    assert report.device == device
    assert report.to_dict()["kernels"] == report.kernels
    assert "offloom_main" in report.source
    if device == "cpu":
        assert report.kernels == []
        return
    [kernel] = report.kernels
    assert kernel["name"] in report.source
    assert f"{kernel['name']}: " in str(report)
    if device == "cuda":
        assert kernel.keys() == {"name", "registers", "shared_bytes", "spill_bytes", "occupancy"}


def test_profiles_nest_and_stop_counting(accelerator):
    with ol.profile() as outer:
        array = ol.asarray(np.ones(1000), device=accelerator)
        with ol.profile() as inner:
            array[:10].numpy()
    array.numpy()
    none, sent = {"count": 0, "bytes": 0}, {"count": 1, "bytes": 8000}
    totals = {"from_device": {"count": 1, "bytes": 80}, "launches": 0}
    assert inner.to_dict()["totals"] == totals | {"to_device": none, "allocations": none}
    assert outer.to_dict()["totals"] == totals | {"to_device": sent, "allocations": sent}
    assert str(outer).splitlines()[0].split() == ["to", "device", "1", "8,000", "bytes"]
