"""histowarp beside its peers, with equal threads, and whether each ratio meets its target.

    python tests/benchmarks/speed.py PAIRS.csv [--only PART ...]
        [--unrelated PAIRS.csv] [--pieces PAIRS.csv] [--uncropped PAIRS.csv]

It needs the extra `benchmark`, and two idle cores. A pair's time is a warm mean, from the files to
a transform. Commands are timed as whole processes. The part `flow` needs pairs of one size that are
roughly aligned. Where no hard pairs are given, phantoms stand in for them. The parts `elastix`,
`cores`, `tables` and `untiled` have no targets, and run only if they are named.
"""

import argparse
import compileall
import json
import os
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import images
import large
import measuring
import microarrays
import numpy as np
import peers
import tables
from PIL import Image as Picture

import histowarp
import histowarp_plugins
from histowarp.cohorts.manifest import read_manifest
from histowarp.inputs.marks import read_points
from histowarp.plugin import DenseSolver, Grid, Image
from histowarp.testing import phantom

_LIUS_ERROR = 1.28
"""In pixels: that of Liu's own SIFTFlow on the quick set."""
_HARD_PAIRS = 12
_HARD = {
    "unrelated": "an unrelated pair",
    "pieces": "a pair in pieces",
    "uncropped": "an uncropped photograph",
}


def preset(name, fixed, moving):
    return histowarp.register(fixed, moving, pipeline=name).to_moving


def flow(fixed, moving):
    """Descriptors and one flow, at every pixel."""
    arrays = [peers.grey(path).astype(np.float32) / 255 for path in (fixed, moving)]
    images = [Image(pixels, np.ones(pixels.shape, bool), Grid(pixels.shape)) for pixels in arrays]
    return partial(peers.displaced, histowarp.create(DenseSolver, "siftflow").flow(*images).vectors)


