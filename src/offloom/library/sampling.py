"""The methods of `np.random.Generator` and `RandomState`, which give NumPy's own stream.

A single number comes from NumPy's C function if its parameters are plainly valid. Everything else
is drawn by the method itself, which also raises the errors.
"""

import math
from operator import index
from typing import Any

import numpy as np

from offloom.library import ziggurat
from offloom.library.intrinsics import (
    by_method,
    by_sampler,
    is_legacy,
    known,
    peek_spare,
    poke_spare,
    require,
    stored,
    ziggurat_tables,
)

_SIGNED = (int, np.signedinteger)
_LARGE = 1e18
"""Parameters below this pass NumPy's tests for overflow."""


def _shape(size: Any, *parameters: Any) -> Any:
    """None for a single number."""
    if size is not None:
        return tuple(size) if isinstance(size, (tuple, list)) else (size,)
    shape = np.broadcast_shapes(*[np.shape(parameter) for parameter in parameters])
    return shape if len(shape) else None


def _drawn(rng: Any, name: str, kind: Any, size: Any, *parameters: Any, **options: Any) -> Any:
    """`kind` is the class of a single number."""
    parameters = tuple(stored(p) if isinstance(p, np.ndarray) else p for p in parameters)
    return by_method(rng, name, kind, _shape(size, *parameters), *parameters, size=size, **options)


def _are_single(size: Any, *parameters: Any) -> bool:
    if len(parameters) == 0:
        return size is None
    return _are_single(size, *parameters[1:]) and isinstance(
        parameters[0], (int, float, np.integer, np.floating)
    )


def _are_positive(*parameters: Any) -> bool:
    if len(parameters) == 0:
        return True
    return (
        (float(parameters[0]) > 0)
        & (float(parameters[0]) < _LARGE)
        & _are_positive(*parameters[1:])
    )


def sample(rng: Any, name: str, size: Any, *parameters: Any) -> Any:
    """From a distribution whose parameters are positive, but for a location."""
    kind = int if name in _COUNTS else float
    is_direct = name in (_SAME_IN_BOTH if is_legacy(rng) else _DIRECT)
    if is_direct and _are_single(size, *parameters):
        numbers = tuple(np.float64(parameter) for parameter in parameters)
        valid = _are_positive(*numbers[int(name in _LOCATED) :])
        if valid & (numbers[0] <= 1) if name == "geometric" else valid:
            return by_sampler(rng, "random_" + name, kind, *numbers)
    return _drawn(rng, name, kind, size, *parameters)


_COUNTS = (
    "binomial",
    "geometric",
    "hypergeometric",
    "logseries",
    "negative_binomial",
    "poisson",
    "zipf",
)
_LOCATED = ("gumbel", "laplace", "logistic", "lognormal", "vonmises")
_SAME_IN_BOTH = ("gumbel", "laplace", "logistic", "poisson")
_DIRECT = (
    *_LOCATED,
    *("beta", "chisquare", "exponential", "f", "gamma", "geometric", "pareto", "poisson", "power"),
    *("rayleigh", "standard_cauchy", "standard_t", "wald", "weibull"),
)


def _with_dtype(rng: Any, name: str, symbol: str, size: Any, dtype: Any, out: Any) -> Any:
    """Whatever the dtype, a single number is a Python float."""
    if out is not None:
        by_method(rng, name, None, None, size, dtype, out=out)
        return out
    if size is None and np.dtype(dtype) == np.float64:
        return by_sampler(rng, symbol, float)
    if size is None and np.dtype(dtype) == np.float32:
        return float(by_sampler(rng, symbol + "_f", np.float32))
    return _drawn(rng, name, np.dtype(dtype).type, size, dtype=dtype)


