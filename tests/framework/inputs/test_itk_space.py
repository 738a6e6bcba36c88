"""SimpleITK is the truth for where a file's pixels and voxels lie."""

import itertools

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK
import tifffile
from scipy.spatial.transform import Rotation
from support import DATA, needs_data, result_with, texture, wavy

import histowarp
from histowarp import InputError
from histowarp.inputs.itk_space import itk_space_of
from histowarp.inputs.volumes import open_volume
from histowarp.plugin import Affine, Grid

PIXELS = (texture((60, 80)) * 255).astype("u1")
VOXELS = np.arange(120, dtype="u1").reshape(4, 5, 6)
OBLIQUE = nibabel.affines.from_matvec(
    Rotation.from_rotvec([0.4, 0.2, 0.3]).as_matrix() * [0.5, 2, 3], [1, 2, 3]
)
FLIPPED = nibabel.affines.from_matvec(np.diag([0.5, -2, 3]), [30, 20, 10])
SKEWED = FLIPPED + 0.3 * np.eye(4, k=1)
RAS = -1, -1, 1


def write_nifti(path, voxels, qform=(OBLIQUE, 1), sform=(OBLIQUE, 1), unit="mm"):
    image = nibabel.Nifti1Image(voxels, None)
    image.header.set_qform(*qform), image.header.set_sform(*sform)
    image.header.set_xyzt_units(unit)
    image.to_filename(path)
    return path


def write_nrrd(path, lines, encoding="utf-8"):
    header = f"NRRD0004\ntype: uint8\ndimension: 3\nsizes: 4 5 6\nencoding: raw\n{lines}\n\n"
    path.write_bytes(header.encode(encoding) + VOXELS.tobytes("F"))
    return path


def by_itk(path):
    image = SimpleITK.GetImageFromArray(PIXELS)
    image.SetSpacing((0.5, 0.25))
    SimpleITK.WriteImage(image, path)


def by_pillow(**options):
    return lambda path: PIL.Image.fromarray(PIXELS).save(path, **options)


def by_tifffile(**options):
    return lambda path: tifffile.imwrite(path, PIXELS, **options)


PICTURES = {
    "plain.jpg": by_pillow(),
    "dpi.jpg": by_pillow(dpi=(96, 150)),
    "dpi.png": by_pillow(dpi=(96, 150)),
    "dpi.tif": by_pillow(dpi=(96, 150)),
    "no-unit.tif": by_pillow(resolution=50),
    "itk.png": by_itk,
    "cm.tif": by_tifffile(resolution=(2000, 4000), resolutionunit=3),
    "imagej.tif": by_tifffile(imagej=True, resolution=(2, 2), metadata={"unit": "um"}),
    "a.ome.tif": by_tifffile(metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}),
    **{f"turned-{n}.tif": by_tifffile(extratags=[(274, "H", 1, n)]) for n in range(2, 9)},
    "oblique.nii": lambda path: write_nifti(path, PIXELS.T, unit="micron"),
    "flipped.nii.gz": lambda path: write_nifti(path, PIXELS.T, (FLIPPED, 1), (FLIPPED, 1)),
}


def place_of(path, pixels):
    """Return where ITK puts some of our pixels, however it mirrors them."""
    image = SimpleITK.ReadImage(path)
    read = np.atleast_3d(SimpleITK.GetArrayFromImage(image))[..., 0].astype(int)
    signs = min(
        itertools.product((1, -1), repeat=2),
        key=lambda signs: np.abs(read[:: signs[1], :: signs[0]] - PIXELS).mean(),
    )
    pixels = np.where(np.equal(signs, 1), pixels, np.subtract(image.GetSize(), 1) - pixels)
    places = map(image.TransformContinuousIndexToPhysicalPoint, np.float64(pixels).tolist())
    return np.array(list(places))


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_lies_where_itk_puts_it(tmp_path, name):
    PICTURES[name](path := tmp_path / name)
    pixels = [[0, 0], [70, 0], [3, 50]]
    assert np.allclose(Affine(itk_space_of(path))(pixels), place_of(path, pixels), atol=1e-6)


@pytest.mark.parametrize("names", [("flipped.nii.gz", "dpi.jpg"), ("oblique.nii", "a.ome.tif")])
def test_exports_and_elastix_points_apply_to_the_files_even_when_those_are_gone(tmp_path, names):
    fixed, moving = (tmp_path / name for name in names)
    PICTURES[fixed.name](fixed), PICTURES[moving.name](moving)
    grid = Grid(PIXELS.shape, (7, 7), unit="um")
    bent, pixels = wavy(grid, grid), [[20, 30], [55, 25]]
    runs = {"a.mha": bent, "a.tfm": bent.parts[-1]}
    ends = {}
    for name, transform in runs.items():
        (result := result_with(transform, grid, grid, moving, fixed)).save(
            tmp_path / f"run-{name}", report=False
        )
        ends[name] = place_of(moving, result.to_moving(pixels))
    starts = place_of(fixed, pixels).tolist()
    fixed.unlink(), moving.unlink()
    for name in runs:
        histowarp.export(tmp_path / f"run-{name}", tmp_path / name)
    transforms = {
        "a.mha": SimpleITK.DisplacementFieldTransform(SimpleITK.ReadImage(tmp_path / "a.mha")),
        "a.tfm": SimpleITK.ReadTransform(tmp_path / "a.tfm"),
    }
    for name, transform in transforms.items():
        assert np.allclose([*map(transform.TransformPoint, starts)], ends[name], atol=0.03)
    np.savetxt(tmp_path / "in.txt", starts, header="point\n2", comments="")
    histowarp.carry_points(
        tmp_path / "run-a.mha", tmp_path / "in.txt", tmp_path / "out.txt", to="moving"
    )
    assert np.allclose(np.loadtxt(tmp_path / "out.txt", skiprows=2), ends["a.mha"], atol=1e-3)


