"""Recurrences over strings and graphs."""

import numpy as np

from benchmarks.workload import Workload


def edit_distances(query, reads):
    """Levenshtein distance from one DNA sequence to each of many."""
    count, length = reads.shape
    distances = np.empty(count, np.int64)
    for r in range(count):  # prange
        row = np.arange(length + 1)
        for i in range(len(query)):
            diagonal = row[0]
            row[0] = i + 1
            for j in range(length):
                substitution = diagonal + (1 if query[i] != reads[r, j] else 0)
                diagonal = row[j + 1]
                row[j + 1] = min(substitution, diagonal + 1, row[j] + 1)
        distances[r] = row[length]
    return distances


def edit_distances_numpy(query, reads):
    count, length = reads.shape
    offsets = np.arange(length + 1, dtype=np.int32)
    rows = np.tile(offsets, (count, 1))
    for i, base in enumerate(query):
        rows[:, 1:] = np.minimum(rows[:, :-1] + (reads != base), rows[:, 1:] + 1)
        rows[:, 0] = i + 1
        # A run of insertions is a running minimum, once each column's offset is taken off.
        rows = np.minimum.accumulate(rows - offsets, axis=1) + offsets
    return rows[:, -1].astype(np.int64)


def dna_reads(rng, count, length):
    return rng.integers(0, 4, length, np.uint8), rng.integers(0, 4, (count, length), np.uint8)


def floyd_warshall(distance):
    for k in range(distance.shape[0]):
        distance[:, :] = np.minimum(distance, distance[:, k : k + 1] + distance[k : k + 1, :])


def floyd_warshall_numba(distance):
    # Numba does not parallelise broadcasting.
    for k in range(distance.shape[0]):
        onward = distance[k].copy()
        for i in range(distance.shape[0]):  # prange
            via = distance[i, k]
            for j in range(distance.shape[1]):
                distance[i, j] = min(distance[i, j], via + onward[j])


def road_lengths(rng, n):
    distance = rng.integers(1, 1000, (n, n), np.int32)
    np.fill_diagonal(distance, 0)
    return (distance,)


WORKLOADS = [
    Workload(
        edit_distances,
        dna_reads,
        tiny=(3, 9),
        small=(32, 64),
        large=(1000, 150),
        vectorised=edit_distances_numpy,
    ),
    Workload(
        floyd_warshall,
        road_lengths,
        tiny=(9,),
        small=(80,),
        large=(700,),
        for_numba=floyd_warshall_numba,
    ),
]
