"""Points, outlines and tables through a tear whose pieces are known exactly."""

import json

import numpy as np
import pandas as pd
import pytest
import roifile
import shapely
from PIL import Image
from support import read_csv, result_with

from histowarp import InputError, NoPlaceWarning, carry_points, warp
from histowarp.files.tables import delimited
from histowarp.numerics import Piecewise, Route, Territories
from histowarp.plugin import Affine, Grid
from histowarp.values.marks import mended

pytestmark = pytest.mark.filterwarnings("ignore::histowarp.NoPlaceWarning")
FIXED, MOVING = Grid((100, 200)), Grid((100, 320))


def bands(grid, *edges):
    return Territories(grid, np.digitize(np.indices(grid.shape)[1], edges))


# The tissue tore at x = 100, and its right part floated 40 further. Past 260 lies control tissue.
ROUTES = tuple(Route((n,), (n,), Affine([[1, 0, 40 * n], [0, 1, 0]])) for n in (0, 1))
RESULT = result_with(Piecewise(bands(FIXED, 100), bands(MOVING, 120, 260), ROUTES), FIXED, MOVING)
ON_CONTROL = shapely.box(280, 10, 290, 20)


def carry_shapes(folder, *shapes, properties=None, name="in.geojson", **options):
    features = [{"geometry": s.__geo_interface__, "properties": properties} for s in shapes]
    (folder / name).write_text(json.dumps(features))
    carry_points(RESULT, folder / name, folder / "out.geojson", **options)
    return shapes_in(folder / "out.geojson")


def shapes_in(path):
    return [shapely.geometry.shape(f["geometry"]) for f in json.loads(path.read_text())]


@pytest.mark.parametrize("third", [170, 300])
def test_counted_points_keep_their_order_counters_and_slices(tmp_path, third):
    roi = roifile.ImagejRoi.frompoints([[200.0, 9], [50, 9], [third, 9], [50, 9], [10, 9]])
    roi.roitype = roifile.ROI_TYPE.POINT
    roi.counters, roi.counter_positions = np.uint8([1, 2, 3, 4, 5]), np.uint32([9, 8, 7, 6, 5])
    roi.tofile(tmp_path / "in.roi")
    carry_points(RESULT, tmp_path / "in.roi", tmp_path / "out.roi")
    out = roifile.roiread(tmp_path / "out.roi")
    expected = [(160, 1, 9), (50, 2, 8), (130, 3, 7), (50, 4, 6), (10, 5, 5)]
    if third == 300:
        del expected[2]
        assert roifile.roiread(tmp_path / "out-unplaced.roi").counters.tolist() == [1, 2, 3, 4, 5]
    found = zip(out.coordinates()[:, 0], out.counters, out.counter_positions, strict=True)
    assert list(found) == expected


def test_an_outlines_margin_stays_off_the_other_piece_as_its_labels_do(tmp_path):
    labels = np.zeros(MOVING.shape, np.uint8)
    labels[20:60, 125:180] = 1
    warp(RESULT, tmp_path / "labels.png", labels, labels=True)
    (shape,) = carry_shapes(tmp_path, shapely.box(125, 20, 180, 60))
    assert shape.equals(shapely.box(100, 20, 140, 60))
    assert shape.area == np.array(Image.open(tmp_path / "labels.png")).sum()


@pytest.mark.parametrize("teeth", [28, 56_000])
def test_a_comb_across_the_tear_comes_back_as_one_polygon_of_its_own_area(tmp_path, teeth):
    """At the larger size, its teeth are narrower than the usual rounding."""
    across = np.linspace(92, 148, 2 * teeth + 1)
    edge = np.column_stack([across, 60 + 5 * (np.arange(len(across)) % 2)])
    comb = shapely.Polygon([(92, 20), *edge, (148, 20)])
    (shape,) = carry_shapes(tmp_path, comb)
    expected = comb.area - comb.intersection(shapely.box(100, 0, 140, 100)).area
    assert shape.is_valid and shape.geom_type == "Polygon"
    assert shape.area == pytest.approx(expected, rel=1e-4)


