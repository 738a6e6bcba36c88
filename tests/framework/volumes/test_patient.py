"""A patient's case: a DICOM series with a mask, and a manifest with quadrants."""

import json
import shutil

import attrs
import nibabel
import numpy as np
import pytest
import shapely
from PIL import Image
from support import read_csv, texture, whole, write_csv

import histowarp
from histowarp import InputError, plugin
from histowarp.inputs.volumes import open_volume
from histowarp.plugin import Grid
from histowarp.testing import Block, block_to_scan
from histowarp.testing.samples import write_phantoms

QUICK = {"use": "sweep", "candidates": 200}
QUADRANTS = [f"quadrant-{letter}" for letter in "abcd"]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Every file lies in a folder that names the patient."""
    folder = tmp_path_factory.mktemp("patient") / "SMITH_J"
    write_phantoms(folder, count=3, pixel_size="350um", spacing="4mm", patient=True)
    (folder / "dicom").rename(folder / "SMITH_JOHN")
    return folder


def locate(case, manifest, output, **options):
    options = {"scan_mask": case / "mask.nii.gz", "seen_from": "inferior"} | options
    return histowarp.locate(case / "SMITH_JOHN", manifest, output, finder=QUICK, **options)


@pytest.fixture(scope="module")
def found(case):
    return locate(case, case / "sections.csv", case / "out")


def truth(case, name):
    table = np.loadtxt(case / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :2], table[:, 2:]


def miss(case, name, run):
    points, true = truth(case, name)
    return np.median(np.linalg.norm(run.to_scan(points) - true, axis=1))


def test_quadrants_and_whole_sections_lie_on_the_scan_and_the_tumour_counts_once(case, found):
    assert [outcome.name for outcome in found.outcomes] == ["01", *QUADRANTS, "03"]
    for outcome in found.outcomes:
        assert not outcome.failed
        assert miss(case, outcome.name, histowarp.load(case / "out" / outcome.name)) < 1
    places = Grid((500, 500), (100, 100), (-25_000, -25_000)).points()
    true = sum((Block(0).tumour(places, z) > 0).sum() for z in (-4000, 0, 4000)) * 0.1**2 * 4
    assert found.volumes == [{"class": "Tumor", "label": 1, "mm3": pytest.approx(true, rel=0.12)}]


def test_quadrants_join_into_one_whole_mount(case, found, tmp_path):
    runs = [case / "out" / name for name in QUADRANTS]
    (path,) = histowarp.merge(runs, tmp_path / "whole.ome.tif", mosaic=True)
    image = histowarp.open_image(path)
    stained = (whole(image).min(axis=2) < 235).sum() * np.prod(image.info.pixel_size)
    places = Grid((700, 700), (100, 100), (-35_000, -35_000)).points()
    assert stained == pytest.approx((Block(0).specimen(places, 0) > 0).sum() * 100**2, rel=0.12)


def test_every_output_says_where_and_none_names_the_patient(case, found):
    row, true = read_csv(case / "out/summary.csv")[0], truth(case, "01")[1]
    centre = np.float64([row[f"centre_{axis}_mm"] for axis in "xyz"])
    assert np.linalg.norm(centre - true.mean(axis=0)) < 4
    assert float(row["tilt_degrees"]) == pytest.approx(
        np.degrees(np.arccos(block_to_scan()[2, 2])), abs=2
    )
    assert (row["orientation"], row["seen_from"]) == ("axial", "inferior")
    index = open_volume(case / "SMITH_JOHN").to_voxels(centre)[2]
    assert abs(int(row["nearest_slice"]) - 1 - index) < 0.8
    page = (case / "out/01/report.html").read_text()
    assert f"nearest to slice {row['nearest_slice']}" in page and 'href="../index.html"' in page
    assert "cuts.png" in (case / "out/index.html").read_text()
    run = histowarp.load(case / "out/01")
    radii = run.uncertainty(truth(case, "01")[0]) * run.fixed.grid.pixel / 1000
    assert radii.min() >= run.location.depth_error > 0.05
    for file in filter(lambda path: path.is_file(), (case / "out").rglob("*")):
        assert b"SMITH" not in file.read_bytes() and b"PHANTOM" not in file.read_bytes()


def test_redo_moves_a_plane_in_depth_and_locate_then_keeps_it(case, found, tmp_path, cli):
    out = shutil.copytree(case / "out", tmp_path / "out")
    before, (points, _) = histowarp.load(out / "03"), truth(case, "03")
    words = "redo", out / "03", "--depth", "-1mm", "-o", out / "03", "--overwrite", "--no-report"
    assert "--scan" in cli(*words, status=2).err
    assert "not the scan" in cli(*words, "--scan", case / "mask.nii.gz", status=2).err
    assert b"SMITH" not in (out / "03/result.json").read_bytes()
    assert "Plane: centre at" in cli(*words, "--scan", case / "SMITH_JOHN").out
    step = histowarp.load(out / "03").to_scan(points) - before.to_scan(points)
    assert np.allclose(step @ block_to_scan()[:3, 2], -1, atol=0.05)
    rows = [row | {"moving": case / row["moving"]} for row in read_csv(case / "sections.csv")]
    rows = [row | {"annotations": case / row["annotations"]} for row in (rows[0], rows[-1])]
    again = locate(case, write_csv(tmp_path / "a.csv", rows), out, report=False)
    assert [outcome.kept for outcome in again.outcomes] == [False, True]
    first, last = (
        histowarp.load(out / name).to_scan(truth(case, name)[0]) for name in ("01", "03")
    )
    apart = (last.mean(axis=0) - first.mean(axis=0)) @ block_to_scan()[:3, 2]
    assert apart == pytest.approx(7, abs=0.5)


def test_redo_follows_guides_in_the_plane(case, found):
    run, (points, true) = histowarp.load(case / "out/01"), truth(case, "01")
    guides = {"moving_guides": points[::8], "fixed_guides": run.location.plane.nearest(true[::8])}
    again = histowarp.redo(run, **guides)
    assert miss(case, "01", again) < 1 and "moving_guides" in again.hints
    assert np.array_equal(
        again.source("fixed").read(0, np.s_[0:9, 0:9])[..., 0], run.location.pixels[:9, :9]
    )


def test_solvers_that_do_not_better_the_search_are_overruled(case):
    @plugin.component("astray")
    class Astray(plugin.Solver):
        """Moves the section by 3 mm."""

        def apply(self, state):
            return state.refined(plugin.Affine.about(np.eye(2), (0, 0), (3000, 0)))

    pipeline = {"stages": ["contrast", "tissue-mask", Astray()], "judge": False}
    run = locate(case, case / "01.png", None, moving_pixel_size="227.5um", pipeline=pipeline)
    assert miss(case, "01", run) < 1


def test_without_shared_texture_it_goes_by_the_outlines(case):
    mask = open_volume(case / "mask.nii.gz")
    noise = np.random.default_rng(0).normal(500, 50, mask.voxels.shape)
    options = {"scan_mask": mask, "seen_from": "inferior", "finder": QUICK}
    scan = attrs.evolve(mask, voxels=noise)
    run = histowarp.locate(scan, case / "01.png", moving_pixel_size="227.5um", **options)
    assert run.verdict == "doubtful" and "follows the mask's outline" in " ".join(run.reasons)
    places = run.to_scan(truth(case, "01")[0])
    assert mask.voxels[tuple(np.rint(mask.to_voxels(places)).astype(int).T)].mean() > 0.85


def test_near_stands_in_for_a_mask(case):
    options = {"moving_pixel_size": "227.5um", "scan_mask": None}
    run = locate(case, case / "01.png", None, near="14,-28,53", **options)
    assert miss(case, "01", run) < 1
    for near, cause in (("1,2", "three millimetres"), ("-120,30,55", "opposite sign")):
        with pytest.raises(InputError, match=cause):
            locate(case, case / "01.png", None, near=near, **options)


def test_a_section_listed_at_a_wrong_z_is_moved_and_a_lost_one_is_named(case, tmp_path):
    """It is listed 6 mm too deep, and must come to within half a slice."""
    Image.fromarray(np.full((300, 300), 240, "u1")).save(tmp_path / "blank.png")
    rows = [row | {"moving": case / row["moving"]} for row in read_csv(case / "sections.csv")]
    rows = [row | {"annotations": case / row["annotations"]} for row in rows]
    rows[-1]["z"] = "14mm"
    rows.append(rows[0] | {"name": "lost", "moving": "blank.png", "z": "-4mm"})
    found = locate(case, write_csv(tmp_path / "a.csv", rows), tmp_path / "out", report=False)
    for outcome in found.outcomes[1:]:
        assert miss(case, outcome.name, histowarp.load(tmp_path / "out" / outcome.name)) < 1.5
    assert "it was moved to where it fits" in "".join(r for o in found.outcomes for r in o.reasons)
    assert found.outcomes[0].status == "error" and found.volumes[0]["missing"] == "lost"


@pytest.fixture
def atlas(case, tmp_path):
    """Two regions that meet at x = 12 mm. A float32 cannot hold the first one's number."""
    mask = nibabel.load(case / "mask.nii.gz")
    x = nibabel.affines.apply_affine(mask.affine, np.moveaxis(np.indices(mask.shape), 0, -1))[
        ..., 0
    ]
    labels = np.where(x < 12, 614454277, 7).astype("u4")
    nibabel.Nifti1Image(labels, mask.affine).to_filename(path := tmp_path / "atlas.nii.gz")
    return path


