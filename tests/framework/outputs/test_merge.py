import pickle

import attrs
import numpy as np
import ome_types
import pytest
import pyvips
import SimpleITK
import tifffile
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from support import (
    read_csv,
    registered,
    result_with,
    small_phantom,
    texture,
    torn,
    wavy,
    whole,
    write_channels,
    write_csv,
)

import histowarp
from histowarp import InputError, Verdict, merge, open_image, warp
from histowarp.outputs.lazy import LazyImage
from histowarp.plugin import IDENTITY, Affine, Grid
from histowarp.plugin.formats import RGB, ImageInfo, ImageSource

GRID = Grid((600, 700), unit="um")


def round_of(seed):
    return np.dstack([texture(GRID.shape, seed + n) * 5000 + 100 for n in (0, 9)]).astype("u2")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    files = [
        write_channels(
            folder / f"round{n}.ome.tif",
            round_of(n),
            ["DAPI", f"CD{n}"],
            metadata={"Channel": {"Name": ["DAPI", f"CD{n}"], "Color": [65535, -16776961]}},
        )
        for n in range(3)
    ]
    return [result_with(wavy(GRID, GRID, angle=n), GRID, GRID, files[n], files[0]) for n in (1, 2)]


@pytest.fixture(scope="module")
def lazy(case):
    return case[0].warped(), np.asarray(case[0].warped())


def test_merged_lazy_and_warped_pixels_are_equal_and_other_readers_agree(case, tmp_path):
    expected = np.dstack([round_of(0), *(np.asarray(run.warped()) for run in case)])
    warp(case[1], tmp_path / "one.ome.tif")
    assert np.array_equal(whole(open_image(tmp_path / "one.ome.tif")), expected[..., 4:])
    (tiff,), (folder,) = (merge(case, tmp_path / f"all.ome.{end}") for end in ("tif", "zarr"))
    pages = pyvips.Image.new_from_file(str(tiff), n=-1).numpy().reshape(6, *GRID.shape)
    chunks = next(Reader(parse_url(folder))()).data[0].compute()
    assert np.array_equal(pages, chunks) and np.array_equal(np.moveaxis(pages, 0, 2), expected)
    for ome in (
        ome_types.from_tiff(tiff, validate=True),
        ome_types.from_xml(folder / "OME" / "METADATA.ome.xml", validate=True),
    ):
        pixels = ome.images[0].pixels
        assert [c.name for c in pixels.channels][1:4] == ["round0 CD0", "round1 DAPI", "round1 CD1"]
        assert (pixels.channels[3].color.as_rgb_tuple(), pixels.physical_size_x) == ((255, 0, 0), 1)


def test_pieces_are_the_same_in_any_window(tmp_path):
    image = torn().warped(pixel_size="100um")
    warp(torn(), tmp_path / "a.ome.tif", pixel_size="100um")
    merge(torn(), tmp_path / "b.ome.tif", pixel_size="100um", channels="moving")
    written = whole(open_image(tmp_path / "a.ome.tif"))
    assert np.array_equal(written, whole(open_image(tmp_path / "b.ome.tif")))
    assert np.array_equal(written, image.to_dask(173).compute())


KEYS = st.slices(600) | st.integers(-600, 599)
LISTS = st.lists(st.integers(-600, 599), min_size=3, max_size=3)
CHANNELS = st.sampled_from([slice(None), slice(None, None, -1), 1, [1, 0, 1]])


@given(
    st.tuples(KEYS, KEYS)
    | st.tuples(KEYS | LISTS, KEYS | LISTS, CHANNELS)
    | st.tuples(st.just(...), st.integers(0, 1))
    | st.lists(st.integers(0, 599), min_size=1, max_size=3)
)
def test_a_lazy_image_slices_as_an_array_does(lazy, key):
    assert np.array_equal(lazy[0][key], lazy[1][key])


@pytest.mark.parametrize(
    "key",
    [([0, -1], [0, -1]), ([0, -1], slice(0, 5)), (slice(None, None, 2000),) * 2],
    ids=["points", "rows", "steps"],
)
def test_a_lazy_image_reads_only_what_is_sliced(key):
    class Counted(ImageSource):
        info = ImageInfo(levels=(Grid((9000, 9000)),), dtype=np.dtype("u1"), channels=RGB)

        def read(self, level, window):
            shape = [side.stop - side.start for side in window]
            sizes.append(shape[0] * shape[1])
            return np.zeros((*shape, 3), "u1")

    sizes = []
    pixels = LazyImage(Counted(), Counted.info.levels[0])[key]
    assert sum(sizes) == pixels.size // 3


