"""Commands for one pair and its run."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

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
from histowarp.cli.terminal import FAILED, print_table

if TYPE_CHECKING:
    from histowarp.pairs.result import Result

_PIECES_SHOWN = 12


def demo(
    output: Path,
    /,
    *,
    seed: int = 1,
    whole: bool = False,
    pipeline: PipelineName = "default",
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> int:
    """Make a torn phantom and register it. It needs no data.

    Parameters
    ----------
    output
        The folder to write.
    seed
        Another seed gives another specimen.
    whole
        Leave the section in one piece.
    """
    from histowarp.pairs.demo import PICTURE, demo

    result = demo(
        output,
        histowarp.compose(pipeline, overrides_of(settings)),
        seed,
        torn=not whole,
        overwrite=overwrite,
    )
    status = _announce(result)
    print(f"Picture: {output / PICTURE}\nOpen the report: {output / 'run' / 'report.html'}")
    return status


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
        The section.
    """
    from histowarp.inputs.pair import Pair
    from histowarp.pairs.register import register_into

    composed = histowarp.compose(pipeline, overrides_of(settings))
    pair = Pair.of(fixed, moving, vars(images or PairOptions()))
    result = register_into(output, pair, composed, report=not no_report, overwrite=overwrite)
    return _conclude(result, output, no_report)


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
    return _conclude(result, output, no_report)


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


def _conclude(result: "Result", output: Path, no_report: bool) -> int:
    status = _announce(result)
    print(f"Run: {output}" if no_report else f"Report: {output / 'report.html'}")
    if result.verdict != "failed":
        print(f"Next: histowarp warp {shlex.quote(str(output))} -o warped.ome.tif")
    else:
        print("Next: place guide points in the report, and run the command that it gives")
    return status


def report(run: Path, /, *, overwrite: Overwrite = False) -> None:
    """Write the report of a run that has none.

    Parameters
    ----------
    run
        The run's folder.
    """
    print(f"Report: {histowarp.write_report(run, overwrite=overwrite)}")


def _announce(result: "Result") -> int:
    from histowarp.runs.summaries import (
        describe_pixel_size,
        describe_uncertainty,
        piece_table,
        stage_table,
    )

    print(f"Fixed pixel size: {describe_pixel_size(result.fixed)}")
    print(f"Moving pixel size: {describe_pixel_size(result.moving)}")
    if result.landmarks:
        print("Landmark error after each stage, in the fixed image:")
    print_table(stage_table(result))
    if len(result.pieces) > 1:
        rows = piece_table(result)[:_PIECES_SHOWN]
        print_table([{k: v for k, v in row.items() if k != "reasons"} for row in rows])
        if more := len(result.pieces) - len(rows):
            print(f"and {more} more pieces, which the report lists")
    if radius := describe_uncertainty(result):
        print(f"Typical uncertainty: {radius}")
    print(f"Verdict: {result.verdict}" + "".join(f"\n  {reason}" for reason in result.reasons))
    return FAILED if result.verdict == "failed" else 0


COMMANDS = demo, register, redo, report, view
