import numpy as np
import ome_types
import pytest
import pyvips
import SimpleITK
import tifffile
from PIL import Image
from scipy import ndimage
from support import registered, result_with, small_phantom, texture, wavy

import histowarp
from histowarp import InputError, numerics
from histowarp.plugin import IDENTITY, Grid
from histowarp.plugin.formats import RGB, ArraySource, Channel

FIXED, MOVING = Grid((77, 101), (19.3, 18.6), unit="um"), Grid((611, 723), (2, 2), unit="um")
RESULT = result_with(wavy(FIXED, MOVING, mirrored=True), FIXED, MOVING)
SLIDE = (np.dstack([texture(MOVING.shape, seed) for seed in range(3)]) * 200).astype(np.uint8)
SLIDE[:70] = SLIDE[-70:] = SLIDE[:, :80] = SLIDE[:, -80:] = 243


def read(path, **options):
    source = histowarp.open_image(path, **options)
    rows, columns = source.info.shape
    return source.read(0, (slice(0, rows), slice(0, columns))), source.info


@pytest.mark.parametrize("to", ["fixed", "moving"])
@pytest.mark.parametrize("pixel_size", ["3um", "7x5um"])
def test_a_marker_lands_in_the_same_place_as_pixels_and_as_a_point(tmp_path, to, pixel_size):
    source, target = (MOVING, FIXED) if to == "fixed" else (FIXED, MOVING)
    point = np.array(source.shape[::-1]) * (0.41, 0.57)
    distances = np.hypot(*(source.points() - source.to_world([point])).T).reshape(source.shape)
    marker = np.exp(-((distances / 35) ** 2)).astype(np.float32)
    grid = histowarp.warp(RESULT, tmp_path / "a.tif", marker, to=to, pixel_size=pixel_size)
    centre = ndimage.center_of_mass(tifffile.imread(tmp_path / "a.tif").astype(float) ** 2)[::-1]
    carried = RESULT.to_fixed([point]) if to == "fixed" else RESULT.to_moving([point])
    assert np.abs(grid.to_world([centre]) - target.to_world(carried)).max() < 0.5


@pytest.mark.parametrize("name", ["é a.b (1)+.ome.tif", "a.ome.zarr", "a.tif", "a.PNG"])
def test_tiled_output_equals_untiled_at_the_sources_pixel_size(tmp_path, name):
    with numerics.thread_limit(4):
        grid = histowarp.warp(RESULT, tmp_path / name, SLIDE)
    pixels, info = read(tmp_path / name)
    assert grid.spacing == (2, 2) and np.allclose(grid.extent, FIXED.extent, atol=2)
    assert np.array_equal(
        pixels, numerics.Scan.of(SLIDE, MOVING).on(grid, RESULT.transform, fill=243)
    )
    assert info.rgb and (pixels[0, 0] == 243).all()
    assert info.pixel_size == (None if name == "a.PNG" else (2, 2))


@pytest.mark.parametrize("compression", ["lossless", "jpeg"])
def test_independent_readers_accept_the_ome_tiff(tmp_path, compression):
    path = tmp_path / "a.ome.tif"
    grid = histowarp.warp(RESULT, path, SLIDE, pixel_size="1.5um", compression=compression)
    stated = ome_types.from_tiff(path, validate=True).images[0].pixels
    assert (stated.physical_size_x, stated.physical_size_y_unit.value) == (1.5, "µm")
    expected = numerics.Scan.of(SLIDE, MOVING).on(grid, RESULT.transform, fill=243)
    for level in range(3):
        found = pyvips.Image.tiffload(str(path), subifd=level - 1).numpy()
        assert np.abs(found.astype(int) - expected).mean() <= (3.5 if compression == "jpeg" else 0)
        expected = numerics.block_mean(expected, 2)


@pytest.mark.parametrize("dtype", ["u2", "i4"])
@pytest.mark.parametrize("channels", [RGB, (Channel("DAPI", (0, 0, 255)),)])
def test_a_plain_tiff_keeps_any_pixel_size_and_channel(tmp_path, dtype, channels):
    source = ArraySource(SLIDE[..., : len(channels)].astype(dtype), channels=channels)
    histowarp.warp(RESULT, tmp_path / "a.tif", source, pixel_size="25um")
    info = histowarp.open_image(tmp_path / "a.tif").info
    assert (info.pixel_size, info.channels, info.dtype) == ((25, 25), channels, dtype)


def test_an_independent_reader_accepts_the_zarr(tmp_path):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    histowarp.warp(RESULT, tmp_path / "a.ome.zarr", SLIDE)
    node = next(Reader(parse_url(str(tmp_path / "a.ome.zarr")))())
    assert np.array_equal(
        np.moveaxis(np.asarray(node.data[0]), 0, 2), read(tmp_path / "a.ome.zarr")[0]
    )
    scale, shift = node.metadata["coordinateTransformations"][1]
    corner = np.subtract(shift["translation"][:0:-1], 2)
    assert scale["scale"] == [1, 4, 4] and np.allclose(corner, RESULT.fixed.grid.top_left)