def test_a_lazy_image_is_sent_small_and_has_levels(lazy):
    image, pixels = lazy
    sent = pickle.dumps(image)
    assert len(sent) < pixels.nbytes / 20 and np.array_equal(pickle.loads(sent), pixels)
    half = pixels.reshape(300, 2, 350, 2, 2).mean(axis=(1, 3))
    assert np.median(np.abs(np.asarray(image.levels[1]) - half)) < 50


def test_channels_are_chosen_and_coverage_says_where_the_zeros_are(case, tmp_path):
    merge(
        case, tmp_path / "a.ome.tif", channels="dapi, round2 cd2", coverage=tmp_path / "m.ome.tif"
    )
    image, mask = (open_image(tmp_path / name) for name in ("a.ome.tif", "m.ome.tif"))
    assert [c.name for c in image.info.channels] == [
        *(f"round{n} DAPI" for n in "012"),
        "round2 CD2",
    ]
    assert np.array_equal(whole(mask) > 0, whole(image)[..., :3] > 0) and not whole(mask).all()
    with pytest.raises(InputError, match="round1 CD1"):
        merge(case, tmp_path / "b.ome.tif", channels=["CD9"])


def test_other_fixed_images_and_failed_runs_are_refused(case, tmp_path):
    with pytest.raises(InputError, match="different fixed"):
        merge([case[0], attrs.evolve(case[1], fixed=case[0].moving)], tmp_path / "a.ome.tif")
    failed = attrs.evolve(case[1], verdict=Verdict.FAILED)
    with pytest.raises(InputError, match="--allow-failed"):
        merge([case[0], failed], tmp_path / "a.ome.tif")
    assert not list(tmp_path.iterdir())
    assert merge(failed, tmp_path / "a.ome.tif", allow_failed=True)[0].exists()


def test_a_batch_gives_a_file_for_each_reference(rows, tmp_path, cli):
    again = rows[0] | {"name": "again"}
    manifest = write_csv(tmp_path / "m.csv", [rows[0], rows[1], again])
    cli(
        "batch", manifest, "-o", tmp_path / "runs", "--pipeline", "fast", "--no-report", "--jobs", 1
    )
    cli("merge", tmp_path / "runs", "-o", tmp_path / "all.ome.tif")
    first, second = (open_image(path).info.channels for path in sorted(tmp_path.glob("all-*")))
    assert [c.name for c in first[::3]] == ["blockface red", "01 red", "again red"] and len(
        second
    ) == 6


@pytest.mark.parametrize("ending", ["ome.tif", "ome.zarr", "png", "tif"])
def test_points_and_other_images_go_onto_a_finer_crop(tmp_path, ending, cli):
    moving, dot = Grid((900, 900), (0.4, 0.4), unit="um"), np.zeros((900, 900, 1), "u2")
    dot[496:505, 396:405] = 60000
    file = write_channels(tmp_path / "m.ome.tif", dot, ["a"], 0.4)
    result = result_with(wavy(GRID, moving), GRID, moving, file)
    result = attrs.evolve(result, fixed=attrs.evolve(result.fixed, tissue=(200, 150, 500, 450)))
    result.save(run := tmp_path / "run", report=False)
    done = cli("warp", run, "-o", out := tmp_path / f"out.{ending}", "--crop", "tissue")
    assert f"points {run} IN -o OUT --onto {out}" in done.err
    (tmp_path / "a.csv").write_text("x,y\n400,500\n")
    cli("points", run, tmp_path / "a.csv", "-o", tmp_path / "b.csv", "--onto", out)
    pixels, (point,) = whole(open_image(out)), read_csv(tmp_path / "b.csv")
    centre = np.argwhere(pixels[..., 0] > 30000).mean(axis=0)
    assert np.allclose(centre, [float(point["y"]), float(point["x"])], atol=0.4)
    assert np.array_equal(result.warped(onto=out), pixels)
    back = np.asarray(result.warped(out, "moving"))[..., 0]
    assert np.allclose(np.argwhere(back > 30000).mean(axis=0), (500, 400), atol=0.4)


def test_a_crop_states_its_origin_to_other_readers(case, tmp_path):
    result = attrs.evolve(case[0], fixed=attrs.evolve(case[0].fixed, tissue=(200, 150, 500, 450)))
    grid = warp(result, tmp_path / "a.ome.tif", crop="tissue")
    warp(result, tmp_path / "a.ome.zarr", crop="tissue")
    plane = ome_types.from_tiff(tmp_path / "a.ome.tif", validate=True).images[0].pixels.planes[0]
    level = zarr.open_group(tmp_path / "a.ome.zarr").attrs["multiscales"][0]["datasets"][0]
    assert (plane.position_x, plane.position_y) == grid.origin == (187, 137)
    assert level["coordinateTransformations"][1]["translation"] == [0, 137, 187]


