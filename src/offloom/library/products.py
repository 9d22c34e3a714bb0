"""Products of vectors and matrices, and linear algebra."""

import math
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import (
    by_device_blas,
    by_numpy,
    delegate,
    has_device_blas,
    has_whole_rows,
    into,
    is_exact,
    is_standalone,
    likely,
    on_device,
    reduce,
    require,
    stored,
)
from offloom.library.shapes import flat

_MISMATCH = "shapes {} and {} are not aligned for a matrix product"
_SMALL_PRODUCT = 16384
"""Multiplications that take less time than a call of BLAS."""
_SMALL_ON_DEVICE = 2**21
_FEW_ROWS, _UNCACHED = 8, 2**23
"""BLAS copies the right factor, which costs more than multiplying so few rows by so much of it."""
_DEPTH, _WIDTH, _GROUP = 256, 2000, 4


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, /) -> Any:
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return matmul(stored(a), stored(b))
    require(a.ndim > 0 and b.ndim > 0, ValueError, "matmul: an operand has no dimensions")
    require(a.shape[-1] == b.shape[-min(b.ndim, 2)], ValueError, _MISMATCH, a.shape, b.shape)
    dtype = np.result_type(a, b)
    inexact = dtype.kind in "fc"
    shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1]
    shape += b.shape[-1:] if b.ndim > 1 else ()
    if inexact and is_exact():
        return by_numpy(dtype, shape, np.matmul, a, b)
    if b.ndim == 1:
        return reduce(np.add, a * b, -1, dtype)
    if a.ndim == 1:
        return reduce(np.add, a[:, None] * b, -2, dtype)
    if a.ndim > 2 and b.ndim == 2:
        # A stack with one right factor is one tall matrix.
        rows = np.ascontiguousarray(a).reshape(math.prod(a.shape[:-1]), len(b))
        return matmul(rows, b).reshape(shape)
    a, b, out = stored(a), stored(b), np.empty(shape, dtype)
    if on_device() or (is_standalone() and len(shape) > 2):
        if (
            has_device_blas()
            and inexact
            and len(shape) == 2
            and likely(a.size * b.shape[1] > _SMALL_ON_DEVICE)
        ):
            return by_device_blas(out, a.astype(dtype, copy=False), b.astype(dtype, copy=False))
        stack = shape[:-2]
        _multiply(
            np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + b.shape[-2:]), out
        )
        return out
    if not is_standalone() and (len(shape) > 2 or (inexact and not _is_small(a, b))):
        may_stream = len(shape) == 2 and dtype.kind == "f" and has_whole_rows(b)
        if may_stream and _is_thin(a, b):
            return _in_one_pass(a, b, out)
        return into(out, np.matmul, a, b)
    for row in range(len(a)):
        out[row] = 0
        for inner in range(len(b)):
            for column in range(b.shape[1]):
                out[row, column] += a[row, inner] * b[inner, column]
    return out


def _is_small(a: Any, b: Any) -> Any:
    """Or it only mixes two long rows into a few."""
    return likely(a.size * b.shape[1] <= _SMALL_PRODUCT or (len(b) <= 2 and len(a) <= _FEW_ROWS))


def _is_thin(a: Any, b: Any) -> Any:
    return not (likely(len(a) > _FEW_ROWS) or likely(b.size < _UNCACHED) or likely(len(b) < _DEPTH))


def _in_one_pass(a: Any, b: Any, out: Any) -> Any:
    """Each panel of `b` has sums of its own, which stay in the cache and bound the rounding."""
    out[...] = 0
    for top in range(0, len(b), _DEPTH):
        for left in range(0, b.shape[1], _WIDTH):
            depth, width = min(_DEPTH, len(b) - top), min(_WIDTH, b.shape[1] - left)
            sums, groups = np.zeros((_FEW_ROWS, _WIDTH), out.dtype), depth // _GROUP
            for group in range(groups):
                _add_terms(sums, a, b, top + group * _GROUP, _GROUP, left, width)
            for inner in range(groups * _GROUP, depth):
                _add_terms(sums, a, b, top + inner, 1, left, width)
            for row in range(len(a)):
                for column in range(width):
                    out[row, left + column] += sums[row, column]
    return out


def _add_terms(sums: Any, a: Any, b: Any, top: int, count: int, left: int, width: int) -> None:
    """All rows at once, so that memory is never idle. Spare ones repeat the last."""
    steps, rows = tuple(range(count)), tuple(range(_FEW_ROWS))
    factors = tuple(tuple(a[min(row, len(a) - 1), top + step] for step in steps) for row in rows)
    for column in range(width):
        terms = tuple(b[top + step, left + column] for step in steps)
        for row in rows:
            total = sums[row, column]
            for step in steps:
                total += factors[row][step] * terms[step]
            sums[row, column] = total


def _multiply(a: Any, b: Any, out: Any) -> None:
    for row in range(len(out)):
        if out.ndim > 2:
            _multiply(a[row], b[row], out[row])
        else:
            for column in range(out.shape[1]):
                total = out.dtype.type(0)
                for inner in range(len(b)):
                    total += a[row, inner].astype(out.dtype) * b[inner, column].astype(out.dtype)
                out[row, column] = total


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return dot(stored(a), stored(b))
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if b.ndim <= 2 or a.ndim == 1:
        return matmul(a, b)
    require(a.shape[-1] == b.shape[-2], ValueError, _MISMATCH, a.shape, b.shape)
    shape = a.shape[:-1] + b.shape[:-2] + b.shape[-1:]
    return by_numpy(np.result_type(a, b), shape, np.dot, a, b)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return matmul(np.ravel(a).conj(), np.ravel(b))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    b = stored(b)
    return dot(a, b if b.ndim < 2 else np.swapaxes(b, -1, -2))


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return flat(a)[:, None] * flat(b)


