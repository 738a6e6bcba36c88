"""A located stack as napari's layers: its scan, and the histology and labels on the scan's grid."""

from pathlib import Path
from typing import Any

import numpy as np

from histowarp.inputs.images import naming
from histowarp.inputs.volumes import open_volume
from histowarp.reports.pictures import SPARE_COLOURS
from histowarp.runs.storage import RECORD, read_run
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.progress import log
from histowarp.viewer.layers import LayerData

_HISTOLOGY, _LABELS = "histology.nii.gz", "labels.nii.gz"


def is_located_stack(folder: Path) -> bool:
    return (folder / _HISTOLOGY).is_file()


def located_layers(folder: Path) -> list[LayerData]:
    """The slider runs along the scan's axis that crosses the sections."""
    runs = (read_run(record.parent) for record in sorted(folder.glob(f"[!.]*/{RECORD}")))
    if (location := next((run.location for run in runs if run.location), None)) is None:
        raise InputError(f"{folder} has lost the runs of its sections: locate the stack again")
    histology, affine = _read(folder / _HISTOLOGY)
    correction = np.eye(4) if location.correction is None else location.correction
    steps = (correction @ affine)[:3, :3]
    spacing = np.linalg.norm(steps, axis=0)
    across = int(np.abs(location.plane.normal @ (steps / spacing)).argmax())
    order = [across, *(axis for axis in (2, 1, 0) if axis != across)]

    def layer(voxels: Array, kind: str, **options: Any) -> LayerData:
        turned = voxels.transpose(*order, *range(3, voxels.ndim))
        return turned, {"scale": spacing[order], "units": ("mm",) * 3} | options, kind

    layers = []
    if location.scan and location.scan.exists():
        # Only its voxels are needed, so any size will do for a header that states none.
        scan = open_volume(location.scan, "1mm")
        layers.append(layer(scan.voxels, "image", name="scan", rgb=False))
    else:
        log.warning(f"the scan of {folder} is not where it was, so it is not shown")
    if histology.dtype.names:
        colours = np.stack([histology[name] for name in histology.dtype.names], axis=-1)
        layers.append(layer(colours, "image", name="histology", rgb=True, opacity=0.5))
    else:
        channels = np.moveaxis(histology.reshape(*histology.shape[:3], -1), 3, 0)
        for n, channel in enumerate(channels):
            colour = "#" + bytes(SPARE_COLOURS[n % len(SPARE_COLOURS)]).hex()
            shown = {"rgb": False, "blending": "additive", "colormap": colour}
            layers.append(layer(channel, "image", name=f"histology {n + 1}", **shown))
    if (folder / _LABELS).is_file():
        layers.append(layer(_read(folder / _LABELS)[0], "labels", name="annotations"))
    return layers


def _read(path: Path) -> tuple[Array, Array]:
    import nibabel

    with naming(path):
        image: Any = nibabel.load(path)
        return np.asarray(image.dataobj), image.affine
