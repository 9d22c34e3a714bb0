"""What library code can ask of the compiler. The front end gives these names their meaning."""

from __future__ import annotations

from typing import Any


class Intrinsic:
    def __init__(self, usage: str) -> None:
        self.__name__ = usage.partition("(")[0]
        self.__doc__ = usage

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"{self.__name__} only has a meaning in compiled code")


add_in_any_order = Intrinsic("add_in_any_order(total, term): a step of a running sum of floats")
axes_of = Intrinsic("axes_of(axis, ndim): the axes that an `axis` argument names, as a tuple")
by_device_blas = Intrinsic("by_device_blas(out, a, b): the product of matrices of one dtype")
by_method = Intrinsic("by_method(rng, name, kind, shape, *args): Python calls a generator's method")
by_sampler = Intrinsic("by_sampler(rng, symbol, kind, *numbers): one draw by NumPy's C function")
by_numpy = Intrinsic("by_numpy(dtype, shape, function, *args): NumPy's own result, a new array")
counting = Intrinsic("counting(start, stop, step): a range, as an int64 array")
delegate = Intrinsic("delegate(function, *args): like `by_numpy`, for results of unknown shapes")
empty_laid_out_as = Intrinsic("empty_laid_out_as(arrays, shape, dtype): in the order they agree on")
fill = Intrinsic("fill(array, value): assigns as `np.full` does, and gives the array")
has_device_blas = Intrinsic("has_device_blas(): whether `by_device_blas` can be used")
has_whole_rows = Intrinsic("has_whole_rows(array): whether its last axis is known to be contiguous")
in_any_order = Intrinsic("in_any_order(*bounds): `ol.prange`")
in_loop = Intrinsic("in_loop(): whether this is inside a loop or a recursive function")
into = Intrinsic("into(out, function, *args): has NumPy call function(*args, out=out)")
is_constant = Intrinsic("is_constant(number): whether it is known when compiling")
is_exact = Intrinsic("is_exact(): whether reductions must give NumPy's own bits")
is_legacy = Intrinsic("is_legacy(rng): whether it is a `RandomState`")
is_standalone = Intrinsic("is_standalone(): whether there will be no Python to call")
known = Intrinsic("known(number): an integer as a constant, for which the code is specialised")
likely = Intrinsic("likely(condition): the condition, or True if a guard can vouch for it")
on_device = Intrinsic("on_device(): whether parallel loops become kernels")
operands_for = Intrinsic(
    "operands_for(ufunc, operands, dtype, casting): converted as `dtype=` does"
)
peek_spare = Intrinsic("peek_spare(rng, offset, kind): reads a `RandomState`'s spare normal number")
poke_spare = Intrinsic("poke_spare(rng, offset, number): writes it")
reduce = Intrinsic("reduce(ufunc, array, axis, dtype, keepdims, initial): `ufunc.reduce`")
refuse = Intrinsic("refuse(problem, advice): a CompileError")
require = Intrinsic("require(condition, error, message, *ints_or_shapes): else raises the error")
rolled = Intrinsic(
    "rolled(array, axis, shift): pending; shift <= length, and if negative, constant"
)
table = Intrinsic("table(generator): a comprehension that is given to `np.array`")
ziggurat_tables = Intrinsic(
    "ziggurat_tables(): those of `ziggurat.py`, or None if it must not be used"
)
stored = Intrinsic("stored(data): an array in memory")