@needs_data
def test_a_dicom_slide_has_itks_spacing_and_not_its_own():
    path = DATA / "formats/images/sm_image.dcm"
    assert np.allclose(np.diagonal(itk_space_of(path)), SimpleITK.ReadImage(path).GetSpacing()[:2])


def assert_lies_as_in_itk(path):
    image, volume = SimpleITK.ReadImage(path), open_volume(path, None)
    for index in ((0, 0, 0), (3, 1, 5)):
        expected = np.multiply(image.TransformIndexToPhysicalPoint(index), RAS)
        assert np.allclose(volume.to_world(np.array(index)), expected, atol=1e-4)


@pytest.mark.parametrize("sform", [FLIPPED, SKEWED])
def test_a_nifti_lies_where_itk_puts_it_whatever_its_codes(tmp_path, sform):
    for q, s in itertools.product((0, 1, 2), (0, 1, 2, 4)):
        if q or sform is FLIPPED:
            assert_lies_as_in_itk(write_nifti(tmp_path / "a.nii", VOXELS, (OBLIQUE, q), (sform, s)))


AXES = "space directions: (2,0,0) (0,3,0) (0,0,4)\nspace origin: (1,2,3)"


@pytest.mark.parametrize(
    "lines",
    [
        f"space dimension: 3\n{AXES}",
        *(f"space: {space}\n{AXES}" for space in ("RAS", "LAS", "LPS", "scanner-xyz")),
        "spacings: 2 3 4",
        "spacings: -2 3 4\naxis mins: 10 20 30",
        "spacings: 2 3 4\naxis mins: 10 20 30\ncenters: node node cell",
    ],
)
def test_a_nrrd_lies_where_itk_puts_it(tmp_path, lines):
    assert_lies_as_in_itk(write_nrrd(tmp_path / "a.nrrd", lines))


@pytest.mark.parametrize(
    ("unit", "encoding", "mm"),
    [
        ("µm", "utf-8", 1e-3),
        ("µm", "latin-1", 1e-3),
        ("μm", "utf-8", 1e-3),
        ("Micrometres", "utf-8", 1e-3),
        ("nm", "utf-8", 1e-6),
    ],
)
def test_a_nrrds_units_are_read(tmp_path, unit, encoding, mm):
    units = f'"{unit}" ' * 3
    for lines in (
        f"space dimension: 3\n{AXES}\nspace units: {units}",
        f"spacings: 2 3 4\nunits: {units}",
    ):
        volume = open_volume(write_nrrd(tmp_path / "a.nrrd", lines, encoding))
        assert np.allclose(volume.spacing / mm, (2, 3, 4))


@pytest.mark.parametrize(
    "lines", ["content: a", "spacings: 25 25 25", 'spacings: 1 1 1\nunits: "pixel" "pixel" "pixel"']
)
def test_a_size_that_is_unknown_or_unlikely_must_be_given(tmp_path, lines):
    path = write_nrrd(tmp_path / "a.nrrd", lines)
    with pytest.raises(InputError, match="--scan-voxel-size"):
        open_volume(path)
    assert np.allclose(open_volume(path, "25um").spacing, 0.025)
    assert np.allclose(open_volume(path, "0.5x400um x 3mm").spacing, (0.5, 0.4, 3))
    for bad in ("25", "1x2mm", "0mm", ""):
        with pytest.raises(InputError, match="--scan-voxel-size"):
            open_volume(path, bad)


def test_elastix_points_go_onto_a_cropped_nifti_in_that_files_space(tmp_path):
    grid = Grid(PIXELS.shape, (7, 7), unit="um")
    result = result_with(Affine(np.eye(3)), grid, grid, tissue=(140, 70, 350, 280))
    histowarp.warp(result, crop := tmp_path / "crop.nii.gz", PIXELS, to="moving", crop="tissue")
    (tmp_path / "in.txt").write_text("index\n1\n30 20\n")
    histowarp.carry_points(
        result, tmp_path / "in.txt", tmp_path / "out.txt", to="moving", onto=crop
    )
    image, place = SimpleITK.ReadImage(crop), np.loadtxt(tmp_path / "out.txt", skiprows=2)
    assert image.GetWidth() < 40
    assert image[image.TransformPhysicalPointToIndex([*place, 0])] == PIXELS[20, 30]
