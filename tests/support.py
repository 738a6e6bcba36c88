"""Helpers that many tests share."""

import csv
import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import attrs
import numpy as np
import PIL.Image
import pytest
import tifffile

import histowarp
from histowarp import numerics
from histowarp.composition.steps import Step
from histowarp.inputs.record import ImageRecord
from histowarp.plugin import Affine, Grid, Image, Verdict, rotation
from histowarp.runs.record import Run
from histowarp.testing import phantom

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the evaluation data is not here")
COMMAND = [sys.executable, "-m", "histowarp"]


@cache
def small_phantom(seed=1, **cut):
    return phantom(seed, blockface_pixel=260, section_pixel=200, **cut)


@cache
def registered(seed=1):
    pair = small_phantom(seed)
    return histowarp.register(pair.blockface, pair.section, **pair.pixel_sizes)


def torn_phantom():
    return small_phantom(apart=9000)


@cache
def torn():
    pair = torn_phantom()
    return histowarp.register(pair.blockface, pair.section, **pair.pixel_sizes)


def failed_run(folder):
    """Store a run that fails, since its search may not turn the section as far as it lies."""
    pair = small_phantom()
    folder.mkdir()
    files = folder / "block.png", folder / "section.png"
    for file, pixels in zip(files, (pair.blockface, pair.section), strict=True):
        PIL.Image.fromarray(pixels).save(file)
    limits = {"pose.mirror": False, "pose.rotation": 0.0}
    result = histowarp.register(*files, overrides=limits, **pair.pixel_sizes)
    assert result.verdict == "failed"
    result.save(folder / "run")
    return pair, folder / "run"


def spread_landmarks(pair, *, fiducials=True):
    first = 0 if fiducials else pair.groups.index("tissue")
    x, y = pair.fixed_landmarks[first:].T
    return [first + n for n in (x.argmin(), x.argmax(), y.argmin(), y.argmax())]


def texture(shape, seed=0, sigma=2.0):
    noise = numerics.gaussian(np.random.default_rng(seed).random(shape), sigma)
    return (noise - noise.min()) / np.ptp(noise)


def image_of(pixels):
    pixels = np.ascontiguousarray(pixels, np.float32)
    return Image(pixels, np.ones(pixels.shape, bool), Grid(pixels.shape))


def wavy(fixed, moving, angle=0.5, mirrored=False):
    """A smooth bend of a few pixels, then a turn from one grid's centre to the other's."""
    size = max(fixed.extent)
    bend = numerics.Field.sample(
        lambda points: points + size / 90 * np.sin(points[:, ::-1] / size * 9), fixed.fitted(48)
    )
    scale = 1 if fixed.unit == moving.unit else max(moving.extent) / size
    linear = scale * rotation(angle) * (-1 if mirrored else 1, 1)
    return bend.then(Affine.about(linear, fixed.centre, moving.centre))


def result_with(transform, fixed, moving, moving_file=None, fixed_file=None, **moving_record):
    """A result whose transform is known exactly."""
    run = Run(
        fixed=_record(fixed, fixed_file),
        moving=attrs.evolve(_record(moving, moving_file), **moving_record),
        steps=(Step("start", 0.0, transform),),
        grid=fixed.fitted(128),
        verdict=Verdict.GOOD,
        reasons=("made up",),
        metrics={},
        evidence={},
        spec={},
        versions={},
    )
    return histowarp.Result.of(run, histowarp.Registry.installed())


def _record(grid, file):
    if file is None:
        return ImageRecord(grid=grid)
    info = histowarp.open_image(file, plane=1).info
    return ImageRecord.of(info, grid, file)


def write_channels(path, pixels, names=None, size=1.0, **options):
    """Write (rows, columns, channels) as OME-TIFF: RGB, or else channels with these names."""
    metadata = {"PhysicalSizeX": size, "PhysicalSizeY": size}
    if names:
        pixels = np.moveaxis(pixels, -1, -3)
        metadata |= {"axes": "ZCYX"[-pixels.ndim :], "Channel": {"Name": names}}
    metadata |= options.pop("metadata", {})
    photometric = "minisblack" if names else "rgb"
    tifffile.imwrite(path, pixels, ome=True, photometric=photometric, metadata=metadata, **options)
    return path


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def run_python(code, *arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def whole(source, level=0):
    rows, columns = source.info.levels[level].shape
    return source.read(level, (slice(0, rows), slice(0, columns)))
