"""Errors, verdicts and folds of one pipeline on any manifests.

    python tests/benchmarks/accuracy.py PAIRS.csv... [--pipeline NAME] [--set PATH=VALUE]

The error is the mean over pairs of each pair's median landmark distance in the moving image.
"""

import argparse
import time
from collections import Counter

import numpy as np

import histowarp
from histowarp.cohorts.manifest import read_manifest
from histowarp.composition.spec import parse_overrides


def measure(row, pipeline, without_sizes):
    options = {k: v for k, v in row.options.items() if not (without_sizes and "pixel_size" in k)}
    began = time.perf_counter()
    result = histowarp.register(row.fixed, row.moving, pipeline=pipeline, **options)
    seconds = time.perf_counter() - began
    tre = result.metrics.get("tre", {})
    points = result.fixed.grid.to_pixels(result.grid.reduced(1.3).points())
    back = result.pixel_transform.inverse()(result.to_moving(points))
    return {
        "name": row.name,
        "verdict": result.verdict.value,
        "error": tre.get("moving_median_px", np.nan),
        "fixed mean (px)": tre.get("fixed_mean_px", np.nan),
        "fixed mean (mm)": tre.get("fixed_mean_mm", np.nan),
        "jacobian": histowarp.numerics.area_ratios(result.transform, result.grid).min(),
        "return": (np.hypot(*(back - points).T) < 0.001).mean(),
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="+")
    parser.add_argument("--pipeline", default="default")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--without-pixel-sizes", action="store_true")
    given = parser.parse_args()
    pipeline = histowarp.compose(given.pipeline, parse_overrides(given.set))
    for manifest in given.manifests:
        pairs = [measure(r, pipeline, given.without_pixel_sizes) for r in read_manifest(manifest)]
        column = {key: np.array([pair[key] for pair in pairs]) for key in pairs[0]}
        print(f"{manifest}: {dict(Counter(column['verdict'].tolist()))}")
        if not np.isnan(column["error"]).all():
            worst = pairs[np.nanargmax(column["error"])]
            print(
                f"  error {np.nanmean(column['error']):.3f} px, "
                f"worst {worst['error']:.2f} ({worst['name']})"
            )
            print(*(f"  {key} {column[key].mean():.3f}" for key in column if "mean" in key))
        print(
            f"  least Jacobian {column['jacobian'].min():.3f}, "
            f"{column['return'].mean():.2%} of the points return to within 0.001 px"
        )
        print(f"  median time {np.median(column['seconds']):.2f} s", flush=True)


if __name__ == "__main__":
    main()
