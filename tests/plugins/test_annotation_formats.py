import gzip
import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
import roifile
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import result_with

from histowarp import InputError, carry_points
from histowarp.plugin import Affine, Grid
from histowarp_plugins.marks.geojson import _features, _stream

GRID = Grid((1000, 1000))
RESULT = result_with(Affine([[1, 0, -10], [0, 1, -20]]), GRID, GRID)
RING = shapely.box(100, 100, 300, 300).difference(shapely.box(150, 150, 200, 200))
ASAP = """<?xml version="1.0"?>
<ASAP_Annotations><Annotations>
<Annotation Name="A &amp; B" Type="Rectangle" PartOfGroup="Tumor" Color="#F4FA58"><Coordinates>
<Coordinate Order="0" X="100,0" Y="100"/><Coordinate Order="1" X="300" Y="100"/>
<Coordinate Order="3" X="100" Y="300"/><Coordinate Order="2" X="300" Y="300"/>
</Coordinates></Annotation></Annotations>
<AnnotationGroups><Group Name="Tumor" PartOfGroup="None" Color="#ff0000"/></AnnotationGroups>
</ASAP_Annotations>"""
APERIO = """<Annotations MicronsPerPixel="0.5"><Annotation Id="1" Name="Tumor" LineColor="255">
<Regions><RegionAttributeHeaders/>
<Region Id="1" Type="2" Text="A &amp; B" Area="9" NegativeROA="0"><Vertices>
<Vertex X="100" Y="100"/><Vertex X="300" Y="300"/></Vertices></Region>
<Region Id="2" Type="1" Text="hole" NegativeROA="1"><Vertices><Vertex X="180" Y="180"/>
<Vertex X="220" Y="180"/><Vertex X="220" Y="220"/><Vertex X="180" Y="220"/></Vertices></Region>
</Regions></Annotation></Annotations>"""


def carry(folder, first, second, **options):
    carry_points(RESULT, folder / first, folder / second, overwrite=True, **options)
    return folder / second


def features(path):
    found = json.loads(path.read_text("utf-8"))["features"]
    return [(shapely.geometry.shape(f["geometry"]), f["properties"]) for f in found]


def collection(*shapes, name="Tu<mor"):
    properties = {"classification": {"name": name, "color": [1, 2, 3]}}
    listed = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}
        for shape in shapes
    ]
    return json.dumps({"type": "FeatureCollection", "features": listed})


@pytest.mark.parametrize(("text", "area"), [(ASAP, 200**2), (APERIO, np.pi * 100**2 - 40**2)])
def test_xml_becomes_geojson_with_its_names_and_colours(tmp_path, text, area):
    (tmp_path / "in.xml").write_text(text)
    ((shape, properties),) = features(carry(tmp_path, "in.xml", "out.geojson"))
    assert shape.bounds == (110, 120, 310, 320) and np.isclose(shape.area, area, 1e-3)
    assert properties["name"] == "A & B"
    assert properties["classification"] == {"name": "Tumor", "color": [255, 0, 0]}


def test_xml_keeps_its_own_format_and_all_else_in_it(tmp_path):
    (tmp_path / "a.xml").write_text(ASAP), (tmp_path / "b.xml").write_text(APERIO)
    asap, aperio = (ElementTree.parse(carry(tmp_path, f"{n}.xml", f"{n}2.xml")) for n in "ab")
    assert asap.find(".//Group").get("Color") == "#ff0000"
    assert asap.find(".//Coordinate").attrib == {"Order": "0", "X": "110", "Y": "120"}
    assert [
        (r.get("Text"), r.get("Type"), r.get("NegativeROA")) for r in aperio.iter("Region")
    ] == [
        ("A & B", "0", "0"),
        ("hole", "0", "1"),
    ]


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("b.xml", "asap"),
        ("b.xml", "aperio"),
        ("b.zip", None),
        ("b.geojson.gz", None),
        ("b.geojson.zip", None),
    ],
)
def test_shapes_go_through_each_format_and_back(tmp_path, name, writer):
    shapes = RING, shapely.Point(40, 50), shapely.LineString([(5, 6), (70, 80)])
    (tmp_path / "a.geojson").write_text(collection(*shapes))
    carry(tmp_path, "a.geojson", name, writer=writer)
    found = features(carry(tmp_path, name, "c.geojson", to="moving"))
    assert found[0][0].equals(RING) and found[1][0].equals(shapes[1])
    assert shapely.hausdorff_distance(found[2][0], shapes[2]) < 1e-3
    assert {properties["classification"]["name"] for _, properties in found} == {"Tu<mor"}


