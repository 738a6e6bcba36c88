"""Large images that are not tiled JPEG: 16-bit channels, strips, and one plain JPEG."""

from functools import partial
from pathlib import Path

import measuring
import numpy as np
import tifffile
from PIL import Image

import histowarp
from histowarp.testing import phantom

_CHANNELS = 4
_SIDE = 8192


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


def _registered(folder, side, layout):
    """Write a round and its run. Return the round, and the command that warps it."""
    image, run = folder / f"{layout}.ome.tif", folder / "run"
    measuring.called("images", "write_round", image, side, layout, threads=2)
    measuring.called("images", "write_run", run, image, threads=2)
    words = "warp", run, "-o", folder / "warped.ome.tif", "--overwrite"
    return image, partial(measuring.histowarp, *words, threads=1)


def channels(folder):
    image, warp = _registered(folder, _SIDE, "tiles")
    run, warped, theirs = folder / "run", folder / "warped.ome.tif", folder / "vips.tif"

    def libvips(level):
        return measuring.whole("peers", "libvips", image, folder / "places.npz", theirs, level)

    def merge(output):
        words = "merge", run, "-o", folder / output, "--onto", warped, "--channels", "tiles"
        return measuring.histowarp(*words, "--overwrite", threads=1)

    measuring.called("images", "write_places", run, folder / "places.npz")
    ours = warp, partial(merge, "merged.ome.tif"), partial(merge, "merged.ome.zarr")
    warping, to_tiff, to_zarr = measuring.best_of(2, *ours)
    for level in range(1, 7):  # The fastest whose file is within a tenth of ours.
        peer = libvips(level)
        if (share := warped.stat().st_size / theirs.stat().st_size) > 0.9:
            break
    peer = min(peer, libvips(level))
    print(f"  at libvips's level {level}, our file is {share:.2f} of its size")
    measuring.report("warp, 16 bits", warping, "libvips", peer, least_gain=2)
    measuring.report("merge, 16 bits", to_tiff, "libvips", peer, least_gain=2)
    measuring.report("merge to OME-Zarr", to_zarr, "OME-TIFF", to_tiff, most=1.2)


def untiled(folder):
    sizes = (_SIDE / 10**0.5, "strips"), (_SIDE, "strips"), (_SIDE, "tiles")
    tenth, strips, tiles = (
        measuring.best_of(2, _registered(folder, int(side), layout)[1])[0] for side, layout in sizes
    )
    measuring.report("warp, strips", strips, "a tenth of the pixels", tenth)
    measuring.report("warp, strips", strips, "tiles", tiles)
    measuring.called("images", "write_jpeg", folder)
    words = "register", folder / "block.png", folder / "section.jpg", "-o", folder / "run"
    shown, bare = (
        measuring.histowarp(*words, "--overwrite", *more, threads=1)
        for more in ([], ["--no-report"])
    )
    measuring.report("register, 208 megapixels of JPEG", shown, "without the report", bare)
