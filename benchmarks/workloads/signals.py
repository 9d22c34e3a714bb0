"""Filters and spectra."""

import numpy as np

from benchmarks.workload import Workload


def fir_filter(signal, taps):
    out = np.zeros(len(signal) - len(taps) + 1)
    for i in range(len(out)):  # prange
        total = 0.0
        for k in range(len(taps)):
            total += taps[k] * signal[i + len(taps) - 1 - k]
        out[i] = total
    return out


def fir_filter_numpy(signal, taps):
    return np.convolve(signal, taps, mode="valid")


def signal_and_taps(rng, n, taps):
    return rng.standard_normal(n), np.hamming(taps)


def periodogram(times, values, frequencies):
    """The power spectrum of unevenly spaced samples, which an FFT cannot give."""
    phase = -2.0 * np.pi * frequencies[:, None] * times
    amplitude = (values * np.exp(1j * phase)).sum(axis=1)
    return np.abs(amplitude) ** 2 / len(times)


def periodogram_numba(times, values, frequencies):
    # Numba parallelises neither broadcasting nor a sum along an axis: take a row at a time.
    power = np.empty_like(frequencies)
    for i in range(len(frequencies)):  # prange
        phase = -2.0 * np.pi * frequencies[i] * times
        amplitude = (values * np.exp(1j * phase)).sum()
        power[i] = np.abs(amplitude) ** 2 / len(times)
    return power


def light_curve(rng, samples, frequencies):
    times = np.sort(rng.uniform(0, 100, samples))
    values = np.sin(2.0 * np.pi * 0.7 * times) + rng.standard_normal(samples)
    return times, values, np.linspace(0.01, 2.0, frequencies)


WORKLOADS = [
    Workload(
        fir_filter,
        signal_and_taps,
        tiny=(40, 7),
        small=(10_000, 31),
        large=(2_000_000, 63),
        vectorised=fir_filter_numpy,
    ),
    Workload(
        periodogram,
        light_curve,
        tiny=(21, 6),
        small=(200, 100),
        large=(3000, 1500),
        for_numba=periodogram_numba,
    ),
]