@pytest.mark.parametrize(
    "names",
    ["id,name\n7,=right\n614454277,left\n", '7 1 2 3 1 1 1 "=right"\n614454277 left 1 2 3 4\n'],
)
def test_cells_are_counted_in_an_atlass_regions(case, found, atlas, names, tmp_path, cli):
    (tmp_path / "names.txt").write_text(names)
    options = "--regions", atlas, "--region-names", tmp_path / "names.txt"
    cli("points", case / "out/01", case / "01.csv", "-o", tmp_path / "cells.csv", *options)
    cells = read_csv(tmp_path / "cells.csv")
    for cell in (cell for cell in cells if abs(float(cell["true_x_mm"]) - 12) > 2):
        left = float(cell["true_x_mm"]) < 12
        assert (cell["region"], cell["region_name"]) == (("7", "'=right"), ("614454277", "left"))[
            left
        ]
    places = Grid((700, 700), (100, 100), (-35_000, -35_000)).points()
    tissue = np.insert(places[Block(0).specimen(places, -4000) > 0], 2, -4000, axis=1) / 1000
    left = (tissue @ block_to_scan()[0, :3] < 0).sum() / 100
    counts = read_csv(tmp_path / "cells-regions.csv")
    assert [float(row["mm2"]) for row in counts] == pytest.approx(
        [len(tissue) / 100 - left, left], 0.1
    )
    assert [int(row["count"]) for row in counts] == [
        sum(cell["region"] == row["region"] for cell in cells) for row in counts
    ]


