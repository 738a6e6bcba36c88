"""Images as Zeiss, Bio-Formats, Akoya, 10x, SpatialData and ITK write them."""

import imagecodecs
import nibabel
import numpy as np
import openslide
import pytest
import SimpleITK
import tifffile
from made_files import COLOUR, DEEP, OME, description, write_set, write_zarr
from PIL import Image
from support import whole

from histowarp import InputError, open_image
from histowarp_plugins.readers import plain
from histowarp_plugins.readers.tiff import _pages


def test_a_set_of_channel_files_is_read_whole_or_in_part_with_its_pyramid(tmp_path, caplog):
    write_set(tmp_path)
    source = open_image(tmp_path / "c1.ome.tif")
    assert np.array_equal(whole(source, 1), DEEP[::2, ::2]) and len(source.info.files) == 3
    (tmp_path / "c0.ome.tif").unlink()
    source = open_image(tmp_path / "c1.ome.tif")
    assert np.array_equal(whole(source), DEEP[..., 1:]) and len(source.info.levels) == 2
    assert [c.name for c in source.info.channels] == ["M1", "M2"] and "2 of its 3" in caplog.text


@pytest.mark.parametrize("name", ["a.ome.tif", "a.companion.ome"])
def test_a_companion_describes_its_tiff(tmp_path, name):
    (tmp_path / "a.companion.ome").write_text(description("b", [("a", n) for n in range(3)]))
    link = OME.format("a", '<BinaryOnly MetadataFile="a.companion.ome" UUID="urn:uuid:b"/>')
    options = {"description": link, "metadata": None, "ome": False, "photometric": "minisblack"}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.moveaxis(DEEP, 2, 0), **options)
    source = open_image(tmp_path / name)
    assert np.array_equal(whole(source), DEEP) and source.info.pixel_size == (2, 2)
    assert source.info.channel_index("m2") == 2


@pytest.fixture
def czi():
    return pytest.importorskip("pylibCZIrw.czi")


def test_czi_with_mosaics_scenes_and_deep_channels(tmp_path, czi):
    with czi.create_czi(str(tmp_path / "a.czi"), compression_options="zstd0:") as file:
        for c in range(3):
            for left in (0, 96):
                tile = DEEP[:, left : left + 96, c : c + 1].copy()
                file.write(tile, (left - 500, 70), {"C": c}, scene=1)
            file.write(DEEP[:20, :30, :1].copy(), (0, 0), {"C": c}, scene=0)
        file.write_metadata(
            channel_names={0: "DAPI", 1: "CD3", 2: "CD8"}, scale_x=5e-7, scale_y=5e-7
        )
    source = open_image(tmp_path / "a.czi", scene=2)
    assert np.array_equal(source.read(0, (slice(9, 99), slice(50, 150))), DEEP[9:99, 50:150])
    assert (source.info.pixel_size, source.info.channels[1].name) == ((0.5, 0.5), "CD3")
    with pytest.raises(InputError, match="2 scenes"):
        open_image(tmp_path / "a.czi")
    with czi.create_czi(str(tmp_path / "b.czi")) as file:
        file.write(COLOUR[..., ::-1].copy())
    assert np.array_equal(whole(open_image(tmp_path / "b.czi")), COLOUR)


def test_a_czi_with_a_pyramid_has_levels_of_the_right_shape(tmp_path, monkeypatch, czi):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(DEEP[:127, :191, :1].copy())
    pyramid = "<PyramidLayersCount>2</PyramidLayersCount><MinificationFactor>3</MinificationFactor>"
    monkeypatch.setattr(
        czi.CziReader, "raw_metadata", f"<a><PyramidInfo>{pyramid}</PyramidInfo></a>"
    )
    source = open_image(tmp_path / "a.czi")
    assert whole(source, 2).shape == (15, 22, 1)
    assert np.abs(whole(source, 1)[:-1, :-1, 0] / 200 - COLOUR[1:126:3, 1:189:3, 0]).mean() < 12


@pytest.mark.parametrize(("code", "lossy"), [(33003, False), (33004, False), (33004, True)])
def test_jpeg_2000_is_as_lossy_as_its_wavelet(tmp_path, code, lossy):
    data = imagecodecs.jpeg2k_encode(
        COLOUR, 40 if lossy else 0, codecformat="j2k", reversible=not lossy
    )
    options = {"shape": COLOUR.shape, "dtype": "u1", "tile": (128, 192), "photometric": "rgb"}
    tifffile.imwrite(tmp_path / "a.ome.tif", iter([data]), compression=code, **options)
    assert open_image(tmp_path / "a.ome.tif").info.lossy == lossy


def test_planar_jpeg_that_is_tagged_ycbcr(tmp_path):
    tiles = (imagecodecs.jpeg8_encode(COLOUR[..., c].copy(), 98) for c in range(3))
    options = {"tile": (128, 192), "photometric": "rgb", "planarconfig": "separate"}
    tifffile.imwrite(
        tmp_path / "a.tif", tiles, shape=(3, 128, 192), dtype="u1", compression="jpeg", **options
    )
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(6)
    assert np.abs(whole(open_image(tmp_path / "a.tif")) - COLOUR.astype(int)).mean() < 2


