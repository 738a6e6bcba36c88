import os
import subprocess

import numpy as np
import pytest
from support import COMMAND, small_phantom

import histowarp
from histowarp import InputError, PluginError
from histowarp.plugin import DenseSolver, Flow, component
from histowarp_plugins.features.dense_sift import DenseSift
from histowarp_plugins.solvers.siftflow import SiftFlow

HEAD = "from histowarp.plugin import *\n"
PLUGINS = {
    "crashes": "import a_module_that_is_missing",
    "misspelt": HEAD + "@hookimpl\ndef histowarp_component(): return []",
    "past": HEAD + "@hookimpl\ndef histowarp_api_version(): return 1",
    "future": HEAD + "@hookimpl\ndef histowarp_api_version(): return 99",
    "rival": HEAD
    + "@component('dice')\nclass Dice(Metric):\n"
    + "    def measure(self, state, landmarks): return {'own': 1}\n"
    + "@hookimpl\ndef histowarp_components(): return [Dice]",
}


@pytest.fixture
def with_plugins(tmp_path):
    for name, code in PLUGINS.items():
        (tmp_path / f"{name}_plugin.py").write_text(code)
        (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[histowarp]\nbuiltin = {name}_plugin\n")
    folders = filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    return lambda *words: subprocess.run(
        [*COMMAND, *words], env=environment, capture_output=True, text=True
    )


def test_broken_plugins_are_listed_with_their_causes(with_plugins):
    listing = with_plugins("plugins").stdout
    for part in ("siftflow", "a_module_that_is_missing", "histowarp_component", "plugin API 99"):
        assert part in listing
    assert "it needs plugin API 1, and this has 2" in listing


def test_a_shared_name_must_be_qualified_and_the_run_opens_without_the_plugin(
    with_plugins, pair, tmp_path
):
    refused = with_plugins("register", *pair, "-o", tmp_path / "run", "--set", "metrics=['dice']")
    assert (
        refused.returncode == 2
        and "'rival:dice'" in refused.stderr
        and "'histowarp:dice'" in refused.stderr
    )
    done = with_plugins(
        "register", *pair, "-o", tmp_path / "run", "--set", "metrics=['rival:dice']"
    )
    assert done.returncode == 0, done.stderr
    assert histowarp.load(tmp_path / "run").metrics == {"dice": {"own": 1}}


def test_presets_and_defaults_keep_their_own_components_when_a_name_is_shared():
    @component("dense-sift")
    class Rival(DenseSift):
        pass

    registry = histowarp.Registry.installed()
    registry.add(Rival)
    assert type(histowarp.compose(registry=registry).stages["flow"].solver.features) is DenseSift
    assert type(histowarp.create(DenseSolver, "siftflow", registry).features) is DenseSift
    assert type(histowarp.create(DenseSolver, SiftFlow(), registry).features) is DenseSift
    with pytest.raises(InputError, match="'local:dense-sift'"):
        histowarp.create(DenseSolver, "siftflow", registry, features="dense-sift")


@pytest.mark.parametrize(
    ("solve", "cause"),
    [
        (lambda shape: Flow(np.zeros((3, 3, 2))), "shape"),
        (lambda shape: Flow(np.full((*shape, 2), np.nan)), "NaN"),
        (lambda shape: np.zeros((*shape, 2)), "not a Flow"),
        (lambda shape: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_solver_is_named_even_inside_another(solve, cause):
    @component("faulty")
    class Faulty(DenseSolver):
        def solve(self, fixed, moving):
            return solve(fixed.grid.shape)

    pair = small_phantom()
    with pytest.raises(PluginError, match=f"'faulty'.*{cause}"):
        histowarp.register(
            pair.blockface, pair.section, pipeline=[{"use": "two-way", "solver": Faulty()}]
        )
