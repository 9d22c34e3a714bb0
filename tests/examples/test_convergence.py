"""The solvers against analytic solutions."""

import numpy as np
import pytest

from examples.acoustic_dg import mesh as simplices
from examples.acoustic_dg.medium import Medium
from examples.acoustic_dg.solver import BOUNDARIES, Acoustics
from examples.wave_fd.solver import Waves, inner, ricker, stable_step
from tests.examples import solutions


def order(coarse, fine, ratio=2):
    return np.log(coarse / fine) / np.log(ratio)


def plane_wave_error(ndim, degree, h, dt, steps, exact_in_time):
    """In the middle of a grid whose edges are too far away to matter."""
    k, reach = np.array([1.0, 0.7, 0.4][:ndim]), steps * degree // 2
    shape = (2 * reach + 3,) * ndim
    waves = Waves(
        np.full(shape, 1.5), h, dt, np.zeros(steps), [0] * ndim, [0] * (ndim - 1), degree, 0
    )
    phase, omega = np.tensordot(k, h * np.indices(waves.shape), 1), 1.5 * np.linalg.norm(k)
    if exact_in_time:  # The frequency at which the steps in time make no error.
        omega = 2 / dt * np.arcsin(omega * dt / 2)
    errors = []
    for shift in (0, np.pi / 2):
        waves.old.local[...], waves.now.local[...] = (
            np.sin(phase + shift + omega * t) for t in (dt, 0)
        )
        waves.run(range(steps))
        exact = inner(np.sin(phase + shift - omega * dt * steps), waves.margin)
        errors.append(inner(waves.field() - exact, reach))
    return np.hypot(*errors).max()


@pytest.mark.parametrize(("ndim", "degree"), [(2, 2), (2, 4), (2, 8), (3, 8)])
def test_finite_differences_in_space(ndim, degree):
    errors = (plane_wave_error(ndim, degree, h, 0.05, 4, True) for h in (0.5, 0.25))
    assert order(*errors) == pytest.approx(degree, abs=0.15)


def test_finite_differences_in_time():
    errors = (plane_wave_error(2, 8, 0.1, 0.4 / steps, steps, False) for steps in (20, 40))
    assert order(*errors) == pytest.approx(2, abs=0.1)


def test_the_sponge_absorbs_and_the_limit_of_the_time_step_is_sharp():
    def loudness(dt):
        wavelet = ricker(0.1, dt * np.arange(600))
        waves = Waves(np.ones((41, 41)), 1.0, dt, wavelet, (20, 20), (20,))
        waves.run(range(600))
        traces = abs(waves.seismogram()[5])
        return traces[200:].max() / traces[:200].max()

    limit = stable_step(8, 2, 1.0, 1.0)
    assert loudness(limit) < 0.02 and loudness(1.01 * limit) > 1e6


def flow_error(*arguments):
    solver, exact = solutions.flow(*arguments)
    return solver.error(exact)


def test_spectral_elements_in_time():
    errors = (flow_error("taylor-green", (3, 3, 1), 7, 0.4 / n, n) for n in (10, 20))
    assert order(*errors) == pytest.approx(2, abs=0.15)


def test_spectral_elements_in_space_between_walls():
    coarse, fine = (flow_error("kovasznay", (n, n, n // 2), 3, 0.002, 10) for n in (4, 8))
    assert order(coarse, fine) > 3.7
    assert flow_error("kovasznay", (4, 4, 2), 7, 0.002, 10) < coarse / 1000


def evolved(solver, exact, duration):
    solver.start(lambda xyz: exact(xyz, 0))
    steps = int(duration / solver.stable_step()) + 1
    for _ in range(steps):
        solver.step(duration / steps)
    return solver.norm(solver.fields() - exact(solver.xyz, duration))


TILTED = {"epsilon": 0.3, "delta": 0.1, "tilt": 35.0}


@pytest.mark.parametrize(
    ("ndim", "degree", "properties"),
    [(2, 2, {}), (2, 2, {"epsilon": 0.3, "delta": 0.1}), (2, 3, TILTED), (3, 2, TILTED)],
)
def test_galerkin_plane_waves(ndim, degree, properties):
    k = 2 * np.pi * np.array([1, *[0] * (ndim - 2), 1])

    def error(cells):
        mesh = simplices.box(ndim, cells, periodic=True)
        medium = Medium(len(mesh.corners), ndim, 1.5, 2.0, **properties)
        # From the equations themselves: the faster wave of this wave vector.
        along = medium.axis[0] * (medium.axis[0] @ k)
        parts = np.array([k - along, along])
        squares, vectors = np.linalg.eigh(parts.T @ medium.stiffness[0] @ parts / 2.0)
        omega, v = np.sqrt(squares[-1]), vectors[:, -1]
        amplitudes = np.r_[-medium.stiffness[0] @ parts @ v / omega, v][:, None, None]
        solver = Acoustics(mesh, medium, degree)
        return evolved(
            solver, lambda x, t: amplitudes * np.sin(np.tensordot(k, x, 1) - omega * t), 0.2
        )

    # Coarse tetrahedra have not quite reached the asymptotic rate, and fine ones take too long.
    coarse, margin = (12, 0.1) if ndim == 2 else (6, 0.3)
    assert order(error(coarse), error(2 * coarse)) > degree + 1 - margin


@pytest.mark.parametrize("boundary", ["rigid", "free"])
def test_galerkin_standing_waves(boundary):
    def exact(xyz, t):
        x, y = np.pi * xyz - np.pi / 2 * (boundary == "free")
        p, swing = np.cos(x) * np.cos(y) * np.cos(2**0.5 * np.pi * t), np.sin(2**0.5 * np.pi * t)
        return np.array(
            [p, p, *(-swing / 2**0.5 * np.array([np.sin(x) * np.cos(y), np.cos(x) * np.sin(y)]))]
        )

    def error(cells):
        mesh = simplices.box(2, cells)
        return evolved(Acoustics(mesh, Medium(len(mesh.corners), 2), 3, boundary), exact, 0.3)

    assert order(error(4), error(8)) > 3.7


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize(("ndim", "degree"), [(2, 3), (3, 2)])
def test_galerkin_gains_no_energy_in_a_rough_medium(boundary, ndim, degree):
    mesh, rng = simplices.box(ndim, 3), np.random.default_rng(1)
    speed, density, extra, delta, tilt = rng.random((5, len(mesh.corners)))
    medium = Medium(
        len(speed),
        ndim,
        1 + speed,
        1 + 3 * density,
        0.05 + delta / 4 + extra / 4,
        delta / 4,
        90 * tilt,
    )
    solver = Acoustics(mesh, medium, degree, boundary)
    solver.start(lambda xyz: rng.normal(size=(ndim + 2, *xyz.shape[1:])))
    compliance = np.linalg.cholesky(np.linalg.inv(medium.stiffness))
    energies = []
    for _ in range(6):
        fields = solver.fields()
        stress = np.einsum("est,sen->ten", compliance, fields[:2])
        energies.append(solver.norm(np.r_[stress, np.sqrt(medium.density)[:, None] * fields[2:]]))
        for _ in range(40):
            solver.step(solver.stable_step())
    assert (np.diff(energies) < 0).all()
