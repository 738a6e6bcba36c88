"""The text that describes a comparison, for a paper's methods."""

from collections.abc import Collection, Mapping

from histowarp.cohorts.statistics import DRAWS, EXACT_UP_TO, LEVEL, specimens_needed
from histowarp.composition.composer import walk
from histowarp.composition.pipeline import Pipeline
from histowarp.interfaces.stages import Solver
from histowarp.pairs.register import versions_of

STATISTICS = (
    "Mean differences were tested with a two-sided paired permutation test that flips the signs "
    f"of whole specimens, exactly for up to {EXACT_UP_TO} specimens and otherwise with {DRAWS:,} "
    f"random draws, at a level of {LEVEL}. The p values were corrected by Holm's method over all "
    "pairs of methods, and uncorrected 95% confidence intervals were found by inverting the test. "
    f"Nothing was tested on fewer than {specimens_needed()} specimens."
)


def describe_pipelines(pipelines: Mapping[str, Pipeline], given: Collection[str]) -> str:
    if not pipelines:
        return ""
    versions = {k: v for pipeline in pipelines.values() for k, v in versions_of(pipeline).items()}
    own = versions.pop("histowarp")
    others = ", ".join(f"{name} {version}" for name, version in versions.items() if version)
    methods = (
        f"{label} ({'made by another tool, and kept' if label in given else _solvers(pipeline)})"
        for label, pipeline in pipelines.items()
    )
    return f"With histowarp {own} ({others}), these methods were compared: {'; '.join(methods)}."


def specs_of(pipelines: Mapping[str, Pipeline]) -> str:
    """Return each spec, with every option's value, under a comment that names it."""
    return "".join(f"\n# ---- {label} ----\n{each.to_toml()}" for label, each in pipelines.items())


def _solvers(pipeline: Pipeline) -> str:
    def described(name: str, stage: Solver) -> str:
        parts = ", ".join(part.name for _, part in walk(stage, name))
        return name if parts == name else f"{name} [{parts}]"

    stages = [described(n, s) for n, s in pipeline.stages.items() if isinstance(s, Solver)]
    return f"the solvers {', '.join(stages)}" if stages else "no solver"
