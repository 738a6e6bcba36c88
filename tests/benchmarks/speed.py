"""histowarp beside its peers, with equal threads. It needs the extra `benchmark`.

    python tests/benchmarks/speed.py PAIRS.csv [--only PART ...]

A pair's time is a warm mean, from the files to a transform. Commands are timed as whole processes.
The part `flow` needs pairs of one size that are roughly aligned.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import images
import measuring
import microarrays
import numpy as np
import peers
import tables

import histowarp
from histowarp.cohorts.manifest import read_manifest
from histowarp.inputs.marks import read_points
from histowarp.plugin import DenseSolver, Grid, Image


def preset(name, fixed, moving):
    return histowarp.register(fixed, moving, pipeline=name).to_moving


def flow(fixed, moving):
    """Descriptors and one flow, at every pixel."""
    arrays = [peers.grey(path).astype(np.float32) / 255 for path in (fixed, moving)]
    images = [Image(pixels, np.ones(pixels.shape, bool), Grid(pixels.shape)) for pixels in arrays]
    return partial(peers.displaced, histowarp.create(DenseSolver, "siftflow").flow(*images).vectors)


def over_pairs(name, manifest):
    method = flow if name == "flow" else getattr(peers, name, partial(preset, name))
    rows = read_manifest(manifest)
    seconds = []
    errors = []
    for row in (rows[0], *rows):
        began = time.perf_counter()
        to_moving = method(row.fixed, row.moving)
        seconds.append(time.perf_counter() - began)
        fixed, moving = (
            read_points(row.options[f"{f}_landmarks"], f, histowarp.Registry.installed()).points
            for f in ("fixed", "moving")
        )
        errors.append(np.median(np.hypot(*(to_moving(fixed) - moving).T)))
    return np.mean(seconds[1:]), np.mean(errors[1:]), np.median(errors[1:])


def at_size(side):
    """Return the seconds and the added megabytes of `default` with this working size."""
    from histowarp.testing import phantom

    pair = phantom(0, blockface_pixel=30, section_pixel=30)
    register = partial(histowarp.register, pair.blockface, pair.section, **pair.pixel_sizes)
    register(overrides={"grid.size": 32})
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    times = []
    for _ in range(3):
        began = time.perf_counter()
        register(overrides={"grid.size": int(side)})
        times.append(time.perf_counter() - began)
    return min(times), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def _timed(name, manifest, threads=1):
    (seconds, error, median), peak = measuring.called(
        "speed", "over_pairs", name, manifest, threads=threads
    )
    print(f"  {name}: error {error:.2f} px, median {median:.2f}")
    return seconds, peak


def against(peer, ours, rounds, manifest, _):
    """The contenders take turns, and each one's best round counts."""
    turns = [[_timed(name, manifest) for name in (peer, *ours)] for _ in range(rounds)]
    theirs, *own = map(min, zip(*turns, strict=True))
    for name, timing in zip(ours, own, strict=True):
        measuring.report(name, timing, peer, theirs)


def threads(manifest, _):
    two, one = (min(_timed("default", manifest, n) for _ in range(2)) for n in (2, 1))
    measuring.report("two threads", two, "one", one)
    two, one = (measuring.called("speed", "at_size", 1620, threads=n)[0] for n in (2, 1))
    measuring.report("two threads at 1620²", two, "one", one)
    small = measuring.called("speed", "at_size", 512)[0]
    measuring.report("1620² working pixels", one, "512²", small)


def start(manifest, folder):
    row = read_manifest(manifest)[0]
    imports = "import numba, scipy.ndimage, scipy.optimize, scipy.fft, tifffile"
    words = "register", row.fixed, row.moving, "-o", folder / "pair", "--no-report", "--overwrite"
    whole = min(measuring.histowarp(*words, threads=1) for _ in range(3))
    bare = min(measuring.timed([sys.executable, "-c", imports], 1)[:2] for _ in range(3))
    measuring.report("register", whole, "importing its libraries", bare)
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "kernels")):
        words = "demo", folder / "demo", "--overwrite"
        first, second = (measuring.histowarp(*words, threads=1) for _ in range(2))
    measuring.report("the first demo", first, "the second", second)


PARTS = {
    "opencv": partial(against, "opencv", ("default", "fast"), 3),
    "elastix": partial(against, "elastix", ("default",), 1),
    "flow": partial(against, "tv_l1", ("flow",), 1),
    "threads": threads,
    "start": start,
    "cores": lambda _, folder: microarrays.compare(folder),
    "tables": lambda _, folder: tables.compare(folder),
    "images": lambda _, folder: images.compare(folder),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    for part in given.only:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](given.manifest, Path(folder))


if __name__ == "__main__":
    main()
