"""Keeps a stored run while its inputs, its spec and its components' code and files are the same."""

import inspect
import json
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import attrs

from histowarp.cohorts.row_files import filled_pipeline
from histowarp.composition.composer import files_of
from histowarp.composition.pipeline import Pipeline
from histowarp.composition.registry import Registry
from histowarp.files.identity import content_digest
from histowarp.files.ledger import read_ledger
from histowarp.files.output import check_folder
from histowarp.inputs.masks import mask_files
from histowarp.inputs.pair import Pair
from histowarp.inputs.start import start_files
from histowarp.pairs.register import register_pair, versions_of
from histowarp.pairs.result import Result
from histowarp.reports.run_folder import PREVIEW, REPORT, RUN_FILES, store, write_report
from histowarp.runs.storage import RECORD
from histowarp.runs.summaries import Outcome
from histowarp.values.digests import digest, package_digest
from histowarp.values.errors import InputError
from histowarp.values.frames import FRAMES


@attrs.frozen(kw_only=True)
class Job:
    """One pair to be registered into `folder`. `index` is its overview's address from there.

    `column_files` are its row's files for the pipeline's components.
    """

    name: str
    pair: Pair
    folder: Path
    pipeline: Pipeline
    pipeline_digest: str
    report: bool
    overwrite: bool
    index: str
    column_files: Mapping[str, Path] = attrs.Factory(dict)

    @property
    def files(self) -> list[Path]:
        return [*self.pair.files, *self.column_files.values(), self.folder]

    def __call__(self) -> Outcome:
        def described(value: object) -> str:
            """Stand in for a file by its content, so that a cohort may be moved."""
            if value in (self.pair.fixed.path, self.pair.moving.path):
                return Path(str(value)).name  # The run holds an image's digest.
            if not (isinstance(value, Path) and value.exists()):
                return str(value)
            sides = self.pair.fixed, self.pair.moving
            is_mask = any(value in (side.mask, side.exclude) for side in sides)
            if is_mask:
                return content_digest(mask_files(value, self.pipeline.registry))
            return content_digest(start_files(value) if value is self.pair.start else [value])

        def make() -> Result:
            result = register_pair(self.pair, filled_pipeline(self.pipeline, self.column_files))
            return attrs.evolve(result, moving=result.moving.with_marks(self.column_files.values()))

        given = json.dumps([attrs.asdict(self.pair), self.column_files], default=described)
        return keep_or_make(
            self.name,
            self.folder,
            self.index,
            digest(self.pipeline_digest, given),
            make,
            report=self.report,
            overwrite=self.overwrite,
            inputs=[*self.pair.files, *self.column_files.values()],
            registry=self.pipeline.registry,
        )


def keep_or_make(
    name: str,
    folder: Path,
    index: str,
    fingerprint: str,
    make: Callable[[], Result],
    *,
    report: bool,
    overwrite: bool,
    inputs: Collection[Path],
    registry: Registry,
) -> Outcome:
    """A stale or damaged run is made again. Any other finished output needs `overwrite`.

    A row that `redo` corrected has no fingerprint, and is kept while its images are the same.
    """
    stored = None if overwrite else _stored(folder, registry)
    lacks_report = report and not (folder / REPORT).exists()
    of_this_row = stored and stored.context.row == name and not stored.location
    corrected = stored and of_this_row and not stored.fingerprint
    if (
        stored
        and (corrected or stored.fingerprint == fingerprint)
        and _is_current(stored, folder, inputs)
    ):
        if lacks_report:
            write_report(folder, registry=registry)
        return Outcome.of(name, stored, kept=True)
    replace = overwrite or (bool(stored.fingerprint) if stored else RECORD in read_ledger(folder))
    check_folder(folder, RUN_FILES, overwrite=replace, inputs=inputs)
    del stored  # Windows removes no file that is still mapped.
    result = make()
    context = attrs.evolve(result.context, row=name, index=index)
    result = attrs.evolve(result, fingerprint=fingerprint, context=context)
    store(result, folder, overwrite=replace, report=report, inputs=inputs)
    return Outcome.of(name, result)


def _stored(folder: Path, registry: Registry) -> Result | None:
    try:
        return Result.load(folder, registry)
    except InputError:
        return None


def _is_current(run: Result, folder: Path, inputs: Collection[Path]) -> bool:
    """Say whether a run is whole, and is of these files as they are now."""
    sides = {frame: path for frame in FRAMES if (path := getattr(run, frame).path)}
    try:
        for frame in sides:
            run.source(frame)
    except InputError:
        return False
    given = [path.resolve() for path in inputs]
    return set(sides.values()) <= set(given) and (folder / PREVIEW).exists()


def pipeline_digest(pipeline: Pipeline) -> str:
    code = sorted({_code_digest(type(part)) for part in (pipeline, *pipeline.components.values())})
    files = [
        content_digest([file]) for part in pipeline.components.values() for file in files_of(part)
    ]
    return digest(pipeline.spec, versions_of(pipeline), code, files)


def _code_digest(cls: type) -> str:
    """Hash the class's whole package, since its kernels may live in any file of it."""
    if whole := package_digest(cls.__module__):
        return whole
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return digest(Path(file).read_bytes()) if file and Path(file).is_file() else _pickled(cls)


def _pickled(cls: type) -> str:
    """A notebook's class has no file, but its methods and what they use can be serialised."""
    import cloudpickle

    return digest(cloudpickle.dumps([m for m in vars(cls).values() if inspect.isfunction(m)]))
