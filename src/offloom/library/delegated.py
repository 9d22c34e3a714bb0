"""The functions that NumPy computes itself, and how their results get back."""

from typing import Any

import numpy as np

_ONLY_BY_NUMPY = """
    choose cumulative_prod cumulative_sum diagflat polyder polyint
    argpartition bartlett blackman block compress delete ediff1d extract frexp geomspace hamming
    hanning histogram2d histogram_bin_edges histogramdd i0 insert intersect1d isin kaiser lexsort
    nanargmax nanargmin nanmedian nanpercentile nanquantile packbits partition percentile polyadd
    polyfit polymul polysub quantile resize setdiff1d setxor1d tril_indices triu_indices
    tril_indices_from triu_indices_from union1d unique_all unique_counts unique_inverse
    unique_values unpackbits unwrap vander
    linalg.cond linalg.eigh linalg.lstsq linalg.matrix_norm linalg.matrix_rank linalg.pinv linalg.qr
    linalg.slogdet linalg.svd linalg.svdvals linalg.vector_norm fft.hfft fft.ihfft
"""
_WITH_RARE_OPTIONS = """
    all any argsort average concatenate corrcoef cov cross full gradient hstack interp linspace
    logspace max mean median min nanmax nanmean nanmin nanstd nansum nanvar pad prod searchsorted
    sort stack std sum trace trapezoid unique var vstack linalg.cholesky
"""


def _named(names: str) -> frozenset[int]:
    found = (name.rpartition(".") for name in names.split())
    functions = (getattr(getattr(np, home, np), name, None) for home, _, name in found)
    return frozenset(map(id, filter(None, functions)))


FUNCTIONS = _named(_ONLY_BY_NUMPY + _WITH_RARE_OPTIONS)
"""By `id`. NumPy takes any call of these that the library does not."""


def leaves(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]


def outline(results: list[Any]) -> str:
    return ", ".join(
        f"{r.ndim}-D {r.dtype}" if isinstance(r, np.ndarray) else type(r).__name__ for r in results
    )


def checked(result: Any, expected: str) -> Any:
    """Run by Python: the numbers and arrays in a result, as a call passes them back."""
    results = leaves(result)
    if outline(results) != expected:
        raise TypeError(f"the result is {outline(results)}, but compiled code expected {expected}")
    return results if len(results) > 1 else results[0]
