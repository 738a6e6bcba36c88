"""Commands for one pair and its run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import histowarp
from histowarp.cli.options import (
    NoReport,
    Output,
    Overwrite,
    PairOptions,
    PipelineName,
    PointUnits,
    Settings,
    WriterName,
    overrides_of,
)
from histowarp.cli.terminal import FAILED, complain, print_table, progress_bars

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


def warp(
    run: Path,
    image: Path | None = None,
    /,
    *,
    output: Output,
    to: Literal["fixed", "moving"] = "fixed",
    pixel_size: str | None = None,
    crop: Literal["tissue"] | None = None,
    labels: bool = False,
    compression: Literal["lossless", "jpeg"] | None = None,
    scene: int | None = None,
    plane: int | None = None,
    writer: WriterName = None,
    settings: Annotated[
        Settings,
        Parameter(help="Change one of the writer's options, as in quality=95. Repeatable."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Carry a whole slide across, as .ome.tif, .ome.zarr, .png or .tif.

    Parameters
    ----------
    run
        The run's folder.
    image
        Another image of the same extent, such as a mask. By default, the registered one.
    to
        The frame to carry it into.
    pixel_size
        The output's, as in 2um. By default, that of the image that is carried.
    crop
        Leave out the empty wax or glass.
    labels
        The values are classes, and must not be blended.
    compression
        For OME-TIFF. By default it is lossless, unless the source is lossy RGB.
    scene
        Which of IMAGE's images, from 1.
    plane
        Which of IMAGE's planes, from 1.
    """
    with progress_bars() as progress:
        histowarp.warp(
            _load(run),
            output,
            image,
            to=to,
            pixel_size=pixel_size,
            crop=crop,
            labels=labels,
            compression=compression,
            scene=scene,
            plane=plane,
            writer=writer,
            overrides=overrides_of(settings),
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Wrote {output}")


def points(
    run: Path,
    file: Path,
    /,
    *,
    output: Output,
    to: Literal["fixed", "moving"] = "fixed",
    point_units: PointUnits = "px",
    uncertainty: bool = False,
    writer: WriterName = None,
    overwrite: Overwrite = False,
) -> None:
    """Carry points or annotations across.

    Parameters
    ----------
    run
        The run's folder.
    file
        An ImageJ, BigWarp or elastix file, or QuPath's GeoJSON.
    to
        The frame to carry them into.
    uncertainty
        Add a column with the radius that holds each true place 9 times in 10.
    """
    count = histowarp.carry_points(
        _load(run),
        file,
        output,
        to=to,
        point_units=point_units,
        uncertainty=uncertainty,
        writer=writer,
        overwrite=overwrite,
    )
    origin = "moving" if to == "fixed" else "fixed"
    print(f"Carried {count} from the {origin} image to the {to} one, into {output}")


def export(run: Path, /, *, output: Output, overwrite: Overwrite = False) -> None:
    """Write the transform as an ITK displacement field (.mha), or its best affine (.csv).

    Parameters
    ----------
    run
        The run's folder.
    """
    result = _load(run)
    histowarp.export(result, output, overwrite=overwrite)
    if output.suffix.lower() == ".csv":
        print(f"Wrote {output}, which maps moving pixels to fixed pixels")
        return
    fixed, moving = (
        "mm" if side.grid.calibrated else "pixels" for side in (result.fixed, result.moving)
    )
    print(f"Wrote {output}, which maps fixed points in {fixed} to moving points in {moving}")


def report(run: Path, /, *, overwrite: Overwrite = False) -> None:
    """Write the report of a run that has none.

    Parameters
    ----------
    run
        The run's folder.
    """
    print(f"Report: {histowarp.write_report(run, overwrite=overwrite)}")


def _load(run: Path) -> "Result":
    result = histowarp.load(run)
    if result.verdict != "good":
        complain(
            "warning",
            f"this run is {result.verdict}: {'; '.join(result.reasons)}",
        )
    return result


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


COMMANDS = demo, register, warp, points, export, report
