"""Machine learning."""

import numpy as np

from benchmarks.workload import Workload


def k_means(points, start, iterations):
    n, dimensions = points.shape
    k = start.shape[0]
    centres = start.copy()
    labels = np.zeros(n, np.int64)
    for _ in range(iterations):
        for i in range(n):  # prange
            nearest = np.inf
            for c in range(k):
                distance = 0.0
                for d in range(dimensions):
                    distance += (points[i, d] - centres[c, d]) ** 2
                if distance < nearest:
                    nearest = distance
                    labels[i] = c
        sums = np.zeros((k, dimensions))
        members = np.zeros(k, np.int64)
        for i in range(n):
            members[labels[i]] += 1
            for d in range(dimensions):
                sums[labels[i], d] += points[i, d]
        for c in range(k):
            for d in range(dimensions):
                centres[c, d] = sums[c, d] / max(members[c], 1)
    return centres, labels


def k_means_numpy(points, start, iterations):
    centres, k = start, len(start)
    for _ in range(iterations):
        labels = ((centres**2).sum(axis=1) - points @ (2.0 * centres.T)).argmin(axis=1)
        sums = np.stack([np.bincount(labels, column, k) for column in points.T], axis=1)
        centres = sums / np.maximum(np.bincount(labels, minlength=k), 1)[:, None]
    return centres, labels


def point_cloud(rng, n, dimensions, k):
    points = rng.standard_normal((n, dimensions))
    return points, points[:k].copy(), 4


def softmax(logits):
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def softmax_numba(logits):
    # Numba's max has no axis, and none of its reductions has keepdims.
    out = np.empty_like(logits)
    for i in range(logits.shape[0]):  # prange
        weights = np.exp(logits[i] - logits[i].max())
        out[i] = weights / weights.sum()
    return out


def class_scores(rng, rows, classes):
    return (rng.standard_normal((rows, classes), np.float32),)


def logistic_regression(features, labels, rate, iterations):
    weights = np.zeros(features.shape[1])
    for _ in range(iterations):
        predicted = 1.0 / (1.0 + np.exp(-(features @ weights)))
        weights -= rate * ((predicted - labels) @ features) / len(labels)
    return weights


def training_set(rng, n, dimensions):
    features = rng.standard_normal((n, dimensions))
    score = features @ rng.standard_normal(dimensions) + rng.standard_normal(n)
    return features, (score > 0).astype(np.float64), 0.5, 10


WORKLOADS = [
    Workload(
        k_means,
        point_cloud,
        tiny=(30, 3, 4),
        small=(1000, 8, 8),
        large=(100_000, 8, 24),
        vectorised=k_means_numpy,
    ),
    Workload(
        softmax,
        class_scores,
        tiny=(5, 19),
        small=(128, 256),
        large=(10_000, 1000),
        for_numba=softmax_numba,
        tolerance=1e-5,
    ),
    Workload(
        logistic_regression, training_set, tiny=(25, 3), small=(1000, 16), large=(200_000, 32)
    ),
]
