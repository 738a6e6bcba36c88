"""Large jobs of five kinds, each at its full size and at a tenth, as a command and from Python."""

import json
import time
from pathlib import Path

import measuring
import numpy as np
import slides
import tables
from PIL import Image
from scipy import ndimage

import histowarp
from histowarp.files.nifti import write_nifti
from histowarp.plugin import Grid
from histowarp.plugin.volumes import Volume
from histowarp.testing import phantom
from histowarp.testing.patient import write_dicom
from histowarp.testing.scans import phantom_scan

# Each job writes its input for a share of the full size into the current folder. It returns its
# command, and the function that does the same, with its arguments and options.


def photograph(share):
    """24 megapixels of a block in its cassette, against its section."""
    pair = phantom(1, blockface_pixel=120, uncropped=True)
    factor = np.sqrt(share * 24e6 / pair.blockface_grid.size)
    size = np.multiply(pair.blockface_grid.shape[::-1], factor).astype(int).tolist()
    pixels = np.asarray(Image.fromarray(pair.blockface).resize(size, Image.BICUBIC))
    noise = np.random.default_rng(0).integers(0, 8, pixels.shape, np.uint8)
    Image.fromarray(pixels.clip(0, 247) + noise).save("block.jpg", quality=92)
    Image.fromarray(pair.section).save("section.png")
    return "register block.jpg section.png -o run", "register", ["block.jpg", "section.png"], {}


def mosaic(share):
    """Four tiled slides of 250 megapixels, each with one quadrant of a section."""
    section = phantom(1, section_pixel=60, tear=0.0, fold=0.0).section
    Image.fromarray(section).save("whole.png")
    half, side, runs = len(section) // 2, int(np.sqrt(share * 250e6)), list("abcd")
    for turns, (run, (row, column)) in enumerate(zip(runs, np.ndindex(2, 2), strict=True)):
        quadrant = section[row * half :, column * half :][:half, :half]
        mounted = np.pad(np.rot90(quadrant, turns), [(40, 40)] * 2 + [(0, 0)], constant_values=244)
        slides.write_enlarged(
            f"{run}.ome.tif", mounted, Grid(mounted.shape[:2], (60, 60), unit="um"), side
        )
        result = histowarp.register("whole.png", f"{run}.ome.tif", fixed_pixel_size="60um")
        result.save(run, report=False)
    words = "merge a b c d --mosaic -o mosaic.ome.tif"
    return words, "merge", [runs, "mosaic.ome.tif"], {"mosaic": True, "overwrite": True}


def dicom(share):
    """A section in a series of 512 x 512 x 300."""
    pair = phantom(1, section_pixel=100)
    coarse = phantom_scan(pair.block)
    zoom = np.rint(np.multiply((512, 512, 300), share ** (1 / 3))) / coarse.voxels.shape
    voxels = ndimage.zoom(coarse.voxels, zoom, order=1, grid_mode=True, mode="nearest")
    voxels += np.random.default_rng(0).integers(0, 30, voxels.shape, np.int16)
    write_dicom(Volume(voxels, coarse.affine @ np.diag([*1 / zoom, 1])), Path("dicom"))
    Image.fromarray(pair.section).save("section.png")
    words = "locate dicom section.png -o run --moving-pixel-size 100um"
    return words, "locate", ["dicom", "section.png"], {"moving_pixel_size": "100um"}


def regions(share):
    """A million cells of a located section, into an atlas of a thousand regions."""
    pair = phantom(1, section_pixel=100)
    scan = phantom_scan(pair.block)
    histowarp.locate(scan, pair.section, "run", moving_pixel_size="100um", report=False)
    blocks = (np.indices(scan.voxels.shape).T * 10 // scan.voxels.shape) @ (1, 10, 100)
    write_nifti(Path("atlas.nii.gz"), blocks.astype("u2")[..., None], scan.affine, rgb=False)
    tables.write_table("run", "cells.csv", share * 1e6)
    options = {"regions": "atlas.nii.gz", "overwrite": True}
    words = "points run cells.csv -o carried.csv --regions atlas.nii.gz"
    return words, "carry_points", ["run", "cells.csv", "carried.csv"], options


def polygon(share):
    """One ragged outline of a million vertices, across both pieces of a torn section."""
    pair = phantom(1, apart=9000.0)
    result = histowarp.register(pair.blockface, pair.section, **pair.pixel_sizes)
    assert len(result.pieces) == 2
    result.save("run", report=False)
    turns = np.linspace(0, 2 * np.pi, int(share * 1e6))
    teeth = len(turns) // 10  # They keep their shape at any size, as a traced outline's steps do.
    radii = 1 + 0.05 * np.sin(300 * turns) + 20 / teeth * np.sin(teeth * turns)
    low, high = np.percentile(pair.moving_landmarks, [5, 95], axis=0)
    circle = np.column_stack([np.cos(turns), np.sin(turns)])
    ring = ((low + high) / 2 + (high - low) / 2 * radii[:, None] * circle).round(5)
    ring[-1] = ring[0]
    geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
    feature = {"type": "Feature", "geometry": geometry, "properties": {}}
    Path("outline.geojson").write_text(json.dumps(feature))
    words = "points run outline.geojson -o carried.geojson"
    return words, "carry_points", ["run", "outline.geojson", "carried.geojson"], {"overwrite": True}


JOBS = photograph, mosaic, dicom, regions, polygon


def prepared(job, share):
    return globals()[job](float(share))


def from_python(call):
    name, arguments, options = json.loads(call)
    function = getattr(histowarp, name)
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def compare(job, folder):
    commands, calls = [], []
    for share in (0.1, 1):
        with measuring.inside(folder / str(share)):
            (words, *call), _ = measuring.called(
                "large", "prepared", job.__name__, share, threads=2
            )
            if share < 1:  # It may have to compile.
                measuring.histowarp(*words.split(), "--overwrite", threads=2)
            commands.append(measuring.histowarp(*words.split(), "--overwrite", threads=2))
            calls.append(measuring.called("large", "from_python", json.dumps(call), threads=2))
    print(job.__doc__)
    measuring.report(f"  {words.split()[0]}", commands[1], "a tenth of it", commands[0], most=10)
    measuring.report("  from Python", calls[1], "a tenth of it", calls[0], most=10)