def _spread(manifest, most):
    rows = read_manifest(manifest)
    return rows[:: -(-len(rows) // int(most))]


def over_pairs(name, manifest, most):
    method = flow if name == "flow" else getattr(peers, name, partial(preset, name))
    rows = _spread(manifest, most)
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


def over_sets(sets):
    """Return the mean seconds of `default` on each list of pairs."""
    sets = json.loads(sets)

    def seconds(pair):
        began = time.perf_counter()
        histowarp.register(*pair)
        return time.perf_counter() - began

    for pairs in sets:  # They may need kernels that are not loaded yet.
        list(map(seconds, pairs[:2]))
    return [np.mean(list(map(seconds, pairs))) for pairs in sets]


def at_size(side):
    """Return the seconds and the added megabytes of `default` with this working size."""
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


def _timed(name, manifest, *, threads=1, most=sys.maxsize):
    """Return the seconds, the megabytes, and the mean and median error."""
    (seconds, *errors), megabytes = measuring.called(
        "speed", "over_pairs", name, manifest, most, threads=threads
    )
    return seconds, megabytes, *errors


def against(peer, targets, rounds, given, _):
    names = peer, *targets
    found = measuring.best_of(rounds, *(partial(_timed, name, given.manifest) for name in names))
    for name, (*_, error, median) in zip(names, found, strict=True):
        print(f"  {name}: error {error:.2f} px, median {median:.2f}")
    for (name, most), timing in zip(targets.items(), found[1:], strict=True):
        measuring.report(name, timing[:2], peer, found[0][:2], most=most)


def _phantoms(folder, kind):
    options = {"pieces": {"apart": 9000.0}, "uncropped": {"uncropped": True}}.get(kind, {})
    pairs = [[str(folder / f"{kind}-{n}-{side}.png") for side in range(2)] for n in range(4)]
    for seed, (fixed, moving) in enumerate(pairs):
        Picture.fromarray(phantom(seed, **options).blockface).save(fixed)
        other = phantom(seed + 10 * (kind == "unrelated"), section_pixel=186, **options)
        Picture.fromarray(other.section).save(moving)
    return pairs


def hard(given, folder):
    def pairs(manifest):
        return [[str(row.fixed), str(row.moving)] for row in _spread(manifest, _HARD_PAIRS)]

    real = {kind: pairs(manifest) for kind in _HARD if (manifest := getattr(given, kind))}
    made = {kind: _phantoms(folder, kind) for kind in _HARD if kind not in real}
    for sets, peer, whole in (
        (real, "a whole, related pair", partial(pairs, given.manifest)),
        (made, "a whole, related phantom", partial(_phantoms, folder, "whole")),
    ):
        if sets:
            listed = json.dumps([whole(), *sets.values()])
            usual, *others = measuring.called("speed", "over_sets", listed)[0]
            for kind, seconds in zip(sets, others, strict=True):
                measuring.report(_HARD[kind], (seconds, None), peer, (usual, None), most=3)


def raw_flow(given, _):
    error = _timed("flow", given.manifest)[2]
    target = measuring.must(f"at most Liu's {_LIUS_ERROR} on the quick set", error <= _LIUS_ERROR)
    print(f"descriptors and one raw flow: error {error:.3f} px{target}")
    ours, theirs = (_timed(name, given.manifest, most=4)[:2] for name in ("flow", "tv_l1"))
    # The target is release 0.2's share.
    measuring.report("descriptors and one raw flow", ours, "tv_l1", theirs, most=0.045)


def first_demo(_, folder):
    caches = {name: str(folder / "kernels") for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    with mock.patch.dict(os.environ, caches):
        words = "demo", folder / "demo", "--overwrite"
        first, second = (measuring.histowarp(*words, threads=2) for _ in range(2))
    measuring.report("the first demo on two cores", first, "the second", second, most=3)


def process(given, folder):
    row = read_manifest(given.manifest)[0]
    imports = "import numba, scipy.ndimage, scipy.optimize, scipy.fft, tifffile"
    words = "register", row.fixed, row.moving, "-o", folder / "pair", "--no-report", "--overwrite"
    whole, bare = measuring.best_of(
        5,
        partial(measuring.histowarp, *words, threads=1),
        lambda: measuring.timed([sys.executable, "-c", imports], 1)[:2],
    )
    measuring.report("register as a process", whole, "importing its libraries", bare, most=2)


def threads(given, _):
    two, one = (_timed("default", given.manifest, threads=n, most=12)[:2] for n in (2, 1))
    measuring.report("two threads on a pair", two, "one", one)
    two, one = (measuring.called("speed", "at_size", 1620, threads=n)[0] for n in (2, 1))
    measuring.report("two threads at 1620²", two, "one", one, least_gain=1.6)
    small = measuring.called("speed", "at_size", 512)[0]
    measuring.report("1620² working pixels", one, "512²", small)


def _in_folder(compare, *arguments):
    return lambda _, folder: compare(*arguments, folder)


PARTS = {
    "opencv": partial(against, "opencv", {"default": 0.8, "fast": 0.5}, 3),
    "hard": hard,
    "flow": raw_flow,
    "demo": first_demo,
    "process": process,
    "threads": threads,
    "channels": _in_folder(images.channels),
    **{job.__name__: _in_folder(large.compare, job) for job in large.JOBS},
}
ON_REQUEST = {
    "elastix": partial(against, "elastix", {"default": None}, 1),
    "cores": _in_folder(microarrays.compare),
    "tables": _in_folder(tables.compare),
    "untiled": _in_folder(images.untiled),
}


def main():
    parts = PARTS | ON_REQUEST
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("manifest")
    parser.add_argument("--only", nargs="+", choices=parts, default=PARTS)
    for kind in _HARD:
        parser.add_argument(f"--{kind}", metavar="PAIRS.csv")
    given = parser.parse_args()
    for package in (histowarp, histowarp_plugins):  # As pip has done for the peers.
        compileall.compile_dir(package.__path__[0], quiet=2)
    for part in given.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](given, Path(folder))


if __name__ == "__main__":
    main()