def test_regions_keep_their_numbers_in_parquet_and_may_be_an_image(case, found, atlas, tmp_path):
    from pyarrow import parquet

    run, output = histowarp.load(case / "out/01"), tmp_path / "a.parquet"
    histowarp.carry_points(run, case / "01.csv", output, regions=atlas)
    assert set(parquet.read_table(output)["region"].to_pylist()) == {7, 614454277}
    stripes = np.indices(run.fixed.grid.shape, "u2")[1] // 20
    histowarp.carry_points(run, case / "01.csv", tmp_path / "b.csv", regions=stripes)
    rows = read_csv(tmp_path / "b.csv")
    assert [int(row["region"]) for row in rows] == [round(float(row["X"])) // 20 for row in rows]
    with pytest.raises(InputError, match="not labels"):
        histowarp.carry_points(
            run, case / "01.csv", tmp_path / "c.csv", regions=texture(stripes.shape)
        )


def test_annotations_get_their_places_in_the_scan(case, found, atlas, tmp_path):
    run, (points, true) = histowarp.load(case / "out/01"), truth(case, "01")
    shapes = [shapely.MultiPoint(points + 0.5), shapely.Polygon(points[[0, 20, -1]] + 0.5)]
    features = [
        {"type": "Feature", "geometry": s.__geo_interface__, "properties": {}} for s in shapes
    ]
    (given := tmp_path / "a.geojson").write_text(json.dumps(features))
    histowarp.carry_points(run, given, tmp_path / "b.geojson", scan=True, regions=atlas)
    rows = read_csv(tmp_path / "b-scan.csv")
    places = np.float64([[row[f"scan_{axis}_mm"] for axis in "xyz"] for row in rows])
    assert np.median(np.linalg.norm(places[: len(true)] - true, axis=1)) < 1
    assert {row["shape"] for row in rows[len(true) :]} == {"2"}
    assert sum(int(row["count"]) for row in read_csv(tmp_path / "b-regions.csv")) == len(true) + 1