@implements(np.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = stored(a), stored(b)
    require(a.ndim > 0 and b.ndim > 0, ValueError, "at least one array has zero dimension")
    message = "compiled code takes the cross product of 3-vectors only"
    require(a.shape[-1] == 3 and b.shape[-1] == 3, ValueError, message)
    out = np.empty(np.broadcast_shapes(a.shape, b.shape), np.result_type(a, b))
    for x, y, z in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        out[..., x] = a[..., y] * b[..., z] - a[..., z] * b[..., y]
    return out


@implements(np.trace)
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    a, b = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    require(a.shape[-1] == b.shape[-1], ValueError, _MISMATCH, a.shape, b.shape)
    dtype = np.result_type(a, b)
    if is_exact():
        return by_numpy(dtype, np.broadcast_shapes(a.shape, b.shape)[:-1], np.vecdot, a, b)
    return reduce(np.add, a.conj() * b, -1, dtype)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = stored(a), stored(b)
    ndim = max(a.ndim, b.ndim)
    a, b = a[(*(None,) * (ndim - a.ndim), ...)], b[(*(None,) * (ndim - b.ndim), ...)]
    blocks = a[(*(slice(None), None) * ndim, ...)] * b[(*(None, slice(None)) * ndim, ...)]
    shape = tuple(a.shape[axis] * b.shape[axis] for axis in range(ndim))
    return np.asarray(blocks, order="C").reshape(shape)[()]


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    """NumPy chooses the order by the shapes."""
    factors = tuple(stored(a) for a in arrays)
    shape = factors[0].shape[:-1] + factors[-1].shape[1:]
    return by_numpy(np.result_type(*factors), shape, np.linalg.multi_dot, factors)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    a = stored(a)
    if n == 1 and a.ndim > 1 and a.shape[-1] == a.shape[-2]:
        return a
    if a.dtype.kind not in "fc" and not likely(n >= 0):
        return by_numpy(np.float64, a.shape, np.linalg.matrix_power, a, n)
    return by_numpy(a.dtype, a.shape, np.linalg.matrix_power, a, n)


def _inexact(*operands: Any) -> Any:
    """The dtype in which `np.linalg` gives its results."""
    return np.result_type(*[a if a.dtype.kind in "fc" else np.float64 for a in operands])


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    if not isinstance(x, np.ndarray) or x.dtype.kind not in "fc":
        x = np.asarray(x)
        return norm(x.astype(_inexact(x)), ord, axis, keepdims)
    require(np.size(0 if axis is None else axis) <= 2, ValueError, "too many axes for a norm")
    if ord is None and not is_exact():
        squares = np.square(x.real) + np.square(x.imag) if x.dtype.kind == "c" else np.square(x)
        return np.sqrt(reduce(np.add, squares, axis, None, keepdims))
    x = stored(x)
    model = reduce(np.add, x.real, axis, None, keepdims)
    return by_numpy(model.dtype, model.shape, np.linalg.norm, x, ord, axis, keepdims)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    a = stored(a)
    return by_numpy(_inexact(a), a.shape, np.linalg.inv, a)


@implements(np.linalg.cholesky)
def cholesky(a: Any, /) -> Any:
    a = stored(a)
    return by_numpy(_inexact(a), a.shape, np.linalg.cholesky, a)


@implements(np.linalg.det)
def det(a: Any) -> Any:
    a = stored(a)
    return by_numpy(_inexact(a), a.shape[:-2], np.linalg.det, a)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = stored(a), stored(b)
    shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
    return by_numpy(_inexact(a, b), shape, np.linalg.solve, a, b)


def _as_complex(function: Any, a: Any) -> Any:
    """Run by Python. NumPy gives real eigenvalues and vectors if all happen to be real."""
    found = function(a)
    if isinstance(found, tuple):
        return type(found)(*(part.astype(np.result_type(part, 1j)) for part in found))
    return found.astype(np.result_type(found, 1j))


def _complex_eig(a: Any) -> Any:
    return _as_complex(np.linalg.eig, a)


_DROPS_IMAGINARY_ZEROS = np.linalg.eigvals(np.eye(1)).dtype.kind == "f"


def _are_real(values: Any, a: Any) -> Any:
    return _DROPS_IMAGINARY_ZEROS and a.dtype.kind != "c" and np.all(values.imag == 0)


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    a = stored(a)
    found = delegate(_complex_eig, a)
    return type(found)(found[0].real, found[1].real) if _are_real(found[0], a) else found


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    a = stored(a)
    values = by_numpy(
        np.result_type(_inexact(a), 1j), a.shape[:-1], _as_complex, np.linalg.eigvals, a
    )
    return values.real if _are_real(values, a) else values


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    a = stored(a)
    return by_numpy(_inexact(a.real), a.shape[:-1], np.linalg.eigvalsh, a, UPLO)
