"""Acoustic media with transverse isotropy, after Duveneck and others (2008).

The stress is p across the axis of symmetry and q along it. They are equal in an isotropic medium,
where they are minus the pressure. Thomsen's epsilon and delta measure the anisotropy.
"""

import numpy as np

from examples.files import Refused


class Medium:
    """Each property is a number or has one for each element. `tilt` turns the axis from the last
    coordinate towards the first, in degrees."""

    def __init__(self, count, ndim, speed=1.0, density=1.0, epsilon=0.0, delta=0.0, tilt=0.0):
        given = {
            "speed": speed,
            "density": density,
            "epsilon": epsilon,
            "delta": delta,
            "tilt": tilt,
        }
        for name, values in given.items():
            if np.size(values) not in (1, count) or not np.isfinite(values).all():
                raise Refused(f"the medium needs one finite {name} for each element")
        speed, density, epsilon, delta, tilt = (
            np.broadcast_to(np.ravel(values).astype(float), count) for values in given.values()
        )
        for holds, rule in (
            ((speed > 0) & (density > 0), "a positive speed and density"),
            ((epsilon >= delta) & (delta > -0.5), "epsilon >= delta > -0.5, or it is unstable"),
        ):
            if not holds.all():
                raise Refused(f"the medium of element {holds.argmin()} must have {rule}")
        self.density, self.axis = density, np.zeros((count, ndim))
        self.axis[:, 0], self.axis[:, -1] = np.sin(np.radians(tilt)), np.cos(np.radians(tilt))
        coupling = np.sqrt(1 + 2 * delta)
        relative = np.array([[1 + 2 * epsilon, coupling], [coupling, np.ones(count)]])
        self.stiffness = np.moveaxis(density * speed**2 * relative, -1, 0)
        self.fastest = speed * np.sqrt(np.maximum(1 + 2 * epsilon, 1))

    def parts(self, elements, vectors: np.ndarray) -> np.ndarray:
        """Of each vector, the part across the axis and the part along it."""
        along = self.axis[elements] * (self.axis[elements] * vectors).sum(axis=-1, keepdims=True)
        return np.stack([vectors - along, along], axis=-2)

    def modes(self, elements, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The speeds of plane waves in these directions, rising, and their polarisations."""
        parts = self.parts(elements, normals)
        squares, vectors = np.linalg.eigh(parts.swapaxes(-1, -2) @ self.stiffness[elements] @ parts)
        squares[squares < 1e-13 * squares[..., -1:]] = 0
        return np.sqrt(squares / self.density[elements][..., None]), vectors

    def impedance(self, elements, normals: np.ndarray) -> np.ndarray:
        speeds, vectors = self.modes(elements, normals)
        scaled = vectors * (self.density[elements][..., None] * speeds)[..., None, :]
        return scaled @ vectors.swapaxes(-1, -2)
