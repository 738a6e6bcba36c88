"""The kernel of `feature-fit`."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array


@numerics.kernel
def mean_distance(
    fixed: Array, moving: Array, valid: Array, samples: Array, places: Array
) -> float:
    """Return the mean Euclidean distance from the sampled [row, column]s to their (x, y) places."""
    rows, columns, length = moving.shape
    total, count, one = 0.0, 0, np.float32(1)
    for n in range(len(samples)):
        row, column = samples[n, 0], samples[n, 1]
        x, y = places[n, 0], places[n, 1]
        if not (0 <= x < columns - 1 and 0 <= y < rows - 1 and valid[int(y), int(x)]):
            continue
        left, top = int(x), int(y)
        fx, fy, squared = np.float32(x - left), np.float32(y - top), np.float32(0)
        for i in range(length):
            upper = (one - fx) * moving[top, left, i] + fx * moving[top, left + 1, i]
            lower = (one - fx) * moving[top + 1, left, i] + fx * moving[top + 1, left + 1, i]
            gap = (one - fy) * upper + fy * lower - fixed[row, column, i]
            squared += gap * gap
        total = total + np.sqrt(squared)
        count = count + 1
    return total / count / 255 if count else 1e6
