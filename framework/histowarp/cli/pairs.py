"""Commands for one pair and its run."""

from pathlib import Path

import histowarp
from histowarp.cli.options import (
    NoReport,
    Output,
    Overwrite,
    PairOptions,
    PipelineName,
    Settings,
    overrides_of,
)
from histowarp.cli.terminal import complain
from histowarp.cli.verdicts import conclude


def register(
    fixed: Path,
    moving: Path,
    /,
    *,
    output: Output,
    pipeline: PipelineName = "default",
    settings: Settings = None,
    images: PairOptions | None = None,
    no_report: NoReport = False,
    overwrite: Overwrite = False,
) -> int:
    """Register a section to its reference, and store the run.

    Parameters
    ----------
    fixed
        The reference: a blockface photograph, or another stain.
    moving
        The section. Either image may be a table of cells or spots.
    """
    from histowarp.inputs.pair import Pair
    from histowarp.pairs.register import register_into

    composed = histowarp.compose(pipeline, overrides_of(settings))
    pair = Pair.of(fixed, moving, vars(images or PairOptions()))
    result = register_into(output, pair, composed, report=not no_report, overwrite=overwrite)
    return conclude(result, output, no_report)


def redo(
    run: Path,
    /,
    *,
    output: Output,
    fixed_guides: Path | None = None,
    moving_guides: Path | None = None,
    fixed_exclude: Path | None = None,
    moving_exclude: Path | None = None,
    pipeline: str | None = None,
    settings: Settings = None,
    no_report: NoReport = False,
    overwrite: Overwrite = False,
) -> int:
    """Register a run's images again, with guides or regions from its report.

    Parameters
    ----------
    run
        The run's folder. Its pixel sizes, channels, masks and landmarks are kept.
    fixed_guides
        Points that steer, in place of the run's own.
    moving_guides
        Their partners in the moving image.
    fixed_exclude
        More regions to ignore.
    moving_exclude
        The same, for the moving image.
    pipeline
        A preset's name or a TOML file. By default, the run's own.
    """
    from histowarp.files.output import check_folder
    from histowarp.reports.run_folder import RUN_FILES

    check_folder(output, RUN_FILES, overwrite=overwrite)
    result = histowarp.redo(
        run,
        fixed_guides=fixed_guides,
        moving_guides=moving_guides,
        fixed_exclude=fixed_exclude,
        moving_exclude=moving_exclude,
        pipeline=pipeline,
        overrides=overrides_of(settings),
    )
    result.save(output, overwrite=overwrite, report=not no_report)
    if result.context.index and (output / result.context.index).exists():
        complain("note", "run `batch` again, without --overwrite, to bring its overview up to date")
    return conclude(result, output, no_report)


def view(*runs: Path) -> None:
    """Open runs in napari, to see them at cell level and to correct them.

    Parameters
    ----------
    runs
        Runs that share a fixed image, or a batch's folder.
    """
    histowarp.view(runs)
    import napari

    napari.run()


def report(run: Path, /, *, overwrite: Overwrite = False) -> None:
    """Write the report of a run that has none.

    Parameters
    ----------
    run
        The run's folder.
    """
    print(f"Report: {histowarp.write_report(run, overwrite=overwrite)}")


COMMANDS = register, redo, report, view
