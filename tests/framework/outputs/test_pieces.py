"""Transforms in pieces, through every output. Here the pieces are known exactly."""

import json

import attrs
import numpy as np
import pytest
import shapely
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import read_csv, result_with, texture, torn, torn_phantom, write_csv

import histowarp
from histowarp import NoPlaceWarning, Piece, Verdict, numerics
from histowarp.numerics import Piecewise, Route, Territories
from histowarp.plugin import Affine, Grid, rotation
from histowarp.testing.samples import write_phantom

FIXED, MOVING = Grid((100, 200)), Grid((100, 320))


def bands(grid, *edges):
    return Territories(grid, np.digitize(np.indices(grid.shape)[1], edges))


def shift(x):
    return Affine([[1, 0, x], [0, 1, 0]])


# The fixed image tore at x = 100, its right part floated 40 further, and past 180 it has tissue of
# its own. The moving image has control tissue past 260.
PIECES = Piecewise(
    bands(FIXED, 100, 180),
    bands(MOVING, 120, 260),
    (Route((0,), (0,), shift(0)), Route((1,), (1,), shift(40))),
)
PIECE = Piece(verdict=Verdict.GOOD, reasons=(), share=0.5)
RESULT = attrs.evolve(result_with(PIECES, FIXED, MOVING), pieces=(PIECE, PIECE))


def test_nothing_is_blended_at_an_edge_and_a_guess_places_all():
    points = [[99.49, 5], [99.51, 5], [190, 5], [-500, 5], [np.nan, 5]]
    assert np.allclose(PIECES(points)[:, 0], [99.49, 139.51, np.nan, -500, np.nan], equal_nan=True)
    assert numerics.best_guess(PIECES)(points)[2, 0] == 230


@given(st.integers(0, 1000))
def test_points_return_and_chains_agree_for_any_pieces(seed):
    random = np.random.default_rng(seed)
    turns = [
        Affine.about(
            rotation(random.uniform(-3, 3)) * (random.choice([-1, 1]), 1),
            (50 + 100 * n, 50),
            (300 * n, 0),
        )
        for n in (0, 1)
    ]
    target = Territories(Grid((1, 2), (300, 300)), [[0, 1]])
    pieces = Piecewise(
        bands(FIXED, 100), target, tuple(Route((n,), (n,), turns[n]) for n in (0, 1))
    )
    points = random.uniform(0, (199, 99), (50, 2))
    assert np.allclose(pieces.inverse()(pieces(points)), points)
    chain = shift(3).then(pieces).then(pieces.inverse())
    assert np.allclose(chain(points - (3, 0)), points) and np.allclose(
        chain.inverse()(points), points - (3, 0)
    )


@pytest.mark.parametrize("labels", [False, True])
def test_warp_draws_each_piece_once_and_background_between(tmp_path, labels):
    pixels = np.uint8(1 + 250 * texture(FIXED.shape))
    pixels[:12], pixels[-12:] = 0, 0
    histowarp.warp(RESULT, tmp_path / "a.png", pixels, to="moving", labels=labels)
    expected = np.zeros(MOVING.shape, np.uint8)
    expected[:, :100], expected[:, 140:220] = pixels[:, :100], pixels[:, 100:180]
    assert np.array_equal(Image.open(tmp_path / "a.png"), expected)


def test_windows_of_a_real_result_join_exactly():
    scan = numerics.Scan.of(torn_phantom().section, torn().moving.grid)
    grid = torn().fixed.grid.reduced(0.4)
    resampler = scan.resampler(grid, torn().transform, fill=244)
    whole = scan.on(grid, torn().transform, fill=244)
    assert all(np.array_equal(resampler(window)[0], whole[window]) for window in grid.tiles(128))


def test_a_torn_section_comes_out_whole_with_no_tissue_twice(tmp_path):
    pair = torn_phantom()
    grid = histowarp.warp(torn(), tmp_path / "a.png")
    stained = np.ptp(np.array(Image.open(tmp_path / "a.png")), axis=2).ravel() > 15
    depth = pair.block.specimen(grid.points() + pair.blockface_grid.origin, 0)
    assert depth[stained].min() > -1000 and stained[depth > 600].mean() > 0.975


