"""The element operators, without matrices. `d` differentiates along one axis of an element."""

import numpy as np

import offloom as ol


def slopes(d, u, k, j, i):
    """Of one element's values at a node, by the three reference coordinates."""
    r = s = t = 0.0
    for m in range(len(d)):
        r += d[i, m] * u[k, j, m]
        s += d[j, m] * u[k, m, i]
        t += d[k, m] * u[m, j, i]
    return r, s, t


def tested(d, fluxes, k, j, i):
    """The transpose of `slopes`."""
    total = 0.0
    for m in range(len(d)):
        total += d[m, i] * fluxes[0, k, j, m]
        total += d[m, j] * fluxes[1, k, m, i]
        total += d[m, k] * fluxes[2, m, j, i]
    return total


@ol.jit(fma=True)
def helmholtz(d, factors, mass, viscosity, shift, u, out):
    """out = (viscosity * stiffness + shift * mass) u, element by element."""
    n = len(d)
    for e in range(len(u)):
        fluxes, g = np.empty((3, n, n, n)), factors[e]
        for k, j, i in np.ndindex(n, n, n):
            r, s, t = slopes(d, u[e], k, j, i)
            fluxes[0, k, j, i] = g[0, k, j, i] * r + g[1, k, j, i] * s + g[2, k, j, i] * t
            fluxes[1, k, j, i] = g[1, k, j, i] * r + g[3, k, j, i] * s + g[4, k, j, i] * t
            fluxes[2, k, j, i] = g[2, k, j, i] * r + g[4, k, j, i] * s + g[5, k, j, i] * t
        for k, j, i in np.ndindex(n, n, n):
            out[e, k, j, i] = (
                viscosity * tested(d, fluxes, k, j, i) + shift * mass[e, k, j, i] * u[e, k, j, i]
            )


@ol.jit(fma=True)
def gradient(d, metrics, u, out):
    n = len(d)
    for e, k, j, i in np.ndindex(len(u), n, n, n):
        r, s, t = slopes(d, u[e], k, j, i)
        for x in range(3):
            m = metrics[:, x, e, k, j, i]
            out[x, e, k, j, i] = m[0] * r + m[1] * s + m[2] * t


@ol.jit(fma=True)
def weak_divergence(d, metrics, mass, v, out):
    """The integral of v times the gradient of each basis function."""
    n = len(d)
    for e in range(len(out)):
        fluxes = np.empty((3, n, n, n))
        for k, j, i, a in np.ndindex(n, n, n, 3):
            m, w = metrics[a, :, e, k, j, i], v[:, e, k, j, i]
            fluxes[a, k, j, i] = mass[e, k, j, i] * (m[0] * w[0] + m[1] * w[1] + m[2] * w[2])
        for k, j, i in np.ndindex(n, n, n):
            out[e, k, j, i] = tested(d, fluxes, k, j, i)
