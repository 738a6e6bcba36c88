"""The one test that comparisons use: a paired permutation test over specimens.

Pairs of one specimen are not independent, so the test flips the signs of whole specimens. It
assumes no normal distribution. The confidence interval holds the means that the same test would
not reject, so the two never disagree.
"""

import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from histowarp.values.arrays import Array

LEVEL = 0.05
EXACT_UP_TO = 15
"""With more specimens, `DRAWS` random sets of signs stand for all of them."""
DRAWS = 2**EXACT_UP_TO
_SIGNS_AT_ONCE = 2**22


@attrs.frozen
class Estimate:
    """A `mean` over pairs, its 95% interval, and the two-sided `p` that it is truly zero.

    The last three are NaN if there are too few `specimens` for any p to be below `LEVEL`.
    """

    mean: float
    specimens: int
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan


def specimens_needed(tests: int = 1) -> int:
    """Return the fewest that can pass one of so many tests, since the least p is 2 / 2**n."""
    return math.floor(math.log2(2 * tests / LEVEL)) + 1


def estimate(values: ArrayLike, specimens: Sequence[str]) -> Estimate:
    """Estimate the mean of each pair's value. Pairs whose value is NaN are left out."""
    given = np.asarray(values, float)
    known = np.isfinite(given)
    names, owners = np.unique(np.array(specimens)[known], return_inverse=True)
    mean = float(given[known].mean()) if known.any() else math.nan
    if len(names) < specimens_needed():
        return Estimate(mean, len(names))
    totals = np.column_stack([np.bincount(owners, given[known]), np.bincount(owners)])
    # Flipping a subset raises the overall mean exactly if the subset's own mean is negative.
    sums, counts = np.vstack([subsets @ totals for subsets in _subsets(len(names))]).T
    means = np.sort(sums[counts > 0] / counts[counts > 0])
    flips, rounding = len(means) + 1, 1e-12 * np.abs(means).max()  # One flips nothing.
    as_extreme = 1 + min((means <= rounding).sum(), (means >= -rounding).sum())
    tail = math.ceil(LEVEL / 2 * flips) - 1
    p = min(2 * int(as_extreme) / flips, 1.0)
    return Estimate(mean, len(names), float(means[tail - 1]), float(means[-tail]), p)


def _subsets(count: int) -> Iterator[Array]:
    """Yield blocks of [subset, specimen], with 1 for a member."""
    if count <= EXACT_UP_TO:
        yield np.arange(2**count)[:, None] >> np.arange(count) & 1
        return
    random, rows = np.random.default_rng(0), max(_SIGNS_AT_ONCE // count, 1)
    for first in range(0, DRAWS, rows):
        yield random.integers(0, 2, (min(rows, DRAWS - first), count), np.uint8)


def holm(p_values: ArrayLike) -> Array:
    """Correct p values for their number, by Holm's method. A NaN counts as a test, and stays."""
    given = np.asarray(p_values, float)
    order = np.argsort(given)
    corrected = np.empty_like(given)
    corrected[order] = np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1))
    return np.asarray(np.minimum(corrected, 1))