def test_qptiff_channels_go_by_marker_and_by_dye(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as file:
        for dye, marker in (("DAPI", "--"), ("Cy5", "CD8")):
            text = (
                "<PerkinElmer-QPI-ImageDescription><ImageType>FullResolution</ImageType>"
                f"<Name>{dye}</Name><Biomarker>{marker}</Biomarker></PerkinElmer-QPI-ImageDescription>"
            )
            file.write(DEEP[..., 0], description=text, software="PerkinElmer-QPI", metadata=None)
    info = open_image(tmp_path / "a.qptiff").info
    assert [c.name for c in info.channels] == ["DAPI", "CD8"] and info.channel_index("cy5") == 1


def test_a_sparse_tiff_has_openslides_bounds(tmp_path):
    tile = imagecodecs.jpeg8_encode(COLOUR[:64, :64].copy(), subsampling=(2, 2))
    options = {"shape": COLOUR.shape, "dtype": "u1", "tile": (64, 64), "metadata": None}
    tifffile.imwrite(
        tmp_path / "a.tif",
        iter([b""] * 5 + [tile]),
        compression="jpeg",
        photometric="rgb",
        **options,
    )
    found = openslide.OpenSlide(tmp_path / "a.tif").properties
    bounds = tuple(int(found.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    assert open_image(tmp_path / "a.tif").info.viewer_origin == bounds


def test_zarr_levels_lie_where_they_say_and_channels_may_be_numbers(tmp_path):
    write_zarr(tmp_path / "a.zarr", DEEP, shift=6)
    info = open_image(tmp_path / "a.zarr").info
    assert info.levels[1].origin == (3, 0) and [c.name for c in info.channels] == ["0", "1", "2"]


@pytest.mark.parametrize("pixels", [DEEP[..., 0], COLOUR])
def test_a_picture_in_nifti_lies_as_itk_wrote_it(tmp_path, pixels):
    image = SimpleITK.GetImageFromArray(pixels, isVector=pixels.ndim == 3)
    image.SetSpacing((0.002, 0.003))
    SimpleITK.WriteImage(image, tmp_path / "a.nii.gz")
    source = open_image(tmp_path / "a.nii.gz")
    assert np.array_equal(whole(source), np.atleast_3d(pixels)) and source.info.pixel_size == (2, 3)


def test_a_plane_of_a_nifti_volume_is_chosen(tmp_path):
    nibabel.save(nibabel.Nifti1Image(DEEP, np.eye(4)), tmp_path / "a.nii")
    source = open_image(tmp_path / "a.nii", plane=2)
    assert np.array_equal(whole(source)[..., 0], DEEP[..., 1].T) and not source.info.pixel_size


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"imagej": True, "resolution": (500, 500), "metadata": {"unit": "mm"}}, 0.002),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, 1 / 300),
        ({"resolution": (20000, 20000), "resolutionunit": "CENTIMETER"}, 0.5),
        ({"resolution": (72, 72), "resolutionunit": "INCH"}, 1),
    ],
)
def test_the_unit_that_fiji_shows(tmp_path, options, size):
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, **options)
    assert open_image(tmp_path / "a.tif").info.fiji_pixel_size == pytest.approx((size, size))


def test_large_strips_and_pictures_read_as_small_ones_do(tmp_path, monkeypatch):
    monkeypatch.setattr(_pages, "_CACHE", 1000), monkeypatch.setattr(plain, "_BAND", 1000)
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, rowsperstrip=7, compression="lzw")
    Image.fromarray(COLOUR).save(tmp_path / "a.png")
    for source in map(open_image, (tmp_path / "a.tif", tmp_path / "a.png")):
        assert np.array_equal(source.read(0, (slice(20, 40), slice(5, 99))), COLOUR[20:40, 5:99])
        assert np.array_equal(whole(source), COLOUR)


def test_an_intact_file_that_is_not_read_is_named_and_not_called_damaged(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.webp")
    (tmp_path / "a.nd2").write_bytes(b"\xda\xce\xbe\x0a" * 9)
    (tmp_path / "a.mrxs").write_bytes(imagecodecs.jpeg8_encode(COLOUR))
    (tmp_path / "a.dcm").write_bytes(bytes(128) + b"DICM" + bytes(99))
    for name in ("a.vsi", "a.tif"):
        tifffile.imwrite(tmp_path / name, COLOUR)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(34661)
    kinds = {"webp": "WebP", "nd2": "Nikon", "mrxs": "folder", "dcm": "no whole", "vsi": "Olympus"}
    for ending, kind in (kinds | {"tif": "JBIG.*OME-TIFF"}).items():
        with pytest.raises(InputError, match=kind) as caught:
            whole(open_image(tmp_path / f"a.{ending}"))
        assert "it is damaged" not in str(caught.value)
