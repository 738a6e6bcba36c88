"""Writes a phantom's tumour as QuPath would."""

import json
from collections.abc import Iterable
from pathlib import Path

from histowarp.values.arrays import Points


def write_tumour(path: Path, outlines: Iterable[Points]) -> None:
    """The outlines are in pixels. QuPath counts from the first pixel's corner."""
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [(outline + 0.5).round(2).tolist()]},
            "properties": {"objectType": "annotation", "classification": {"name": "Tumor"}},
        }
        for outline in outlines
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8")
