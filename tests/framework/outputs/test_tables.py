import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import roifile
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import read_csv, registered, result_with

from histowarp import InputError, carry_points
from histowarp.files import text as text_files
from histowarp.files.tables import delimited
from histowarp.plugin import Affine, Grid

FIXED, MOVING = Grid((500, 500), (4, 4), unit="um"), Grid((1000, 1000), (2, 2), unit="um")
# The two images share their top left corner, and the tissue lies 40 µm further right in the fixed.
SHIFT = Affine.about(np.eye(2), FIXED.corners[0] + (40, 0), MOVING.corners[0])
RESULT = result_with(SHIFT, FIXED, MOVING)


def carry(folder, text, name="in.csv", out="out.csv", result=RESULT, **options):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    carry_points(result, folder / name, folder / out, overwrite=True, **options)
    return folder / out


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("cell_id,x_centroid,y_centroid", "a,1000,800", "a,1040,800"),
        ("x_location,y_location,z_location", "1000,800,7", "1040,800,7"),
        ("cell_id,vertex_x,vertex_y", "a,1000,800", "a,1040,800"),
        ("CellID,X_centroid,Y_centroid", "1,400.5,300.5", "1,210,150"),
        ("cellid,x_centroid,y_centroid", "1,400.5,300.5", "1,210,150"),
        ("barcode,pxl_row_in_fullres,pxl_col_in_fullres", "a,300.5,400.5", "a,150,210"),
        ("Name,Centroid X µm,Centroid Y µm", "+/-,1000,800", "+/-,1040,800"),
        ("Name,Centroid X px,Centroid Y px", "-ve,400,300", "-ve,210,150"),
        ("index,axis-0,axis-1", "0,300.5,400.5", "0,150,210"),
        ("index,axis-0,axis-1,axis-2", "0,3,300.5,400.5", "0,3,150,210"),
        ("", "ACGTACGTACGTACGT-1,1,2,3,300.5,400.5", "ACGTACGTACGTACGT-1,1,2,3,150,210"),
    ],
)
def test_each_programs_table_needs_no_option(tmp_path, header, row, expected):
    found = carry(tmp_path, f"{header}\n{row}\n").read_text("utf-8")
    assert found == f"{header}\n{expected}\n".lstrip()


def test_other_columns_are_named(tmp_path):
    text = "row,col\n300.5,400.5\n"
    assert carry(tmp_path, text, columns="Col, ROW").read_text() == "row,col\n150,210\n"
    with pytest.raises(InputError, match="--columns"):
        carry(tmp_path, text)
    with pytest.raises(InputError, match="'a' and 'b'"):
        carry(tmp_path, text, columns=["a", "b"])


def test_qupaths_tables_count_from_the_slides_bounds(tmp_path):
    result = result_with(SHIFT, FIXED, MOVING, viewer_origin=(100, 50))
    points = carry(tmp_path, "x\ty\tclass\n300\t250\tTumor\n", "a.tsv", "b.tsv", result)
    assert points.read_text() == "x\ty\tclass\n210\t150\tTumor\n"
    cells = carry(tmp_path, "Centroid X µm,Centroid Y µm\n800,700\n", result=result)
    assert cells.read_text("utf-8").endswith("\n1040,800\n")


