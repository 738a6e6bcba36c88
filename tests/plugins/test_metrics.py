import numpy as np
import PIL.Image
import pytest
from scipy import stats
from support import small_phantom, texture

import histowarp
from histowarp.plugin import Metric, component

IMAGE = texture((60, 80))


def measured(metric, moving=IMAGE, shift=(0, 0), **options):
    spec = {"stages": ["contrast"], "metrics": [metric], "judge": False}
    start = [[1, 0, shift[0]], [0, 1, shift[1]]]
    (figures,) = histowarp.register(
        IMAGE, moving, start=start, pipeline=spec, **options
    ).metrics.values()
    return figures


def test_anhirs_figures_follow_their_definitions():
    moving = np.array([[10.0, 10], [30, 20], [50, 40], [70, 30]])
    fixed = np.add(moving, [[3, 0], [3, 4], [1, 0], [3, -2]])
    points = {"fixed_landmarks": fixed, "moving_landmarks": moving}
    sizes = {"fixed_pixel_size": "2um", "moving_pixel_size": "3um"}
    known = {"median_rtre": 0.02, "mean_rtre": 0.02, "max_rtre": 0.04, "robustness": 0.75}
    assert measured("anhir", shift=(3, 0), **points, **sizes) == pytest.approx(known)
    assert measured("anhir", **points)["robustness"] == 0


def test_mutual_information_is_that_of_the_grey_values():
    seen = []

    @component("watched")
    class Watched(type(histowarp.create(Metric, "mutual-information"))):
        def measure(self, state, landmarks):
            seen.extend(image.pixels for image in state.images())
            return super().measure(state, landmarks)

    masks = {"fixed_mask": np.ones((60, 80), bool), "moving_mask": np.ones((60, 80), bool)}
    apart = measured(Watched(), shift=(2, 0), **masks)
    joint = stats.contingency.crosstab(*(np.minimum(32 * p, 31).astype(int) for p in seen)).count
    independent = stats.contingency.expected_freq(joint)
    assert apart["bits"] == pytest.approx(stats.entropy(joint, independent, 2, axis=None))
    together = measured(Watched(), **masks)
    entropy = stats.entropy(np.histogram(seen[2], 32, (0, 1))[0], base=2)
    assert together == pytest.approx({"bits": entropy, "normalised": 2}, rel=0.01)
    assert apart["bits"] < entropy / 2


def test_labels_may_be_colours_at_another_size_but_not_jpeg(tmp_path):
    colours = np.zeros((60, 80, 3), np.uint8)
    colours[10:30, 20:40], colours[40:50, 20:60] = (255, 0, 0), (0, 0, 255)
    PIL.Image.fromarray(colours).save(tmp_path / "a.png")
    PIL.Image.fromarray(colours).save(tmp_path / "a.jpg")
    colours[:4, :4] = 0, 255, 0  # A label that only one image has cannot be matched.
    PIL.Image.fromarray(colours[::2, ::2]).save(tmp_path / "b.png")
    metric = {"use": "label-dice", "fixed": tmp_path / "a.png", "moving": tmp_path / "b.png"}
    known = {"mean": 0.85, "min": 0.8, "overlap:#ff0000": 0.8, "overlap:#0000ff": 0.9}
    assert measured(metric, shift=(4, 0)) == pytest.approx(known)
    with pytest.raises(histowarp.InputError, match="blends labels"):
        measured(metric | {"fixed": tmp_path / "a.jpg"})


def test_one_transform_scores_alike_whichever_stages_led_to_it():
    pair = small_phantom()
    start = histowarp.numerics.fit_affine(pair.moving_landmarks, pair.fixed_landmarks).matrix
    metrics = ["dice", "mutual-information", "jacobian", "consistency"]
    pipelines = (
        ["clutter", "contrast", "tissue-mask", "polarity"],
        ["clutter", {"use": "tissue-mask", "size": 64}],
        [{"use": "working-grid", "size": 40}],
    )
    first, *others = (
        histowarp.register(
            pair.blockface,
            pair.section,
            start=start,
            pipeline={"stages": stages, "metrics": metrics, "judge": False},
        ).metrics
        for stages in pipelines
    )
    assert list(first) == metrics and first["dice"]["overlap"] > 0.9 and others == [first, first]


def test_an_override_reaches_a_metrics_option():
    spec = {"stages": ["contrast"], "metrics": ["tre", "mutual-information"]}
    assert histowarp.compose(spec, {"metrics.mutual-information.bins": 8}).metrics[1].bins == 8
    with pytest.raises(histowarp.SpecError, match="unknown metric of this pipeline 'dice'"):
        histowarp.compose(spec, {"metrics.dice.size": 8})
