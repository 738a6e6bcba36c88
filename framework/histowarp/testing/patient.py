"""A patient's case as a hospital has it: a thick-slice DICOM series, and sections in quadrants."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.files.nifti import write_nifti
from histowarp.files.tables.writing import write_table
from histowarp.testing.anatomy import Block
from histowarp.testing.annotations import write_tumour
from histowarp.testing.phantoms import Phantom, phantom
from histowarp.testing.scans import block_to_scan, phantom_scan
from histowarp.values.arrays import Array
from histowarp.values.grid import Grid
from histowarp.values.length import format_pixel_size
from histowarp.values.volume import Volume

_VOXEL = 0.75, 0.75, 3.0
_GLASS, _BORDER = 244, 0.1
"""A quadrant's slide has this share of its length as glass on each side."""
_LPS = np.diag([-1, -1, 1, 1])


def write_patient(folder: Path, seed: int, count: int, step: float, pixel: float) -> None:
    """The middle one of `count` sections, `step` µm apart, is cut into quadrants.

    Each slide has a table of points with their true places in the scan.
    """
    block = Block(seed)
    scan = phantom_scan(block, _VOXEL)
    write_dicom(scan, folder / "dicom")
    write_nifti(folder / "mask.nii.gz", _mask(block, scan).T[..., None], scan.affine, rgb=False)
    rows = []
    for number in range(count):
        section = phantom(seed + number, section_pixel=pixel, mirrored=False, tear=0.0, fold=0.0)
        section = attrs.evolve(section, block=block, z=step * (number - (count - 1) / 2))
        for letter, pixels, sources in _slides(section, in_quadrants=number == count // 2):
            name = f"quadrant-{letter}" if letter else f"{number + 1:02}"
            _write_slide(folder / name, section, pixels, sources)
            rows.append(
                {
                    "name": name,
                    "moving": f"{name}.png",
                    "moving_pixel_size": format_pixel_size((pixel, pixel)),
                    "annotations": f"{name}.geojson",
                    "z": f"{step * number:g}um",
                }
            )
    write_table(folder / "sections.csv", rows)


def write_dicom(scan: Volume, folder: Path) -> None:
    """Write one file for each slice of a scan of 16-bit integers."""
    import pydicom
    from pydicom.uid import MRImageStorage, generate_uid

    folder.mkdir()
    affine, study, series = _LPS @ scan.affine, generate_uid(), generate_uid()
    for k, plane in enumerate(scan.voxels.T):
        image: Any = pydicom.Dataset()
        image.SOPClassUID, image.Modality, image.PatientName = MRImageStorage, "MR", "PHANTOM"
        image.StudyInstanceUID, image.SeriesInstanceUID = study, series
        image.SeriesNumber, image.InstanceNumber = 1, k + 1
        image.PixelSpacing = scan.spacing[1::-1].round(6).tolist()
        image.ImageOrientationPatient = (
            (affine[:3, :2] / scan.spacing[:2]).T.ravel().round(6).tolist()
        )
        image.ImagePositionPatient = (affine @ (0, 0, k, 1))[:3].round(4).tolist()
        image.set_pixel_data(np.ascontiguousarray(plane), "MONOCHROME2", 16)
        image.save_as(folder / f"IM{k + 1:04}.dcm", enforce_file_format=True)


def _mask(block: Block, scan: Volume) -> Array:
    """The specimen is cut finely across the block, and each voxel takes the nearest cut."""
    places = scan.to_world(np.moveaxis(np.indices(scan.voxels.shape), 0, -1)).reshape(-1, 3)
    in_block = 1000 * (places - block_to_scan()[:3, 3]) @ block_to_scan()[:3, :3]
    cuts, inside = np.round(in_block[:, 2] / 500) * 500, np.zeros(len(places), np.uint8)
    for z in np.unique(cuts):
        inside[cuts == z] = block.specimen(in_block[cuts == z, :2], z) > 0
    return inside.reshape(scan.voxels.shape)


def _slides(section: Phantom, *, in_quadrants: bool) -> Iterator[tuple[str, Array, Array]]:
    """Yield each slide's letter, its pixels, and the section's (x, y) that each of them shows."""
    rows, columns = section.section.shape[:2]
    sources = Grid((rows, columns)).points().reshape(rows, columns, 2)
    if not in_quadrants:
        yield "", section.section, sources
        return
    border = [(round(_BORDER * rows / 2),) * 2] * 2 + [(0, 0)]
    for turns, (letter, (row, column)) in enumerate(zip("abcd", np.ndindex(2, 2), strict=True)):
        window = np.s_[row * rows // 2 :, column * columns // 2 :]
        pixels, own = (
            np.rot90(
                np.pad(a[window][: rows // 2, : columns // 2], border, constant_values=v), turns
            )
            for a, v in ((section.section, _GLASS), (sources, np.nan))
        )
        yield letter, pixels, own


def _write_slide(stem: Path, section: Phantom, pixels: Array, sources: Array) -> None:
    from PIL import Image
    from skimage.measure import find_contours

    Image.fromarray(pixels).save(stem.with_suffix(".png"), compress_level=1)
    shown = np.isfinite(sources[..., 0])
    places = np.zeros(sources.shape)
    places[shown] = section.to_block(sources[shown])
    tissue, tumour = (
        shown & (depth(places.reshape(-1, 2), section.z).reshape(shown.shape) > 0)
        for depth in (section.block.specimen, section.block.tumour)
    )
    marks = np.argwhere(tissue)[:: tissue.sum() // 40 + 1]
    in_block = np.column_stack([places[tuple(marks.T)], np.full(len(marks), section.z)]) / 1000
    true = in_block @ block_to_scan()[:3, :3].T + block_to_scan()[:3, 3]
    columns = "X", "Y", "true_x_mm", "true_y_mm", "true_z_mm"
    table = np.hstack([marks[:, ::-1], true]).tolist()
    write_table(stem.with_suffix(".csv"), [dict(zip(columns, row, strict=True)) for row in table])
    outlines = [ring[:, ::-1] - 1 for ring in find_contours(np.pad(tumour, 1), 0.5)]
    write_tumour(stem.with_suffix(".geojson"), outlines)
