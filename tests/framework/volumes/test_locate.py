import attrs
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from support import read_csv, small_phantom, texture, torn_phantom, whole, write_csv

import histowarp
from histowarp import InputError, PluginError, locate, numerics, plugin
from histowarp.inputs.volumes import open_volume
from histowarp.plugin.volumes import Volume
from histowarp.testing import Block, block_to_scan, phantom_scan
from histowarp.testing.samples import write_phantoms

QUICK = {"use": "sweep", "candidates": 200}


def in_block(places):
    """Return (n, 3) places of the scan in the block's own µm."""
    return (
        1000
        * (np.column_stack([places, np.ones(len(places))]) @ np.linalg.inv(block_to_scan()).T)[
            :, :3
        ]
    )


def misses(result, pair):
    true = np.column_stack(
        [pair.to_block(pair.moving_landmarks), np.full(len(pair.groups), pair.z)]
    )
    return np.linalg.norm(in_block(result.to_scan(pair.moving_landmarks)) - true, axis=1) / 1000


@pytest.fixture(scope="module")
def scan():
    return phantom_scan(Block(1), (0.8, 0.8, 1.2))


@pytest.fixture(scope="module")
def located(scan, tmp_path_factory):
    """The scan is stored with its axes permuted and one of them flipped, in µm."""
    folder = tmp_path_factory.mktemp("located")
    image = nibabel.Nifti1Image(scan.voxels, np.diag([1000, 1000, 1000, 1]) @ scan.affine)
    image = image.as_reoriented([[2, 1], [0, -1], [1, 1]])
    image.header.set_xyzt_units("micron")
    image.to_filename(folder / "scan.nii.gz")
    locate(folder / "scan.nii.gz", torn_phantom().section, folder / "run")
    return histowarp.load(folder / "run")


def test_a_torn_section_is_found_without_its_pixel_size(located):
    assert located.verdict != "failed" and sum(piece.placed for piece in located.pieces) == 2
    assert np.percentile(misses(located, torn_phantom())[4:], 90) < 0.8
    assert "onto its plane in scan.nii.gz" in (located.folder / "report.html").read_text()


def test_points_get_scan_coordinates_and_an_atlas_comes_onto_the_section(
    located, scan, tmp_path, cli
):
    points = torn_phantom().moving_landmarks[4:]
    write_csv(tmp_path / "a.csv", [{"x": x, "y": y} for x, y in points])
    cli("points", located.folder, tmp_path / "a.csv", "-o", tmp_path / "b.csv", "--scan")
    places = np.float64(
        [[row[f"scan_{a}_mm"] for a in "xyz"] for row in read_csv(tmp_path / "b.csv")]
    )
    assert np.allclose(places, located.to_scan(points), atol=1e-4)
    atlas = SimpleITK.GetImageFromArray(np.indices((20, 20, 20), "u2")[2])
    atlas.SetSpacing((5, 5, 5)), atlas.SetOrigin((-60, -20, 5))
    SimpleITK.WriteImage(atlas, file := tmp_path / "atlas.nrrd")
    cli("warp", located.folder, file, "--to", "moving", "--labels", "-o", tmp_path / "atlas.png")
    x, y = np.rint(points).astype(int).T
    found = whole(histowarp.open_image(tmp_path / "atlas.png"))[y, x, 0]
    expected = [
        atlas[atlas.TransformPhysicalPointToIndex(at)] for at in (places * (-1, -1, 1)).tolist()
    ]
    assert np.mean(found == expected) > 0.9 and len(set(found)) > 5


def test_part_of_a_cross_section_is_found_by_its_pixel_size(scan):
    pair = small_phantom(angle=0, mirrored=False)
    part = pair.section[:, :215]
    result = locate(scan, part, axis="z", moving_pixel_size="200um", finder=QUICK)
    assert np.median(misses(result, pair)[pair.moving_landmarks[:, 0] < 205]) < 0.8


