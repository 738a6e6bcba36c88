"""The permutation test, held to scipy's and to brute force."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from histowarp.cohorts.manifest import Row
from histowarp.cohorts.specimens import specimens_of
from histowarp.cohorts.statistics import estimate, holm, specimens_needed


def each_alone(values):
    return estimate(values, list(map(str, range(len(values)))))


def by_scipy(values):
    options = {"permutation_type": "samples", "n_resamples": np.inf}
    return stats.permutation_test((values,), np.mean, **options).pvalue


@pytest.mark.parametrize("count", [6, 9, 12])
def test_the_p_is_scipys_and_the_interval_holds_what_it_does_not_reject(count):
    values = np.random.default_rng(count).normal(0.7, 1, count)
    found = each_alone(values)
    assert found.p == pytest.approx(by_scipy(values))
    for end, outward in ((found.low, -1e-6), (found.high, 1e-6)):
        assert by_scipy(values - end - outward) < 0.05 <= by_scipy(values - end + outward)


def test_the_papers_tuning_lowers_the_error_in_nine_cases_and_ties_in_one():
    default = [8.09, 3.03, 1.56, 0.44, 0.46, 0.43, 1.07, 0.81, 0.19, 0.45]
    optimized = [7.56, 0.41, 0.27, 0.36, 0.17, 0.22, 0.24, 0.25, 0.19, 0.18]
    found = each_alone(np.subtract(default, optimized))
    assert (found.mean, found.p) == pytest.approx((0.668, 2 / 2**9))


def test_whole_specimens_are_flipped():
    owners = np.repeat(np.arange(7), [1, 4, 2, 1, 3, 1, 5])
    values = np.random.default_rng(0).normal(0.4, 1, len(owners))
    signs = np.array(list(itertools.product((-1, 1), repeat=7)))
    flipped = (signs[:, owners] * values).mean(axis=1)
    found = estimate(np.append(values, np.nan), [*map(str, owners), "unmeasured"])
    assert found.p == pytest.approx((np.abs(flipped) >= abs(values.mean()) - 1e-12).mean())
    assert (found.mean, found.specimens) == pytest.approx((values.mean(), 7))


def test_many_specimens_agree_with_students_t():
    values = np.random.default_rng(0).normal(0.15, 1, 300)
    found, known = each_alone(values), stats.ttest_1samp(values, 0)
    assert found.p == pytest.approx(known.pvalue, abs=0.005)
    assert (found.low, found.high) == pytest.approx(known.confidence_interval(), abs=0.005)


def test_pairs_that_share_a_specimens_luck_raise_no_false_alarms():
    random, owners = np.random.default_rng(0), np.repeat(np.arange(8), 5)
    cohorts = random.normal(size=(400, 8))[:, owners] + random.normal(0, 0.3, (400, 40))
    assert np.mean([estimate(each, owners.astype(str)).p < 0.05 for each in cohorts]) < 0.07
    assert (stats.ttest_1samp(cohorts, 0, axis=1).pvalue < 0.05).mean() > 0.25


def test_holms_correction_and_the_specimens_that_it_needs():
    corrected = holm([0.01, 0.04, np.nan, 0.012, 0.5])
    assert corrected == pytest.approx([0.05, 0.12, np.nan, 0.05, 1], nan_ok=True)
    assert [specimens_needed(tests) for tests in (1, 3, 6)] == [6, 7, 8]
    assert np.isnan(each_alone([1, 2, 3, 4, 5]).p)


def test_rows_without_a_specimen_are_of_one_if_they_share_an_image():
    cells = ["a b ", "c d ", "d b ", "e f ", "atlas g X", "atlas h x", "atlas i y", "i j "]
    rows = [
        Row(name=str(number), fixed=Path(fixed), moving=Path(moving), specimen=specimen)
        for number, (fixed, moving, specimen) in enumerate(cell.split(" ") for cell in cells)
    ]
    assert specimens_of(rows) == ["(0)", "(0)", "(0)", "(3)", "X", "X", "y", "y"]
