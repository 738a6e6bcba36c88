"""A registration's result, as users hold it."""

from pathlib import Path

import attrs

from histowarp.composition.registry import Registry
from histowarp.reports.pictures import Pictures
from histowarp.reports.run_folder import store
from histowarp.reports.run_page import notebook_view
from histowarp.runs.opened import OpenRun
from histowarp.values.paths import FilePath


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Result(OpenRun):
    """A registration: its `verdict`, `reasons`, `metrics` and `steps`, and maps of points."""

    def save(self, folder: FilePath, *, overwrite: bool = False, report: bool = True) -> None:
        """Store the run, whole or not at all."""
        store(self, Path(folder), overwrite=overwrite, report=report, inputs=self.input_files)

    def _repr_html_(self) -> str:
        return notebook_view(self, Pictures.of(self))

    def __repr__(self) -> str:
        return f"<Result {self.verdict}: {'; '.join(self.reasons)}>"


def load(folder: FilePath, *, registry: Registry | None = None) -> Result:
    """Open a stored run. It needs neither the images nor the plugins that made it."""
    return Result.load(folder, registry)
