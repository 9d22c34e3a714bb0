"""`scipy.special`, judged against SciPy."""

import subprocess
import sys

import numpy as np
import pytest

import offloom as ol
from offloom.ir.nodes import If
from tests.harness.structure import compiled
from tests.language import samples

special = pytest.importorskip("scipy.special")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_formulas_are_within_four_ulps(agrees, dtype):
    def each(x):
        errors = special.erf(x), special.erfc(x), special.ndtr(x)
        return (
            errors,
            special.expit(x),
            special.logit(x),
            special.xlogy(x, x[::-1]),
            special.entr(x),
        )

    spread = np.random.default_rng(0).normal(size=(5000, 1)) * [0.01, 0.5, 3, 15, 300]
    agrees(each, np.append(spread.astype(dtype), samples.special(dtype)), ulps=4)


def test_formulas_need_no_branch():
    code = compiled(lambda x: special.ndtr(x) * special.expit(x), np.zeros(9))
    assert code.loop.parallel and not code.all(If)


def test_other_functions_are_scipys_own(agrees):
    def bessel(x, n):
        total = np.zeros(len(x))
        for i in range(len(x)):
            total[i] = special.j0(x[i]) + special.gamma(x[i]) * special.jv(n, x[i])
        return total, special.gammaln(x), special.erf(x * 1j), special.factorial(n)

    agrees(bessel, samples.noise(5), 3)
    report = str(ol.jit(bessel).explain(samples.noise(5), 3))
    assert "calls j0 directly" in report and "calls gammaln in Python" in report


def test_softmax_and_logsumexp(agrees):
    def normalised(a):
        totals = special.logsumexp(a), special.logsumexp(a, 1, keepdims=True)
        return totals, special.softmax(a, axis=0), special.log_softmax(a, -1)

    extremes = np.array([[-np.inf, -np.inf], [np.inf, 1], [np.nan, 0], [0, -50]])
    agrees.on_each(normalised, [(samples.noise(3, 5) * 900,), (extremes,)], rtol=1e-14)


def test_scipy_is_not_imported_unasked():
    program = "import sys, offloom.driver.compiler; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
