import numpy as np
import pytest
from support import read_csv, texture, whole, write_channels

import histowarp
from histowarp import InputError, open_image
from histowarp.plugin import Affine, rotation

ROWS, COLUMNS = np.indices((300, 400))
TISSUE = (np.hypot((COLUMNS - 200) / 170, (ROWS - 150) / 110) < 1) * texture(
    (300, 400), sigma=6
) ** 3
RANDOM = np.random.default_rng(0)
CHOSEN = RANDOM.choice(TISSUE.size, 30_000, p=TISSUE.ravel() / TISSUE.sum())
CELLS = np.c_[CHOSEN % 400, CHOSEN // 400] + RANDOM.uniform(-0.5, 0.5, (len(CHOSEN), 2))
"""In the pixels of `TISSUE`, which are 10 µm."""
TO_TABLE = Affine.about(10 * rotation(0.6), (200, 150), (-3000, 90_000))
AS_GIVEN = {"stages": ["contrast"]}


def write_table(path, points, header="X,Y"):
    np.savetxt(path, points, "%.10g", ",", header=header, comments="")
    return path


def columns_of(path):
    return np.array([list(row.values()) for row in read_csv(path)], float)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    image = write_channels(folder / "a.ome.tif", np.uint16(TISSUE[..., None] * 9000), ["DAPI"], 10)
    return image, write_table(folder / "cells.csv", TO_TABLE(CELLS), "x_centroid,y_centroid")


def test_a_table_is_registered_and_its_points_land_on_the_image(files, tmp_path, cli):
    image, table = files
    histowarp.register(image, table).save(run := tmp_path / "run", report=False)
    cli("points", run, table, "-o", tmp_path / "out.csv")
    misses = np.hypot(*(columns_of(tmp_path / "out.csv") / 10 - 0.5 - CELLS).T)
    assert np.median(misses) < 2
    density = np.asarray(histowarp.load(run).warped(pixel_size="10um"))[..., 0]
    assert np.corrcoef(density.ravel(), TISSUE.ravel())[0, 1] > 0.85
    assert density.sum() * 100 == pytest.approx(len(CELLS), rel=0.05)


def test_everything_counts_in_the_tables_own_coordinates(files, tmp_path):
    image, _ = files
    table = write_table(tmp_path / "cells.csv", given := TO_TABLE(CELLS))
    marks = {"fixed_guides": given[:5], "moving_guides": CELLS[:5], "start": TO_TABLE.matrix}
    histowarp.register(table, image, pipeline=AS_GIVEN, **marks).save(
        tmp_path / "run", report=False
    )
    run = histowarp.redo(tmp_path / "run")
    assert np.allclose(run.hints["fixed_guides"], given[:5])
    assert np.allclose(run.to_fixed(CELLS), given) and np.allclose(run.to_moving(given), CELLS)
    histowarp.carry_points(run, table, tmp_path / "out.csv", to="moving")
    assert np.abs(columns_of(tmp_path / "out.csv") - CELLS).max() < 0.01
    histowarp.export(run, tmp_path / "affine.csv")
    assert np.allclose(
        np.loadtxt(tmp_path / "affine.csv", delimiter=","), TO_TABLE.matrix, atol=1e-4
    )


def test_only_the_spots_on_tissue_count_and_their_lattice_is_flat(tmp_path):
    x, y = (np.indices((40, 40)).reshape(2, -1) * 100.0) + 5000
    rows = np.c_[x < 7000, y, x]
    header = "in_tissue,pxl_row_in_fullres,pxl_col_in_fullres"
    source = open_image(write_table(tmp_path / "spots.csv", rows, header))
    grid = source.info.levels[0]
    at = np.subtract(
        [[5500, 6000], [6300, 7000], [7500, 6000], [8500, 8000]], source.info.table_origin
    )
    inside, outside = (source.read(0, grid.window(box)) for box in (at[:2], at[2:]))
    assert np.allclose(inside, 1e-4, rtol=0.08) and not outside.any()


def test_a_long_table_is_thinned_and_keeps_its_total(files, monkeypatch):
    monkeypatch.setattr("histowarp.inputs.density._MOST_POINTS", 5000)
    assert whole(open_image(files[1])).sum() == pytest.approx(len(CELLS), rel=0.05)


@pytest.mark.parametrize(
    ("points", "message"),
    [(CELLS[:20], "100 cells"), (CELLS / 100, "convert them"), (CELLS * 1e6, "past the limit")],
)
def test_a_table_that_makes_no_image_is_refused(tmp_path, points, message):
    with pytest.raises(InputError, match=message):
        open_image(write_table(tmp_path / "a.csv", points))


def test_a_table_is_no_mask(files):
    with pytest.raises(InputError, match="is a table"):
        histowarp.register(files[0], files[0], moving_mask=files[1])
