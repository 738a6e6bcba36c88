import numpy as np
import pytest
from support import read_csv, write_csv

import histowarp
from histowarp.cohorts.tuning.search import cross_validate
from histowarp.plugin import Objective, Preprocessor, component

QUICK = {"pipeline": "fast", "report": False, "evaluations": 10}


def test_compare_ranks_the_methods_and_keeps_the_groups_apart(cli, cohort, tmp_path):
    pipelines = "--pipeline", "edge", "--pipeline", "default"
    cli(
        "compare",
        cohort / "pairs.csv",
        *pipelines,
        "-o",
        tmp_path,
        "--no-report",
        "--set",
        "judge=false",
    )
    means = {
        (r["pipeline"], r["landmarks"]): float(r["mean"])
        for r in read_csv(tmp_path / "summary.csv")
    }
    assert len(means) == 6 and 2 * means["default", "tissue"] < means["edge", "tissue"] < 1
    assert read_csv(tmp_path / "tests.csv")[-1]["reading"] == "too few specimens"
    assert (tmp_path / "errors.png").exists() and len(read_csv(tmp_path / "pairs.csv")) == 4


def test_compare_ranks_by_any_metric_in_its_own_direction(rows, tmp_path):
    manifest = write_csv(tmp_path / "a.csv", rows[:2])
    pipelines = {"still": ["tissue-mask"], "posed": ["tissue-mask", "pose-search"]}

    def compared(by, **options):
        return histowarp.compare(
            manifest, pipelines, tmp_path / "out", by=by, report=False, jobs=1, **options
        )

    overlap = compared("dice.overlap")
    assert overlap.ranking() == ["posed", "still"] and overlap.errors()[1].min() > 0.9
    assert [row["rank"] for row in read_csv(tmp_path / "out" / "summary.csv")] == ["2", "1"]
    assert compared("tre.moving_max_px", highest=True).ranking() == ["still", "posed"]
    with pytest.raises(histowarp.InputError, match=r"did you mean 'dice\.overlap'"):
        compared("dice.overlaps")


def test_cross_validation_never_lets_a_group_choose_for_itself():
    table = np.array([[1.0, 9], [1, 9], [5, 4]])
    assert cross_validate(table, ["a", "a", "b"]).tolist() == [1, 1, 0]
    assert cross_validate(table, ["a", "a", "a"]) is None


@pytest.mark.parametrize("objective", ["tre", "known-warp"])
def test_tuning_rescues_a_far_too_stiff_flow(rows, tmp_path, objective):
    tuning = histowarp.tune(
        write_csv(tmp_path / "a.csv", rows[:2]),
        tmp_path / "out",
        objective=objective,
        overrides={"flow.solver.alpha": 300, "flow.solver.d": 1000},
        **QUICK,
    )
    start, tuned = tuning.comparison.errors("tissue").mean(axis=1)
    assert tuning.gain > 0.2 and tuned < 0.7 * start
    alpha = histowarp.compose(tmp_path / "out" / "tuned.toml").stages["flow"].solver.alpha
    assert alpha == tuning.values["flow.solver.alpha"] <= 10


def test_the_energy_only_walks_down_to_its_step_limit(rows, tmp_path):
    options = QUICK | {
        "evaluations": 24,
        "vary": {"flow.solver.alpha": (0.1, 10)},
        "overrides": {"flow.solver.alpha": 1},
    }
    goal = {"use": "energy", "rounds": 2, "step": 0.1}
    tuning = histowarp.tune(
        write_csv(tmp_path / "a.csv", rows[:1]), tmp_path / "out", objective=goal, **options
    )
    assert (
        tuning.values["flow.solver.alpha"] == pytest.approx(100**-0.2, rel=0.03)
        and tuning.gain is None
    )


def test_the_energy_sees_every_tuned_flow(rows, tmp_path):
    ranges = {"coarse.solver.alpha": (0.1, 10), "flow.solver.alpha": (0.1, 10)}
    tuning = histowarp.tune(
        write_csv(tmp_path / "a.csv", rows[:1]),
        tmp_path / "out",
        objective={"use": "energy", "rounds": 1, "step": 0.1},
        vary=ranges,
        evaluations=24,
        report=False,
    )
    lowered = {"coarse.solver.alpha": 0.9 * 100**-0.1, "flow.solver.alpha": 0.9 * 100**-0.1}
    assert tuning.values == pytest.approx(lowered, rel=0.05)


def test_early_stages_run_once_the_cap_holds_and_a_failure_is_penalised(rows, tmp_path):
    def note(word):
        with (tmp_path / "log").open("a") as file:
            print(word, file=file)

    @component("early")
    class Early(Preprocessor):
        def apply(self, state):
            note("early")
            return state

    @component("lowest-alpha")
    class Lowest(Objective):
        def score(self, trial):
            note("score")
            alpha = trial.stages[0].alpha
            return alpha if alpha > 1 or trial.start.fixed.grid.calibrated else 1 / 0

    rows[1]["fixed_pixel_size"] = ""
    spec = [Early(), {"name": "flow", "use": "siftflow", "step": 4}]
    manifest = write_csv(tmp_path / "a.csv", rows[:2])
    vary = {"flow.alpha": (0.1, 10)}
    tuning = histowarp.tune(
        manifest,
        tmp_path / "out",
        pipeline=spec,
        objective=Lowest(),
        vary=vary,
        evaluations=14,
        report=False,
    )
    words = (tmp_path / "log").read_text().split()
    assert (
        words.count("score") <= 2 * 14 and words.count("early") == 2 + 4
    )  # And in the final runs.
    assert tuning.values.get("flow.alpha", 2) > 1
    assert np.isnan(tuning.folds[1]["held_out"]) and "could not run" in tuning.conclusion


def test_tuning_says_when_it_did_not_help(cli, rows, tmp_path):
    manifest = write_csv(tmp_path / "a.csv", rows[:2])
    words = ("--pipeline", "fast", "--evaluations", "3")
    printed = cli(
        "tune", manifest, "-o", tmp_path / "out", *words, "--vary", "flow.solver.eta=100:1000"
    ).out
    assert "did not help" in printed
    assert histowarp.compose(tmp_path / "out" / "tuned.toml") == histowarp.compose("fast")
    assert (tmp_path / "out" / "sensitivity.png").exists() and (
        tmp_path / "out" / "grids.png"
    ).exists()
    assert "--overwrite" in cli("tune", manifest, "-o", tmp_path / "out", status=2).err


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ("flow.nothing=1:2", "unknown numeric option"),
        ("flow.smoothing=2", "PATH=LOW:HIGH"),
        ("flow.smoothing=0:9", "from 0.5"),
    ],
)
def test_a_bad_range_is_named(cli, cohort, tmp_path, vary, cause):
    assert (
        cause
        in cli("tune", cohort / "pairs.csv", "-o", tmp_path / "out", "--vary", vary, status=2).err
    )
