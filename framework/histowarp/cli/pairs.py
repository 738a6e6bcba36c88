"""Commands for one pair and its run."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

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

OutputBeside = Annotated[
    Path | None,
    Parameter(name=["--output", "-o"], help="Where to write. By default, beside the run."),
]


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
    from histowarp.cli.precompiling import compiling_on_all_cores
    from histowarp.inputs.pair import Pair
    from histowarp.pairs.register import register_into

    composed = histowarp.compose(pipeline, overrides_of(settings))
    pair = Pair.of(fixed, moving, vars(images or PairOptions()))
    with compiling_on_all_cores():
        result = register_into(output, pair, composed, report=not no_report, overwrite=overwrite)
    return conclude(result, output, no_report)


def redo(
    run: Path,
    /,
    *,
    output: OutputBeside = None,
    correction: str | None = None,
    fixed_guides: Path | None = None,
    moving_guides: Path | None = None,
    fixed_exclude: Path | None = None,
    moving_exclude: Path | None = None,
    fixed_mask: Path | None = None,
    moving_mask: Path | None = None,
    drop: list[str] | None = None,
    depth: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    scan: Path | None = None,
    scan_mask: Path | None = None,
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
    correction
        The file that the run's report saved. With it, RUN may be a folder that holds the run.
    fixed_guides
        Points that steer, in place of the run's own.
    moving_guides
        Their partners in the moving image.
    fixed_exclude
        More regions to ignore.
    moving_exclude
        The same, for the moving image.
    fixed_mask
        Where the specimen is, in place of the run's own mask.
    moving_mask
        The same, for the moving image.
    drop
        Leave out what the run was given: guides, start, fixed-exclude, moving-exclude, fixed-mask
        or moving-mask. Repeatable.
    depth
        Move a located section's plane away from its viewer, as in 1.5mm or -200um.
    scan
        The scan that it lies in, if that is DICOM or has moved.
    scan_mask
        The organ's mask that `locate` was given, likewise.
    pipeline
        A preset's name or a TOML file. By default, the run's own.
    """
    from histowarp.files.output import check_folder
    from histowarp.pairs.redo import folder_beside, run_for
    from histowarp.reports.run_folder import RUN_FILES
    from histowarp.runs.corrections import read_correction

    if correction:
        run = run_for(run, read_correction(correction)).folder or run
    output = output or folder_beside(run)
    check_folder(output, RUN_FILES, overwrite=overwrite)
    result = histowarp.redo(
        run,
        correction=correction,
        fixed_guides=fixed_guides,
        moving_guides=moving_guides,
        fixed_exclude=fixed_exclude,
        moving_exclude=moving_exclude,
        fixed_mask=fixed_mask,
        moving_mask=moving_mask,
        drop=drop or (),
        depth=depth,
        scan=scan,
        scan_mask=scan_mask,
        pipeline=pipeline,
        overrides=overrides_of(settings),
    )
    result.save(output, overwrite=overwrite, report=not no_report)
    if result.context.index and output.resolve() == run.resolve():
        again = "locate" if result.location else "batch"
        complain(
            "note", f"run `{again}` again, without --overwrite, to bring its overview up to date"
        )
    return conclude(result, output, no_report)


def view(*runs: Path) -> None:
    """Open runs in napari, to see them at cell level and to correct them.

    Parameters
    ----------
    runs
        Runs that share a fixed image, a batch's folder, a merged file or a located stack.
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
