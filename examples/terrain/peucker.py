"""Peucker and Douglas's rule: a cell is in a valley if it is the highest of no 2 x 2 window."""

import numpy as np

import offloom as ol


@ol.jit
def valleys(z: np.ndarray) -> np.ndarray:
    """Ties count as highest, so a plain is no valley. Nor is a cell that lacks a neighbour."""
    highest = np.maximum(np.maximum(z[:-1, :-1], z[:-1, 1:]), np.maximum(z[1:, :-1], z[1:, 1:]))
    above = np.minimum(highest[:-1, :-1], highest[:-1, 1:])
    below = np.minimum(highest[1:, :-1], highest[1:, 1:])
    mask = np.zeros(z.shape, np.bool_)
    mask[1:-1, 1:-1] = z[1:-1, 1:-1] < np.minimum(above, below)
    return mask
