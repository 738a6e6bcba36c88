"""Annotations are what ImageJ, ImageScope, ASAP and QuPath show for them."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import roifile
import shapely
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi
from support import DATA, needs_data, result_with

from histowarp import InputError, carry_points
from histowarp.plugin import IDENTITY, Affine, Grid

GRID = Grid((1000, 1000))
SAME = result_with(IDENTITY, GRID, GRID)
BOX = shapely.box(100, 100, 200, 200)


def features_of(file, folder, result=SAME, **options):
    carry_points(result, file, folder / "out.geojson", overwrite=True, **options)
    found = json.loads((folder / "out.geojson").read_text("utf-8"))
    found = found["features"] if isinstance(found, dict) else found
    return [(shapely.geometry.shape(f["geometry"]), f["properties"]) for f in found]


def shape_of(roi, folder):
    (folder / "a.roi").write_bytes(roi.tobytes())
    return features_of(folder / "a.roi", folder)[0][0]


def composite(*path):
    return ImagejRoi(
        roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=np.float32(path)
    )


def geojson(folder, **properties):
    feature = {"geometry": BOX.__geo_interface__, "properties": properties}
    (folder / "a.geojson").write_text(json.dumps([feature]))
    return folder / "a.geojson"


@pytest.mark.parametrize(("kind", "nodes"), [(ROI_TYPE.POLYGON, 8), (ROI_TYPE.POLYLINE, 7)])
def test_a_spline_through_points_of_a_circle_follows_the_circle(tmp_path, kind, nodes):
    angles = np.arange(nodes) * np.pi / 4
    roi = ImagejRoi.frompoints(500 + 300 * np.column_stack([np.cos(angles), np.sin(angles)]))
    roi.roitype, roi.options = kind, roi.options | ROI_OPTIONS.SPLINE_FIT
    shape = shape_of(roi, tmp_path)
    assert (shape.geom_type == "Polygon") == (kind == ROI_TYPE.POLYGON)
    between = shapely.Point(500 + 300 * np.cos(7 * np.pi / 8), 500 + 300 * np.sin(7 * np.pi / 8))
    assert getattr(shape, "exterior", shape).distance(between) < 2  # A straight edge misses by 23.


@pytest.mark.parametrize(("arc", "corners"), [(40, 40 * 40), (150, 150 * 100)])
def test_a_rounded_rectangle_lacks_its_corners(tmp_path, arc, corners):
    roi = ImagejRoi(roitype=ROI_TYPE.RECT, right=200, bottom=100, rounded_rect_arc_size=arc)
    area = 200 * 100 - corners * (1 - np.pi / 4)
    assert shape_of(roi, tmp_path).area == pytest.approx(area, rel=1e-3)


def test_a_composite_has_its_curves_and_its_holes(tmp_path):
    parabola = 0, 0, 0, 2, 50, 120, 100, 0, 4  # Two thirds of 100 x 60.
    cubic = 0, 200, 0, 3, 200, 100, 300, 100, 300, 0, 4  # Three fifths of 100 x 100.
    hole = 0, 40, 10, 1, 60, 10, 1, 50, 20
    found = shape_of(composite(*parabola, *cubic, *hole), tmp_path)
    assert found.area == pytest.approx(4000 + 6000 - 100, rel=5e-3)
    for damaged in ((0, 1, 2, 3, 4, 5), (0, 1, 2, 7), (1, 1, 2)):
        with pytest.raises(InputError, match="damaged"):
            shape_of(composite(*damaged), tmp_path)


@needs_data
@pytest.mark.parametrize(("name", "pixels"), [("spline", 122_798), ("rounded", 17_860)])
def test_rois_that_imagej_wrote_cover_the_pixels_that_it_counts(tmp_path, name, pixels):
    ((shape, _),) = features_of(DATA / "formats" / "annotations" / f"imagej-{name}.roi", tmp_path)
    assert shape.area == pytest.approx(pixels, rel=2e-3)


def imagescope(folder, *strokes):
    regions = (
        '<Region Type="0"><Vertices>'
        + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in stroke)
        + "</Vertices></Region>"
        for stroke in strokes
    )
    (folder / "a.xml").write_text(
        '<Annotations MicronsPerPixel="0,5"><Annotation Id="1"><Regions>'
        f"{''.join(regions)}</Regions></Annotation></Annotations>"
    )
    return folder / "a.xml"


def test_imagescopes_stroke_is_closed_only_if_it_returns(tmp_path):
    ring = list(BOX.exterior.coords)
    carry_points(SAME, imagescope(tmp_path, ring, ring[:-1]), tmp_path / "b.xml")
    found = [shape for shape, _ in features_of(tmp_path / "b.xml", tmp_path)]
    assert found == [BOX, shapely.LineString(ring[:-1])]


def test_imagescope_is_told_the_targets_pixel_size(tmp_path):
    def size_after(result, file):
        carry_points(result, file, tmp_path / "b.xml", writer="aperio", overwrite=True)
        return ElementTree.parse(tmp_path / "b.xml").getroot().get("MicronsPerPixel")

    measured = result_with(IDENTITY, *(Grid(GRID.shape, (s, s), unit="um") for s in (4, 2)))
    halving = result_with(Affine([[2, 0, 0], [0, 2, 0]]), GRID, GRID)
    own = imagescope(tmp_path, BOX.exterior.coords)
    assert float(size_after(measured, own)) == float(size_after(measured, geojson(tmp_path))) == 4
    assert float(size_after(halving, own)) == 1
    assert size_after(halving, geojson(tmp_path)) is None


@pytest.mark.parametrize(("group", "colour"), [("a", [255, 0, 255]), ("None", [1, 2, 3])])
def test_asap_draws_in_the_groups_colour_or_else_in_its_own(tmp_path, group, colour):
    (tmp_path / "a.xml").write_text(
        f'<ASAP_Annotations><Annotations><Annotation PartOfGroup="{group}" Color="#010203">'
        '<Coordinates><Coordinate X="1" Y="2"/></Coordinates></Annotation></Annotations>'
        '<AnnotationGroups><Group Name="a" Color="magenta"/></AnnotationGroups></ASAP_Annotations>'
    )
    ((_, properties),) = features_of(tmp_path / "a.xml", tmp_path)
    assert properties.get("classification", properties)["color"] == colour


@pytest.mark.parametrize(
    ("out", "writer"), [("b.zip", None), ("b.xml", "asap"), ("b.xml", "aperio")]
)
def test_names_survive_whole_and_a_null_one_is_none(tmp_path, out, writer):
    def through(**properties):
        file = geojson(tmp_path, **properties)
        carry_points(SAME, file, tmp_path / out, writer=writer, overwrite=True)
        return features_of(tmp_path / out, tmp_path)[0][1]

    name, kind = '\N{MICROSCOPE} "a" <&> \N{MICROSCOPE}', "\N{CRAB} tumour"
    found = through(name=name, classification={"name": kind})
    assert (found["name"], found["classification"]["name"]) == (name, kind)
    assert "None" not in through(name=None, classification=None).get("name", "")
    assert through(name="half \ud83d")["name"].startswith("half")
    if writer is None:
        assert roifile.roiread(tmp_path / out)[0].name == "half ?"


@pytest.mark.parametrize("listed", [False, True])
def test_measurements_of_the_old_shape_say_so(tmp_path, listed):
    stale = ["Area µm^2", "Nucleus: Perimeter", "Centroid X px", "Num Positive per mm^2"]
    given = dict.fromkeys([*stale, "Ki67 mean", "Area µm^2 (before warp)"], 2.0)
    measurements = [{"name": k, "value": v} for k, v in given.items()] if listed else given
    file = geojson(tmp_path, measurements=measurements, area="cortex")
    halving = result_with(Affine([[2, 0, 0], [0, 2, 0]]), GRID, GRID)
    ((_, properties),) = features_of(file, tmp_path, halving)
    names = [own["name"] if listed else own for own in properties["measurements"]]
    assert names[1:] == [f"{name} (before warp)" for name in stale[1:]] + [*given][4:]
    assert names[0] == "Area µm^2 (before warp) (before warp)" and properties["area"] == "cortex"
