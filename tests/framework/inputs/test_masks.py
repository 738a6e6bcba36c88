import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from histowarp import Registry
from histowarp.inputs.masks import load_mask
from histowarp.inputs.record import ImageRecord
from histowarp.plugin import Grid

REGION = np.zeros((40, 60), bool)
REGION[10:30, 20:50] = True


def painted(inside, outside):
    return np.where(REGION[..., None], np.uint8(inside), np.uint8(outside))


def with_palette(path, indices, colours):
    picture = Image.fromarray(np.uint8(indices))
    picture.putpalette(colours)
    picture.save(path)


BOX = {"type": "Polygon", "coordinates": [[[20, 10], [50, 10], [50, 30], [20, 30], [20, 10]]]}
MASKS = {
    "ones.png": lambda p: Image.fromarray(np.uint8(REGION)).save(p),
    "half the size.png": lambda p: Image.fromarray(REGION[::2, ::2]).save(p),
    "red on nothing.png": lambda p: Image.fromarray(
        painted((255, 0, 0, 128), (255, 255, 255, 0))
    ).save(p),
    "black on nothing.png": lambda p: Image.fromarray(painted((0, 255), (0, 0))).save(p),
    "white on nothing.tif": lambda p: Image.fromarray(painted((255,) * 4, (255, 255, 255, 0))).save(
        p
    ),
    "half clear on nothing.tif": lambda p: tifffile.imwrite(
        p, painted((255, 0, 0, 127), (255, 255, 255, 0))
    ),
    "white is index 0.png": lambda p: with_palette(p, ~REGION, [255, 255, 255, 0, 0, 0]),
    "classes on white.png": lambda p: with_palette(p, REGION, [255, 255, 255, 200, 0, 0]),
    "inverting table.tif": lambda p: tifffile.imwrite(
        p, np.uint8(REGION), photometric="miniswhite"
    ),
    "drawn.geojson": lambda p: p.write_text(json.dumps(BOX)),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_as_people_save_them_mark_the_same_region(tmp_path, name):
    MASKS[name](tmp_path / name)
    grid = Grid(REGION.shape)
    mask = load_mask(
        tmp_path / name, ImageRecord(grid=grid), Registry.installed(), "--mask", may_be_empty=False
    )
    assert np.array_equal(mask.covers(grid), REGION)
