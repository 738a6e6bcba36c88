"""What a plugin author relies on, tried with components that are not like the built-ins."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import attrs
import numpy as np
import pytest
import shapely
from support import image_of, registered, small_phantom, texture, write_csv

import histowarp
from histowarp import InputError, PluginError, Registry, SpecError, numerics, plugin
from histowarp.plugin import component, option
from histowarp.testing import check_component

PAIR = small_phantom()


def register(pipeline="default", **options):
    return histowarp.register(
        PAIR.blockface, PAIR.section, pipeline=pipeline, **PAIR.pixel_sizes, **options
    )


def registry_with(*classes):
    registry = Registry.installed()
    for cls in classes:
        registry.add(cls)
    return registry


@component("weighed")
class Weighed(plugin.Preprocessor):
    weights: Path = option(attrs.NOTHING, "A file.")
    steps: list[int] = option([4, 2], "One for each level.", minimum=1)

    def apply(self, state):
        return state.noting(weight=float(plugin.load_once(Path.read_text, self.weights)))


def test_a_path_starts_from_its_spec_and_lists_survive_a_round_trip(tmp_path):
    (tmp_path / "w.txt").write_text("3")
    (tmp_path / "a.toml").write_text('stages = [{use = "weighed", weights = "w.txt", steps = [3]}]')
    registry = registry_with(Weighed)
    pipeline = histowarp.compose(tmp_path / "a.toml", registry=registry)
    assert pipeline.stages["weighed"] == Weighed(weights=tmp_path / "w.txt", steps=(3,))
    (tmp_path / "b.toml").write_text(pipeline.to_toml())
    assert histowarp.compose(tmp_path / "b.toml", registry=registry) == pipeline
    register(pipeline).save(tmp_path / "run")
    assert tmp_path.name not in (tmp_path / "run" / "report.html").read_text()


@pytest.mark.parametrize(
    "fault", [{"steps": 3}, {"steps": []}, {"steps": [1, 0]}, {"steps": [1.5]}, {"weights": "gone"}]
)
def test_a_bad_list_or_path_is_named(fault):
    with pytest.raises(SpecError, match=f"weighed.{next(iter(fault))}: must be"):
        histowarp.create(
            plugin.Stage, "weighed", registry_with(Weighed), **{"weights": __file__} | fault
        )


def test_a_run_is_kept_until_the_content_of_its_weights_changes(rows, tmp_path):
    manifest = write_csv(tmp_path / "a.csv", rows[:1])

    @component("loads")
    class Loads(plugin.Preprocessor):
        weights: Path = option(attrs.NOTHING, "A file.")

        def apply(self, state):
            return state

    def kept(content):
        (tmp_path / "w").write_text(content)
        stages = [Loads(weights=tmp_path / "w")]
        return histowarp.batch(manifest, tmp_path / "out", pipeline=stages, report=False)[0].kept

    assert [kept("1"), kept("1"), kept("2")] == [False, True, False]


def test_a_model_is_loaded_once_for_all_threads_and_again_when_its_file_changes(tmp_path):
    calls = []

    def load(path):
        calls.append(path.read_text())
        return calls[-1]

    for content in ("a", "bb"):
        (tmp_path / "w").write_text(content)
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(plugin.load_once, [load] * 9, [tmp_path / "w"] * 9)) == {content}
    assert calls == ["a", "bb"]


def test_a_solver_gets_aligned_colours_and_knows_each_image_when_they_are_swapped():
    seen = []

    @component("looks")
    class Looks(plugin.DenseSolver):
        def solve(self, fixed, moving):
            seen.append(fixed)
            return plugin.Flow(np.zeros((*fixed.grid.shape, 2)))

    register("fast", overrides={"flow.solver": Looks()})
    colours = {image.frame: image.colours() for image in seen}
    assert colours["fixed"].background.max() < 80 and colours["moving"].background.min() > 230
    for image in seen:
        grey = image.colours().pixels.mean(axis=2)
        assert image.colours().info.rgb
        assert abs(np.corrcoef(grey.ravel(), image.pixels.ravel())[0, 1]) > 0.98


@component("patches")
class Patches(plugin.FeatureExtractor):
    """Describes every fourth pixel, and drops the incomplete cells as a network does."""

    stride, reach, distance = 4, 8, 1.2

    def extract(self, image):
        rows, columns = np.floor_divide(image.grid.shape, 4)
        full = histowarp.create(plugin.FeatureExtractor, "intensity", spacing=4).describe(image)
        return numerics.block_mean(full, 4)[:rows, :columns]


def test_coarse_descriptors_lie_at_their_cells_centres_and_drive_a_flow():
    @component("ramp")
    class Ramp(Patches):
        def extract(self, image):
            return numerics.block_mean(image.pixels[..., None], 4)

    ramp = np.add.outer(np.arange(40), 3 * np.arange(48))
    found = Ramp().describe(image_of(ramp / 255))[..., 0]
    assert np.abs(found - ramp)[2:-2, 2:-2].max() <= 1
    check_component(Patches)
    assert PAIR.error(register(overrides={"flow.solver.features": Patches()}).to_fixed) < 0.5


def test_haematoxylin_features_ignore_the_counterstain():
    nuclei = 1.2 * texture((120, 120), 1)[..., None] * (0.65, 0.70, 0.29)
    features = histowarp.create(plugin.FeatureExtractor, "haematoxylin")

    def described(stain, seed, extractor):
        density = nuclei + 1.5 * texture((120, 120), seed)[..., None] * stain
        slide = np.pad(
            np.uint8(250 * np.exp(-density)), ((30, 30), (30, 30), (0, 0)), constant_values=250
        )
        scan = numerics.Scan.of(slide, plugin.Grid((180, 180)))
        side = plugin.Side(scan, plugin.Appearance.of(scan.mixed([1 / 3] * 3)))
        return extractor.describe(side.image(scan.grid))[45:-45, 45:-45].astype(int)

    own, grey = (
        np.abs(
            described((0.07, 0.99, 0.11), 2, each) - described((0.27, 0.57, 0.78), 3, each)
        ).mean()
        for each in (features, features.features)
    )
    assert own < grey / 8


def test_an_optimizer_bends_a_b_spline_past_what_an_affine_reaches():
    def error(transform):
        stage = {"use": "feature-fit", "transform": transform, "reach": 0.05, "levels": 2}
        stages = [{"name": "coarse", **stage}, {"name": "flow", "drop": True}]
        return PAIR.error(register({"extends": "default", "stages": stages}).to_fixed)

    assert error("b-spline") < 0.5 * error("affine")


def test_a_b_spline_fits_a_known_bend_between_its_points():
    def bend(points):
        return 1.1 * points + 4 * np.sin(points[:, ::-1] / 40)

    domain, model = (
        plugin.Grid((150, 200)),
        histowarp.create(plugin.TransformModel, "b-spline", cells=6, stiffness=1e-6),
    )
    source, others = np.random.default_rng(0).uniform((0, 0), (200, 150), (2, 400, 2))
    fit = model.checked_fit(source, bend(source), np.ones(400), domain)
    assert np.abs(fit(others) - bend(others)).max() < 0.25


def test_no_stage_can_hide_a_rival_pose_and_any_can_raise_a_doubt():
    @component("forgets")
    class Forgets(plugin.Preprocessor):
        def apply(self, state):
            return attrs.evolve(state, evidence={}, findings=())

    @component("doubts")
    class Doubts(plugin.Preprocessor):
        def apply(self, state):
            return state.reporting(plugin.Doubt("the label is upside down"))

    def after(stage):
        return {"extends": "default", "stages": [stage]}

    half = PAIR.blockface[:, :141]
    symmetric = np.hstack([half, half[:, ::-1]])
    rival = histowarp.register(symmetric, np.rot90(symmetric), pipeline=after(Forgets()))
    assert rival.verdict == "doubtful" and "fits almost as well" in " ".join(rival.reasons)
    assert register(after(Forgets())).verdict == "good"
    doubted = register(after(Doubts()))
    assert (doubted.verdict, doubted.reasons[0]) == ("doubtful", "the label is upside down")


def test_an_error_names_the_component_that_raised_it():
    @component("breaks")
    class Breaks(plugin.ParametricModel):
        size = 2

        def fit(self, source, target, weights, domain):
            return 1 / 0

        def build(self, parameters):
            return parameters[5]

    for stage in ("patch-fit", "feature-fit"):
        with pytest.raises(PluginError, match=r"^parametric transform 'breaks' failed"):
            register([{"use": stage, "transform": Breaks()}])


@pytest.mark.parametrize("given", ["mind", histowarp.create(plugin.FeatureExtractor, "mind")])
def test_a_component_of_the_wrong_kind_is_called_that(given):
    with pytest.raises(SpecError, match="'mind' is a feature extractor, and a dense solver is"):
        histowarp.compose("default", {"flow.solver": given})


def test_two_writers_for_one_ending_need_a_choice(tmp_path):
    @component("mine")
    class Mine(plugin.Writer):
        endings = (".png",)

        @contextmanager
        def create(self, path, layout):
            yield lambda tile: tile.nothing

    result = attrs.evolve(registered(), registry=registry_with(Mine))
    with pytest.raises(InputError, match="--writer histowarp:png or --writer local:mine"):
        histowarp.warp(result, tmp_path / "a.png")
    with pytest.raises(PluginError, match="writer 'mine' failed"):
        histowarp.warp(result, tmp_path / "a.png", writer="mine")
    histowarp.warp(result, tmp_path / "a.png", writer="png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_writers_options_can_be_set(cli, pair, tmp_path):
    cli("register", *pair, "-o", tmp_path / "run", "--no-report")
    for quality in (30, 98):
        options = "--compression", "jpeg", "--set", f"quality={quality}"
        cli("warp", tmp_path / "run", "-o", tmp_path / f"{quality}.ome.tif", *options)
    assert (tmp_path / "98.ome.tif").stat().st_size > 2 * (tmp_path / "30.ome.tif").stat().st_size


@component("wkt")
class Wkt(plugin.AnnotationFormat):
    """One shape on each line."""

    endings = (".wkt",)

    def accepts(self, path, head):
        return path.suffix == ".wkt"

    def read(self, path):
        shapes = shapely.from_wkt(path.read_text().splitlines())
        yield plugin.Annotations(shapes, ("Tumor",) * len(shapes))

    @contextmanager
    def create(self, path):
        with path.open("w") as file:
            yield lambda block: print(
                *filter(None, shapely.to_wkt(block.shapes)), sep="\n", file=file
            )


def test_a_new_annotation_format_is_carried_converted_and_used_as_a_mask(tmp_path):
    (tmp_path / "a.wkt").write_text(shapely.box(150, 150, 260, 250).wkt)
    check_component(Wkt, tmp_path / "a.wkt")
    result = register(registry=registry_with(Wkt), moving_mask=tmp_path / "a.wkt")
    assert np.allclose(np.divide(result.moving.tissue, 200), (150, 150, 260, 250), atol=5)
    histowarp.carry_points(result, tmp_path / "a.wkt", tmp_path / "b.geojson")
    assert '"name":"Tumor"' in (tmp_path / "b.geojson").read_text()
    histowarp.carry_points(result, tmp_path / "b.geojson", tmp_path / "c.wkt", to="moving")
    assert np.allclose(
        shapely.from_wkt((tmp_path / "c.wkt").read_text()).bounds, (150, 150, 260, 250), atol=0.2
    )
