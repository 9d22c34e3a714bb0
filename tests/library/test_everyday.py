"""The wider library. Each case is one way in which a function is commonly written.

Most go through the interpreter, since it is the translation that they test.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import offloom as ol
from tests.comparison import Tolerance, assert_same_run, run
from tests.harness.interpreted import Interpreted
from tests.harness.structure import compiled
from tests.language.samples import noise, whole


def translates(function, raises=()):
    """`function` takes a vector, a matrix, a cube, some indices and a number."""
    arguments = noise(4), noise(3, 4), noise(2, 3, 4), np.array([2, 0, 2, 1]), 3
    expected = run(function, arguments)
    assert isinstance(expected.error, raises or type(None))
    assert_same_run(run(Interpreted(function).at("frontend"), arguments), expected, CLOSE)


CLOSE = Tolerance(rtol=1e-13)
RAMP = np.vectorize(lambda x, slope: x * slope if x > 0 else 0)
CASES = {
    "mgrid": lambda v, a, t, k, n: (np.mgrid[:n, 5:0:-2], np.mgrid[-1 : 1 : n * 1j, 0:2:0.5]),
    "ogrid": lambda v, a, t, k, n: (np.ogrid[0:1:1j, :n], np.ogrid[n:0, :2], np.mgrid[0:1:5j]),
    "r_": lambda v, a, t, k, n: (np.r_[0, v, 1:n], np.c_[k, v], a[np.s_[1:, ::2]]),
    "einsum views": lambda v, a, t, k, n: (np.einsum("ii->i", a[:, 1:]), np.einsum("Ba", a)),
    "einsum sums": lambda v, a, t, k, n: (np.einsum("i,i", k, k), np.einsum("iij", t[:, 1:])),
    "einsum broadcasts": lambda v, a, t, k, n: (
        np.einsum("...j,...j", t, a),
        np.einsum("ij,jk", a[:, :1], a.T),
        np.einsum(",i", n, k > 0),
    ),
    "einsum matrices": lambda v, a, t, k, n: (
        np.einsum("bij,bkj->bki", t, t),
        np.einsum(t, [0, 1, 2], t, [3, 1, 4], [4, 0, 2, 3]),
        np.einsum("ij,kj,lkm,m->li", a, a, t, v, optimize=True),
    ),
    "tensordot": lambda v, a, t, k, n: (np.tensordot(t, a), np.tensordot(t, a, (1, 0))),
    "out": lambda v, a, t, k, n: (np.sum(a, 0, out=v), np.dot(v, v), k.clip(1, n, k)),
    "ufunc options": lambda v, a, t, k, n: (
        np.divide(v, k, out=v, where=k > 0),
        np.add(k, n, dtype=np.float32),
        np.multiply(a[0], 9, out=k, casting="unsafe"),
    ),
    "rare ufuncs": lambda v, a, t, k, n: (np.ldexp(v, k), np.add.reduceat(a, k, 1), np.modf(-v)),
    "factorisations": lambda v, a, t, k, n: (
        np.linalg.eigh(a @ a.T).eigenvalues,
        np.linalg.svd(a, full_matrices=False),
        np.linalg.lstsq(a.T, v),
        np.linalg.matrix_power(a[:, 1:], n),
    ),
    "eig": lambda v, a, t, k, n: (
        np.linalg.eig(a[:, 1:] - a[:, 1:].T),
        np.linalg.eigvals(np.eye(n)),
    ),
    "fft": lambda v, a, t, k, n: (
        np.fft.fftshift(np.fft.fftn(t)),
        np.fft.irfft2(np.fft.rfft2(a, (n, 6))),
        np.fft.rfftfreq(n, 0.5),
    ),
    "sizes that depend on data": lambda v, a, t, k, n: (
        np.unique(k, return_counts=True),
        np.percentile(a, [25, 75], axis=1),
        np.histogram(v, "auto"),
    ),
    "rare options": lambda v, a, t, k, n: (
        np.pad(v, n, "linear_ramp"),
        np.mean(a, 1, where=k > 0),
        np.linspace(0, 1, n, retstep=True),
    ),
    "views": lambda v, a, t, k, n: (
        sliding_window_view(a, (2, n)),
        np.diagonal(t, -1, 1, 2),
        np.array_split(v, 3),
        np.split(a, [1, n], 1),
        np.squeeze(t[:1, :, None]),
    ),
    "rearranging": lambda v, a, t, k, n: (
        np.diff(a, prepend=0),
        np.roll(a, (1, -n), (0, 1)),
        np.kron(v, a),
        np.dstack((a, a)),
    ),
    "selecting": lambda v, a, t, k, n: (
        np.take_along_axis(a, np.argsort(a), 1),
        a[np.ix_(k, k > 0)],
        np.ravel_multi_index((k, k), (n, 5)),
        np.apply_along_axis(np.cumsum, 1, t),
    ),
    "putting": lambda v, a, t, k, n: (
        np.put(t, [0, -1], k),
        np.putmask(v, k > 0, 0.0),
        np.put_along_axis(a, a.argmax(1)[:, None], 0, 1),
    ),
    "flat": lambda v, a, t, k, n: (a.T.flat[n], a.T.flat[::5], sum(t.flat), len(t.flat)),
    "mapping": lambda v, a, t, k, n: (
        RAMP(a - 1, k),
        np.vectorize(lambda x: x // 2, otypes=[float])(k),
        np.piecewise(v, [v < 1], [lambda x: -x, n]),
    ),
    "statistics": lambda v, a, t, k, n: (np.corrcoef(a), np.nanstd(np.where(k, a, np.nan), 1)),
}
ERRORS = {
    "mgrid": lambda v, a, t, k, n: np.mgrid[n:0, :2],
    "einsum's shapes": lambda v, a, t, k, n: np.einsum("ij,jk", a, a),
    "einsum's diagonal": lambda v, a, t, k, n: np.einsum("ii", a),
    "einsum's subscripts": lambda v, a, t, k, n: np.einsum("ij->k", a),
    "tensordot": lambda v, a, t, k, n: np.tensordot(a[:, :1], a, 1),
    "out": lambda v, a, t, k, n: np.sum(a, 1, out=v),
    "percentile": lambda v, a, t, k, n: np.percentile(v, 100 + n),
    "window": lambda v, a, t, k, n: sliding_window_view(v, n + 2),
}


@pytest.mark.parametrize("name", CASES)
def test_results(name):
    translates(CASES[name])


@pytest.mark.parametrize("name", ERRORS)
def test_errors(name):
    translates(ERRORS[name], ValueError)


def test_compiled_throughout(agrees):
    def field(a, n):
        x, y = np.ogrid[-1 : 1 : n * 1j, :4]
        a.flat[::5] = 2
        return np.einsum("ij,kj,k->i", x + y, a, a[:, 0]), np.unique(a, return_counts=True)

    agrees.on_each(field, [(whole(3, 4), 5), (whole(1, 4), 1)], rtol=1e-14)


def test_einsum_fuses_with_its_neighbours():
    def distances(a, b):
        return np.sqrt(np.einsum("ij,ij->i", a, b) ** 2)

    code = compiled(distances, whole(5, 20), whole(5, 20, seed=1))
    assert len(code.allocations) == 1 and code.loops[0].parallel


def test_einsum_leaves_large_matrix_products_to_blas():
    product = ol.jit(lambda a, b: np.einsum("abk,kc->cab", a, b))
    assert "calls matmul" in str(product.explain(noise(9, 9, 64), noise(64, 64)))


def test_exact_contractions(agrees):
    def contract(a, v):
        return np.einsum("ij,j,j->i", a, v, v), np.tensordot(a, v, 1)

    agrees.with_options(exact=True)(contract, noise(3, 99), noise(99))


def test_a_shape_can_be_assigned_while_an_array_has_one_name(agrees):
    def flattened(n):
        rows, columns = np.mgrid[:n, :2]
        rows.shape = columns.shape = 2 * n
        return rows * columns

    def shared(n):
        a = b = np.zeros(n)
        a.shape = n, 1
        return b

    agrees(flattened, 3)
    with pytest.raises(ol.CompileError, match="one name"):
        ol.jit(shared)(3)
