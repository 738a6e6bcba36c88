"""Connected components of a mask, by union-find over its runs of pixels.

Masks of tissue have few runs, so this is several times as fast as a pass over every pixel.
"""

import numpy as np

from histowarp.numerics.compiling import inlined, kernel
from histowarp.values.arrays import Array, for_kernel


def label(mask: Array) -> tuple[Array, Array]:
    """Number the 4-connected parts of (rows, columns) booleans from 1, as `scipy.ndimage` does.

    Return the numbers, and each number's area in pixels. The background's counts as 0.
    """
    if mask.ndim != 2:
        raise ValueError("label takes a (rows, columns) mask")
    # An empty column ends each row's last run, so that runs are spans of the flat array.
    padded = np.zeros((len(mask), mask.shape[1] + 1), np.bool_)
    padded[:, :-1] = mask
    ends = np.flatnonzero(np.diff(padded.ravel(), prepend=False))
    labels = np.zeros(mask.shape, np.intp)
    return labels, _number_runs(for_kernel(ends[::2]), for_kernel(ends[1::2]), labels)


@inlined
def _root(parents: Array, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _number_runs(starts: Array, stops: Array, labels: Array) -> Array:
    stride, flat, parents = labels.shape[1] + 1, labels.ravel(), np.arange(len(starts))
    first_above = 0
    for run in range(len(starts)):
        while stops[first_above] <= starts[run] - stride:
            first_above += 1
        above = first_above
        while starts[above] < stops[run] - stride:
            own, other = _root(parents, run), _root(parents, above)
            parents[max(own, other)] = min(own, other)
            above += 1
    numbers, areas, count = np.zeros(len(starts), np.intp), np.zeros(len(starts) + 1, np.intp), 0
    for run in range(len(starts)):
        root = _root(parents, run)
        count += root == run
        number = numbers[run] = count if root == run else numbers[root]
        areas[number] += stops[run] - starts[run]
        row = starts[run] // stride
        flat[starts[run] - row : stops[run] - row] = number
    return areas[: count + 1]
