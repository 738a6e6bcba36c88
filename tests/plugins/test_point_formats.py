import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_data

from histowarp import InputError, Registry, create
from histowarp.inputs.marks import read_annotations, read_points
from histowarp.plugin.formats import PointFormat

REGISTRY = Registry.installed()
POINTS = [[10.5, 20.25], [30, 41.5]]


def read(folder, text, frame="moving"):
    (folder / "points.csv").write_bytes(text.encode())
    return read_points(folder / "points.csv", frame, REGISTRY)


@pytest.mark.parametrize(
    "text",
    [
        " ,X,Y\n1,10.5,20.25\n2,30,41.5\n",
        "\ufeffx;y\r\n10,5;20,25\r\n30;41,5\r\n",
        "Landmarks of slide 3\n\nY\tX\n20.25\t10.5\n\t\n41.5\t30\n\n",
        '"X","Y"\n"10,5","20,25"\n"30","41,5"',
        "point\n2\n10.5 20.25\n30 41.5\n",
        '"a","true","10.5","20.25","1","2"\n"b","true","30","41.5","3","4"\n',
    ],
)
def test_files_as_people_save_them_give_the_same_points(tmp_path, text):
    assert read(tmp_path, text).points.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,b\n1,2\n", "'x' and 'y'"),
        ("x,y\n", "no points"),
        ("x,y\n1,2\n3,\n", "line 3"),
        ("x,y\n1,nan\n", "not a plain number"),
        ("x,y\n10,5,20,25\n", "decimal comma"),
        ("x\ty\n1,024\t2,048\n", "thousands"),
        ("x,y,X\n1,2,3\n", "more than one"),
        ("point\n3\n1 2\n", "count"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_bigwarp_gives_each_side_its_columns_and_skips_unset_rows(tmp_path):
    text = '"a","true","1","2","3","4"\n"b","false","5","6","7","8"\n'
    text += '"c","true","9","9","Infinity","Infinity"\n'
    for frame, expected in (("moving", [[1, 2]]), ("fixed", [[3, 4]])):
        found = read(tmp_path, text, frame)
        assert found.points[found.paired].tolist() == expected


@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6)), min_size=1, max_size=9),
    st.sampled_from(",;\t"),
)
def test_rendered_points_are_read_back(tmp_path_factory, points, separator):
    folder = tmp_path_factory.mktemp("points")
    text = "\n".join(["name,X,Y", *["p,1.5,2"] * len(points)]).replace(",", separator)
    (folder / "in.csv").write_text(text)
    table = create(PointFormat, "table")
    with table.create(folder / "out.csv") as add:
        add(attrs.evolve(next(table.read(folder / "in.csv", "moving")), points=points))
    again = read_points(folder / "out.csv", "moving", REGISTRY)
    assert np.allclose(again.points, points, atol=1e-3)


@given(st.text('xyXY,;\t\n"0123456789.-e point', max_size=60))
def test_any_text_gives_finite_points_or_a_clear_error(tmp_path_factory, text):
    try:
        points = read(tmp_path_factory.mktemp("points"), "x,y\n" + text).points
    except InputError as error:
        assert "points.csv" in str(error)
    else:
        assert not np.isinf(points).any()


def test_deeply_nested_geojson_is_refused(tmp_path):
    (tmp_path / "a.geojson").write_text("[" * 100_000 + "]" * 100_000)
    with pytest.raises(InputError, match="nests deeper"):
        read_annotations(tmp_path / "a.geojson", None, REGISTRY)


@needs_data
def test_every_real_point_file_is_read():
    for path in (DATA / "formats" / "points").iterdir():
        found = read_points(path, "moving", REGISTRY)
        assert found.paired.sum() >= 3 and np.isfinite(found.points[found.paired]).all(), path