def test_near_pixel_sizes_and_larger_copies_take_the_targets_grid():
    moving = Grid((500, 500), (1.2, 1.2), unit="um")
    result = result_with(wavy(GRID, moving), GRID, moving)
    assert result.warped(np.ones((500, 500))).grid == GRID
    assert result.warped(np.ones((1999, 2000))).shape == (2400, 2800, 1)


@pytest.mark.parametrize(
    ("dtype", "level", "fill"), [("u2", 20000, 0), ("u1", 240, 240), ("u1", 60, 0)]
)
def test_only_brightfield_is_filled_with_glass(dtype, level, fill):
    result = result_with(Affine([[1, 0, -100], [0, 1, 0]]), GRID, GRID)
    pixels = np.full((*GRID.shape, 2 if dtype == "u2" else 3), level, dtype)
    pixels[250:350, 250:350] //= 2
    assert (result.warped(pixels)[:, :90] == fill).all()


def test_all_planes_of_a_stack_are_carried(tmp_path):
    planes = np.stack([round_of(n) for n in range(3)])
    file = write_channels(tmp_path / "z.ome.tif", planes, ["a", "b"], metadata={"PhysicalSizeZ": 4})
    result = result_with(wavy(GRID, GRID), GRID, GRID, file, plane=2)
    for name in ("a.ome.tif", "a.ome.zarr"):
        warp(result, tmp_path / name, all_planes=True)
        last = open_image(tmp_path / name, plane=3)
        assert (last.info.planes, last.info.plane_spacing) == (3, 4)
        assert np.array_equal(whole(last), result.warped(planes[2]))


def test_wide_labels_with_small_values_are_written(case, tmp_path):
    labels = np.indices(GRID.shape).sum(axis=0) // 50
    for name in ("a.ome.tif", "a.png", "a.ome.zarr"):
        warp(case[0], tmp_path / name, labels, labels=True)
        assert np.array_equal(
            whole(open_image(tmp_path / name)), case[0].warped(labels, labels=True)
        )
    assert "image-label" in zarr.open_group(tmp_path / "a.ome.zarr").attrs
    assert np.array_equal(
        next(Reader(parse_url(tmp_path / "a.ome.zarr"))()).data[0][0].compute(),
        tifffile.imread(tmp_path / "a.ome.tif"),
    )
    with pytest.raises(InputError, match="cannot hold values past"):
        warp(case[0], tmp_path / "b.ome.tif", labels << 40, labels=True)


def test_xarray_images_bring_their_dimensions_and_channel_names():
    pair = small_phantom()
    planes = np.stack([np.zeros(pair.section.shape[:2]), 255.0 - pair.section[..., 1]])
    section = xarray.DataArray(planes, {"c": ["empty", "DAPI"]}, ("c", "y", "x")).chunk()
    half = section.coarsen(y=2, x=2, boundary="trim").mean()
    levels = {
        f"scale{n}": image.to_dataset(name="image") for n, image in enumerate((section, half))
    }
    tree = xarray.DataTree.from_dict(levels)
    assert len(open_image(tree).info.levels) == 2
    result = histowarp.register(pair.blockface, tree, moving_channel="dapi", pipeline="fast")
    assert pair.error(result.to_fixed) < 0.5
    assert [channel.name for channel in result.warped().channels] == ["empty", "DAPI"]


def test_itk_takes_the_affine_as_the_matrix_says(tmp_path):
    result = registered()
    histowarp.export(result, tmp_path / "a.csv"), histowarp.export(result, tmp_path / "a.tfm")
    x, y, _ = np.loadtxt(tmp_path / "a.csv", delimiter=",") @ (150, 170, 1)
    fixed = np.multiply((x, y), result.fixed.grid.spacing) / 1000
    found = SimpleITK.ReadTransform(tmp_path / "a.tfm").TransformPoint(fixed.tolist())
    assert np.allclose(found, np.multiply((150, 170), result.moving.grid.spacing) / 1000)


def test_a_fixed_file_that_was_replaced_between_two_runs_is_noticed(tmp_path):
    runs = []
    for seed in range(2):
        file = write_channels(tmp_path / "f.ome.tif", round_of(seed), ["a", "b"])
        moving = write_channels(tmp_path / f"{seed}.ome.tif", round_of(seed), ["a", "b"])
        runs.insert(0, result_with(IDENTITY, GRID, GRID, moving, file))
    with pytest.raises(InputError, match="has changed"):
        merge(runs, tmp_path / "a.ome.tif")


def test_a_field_that_stained_tissue_fills_is_still_brightfield():
    field = np.uint8(np.dstack([texture(GRID.shape, sigma=9)] * 3) * 30 + (185, 95, 155))
    result = result_with(Affine([[1, 0, -100], [0, 1, 0]]), GRID, GRID)
    assert (result.warped(field)[:, :90] == 255).all()