@pytest.mark.parametrize("name", ["b.ome.tif", "b.ome.zarr", "b.tif"])
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_channels_keep_their_order_names_colours_and_type(tmp_path, name, dtype):
    pixels = (np.stack([texture((70, 90), seed) for seed in range(5)]) * 60_000).astype(dtype)
    names = ["DAPI", '<CD3 & "8">', "", "µ", "Ki67"]
    channels = [({"Name": name} if name else {}) | {"Color": 0x10203000 + 255} for name in names]
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata={"axes": "CYX", "Channel": channels})
    grid = Grid((70, 90))
    histowarp.warp(result_with(IDENTITY, grid, grid, tmp_path / "a.ome.tif"), tmp_path / name)
    found, info = read(tmp_path / name)
    assert found.dtype == dtype and np.array_equal(found, np.moveaxis(pixels, 0, 2))
    assert info.channels == tuple(Channel(name, (16, 32, 48)) for name in names)
    assert info.pixel_size is None


def test_labels_of_another_size_gain_no_values_on_any_level(tmp_path):
    labels = np.random.default_rng(0).choice(np.uint16([3, 700, 41_000]), (306, 362))
    histowarp.warp(RESULT, tmp_path / "a.ome.tif", labels, labels=True, pixel_size="1.5um")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        assert [set(np.unique(level.asarray())) for level in file.series[0].levels] == [
            {0, 3, 700, 41_000}
        ] * 3


@pytest.mark.parametrize("name", ["a.png", "a.ome.tif"])
def test_labels_come_back_from_a_frame_of_unequal_pixels(tmp_path, name):
    labels = np.zeros(MOVING.shape, np.uint8)
    labels[200:400, 250:450] = 7
    histowarp.warp(RESULT, tmp_path / name, labels, labels=True)
    histowarp.warp(
        RESULT, tmp_path / "back.png", tmp_path / name, labels=True, to="moving", pixel_size="2um"
    )
    assert (read(tmp_path / "back.png")[0][..., 0] != labels).sum() < 0.01 * 200**2


def test_a_calibrated_crop_is_not_stretched_over_the_slide(tmp_path):
    size = {"PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(tmp_path / "crop.ome.tif", SLIDE[:305, :361], metadata=size)
    with pytest.raises(InputError, match="is a crop"):
        histowarp.warp(RESULT, tmp_path / "a.png", tmp_path / "crop.ome.tif")


def test_only_a_lossy_rgb_source_is_written_lossy(tmp_path):
    for source, lossy in (("a.jpg", True), ("a.png", False)):
        Image.fromarray(SLIDE).save(tmp_path / source)
        histowarp.warp(RESULT, tmp_path / "b.ome.tif", tmp_path / source, overwrite=True)
        assert read(tmp_path / "b.ome.tif")[1].lossy == lossy


def test_cropping_keeps_all_the_tissue_and_drops_the_wax(tmp_path):
    whole = histowarp.warp(registered(), tmp_path / "a.png")
    cropped = histowarp.warp(registered(), tmp_path / "b.png", crop="tissue")
    first, second = (np.ptp(read(tmp_path / name)[0], axis=2) > 20 for name in ("a.png", "b.png"))
    assert cropped.size < 0.75 * whole.size and second.sum() == pytest.approx(
        first.sum(), rel=0.002
    )


def test_a_slide_keeps_its_pixel_size_in_an_uncalibrated_frame(tmp_path):
    pair = small_phantom()
    result = histowarp.register(pair.blockface[::2, ::2], pair.section, moving_pixel_size="200um")
    histowarp.warp(result, tmp_path / "a.ome.tif")
    info = read(tmp_path / "a.ome.tif")[1]
    assert info.pixel_size == pytest.approx((200, 200)) and info.shape[1] == pytest.approx(
        76 / 0.2, rel=0.1
    )


@pytest.mark.parametrize(
    ("name", "image", "options", "cause"),
    [
        ("a.gif", SLIDE, {}, "must end in"),
        ("a.tif", SLIDE[:300], {}, "not the shape"),
        ("a.png", SLIDE, {"pixel_size": "0.05um"}, "write .ome.tif"),
        ("a.ome.tif", SLIDE, {"pixel_size": "1nm"}, "past the limit"),
        ("a.png", SLIDE.astype("f4"), {}, "PNG cannot hold"),
        ("a.ome.zarr", SLIDE, {"compression": "jpeg"}, "cannot hold JPEG"),
        ("a.ome.tif", SLIDE, {"labels": True, "compression": "jpeg"}, "never for labels"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, name, image, options, cause):
    with pytest.raises(InputError, match=cause):
        histowarp.warp(RESULT, tmp_path / name, image, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr"])
def test_an_interrupted_warp_leaves_nothing(tmp_path, name):
    def interrupt(task, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        histowarp.warp(RESULT, tmp_path / name, SLIDE, progress=interrupt)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fixed", [FIXED, Grid((9000, 7000)), Grid((50, 60), origin=(-7, 9))])
def test_itk_maps_points_through_the_exported_field_as_we_do(tmp_path, fixed):
    result = result_with(wavy(fixed, MOVING), fixed, MOVING)
    histowarp.export(result, tmp_path / "a.mha")
    field = SimpleITK.DisplacementFieldTransform(SimpleITK.ReadImage(tmp_path / "a.mha"))
    points = np.random.default_rng(0).uniform(0, np.array(fixed.shape[::-1]) - 1, (200, 2))
    physical = points * fixed.spacing / (1000 if fixed.calibrated else 1)
    theirs = np.array([field.TransformPoint(point) for point in physical.tolist()]) * 1000 / 2
    assert np.abs(theirs - result.to_moving(points)).max() < 0.1
