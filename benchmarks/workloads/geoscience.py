"""Distances on the globe, and terrain."""

import numpy as np

from benchmarks.workload import Workload


def track_length(latitude, longitude):
    """Kilometres along a GPS track given in degrees, by the haversine formula."""
    phi = latitude * (np.pi / 180.0)
    lam = longitude * (np.pi / 180.0)
    north = np.sin(0.5 * (phi[1:] - phi[:-1])) ** 2
    east = np.cos(phi[1:]) * np.cos(phi[:-1]) * np.sin(0.5 * (lam[1:] - lam[:-1])) ** 2
    return np.sum(2.0 * 6371.0 * np.arcsin(np.sqrt(north + east)))


def gps_track(rng, n):
    return 48.0 + rng.normal(0, 0.01, n).cumsum(), 11.0 + rng.normal(0, 0.01, n).cumsum()


def hillshade(height, spacing, azimuth, altitude):
    east = (height[1:-1, 2:] - height[1:-1, :-2]) / (2.0 * spacing)
    north = (height[:-2, 1:-1] - height[2:, 1:-1]) / (2.0 * spacing)
    towards_sun = east * np.sin(azimuth) + north * np.cos(azimuth)
    light = (np.sin(altitude) - np.cos(altitude) * towards_sun) / np.sqrt(1.0 + east**2 + north**2)
    return 255.0 * np.maximum(light, 0.0)


def terrain(rng, n):
    return rng.standard_normal((n, n)).cumsum(axis=0).cumsum(axis=1), 30.0, 5.5, 0.8


WORKLOADS = [
    Workload(track_length, gps_track, tiny=(37,), small=(5_000,), large=(2_000_000,)),
    Workload(hillshade, terrain, tiny=(12,), small=(150,), large=(2000,)),
]
