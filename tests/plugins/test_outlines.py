"""The preset `outlines`, on pairs whose insides show unrelated things."""

from functools import cache

import attrs
import numpy as np
import pytest
from support import small_phantom, spread_landmarks, texture

import histowarp
from histowarp.plugin import rotation


@attrs.frozen
class Organ:
    """A phantom's section, and a noisy scan that shares nothing with it but the outline."""

    pair: object
    scan: np.ndarray
    masks: dict
    width: float

    def register(self, **options):
        options = {"pipeline": "outlines", **self.masks, **self.pair.pixel_sizes, **options}
        return histowarp.register(self.scan, self.pair.section, **options)

    def misses(self, result):
        """Return the tissue landmarks' errors and radii, as shares of the specimen's width."""
        moving, fixed = self.pair.moving_landmarks[4:], self.pair.fixed_landmarks[4:]
        errors = np.hypot(*(result.to_fixed(moving) - fixed).T)
        return errors / self.width, result.uncertainty(moving) / self.width

    def guides(self):
        chosen = spread_landmarks(self.pair, fiducials=False)
        return {
            f"{f}_guides": getattr(self.pair, f"{f}_landmarks")[chosen] for f in ("fixed", "moving")
        }


@cache
def organ(seed, stretch=1200, shrinkage=(0.92, 0.85)):
    pair = small_phantom(seed, stretch=stretch, shrinkage=shrinkage)
    photograph, section = pair.blockface_grid, pair.section_grid
    fixed = (pair.block.specimen(photograph.points(), 0) > 0).reshape(photograph.shape)
    places, layers = pair.cut.to_block(section.points())
    moving = ((pair.block.specimen(places, 0) > 0) & (layers > 0)).reshape(section.shape)
    scan = (
        150 * texture(fixed.shape, seed, 5) + 40 * texture(fixed.shape, seed + 1, 0.7) + 30 * fixed
    )
    masks = {"fixed_mask": fixed, "moving_mask": moving}
    return Organ(pair, np.uint8(scan), masks, np.sqrt(fixed.sum()))


def test_outlines_alone_place_points_within_3_percent_and_the_radius_holds_them():
    results = {seed: organ(seed).register() for seed in (1, 2, 3, 4)}
    errors, radii = np.hstack([organ(seed).misses(result) for seed, result in results.items()])
    assert errors.reshape(4, -1).mean(axis=1).max() < 0.03
    assert (errors <= radii).mean() >= 0.85 and np.median(radii) < 0.06
    for result in results.values():
        assert result.verdict == "doubtful" and "rests on the outlines" in result.reasons[0]


def test_guides_are_met_together_with_the_outlines():
    case = organ(1)
    guides = case.guides()
    guides["moving_guides"] = guides["moving_guides"] + [[4, 0], [0, 0], [0, 0], [0, 0]]
    result = case.register(**guides)
    misses = np.hypot(*(result.to_fixed(guides["moving_guides"]) - guides["fixed_guides"]).T)
    assert misses.max() < 0.01 * case.width and case.misses(result)[0].mean() < 0.02
    assert result.metrics["dice"]["overlap"] > 0.97 and "outlines and guides" in result.reasons[0]


def test_images_that_match_inside_improve_on_the_outlines():
    case = organ(1)
    result = attrs.evolve(case, scan=case.pair.blockface).register()
    assert result.verdict == "good" and case.pair.error(result.to_fixed) < 0.5


def test_a_symmetric_outline_is_left_unturned_and_its_radius_reaches_the_other_poses():
    x, y = (np.indices((200, 200))[::-1] - 99.5).reshape(2, -1)
    masks = [
        (np.hypot(*(np.column_stack([x, y]) @ rotation(angle) / (80, 50)).T) < 1).reshape(200, 200)
        for angle in (0, 0.3)
    ]
    images = [np.uint8(200 * texture((200, 200), seed, 3)) for seed in (0, 1)]
    result = histowarp.register(
        *images, fixed_mask=masks[0], moving_mask=masks[1], pipeline="outlines"
    )
    tip = 99.5 + rotation(0.3) @ (70, 0)
    assert np.abs(result.to_fixed([tip]) - (169.5, 99.5)).max() < 3
    assert result.uncertainty([tip])[0] > 130 and "turned or mirrored" in " ".join(result.reasons)


def test_a_mask_of_several_parts_is_refused():
    case = organ(1)
    halves = case.masks["fixed_mask"].copy()
    halves[:, 120:160] = False
    with pytest.raises(histowarp.InputError, match="several parts"):
        case.register(fixed_mask=halves)


def test_default_suggests_outlines_only_where_nothing_inside_the_masks_matches():
    case = organ(1)
    for scan, is_suggested in ((case.scan, True), (case.pair.blockface, False)):
        result = attrs.evolve(case, scan=scan).register(pipeline="default")
        assert ("--pipeline outlines" in " ".join(result.reasons)) == is_suggested
