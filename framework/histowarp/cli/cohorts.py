"""Commands for a manifest of many images."""

from itertools import product
from pathlib import Path
from typing import Any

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
    stack: bool = False,
    aligner: list[str] | None = None,
    spacing: str | None = None,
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
    stack
        The manifest holds one stack's sections, and each pipeline builds that stack.
    aligner
        With --stack, an aligner to try with each pipeline. Repeatable.
    spacing
        With --stack, the step between rows, for a manifest without a z column.
    """
    if stack and given:
        raise histowarp.InputError("--given is for pairs, and not for --stack")
    if not stack and (aligner or spacing):
        raise histowarp.InputError("--aligner and --spacing are for --stack")
    pipelines = pipeline or []
    with progress_bars() as progress:
        shared = {"by": by, "highest": highest, "progress": progress, **keywords_of(options)}
        if stack:
            methods = _stack_methods(pipelines, aligner or [], spacing)
            comparison = histowarp.compare_stacks(manifest, methods, output, **shared)
        else:
            comparison = histowarp.compare(manifest, pipelines, output, given=given or [], **shared)
    print_table(comparison.summary())
    print_table(comparison.tests())
    print(comparison.conclusion)
    return announce_all([outcome for _, outcome in comparison.runs], output)


def _stack_methods(
    pipelines: list[str], aligners: list[str], spacing: str | None
) -> dict[str, dict[str, Any]]:
    """Return the keywords of `stack` for each pipeline with each aligner, by a label."""
    from histowarp.cohorts.compare import labels_of
    from histowarp.composition.spec import parse_value

    names, methods = [], []
    for pipeline, aligner in product(pipelines or [""], aligners or [""]):
        options = {"pipeline": pipeline, "aligner": aligner and parse_value(aligner)}
        names.append("+".join(filter(None, (Path(pipeline).stem, aligner))))
        methods.append({k: v for k, v in (options | {"spacing": spacing}).items() if v})
    return dict(zip(labels_of(names), methods, strict=True))


def tune(
    manifest: Manifest,
    /,
    *,
    output: Output,
    pipeline: PipelineName = "default",
    objective: str | None = None,
    vary: list[str] | None = None,
    optimizer: str | None = None,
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
            optimizer=optimizer and parse_value(optimizer),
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