def test_a_large_shape_whose_parts_cross_is_mended_without_losing_any():
    disc = shapely.Point(0, 0).buffer(10, quad_segs=4000)
    bow = shapely.Polygon([(20, 0), (22, 2), (22, 0), (20, 2)])
    given = shapely.MultiPolygon([disc, bow, shapely.box(0, 0, 15, 15)])
    (shape,) = mended(np.array([given]))
    assert shape.is_valid and shape.area == pytest.approx(0.75 * np.pi * 100 + 2 + 225)


def test_a_shape_that_would_land_wholly_on_the_other_piece_has_no_place(tmp_path):
    in_gap = shapely.box(125, 20, 130, 25)
    with pytest.warns(NoPlaceWarning):
        assert carry_shapes(tmp_path, in_gap) == []
    assert shapes_in(tmp_path / "out-unplaced.geojson") == [in_gap]


@pytest.mark.parametrize("block", [20, 10_000])
def test_a_cells_boundary_goes_whole_with_the_piece_that_holds_most(tmp_path, monkeypatch, block):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    cells = {"left": [96, 98, 102], "right": [98, 102, 104]}
    rows = (f"{name},{x},{x % 5}\n" for name, own in cells.items() for x in own)
    (tmp_path / "in.csv").write_text("cell_id,vertex_x,vertex_y\n" + "".join(rows))
    carry_points(RESULT, tmp_path / "in.csv", tmp_path / "out.csv", to="moving", point_units="px")
    assert pd.read_csv(tmp_path / "out.csv").vertex_x.tolist() == [96, 98, 102, 138, 142, 144]


@pytest.mark.parametrize("label", ["#2", "#A b", "#"])
@pytest.mark.parametrize("mark", [",", ";", "\t"])
def test_a_row_without_a_place_is_no_remark_on_a_second_carry(tmp_path, label, mark):
    text = f"id,X,Y\n# a remark,,\n#1,10,20\n{label},300,20\n".replace(",", mark)
    (tmp_path / "a.txt").write_text(text)
    carry_points(RESULT, tmp_path / "a.txt", tmp_path / "b.txt")
    carry_points(RESULT, tmp_path / "b.txt", tmp_path / "c.txt", to="moving")
    assert pd.read_csv(tmp_path / "c.txt", sep=mark).id.tolist() == ["#1", label]


def test_a_numbered_row_without_a_place_survives_a_spreadsheet_that_drops_its_quotes(tmp_path):
    (tmp_path / "a.csv").write_text("id,X,Y\n#1,10,20\n#2,,\n")
    carry_points(RESULT, tmp_path / "a.csv", tmp_path / "b.csv")
    assert [row["id"] for row in read_csv(tmp_path / "b.csv")] == ["#1", "#2"]


def test_an_earlier_unplaced_file_goes_with_its_output_unless_it_is_the_input(tmp_path):
    box, unplaced = shapely.box(5, 5, 9, 9), tmp_path / "out-unplaced.geojson"
    carry_shapes(tmp_path, box, ON_CONTROL)
    (tmp_path / "out.geojson").unlink()
    with pytest.raises(InputError, match=r"out-unplaced\.geojson exists"):
        carry_shapes(tmp_path, box)
    carry_shapes(tmp_path, box, overwrite=True)
    assert not unplaced.exists()
    carry_shapes(tmp_path, box, name=unplaced.name, overwrite=True)
    assert unplaced.exists()


def test_only_a_shape_that_changed_its_size_has_its_area_renamed(tmp_path):
    cut, properties = shapely.box(125, 20, 180, 60), {"measurements": {"Area px^2": 1}}
    carry_shapes(tmp_path, shapely.box(5, 5, 9, 9), cut, ON_CONTROL, properties=properties)
    carried, left = (
        [[*f["properties"]["measurements"]] for f in json.loads((tmp_path / name).read_text())]
        for name in ("out.geojson", "out-unplaced.geojson")
    )
    assert carried == [["Area px^2"], ["Area px^2 (before warp)"]] and left == [["Area px^2"]]
