"""Registers and warps a generated whole slide, beside pyvips.

    python tests/benchmarks/slides.py FOLDER [--gigapixels 1.2] [--threads 2] [--no-peer]

FOLDER needs about 1 GB for each gigapixel. The race with pyvips leaves out start-up on both sides.
"""

import argparse
import math
import time
from pathlib import Path

import measuring
import numpy as np
from PIL import Image

import histowarp
from histowarp import numerics
from histowarp.outputs.pyramid import write_planes
from histowarp.plugin.formats import RGB, Layout, Writer
from histowarp.testing import phantom
from histowarp.values.progress import silent


def write_enlarged(path, section, section_grid, side):
    """Enlarge a section, and add grain so that JPEG has as much to do as on a real slide."""
    grid = section_grid.with_shape((side, side))
    resampler = numerics.Scan.of(section, section_grid).resampler(grid, fill=244)
    grain = np.random.default_rng(0).integers(0, 4, (512, 512, 1), np.uint8)

    def paint(window):
        pixels = resampler(window)[0]
        return pixels - grain[: len(pixels), : pixels.shape[1]] * (
            (pixels[..., 1:2] < 225) & (pixels > 18)
        ) * np.uint8(6)

    layout = Layout(grid=grid, dtype=np.dtype(np.uint8), channels=RGB, lossy=True)
    write_planes(Path(path), layout, lambda _: paint, histowarp.create(Writer, "ome-tiff"), silent)


def generate(folder, gigapixels):
    pair, side = phantom(0, section_pixel=30), math.isqrt(int(float(gigapixels) * 1e9))
    write_enlarged(Path(folder) / "slide.ome.tif", pair.section, pair.section_grid, side)
    Image.fromarray(pair.blockface).save(Path(folder) / "blockface.png")
    return pair.pixel_sizes["fixed_pixel_size"]


def with_histowarp(folder):
    result = histowarp.load(Path(folder) / "run")
    histowarp.warp(result, f"{folder}/warped.ome.tif", pixel_size="50um", overwrite=True)
    began = time.perf_counter()
    histowarp.warp(result, f"{folder}/warped.ome.tif", overwrite=True)
    return time.perf_counter() - began


def with_pyvips(folder):
    """The same transform, from a lattice of every 64th pixel that is enlarged as it is read."""
    import pyvips

    result = histowarp.load(Path(folder) / "run")
    source = pyvips.Image.tiffload(f"{folder}/slide.ome.tif")
    grid = result.fixed.grid.with_spacing(result.moving.grid.spacing)
    nodes = grid.reduced(64)
    places = result.moving.grid.to_pixels(result.transform(nodes.points())).reshape(*nodes.shape, 2)
    began = time.perf_counter()
    index = pyvips.Image.new_from_array(places.astype(np.float32)).resize(64, kernel="linear")
    warped = source.mapim(index.crop(0, 0, *grid.shape[::-1]), background=[244] * 3)
    tiling = {"tile": True, "tile_width": 512, "tile_height": 512, "pyramid": True, "bigtiff": True}
    # From a quality of 90, libvips would stop subsampling the colours, which we do.
    warped.tiffsave(f"{folder}/vips.tif", compression="jpeg", Q=89, **tiling)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gigapixels", default=1.2)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    folder, threads = given.folder, given.threads
    folder.mkdir(parents=True, exist_ok=True)

    def run(label, *words):
        seconds, megabytes = measuring.histowarp(*words, "--overwrite", threads=threads)
        print(f"{label}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)
        return seconds

    size = measuring.called("slides", "generate", folder, given.gigapixels, threads=threads)[0]
    run(
        "register",
        "register",
        folder / "blockface.png",
        folder / "slide.ome.tif",
        "--fixed-pixel-size",
        size,
        "-o",
        folder / "run",
    )
    run("warp", "warp", folder / "run", "-o", folder / "warped.ome.tif")
    if not given.no_peer:
        ours = measuring.called("slides", "with_histowarp", folder, threads=threads)[0]
        theirs, megabytes = measuring.called("slides", "with_pyvips", folder, threads=threads)
        print(
            f"pyvips: {theirs:.1f} s, {megabytes:.0f} MB; "
            f"we take {ours:.1f} s: {theirs / ours:.2f} times as fast"
        )


if __name__ == "__main__":
    main()
