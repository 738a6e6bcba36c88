import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import small_phantom

import histowarp
from histowarp import Registry, SpecError, compose, create, plugin
from histowarp.composition.spec import parse_overrides
from histowarp.plugin import DenseSolver, Flow, Stage, component, option

PRESETS = [entry.name for entry in Registry.installed().entries if entry.is_a(Path)]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_filled_spec_builds_the_same_pipeline(preset):
    assert compose(tomllib.loads(compose(preset).to_toml())) == compose(preset)


@given(
    st.floats(0, 1000),
    st.integers(1, 8),
    st.sampled_from(["mind", "intensity"]),
    st.text("aé \"'#", min_size=1),
)
def test_overrides_survive_a_round_trip(alpha, levels, features, name):
    spec = {"stages": [{"name": name, "use": "two-way"}]}
    values = {"alpha": alpha, "levels": levels, "features": features}
    pipeline = compose(spec, {f"{name}.solver.{key}": value for key, value in values.items()})
    solver = compose(tomllib.loads(pipeline.to_toml())).stages[name].solver
    assert (solver.alpha, solver.levels, solver.features.name) == (alpha, levels, features)


def test_the_paper_presets_hold_the_papers_values():
    tuned, untuned = (compose(name).stages["flow"] for name in ("paper", "paper-untuned"))
    assert (tuned.alpha, tuned.eta, tuned.d, tuned.features.cell_size) == (1.169, 0.0049, 40, 4)
    assert (untuned.alpha, untuned.eta) == (2, 0.005)


def test_all_faults_are_reported_together_with_paths_and_choices():
    stages = [
        {"use": "siftflw"},
        {"name": "flow", "use": "siftflow", "levels": 2.9, "subpixel": "false", "alfa": 1},
        {"use": "feature-fit", "transform": "thin-plate-spline", "features": {"cell_size": 0}},
    ]
    with pytest.raises(SpecError) as raised:
        compose({"stages": stages, "metric": []})
    for part in (
        "did you mean 'siftflow'",
        "flow.levels: must be an integer",
        "flow.subpixel: must be true or false",
        "flow.alfa",
        "choose from: affine, b-spline, rigid, similarity",
        "feature-fit.features.cell_size",
        "unknown key 'metric'",
    ):
        assert part in str(raised.value)


def test_the_plugins_name_the_default_of_each_kind_that_has_one():
    kinds = plugin.Optimizer, plugin.PlaneFinder, plugin.StackAligner
    assert [create(kind, None).name for kind in kinds] == ["nelder-mead", "sweep", "pose-graph"]


def test_an_added_solver_cannot_overrule_the_guides_unless_it_is_placed_so():
    added = [{"use": "tv-l1"}, {"use": "refine"}, {"use": "feature-fit", "after": "hold-guides"}]
    names = list(compose({"extends": "default", "stages": added}).stages)
    assert names[-5:] == ["tv-l1", "refine", "hold-guides", "feature-fit", "piece-borders"]


def test_a_spec_can_replace_insert_and_drop_stages():
    changes = [
        {"name": "flow", "use": "tv-l1"},
        {"name": "extra", "use": "patch-fit", "before": "flow"},
        {"name": "guides", "drop": True},
        {"name": "pose", "mirror": False},
    ]
    stages = compose({"extends": "paper", "stages": changes}).stages
    assert list(stages)[-2:] == ["extra", "flow"] and "guides" not in stages
    assert stages["flow"].name == "tv-l1" and not stages["pose"].mirror


def test_a_spec_that_extends_itself_is_refused(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "a.toml"')
    with pytest.raises(SpecError, match="circle"):
        compose(tmp_path / "a.toml")


@pytest.mark.parametrize("use", ["os.system", "histowarp_plugins.solvers.siftflow:SiftFlow"])
def test_a_spec_cannot_name_a_module(use):
    with pytest.raises(SpecError, match="unknown stage"):
        compose([use])


def test_settings_are_toml_or_a_bare_word():
    found = parse_overrides(["a.b=2", "a.c=mind", "a.d={use='x'}", "a.e=2um"])
    assert found == {"a.b": 2, "a.c": "mind", "a.d": {"use": "x"}, "a.e": "2um"}


def test_objects_and_a_notebooks_class_give_the_same_result_as_their_toml(tmp_path):
    @component("nudge")
    class Nudge(DenseSolver):
        by: float = option(0.0, "Pixels.")

        def solve(self, fixed, moving):
            return Flow(np.full((*fixed.grid.shape, 2), self.by))

    registry = Registry.installed()
    pair = small_phantom()
    registry.add(Nudge)
    objects = compose([create(Stage, "tissue-mask"), "pose-search", Nudge(by=2)], registry=registry)
    (tmp_path / "a.toml").write_text(objects.to_toml())
    first, second = (
        histowarp.register(pair.blockface, pair.section, pipeline=source, registry=registry)
        for source in (objects, tmp_path / "a.toml")
    )
    assert np.array_equal(
        first.to_fixed(pair.moving_landmarks), second.to_fixed(pair.moving_landmarks)
    )
    assert first.spec["stages"][-1] == {"name": "nudge", "use": "nudge", "by": 2}
