"""Rounds of multiplexed fluorescence of one phantom section, and a table of its cells."""

from pathlib import Path

import numpy as np

from histowarp.files.tables.writing import write_table
from histowarp.testing.phantoms import Phantom, phantom
from histowarp.values.arrays import Array

_MARKERS = {"PanCK": 0x00FF00, "CD31": 0xFF0000, "CD8": 0xFFFF00, "SMA": 0xFF00FF}
_CELLS = 4000


def write_rounds(folder: Path, count: int, pixel: float, seed: int) -> None:
    """Write `round-N.ome.tif`, the manifest `rounds.csv`, and the last round's `cells.csv`."""
    import tifffile

    for number in range(count):
        pair = phantom(
            seed,
            section_pixel=pixel,
            angle=14.0 * number,
            mirrored=False,
            stretch=150.0 * number,
            tear=0.0,
            fold=0.0,
        )
        name = list(_MARKERS)[number % len(_MARKERS)]
        colours = [
            int.from_bytes((rgb << 8 | 255).to_bytes(4), signed=True)
            for rgb in (0x4060FF, _MARKERS[name])
        ]
        metadata = {
            "axes": "CYX",
            "PhysicalSizeX": pixel,
            "PhysicalSizeY": pixel,
            "Channel": {"Name": ["DAPI", name], "Color": colours},
        }
        tifffile.imwrite(
            folder / f"round-{number + 1}.ome.tif", _channels(pair, number), metadata=metadata
        )
    rows = [
        {"name": f"round-{n}", "fixed": "round-1.ome.tif", "moving": f"round-{n}.ome.tif"}
        for n in range(2, count + 1)
    ]
    write_table(folder / "rounds.csv", rows)
    write_table(folder / "cells.csv", _cells(pair))


def _channels(pair: Phantom, number: int) -> Array:
    """Nuclei, and a marker of the tumour, the vessels, the tumour's rim or the glands."""
    red, green, blue = np.moveaxis(np.log(245 / np.maximum(pair.section, 1.0)), 2, 0)
    places = pair.cut.to_block(pair.section_grid.points())[0]
    depth = pair.block.tumour(places, 0).reshape(red.shape)
    markers = (
        red * (depth > 0),
        blue * (blue > 0.8),
        green * (np.abs(depth) < 900),
        green * (depth < 0),
    )
    return np.asarray(
        100 + 8000 * np.clip([green, markers[number % len(markers)]], 0, 3), np.uint16
    )


def _cells(pair: Phantom) -> list[dict[str, object]]:
    """Xenium's columns: µm from the image's top left corner."""
    grid = pair.section_grid
    points = np.random.default_rng(pair.cut.seed).uniform(
        grid.corners[0], grid.corners[2], (_CELLS, 2)
    )
    places = pair.cut.to_block(points)[0]
    inside, tumour = pair.block.specimen(places, 0) > 0, pair.block.tumour(places, 0) > 0
    cells = zip((points - grid.top_left)[inside].tolist(), tumour[inside], strict=True)
    return [
        {"cell_id": number, "x_centroid": x, "y_centroid": y, "type": "tumour" if own else "stroma"}
        for number, ((x, y), own) in enumerate(cells, 1)
    ]
