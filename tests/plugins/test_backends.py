import numpy as np
import pytest
from support import small_phantom, texture

import histowarp
from histowarp import InputError, Registry
from histowarp.plugin import FeatureExtractor, Optimizer, ParametricModel


def names(kind):
    return [cls.name for cls in Registry.installed().all_of(kind)]


def errors(pair, pipeline, **overrides):
    """Return the median landmark error in pixels before the last stage that moved, and after it."""
    marks = {"fixed_landmarks": pair.fixed_landmarks, "moving_landmarks": pair.moving_landmarks}
    result = histowarp.register(
        pair.blockface,
        pair.section,
        pipeline=pipeline,
        overrides=overrides,
        **marks,
        **pair.pixel_sizes,
    )
    return [step.metrics["tre"]["fixed_median_px"] for step in result.steps if step.metrics][-2:]


def linear_errors(**overrides):
    """Start `feature-fit` a few pixels off on a section that is only turned."""
    pair = small_phantom(angle=3, mirrored=False, shrinkage=(1, 1), stretch=0, tear=0, fold=0)
    return errors(
        pair,
        ["contrast", "tissue-mask", "polarity", {"name": "fit", "use": "feature-fit"}],
        **overrides,
    )


@pytest.mark.parametrize("features", sorted(set(names(FeatureExtractor)) - {"haematoxylin"}))
def test_every_extractor_works_with_every_solver_at_the_same_alpha(features):
    before, after = errors(small_phantom(), "paper", **{"flow.features": features})
    assert before > 1 and after < 0.6 * before
    assert errors(small_phantom(), "default", **{"flow.solver.features": features})[1] < 0.4
    before, after = linear_errors(**{"fit.features": features})
    assert after < 0.4 and before > 2


def test_haematoxylin_features_align_two_sections():
    first, second = (
        small_phantom(angle=angle, stretch=bend) for angle, bend in ((0, 0), (70, 600))
    )
    overrides = {f"{stage}.solver.features": "haematoxylin" for stage in ("coarse", "flow")}
    result = histowarp.register(first.section, second.section, overrides=overrides)
    assert second.error(lambda points: first.to_blockface(result.to_fixed(points))) < 0.4


@pytest.mark.parametrize("optimizer", names(Optimizer))
@pytest.mark.parametrize("transform", names(ParametricModel))
def test_every_transform_works_with_every_optimizer(transform, optimizer):
    before, after = linear_errors(**{"fit.transform": transform, "fit.optimizer": optimizer})
    assert after < 0.8 and before > 2


def test_tv_l1_swaps_in_with_one_setting():
    assert errors(small_phantom(), "default", **{"flow.solver": "tv-l1"})[1] < 0.4


@pytest.mark.parametrize("angle", [0, 100, 180, -70])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_edge_baseline_resolves_half_turns_and_mirroring(angle, mirrored):
    assert max(errors(small_phantom(angle=angle, mirrored=mirrored), "edge")) < 3


def test_the_edge_baseline_asks_for_masks_and_uses_them():
    pixels = texture((120, 120), sigma=1)
    with pytest.raises(InputError, match="--fixed-mask"):
        histowarp.register(pixels, pixels, pipeline=["fourier-icp"])
    mask = np.zeros((120, 120), bool)
    mask[20:90, 30:60] = mask[70:90, 30:75] = True
    result = histowarp.register(
        pixels, pixels, pipeline="edge", fixed_mask=mask, moving_mask=np.rot90(mask)
    )
    assert np.abs(result.to_moving([[40, 30]]) - (30, 79)).max() < 1


def test_refining_in_tiles_leaves_no_seams():
    pair = small_phantom()
    points = np.mgrid[80:200:3, 70:170:3].reshape(2, -1).T

    def refined(tile):
        stage = {
            "use": "refine",
            "tile": tile,
            "solver": {"solver": {"levels": 1, "top_radius": 3, "subpixel": True}},
        }
        spec = {"extends": "default", "stages": [stage]}
        return histowarp.register(
            pair.blockface, pair.section, pipeline=spec, **pair.pixel_sizes
        ).to_moving(points)

    assert np.percentile(np.abs(refined(128) - refined(2048)), 99) < 0.3
