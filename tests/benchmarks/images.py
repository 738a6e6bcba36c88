"""Large images that are not tiled JPEG: 16-bit channels, strips, and one plain JPEG."""

from pathlib import Path

import measuring
import numpy as np
import tifffile
from PIL import Image

import histowarp
from histowarp.testing import phantom

_CHANNELS = 4


def _section(side):
    return Image.fromarray(phantom(0, section_pixel=60).section).resize(
        (side, side), Image.BILINEAR
    )


def write_round(path, side, layout):
    """Four channels with a camera's noise, as a pyramid's first level in tiles or in strips."""
    random, stain = np.random.default_rng(0), 255 - np.asarray(_section(int(side)))
    shape = {"tile": (512, 512)} if layout == "tiles" else {"rowsperstrip": 16}
    planes = np.empty((_CHANNELS, *stain.shape[:2]), np.uint16)
    for number, plane in enumerate(planes):
        plane[:] = stain[..., number % 3] * np.uint16(40) + random.integers(
            0, 64, plane.shape, np.uint16
        )
    tifffile.imwrite(
        path,
        planes,
        ome=True,
        metadata={"axes": "CYX"},
        compression="zlib",
        compressionargs={"level": 1},
        **shape,
    )


def write_run(folder, image):
    Image.fromarray(phantom(0, section_pixel=60).blockface).save(
        block := Path(image).with_name("block.png")
    )
    result = histowarp.register(block, image)
    result.save(folder, overwrite=True, report=False)


def write_jpeg(folder):
    _section(14_420).save(Path(folder) / "section.jpg", quality=90)


def write_places(run, path):
    """Store where every 64th pixel of the output comes from, for libvips."""
    result = histowarp.load(run)
    grid = result.warped().grid
    nodes = grid.reduced(64)
    places = result.moving.grid.to_pixels(result.transform(nodes.points()))
    np.savez(path, places=places.reshape(*nodes.shape, 2).astype(np.float32), shape=grid.shape)


def compare(folder):
    times = {}
    for layout, side in (("strips", 2590), ("strips", 8192), ("tiles", 8192)):
        image, run, output = folder / f"{layout}.ome.tif", folder / "run", folder / "out.ome.tif"
        measuring.called("images", "write_round", image, side, layout)
        measuring.called("images", "write_run", run, image, threads=2)
        times[layout, side] = measuring.histowarp(
            "warp", run, "-o", output, "--overwrite", threads=1
        )
    strips, tiles = times["strips", 8192], times["tiles", 8192]
    measuring.report("warp, strips", strips, "a tenth of the pixels", times["strips", 2590])
    measuring.report("warp, strips", strips, "tiles", tiles)
    measuring.called("images", "write_places", run, folder / "places.npz")
    for level in range(1, 7):  # The fastest whose file is within a tenth of ours.
        files = image, folder / "places.npz", folder / "vips.tif"
        peer = measuring.whole("peers", "libvips", *files, level)
        if (share := output.stat().st_size / files[2].stat().st_size) > 0.9:
            break
    print(f"  at libvips's level {level}, our file is {share:.2f} of its size")
    measuring.report("warp, 16 bits", tiles, "libvips", peer)
    words = (
        "merge",
        run,
        "-o",
        output,
        "--onto",
        folder / "onto.ome.tif",
        "--channels",
        "tiles",
        "--overwrite",
    )
    output.replace(folder / "onto.ome.tif")
    measuring.report("merge, 16 bits", measuring.histowarp(*words, threads=1), "libvips", peer)

    measuring.called("images", "write_jpeg", folder)
    words = "register", folder / "block.png", folder / "section.jpg", "-o", run, "--overwrite"
    shown, bare = (measuring.histowarp(*words, *more, threads=1) for more in ([], ["--no-report"]))
    measuring.report("register, 208 megapixels of JPEG", shown, "without the report", bare)
