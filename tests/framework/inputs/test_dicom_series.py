"""The series are written by SimpleITK or pydicom, and SimpleITK's reader says where they lie."""

import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom.encaps import encapsulate

from histowarp import InputError
from histowarp.inputs.scans import OpenScan
from histowarp.plugin.volumes import Plane, Volume
from histowarp.testing import block_to_scan
from histowarp.testing.patient import write_dicom

VOXELS = np.random.default_rng(0).integers(-900, 2000, (20, 18, 6)).astype("i2")
AFFINE = block_to_scan() @ np.diag([0.5, 0.7, 3, 1])


@pytest.fixture
def series(tmp_path):
    write_dicom(Volume(VOXELS, AFFINE), folder := tmp_path / "SMITH^JOHN")
    for file, name in zip(sorted(folder.iterdir()), "daebfc", strict=True):
        file.rename(folder / name)
    (folder / "README.txt").write_text("Exported for review")
    return folder


def change(folder, edit):
    for file in folder.glob("?"):
        edit(image := pydicom.dcmread(file))
        image.save_as(file)


def test_a_series_in_no_order_lies_where_itk_puts_it(series):
    image = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(series))
    shutil.copy(series / "a", series / "a copy")
    for given in (series, series / "e", series / "a copy", series.parent):
        scan = OpenScan.of(given)
        assert np.array_equal(scan.volume.voxels.T, SimpleITK.GetArrayFromImage(image))
        expected = np.multiply(image.TransformIndexToPhysicalPoint((19, 3, 5)), (-1, -1, 1))
        assert np.allclose(scan.volume.to_world(np.array([19, 3, 5])), expected, atol=1e-3)
        assert scan.path is None and "SMITH" not in scan.name


def test_slices_keep_their_own_numbers_and_scales(series):
    def edit(image):
        image.RescaleSlope, image.RescaleIntercept = image.InstanceNumber, -5
        image.InstanceNumber = 107 - image.InstanceNumber

    change(series, edit)
    scan = OpenScan.of(series)
    assert np.array_equal(scan.volume.voxels, VOXELS * np.arange(1, 7) - 5)
    assert scan.nearest_slice(scan.volume.to_world(np.array([3, 3, 1.2])), AFFINE[:3, 2]) == 105


@pytest.mark.parametrize("syntax", [pydicom.uid.JPEGLosslessSV1, pydicom.uid.JPEGLSLossless])
def test_an_archives_compression_is_read(series, syntax):
    def edit(image):
        pixels = image.pixel_array.view("u2")
        packed = (
            imagecodecs.jpegls_encode(pixels)
            if syntax == pydicom.uid.JPEGLSLossless
            else imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=16)
        )
        image.PixelData, image.file_meta.TransferSyntaxUID = encapsulate([packed]), syntax
        image["PixelData"].VR = "OB"

    change(series, edit)
    assert np.array_equal(OpenScan.of(series).volume.voxels, VOXELS)


def write_enhanced(series, path, echoes=1):
    slices = sorted(map(pydicom.dcmread, series.glob("?")), key=lambda s: s.InstanceNumber)
    image = pydicom.dcmread(series / "a")

    def group(**sequences):
        holder = pydicom.Dataset()
        for sequence, (name, value) in sequences.items():
            setattr(item := pydicom.Dataset(), name, value)
            setattr(holder, sequence, [item])
        return holder

    image.SharedFunctionalGroupsSequence = [
        group(
            PixelMeasuresSequence=("PixelSpacing", image.PixelSpacing),
            PlaneOrientationSequence=("ImageOrientationPatient", image.ImageOrientationPatient),
        )
    ]
    image.PerFrameFunctionalGroupsSequence = [
        group(PlanePositionSequence=("ImagePositionPatient", s.ImagePositionPatient))
        for s in slices * echoes
    ]
    del image.PixelSpacing, image.ImageOrientationPatient, image.ImagePositionPatient
    image.set_pixel_data(np.ascontiguousarray(np.tile(VOXELS, echoes).T), "MONOCHROME2", 16)
    image.save_as(path)
    return path


def test_an_enhanced_file_holds_the_whole_series(series, tmp_path):
    volume = OpenScan.of(write_enhanced(series, tmp_path / "enhanced.dcm")).volume
    assert np.array_equal(volume.voxels, VOXELS) and np.allclose(volume.affine, AFFINE, atol=1e-3)