def random(rng: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _with_dtype(rng, "random", "random_standard_uniform", size, dtype, out)


def standard_normal(rng: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    is_single = size is None and out is None and np.dtype(dtype) == np.float64
    if is_single and (tables := ziggurat_tables()) is not None:
        bits, unit = lambda: by_sampler(rng, "random_uint", np.uint64), lambda: random(rng)
        return float(ziggurat.sample(bits, unit, *tables))
    return _with_dtype(rng, "standard_normal", "random_standard_normal", size, dtype, out)


def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    if _are_single(size, loc, scale) and _are_positive(scale):
        number = _polar_normal(rng) if is_legacy(rng) else standard_normal(rng)
        return float(loc) + float(scale) * number
    return _drawn(rng, "normal", float, size, loc, scale)


def standard_exponential(
    rng: Any, size: Any = None, dtype: Any = np.float64, *, out: Any = None
) -> Any:
    return _with_dtype(rng, "standard_exponential", "random_standard_exponential", size, dtype, out)


def standard_gamma(rng: Any, shape: Any, size: Any = None) -> Any:
    return sample(rng, "gamma", size, shape, 1.0)


def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    if _are_single(size, low, high) and _are_positive(float(high) - float(low)):
        width = np.float64(high) - np.float64(low)
        return by_sampler(rng, "random_uniform", float, np.float64(low), width)
    return _drawn(rng, "uniform", float, size, low, high)


def _between(rng: Any, first: Any, last: Any) -> Any:
    span = mask = np.uint64(np.int64(last)) - np.uint64(np.int64(first))
    for distance in (1, 2, 4, 8, 16, 32) if is_legacy(rng) else ():
        mask |= mask >> distance
    offset, masked = np.uint64(np.int64(first)), np.bool_(is_legacy(rng))
    return by_sampler(rng, "random_bounded_uint64", np.int64, offset, span, mask, masked)


def integers(
    rng: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    return _integers(rng, "integers", low, high, size, dtype, endpoint=bool(known(endpoint)))


def _integers(
    rng: Any, name: str, low: Any, high: Any, size: Any, dtype: Any, **options: Any
) -> Any:
    if high is None:
        return _integers(rng, name, 0, low, size, dtype, **options)
    kind = dtype if dtype is int or dtype is bool else np.dtype(dtype).type
    gap = int(not options.get("endpoint", False))
    is_plain = isinstance(low, _SIGNED) and isinstance(high, _SIGNED) and size is None
    if is_plain and np.dtype(dtype) == np.int64 and (low < high if gap else low <= high):
        return kind(_between(rng, low, np.int64(high) - gap))
    return _drawn(rng, name, kind, size, low, high, dtype=dtype, **options)


def _population(a: Any) -> Any:
    return a if isinstance(a, (int, np.integer)) else stored(a)


def _picks(rng: Any, count: Any, size: Any, replace: Any, p: Any, **options: Any) -> Any:
    if size is None and p is None and replace and count > 0:
        return int(_between(rng, 0, count - 1))
    return by_method(rng, "choice", int, _shape(size), count, size, replace, p, **options)


def choice(
    rng: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    shuffle: Any = True,
) -> Any:
    a = _population(a)
    if np.ndim(a) == 0:
        return _picks(rng, index(a), size, replace, p, shuffle=shuffle)
    return np.take(a, _picks(rng, a.shape[axis], size, replace, p, shuffle=shuffle), axis)


def permutation(rng: Any, x: Any, axis: Any = 0) -> Any:
    if isinstance(x, (int, np.integer)):
        return by_method(rng, "permutation", int, (max(index(x), 0),), x)
    x = stored(x)
    require(x.ndim > 0, IndexError, "x must be an integer or at least 1-dimensional")
    return by_method(
        rng, "permutation", x.dtype.type, x.shape, x, *() if is_legacy(rng) else (axis,)
    )


def shuffle(rng: Any, x: Any, axis: Any = 0) -> None:
    if isinstance(x, np.ndarray):
        require(x.ndim > 0, TypeError, "len() of unsized object")
        x[...] = permutation(rng, x, axis)
    else:
        require(axis == 0, NotImplementedError, "axis is only supported on ndarray objects")
        for at, item in enumerate([x[place] for place in permutation(rng, len(x))]):
            x[at] = item


def permuted(rng: Any, x: Any, *, axis: Any = None) -> Any:
    x = stored(x)
    return by_method(rng, "permuted", x.dtype.type, x.shape, x, axis=axis)


def _vectors(
    rng: Any, name: str, kind: Any, size: Any, model: Any, *parameters: Any, **options: Any
) -> Any:
    """Each is as long as `model`."""
    shape = (*(() if size is None else _shape(size)), np.shape(model)[-1])
    return by_method(rng, name, kind, shape, *parameters, size=size, **options)


def multivariate_normal(rng: Any, mean: Any, cov: Any, size: Any = None, **options: Any) -> Any:
    mean = stored(mean)
    return _vectors(rng, "multivariate_normal", float, size, mean, mean, cov, **options)


def dirichlet(rng: Any, alpha: Any, size: Any = None) -> Any:
    alpha = stored(alpha)
    return _vectors(rng, "dirichlet", float, size, alpha, alpha)


def multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Any:
    pvals = stored(pvals)
    size = _shape(size, n, np.empty(pvals.shape[:-1]))
    return _vectors(rng, "multinomial", int, size, pvals, n, pvals)


# --- What differs in `RandomState`. NumPy does not export the C functions for these. ---


def random_sample(rng: Any, size: Any = None) -> Any:
    return random(rng) if size is None else _drawn(rng, "random_sample", float, size)


def rand(rng: Any, *shape: Any) -> Any:
    return random_sample(rng, shape if len(shape) else None)


def _polar_normal(rng: Any) -> float:
    """Marsaglia's method makes two numbers, and the generator keeps one for the next draw."""
    if peek_spare(rng, 0, np.int32):
        number = peek_spare(rng, 8, float)
        _keep_spare(rng, 0, 0.0)
        return number  # type: ignore[no-any-return]
    while True:
        x, y = 2.0 * np.float64(random(rng)) - 1.0, 2.0 * np.float64(random(rng)) - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            factor = np.sqrt(-2.0 * np.log(square) / square)
            _keep_spare(rng, 1, factor * x)
            return float(factor * y)


def _keep_spare(rng: Any, present: int, number: Any) -> None:
    poke_spare(rng, 0, np.int32(present))
    poke_spare(rng, 8, np.float64(number))


def legacy_standard_normal(rng: Any, size: Any = None) -> Any:
    return _polar_normal(rng) if size is None else _drawn(rng, "standard_normal", float, size)


def randn(rng: Any, *shape: Any) -> Any:
    return legacy_standard_normal(rng, shape if len(shape) else None)


def legacy_exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    if _are_single(size, scale) and _are_positive(scale):
        return float(scale) * -math.log(1.0 - random(rng))
    return _drawn(rng, "exponential", float, size, scale)


def legacy_standard_exponential(rng: Any, size: Any = None) -> Any:
    return legacy_exponential(rng, 1.0, size)


def randint(rng: Any, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return _integers(rng, "randint", low, high, size, dtype)


def legacy_choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    a = _population(a)
    if np.ndim(a) == 0:
        return _picks(rng, index(a), size, replace, p)
    require(a.ndim == 1, ValueError, "a must be 1-dimensional")
    return a[_picks(rng, len(a), size, replace, p)]


def seed(rng: Any, seed: Any = None) -> None:
    by_method(rng, "seed", None, None, seed)


_OF_BOTH = (
    uniform,
    normal,
    standard_gamma,
    permutation,
    shuffle,
    multivariate_normal,
    dirichlet,
    multinomial,
)
OF_GENERATORS: dict[str, Any] = {
    f.__name__: f
    for f in (*_OF_BOTH, random, standard_normal, standard_exponential, integers, choice, permuted)
}
OF_RANDOM_STATES: dict[str, Any] = {
    f.__name__.removeprefix("legacy_"): f
    for f in (
        *(*_OF_BOTH, random_sample, rand, randn, randint, seed, legacy_choice),
        *(legacy_standard_normal, legacy_exponential, legacy_standard_exponential),
    )
} | dict.fromkeys(("random", "ranf", "sample"), random_sample)

_SIGNATURES = """
    beta a b; binomial n p; chisquare df; exponential scale=1; f dfnum dfden; gamma shape scale=1;
    geometric p; gumbel loc=0 scale=1; hypergeometric ngood nbad nsample; laplace loc=0 scale=1;
    logistic loc=0 scale=1; lognormal mean=0 sigma=1; logseries p; negative_binomial n p;
    noncentral_chisquare df nonc; noncentral_f dfnum dfden nonc; pareto a;
    poisson lam=1; power a; rayleigh scale=1; standard_cauchy; standard_t df;
    triangular left mode right; vonmises mu kappa; wald mean scale; weibull a; zipf a
"""
DISTRIBUTIONS = {
    name: dict(parameter.partition("=")[::2] for parameter in parameters)
    for name, *parameters in map(str.split, _SIGNATURES.split(";"))
}
"""The methods that `sample` serves: their parameters before `size`, with any defaults."""
