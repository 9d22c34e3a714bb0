"""One stage of a time step, for all of a rank's elements.

A state has the axes (element, field, node). Its fields are p, q and the velocity.
"""

from typing import Any, NamedTuple

import numpy as np

import offloom as ol


class Tables(NamedTuple):
    derivatives: Any
    lift: Any
    face_nodes: Any
    split: Any
    """[e, s, a, x]: the gradient of coordinate a, across (s = 0) and along the axis of symmetry."""
    stiffness: Any
    lightness: Any
    """The inverse of the density."""
    across: Any
    """[e, f]: the element and the face on the other side."""
    riemann: Any
    """[e, f, out, in]: from the fields on both sides, to the rates that the upwind flux adds."""


@ol.jit(fma=True)
def stage(tables, base, dt, state, out):
    """out = base + dt * (the rate of change of state)"""
    d, lift, face_nodes, split, stiffness, lightness, across, riemann = tables
    (ndim, nodes, _), (faces, edge, _) = d.shape, lift.shape
    fields = ndim + 2
    for e in range(len(split)):
        u = state[e]
        # The rate of strain across and along the axis, and the force.
        rate = np.zeros((fields, nodes))
        for s in range(2):
            for a in range(ndim):
                flow, slope = np.zeros(nodes), np.zeros(nodes)
                for x in range(ndim):
                    flow += split[e, s, a, x] * u[2 + x]
                for m in range(nodes):
                    for n in range(nodes):
                        rate[s, n] += d[a, m, n] * flow[m]
                        slope[n] += d[a, m, n] * u[s, m]
                for x in range(ndim):
                    rate[2 + x] += split[e, s, a, x] * slope
        for f in range(faces):
            other, side = across[e, f]
            traces, flux = np.empty((2 * fields, edge)), np.zeros((fields, edge))
            for m in range(edge):
                for c in range(fields):
                    traces[c, m] = u[c, face_nodes[f, m]]
                    traces[fields + c, m] = state[other, c, face_nodes[side, m]]
            for c in range(fields):
                for k in range(2 * fields):
                    flux[c] += riemann[e, f, c, k] * traces[k]
            for c in range(fields):
                for m in range(edge):
                    for n in range(nodes):
                        rate[c, n] += lift[f, m, n] * flux[c, m]
        for s in range(2):
            out[e, s] = base[e, s] + dt * (
                stiffness[e, s, 0] * rate[0] + stiffness[e, s, 1] * rate[1]
            )
        for x in range(ndim):
            out[e, 2 + x] = base[e, 2 + x] + dt * lightness[e] * rate[2 + x]
    out[len(split) :] = 0