def test_micrometres_reach_an_image_without_a_pixel_size(tmp_path):
    result = result_with(FIXED.to_world.then(SHIFT), Grid(FIXED.shape), MOVING)
    found = read_csv(carry(tmp_path, "x_centroid,y_centroid\n1000,800\n", result=result))
    assert found == [{"x_centroid": "1040", "y_centroid": "800"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_any_usual_encoding_gives_the_same_table(tmp_path, encoding, packed):
    text = "Name,Centroid X µm,Centroid Y µm\r\né,1000,800\r\n"
    found = carry(tmp_path, packed(text.encode(encoding))).read_text("utf-8")
    assert found == "Name,Centroid X µm,Centroid Y µm\né,1040,800\n"


def test_a_workbook_is_read_and_never_faked(tmp_path):
    book = openpyxl.Workbook()
    for row in (["My cells"], [], ["id", "X", "Y"], [7, 400.5, 300.5]):
        book.active.append(row)
    book.create_sheet("empty")
    book.save(tmp_path / "in.xlsx")
    carry_points(RESULT, tmp_path / "in.xlsx", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "My cells,,\nid,X,Y\n7,210,150\n"
    for name in ("out.xlsx", "out.h5ad"):
        with pytest.raises(InputError, match="cannot write"):
            carry_points(RESULT, tmp_path / "in.xlsx", tmp_path / name)
    assert {path.name for path in tmp_path.iterdir()} == {"in.xlsx", "out.csv"}


def test_the_name_gives_the_format_and_other_columns_keep_their_values(tmp_path):
    cells = pd.DataFrame(
        {"id": ["007", "a,b"], "x": np.float32([400.5, 20.5]), "y": [300, 10], "n": [2**60, 1]}
    )
    cells.to_parquet(tmp_path / "a.parquet")
    expected = cells.assign(x=np.float32([210, 20]), y=[149.75, 4.75])
    for name, read in {
        "b.parquet": pd.read_parquet,
        "b.csv.gz": pd.read_csv,
        "b.tsv": pd.read_table,
    }.items():
        carry_points(RESULT, tmp_path / "a.parquet", tmp_path / name)
        pd.testing.assert_frame_equal(
            read(tmp_path / name), expected, check_dtype=name == "b.parquet"
        )
    found = pd.read_parquet(
        carry(tmp_path, "id,x,y,n,v\n007,400,300,5,1\n1,20,10,,0.5\n", out="c.parquet")
    )
    assert found.id.tolist() == ["007", "1"] and found.v.tolist() == [1, 0.5] and found.n[0] == 5


@pytest.mark.parametrize(
    ("cell", "guarded"),
    [(cell, False) for cell in ("+/-", "-ve", "+", "-5e-3", "+ve (weak)", "@home", "CD3+", "=")]
    + [(c, True) for c in ("=1+1", " =A1", "+SUM(A1)", "-2+3", "@cmd|' /C calc'!A0", "\t=x")],
)
def test_only_what_could_run_is_guarded(tmp_path, cell, guarded):
    found = carry(tmp_path, f'x,y,note\n1,2,"{cell}"\n')
    assert read_csv(found)[0]["note"] == "'" * guarded + cell


@given(
    st.lists(
        st.text('ab,"\n ;é', max_size=6).filter(lambda c: ', "' not in c), min_size=1, max_size=30
    ),
    st.sampled_from([16, 64, 2**20]),
    st.sampled_from(["", "\n", ",,\n"]),
)
def test_blocks_of_any_size_give_the_same_rows(tmp_path_factory, notes, block, gap):
    quoted = ['"' + note.replace('"', '""') + '"' for note in notes]
    text = "x,y,note\n" + gap.join(f"{2 * n}.5,0.5,{note}\n" for n, note in enumerate(quoted))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK", block)
        found = read_csv(carry(tmp_path_factory.mktemp("blocks"), text))
    assert [(row["x"], row["note"]) for row in found] == [
        (str(n + 10), note) for n, note in enumerate(notes)
    ]


def test_a_late_fault_names_its_line_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 64)
    with pytest.raises(InputError, match="line 202, column 2"):
        carry(tmp_path, "x,y\n" + "1,2\n" * 200 + "3,four\n")
    with pytest.raises(InputError, match="truncated"):
        carry(tmp_path, gzip.compress(b"x,y\n" + b"1,2\n" * 200)[:-9])
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_bigwarp_counts_in_fijis_unit_and_elastix_in_itks(tmp_path):
    result = result_with(
        SHIFT, FIXED, MOVING, file_pixel_size=(2.0, 2.0), fiji_pixel_size=(0.002, 0.002)
    )
    found = carry(tmp_path, '"a","true","0.801","0.601","1","2"\n', result=result)
    assert found.read_text() == '"a","true","210","150","1","2"\n'
    for text in ("point\n1\n0.801 0.601\n", "index\n1\n400.5 300.5\n"):
        assert carry(tmp_path, text, "a.txt", "b.txt", result).read_text() == "point\n1\n210 150\n"
    back = carry(tmp_path, "index\n1\n210 150\n", "a.txt", "b.txt", result, to="moving")
    assert back.read_text() == "point\n1\n0.801 0.601\n"


def test_text_is_told_by_its_first_odd_character_wherever_that_lies(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "_SAMPLE", 64)
    for padding in range(200, 270, 3):
        for encoding in ("utf-8", "cp1252"):
            (tmp_path / "a").write_bytes((text := "a" * padding + "µé" * 9).encode(encoding))
            assert text_files.read_text(tmp_path / "a", 999) == text


def test_look_alikes_are_not_misread(tmp_path):
    text = "id,on,row,col,v,u\na,TRUE,1,2,300.5,400.5\n"
    assert carry(tmp_path, text, columns="u,v").read_text().endswith("a,TRUE,1,2,150,210\n")
    assert carry(tmp_path, "x;y;area\n400;300;1,5\n").read_text().endswith("209,75;149,75;1,5\n")
    with pytest.raises(InputError, match="never closed"):
        carry(tmp_path, 'x,y,note\n1,2,"big\n3,4,small\n')
    with pytest.raises(InputError, match="may be QuPath's"):
        carry(
            tmp_path, "x\ty\n1\t2\n", result=result_with(SHIFT, FIXED, MOVING, viewer_origin=(9, 9))
        )


def test_a_users_own_columns_survive_radii_and_become_classes(tmp_path):
    text = "x,y,Uncertainty,Class,name\n150,150,high,CD8,a\n"
    (row,) = read_csv(carry(tmp_path, text, result=registered(), uncertainty=True))
    assert row["Uncertainty"] == "high" and float(row["uncertainty_new"]) > 0
    assert (
        '"name":"a","classification":{"name":"CD8"}'
        in carry(tmp_path, text, out="b.geojson").read_text()
    )
    assert roifile.roiread(carry(tmp_path, text, out="c.zip"))[0].name == "a"
    assert zipfile.ZipFile(
        carry(tmp_path, (tmp_path / "c.zip").read_bytes(), "d.zip", "e.geojson.zip", to="moving")
    ).namelist() == ["e.geojson"]


def test_measurements_of_several_images_are_refused(tmp_path):
    text = "Image,Centroid X px,Centroid Y px\na.svs,400,300\n"
    assert carry(tmp_path, text).read_text().endswith("a.svs,210,150\n")
    with pytest.raises(InputError, match=r"several images, such as a\.svs and b\.svs"):
        carry(tmp_path, text + "b.svs,400,300\n")


def test_what_was_carried_past_an_edge_comes_back(tmp_path):
    far = result_with(Affine.about(np.eye(2), (0, 0), (600, 0)), FIXED, MOVING)
    there = carry(tmp_path, "X,Y\n10,10\n900,900\n", result=far).read_text()
    back = carry(tmp_path, there, result=far, to="moving")
    assert back.read_text() == "X,Y\n10,10\n900,900\n"


@pytest.mark.parametrize("block", [30, 10_000])
def test_xeniums_boundaries_become_polygons(tmp_path, monkeypatch, block):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    square = (0, 0), (8, 0), (8, 8), (0, 8), (0, 0)
    rows = (f"c{n},{400 + 40 * n + x},{800 + y}\n" for n in range(3) for x, y in square)
    output = carry(tmp_path, "cell_id,vertex_x,vertex_y\n" + "".join(rows), out="out.geojson")
    features = json.loads(output.read_text())["features"]
    assert [feature["properties"]["name"] for feature in features] == ["c0", "c1", "c2"]
    assert shapely.geometry.shape(features[1]["geometry"]).equals(shapely.box(120, 200, 122, 202))
