"""Commands for a manifest of many images."""

import histowarp
from histowarp.cli.options import (
    CohortOptions,
    Manifest,
    Output,
    PipelineName,
    keywords_of,
)
from histowarp.cli.terminal import print_table, progress_bars
from histowarp.cli.verdicts import announce_all


def batch(
    manifest: Manifest,
    /,
    *,
    output: Output,
    pipeline: PipelineName = "default",
    options: CohortOptions | None = None,
) -> int:
    """Register every row of a manifest. Run it again to resume."""
    with progress_bars() as progress:
        outcomes = histowarp.batch(
            manifest, output, pipeline=pipeline, progress=progress, **keywords_of(options)
        )
    return announce_all(outcomes, output)


def compare(
    manifest: Manifest,
    /,
    *,
    output: Output,
    pipeline: list[str] | None = None,
    given: list[str] | None = None,
    by: str | None = None,
    highest: bool = False,
    options: CohortOptions | None = None,
) -> int:
    """Run several pipelines on a manifest, and test their differences.

    Parameters
    ----------
    pipeline
        A preset's name or a TOML file. Repeatable.
    given
        A column that names another tool's transform for each row. Repeatable.
    by
        The figure to rank by, as in dice.overlap. By default, the mean landmark error.
    highest
        A higher figure is better, although its metric does not say so.
    """
    with progress_bars() as progress:
        comparison = histowarp.compare(
            manifest,
            pipeline or [],
            output,
            given=given or [],
            by=by,
            highest=highest,
            progress=progress,
            **keywords_of(options),
        )
    print_table(comparison.summary())
    print_table(comparison.tests())
    print(comparison.conclusion)
    return announce_all([outcome for _, outcome in comparison.runs], output)


def tune(
    manifest: Manifest,
    /,
    *,
    output: Output,
    pipeline: PipelineName = "default",
    objective: str | None = None,
    vary: list[str] | None = None,
    optimizer: str = "nelder-mead",
    evaluations: int = 40,
    options: CohortOptions | None = None,
) -> int:
    """Tune a pipeline's options on a manifest, and write tuned.toml.

    Parameters
    ----------
    objective
        tre (the default with landmarks), known-warp (without) or energy.
    vary
        An option and its range, as in flow.solver.alpha=0.1:10. Repeatable.
    optimizer
        What refines the best of the coarse search: a name, or a table as in a spec.
    evaluations
        The most candidates that the search may score on every pair; 2 or more.
    """
    from histowarp.cohorts.tuning.space import parse_ranges
    from histowarp.composition.spec import parse_value

    with progress_bars() as progress:
        tuning = histowarp.tune(
            manifest,
            output,
            pipeline=pipeline,
            objective=objective and parse_value(objective),
            vary=parse_ranges(vary or ()),
            optimizer=parse_value(optimizer),
            evaluations=evaluations,
            progress=progress,
            **keywords_of(options),
        )
    print_table(tuning.folds)
    print_table(tuning.comparison.summary())
    print(
        *(f"{path} = {value:g}" for path, value in tuning.values.items()),
        tuning.conclusion,
        sep="\n",
    )
    print(f"Use it with --pipeline {output / 'tuned.toml'}")
    return announce_all(tuning.comparison.outcomes["tuned"], output)


COMMANDS = batch, compare, tune
