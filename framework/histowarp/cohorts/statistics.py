"""The paper's statistics, for errors that are paired by image."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike


def paired_tests(first: ArrayLike, second: ArrayLike) -> dict[str, float]:
    """Test the differences `first - second`, two-sided. A p is NaN where its test cannot be made.

    A low `shapiro_p` says that they are not normal, so that Wilcoxon's p is the one to read.
    """
    from scipy import stats

    differences = np.subtract(first, second, dtype=float)
    testable = len(differences) >= 3 and np.ptp(differences) > 1e-12
    tests = {
        "t_test_p": partial(stats.ttest_1samp, popmean=0),
        "wilcoxon_p": stats.wilcoxon,
        "shapiro_p": stats.shapiro,
    }
    chances = {
        k: float(test(differences).pvalue) if testable else math.nan for k, test in tests.items()
    }
    return {"mean_difference": float(differences.mean()), **chances}
