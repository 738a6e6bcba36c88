"""Cell tables and polygons, beside reading and rewriting them with pandas and `json`."""

import json
import sys
import time
from pathlib import Path

import measuring
import numpy as np

import histowarp

_PANDAS = "import pandas, sys; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2], index=False)"
_JSON = "import json, sys; open(sys.argv[2], 'w').write(json.dumps(json.load(open(sys.argv[1]))))"


def _on_tissue(run, count):
    """Return points on the moving tissue."""
    import shapely

    result, random = histowarp.load(run), np.random.default_rng(0)
    tissue = shapely.union_all(
        [
            shapely.Polygon(ring).buffer(-2)
            for piece in result.pieces
            for ring in piece.moving_outline
        ]
    )
    points = random.uniform(tissue.bounds[:2], tissue.bounds[2:], (4 * int(count), 2))
    return points[shapely.contains_xy(tissue, points)][: int(count)]


def write_table(run, path, count):
    import pandas as pd

    x, y = _on_tissue(run, count).round(3).T
    values = np.random.default_rng(0).uniform(0, 1000, (6, len(x))).round(3)
    columns = {"id": range(len(x)), "X": x, "Y": y, "class": "Tumor"}
    pd.DataFrame(columns | dict(zip("abcdef", values, strict=True))).to_csv(path, index=False)


def write_cells(run, path, count):
    circle = np.exp(2j * np.pi * (np.arange(17) % 16) / 16)
    centres = _on_tissue(run, count) @ (1, 1j)
    rings = (centres[:, None] + 0.5 * circle).view(float).reshape(-1, 17, 2).round(2).tolist()
    properties = {"objectType": "cell", "classification": {"name": "Tumor"}}
    cells = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": properties,
        }
        for ring in rings
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": cells}))


def both_ways(run):
    result = histowarp.load(run)

    def seconds(carry, points):
        carry(points[:1000])
        began = time.perf_counter()
        carry(points)
        return time.perf_counter() - began

    moving = _on_tissue(run, 1_000_000)
    return seconds(result.to_fixed, moving), seconds(result.to_moving, result.to_fixed(moving))


def compare(folder):
    for name, options in (("whole", ["--whole"]), ("torn", [])):
        measuring.histowarp("demo", folder / name, *options, "--overwrite", threads=2)
        back, forth = measuring.called("tables", "both_ways", folder / name / "run")[0]
        measuring.report(f"to_fixed, {name}", (back, None), "to_moving", (forth, None))
    run = folder / "whole" / "run"
    for write, name, peer, code, count in (
        ("write_table", "cells.csv", "pandas", _PANDAS, 1_000_000),
        ("write_cells", "cells.geojson", "json", _JSON, 100_000),
    ):
        given, output = folder / name, folder / f"carried-{name}"
        for size in (1000, count):
            measuring.called("tables", write, run, given, size)
            ours = measuring.histowarp("points", run, given, "-o", output, "--overwrite", threads=1)
            theirs = measuring.timed([sys.executable, "-c", code, given, output], 1)[:2]
            measuring.report(f"points, {size:,} in {name}", ours, peer, theirs)
