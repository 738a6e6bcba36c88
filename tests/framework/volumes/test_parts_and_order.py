"""Stacks with a section on several slides, several on one slide, or in another order."""

import json
import runpy

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from support import ROOT, write_csv

import histowarp
from histowarp import PluginError, plugin
from histowarp.plugin import IDENTITY, Grid, Verdict
from histowarp.plugin.volumes import Link, StackAligner, StackImage
from histowarp.testing import check_component, phantom
from histowarp.testing.samples import slices, write_phantom

OPTIONS = {"report": False, "jobs": 1, "pipeline": "fast"}
CHAIN = runpy.run_path(str(ROOT / "docs/example-plugin/histowarp_example/chain.py"))["Chain"]


def block(folder, count, *, photographs):
    pairs = (phantom(n, blockface_pixel=380, section_pixel=300) for n in range(count))
    rows = [write_phantom(p, folder, f"s{n}") for n, p in enumerate(slices(pairs, 0, 100, count))]
    kept = "name", "z", "moving", "moving_pixel_size", "annotations"
    kept += ("fixed", "fixed_pixel_size") * photographs
    return [{key: row[key] for key in kept} for row in rows]


def halved(folder, row):
    """The halves overlap a little, and both have all of the section's annotations."""
    pixels = np.array(Image.open(folder / row["moving"]))
    middle = pixels.shape[1] // 2
    for name, blanked in (("left", np.s_[middle + 2 :]), ("right", np.s_[: middle - 2])):
        half = pixels.copy()
        half[:, blanked] = 244
        Image.fromarray(half).save(folder / f"{name}.png")
        yield row | {"name": name, "moving": f"{name}.png"}


def stained(plane):
    return plane.min(axis=2) < 225


@pytest.mark.parametrize("photographs", [True, False])
def test_halves_on_two_slides_fill_one_plane_and_count_once(tmp_path, photographs):
    rows, options = block(tmp_path, 3, photographs=photographs), {"fixed_camera": photographs}
    whole = histowarp.stack(
        write_csv(tmp_path / "a.csv", rows), tmp_path / "a", **OPTIONS | options
    )
    rows[1:2] = halved(tmp_path, rows[1])
    parts = histowarp.stack(
        write_csv(tmp_path / "b.csv", rows), tmp_path / "b", **OPTIONS | options
    )
    assert not any(outcome.failed for outcome in parts.outcomes)
    assert parts.volumes[0]["mm3"] == pytest.approx(whole.volumes[0]["mm3"], rel=0.12)
    before, after = (stained(tifffile.imread(built.path)[1]).sum() for built in (whole, parts))
    assert len(tifffile.imread(parts.path)) == 3 and after == pytest.approx(before, rel=0.08)
    assert ("agrees with" in " ".join(parts.outcomes[0].reasons)) != photographs


def test_two_whole_sections_with_one_z_are_doubted(tmp_path):
    rows = block(tmp_path, 3, photographs=False)
    rows[2]["z"] = rows[1]["z"]
    built = histowarp.stack(write_csv(tmp_path / "a.csv", rows), tmp_path / "a", **OPTIONS)
    assert built.outcomes[1].verdict == "doubtful"
    assert "lies on s2, which has the same z" in " ".join(built.outcomes[1].reasons)


def test_sections_on_one_slide_keep_to_their_own_planes_and_annotations(tmp_path):
    rows = block(tmp_path, 2, photographs=False)
    images = [np.array(Image.open(tmp_path / row["moving"]))[:, 25:-25] for row in rows]
    (height, width, _), marks = images[0].shape, []
    Image.fromarray(np.hstack(images)).save(tmp_path / "slide.png")
    for n, row in enumerate(rows):
        mask = np.zeros((height, 2 * width), "u1")
        mask[:, n * width : (n + 1) * width] = 255
        Image.fromarray(mask).save(tmp_path / f"{n}.png")
        row |= {"moving": "slide.png", "moving_mask": f"{n}.png", "annotations": "all.geojson"}
        box = shapely.box(n * width + 100, 120, n * width + 120, 140).__geo_interface__
        marks.append({"type": "Feature", "geometry": box, "properties": {}})
    (tmp_path / "all.geojson").write_text(json.dumps(marks))
    built = histowarp.stack(write_csv(tmp_path / "a.csv", rows), tmp_path / "a", **OPTIONS)
    for plane, image in zip(tifffile.imread(built.path), images, strict=True):
        assert stained(plane).sum() == pytest.approx(stained(image).sum(), rel=0.1)
    assert built.volumes[0]["mm3"] == pytest.approx(2 * 6**2 * 0.1, rel=0.1)


def order_doubts(depths, stains=0.0):
    """Links grow less alike with their true distance, and between two stains that take turns."""
    random, grid = np.random.default_rng(1), Grid((50, 50))
    links = [
        Link(
            first=a,
            second=b,
            steps=b - a,
            rigid=IDENTITY,
            centre=grid.centre,
            radius=20.0,
            verdict=Verdict.GOOD,
            reasons=("",),
            difference=(1 + abs(depths[a] - depths[b]) + stains * ((b - a) % 2))
            * random.lognormal(0, 0.05),
        )
        for a in range(len(depths))
        for b in range(a + 1, min(a + 4, len(depths)))
    ]
    images = {number: StackImage(grid, number) for number in range(len(depths))}
    return histowarp.create(StackAligner, "pose-graph").align(images, links).doubts


def test_a_gap_a_swap_and_names_sorted_as_text_are_named():
    assert not order_doubts(range(40)) and not order_doubts(range(40), stains=4)
    assert sorted(order_doubts([*range(8), *range(12, 20)])) == [7, 8]
    swapped = order_doubts([*range(6), 7, 6, *range(8, 14)])
    assert sorted(swapped) == [6, 7] and "swapped with the next" in swapped[6][0]
    assert sorted(order_doubts([1, 10, 11, 12, *range(2, 10)])) == [0, 1, 3, 4]


def test_an_aligner_is_a_plugin_that_is_held_to_its_contract(tmp_path):
    @plugin.component("lazy")
    class Lazy(StackAligner):
        """Leaves images as they lie."""

        forgets: bool = False

        def align(self, images, links):
            return plugin.Alignment(dict.fromkeys([*images][self.forgets :], IDENTITY), links)

    assert check_component(CHAIN) is None
    with pytest.raises(PluginError, match="px apart"):
        check_component(Lazy)
    manifest = write_csv(tmp_path / "a.csv", block(tmp_path, 2, photographs=False))
    first, second = tifffile.imread(
        histowarp.stack(manifest, tmp_path / "a", aligner=CHAIN(), **OPTIONS).path
    )
    assert (stained(first) & stained(second)).sum() > 0.85 * stained(first).sum()
    with pytest.raises(PluginError, match="every image"):
        histowarp.stack(manifest, tmp_path / "a", aligner=Lazy(forgets=True), **OPTIONS)
