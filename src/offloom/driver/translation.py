"""The generated code of OKL kernels, for any arguments and without a device."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from offloom.driver.compiler import lowered
from offloom.emit.c import emit_functions
from offloom.runtime.host import host_cpu
from offloom.support.boundary import Options, Speculation
from offloom.support.okl import STAND_IN, Parameter
from offloom.target.gpu import MODELS


def translate(stand_ins: Iterable[FunctionType], device: str) -> str:
    """For a device, just its kernels. Arrays are taken not to overlap."""
    cpu, gpu, functions = host_cpu(), MODELS.get(device), []
    for stand_in in stand_ins:
        arguments = any_arguments(stand_in)
        *_, code = lowered(stand_in, arguments, Options(), cpu, Speculation.NONE, None, gpu)
        functions.append(replace(code, name=f"okl_{stand_in.__name__}"))
    emitted = emit_functions(functions, cpu, gpu)
    return emitted.kernels if gpu else emitted.host


def any_arguments(stand_in: FunctionType) -> tuple[Any, ...]:
    return tuple(map(_sample, stand_in.__globals__[STAND_IN].signature.parameters))


def _sample(parameter: Parameter) -> Any:
    array = np.zeros(parameter.numbers or 2, parameter.dtype or "uint8")
    return array if parameter.is_pointer or parameter.numbers else array[0]