def test_imagejs_rois_keep_their_names_and_positions(tmp_path):
    outline = roifile.ImagejRoi.frompoints([[10, 10], [90, 10], [50, 70]], name="a", c=2)
    oval = roifile.ImagejRoi(roitype=roifile.ROI_TYPE.OVAL, name="a", right=40, bottom=20)
    roifile.roiwrite(tmp_path / "RoiSet.zip", [outline, oval], name=["a", "b"])
    first, second = roifile.roiread(carry(tmp_path, "RoiSet.zip", "out.zip"))
    assert first.coordinates().tolist() == [[20, 30], [100, 30], [60, 90]]
    assert (first.name, first.c_position, second.name) == ("a", 3, "a")
    assert shapely.Polygon(second.coordinates()).bounds == (10, 20, 50, 40)


def test_bigwarps_json_keeps_its_project_and_becomes_points(tmp_path):
    landmarks = {
        "type": "BigWarpLandmarks",
        "movingPoints": [[1, 2], [np.inf, np.inf]],
        "fixedPoints": [[3, 4], [5, 6]],
        "active": [True, False],
    }
    (tmp_path / "a.json").write_text(
        json.dumps({"Sources": {}, "Transform": {"landmarks": landmarks}})
    )
    found = json.loads(carry(tmp_path, "a.json", "b.json").read_text())["Transform"]["landmarks"]
    assert found == landmarks | {"movingPoints": [[11, 22], [np.inf, np.inf]]}
    assert [s.coords[0] for s, _ in features(carry(tmp_path, "a.json", "b.geojson"))] == [
        (11.5, 22.5)
    ]


def test_compressed_geojson_is_what_its_name_says(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", collection(RING))
    assert json.loads(gzip.decompress(carry(tmp_path, "a.zip", "b.geojson.gz").read_bytes()))
    assert zipfile.ZipFile(carry(tmp_path, "a.zip", "b.zip")).namelist() == ["b.geojson"]


@given(st.integers(0, 12), st.sampled_from([16, 300, 2**20]), st.sampled_from([None, 1]))
def test_geojson_streams_in_pieces_of_any_size(tmp_path_factory, count, size, indent):
    folder = tmp_path_factory.mktemp("stream")
    document = json.loads(collection(*[RING] * count, name='"]},\\')) | {"after": [np.inf, "é"]}
    (folder / "a.geojson").write_text(json.dumps(document, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_stream, "_CHUNK", size), patch.setattr(_features, "_BLOCK", size)
        carry(folder, "a.geojson", "b.geojson")
        found = carry(folder, "b.geojson", "c.geojson", to="moving")
    assert json.loads(found.read_text("utf-8")) == document


@given(st.sampled_from([ASAP, APERIO, collection(RING)]), st.integers(0, 600), st.integers(1, 9))
def test_a_damaged_file_is_read_or_named(tmp_path_factory, text, start, length):
    folder = tmp_path_factory.mktemp("damaged")
    name = "a.geojson" if text.startswith("{") else "a.xml"
    (folder / name).write_text(text[:start] + text[start + length :])
    try:
        assert json.loads(carry(folder, name, "out.geojson").read_text())
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.annotations", '<Annotations>\n <Annotation LineColor="1" Name="a"/>', "HALO"),
        ("a.xml", "<Other/>", "neither ASAP nor Aperio"),
        ("a.ndpa", "<annotations/>", "NDP.view"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, text, kind):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=kind):
        carry(tmp_path, name, "out.geojson")
