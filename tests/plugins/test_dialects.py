"""Files as particular scanners, converters and libraries write them."""

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
import zarr
from ome_zarr.writer import write_image
from PIL import Image
from support import small_phantom, whole

from histowarp import InputError, open_image
from histowarp.plugin.formats import Channel

PIXELS = small_phantom().section[100:228, 80:272]
STAINS = np.random.default_rng(0).integers(1, 4000, (4, 40, 50), np.uint16)
APERIO = {"description": "Aperio Image Library\n|MPP=0.5", "metadata": None}


def set_tags(path, **values):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in values.items():
            file.pages.first.tags[name].overwrite(value)


def write_coded(path, pixels, compression, encode, **options):
    corners = [(y, x) for y in range(0, 128, 64) for x in range(0, 192, 64)]
    tiles = (encode(pixels[y : y + 64, x : x + 64].copy()) for y, x in corners)
    tifffile.imwrite(
        path, tiles, shape=pixels.shape, dtype="u1", tile=(64, 64), compression="zlib", **options
    )
    set_tags(path, Compression=compression)


def test_aperios_ycbcr_jpeg_2000_comes_out_as_rgb(tmp_path):
    coded = np.array(Image.fromarray(PIXELS).convert("YCbCr"))

    def encode(tile):
        return imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=False)

    write_coded(tmp_path / "a.svs", coded, 33003, encode, **APERIO)
    assert np.abs(whole(open_image(tmp_path / "a.svs")) - PIXELS.astype(int)).max() <= 4


def test_colours_that_a_codec_has_converted_are_not_converted_again(tmp_path):
    write_coded(tmp_path / "a.tif", PIXELS, 34712, imagecodecs.jpeg2k_encode, photometric="ycbcr")
    assert np.array_equal(whole(open_image(tmp_path / "a.tif")), PIXELS)


def test_a_slides_orientation_tag_is_ignored_as_openslide_ignores_it(tmp_path):
    path = tmp_path / "a.svs"
    upside_down = [(274, 3, 1, 3, True)]
    tifffile.imwrite(
        path, PIXELS, tile=(64, 64), compression="jpeg", extratags=upside_down, **APERIO
    )
    shown = np.array(openslide.OpenSlide(path).read_region((0, 0), 0, (192, 128)))[..., :3]
    source = open_image(path)
    assert np.array_equal(whole(source), shown) and source.info.pixel_size == (0.5, 0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "rgb", "planarconfig": "separate", "extrasamples": ["unassalpha"]},
        {"photometric": "rgb", "planarconfig": "separate", "extrasamples": ["unspecified"]},
        {"imagej": True, "truncate": True, "metadata": {"axes": "CYX"}},
    ],
)
def test_four_stains_stay_four_channels(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", STAINS, **options)
    assert np.array_equal(whole(open_image(tmp_path / "a.tif")), np.moveaxis(STAINS, 0, 2))


def test_a_channels_display_table_leaves_its_values_alone(tmp_path):
    table = np.zeros((3, 65536), np.uint16)
    table[2] = np.arange(65536)
    named = {"Channel": {"Name": ["DAPI"]}}
    tifffile.imwrite(
        tmp_path / "a.ome.tif", STAINS[0], photometric="palette", colormap=table, metadata=named
    )
    source = open_image(tmp_path / "a.ome.tif")
    assert source.info.channels == (Channel("DAPI", (0, 0, 255)),)
    assert np.array_equal(whole(source)[..., 0], STAINS[0])


def test_pages_that_are_not_planes_are_refused(tmp_path):
    pixels = np.zeros((40, 50, 5), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, metadata={"axes": "YXC"})
    with pytest.raises(InputError, match="channels first"):
        open_image(tmp_path / "a.tif")


def test_a_missing_tile_is_glass_in_a_picture_and_nothing_in_a_mask(tmp_path):
    path, corner = tmp_path / "a.tif", (slice(0, 64), slice(0, 64))
    tifffile.imwrite(
        path, PIXELS.astype("u2"), photometric="rgb", tile=(64, 64), compression="zlib"
    )
    with tifffile.TiffFile(path) as file:
        counts = file.pages.first.databytecounts
    set_tags(path, TileByteCounts=(0, *counts[1:]))
    source = open_image(path)
    assert (source.read(0, corner) == 65535).all() and not source.read_labels(corner).any()


def test_one_file_of_an_ome_set_keeps_its_own_pixel_size(tmp_path):
    def image(name, size, data):
        return (
            f'<Image ID="Image:{name}" Name="{name}"><Pixels DimensionOrder="XYCZT" Type="uint16" '
            f'SizeX="50" SizeY="40" SizeC="1" SizeZ="1" SizeT="1" PhysicalSizeX="{size}" '
            f'PhysicalSizeY="{size}"><TiffData PlaneCount="1">{data}</TiffData></Pixels></Image>'
        )

    images = image("a", 2, '<UUID FileName="a.ome.tif">urn:uuid:1</UUID>') + image("b", 0.25, "")
    text = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{images}</OME>'
    tifffile.imwrite(tmp_path / "b.ome.tif", STAINS[0], description=text, metadata=None)
    assert open_image(tmp_path / "b.ome.tif").info.pixel_size == (0.25, 0.25)


def test_the_levels_that_ome_zarr_py_writes_lie_where_their_pixels_say(tmp_path):
    pytest.importorskip("ome_zarr", "0.14")  # Older ones pick the nearest pixel, level upon level.
    ramp = np.tile(np.arange(255, dtype=np.float32), (255, 1))
    write_image(ramp, zarr.open_group(tmp_path / "a.zarr", mode="w"), axes="yx")
    source = open_image(tmp_path / "a.zarr")
    assert len(source.info.levels) > 3
    for number, level in enumerate(source.info.levels):
        places = level.points()[:, 0].reshape(level.shape)
        assert np.abs(whole(source, number)[..., 0] - places)[:, 3:-3].max() < 0.3


@pytest.mark.parametrize(
    ("names", "rgb"),
    [(["RFP", "GFP", "BFP"], False), (["Channel 0", "Channel 1", "Channel 2"], True)],
)
def test_only_channels_without_names_of_their_own_are_rgb_in_zarr(tmp_path, names, rgb):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=np.moveaxis(PIXELS, 2, 0))
    axes = [{"name": "stain", "type": "channel"}, {"name": "y"}, {"name": "x"}]
    colours = zip(names, ["FF0000", "00FF00", "0000FF"], strict=True)
    group.attrs.update(
        multiscales=[{"axes": axes, "datasets": [{"path": "0"}]}],
        omero={"channels": [{"label": name, "color": colour} for name, colour in colours]},
    )
    source = open_image(tmp_path / "a.zarr")
    assert source.info.rgb == rgb and np.array_equal(whole(source), PIXELS)


def test_openslides_levels_keep_their_whole_factor(tmp_path):
    pixels = np.zeros((271, 1024, 3), np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        trestle = {"software": "MedScan", "description": "OverlapsXY= 0 0 0 0"}
        file.write(pixels, tile=(64, 64), metadata=None, **trestle)
        file.write(pixels[:256:16, ::16], tile=(64, 64), metadata=None)
    assert openslide.OpenSlide(tmp_path / "a.tif").level_downsamples[1] > 16.4
    assert open_image(tmp_path / "a.tif").info.levels[1].spacing == (16, 16)
