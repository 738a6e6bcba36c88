from contextlib import contextmanager, nullcontext

import attrs
import numpy as np
import pytest
from support import registered, small_phantom

import histowarp
from histowarp import PluginError, Registry, plugin
from histowarp.testing import check_component

BUILT_IN = [entry for entry in Registry.installed().entries if entry.kind != "preset"]
SAMPLES = {"plain": "a.png", "tiff": "a.ome.tif", "ome-zarr": "a.ome.zarr"}


@pytest.mark.parametrize(
    "entry",
    [e for e in BUILT_IN if e.kind != "reader" and "format" not in e.kind],
    ids=lambda e: e.name,
)
def test_built_ins_conform(entry):
    assert check_component(entry.item) is None


@pytest.mark.parametrize("name", ["plain", "tiff", "ome-zarr"])
def test_built_in_readers_conform(name, tmp_path):
    histowarp.warp(registered(), tmp_path / SAMPLES[name], pixel_size="100um")
    assert check_component(histowarp.create(plugin.Reader, name), tmp_path / SAMPLES[name]) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("table", "x,y\n1,2\n"),
        ("bigwarp", '"a","true","1","2","3","4"\n'),
        ("elastix", "index\n1\n3 4\n"),
        ("geojson", '{"type": "LineString", "coordinates": [[1, 2], [3, 4]]}'),
    ],
)
def test_built_in_point_and_annotation_formats_conform(name, text, tmp_path):
    (tmp_path / "a.json").write_text(text)
    assert check_component(histowarp.create(plugin.MarkFormat, name), tmp_path / "a.json") is None


@contextmanager
def writes_nothing(self, path, layout):
    yield lambda tile: None


@contextmanager
def ignores_the_level(self, path, layout):
    with histowarp.create(plugin.Writer, "png").create(path, layout) as sink:
        yield lambda tile: sink(attrs.evolve(tile, level=0))


def reads_from_the_corner(self, path, selection):
    class Source(plugin.ArraySource):
        def read(self, level, window):
            return super().read(level, tuple(slice(0, s.stop - s.start) for s in window))

    return Source(small_phantom().blockface)


def swaps_the_axes(self, fixed, moving):
    flow = histowarp.create(plugin.DenseSolver, "siftflow").flow(fixed, moving)
    return plugin.Flow(flow.vectors[..., ::-1])


def shifted(self, state):
    return state.refined(plugin.Affine([[1, 0, 3000], [0, 1, 0]]))


def noise(self, image):
    return np.random.default_rng(0).random((*image.grid.shape, 4))


BROKEN = [
    (plugin.FeatureExtractor, {"distance": 1.3, "reach": 1, "extract": noise}, "differently"),
    (
        plugin.FeatureExtractor,
        {"distance": 50, "reach": 1, "extract": lambda s, i: i.pixels[..., None]},
        "distance of 50",
    ),
    (plugin.Segmenter, {"segment": lambda s, i: [i.pixels > i.background + 0.07]}, "on a bright"),
    (plugin.Segmenter, {"segment": lambda s, i: [i.pixels < i.background - 0.07]}, "on a dark"),
    (plugin.DenseSolver, {"solve": swaps_the_axes}, "for a shift"),
    (plugin.Solver, {"apply": shifted}, "took an error"),
    (plugin.Solver, {"apply": lambda s, state: state}, "should lower it"),
    (
        plugin.TransformModel,
        {
            "fit": lambda s, source, target, weights, grid: histowarp.numerics.fit_affine(
                source, target
            )
        },
        "cannot call",
    ),
    (
        plugin.PointFormat,
        {
            "accepts": lambda s, p, h: True,
            "read": lambda s, p, f: [plugin.PointFile([[1, 2]])],
            "create": lambda s, p: nullcontext(lambda block: None),
        },
        "does not read back",
    ),
    (plugin.Preprocessor, {"apply": shifted}, "changes the transform"),
    (
        plugin.TransformModel,
        {"fit": lambda s, a, b, w, d: histowarp.numerics.fit_affine(b, a)},
        "does not take",
    ),
    (plugin.Optimizer, {"minimize": lambda s, f, start, b, n: start}, "bottom of a bowl"),
    (plugin.Metric, {"measure": lambda s, state, marks: {"a": np.nan}}, "nan"),
    (
        plugin.Judge,
        {"assess": lambda s, state: plugin.Judgement("good", ("sure",))},
        "wrong alignment",
    ),
    (plugin.Objective, {"score": lambda s, trial: -1}, "from zero up"),
    (plugin.Writer, {"endings": (".png",), "create": ignores_the_level}, "mixes up"),
    (plugin.Writer, {"endings": (".x",), "create": writes_nothing}, "writes nothing"),
    (
        plugin.Reader,
        {"accepts": lambda s, p, h: p.suffix == ".x", "open": reads_from_the_corner},
        "wrong place",
    ),
]


