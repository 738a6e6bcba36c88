"""Writes a run's folder: its record, its preview and its report."""

from collections.abc import Collection
from pathlib import Path

from PIL import Image

from histowarp.composition.registry import Registry
from histowarp.files.output import added_file, new_folder
from histowarp.reports.pictures import Pictures
from histowarp.reports.run_page import run_page
from histowarp.runs.opened import BACKDROP, OpenRun
from histowarp.runs.storage import RECORD, read_run, write_run
from histowarp.values.errors import InputError
from histowarp.values.paths import FilePath

PREVIEW = "preview.jpg"
REPORT = "report.html"
RUN_FILES = RECORD, PREVIEW, REPORT


def store(
    run: OpenRun, folder: Path, *, overwrite: bool, report: bool, inputs: Collection[Path] = ()
) -> None:
    inputs = [*inputs, *run.input_files]
    with new_folder(folder, RUN_FILES, overwrite=overwrite, inputs=inputs) as scratch:
        write_run(run, scratch, folder)
        try:
            pictures = Pictures.of(run)
        except InputError:  # The images are gone; the transform is still worth keeping.
            pictures = Pictures(run, None, None)
        if run.context.reference and not run.location and (shown := pictures.fixed.scan):
            Image.fromarray(pictures.fixed.on(shown.grid)).save(scratch / BACKDROP, quality=90)
        pictures.before_and_after(320).save(scratch / PREVIEW, quality=85)
        if report:
            _write_page(pictures, scratch / REPORT)


def write_report(
    folder: FilePath, *, overwrite: bool = False, registry: Registry | None = None
) -> Path:
    """Add `report.html` to a stored run, whose images must still be there."""
    read_run(Path(folder))  # Refuse what is no run before anything is written in it.
    with added_file(Path(folder), REPORT, overwrite=overwrite) as path:
        _write_page(Pictures.of(OpenRun.load(folder, registry)), path)
    return Path(folder) / REPORT


def _write_page(pictures: Pictures, path: Path) -> None:
    path.write_text(run_page(pictures.run, pictures), "utf-8")
