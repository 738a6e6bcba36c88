"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

Output = Annotated[Path, Parameter(name=["--output", "-o"], help="Where to write.")]
Overwrite = Annotated[
    bool, Parameter(help="Replace the output. In a folder, only files that histowarp wrote.")
]
NoReport = Annotated[bool, Parameter(help="Skip the reports; `histowarp report` writes one later.")]
PointUnits = Annotated[
    str | None,
    Parameter(help="The unit of point files: px, um or mm. By default, their program's, or px."),
]
WriterName = Annotated[
    str | None, Parameter(help="The component that writes it, if more than one knows its ending.")
]
Manifest = Annotated[
    Path, Parameter(help="A CSV or workbook with one row for each pair or section.")
]
PipelineName = Annotated[str, Parameter(help="A preset's name or a TOML file.")]
Settings = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        help="Change one value, as in flow.solver.alpha=2. Repeatable.",
        json_list=False,
    ),
]


def overrides_of(settings: list[str] | None) -> dict[str, Any]:
    from histowarp.composition.spec import parse_overrides

    return parse_overrides(settings or ())


@Parameter(name="*", group="Images")
@dataclass
class PairOptions:
    """What is known of the two images.

    Parameters
    ----------
    fixed_pixel_size
        As in 25um, 0.186mm or 193x186um. By default, the file's own calibration.
    fixed_landmarks
        Points that only measure the error.
    fixed_guides
        Points that steer the registration.
    fixed_mask
        Where the tissue is, as an image or GeoJSON.
    fixed_exclude
        Regions to ignore, such as fiducials and folds.
    fixed_channel
        Register on this channel alone, by name or number.
    fixed_scene
        Which of the file's images, from 1.
    fixed_plane
        Which focal plane or time point, from 1.
    moving_pixel_size
        This and the rest are the same, for the moving image.
    start
        A transform to start from, in place of the pose search: a matrix as `export` writes it,
        or ITK's transform or displacement field.
    """

    fixed_pixel_size: str | None = None
    fixed_landmarks: Path | None = None
    fixed_guides: Path | None = None
    fixed_mask: Path | None = None
    fixed_exclude: Path | None = None
    fixed_channel: str | None = None
    fixed_scene: int | None = None
    fixed_plane: int | None = None
    moving_pixel_size: str | None = None
    moving_landmarks: Path | None = None
    moving_guides: Path | None = None
    moving_mask: Path | None = None
    moving_exclude: Path | None = None
    moving_channel: str | None = None
    moving_scene: int | None = None
    moving_plane: int | None = None
    point_units: PointUnits = None
    start: Path | None = None


@Parameter(name="*")
@dataclass
class CohortOptions:
    """How a manifest's rows are run.

    Parameters
    ----------
    jobs
        Worker processes. By default, one for each core.
    scheduler
        The address of a Dask scheduler whose workers share this file system.
    overwrite
        Replace finished output, and redo the runs that would be kept.
    """

    settings: Settings = None
    jobs: int | None = None
    scheduler: str | None = None
    no_report: NoReport = False
    overwrite: bool = False

    @property
    def keywords(self) -> dict[str, Any]:
        return {
            "overrides": overrides_of(self.settings),
            "jobs": self.jobs,
            "scheduler": self.scheduler,
            "report": not self.no_report,
            "overwrite": self.overwrite,
        }


def keywords_of(options: CohortOptions | None) -> dict[str, Any]:
    return (options or CohortOptions()).keywords
