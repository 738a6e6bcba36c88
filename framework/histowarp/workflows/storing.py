"""Writes a run's folder: its record, its preview and its report."""

from collections.abc import Collection
from pathlib import Path

from histowarp.composition.registry import Registry
from histowarp.composition.storage import RECORD, write_run
from histowarp.files.output import adopt, check_folder, new_file, new_folder
from histowarp.values.errors import InputError
from histowarp.workflows.images import FilePath
from histowarp.workflows.reports.pictures import Pictures
from histowarp.workflows.result import Result, load

PREVIEW = "preview.jpg"
REPORT = "report.html"
RUN_FILES = RECORD, PREVIEW, REPORT


def store(
    result: Result, folder: Path, *, overwrite: bool, report: bool, inputs: Collection[Path]
) -> None:
    with new_folder(folder, RUN_FILES, overwrite=overwrite, inputs=inputs) as scratch:
        write_run(result, scratch, folder)
        try:
            pictures = Pictures.of(result)
        except InputError:  # The images are gone; the transform is still worth keeping.
            pictures = Pictures(result, None, None)
        pictures.before_and_after(320).save(scratch / PREVIEW, quality=85)
        if report:
            _write_page(pictures, scratch / REPORT)


def write_report(
    folder: FilePath, *, overwrite: bool = False, registry: Registry | None = None
) -> Path:
    """Add `report.html` to a stored run, whose images must still be there."""
    result = load(folder, registry=registry)
    target = Path(folder) / REPORT
    check_folder(Path(folder), [REPORT], overwrite=True)
    with new_file(target, overwrite=overwrite) as path:
        _write_page(Pictures.of(result), path)
        adopt(Path(folder), REPORT)
    return target


def _write_page(pictures: Pictures, path: Path) -> None:
    from histowarp.workflows.reports.run_page import run_page

    path.write_text(run_page(pictures.run, pictures), "utf-8")
