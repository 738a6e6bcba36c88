"""histowarp beside its peers, on the same pairs with equal threads.

    python tests/benchmarks/speed.py PAIRS.csv [--only elastix opencv flow threads size start]

Times are warm means, from the files to a transform. It needs the extra `benchmark`.
"""

import argparse
import resource
import sys
import tempfile
import time
from functools import partial

import measuring
import numpy as np
import peers

import histowarp
from histowarp.cohorts.manifest import read_manifest
from histowarp.inputs.marks import read_points
from histowarp.plugin import DenseSolver, Grid, Image


def preset(name, fixed, moving):
    return histowarp.register(fixed, moving, pipeline=name).to_moving


def flow(fixed, moving):
    """The paper's descriptors and one flow, at every pixel."""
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parts = "elastix", "opencv", "flow", "threads", "size", "start"
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()

    def run(name, threads=1):
        (seconds, error, median), peak = measuring.called(
            "speed", "over_pairs", name, given.manifest, threads=threads
        )
        print(
            f"  {name}, {threads} thread: {seconds:.3f} s, "
            f"error {error:.2f} px (median {median:.2f}), {peak:.0f} MB",
            flush=True,
        )
        return seconds

    for part, ours, theirs in (
        ("elastix", "default", "elastix"),
        ("opencv", "fast", "opencv"),
        ("flow", "flow", "tv_l1"),
    ):
        if part in given.only:
            print(f"{ours} is {run(theirs) / run(ours):.2f} times as fast as {theirs}")
    if "threads" in given.only:
        ratios = sorted(run("default") / run("default", 2) for _ in range(5))
        print("two threads are", *(f"{ratio:.2f}" for ratio in ratios), "times as fast as one")
        one, two = (measuring.called("speed", "at_size", 1620, threads=n)[0][0] for n in (1, 2))
        print(f"at 1620 squared, they are {one / two:.2f} times as fast")
    if "size" in given.only:
        small, large = (measuring.called("speed", "at_size", side) for side in (512, 1620))
        for side, ((seconds, added), peak) in ((512, small), (1620, large)):
            print(f"  {side} squared: {seconds:.2f} s, {added:.0f} MB added, {peak:.0f} MB in all")
        print(f"ten times the pixels take {large[0][0] / small[0][0]:.1f} times the time")
    if "start" in given.only:
        row = read_manifest(given.manifest)[0]
        imports = "import numba, scipy.ndimage, scipy.optimize, scipy.fft, tifffile"
        with tempfile.TemporaryDirectory() as folder:
            words = "register", row.fixed, row.moving, "-o", folder, "--no-report", "--overwrite"
            whole = min(measuring.histowarp(*words, threads=1)[0] for _ in range(5))
        bare = min(measuring.timed([sys.executable, "-c", imports], 1)[0] for _ in range(5))
        warm = run("default")
        print(
            f"a whole process takes {whole:.2f} s; "
            f"twice the imports plus the warm time is {2 * bare + warm:.2f} s"
        )


if __name__ == "__main__":
    main()