@pytest.mark.parametrize("header", ["X,Y", "X,Y,name"])
def test_a_row_without_a_place_is_left_empty_and_read_back(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\n10,20\n300,20\n150,20\n")
    with pytest.warns(NoPlaceWarning, match="1 of 3"):
        assert histowarp.carry_points(RESULT, tmp_path / "a.csv", tmp_path / "b.csv") == 2
    histowarp.carry_points(RESULT, tmp_path / "b.csv", tmp_path / "c.csv", to="moving")
    assert [row["X"] for row in read_csv(tmp_path / "b.csv")] == ["10", "", "110"]
    assert [row["X"] for row in read_csv(tmp_path / "c.csv")] == ["10", "", "150"]


def test_a_shape_is_cut_at_a_tear_and_one_without_a_place_goes_to_a_second_file(tmp_path):
    def feature(name, *box):
        return {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"n": name},
        }

    features = [
        feature("spans", 80, 10, 130, 30),
        feature("lost", 185, 10, 195, 20),
        feature("plain", 5, 5, 9, 9),
    ]
    (tmp_path / "a.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    with pytest.warns(NoPlaceWarning, match=r"b-unplaced\.geojson"):
        histowarp.carry_points(RESULT, tmp_path / "a.geojson", tmp_path / "b.geojson", to="moving")
    carried, left = (
        {
            f["properties"]["n"]: shapely.geometry.shape(f["geometry"])
            for f in json.loads((tmp_path / name).read_text())["features"]
        }
        for name in ("b.geojson", "b-unplaced.geojson")
    )
    assert carried["spans"].equals(shapely.box(80, 10, 100, 30) | shapely.box(140, 10, 170, 30))
    assert list(carried) == ["spans", "plain"] and list(left) == ["lost"]
    assert left["lost"].equals(shapely.box(185, 10, 195, 20))


def test_itk_shows_what_warp_shows(tmp_path):
    pixels = np.uint8(1 + 250 * texture(MOVING.shape))
    histowarp.export(RESULT, tmp_path / "a.mha")
    field = SimpleITK.DisplacementFieldTransform(SimpleITK.ReadImage(tmp_path / "a.mha"))
    shown = SimpleITK.Resample(
        SimpleITK.GetImageFromArray(pixels), SimpleITK.Image(200, 100, SimpleITK.sitkUInt8), field
    )
    assert np.array_equal(
        SimpleITK.GetArrayFromImage(shown),
        np.hstack([pixels[:, :100], pixels[:, 140:220], 0 * pixels[:, :20]]),
    )


def test_a_stored_run_keeps_its_pieces_and_its_uncertainty(tmp_path, cli):
    points = torn_phantom().moving_landmarks
    torn().save(tmp_path / "run")
    loaded = histowarp.load(tmp_path / "run")
    assert np.array_equal(loaded.to_fixed(points), torn().to_fixed(points))
    assert np.allclose(loaded.uncertainty(points), torn().uncertainty(points))
    assert np.array_equal(loaded.pieces[1].moving_outline[0], torn().pieces[1].moving_outline[0])
    write_csv(tmp_path / "a.csv", [{"X": x, "Y": y} for x, y in points])
    cli("points", tmp_path / "run", tmp_path / "a.csv", "-o", tmp_path / "b.csv", "--uncertainty")
    radii = [float(row["uncertainty"]) for row in read_csv(tmp_path / "b.csv")]
    assert np.allclose(radii, loaded.uncertainty(points), atol=1e-4)
    back = loaded.uncertainty(loaded.to_fixed(points[4:]), to="moving")
    assert np.allclose(back / radii[4:], 264.5 * 0.96 / 200, rtol=0.06)


@pytest.mark.parametrize("pattern", ["territories-*.npy", "uncertainty-*.npy"])
def test_damaged_pieces_are_called_damaged(tmp_path, pattern):
    torn().save(tmp_path / "run", report=False)
    np.save(next((tmp_path / "run").glob(pattern)), np.zeros((3, 3), np.uint8))
    with pytest.raises(histowarp.InputError, match="damaged"):
        histowarp.load(tmp_path / "run")


@pytest.mark.parametrize("objective", ["tre", "known-warp"])
def test_tune_works_piece_by_piece(tmp_path, objective):
    row = write_phantom(torn_phantom(), tmp_path, "a")
    manifest = write_csv(
        tmp_path / "a.csv", [{k: v for k, v in row.items() if k != "fixed_guides"}]
    )
    tuning = histowarp.tune(
        manifest,
        tmp_path / "out",
        pipeline="fast",
        objective=objective,
        evaluations=2,
        report=False,
    )
    assert 0 < float(read_csv(tmp_path / "out" / "validation.csv")[0]["start"]) < 1.5
    assert len(tuning.comparison.outcomes["tuned"][0].pieces) == 2


def test_batch_lists_the_pieces(tmp_path):
    row = write_phantom(torn_phantom(), tmp_path, "a")
    manifest = write_csv(
        tmp_path / "a.csv", [{k: v for k, v in row.items() if k != "fixed_guides"}]
    )
    histowarp.batch(manifest, tmp_path / "out", report=False)
    rows = read_csv(tmp_path / "out" / "pieces.csv")
    assert [(row["name"], row["piece"], row["verdict"]) for row in rows] == [
        ("a", "1", "good"),
        ("a", "2", "good"),
    ]


@pytest.mark.parametrize("photographs", [False, True])
def test_a_torn_section_is_whole_in_a_stack(tmp_path, photographs):
    pairs = [
        attrs.evolve(
            torn_phantom(),
            z=100.0 * n,
            cut=attrs.evolve(torn_phantom().cut, angle=50 * n, apart=9000 * (n == 1)),
        )
        for n in range(3)
    ]
    keys = ("name", "z", "moving", "moving_pixel_size") + (
        "fixed",
        "fixed_pixel_size",
    ) * photographs
    rows = [write_phantom(pair, tmp_path, str(n)) for n, pair in enumerate(pairs)]
    manifest = write_csv(tmp_path / "a.csv", [{key: row[key] for key in keys} for row in rows])
    histowarp.stack(
        manifest, tmp_path / "out", pipeline="fast", fixed_camera=photographs, report=False
    )
    whole, broken = (histowarp.load(tmp_path / "out" / name) for name in "01")
    points = pairs[1].moving_landmarks[4:]
    seen = pairs[0].to_block(whole.to_moving(broken.to_fixed(points)))
    assert len(broken.pieces) == 2
    assert np.percentile(np.hypot(*(seen - pairs[1].to_block(points)).T), 90) < 400
