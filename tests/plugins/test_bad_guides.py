"""Guides that are collinear, repeated or wrong give a right result, or name the cause."""

import numpy as np
import pytest
from support import registered, small_phantom, spread_landmarks

import histowarp
from histowarp import InputError
from histowarp_plugins._guides import agreeing

PAIR = small_phantom()
FAR = [*spread_landmarks(PAIR, fiducials=False), 4, 5, 6, 7]
FIXED, MOVING = PAIR.fixed_landmarks[FAR], PAIR.moving_landmarks[FAR]
LENGTH = np.ptp(FIXED, axis=0).max()


def register(fixed, moving):
    guides = {"fixed_guides": fixed, "moving_guides": moving}
    return histowarp.register(PAIR.blockface, PAIR.section, **guides, **PAIR.pixel_sizes)


def redo(fixed, moving):
    return histowarp.redo(registered(), fixed_guides=fixed, moving_guides=moving)


def along_a_line(count):
    moving = np.linspace(MOVING[0], MOVING[1], count)
    return PAIR.to_blockface(moving), moving


@pytest.mark.parametrize("run", [register, redo])
def test_too_few_places_and_too_many_are_refused(run):
    for guides in (along_a_line(4), (FIXED[[0, 1, 0, 1]], MOVING[[0, 1, 0, 1]])):
        with pytest.raises(InputError, match="three different places that are not on one line"):
            run(*guides)
    with pytest.raises(InputError, match="past the limit of 5,000"):
        run(np.tile(FIXED, (700, 1)), np.tile(MOVING, (700, 1)))


def test_a_rough_click_near_a_line_does_not_mirror_the_section():
    fixed, moving = along_a_line(3)
    moving[1] += 0.022 * (moving[2] - moving[0])[::-1] * (1, -1)
    fixed[1] = fixed[0] + fixed[2] - PAIR.to_blockface(moving)[1]  # On the line's other side.
    assert PAIR.error(register(fixed, moving).to_fixed) < 0.02 * LENGTH


def test_a_wrong_guide_beside_a_line_of_right_ones_is_named():
    fixed, moving = along_a_line(5)
    result = register(np.vstack([fixed, FIXED[2]]), np.vstack([moving, MOVING[3]]))
    assert PAIR.error(result.to_fixed) < 0.5 and "number 6" in result.reasons[0]


@pytest.mark.parametrize("run", [register, redo])
def test_a_wrong_guide_counts_once_however_often_it_is_given(run):
    rows = [0, 1, 2, 3, 4, 5, 0, 0]
    fixed = FIXED[rows] + np.outer(np.equal(rows, 0), (0.3 * LENGTH, 0))
    result = run(fixed, MOVING[rows])
    assert PAIR.error(result.to_fixed) < 0.5 and "number 1, 7, 8" in result.reasons[0]


def test_of_two_partners_for_one_place_the_others_choose():
    result = register(FIXED[:4], MOVING[[0, 1, 2, 0]])
    assert PAIR.error(result.to_fixed) < 0.5 and "number 4" in result.reasons[0]


@pytest.mark.parametrize(
    ("moving", "cause"),
    [(np.roll(MOVING, 1, axis=0), "in the same order"), (MOVING[:, ::-1], "x first")],
)
def test_guides_that_are_all_wrong_are_blamed(moving, cause):
    result = register(FIXED, moving)
    assert result.verdict == "doubtful" and cause in " ".join(result.reasons)


@pytest.mark.parametrize("count", [30, 1500])
def test_wrong_guides_are_outvoted_but_those_on_a_piece_of_their_own_are_not(count):
    random, fifth = np.random.default_rng(0), count // 5
    fixed = random.uniform(0, 1000, (count, 2))
    fixed = fixed[np.argsort(fixed[:, 0])]
    moving = fixed[:, ::-1] * 3 + random.normal(0, 3, (count, 2))
    moving[:fifth] -= (0, 1200)
    wrong = np.arange(fifth, count, 6)
    moving[wrong] += 3 * random.uniform(250, 900, (len(wrong), 2))
    kept = agreeing(fixed, moving, allowed=10.0)
    assert not kept[wrong].any() and np.delete(kept, wrong).mean() > 0.95
