"""Keeps a stored run while its inputs, its spec and its components' code and files are the same."""

import inspect
import json
import sys
from collections.abc import Callable, Collection
from pathlib import Path

import attrs

from histowarp.composition.composer import files_of
from histowarp.composition.pipeline import Pipeline
from histowarp.composition.registry import Registry
from histowarp.files.identity import change_stamp, whole_digest
from histowarp.files.output import check_folder
from histowarp.inputs.pair import Pair
from histowarp.pairs.register import register_pair, versions_of
from histowarp.pairs.result import Result
from histowarp.reports.run_folder import PREVIEW, REPORT, RUN_FILES, store, write_report
from histowarp.runs.storage import read_run
from histowarp.runs.summaries import Outcome
from histowarp.values.digests import digest, package_digest
from histowarp.values.errors import InputError


@attrs.frozen(kw_only=True)
class Job:
    """One pair to be registered into `folder`."""

    name: str
    pair: Pair
    folder: Path
    pipeline: Pipeline
    pipeline_digest: str
    report: bool
    overwrite: bool

    def __call__(self) -> Outcome:
        def stamp(value: object) -> str:
            return change_stamp(value) if isinstance(value, Path) and value.exists() else str(value)

        return keep_or_make(
            self.name,
            self.folder,
            digest(self.pipeline_digest, json.dumps(attrs.asdict(self.pair), default=stamp)),
            lambda: register_pair(self.pair, self.pipeline),
            report=self.report,
            overwrite=self.overwrite,
            inputs=self.pair.files,
            registry=self.pipeline.registry,
        )


def keep_or_make(
    name: str,
    folder: Path,
    fingerprint: str,
    make: Callable[[], Result],
    *,
    report: bool,
    overwrite: bool,
    inputs: Collection[Path],
    registry: Registry,
) -> Outcome:
    """A stale or damaged run is made again. One that `register` stored needs `overwrite`."""
    try:
        stored = None if overwrite else read_run(folder)
    except InputError:
        stored = None
    if stored and stored.fingerprint == fingerprint:
        paths = {side.path for side in (stored.fixed, stored.moving) if side.path}
        here = paths <= {path.resolve() for path in inputs}
        lacks_report = report and not (folder / REPORT).exists()
        # A volume's frame has no image, so its pictures cannot be made from the stored run.
        if here and (folder / PREVIEW).exists() and (stored.fixed.path or not lacks_report):
            if lacks_report:
                write_report(folder, registry=registry)
            return Outcome.of(name, stored, kept=True)
    check_folder(folder, RUN_FILES, overwrite=not stored or bool(stored.fingerprint), inputs=inputs)
    result = attrs.evolve(make(), fingerprint=fingerprint)
    store(result, folder, overwrite=True, report=report, inputs=inputs)
    return Outcome.of(name, result)


def pipeline_digest(pipeline: Pipeline) -> str:
    code = sorted({_code_digest(type(part)) for part in (pipeline, *pipeline.components.values())})
    files = [whole_digest(file) for part in pipeline.components.values() for file in files_of(part)]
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
