"""Section 4 of Barouti, Keren, Kogan and Malinovsky: clusters of nodes whose drifts cancel."""

import numpy as np

from eigenwatch.models.arrays import Matrix


def partition(histories: Matrix, alpha: float, norm: float) -> list[int]:
    """For each node, the first node of its cluster, in the greedy partition of least quality.

    A cluster's quality is the norm of its mean history, plus `alpha` for each member.

    >>> partition(np.array([[1.0], [0.1], [-0.9]]), alpha=0.3, norm=2)
    [0, 1, 0]
    """
    heads = np.arange(len(histories))
    best = heads.copy()
    longest = np.linalg.norm(histories, norm, axis=1).max(initial=0)
    if not longest:
        return list(map(int, best))
    sums, sizes, firsts = histories / longest, np.ones(len(heads)), heads.copy()
    least = np.inf
    while True:
        means = np.linalg.norm(sums, norm, axis=1) / sizes
        if (quality := (means + alpha * sizes).max()) < least:
            least, best = quality, heads.copy()
        # The largest cluster only grows, so past this point no partition can do better.
        if len(sizes) <= 2 or alpha * sizes.max() >= least:
            return list(map(int, best))
        worst = int(means.argmax())
        joint = sizes + sizes[worst]
        merged = np.linalg.norm(sums + sums[worst], norm, axis=1) / joint + alpha * joint
        merged[worst] = np.inf
        kept, gone = sorted((worst, int(merged.argmin())))
        heads[heads == firsts[gone]] = firsts[kept]
        sums[kept] += sums[gone]
        sizes[kept] += sizes[gone]
        stay = np.arange(len(sizes)) != gone
        sums, sizes, firsts = sums[stay], sizes[stay], firsts[stay]
