"""Commands that make something from stored runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import histowarp
from histowarp.cli.options import Output, Overwrite, PointUnits, Settings, WriterName, overrides_of
from histowarp.cli.terminal import complain, progress_bars

if TYPE_CHECKING:
    from histowarp.pairs.result import Result

Onto = Annotated[
    Path | None,
    Parameter(
        help="Use this file's pixels: the target at another size, or what warp or merge wrote."
    ),
]
Crop = Annotated[
    Literal["tissue", "all"] | None,
    Parameter(help="tissue leaves out the empty wax or glass; all holds every image whole."),
]
Coverage = Annotated[Path | None, Parameter(help="Also write this mask of where there is data.")]
StainColours = Annotated[
    list[str] | None,
    Parameter(
        name="--stain-colour",
        help="A stain's optical densities or its colour, as in DAB=0.27,0.57,0.78, or for one "
        "slide cd31:DAB=#8b5a2b. Give it for each of two or three stains. It implies --stains.",
        json_list=False,
    ),
]
WriterSettings = Annotated[
    Settings, Parameter(help="Change one of the writer's options, as in quality=95. Repeatable.")
]


def warp(
    run: Path,
    image: Path | None = None,
    /,
    *,
    output: Output,
    to: Literal["fixed", "moving"] = "fixed",
    onto: Onto = None,
    pixel_size: str | None = None,
    crop: Crop = None,
    labels: bool = False,
    channels: str | None = None,
    compression: Literal["lossless", "jpeg"] | None = None,
    scene: int | None = None,
    plane: int | None = None,
    all_planes: bool = False,
    coverage: Coverage = None,
    writer: WriterName = None,
    settings: WriterSettings = None,
    overwrite: Overwrite = False,
) -> None:
    """Carry a whole slide across, as .ome.tif, .ome.zarr, .png or .tif.

    Parameters
    ----------
    run
        The run's folder.
    image
        Another image of the same extent, such as a mask, or a volume that lies on a located
        section's scan. By default, the registered one.
    to
        The frame to carry it into.
    pixel_size
        The output's, as in 2um. By default, that of the image that is carried.
    labels
        The values are classes, and must not be blended.
    channels
        Only these, by name or number, as in DAPI,CD8.
    compression
        For OME-TIFF. By default it is lossless, unless the source is lossy RGB.
    scene
        Which of IMAGE's images, from 1.
    plane
        Which of IMAGE's planes, from 1.
    all_planes
        Carry every plane of a z-stack.
    """
    with progress_bars() as progress:
        histowarp.warp(
            _load(run),
            output,
            image,
            to=to,
            onto=onto,
            channels=channels,
            all_planes=all_planes,
            coverage=coverage,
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


def merge(
    *runs: Path,
    output: Output,
    mosaic: bool = False,
    stains: bool = False,
    stain_colours: StainColours = None,
    channels: str | None = None,
    onto: Onto = None,
    pixel_size: str | None = None,
    crop: Crop = None,
    compression: Literal["lossless", "jpeg"] | None = None,
    coverage: Coverage = None,
    allow_failed: bool = False,
    writer: WriterName = None,
    settings: WriterSettings = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a case's slides as the channels of one image, or a section's parts as one mosaic.

    Parameters
    ----------
    runs
        Runs that share a fixed image, or a batch's folder.
    mosaic
        The runs' moving images are parts of one section: join them into one image.
    stains
        Separate brightfield slides into haematoxylin, eosin and DAB, with each slide's own colours.
    channels
        Only these channels or slides, by name, as in CD8,round2 DAPI.
    pixel_size
        The output's, as in 2um. By default, the fixed image's, or a mosaic's finest part's.
    compression
        For OME-TIFF. By default it is lossless, unless it is a mosaic of lossy RGB parts.
    allow_failed
        Take failed runs too, and go on without a batch's rows that could not run.
    """
    with progress_bars() as progress:
        paths = histowarp.merge(
            runs,
            output,
            mosaic=mosaic,
            stains=stains,
            stain_colours=stain_colours,
            compression=compression,
            channels=channels,
            onto=onto,
            pixel_size=pixel_size,
            crop=crop,
            coverage=coverage,
            allow_failed=allow_failed,
            writer=writer,
            overrides=overrides_of(settings),
            overwrite=overwrite,
            progress=progress,
        )
    print(*(f"Wrote {path}" for path in paths), sep="\n")


def points(
    run: Path,
    file: Path,
    /,
    *,
    output: Output,
    to: Literal["fixed", "moving"] = "fixed",
    onto: Onto = None,
    drawn_on: Path | None = None,
    columns: str | None = None,
    point_units: PointUnits = None,
    uncertainty: bool = False,
    scan: bool = False,
    regions: Path | None = None,
    region_names: Path | None = None,
    writer: WriterName = None,
    overwrite: Overwrite = False,
) -> None:
    """Carry points, cell tables or annotations across.

    Parameters
    ----------
    run
        The run's folder.
    file
        A table of points, cells or spots, or annotations such as QuPath's GeoJSON.
    to
        The frame to carry them into.
    drawn_on
        They are in this file's pixels, such as a crop that warp or merge wrote.
    columns
        The x and y columns of a table that no known program wrote, as in X,Y or X,Y,XM,YM.
    uncertainty
        Add a column with the radius that holds each true place 9 times in 10.
    scan
        Add each point's place in the scan, in mm, for a run of `locate`. The vertices of
        annotations go to OUT-scan.csv.
    regions
        A label volume or image in the fixed world. Adds each point's region, and writes
        OUT-regions.csv with each region's count and area.
    region_names
        A table of the regions' `id` and `name`, or ITK-SNAP's or Slicer's list of labels.
    """
    count = histowarp.carry_points(
        _load(run),
        file,
        output,
        to=to,
        onto=onto,
        drawn_on=drawn_on,
        columns=columns,
        point_units=point_units,
        uncertainty=uncertainty,
        scan=scan,
        regions=regions,
        region_names=region_names,
        writer=writer,
        overwrite=overwrite,
    )
    origin = "moving" if to == "fixed" else "fixed"
    print(f"Carried {count} from the {origin} image to the {to} one, into {output}")


def export(run: Path, /, *, output: Output, overwrite: Overwrite = False) -> None:
    """Write the transform as an ITK displacement field (.mha), or its best affine (.csv, .tfm).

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


def _load(run: Path) -> "Result":
    result = histowarp.load(run)
    if result.verdict != "good":
        complain(
            "warning",
            f"this run is {result.verdict}: {'; '.join(result.reasons)}",
        )
    return result


COMMANDS = warp, merge, points, export
