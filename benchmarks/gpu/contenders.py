"""How each contender holds arrays, runs a workload and waits for it.

Each imports its library when it is made, so that a process loads only the one it measures. The
peers run on the CUDA device of offloom's number; with "cpu", JAX and PyTorch run on the host.
"""

import inspect
import os
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from benchmarks.contenders import with_numpy
from benchmarks.gpu.workloads import GpuWorkload


class NumPy:
    """The reference, which is never timed, and the defaults for the others."""

    version = np.__version__
    functional = False
    """Whether its forms return new values for the arguments that a workload updates."""

    def __init__(self, device: str) -> None:
        pass

    def form(self, workload: GpuWorkload, arguments: list) -> Callable:
        return with_numpy(workload)

    def upload(self, array: np.ndarray) -> Any:
        return array

    def download(self, array: Any) -> np.ndarray:
        return np.asarray(array)

    def wait(self, results: tuple) -> None:
        pass


class Offloom(NumPy):
    def __init__(self, device):
        import offloom

        self.ol, self.device, self.version = offloom, device, offloom.__version__

    def form(self, workload, arguments):
        return self.ol.jit(workload.function, device=self.device)

    def upload(self, array):
        return self.ol.asarray(array, device=self.device)


class CuPy(NumPy):
    def __init__(self, device):
        import cupy

        cupy.cuda.Device(_number(device)).use()
        self.cupy, self.version = cupy, cupy.__version__

    def form(self, workload, arguments):
        return with_module_as_np(with_numpy(workload), self.cupy)

    def upload(self, array):
        return self.cupy.asarray(array)

    def download(self, array):
        return self.cupy.asnumpy(array)

    def wait(self, results):
        self.cupy.cuda.runtime.deviceSynchronize()


class NumbaCuda(NumPy):
    def __init__(self, device):
        os.environ["NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS"] = "0"
        vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs it; NumPy 2.5 has none
        import numba
        from numba import cuda

        from benchmarks.gpu import numba_forms

        cuda.select_device(_number(device))
        self.cuda, self.forms, self.version = cuda, numba_forms, numba.__version__

    def form(self, workload, arguments):
        self.forms.buffer.cache_clear()
        return getattr(self.forms, workload.name)

    def upload(self, array):
        return self.cuda.to_device(array)

    def download(self, array):
        return np.asarray(array) if np.isscalar(array) else array.copy_to_host()

    def wait(self, results):
        self.cuda.synchronize()


class Jax(NumPy):
    functional = True

    def __init__(self, device):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or it takes most of the memory
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")  # float32, not TF32
        from benchmarks.gpu import jax_forms

        self.device = jax.devices("cpu" if device == "cpu" else "cuda")[_number(device)]
        self.jax, self.forms, self.version = jax, jax_forms, jax.__version__

    def form(self, workload, arguments):
        function = getattr(self.forms, workload.name)
        if function in self.forms.JITTED_INSIDE:
            return function
        numbers = [i for i, x in enumerate(arguments) if np.isscalar(x)]
        return self.jax.jit(
            function, static_argnums=numbers, donate_argnums=workload.writes, keep_unused=True
        )

    def upload(self, array):
        return self.jax.device_put(array, self.device).block_until_ready()

    def wait(self, results):
        for result in results:
            result.block_until_ready()


class Torch(NumPy):
    functional = True

    def __init__(self, device):
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # no processes that could outlive this
        import torch

        from benchmarks.gpu import torch_forms

        self.device = torch.device("cpu" if device == "cpu" else f"cuda:{_number(device)}")
        self.torch, self.forms, self.version = torch, torch_forms, str(torch.__version__)

    def form(self, workload, arguments):
        return getattr(self.forms, workload.name)

    def upload(self, array):
        return self.torch.tensor(array, device=self.device)

    def download(self, array):
        return array.cpu().numpy()

    def wait(self, results):
        if self.device.type == "cuda":
            self.torch.cuda.synchronize(self.device)


def with_module_as_np(function: Callable, module: ModuleType) -> Callable:
    """Return the same code, in which and in whose callees `np` means `module`."""
    namespace = {**function.__globals__, "np": module}
    for name in function.__code__.co_names:
        if name != function.__name__ and inspect.isfunction(namespace.get(name)):
            namespace[name] = with_module_as_np(namespace[name], module)
    return FunctionType(function.__code__, namespace)


def _number(device: str) -> int:
    return int(device.removeprefix("cuda:")) if device.startswith("cuda:") else 0


PEERS = {"CuPy": CuPy, "Numba": NumbaCuda, "JAX": Jax, "PyTorch": Torch}
TIMED = {**PEERS, "offloom": Offloom}
CONTENDERS = {"NumPy": NumPy, **TIMED}