def test_the_pipelines_matcher_decides_the_plane():
    """Two planes have the same edges, and only a matcher that heeds polarity tells them apart."""

    @plugin.component("signed-gradients")
    class SignedGradients(plugin.Matcher):
        """Expects the section to have the scan's tones, or with a `sign` of -1 their negative."""

        sign: int = 1

        def extract(self, image):
            slopes = np.array(np.gradient(image.pixels)) * numerics.erode(image.valid, 1)
            slopes /= np.hypot(*slopes) + 0.01
            return np.array([*slopes, 0 * slopes[0]]) * (
                self.sign if image.frame == "moving" else 1
            )

    disc = np.hypot(*(np.indices((48, 48)) - 24)) < 18
    pattern = 2 * (texture((48, 48)) > 0.5) - 1
    voxels = 0.5 + 0.3 * (disc * pattern)[..., None] * np.repeat([0, 1, -1, 0], [2, 4, 4, 2])
    volume, section = Volume(voxels, np.eye(4)), np.kron(voxels[:, :, 2].T, np.ones((3, 3)))
    options = {"axis": "z", "finder": {"use": "sweep", "candidates": 40}}
    depths = []
    for sign in (1, -1):
        pipeline = {"stages": ["contrast", "tissue-mask"], "matcher": SignedGradients(sign=sign)}
        result = locate(volume, section, pipeline=pipeline | {"judge": False}, **options)
        depths.append(result.to_scan([[72, 72]])[0, 2])
    assert depths[0] < 5.5 < depths[1]


