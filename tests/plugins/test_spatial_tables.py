"""Tables of spatial omics, with several pairs of coordinates, labels and companion files."""

import csv
import gzip
import json

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from support import read_csv, result_with

from histowarp import InputError, Registry, carry_points
from histowarp.files.tables import delimited
from histowarp.inputs.marks import read_points
from histowarp.plugin import Affine, Grid

GRID = Grid((500, 500), (2, 2), unit="um")
SHIFT = Affine([[1, 0, -20], [0, 1, -40]])  # Points move by (10, 20) pixels.
RESULT = result_with(SHIFT, GRID, GRID)
MERSCOPE = "barcode_id,global_x,global_y,x,y,fov\n3,600,400,17.5,18.5,7\n"
VISIUM = "barcode,in_tissue,array_row,array_col,pxl_row_in_fullres,pxl_col_in_fullres\n"
SPOT = "ACGTACGTACGTACGT-1,1,2,3,1000,2000\n"


def carry(folder, text, out="out.csv", result=RESULT, **options):
    (folder / "in.csv").write_text(text, "utf-8")
    carry_points(result, folder / "in.csv", folder / out, overwrite=True, **options)
    return folder / out


def last_row(path):
    return path.read_text("utf-8").splitlines()[-1]


def with_moving_image(path):
    path.parent.mkdir(exist_ok=True)
    Image.new("L", GRID.shape).save(path)
    return result_with(SHIFT, GRID, GRID, moving_file=path)


def test_every_known_pair_is_carried_in_its_own_unit(tmp_path, caplog):
    found = carry(tmp_path, "cell_id,x_centroid,y_centroid,x,y\na,600,400,300,200\n")
    assert last_row(found) == "a,620,440,310,220" and not caplog.text


def test_pairs_that_disagree_are_refused_until_they_are_named(tmp_path):
    text = "cell_id,x_centroid,y_centroid,x,y\na,600,400,600,400\n"
    for out in ("out.csv", "out.geojson"):
        with pytest.raises(InputError, match=r"x_centroid and y_centroid .* different places"):
            carry(tmp_path, text, out)
    found = carry(tmp_path, text, columns="x,y,x_centroid,y_centroid", point_units="um")
    assert last_row(found) == "a,620,440,620,440"
    with pytest.raises(InputError, match="--columns"):
        carry(tmp_path, text, columns="x,y,x_centroid")


@pytest.mark.parametrize(
    "others", ["XM,YM", "min_x,min_y", "imagerow,imagecol", "centroid-0,centroid-1"]
)
def test_other_coordinates_are_named_and_left(tmp_path, caplog, others):
    assert last_row(carry(tmp_path, f"X,Y,Max,{others}\n1,2,3,4,5\n")) == "11,22,3,4,5"
    assert f"columns {others.replace(',', ', ')} look like coordinates" in caplog.text


def test_coordinates_within_a_field_of_view_are_never_taken_for_the_slides(tmp_path):
    assert last_row(carry(tmp_path, MERSCOPE)) == "3,620,440,17.5,18.5,7"
    with pytest.raises(InputError, match="x_global_px and y_global_px"):
        carry(tmp_path, "x,y,x_global_px,y_global_px\n1,2,3,4\n")


def test_merscopes_stage_is_related_to_its_mosaic_by_its_own_matrix(tmp_path):
    result = with_moving_image(tmp_path / "images" / "mosaic_DAPI_z3.tif")
    with pytest.raises(InputError, match="micron_to_mosaic_pixel_transform"):
        carry(tmp_path, MERSCOPE, result=result)
    matrix = "0.5 0 -100\n0 0.5 50\n0 0 1\n"  # (600, 400) is the pixel (200, 250).
    (tmp_path / "images" / "micron_to_mosaic_pixel_transform.csv").write_text(matrix)
    there = carry(tmp_path, MERSCOPE, result=result)
    assert last_row(there) == "3,421,541,17.5,18.5,7"
    assert carry(tmp_path, there.read_text(), result=result, to="moving").read_text() == MERSCOPE
    there = carry(tmp_path, MERSCOPE, result=result, point_units="um")
    assert last_row(there) == "3,421,541,17.5,18.5,7"
    cells = "EntityID,fov,volume,center_x,center_y\n3,7,90,600,400\n"
    for options in ({}, {"columns": "center_x,center_y", "point_units": "um"}):
        assert last_row(carry(tmp_path, cells, result=result, **options)) == "3,7,90,421,541"


@pytest.mark.parametrize(
    ("folder", "size", "expected"),
    [
        ("images", None, "421,541"),
        ("elsewhere", (500, 500), "421,541"),
        ("elsewhere", (1000, 1000), "220.5,290.5"),  # At half the size, the pixel (99.75, 124.75).
        ("images", (1000, 700), "620,440"),  # Another image counts µm from its corner.
        ("elsewhere", None, "620,440"),
    ],
)
def test_a_renamed_mosaic_keeps_its_origin(tmp_path, folder, size, expected):
    result = with_moving_image(tmp_path / folder / "liver.tif")
    (images := tmp_path / "images").mkdir(exist_ok=True)
    (images / "micron_to_mosaic_pixel_transform.csv").write_text("0.5 0 -100\n0 0.5 50\n0 0 1\n")
    if size:
        manifest = {"mosaic_width_pixels": size[0], "mosaic_height_pixels": size[1]}
        (images / "manifest.json").write_text(json.dumps(manifest))
    assert last_row(carry(tmp_path, MERSCOPE, result=result)) == f"3,{expected},17.5,18.5,7"


