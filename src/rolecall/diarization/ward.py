"""Ward's agglomerative clustering of weighted means, in time linear in their number."""

import numpy as np

from rolecall.utils.arrays import Floats, Ints

_BLOCK_ROWS = 400


def cluster_by_ward(sums: Floats, cluster_count: int) -> Ints:
    """Label (rows, size + 1) weighted sums, whose last column is the weight, with at most `cluster_count` labels.

    Past one block of rows, each block is first reduced to a quarter of its rows.
    """
    if len(sums) <= max(_BLOCK_ROWS, 5 * cluster_count):
        return _cluster_exactly(sums, cluster_count)
    blocks = np.array_split(sums, -(-len(sums) // _BLOCK_ROWS))
    labels = [_cluster_exactly(block, len(block) // 4) for block in blocks]
    reduced = [sum_by_label(block, block_labels) for block, block_labels in zip(blocks, labels, strict=True)]
    offsets = np.cumsum([0, *map(len, reduced[:-1])])
    inner = np.concatenate([block_labels + offset for block_labels, offset in zip(labels, offsets, strict=True)])
    return cluster_by_ward(np.concatenate(reduced), cluster_count).take(inner)


def _cluster_exactly(sums: Floats, cluster_count: int) -> Ints:
    """Merge the pair with the least w1 w2 / (w1 + w2) |mean1 - mean2|^2, updated by Lance and Williams's rule."""
    weights = sums[:, -1].astype(float)
    means = sums[:, :-1] / weights[:, None]
    squares = (means**2).sum(axis=1)
    costs = (squares[:, None] + squares - 2 * means @ means.T) / (1 / weights[:, None] + 1 / weights)
    np.fill_diagonal(costs, np.inf)
    labels = np.arange(len(sums))
    for _ in range(len(sums) - cluster_count):
        kept, merged = divmod(int(costs.argmin()), len(sums))
        joined = (weights + weights[kept]) * costs[kept] + (weights + weights[merged]) * costs[merged]
        weights[kept] += weights[merged]
        costs[kept] = costs[:, kept] = (joined - weights * costs[kept, merged]) / (weights + weights[kept])
        costs[merged] = costs[:, merged] = np.inf
        labels[labels == merged] = kept
    return renumber_labels(labels)


def sum_by_label(rows: Floats, labels: Ints) -> Floats:
    """Return (labels, columns): the sum of each label's `rows`."""
    sums: Floats = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float32) @ rows
    return sums


def renumber_labels(labels: Ints) -> Ints:
    """Return the same grouping, numbered from 0 without gaps."""
    numbers: Ints = np.unique(labels, return_inverse=True)[1]
    return numbers
