import json

import numpy as np
import pytest
import shapely
from support import read_csv, result_with, wavy

from histowarp import FoldWarning, InputError, carry_points, numerics
from histowarp.plugin import Affine, Grid

FIXED, MOVING = Grid((80, 100), (20, 20), unit="um"), Grid((800, 900), (2, 2), unit="um")
RESULT = result_with(wavy(FIXED, MOVING, mirrored=True), FIXED, MOVING)
SQUARE = {
    "type": "Polygon",
    "coordinates": [[[100, 100], [700, 100], [700, 700], [100, 700], [100, 100]]],
}


def carried(folder, document, result=RESULT, **options):
    (folder / "in.geojson").write_text(json.dumps(document))
    carry_points(result, folder / "in.geojson", folder / "out.geojson", overwrite=True, **options)
    return json.loads((folder / "out.geojson").read_text())


def test_a_table_keeps_its_other_columns_and_its_text_stays_text(tmp_path):
    (tmp_path / "in.csv").write_text('Label,X,Y,Area\n"a, é",400,300,007\n=cmd(),10,20,-5\n')
    carry_points(RESULT, tmp_path / "in.csv", tmp_path / "out.csv")
    first, second = read_csv(tmp_path / "out.csv")
    assert (first["Label"], first["Area"], second["Label"], second["Area"]) == (
        "a, é",
        "007",
        "'=cmd()",
        "-5",
    )
    assert np.allclose([float(first["X"]), float(first["Y"])], RESULT.to_fixed([[400, 300]]))


def test_calibrated_points_go_there_and_back_in_their_unit(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n0.8,0.6\n")
    carry_points(RESULT, tmp_path / "a.csv", tmp_path / "b.csv", point_units="mm")
    carry_points(RESULT, tmp_path / "b.csv", tmp_path / "c.csv", point_units="mm", to="moving")
    there, back = (
        [float(cell) for cell in read_csv(tmp_path / name)[0].values()]
        for name in ("b.csv", "c.csv")
    )
    assert np.allclose(there, RESULT.to_fixed([[400, 300]]) * 0.02) and np.allclose(
        back, [0.8, 0.6], atol=1e-5
    )


def test_geojson_counts_from_the_corner_and_from_the_slides_bounds(tmp_path):
    halving = Affine.about(np.eye(2), FIXED.corners[0], MOVING.corners[0])
    result = result_with(halving, FIXED, MOVING, viewer_origin=(100, 50))
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [0, 0]}}
    assert carried(tmp_path, point, result)["geometry"]["coordinates"] == [10, 5]


def test_long_edges_bend_and_every_property_is_kept(tmp_path):
    cell = {
        "type": "Feature",
        "geometry": SQUARE,
        "nucleusGeometry": SQUARE,
        "properties": {"n": "é"},
    }
    parent = {
        "type": "Feature",
        "id": "7",
        "geometry": SQUARE | {"isEllipse": True, "plane": {"z": 2}},
    }
    (found,) = carried(tmp_path, [parent | {"properties": {"childObjects": [cell]}}])
    child = found["properties"]["childObjects"][0]
    assert (found["id"], found["geometry"]["plane"], child["properties"]) == (
        "7",
        {"z": 2},
        {"n": "é"},
    )
    assert "isEllipse" not in found["geometry"]
    middle = shapely.Point(RESULT.to_fixed([[330, 99.5]])[0] + 0.5)
    for geometry in (found["geometry"], child["geometry"], child["nucleusGeometry"]):
        assert shapely.geometry.shape(geometry).exterior.distance(middle) < 0.05


@pytest.mark.filterwarnings("ignore::histowarp.FoldWarning")
def test_polygons_stay_valid_through_a_field_that_folds(tmp_path):
    grid = Grid((800, 800))
    field = numerics.Field.from_vectors(
        grid.reduced(20), np.random.default_rng(0).normal(0, 25, (40, 40, 2))
    )
    cells = [shapely.Point(x, y).buffer(18) for x in range(50, 750, 50) for y in range(50, 750, 50)]
    document = [{"type": "Feature", "geometry": cell.__geo_interface__} for cell in cells]
    for to in ("fixed", "moving"):
        found = [
            shapely.geometry.shape(f["geometry"])
            for f in carried(tmp_path, document, result_with(field, grid, grid), to=to)
        ]
        assert len(found) == len(cells) and all(
            shape.is_valid and shape.area > 0 for shape in found
        )
    with pytest.warns(FoldWarning):
        result_with(field, grid, grid).to_fixed(grid.reduced(4).points())


def test_points_of_the_wrong_image_are_refused(tmp_path):
    with pytest.raises(InputError, match="far outside"):
        carried(tmp_path, SQUARE, to="moving")