@pytest.mark.parametrize(("kind", "members", "cause"), BROKEN, ids=[cause for *_, cause in BROKEN])
def test_each_check_rejects_a_broken_component(kind, members, cause, tmp_path):
    (tmp_path / "sample.x").touch()
    broken = plugin.component("broken")(type("Broken", (kind,), {"__doc__": "Broken.", **members}))
    with pytest.raises(PluginError, match=f"'broken'.*{cause}"):
        check_component(broken(), tmp_path / "sample.x")


def test_the_phantoms_landmarks_lie_on_its_fiducials():
    pair = attrs.evolve(small_phantom(2), z=3000)
    for image, points in (
        (pair.blockface, pair.fixed_landmarks),
        (pair.section, pair.moving_landmarks),
    ):
        x, y = np.rint(points[:4]).astype(int).T
        assert (np.abs(image[y, x].mean(axis=1) - image[0, 0].mean()) > 100).all()


def network(step, stated):
    """A first layer: sharp random filters on patches of `step` pixels, with a part left over."""

    def extract(self, image):
        rows, columns = np.array(image.grid.shape) // step
        patches = image.pixels[: rows * step, : columns * step].reshape(rows, step, columns, step)
        filters = np.random.default_rng(0).normal(size=(step, step, 12))
        found = np.einsum("iajb,abk->ijk", patches, filters - filters.mean(axis=(0, 1))) > 0
        padding = [(0, side % step) for side in image.grid.shape] + [(0, 0)]
        whole = np.pad(found.repeat(step, 0).repeat(step, 1), padding)
        return np.float32(found if stated == step else whole)

    members = {"__doc__": "A net.", "stride": stated, "reach": step, "distance": 4}
    return plugin.component("net")(
        type("Net", (plugin.FeatureExtractor,), members | {"extract": extract})
    )


@pytest.mark.parametrize("stride", [4, 14, 32])
def test_a_network_with_a_stride_conforms(stride):
    assert check_component(network(stride, stride)) is None


def test_a_failure_gives_its_figure_and_its_limit():
    with pytest.raises(PluginError, match=r"by \d\.\d+, which must be under 30% of the \d.*stride"):
        check_component(network(4, 1))


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_extractor_is_fitted_once_to_its_pair(wrapped):
    fits = []

    @plugin.component("reduced")
    class Reduced(plugin.FeatureExtractor):
        """Dense SIFT, on the first principal axes of both images."""

        reach, distance = 10, 1.5

        def extract(self, image):
            return histowarp.create(plugin.FeatureExtractor, "dense-sift").describe(image) / 255

        def fit_pair(self, fixed, moving):
            fits.append((fixed.frame, moving.frame))
            samples = np.vstack(
                [self.extract(i)[::4, ::4].reshape(-1, 128) for i in (fixed, moving)]
            )
            axes = np.linalg.eigh(np.cov(samples.T))[1][:, -8:]
            return lambda i: np.clip(0.5 + (self.extract(i) - samples.mean(axis=0)) @ axes, 0, 1)

    check_component(Reduced)
    fits.clear()
    features = {"use": "haematoxylin", "features": Reduced()} if wrapped else Reduced()
    pair, overrides = small_phantom(), {"flow.solver.features": features}
    images = pair.blockface, pair.section
    result = histowarp.register(*images, pipeline="fast", overrides=overrides, **pair.pixel_sizes)
    assert fits == [("fixed", "moving")]
    assert wrapped or pair.error(result.to_fixed) < 0.6  # A blockface shows no haematoxylin.