def test_pieces_too_far_apart_to_tell_the_size_are_found_by_their_area(scan):
    """No plane fits the whole, which seems nearly twice as long as the specimen."""
    cut = scan.voxels[:, :, 35]
    columns = np.flatnonzero(cut.max(axis=0) > cut.max() / 3)
    tear = int(np.quantile(columns, 0.6))
    gap = np.full((len(cut), len(columns) * 3 // 4), np.median(cut[0]))
    section = np.kron(np.hstack([cut[:, :tear], gap, cut[:, tear:]]), np.ones((3, 3)))
    result = locate(scan, section, axis="z", finder=QUICK)
    voxels = np.argwhere(cut[:, :tear] > cut.max() / 3)
    true = scan.to_world(np.column_stack([voxels, np.full(len(voxels), 35)]))
    found = result.to_scan(3 * voxels[:, ::-1] + 1)
    assert result.verdict != "failed" and np.nanmedian(np.linalg.norm(found - true, axis=1)) < 0.5


def test_another_specimen_fails(scan):
    assert locate(scan, small_phantom(2).section, axis="z", finder=QUICK).verdict == "failed"


def test_left_and_right_of_a_symmetric_specimen_are_undecided(scan):
    half = scan.voxels[: len(scan.voxels) // 2]
    mirrored = Volume(np.concatenate([half, half[::-1]]), scan.affine)
    result = locate(
        mirrored, np.kron(mirrored.voxels[:, :, 35], np.ones((3, 3))), axis="z", finder=QUICK
    )
    assert result.verdict == "doubtful" and "left and right are undecided" in " ".join(
        result.reasons
    )
    section = np.kron(mirrored.voxels[:, :, 35], np.ones((3, 3)))
    for side, way in (("superior", -1), ("inferior", 1)):
        result = locate(mirrored, section, seen_from=side, finder=QUICK)
        origin, right, down = result.to_scan([[140, 140], [150, 140], [140, 150]])
        assert np.cross(right - origin, down - origin)[2] * way > 0
        assert "undecided" not in " ".join(result.reasons)


def test_a_stack_draws_the_tumour_on_the_scan(tmp_path, cli):
    write_phantoms(tmp_path / "lab", count=5, pixel_size="300um", spacing="4mm")
    options = "--no-report", "--jobs", 1, "--pipeline", "fast", "--nifti", "--even-staining"
    cli("stack", tmp_path / "lab/sections.csv", "-o", tmp_path / "volume", *options)
    stacked = SimpleITK.ReadImage(tmp_path / "volume/labels.nii.gz")
    assert (
        np.allclose(stacked.GetSpacing(), (0.3, 0.3, 4))
        and SimpleITK.GetArrayFromImage(stacked).max() == 1
    )
    found = locate(
        tmp_path / "lab/scan.nii.gz",
        tmp_path / "volume",
        tmp_path / "out",
        finder=QUICK,
        report=False,
    )
    assert np.allclose([plane.normal for plane in found.planes.values()], found.planes["01"].normal)
    image, scan = (
        nibabel.load(tmp_path / name) for name in ("out/labels.nii.gz", "lab/scan.nii.gz")
    )
    assert image.shape == scan.shape == nibabel.load(found.path).shape
    labels, overlap = np.asarray(image.dataobj), np.zeros(2)
    places = in_block(nibabel.affines.apply_affine(scan.affine, np.argwhere(labels >= 0)))
    for z in range(-8000, 8001, 4000):
        near = np.abs(places[:, 2] - z) < 400
        true, drawn = Block(0).tumour(places[near, :2], z) > 0, labels.ravel()[near] > 0
        overlap += 2 * (true & drawn).sum(), true.sum() + drawn.sum()
    assert overlap[0] / overlap[1] > 0.85
    shapes = SimpleITK.LabelShapeStatisticsImageFilter()
    shapes.Execute(SimpleITK.ReadImage(tmp_path / "out/labels.nii.gz"))
    middle = nibabel.affines.apply_affine(image.affine, np.argwhere(labels).mean(axis=0))
    assert np.allclose(np.multiply(shapes.GetCentroid(1), (-1, -1, 1)), middle, atol=1e-3)
    assert found.volumes[0]["mm3"] == pytest.approx(shapes.GetPhysicalSize(1), 0.03)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz"])
def test_an_oblique_scan_lies_where_itk_puts_it(tmp_path, name):
    image = SimpleITK.GetImageFromArray(np.arange(60, dtype="i2").reshape(3, 4, 5))
    image.SetSpacing((0.5, 2, 3)), image.SetOrigin((7, 8, 9))
    image.SetDirection(block_to_scan()[:3, :3].ravel().tolist())
    SimpleITK.WriteImage(image, tmp_path / name)
    volume = open_volume(tmp_path / name)
    expected = np.multiply(image.TransformIndexToPhysicalPoint((4, 1, 2)), (-1, -1, 1))
    assert volume.voxels[4, 1, 2] == image[4, 1, 2]
    assert np.allclose(volume.to_world(np.array([4, 1, 2])), expected, atol=1e-4)


def test_a_scan_that_cannot_be_used_is_refused(tmp_path):
    nibabel.Nifti1Image(np.ones((4, 4, 4, 2)), np.eye(4)).to_filename(tmp_path / "a.nii")
    nrrd.write(str(tmp_path / "b.nrrd"), np.ones((9, 9, 9)))
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "c.nii").write_bytes(header.binaryblock + bytes(99))
    (tmp_path / "d.nii").write_bytes((tmp_path / "a.nii").read_bytes()[:99])
    causes = {
        "a.nii": "4-D",
        "b.nrrd": "blank",
        "c.nii": "limit",
        "d.nii": "damaged",
        "e.nii": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            locate(tmp_path / name, texture((64, 64)))


def test_a_finder_is_a_plugin_that_is_held_to_its_contract(scan):
    @plugin.component("stated")
    class Stated(plugin.PlaneFinder):
        """Takes the middle plane along z."""

        broken: bool = False

        def find(self, volume, sections, axis):
            plane = plugin.Plane(volume.affine[:3] @ [[0, 1, 0], [1, 0, 0], [0, 0, 35], [0, 0, 1]])
            return [] if self.broken else [plugin.Fit((plane,), 0.9)]

    result = locate(scan, scan.voxels[:, :, 35], finder=Stated())
    assert np.allclose(result.to_scan([[40, 50]]), scan.to_world(np.array([50, 40, 35])), atol=0.2)
    with pytest.raises(PluginError, match="no Fit"):
        locate(scan, scan.voxels[:, :, 35], finder=attrs.evolve(Stated(), broken=True))
