"""A small packed file cannot take much memory, in any format."""

import gzip
import json
import tracemalloc
import zipfile

import openpyxl
import pyarrow as pa
import pytest
import roifile
from pyarrow import parquet
from support import result_with

from histowarp import InputError, Registry, carry_points
from histowarp.files import budget
from histowarp.files.tables import delimited
from histowarp.inputs.marks import read_annotations, read_points
from histowarp.plugin import IDENTITY, Grid
from histowarp.plugin.formats import find_table

LIMIT = 8 * 2**20
SAME = result_with(IDENTITY, Grid((100, 100)), Grid((100, 100)))
POINT = '{"type":"Point","coordinates":[1,1]}'
ASAP = "<ASAP_Annotations><Annotations>"


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(budget, "MAX_HELD_BYTES", LIMIT)


def packed(path, text):
    path.write_bytes(gzip.compress(text.encode(), 1))
    return path


def assert_refused(file, out="out.geojson", **options):
    with pytest.raises(InputError, match="the limit of"):
        carry_points(SAME, file, file.with_name(out), **options)
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("name", "opening", "repeated"),
    [
        ("a.xml.gz", ASAP, "<a/>"),
        ("a.xml.gz", ASAP, "<a>"),
        ("a.xml.gz", ASAP, "text"),
        ("a.xml.gz", ASAP + '<a b="', "text"),
        ("a.xml.gz", '<Annotations MicronsPerPixel="1">', '<Vertex X="1" Y="1"/>'),
        ("a.geojson.gz", '[{"geometry":{"coordinates":[', "[1,1],"),
        ("a.geojson.gz", "{", '"a":[],'),
        ("a.json.gz", '{"movingPoints":[', "[],"),
        ("a.txt.gz", "point\n1\n", "1 1\n"),
    ],
)
def test_text_is_refused_before_it_is_held(tmp_path, name, opening, repeated):
    file = packed(tmp_path / name, opening + repeated * (LIMIT // len(repeated)))
    assert_refused(file)
    if repeated in ("<a/>", "[1,1],"):  # Parsed whole, they would take about 150 MB.
        tracemalloc.start()
        assert_refused(file)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4 * LIMIT


def test_what_streams_is_bounded_where_it_must_be_held(tmp_path):
    file = packed(tmp_path / "a.geojson.gz", f"[{','.join([POINT] * 10_000)}]")
    assert_refused(file, "out.xml", writer="asap")
    with pytest.raises(InputError, match="the limit of 8 MB"):
        read_annotations(file, None, Registry.installed())
    assert carry_points(SAME, file, tmp_path / "out.geojson") == 10_000
    assert len(json.loads((tmp_path / "out.geojson").read_text())) == 10_000
    table = packed(tmp_path / "a.csv.gz", "x,y\n" + "1,1\n" * 50_000)
    with pytest.raises(InputError, match="the limit of 8 MB"):
        read_points(table, "fixed", Registry.installed())


def test_an_endless_outline_or_header_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 2**16)
    file = tmp_path / "a.csv.gz"
    assert_refused(packed(file, "cell_id,vertex_x,vertex_y\n" + "a,1,1\n" * 50_000))
    assert_refused(packed(file, "x,y" + "," * 200_000 + "\n1,1\n"))


def test_rois_are_bounded_by_what_they_become(tmp_path):
    oval = roifile.ImagejRoi(roitype=roifile.ROI_TYPE.OVAL, right=9, bottom=9).tobytes()
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(2000):
            archive.writestr(f"{number}.roi", oval)
    assert_refused(tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.roi", oval)
    with pytest.raises(InputError, match="not packed by Deflate"):
        carry_points(SAME, tmp_path / "a.zip", tmp_path / "b.zip")


@pytest.mark.parametrize("cells", [{"ZZ9000": 1}, {f"C{n}": "a" * 30_000 for n in range(2, 99)}])
def test_a_workbook_is_bounded_by_its_rectangle_and_its_texts(tmp_path, cells):
    book = openpyxl.Workbook()
    for place, value in ({"A1": "x", "B1": "y"} | cells).items():
        book.active[place] = value
    book.save(tmp_path / "a.xlsx")
    assert_refused(tmp_path / "a.xlsx")


def test_parquet_comes_in_small_batches_or_is_refused(tmp_path):
    file, rows = tmp_path / "a.parquet", 300
    notes = pa.DictionaryArray.from_arrays([0] + [1] * (rows - 1), ["", "a" * 2**19])
    table = pa.table({"x": [1] * rows, "y": [1] * rows, "note": notes})
    parquet.write_table(table, file, compression="zstd", store_schema=False)
    sizes = [(len(b.lines), b.columns[2].nbytes) for b in find_table(file, any).blocks()]
    assert sum(count for count, _ in sizes) == rows and max(size for _, size in sizes) < 20 * 2**20
    plain = pa.table({"x": [1] * 9, "y": [1] * 9, "note": ["a" * 2**19] * 9})
    parquet.write_table(plain, file, compression="zstd", use_dictionary=False)
    assert_refused(file)
