"""Finds again the two things that the judge takes from data: the radius's factor, and chance.

    python tests/benchmarks/calibration.py PAIRS.csv... --unrelated PAIRS.csv...

The landmarks are used only after each pair is registered.
"""

import argparse
import warnings

import numpy as np

import histowarp
from histowarp.cohorts.manifest import read_manifest
from histowarp.pairs.register import register_pair
from histowarp_plugins._poses.search import CHANCE_MARGIN, CHANCE_SHARE
from histowarp_plugins._precision import RADIUS_FACTOR

COVERAGE = 90


def misses_in_radii(manifest, pipeline):
    """Return the miss of each landmark that has a finite radius, in units of that radius."""
    found = []
    for row in read_manifest(manifest):
        result = register_pair(row.pair, pipeline)
        fixed = result.fixed.grid.to_pixels(result.landmarks.fixed)
        moving = result.moving.grid.to_pixels(result.landmarks.moving)
        misses = np.hypot(*(result.to_fixed(moving) - fixed).T)
        radii = result.uncertainty(moving)
        found.append((misses / radii)[np.isfinite(radii)])
    return np.concatenate(found)


def report_radius(manifests, pipeline):
    """Print each set's own factor, and how the factor of all the other sets covers it."""
    sets = {manifest: misses_in_radii(manifest, pipeline) for manifest in manifests}
    for manifest, own in sets.items():
        line = f"{manifest}: factor {RADIUS_FACTOR * np.percentile(own, COVERAGE):.2f}"
        if others := [np.percentile(v, COVERAGE) for v in sets.values() if v is not own]:
            line += f", covered by the other sets' {np.mean(own <= np.median(others)):.0%}"
        print(line)


def report_chance(manifests, pipeline):
    print(f"A lead of 1 is a margin of {CHANCE_MARGIN} + {CHANCE_SHARE} * the rival's evidence.")
    for manifest in manifests:
        results = (register_pair(row.pair, pipeline) for row in read_manifest(manifest))
        leads = sorted(result.evidence["lead"] for result in results)
        print(f"{manifest}: of {len(leads)} pairs, the highest leads are", np.round(leads[-3:], 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="*", help="pairs with landmarks")
    parser.add_argument("--unrelated", nargs="+", default=[], help="pairs of different specimens")
    arguments, pipeline = parser.parse_args(), histowarp.compose()
    warnings.simplefilter("ignore", histowarp.NoPlaceWarning)
    report_radius(arguments.manifests, pipeline)
    report_chance(arguments.unrelated, pipeline)


if __name__ == "__main__":
    main()
