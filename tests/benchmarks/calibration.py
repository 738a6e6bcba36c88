"""Fits the weights of the judge's uncertainty to landmarks, and cross-validates them by specimen.

    python tests/benchmarks/calibration.py PAIRS.csv...

The landmarks are used only after each pair is registered.
"""

import argparse

import numpy as np
from histowarp_plugins.judges._inspection import Inspection
from histowarp_plugins.judges._uncertainty import signs
from scipy import optimize, stats

import histowarp
from histowarp import numerics
from histowarp.cohorts.manifest import read_manifest
from histowarp.composition.execution import advance
from histowarp.inputs.pair import open_pair

COVERAGE = 0.9


def samples(row):
    """Return each landmark's signs by name, its pixel size and its miss, in fixed pixels."""
    pipeline = histowarp.compose()
    opened = open_pair(row.pair, pipeline.registry)
    state = advance(list(pipeline.stages.values()), opened.state)
    found = []
    for rows, back, piece in numerics.branches(state.transform.inverse(), opened.landmarks.moving):
        nodes, pixel, maps = signs(Inspection((state.pieces or [state])[piece]))
        landed = back(opened.landmarks.moving[rows])
        x, y = (
            np.rint(nodes.to_pixels(landed))
            .clip(0, np.subtract(nodes.shape[::-1], 1))
            .astype(int)
            .T
        )
        misses = np.hypot(*(landed - opened.landmarks.fixed[rows]).T)
        columns = {name: values[y, x] for name, values in maps.items()}
        found.append(
            columns
            | {
                "pixel": np.full(len(x), pixel / state.fixed.grid.pixel),
                "miss": misses / state.fixed.grid.pixel,
                "specimen": np.full(len(x), row.specimen or row.name),
            }
        )
    return found


def fitted(design, wanted):
    """Quantile regression, with the kink of its loss rounded."""

    def loss(weights):
        gaps = wanted - design @ weights
        soft = np.hypot(gaps, 0.02)
        return (soft / 2 + (COVERAGE - 0.5) * gaps).sum(), -design.T @ (
            gaps / soft / 2 + COVERAGE - 0.5
        )

    return optimize.minimize(loss, np.zeros(design.shape[1]), jac=True).x


def report(table, names):
    design = np.column_stack([table[name] for name in names])
    wanted, radii = np.log(table["miss"] / table["pixel"] + 0.01), np.empty(len(design))
    for specimen in set(table["specimen"]):
        own = table["specimen"] == specimen
        radii[own] = table["pixel"][own] * np.exp(design[own] @ fitted(design[~own], wanted[~own]))
    print(dict(zip(names, fitted(design, wanted).round(3).tolist(), strict=True)))
    far = table["miss"] > 5
    ranking = stats.mannwhitneyu(radii[far], radii[~far]).statistic / (far.sum() * (~far).sum())
    covered = (table["miss"] <= radii).mean()
    print(
        f"held out: covered {covered:.3f}, radius {np.median(radii):.2f} px, ranking {ranking:.3f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="+")
    rows = [row for manifest in parser.parse_args().manifests for row in read_manifest(manifest)]
    parts = [part for row in rows for part in samples(row)]
    table = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    report(table, [key for key in table if key not in ("pixel", "miss", "specimen")])


if __name__ == "__main__":
    main()
