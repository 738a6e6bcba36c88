"""Commands for a manifest of many images."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import histowarp
from histowarp.cli.options import CohortOptions, Output, Overwrite, PipelineName, WriterName
from histowarp.cli.terminal import FAILED, complain, print_table, progress_bars

if TYPE_CHECKING:
    from histowarp.runs.summaries import Outcome

Manifest = Annotated[Path, Parameter(help="A CSV with one row for each pair or section.")]
_FAILURES_SHOWN = 20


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
            manifest, output, pipeline=pipeline, progress=progress, **_keywords(options)
        )
    return _announce(outcomes, output)


def compare(
    manifest: Manifest,
    /,
    *,
    pipeline: list[str],
    output: Output,
    by: str | None = None,
    highest: bool = False,
    options: CohortOptions | None = None,
) -> int:
    """Run several pipelines on a manifest, and test their differences.

    Parameters
    ----------
    pipeline
        A preset's name or a TOML file. Give two or more.
    by
        The figure to rank by, as in dice.overlap. By default, the mean landmark error.
    highest
        A higher figure is better, although its metric does not say so.
    """
    with progress_bars() as progress:
        comparison = histowarp.compare(
            manifest,
            pipeline,
            output,
            by=by,
            highest=highest,
            progress=progress,
            **_keywords(options),
        )
    print_table(comparison.summary())
    print_table(comparison.tests())
    print(comparison.conclusion)
    return _announce([outcome for _, outcome in comparison.runs], output)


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
            **_keywords(options),
        )
    print_table(tuning.comparison.summary())
    print(
        *(f"{path} = {value:g}" for path, value in tuning.values.items()),
        tuning.conclusion,
        sep="\n",
    )
    print(f"Use it with --pipeline {output / 'tuned.toml'}")
    return _announce(tuning.comparison.outcomes["tuned"], output)


def stack(
    manifest: Manifest,
    /,
    *,
    output: Output,
    spacing: str | None = None,
    pixel_size: str | None = None,
    fixed_camera: bool = False,
    reach: int = 3,
    zarr: bool = False,
    writer: WriterName = None,
    pipeline: PipelineName = "default",
    options: CohortOptions | None = None,
) -> int:
    """Build a volume from sections, with or without their photographs.

    Parameters
    ----------
    spacing
        The step between rows, as in 4mm, for a manifest without a z column.
    pixel_size
        The volume's. By default the photographs', or else about 1024 pixels a side.
    fixed_camera
        The photographs are already aligned with each other.
    reach
        How many following images each one is linked to.
    zarr
        Write OME-Zarr, not OME-TIFF.
    """
    with progress_bars() as progress:
        built = histowarp.stack(
            manifest,
            output,
            spacing=spacing,
            pixel_size=pixel_size,
            fixed_camera=fixed_camera,
            reach=reach,
            zarr=zarr,
            writer=writer,
            pipeline=pipeline,
            progress=progress,
            **_keywords(options),
        )
    print_table(built.volumes)
    print(f"Volume: {built.path}")
    return _announce(built.outcomes, output)


def calibrate(oblique: Path, upright: Path, /, *, pixel_size: str) -> None:
    """Find an oblique photograph's unequal pixel size from its fiducials.

    Parameters
    ----------
    oblique
        The fiducials in the oblique photograph.
    upright
        The same ones in an upright photograph, or in a drawing.
    pixel_size
        The upright one's pixel size; 1mm for positions in millimetres.
    """
    print(histowarp.oblique_pixel_size(oblique, upright, pixel_size))


def phantoms(
    output: Path,
    /,
    *,
    count: int = 10,
    pixel_size: str = "186um",
    spacing: str | None = None,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a cohort of phantoms with exact landmarks, to try things on.

    Parameters
    ----------
    output
        The folder to write.
    count
        How many pairs.
    pixel_size
        The photographs'. The sections are finer.
    spacing
        Cut them this far apart from one block, and write sections.csv for `stack`.
    seed
        Another seed gives other specimens.
    """
    from histowarp.testing.samples import write_phantoms

    with progress_bars() as progress:
        write_phantoms(
            output,
            count=count,
            pixel_size=pixel_size,
            spacing=spacing,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Manifest: {output / 'pairs.csv'}")


def _keywords(options: CohortOptions | None) -> dict[str, Any]:
    return (options or CohortOptions()).keywords


def _announce(outcomes: Sequence["Outcome"], folder: Path) -> int:
    from histowarp.runs.summaries import tally

    failures = [outcome for outcome in outcomes if outcome.failed]
    for outcome in failures[:_FAILURES_SHOWN]:
        complain(outcome.status, f"{outcome.name}: {'; '.join(outcome.reasons)}")
    kept = sum(outcome.kept for outcome in outcomes)
    print(tally(outcomes) + f" ({kept} kept from before)" * bool(kept))
    print(f"Overview: {folder / 'index.html'}")
    return FAILED if failures else 0


COMMANDS = batch, compare, tune, stack, calibrate, phantoms
