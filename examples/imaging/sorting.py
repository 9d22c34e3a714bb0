"""Sorting on one device, or on several: each takes the keys between two pivots."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
from numpy import ndarray as Array

import offloom as ol

_SAMPLE = 2**16


@ol.jit
def in_order(keys: Array) -> Array:
    return np.sort(keys)


@ol.jit
def _fill(out: Array, keys: Array) -> None:
    out[:] = np.sort(keys)


@ol.jit(device="cpu")
def _split(keys: Array, pivot: np.generic) -> tuple[Array, Array]:
    """NaNs stay with the higher keys."""
    return keys[keys < pivot], keys[~(keys < pivot)]


def _speed(device: str, sample: Array) -> float:
    times = []
    with ol.use(device):
        for _ in range(3):
            start = time.perf_counter()
            _fill(np.empty_like(sample), sample)
            times.append(time.perf_counter() - start)
    return 1 / min(times)


def sort(keys: Array, devices: Sequence[str]) -> Array:
    """Several devices get shares by how fast each sorts a sample, transfers included."""
    if len(devices) == 1 or not len(keys):
        with ol.use(devices[0]):
            return in_order(keys)
    sample = keys[:: len(keys) // _SAMPLE | 1].copy()
    shares = np.cumsum([_speed(device, sample) for device in devices])
    pivots = np.sort(sample)[(shares[:-1] / shares[-1] * (len(sample) - 1)).astype(int)]
    result, done = np.empty_like(keys), 0
    with ExitStack() as streams:
        for device, pivot in zip(devices, [*pivots, None], strict=True):
            own, keys = (keys, keys[:0]) if pivot is None else _split(keys, pivot)
            stream = streams.enter_context(ol.Stream(device))
            stream.submit(_fill, result[done : (done := done + len(own))], own)
    return result