def test_several_series_are_listed_to_choose_from(series):
    def edit(image):
        image.SeriesNumber, image.SeriesDescription = 7, "t2_tse_tra"

    change(series, edit)
    write_dicom(Volume(VOXELS[:16, :16, :3], AFFINE), series / "other")
    with pytest.raises(InputError, match="2: MR series 7 t2_tse_tra, 20 x 18 x 6") as error:
        OpenScan.of(series)
    assert "PHANTOM" not in str(error.value)
    assert OpenScan.of(series, series=1).volume.voxels.shape == (16, 16, 3)


def test_a_missing_slice_and_a_second_echo_are_refused(series):
    def edit(image):
        image.SOPInstanceUID = pydicom.uid.generate_uid()

    (series / "e").unlink()
    with pytest.raises(InputError, match="slices 2 and 4 lie 6 mm apart"):
        OpenScan.of(series)
    shutil.copy(series / "a", series / "echo")
    change(series, edit)
    with pytest.raises(InputError, match="several images at one place"):
        OpenScan.of(series)


def test_an_enhanced_file_with_two_echoes_is_refused(series, tmp_path):
    with pytest.raises(InputError, match="several images at one place"):
        OpenScan.of(write_enhanced(series, tmp_path / "enhanced.dcm", echoes=2))


def cut_short(size):
    return lambda file: file.write_bytes(file.read_bytes()[:size])


def stating(**values):
    def edit(file):
        (image := pydicom.dcmread(file)).update(values)
        image.save_as(file)

    return edit


DAMAGE = {
    "empty": cut_short(0),
    "half a header": cut_short(500),
    "half its pixels": cut_short(-300),
    "noise": lambda file: file.write_bytes(file.read_bytes()[:132] + VOXELS.tobytes()),
    "no size": stating(PixelSpacing=[0, 0]),
    "half a place": stating(ImagePositionPatient=[1, 2]),
    "no place": stating(ImagePositionPatient=None),
    "another size": stating(PixelSpacing=[1, 1]),
    "more rows": stating(Rows=30),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_stops_only_its_own_series(series, damage):
    write_dicom(Volume(VOXELS[:16, :16, :3], AFFINE), series / "other")
    DAMAGE[damage](series / "e")
    assert OpenScan.of(series / "other/IM0001.dcm").volume.voxels.shape == (16, 16, 3)
    with pytest.raises(InputError, match=r"slices 2 and 4 lie 6 mm apart|JOHN.e: it is damaged"):
        OpenScan.of(series / "a")
    for file in series.glob("[abcdf]"):
        file.unlink()
    assert OpenScan.of(series).volume.voxels.shape == (16, 16, 3)


def test_a_series_without_its_first_slice_lies_in_the_same_place(series, caplog):
    DAMAGE["no size"](series / "d")
    volume = OpenScan.of(series).volume
    assert np.array_equal(volume.voxels, VOXELS[..., 1:]) and "1 of 7 files" in caplog.text
    assert np.allclose(volume.affine[:, 3], AFFINE @ (0, 0, 1, 1), atol=1e-3)


@pytest.mark.parametrize("size", [0, 200, 380])
def test_an_end_slice_that_is_cut_short_is_named(series, caplog, size):
    cut_short(size)(series / "d")
    assert OpenScan.of(series).volume.voxels.shape[2] == VOXELS.shape[2] - 1
    assert "1 of 7 files are left out" in caplog.text


def test_interleaved_series_that_an_anonymiser_gave_one_uid_stay_apart(series):
    def edit(image):
        image.SOPInstanceUID = image.SeriesInstanceUID = "1.2.3"
        image.SeriesNumber = image.InstanceNumber % 2

    change(series, edit)
    assert np.array_equal(OpenScan.of(series, series=2).volume.voxels, VOXELS[..., ::2])


def test_a_masks_outline_is_smooth_between_thick_slices():
    """A cone whose radius grows from 6 to 9 mm between two slices has 7.5 mm halfway."""
    x, y, z = np.indices((60, 60, 5))
    cone = np.hypot(x - 30, y - 30) / 2 < 3 * z + 3
    affine = np.diag([0.5, 0.5, 3, 1])
    scan = OpenScan.of(Volume(x + y, affine), mask=Volume(7 * cone.astype("u1"), affine))
    inside = scan.cut(Plane([[0.5, 0, 0], [0, 0.5, 0], [0, 0, 4.5]]), (60, 60))[1]
    assert np.sqrt(inside.sum() / np.pi) / 2 == pytest.approx(7.5, abs=0.2)
    with pytest.raises(InputError, match="marks nothing"):
        OpenScan.of(Volume(x + y, affine), mask=Volume(0 * x, affine))