@pytest.mark.parametrize("block", [12, 10_000])
@pytest.mark.parametrize(
    "summary", ["Total,,4,6", "TOTAL:,,,6", "3,Mean,2,3\n4,SD,1.4,1.4\n5,Min,1,2\n6,Max,3,4"]
)
def test_a_spreadsheets_summary_is_no_point(tmp_path, monkeypatch, caplog, summary, block):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    found = carry(tmp_path, f"n,Label,X,Y\n1,a,1,2\n2,b,3,4\n{summary}\n")
    assert last_row(found) == "2,b,13,24" and "summary from line 4" in caplog.text
    points = read_points(tmp_path / "in.csv", "fixed", Registry.installed()).points
    assert points.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("names", [("ACTB", "MAX"), ("total", "total"), ("mean", "a", "mean")])
def test_a_point_may_be_named_like_a_summary(tmp_path, names):
    text = "name,X,Y\n" + "".join(f"{name},1,2\n" for name in names)
    assert len(read_csv(carry(tmp_path, text))) == len(names)


@pytest.mark.parametrize(
    ("header", "prefix", "size", "expected"),
    [(VISIUM, "", "hires", "220,410"), ("", "GSM1_", "lowres", "70,110")],
)
def test_visiums_spots_are_scaled_to_its_reduced_images(tmp_path, header, prefix, size, expected):
    result = with_moving_image(tmp_path / f"{prefix}tissue_{size}_image.png")
    with pytest.raises(InputError, match=r"scalefactors_json\.json"):
        carry(tmp_path, header + SPOT, result=result)
    scales = json.dumps({"tissue_hires_scalef": 0.2, "tissue_lowres_scalef": 0.05}).encode()
    (tmp_path / f"{prefix}scalefactors_json.json.gz").write_bytes(gzip.compress(scales))
    there = carry(tmp_path, header + SPOT, result=result).read_text()
    assert there.endswith(f",{expected}\n")
    assert carry(tmp_path, there, result=result, to="moving").read_text() == header + SPOT


def test_xenium_explorers_keypoints_give_each_image_its_columns(tmp_path):
    (file := tmp_path / "a.csv").write_text("fixedX,fixedY,alignmentX,alignmentY\n1,2,3,4\n")
    for frame, expected in (("fixed", [[1, 2]]), ("moving", [[3, 4]])):
        assert read_points(file, frame, Registry.installed()).points.tolist() == expected


@pytest.mark.parametrize("block", [30, 10_000])
def test_a_cells_nuclei_stay_apart(tmp_path, monkeypatch, block):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    nuclei = [shapely.box(x, 100, x + 8, 108) for x in (100, 120, 140)]
    rows = (f"a,{x},{y},{n}\n" for n, own in enumerate(nuclei) for x, y in own.exterior.coords)
    found = carry(tmp_path, "cell_id,vertex_x,vertex_y,label_id\n" + "".join(rows), "out.geojson")
    features = json.loads(found.read_text())["features"]
    assert [shapely.geometry.shape(f["geometry"]).area for f in features] == [16, 16, 16]
    assert {f["properties"]["name"] for f in features} == {"a"}


@pytest.mark.parametrize(
    ("name", "cells", "numbers"),
    [
        ("a", ["1.10", "1.1"], False),
        ("a", ["1.10", "2.5"], False),
        ("a", ["1E3", "2e5"], False),
        ("TMA core", ["1.10", "1.20"], False),
        ("sample_id", ["1", "1.0"], False),
        ("area", ["12.50", "3.25", "0"], True),
        ("p", ["1e-05", "1.0E3", "3.0", "0.25"], True),
    ],
)
def test_parquet_keeps_labels_as_text_and_measurements_as_numbers(tmp_path, name, cells, numbers):
    text = f"x,y,{name}\n" + "".join(f"1,2,{cell}\n" for cell in cells)
    found = pd.read_parquet(carry(tmp_path, text, "out.parquet"))[name].tolist()
    assert found == (list(map(float, cells)) if numbers else cells)


@pytest.mark.parametrize("kind", ["Int64", "UInt16", "int32[pyarrow]"])
def test_pandas_opens_parquet_whose_whole_coordinates_became_fractions(tmp_path, kind):
    table = pd.DataFrame({"x": [5, None], "y": [6, None], "n": [None, 7]}, dtype=kind)
    table.to_parquet(tmp_path / "a.parquet")
    result = result_with(Affine([[1, 0, -1], [0, 1, 0]]), GRID, GRID)
    carry_points(result, tmp_path / "a.parquet", tmp_path / "b.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "b.parquet"), table.assign(x=[5.5, np.nan], y=[6, np.nan])
    )


@pytest.mark.parametrize("piece", ["1 2,", "1 2\n"])
def test_a_long_cell_is_read_beside_untidy_rows_and_the_process_is_left_alone(
    tmp_path, monkeypatch, piece
):
    monkeypatch.setattr(delimited, "_BLOCK", 64)
    limit, cell = csv.field_size_limit(), piece * 50_000 + "3"
    found = carry(tmp_path, f'X,Y,note\n\n1,2,"{cell}"\n\n3,4,a\n')
    assert pd.read_csv(found).note.tolist() == [cell, "a"] and csv.field_size_limit() == limit


def test_a_table_that_is_wide_and_ragged_comes_in_small_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CELLS_AT_ONCE", 100)
    text = "X,Y," + ",".join(f"g{n}" for n in range(48)) + "\n" + "1,2\n" * 10
    assert [row["X"] for row in read_csv(carry(tmp_path, text))] == ["11"] * 10
