import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import DATA, needs_data, small_phantom, whole

from histowarp import InputError, numerics, open_image
from histowarp.inputs.turned import turned
from histowarp.plugin import Grid

PIXELS = small_phantom().section[100:301, 80:333]


@pytest.mark.parametrize("ending", ["png", "tif", "jpg"])
@pytest.mark.parametrize("mode", ["L", "1", "RGB", "P", "CMYK", "RGBA", "LA"])
def test_images_read_as_pillow_shows_them(tmp_path, mode, ending):
    picture = Image.fromarray(PIXELS).convert(mode)
    path = tmp_path / f"a.{ending}"
    if "A" in mode:
        picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    try:
        picture.save(path)
    except OSError:
        pytest.skip(f"{ending} cannot hold {mode}")
    shown = Image.alpha_composite(
        Image.new("RGBA", picture.size, "white"), Image.open(path).convert("RGBA")
    )
    assert np.abs(whole(open_image(path)) - np.array(shown, int)[..., :3]).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_stored_pixels_count_and_only_format_1_turns_them(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif, quality=95)
    stored = open_image(tmp_path / "a.jpg")
    assert np.array_equal(whole(stored), Image.open(tmp_path / "a.jpg"))
    source = turned(stored)
    shown = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))
    assert np.array_equal(whole(source), shown)
    small = source.info.levels[2]
    expected = numerics.Scan.of(shown, Grid(shown.shape[:2])).on(small, fill=244).astype(int)
    assert np.abs(whole(source, 2) - expected)[1:-1, 1:-1].mean() < 5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile": (64, 48), "compression": "lzw"},
        {"rowsperstrip": 7, "compression": "zlib"},
        {"byteorder": ">"},
    ],
)
@pytest.mark.parametrize("planar", [False, True])
def test_any_window_of_a_tiff_is_right(tmp_path, options, planar):
    deep = PIXELS.astype(np.uint16) * 257
    stored = np.moveaxis(deep, 2, 0) if planar else deep
    tifffile.imwrite(
        tmp_path / "a.tif", stored, photometric="rgb", planarconfig=1 + planar, **options
    )
    window = slice(33, 201), slice(47, 190)
    assert np.array_equal(open_image(tmp_path / "a.tif").read(0, window), deep[window])


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"resolution": (72, 72)}, None),
        ({"resolution": (300, 300)}, None),
        ({"resolution": (2e4, 4e4), "resolutionunit": "CENTIMETER"}, (0.5, 0.25)),
        ({"imagej": True, "resolution": (20, 20), "metadata": {"unit": "mm"}}, (50, 50)),
        (
            {
                "ome": True,
                "metadata": {
                    f"PhysicalSize{k}": v for a in "XY" for k, v in ((a, 250), (f"{a}Unit", "nm"))
                },
            },
            (0.25, 0.25),
        ),
        ({"ome": True}, None),
        ({"ome": True, "resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}, (0.5, 0.5)),
        ({"ome": True, "metadata": {f"PhysicalSize{a}": 352.7778 for a in "XY"}}, None),
        ({"imagej": True, "resolution": (150, 150), "metadata": {"unit": "inch"}}, None),
        ({"imagej": True, "resolution": (50800, 50800), "metadata": {"unit": "inch"}}, (0.5, 0.5)),
    ],
)
def test_only_a_real_calibration_is_a_pixel_size(tmp_path, options, size):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **options)
    assert open_image(tmp_path / "a.tif").info.pixel_size == size


def test_a_slides_label_and_thumbnail_are_never_the_image(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        head = {"description": "Aperio Image Library\n|MPP = 0.499", "metadata": None}
        file.write(PIXELS, tile=(64, 64), **head)
        file.write(PIXELS[::4, ::4], **head)
        file.write(
            np.zeros((900, 900, 3), np.uint8),
            subfiletype=1,
            description="Aperio Image Library\nlabel",
            metadata=None,
        )
    source = open_image(tmp_path / "a.svs")
    assert np.array_equal(whole(source), PIXELS) and source.info.pixel_size == (0.499, 0.499)


def test_a_file_with_several_scenes_or_planes_asks_which(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(PIXELS)
        file.write(np.moveaxis(PIXELS, 2, 0), photometric="minisblack", metadata={"axes": "ZYX"})
    for options, cause in (
        ({}, "2 scenes"),
        ({"scene": 2}, "3 planes"),
        ({"scene": 3}, "no scene 3"),
    ):
        with pytest.raises(InputError, match=cause):
            open_image(tmp_path / "a.ome.tif", **options)
    assert np.array_equal(
        whole(open_image(tmp_path / "a.ome.tif", scene=2, plane=2)), PIXELS[..., 1:2]
    )


def test_a_header_that_declares_too_much_is_refused_before_decoding(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg")
    data = (
        (tmp_path / "a.jpg")
        .read_bytes()
        .replace(struct.pack(">HH", *PIXELS.shape[:2]), b"\xff\x00" * 2, 1)
    )
    (tmp_path / "a.jpg").write_bytes(data)
    with pytest.raises(InputError, match="past the limit"):
        open_image(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("error")
def test_a_jpeg_past_pillows_own_limit_opens_and_leaves_that_limit_alone(tmp_path, monkeypatch):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", PIXELS.size // 100)
    assert whole(open_image(tmp_path / "a.jpg")).shape[:2] == PIXELS.shape[:2]
    assert PIXELS.size // 100 == Image.MAX_IMAGE_PIXELS


@needs_data
@pytest.mark.parametrize(
    ("pattern", "size"), [("*.svs", 0.499), ("*.ndpi", 0.228), ("*.dcm", 0.499)]
)
def test_vendor_slides_read_as_openslide_shows_them(pattern, size):
    import openslide

    path = next((DATA / "formats" / "images").glob(pattern))
    source, slide = open_image(path), openslide.OpenSlide(path)
    shown = np.array(slide.read_region((0, 0), 0, slide.dimensions), int)[..., :3]
    assert source.info.pixel_size == pytest.approx((size, size), abs=0.001)
    assert np.abs(whole(source) - shown).mean() < 1
