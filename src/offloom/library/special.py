"""The functions of `scipy.special` that become loops. SciPy itself computes the others.

Only those are here that can be kept within 4 ULP of SciPy's own results, errors included.
"""

import math
import sys
from typing import Any

import numpy as np

from offloom.library.intrinsics import by_numpy, refuse, stored
from offloom.library.machine_code import from_scipy
from offloom.random import _polynomial

# Moshier's rational approximations (Cephes), as SciPy has them: a numerator and a denominator.
# fmt: off
_ERF = (
    (9.60497373987051638749e0, 9.00260197203842689217e1, 2.23200534594684319226e3,
     7.00332514112805075473e3, 5.55923013010394962768e4),
    (1.0, 3.35617141647503099647e1, 5.21357949780152679795e2, 4.59432382970980127987e3,
     2.26290000613890934246e4, 4.92673942608635921086e4),
)
_ERFC = (
    (2.46196981473530512524e-10, 5.64189564831068821977e-1, 7.46321056442269912687e0,
     4.86371970985681366614e1, 1.96520832956077098242e2, 5.26445194995477358631e2,
     9.34528527171957607540e2, 1.02755188689515710272e3, 5.57535335369399327526e2),
    (1.0, 1.32281951154744992508e1, 8.67072140885989742329e1, 3.54937778887819891062e2,
     9.75708501743205489753e2, 1.82390916687909736289e3, 2.24633760818710981792e3,
     1.65666309194161350182e3, 5.57535340817727675546e2),
)
_ERFC_BEYOND_8 = (
    (5.64189583547755073984e-1, 1.27536670759978104416e0, 5.01905042251180477414e0,
     6.16021097993053585195e0, 7.40974269950448939160e0, 2.97886665372100240670e0),
    (1.0, 2.26052863220117276590e0, 9.39603524938001434673e0, 1.20489539808096656605e1,
     1.70814450747565897222e1, 9.60896809063285878198e0, 3.36907645100081516050e0),
)
# fmt: on
_LARGEST_LOG = 709.782712893384
_LOG_2 = (6.93147180369123816490e-1, 1.90821492927058770002e-10)
"""In two parts, of which the first has few enough bits for its multiples to be exact."""
_EXP = tuple(1 / math.factorial(n) for n in range(13, 1, -1))


# --- The elements of ufuncs. Operands are float32 or float64, and the result is converted back. ---


def _pick(condition: Any, then: Any, otherwise: Any) -> Any:
    """Both sides are computed, so there is no branch to hinder vectors."""
    return then if condition else otherwise


def _exp(x: Any) -> Any:
    """Within 1 ULP. The vector library's may be 4 off, which leaves nothing for the rest."""
    if x.dtype == np.float32:
        return np.float32(np.exp(np.float64(x)))
    bounded = np.minimum(np.maximum(x, -800.0), 800.0)
    doublings = np.rint(bounded / math.log(2))
    rest = bounded - doublings * _LOG_2[0] - doublings * _LOG_2[1]
    # Halved, since the last power of two is out of range although the result is not.
    return 2 * (1 + (rest + rest * rest * _polynomial(_EXP, rest))) * np.exp2(doublings - 1)


def _log(x: Any) -> Any:
    return np.log(np.float64(x)).astype(x.dtype)


def _erf_or_tail(size: Any) -> Any:
    """Below 1, erf; from there on, erfc. The two share a division."""
    square, small, near = size * size, size < 1, size < 8
    tail = [_pick(near, _polynomial(a, size), _polynomial(b, size)) for a, b in _TAILS]
    top = _pick(small, size * _polynomial(_ERF[0], square), _exp(-square) * tail[0])
    ratio = top / _pick(small, _polynomial(_ERF[1], square), tail[1])
    return _pick(square > _LARGEST_LOG, np.float64(0), ratio)


_TAILS = tuple(zip(_ERFC, _ERFC_BEYOND_8, strict=True))


def erf(x: Any) -> Any:
    return np.float64(math.erf(x))


def erfc(x: Any) -> Any:
    found = _erf_or_tail(abs(np.float64(x)))
    return _pick(abs(x) < 1, 1 - np.copysign(found, x), _pick(x < 0, 2 - found, found))


def ndtr(x: Any) -> Any:
    size = abs(np.float64(x)) * math.sqrt(0.5)
    half = 0.5 * _erf_or_tail(size)
    return _pick(size < 1, 0.5 + np.copysign(half, x), _pick(x > 0, 1 - half, half))


def expit(x: Any) -> Any:
    return 1 / (1 + _exp(-x))


def logit(x: Any) -> Any:
    twice = 2 * (x - 0.5)
    return _pick((x < 0.3) | (x > 0.65), _log(x / (1 - x)), 2 * np.arctanh(twice))


def xlogy(x: Any, y: Any) -> Any:
    return _pick((x == 0) & (y == y), x.dtype.type(0), x * _log(y))


def entr(x: Any) -> Any:
    return _pick(x < 0, x.dtype.type(-np.inf), xlogy(-x, x))


FORMULAS: dict[str, Any] = {f.__name__: f for f in (erf, erfc, ndtr, expit, logit, xlogy, entr)}


# --- Functions of whole arrays ---


def _peak(x: Any, axis: Any) -> Any:
    """The maximum, or 0 where subtracting that would give NaN."""
    top = np.max(x, axis, keepdims=True)
    return np.where(np.isfinite(top), top, 0)


def softmax(x: Any, axis: Any = None) -> Any:
    x = stored(x)
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


def log_softmax(x: Any, axis: Any = None) -> Any:
    x = stored(x)
    shifted = x - _peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False) -> Any:
    a = np.atleast_1d(stored(a))
    if a.dtype.kind == "c":
        refuse("logsumexp is not supported for complex numbers", "Write it out with np.exp.")
    if b is not None:
        terms = np.broadcast_to(0, np.broadcast_shapes(a.shape, np.shape(b)))
        shape, dtype = np.sum(terms, axis, keepdims=keepdims).shape, np.result_type(a, b, 0.0)
        return by_numpy(dtype, shape, _weighted_logsumexp, a, axis, b, keepdims)
    a = a.astype(np.result_type(a, 0.0), copy=False)
    top = np.max(a, axis, keepdims=True, initial=-np.inf)
    # The largest terms are kept apart from the sum, in which the others would be rounded away.
    ties = np.sum(a == top, axis, a.dtype, keepdims=True)
    others = np.sum(np.where(a == top, 0, np.exp(a - top)), axis, keepdims=True)
    result = np.where(np.isfinite(top), np.log1p(others / ties) + np.log(ties) + top, top)
    return np.max(result, axis, keepdims=keepdims)  # This drops the axes of length one.


def _weighted_logsumexp(*arguments: Any) -> Any:
    """Run by Python."""
    return from_scipy("logsumexp")(*arguments)


FUNCTIONS: dict[str, Any] = {f.__name__: f for f in (softmax, log_softmax, logsumexp)}

if np.lib.NumpyVersion(sys.modules["scipy"].__version__) < "1.15.0":
    # Until then, SciPy's were less accurate than these.
    del FORMULAS["logit"], FUNCTIONS["logsumexp"]
