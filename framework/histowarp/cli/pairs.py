"""Commands for one pair and its run."""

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
    status = _announce(
        register_into(output, pair, composed, report=not no_report, overwrite=overwrite)
    )
    print(f"Run: {output}" if no_report else f"Report: {output / 'report.html'}")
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


COMMANDS = demo, register, report
