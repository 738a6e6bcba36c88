"""Writes phantoms as the files that a lab would bring."""

from collections.abc import Iterable
from pathlib import Path

import attrs
import numpy as np

from histowarp.files.nifti import write_nifti
from histowarp.files.output import new_folder
from histowarp.files.tables.writing import write_table
from histowarp.testing import Phantom, phantom
from histowarp.testing.annotations import write_tumour
from histowarp.testing.patient import write_patient
from histowarp.testing.rounds import write_rounds
from histowarp.testing.scans import phantom_scan
from histowarp.values.arrays import Points
from histowarp.values.errors import InputError
from histowarp.values.length import parse_length
from histowarp.values.paths import FilePath
from histowarp.values.progress import Progress, silent
from histowarp.values.transform import Affine, rotation

_FINEST = 10.0
_MOST_DEPTH = 60_000


def write_phantoms(
    output: FilePath,
    *,
    count: int = 10,
    pixel_size: str = "186um",
    spacing: str | None = None,
    patient: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
) -> None:
    """Write pairs and `pairs.csv`. With `spacing`, add `sections.csv` and a scan of the block.

    With `patient`, write only sections, of which one is in quadrants, a DICOM series and a mask.
    """
    pixel, step = parse_length(pixel_size), parse_length(spacing or "0um")
    if count < 1 or seed < 0 or not _FINEST <= pixel <= 1000:
        raise InputError(
            f"--count starts at 1, --seed at 0, and --pixel-size is {_FINEST:g}um to 1mm"
        )
    if spacing is not None and not 0 < step * count <= _MOST_DEPTH:
        raise InputError(
            f"{count} slices {spacing} apart do not fit the block's {_MOST_DEPTH // 1000} mm"
        )
    if patient:
        if spacing is None:
            raise InputError("--patient needs --spacing, as in 4mm")
        with new_folder(Path(output), ["sections.csv"], overwrite=overwrite) as folder:
            write_patient(folder, seed, count, step, 0.65 * pixel)
        return
    pairs = (
        phantom(seed + n, blockface_pixel=pixel, section_pixel=0.65 * pixel) for n in range(count)
    )
    with new_folder(Path(output), ["pairs.csv", "sections.csv"], overwrite=overwrite) as folder:
        rows = []
        for number, pair in enumerate(slices(pairs, seed, step, count) if spacing else pairs, 1):
            rows.append(write_phantom(pair, folder, f"{number:02}"))
            progress("Phantoms", number, count)
        write_table(
            folder / "pairs.csv",
            [{k: v for k, v in row.items() if k != "fixed_guides"} for row in rows],
        )
        if spacing:
            write_table(folder / "sections.csv", rows)
            scan = phantom_scan(phantom(seed).block)
            write_nifti(folder / "scan.nii.gz", scan.voxels.T[..., None], scan.affine, rgb=False)


def write_case(
    output: FilePath, *, rounds: int, pixel_size: str, seed: int, overwrite: bool
) -> None:
    pixel = parse_length(pixel_size)
    if not 2 <= rounds <= 20 or seed < 0 or not _FINEST <= pixel <= 1000:
        raise InputError(
            f"--rounds is 2 to 20, --seed starts at 0, and --pixel-size is {_FINEST:g}um to 1mm"
        )
    with new_folder(Path(output), ["rounds.csv"], overwrite=overwrite) as folder:
        write_rounds(folder, rounds, 0.65 * pixel, seed)


def slices(pairs: Iterable[Phantom], seed: int, step: float, count: int) -> Iterable[Phantom]:
    """Cut the pairs from one block, which lies a little differently under the camera each time."""
    random = np.random.default_rng([seed, 5])
    for number, pair in enumerate(pairs):
        camera = Affine.about(rotation(random.normal(0, 0.04)), (0, 0), random.normal(0, 900, 2))
        z = step * (number - (count - 1) / 2)
        yield attrs.evolve(pair, block=phantom(seed).block, z=z, camera=camera)


def write_phantom(pair: Phantom, folder: Path, name: str) -> dict[str, object]:
    """Write one pair's files in `folder / name`, and return its row for a manifest in `folder`."""
    from PIL import Image

    files = {
        "fixed": "blockface.png",
        "moving": "section.png",
        "fixed_landmarks": "blockface-landmarks.csv",
        "moving_landmarks": "section-landmarks.csv",
        "fixed_guides": "blockface-fiducials.csv",
        "annotations": "tumour.geojson",
    }
    paths = {column: folder / name / file for column, file in files.items()}
    (folder / name).mkdir(exist_ok=True)
    Image.fromarray(pair.blockface).save(paths["fixed"], compress_level=1)
    Image.fromarray(pair.section).save(paths["moving"], compress_level=1)
    _write_points(paths["fixed_landmarks"], pair.fixed_landmarks, pair.groups)
    _write_points(paths["moving_landmarks"], pair.moving_landmarks, pair.groups)
    _write_points(
        paths["fixed_guides"], pair.fixed_landmarks[: pair.groups.count("fiducial")], pair.groups
    )
    write_tumour(paths["annotations"], pair.tumour_outlines())
    relative = {column: path.relative_to(folder).as_posix() for column, path in paths.items()}
    depth = f"{pair.z + _MOST_DEPTH / 2:g}um"
    return {
        "name": name,
        "specimen": f"phantom-{pair.block.seed}",
        "z": depth,
        **relative,
        **pair.pixel_sizes,
    }


def _write_points(path: Path, points: Points, groups: tuple[str, ...]) -> None:
    rows = enumerate(zip(points.tolist(), groups, strict=False), 1)
    write_table(path, [{" ": n, "X": x, "Y": y, "group": group} for n, ((x, y), group) in rows])
