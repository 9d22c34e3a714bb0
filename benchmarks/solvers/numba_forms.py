"""The element operators as Numba likes them: constant sizes, scratch made once for many elements,
and innermost loops that walk along memory."""

import numpy as np
from numba import njit, prange

_OPTIONS = {"fastmath": True, "error_model": "numpy"}
_CHUNKS = 16


@njit(inline="always", **_OPTIONS)
def _chunk(chunk, count):
    return range(count * chunk // _CHUNKS, count * (chunk + 1) // _CHUNKS)


def _parts(N):
    @njit(inline="always", **_OPTIONS)
    def slopes(d, dt, u, e, k, j, i):
        r = s = t = 0.0
        for m in range(N):
            r += dt[m, i] * u[e, k, j, m]
            s += d[j, m] * u[e, k, m, i]
            t += d[k, m] * u[e, m, j, i]
        return r, s, t

    @njit(inline="always", **_OPTIONS)
    def tested(d, f, k, j, i):
        total = 0.0
        for m in range(N):
            total += d[m, i] * f[0, k, j, m] + d[m, j] * f[1, k, m, i] + d[m, k] * f[2, m, j, i]
        return total

    return slopes, tested


def helmholtz(N):
    slopes, tested = _parts(N)

    @njit(parallel=True, **_OPTIONS)
    def operator(d, g, mass, viscosity, shift, u, out):
        for chunk in prange(_CHUNKS):
            f, dt = np.empty((3, N, N, N)), d.T.copy()
            for e in _chunk(np.int64(chunk), len(u)):
                for k in range(N):
                    for j in range(N):
                        for i in range(N):
                            r, s, t = slopes(d, dt, u, e, k, j, i)
                            rs, rt, st = g[e, 1, k, j, i], g[e, 2, k, j, i], g[e, 4, k, j, i]
                            f[0, k, j, i] = g[e, 0, k, j, i] * r + rs * s + rt * t
                            f[1, k, j, i] = rs * r + g[e, 3, k, j, i] * s + st * t
                            f[2, k, j, i] = rt * r + st * s + g[e, 5, k, j, i] * t
                for k in range(N):
                    for j in range(N):
                        for i in range(N):
                            own = shift * mass[e, k, j, i] * u[e, k, j, i]
                            out[e, k, j, i] = viscosity * tested(d, f, k, j, i) + own

    return operator


def gradient(N):
    slopes, _ = _parts(N)

    @njit(parallel=True, **_OPTIONS)
    def operator(d, m, u, out):
        dt = d.T.copy()
        for e in prange(len(u)):
            for k in range(N):
                for j in range(N):
                    for i in range(N):
                        r, s, t = slopes(d, dt, u, e, k, j, i)
                        for x in range(3):
                            out[x, e, k, j, i] = (
                                m[0, x, e, k, j, i] * r
                                + m[1, x, e, k, j, i] * s
                                + m[2, x, e, k, j, i] * t
                            )

    return operator


def weak_divergence(N):
    _, tested = _parts(N)

    @njit(parallel=True, **_OPTIONS)
    def operator(d, m, mass, v, out):
        for chunk in prange(_CHUNKS):
            f = np.empty((3, N, N, N))
            for e in _chunk(np.int64(chunk), len(out)):
                for a in range(3):
                    for k in range(N):
                        for j in range(N):
                            for i in range(N):
                                total = 0.0
                                for x in range(3):
                                    total += m[a, x, e, k, j, i] * v[x, e, k, j, i]
                                f[a, k, j, i] = mass[e, k, j, i] * total
                for k in range(N):
                    for j in range(N):
                        for i in range(N):
                            out[e, k, j, i] = tested(d, f, k, j, i)

    return operator


def stage(DIM, NODES, EDGE):
    fields = DIM + 2

    @njit(parallel=True, **_OPTIONS)
    def operator(
        d, lift, face_nodes, split, stiffness, lightness, across, riemann, base, dt, u, out
    ):
        for chunk in prange(_CHUNKS):
            rate, flow, slope = np.empty((fields, NODES)), np.empty(NODES), np.empty(NODES)
            traces, flux = np.empty((2 * fields, EDGE)), np.empty(EDGE)
            for e in _chunk(np.int64(chunk), len(split)):
                for c in range(fields):
                    for n in range(NODES):
                        rate[c, n] = 0.0
                for s in range(2):
                    for a in range(DIM):
                        for n in range(NODES):
                            total = slope[n] = 0.0
                            for x in range(DIM):
                                total += split[e, s, a, x] * u[e, 2 + x, n]
                            flow[n] = total
                        for m in range(NODES):
                            first, second = flow[m], u[e, s, m]
                            for n in range(NODES):
                                rate[s, n] += d[a, m, n] * first
                                slope[n] += d[a, m, n] * second
                        for x in range(DIM):
                            factor = split[e, s, a, x]
                            for n in range(NODES):
                                rate[2 + x, n] += factor * slope[n]
                for f in range(DIM + 1):
                    other, side = across[e, f, 0], across[e, f, 1]
                    for m in range(EDGE):
                        near, far = np.uint64(face_nodes[f, m]), np.uint64(face_nodes[side, m])
                        for c in range(fields):
                            traces[c, m], traces[fields + c, m] = u[e, c, near], u[other, c, far]
                    for c in range(fields):
                        for m in range(EDGE):
                            total = 0.0
                            for k in range(2 * fields):
                                total += riemann[e, f, c, k] * traces[k, m]
                            flux[m] = total
                        for n in range(NODES):
                            total = rate[c, n]
                            for m in range(EDGE):
                                total += lift[f, m, n] * flux[m]
                            rate[c, n] = total
                for s in range(2):
                    first, second = stiffness[e, s, 0], stiffness[e, s, 1]
                    for n in range(NODES):
                        out[e, s, n] = base[e, s, n] + dt * (
                            first * rate[0, n] + second * rate[1, n]
                        )
                for c in range(2, fields):
                    factor = dt * lightness[e]
                    for n in range(NODES):
                        out[e, c, n] = base[e, c, n] + factor * rate[c, n]

    return operator
