"""Commands for volumes and scans."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import histowarp
from histowarp.cli.options import (
    CohortOptions,
    Manifest,
    NoReport,
    Output,
    Overwrite,
    PipelineName,
    Settings,
    WriterName,
    keywords_of,
    overrides_of,
)
from histowarp.cli.terminal import print_table, progress_bars
from histowarp.cli.verdicts import announce_all, conclude

ViewerSide = Literal["left", "right", "anterior", "posterior", "superior", "inferior"]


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
    nifti: bool = False,
    even_staining: bool = False,
    aligner: str | None = None,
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
    nifti
        Write NIfTI, for Slicer and ITK-SNAP.
    even_staining
        Make each section as strongly stained as its neighbours. That changes its values.
    aligner
        The component that aligns the stack: a name, or a table as in a spec.
    """
    from histowarp.composition.spec import parse_value

    with progress_bars() as progress:
        built = histowarp.stack(
            manifest,
            output,
            spacing=spacing,
            pixel_size=pixel_size,
            fixed_camera=fixed_camera,
            reach=reach,
            zarr=zarr,
            nifti=nifti,
            even_staining=even_staining,
            aligner=aligner and parse_value(aligner),
            writer=writer,
            pipeline=pipeline,
            progress=progress,
            **keywords_of(options),
        )
    print_table(built.volumes)
    if any(row["mm3"] is None for row in built.volumes):
        print("Volumes in mm³ need the images' pixel sizes.")
    print(f"Volume: {built.path}")
    return announce_all(built.outcomes, output)


def locate(
    scan: Path,
    section: Path,
    /,
    *,
    output: Output,
    axis: Literal["x", "y", "z"] | None = None,
    seen_from: ViewerSide | None = None,
    near: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    scan_mask: Path | None = None,
    scan_series: int | None = None,
    scan_voxel_size: str | None = None,
    spacing: str | None = None,
    moving_pixel_size: str | None = None,
    moving_mask: Path | None = None,
    moving_exclude: Path | None = None,
    moving_channel: str | None = None,
    moving_scene: int | None = None,
    moving_plane: int | None = None,
    finder: str | None = None,
    pipeline: PipelineName = "default",
    settings: Settings = None,
    no_report: NoReport = False,
    overwrite: Overwrite = False,
) -> int:
    """Find a section, or a whole stack, in an MRI or CT.

    Parameters
    ----------
    scan
        NIfTI, NRRD, or a folder of DICOM files.
    section
        A section, a blockface photograph, a manifest of sections, or a folder that `stack` wrote.
    axis
        The axis of the scan's world that the section lies across, within 35°.
    seen_from
        Where the viewer stands, for sections that are not flipped.
    near
        The specimen's middle, roughly, as X,Y,Z in mm: to the right, the front and the top.
    scan_mask
        The organ's mask, in the scan's world.
    scan_series
        Which of a folder's DICOM series, from 1.
    spacing
        The step between rows, as in 4mm, for a manifest without a z column.
    scan_voxel_size
        In place of its header's, as in 25um or 0.5x0.5x3mm.
    moving_pixel_size
        The section's. This and its other options are as for `register`.
    finder
        The component that searches for the plane: a name, or a table as in a spec.
    """
    from histowarp.composition.spec import parse_value

    with progress_bars() as progress:
        found = histowarp.locate(
            scan,
            section,
            output,
            axis=axis,
            seen_from=seen_from,
            near=near,
            scan_mask=scan_mask,
            scan_series=scan_series,
            scan_voxel_size=scan_voxel_size,
            spacing=spacing,
            moving_pixel_size=moving_pixel_size,
            moving_mask=moving_mask,
            moving_exclude=moving_exclude,
            moving_channel=moving_channel,
            moving_scene=moving_scene,
            moving_plane=moving_plane,
            finder=finder and parse_value(finder),
            pipeline=pipeline,
            overrides=overrides_of(settings),
            report=not no_report,
            overwrite=overwrite,
            progress=progress,
        )
    if isinstance(found, histowarp.Result):
        return conclude(found, output, no_report)
    print_table(found.places)
    print_table(found.volumes)
    print(f"On the scan's grid: {found.path}")
    return announce_all(found.outcomes, output)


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


COMMANDS = stack, locate, calibrate
