"""Sorts runs into cases: those that share one fixed image."""

import csv
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import attrs
import numpy as np

from histowarp.composition.registry import Registry
from histowarp.files.text import open_text
from histowarp.numerics.scan import whole
from histowarp.runs.opened import OpenRun, RunLike
from histowarp.runs.storage import RECORD
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.progress import log
from histowarp.values.transform import Transform
from histowarp.values.verdict import Verdict


@attrs.frozen
class Slide:
    """A run, and the name of its `row` if it is from a batch."""

    run: OpenRun
    row: str = ""

    @property
    def title(self) -> str:
        return str(self.run.folder or self.run.moving.path or "a run")

    def transform_from(self, fixed: Grid) -> Transform:
        """Return its transform from the world of `fixed`, which may have another pixel size."""
        own = self.run.fixed.grid
        if own == fixed:
            return self.run.transform
        return fixed.to_pixels.then(own.to_world).then(self.run.transform)


def slides_of(
    runs: RunLike | Sequence[RunLike], registry: Registry | None, *, allow_failed: bool
) -> list[Slide]:
    given = [runs] if isinstance(runs, OpenRun | str | PathLike) else runs
    slides = [slide for run in given for slide in _opened(run, registry, allow_failed)]
    slides = list(
        {(s.run.folder.resolve() if s.run.folder else id(s.run)): s for s in slides}.values()
    )
    if not slides:
        raise InputError("there is no run to take")
    for slide in slides:
        verdict, reasons = slide.run.verdict, "; ".join(slide.run.reasons)
        if verdict == Verdict.FAILED and not allow_failed:
            raise InputError(f"{slide.title} failed ({reasons}): mend it, or use --allow-failed")
        if verdict != Verdict.GOOD:
            log.warning(f"{slide.title} is {verdict}: {reasons}")
    return slides


def cases_of(slides: Sequence[Slide]) -> list[list[Slide]]:
    """Only a batch may hold several."""
    cases: list[list[Slide]] = []
    for slide in slides:
        case = next((case for case in cases if _share_fixed(case[0].run, slide.run)), None)
        if case is None:
            cases.append(case := [])
        case.append(slide)
    if len(cases) > 1 and not all(slide.row for slide in slides):
        raise InputError(
            f"{cases[0][0].title} and {cases[1][0].title} have different fixed images: "
            "register every slide to one"
        )
    return cases


def slide_names(case: Sequence[Slide]) -> list[str]:
    """Name the fixed image and each moving one, by the first means that tells them all apart."""
    paths = [case[0].run.fixed.path, *(slide.run.moving.path for slide in case)]
    stems = [stem_of(p) if p else "moving" if n else "fixed" for n, p in enumerate(paths)]
    offers = (
        [stems[0], *(slide.row or stem for slide, stem in zip(case, stems[1:], strict=True))],
        [stems[0], *((slide.run.folder or Path("/")).resolve().name for slide in case)],
    )
    distinct = (names for names in offers if len({*map(str.casefold, names)} - {""}) == len(paths))
    return next(distinct, [f"{stem} {number}" for number, stem in enumerate(stems, 1)])


def stem_of(path: Path) -> str:
    return path.stem[:-4] if path.stem.lower().endswith(".ome") else path.stem


def _opened(run: RunLike, registry: Registry | None, allow_failed: bool) -> Iterator[Slide]:
    if isinstance(run, OpenRun):
        yield Slide(run)
        return
    folder = Path(run)
    if (folder / RECORD).exists() or not (folder / "summary.csv").exists():
        yield Slide(OpenRun.load(folder, registry))
        return
    with open_text(folder / "summary.csv") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        name = row.get("name") or ""
        name = name if (folder / name).exists() else name.removeprefix("'")
        if row.get("verdict") != "error":
            yield Slide(OpenRun.load(folder / name, registry), name)
        elif allow_failed:
            log.warning(f"{name} is left out, since it could not run")
        else:
            raise InputError(
                f"{name} in {folder} could not run ({row.get('reasons')}): mend it, or use "
                "--allow-failed to go on without it"
            )


def _share_fixed(one: OpenRun, other: OpenRun) -> bool:
    a, b = one.fixed, other.fixed
    if (a.grid.shape, a.scene or 1, a.plane or 1) != (b.grid.shape, b.scene or 1, b.plane or 1):
        return False
    if a.turned != b.turned and max(a.orientation, b.orientation) > 1:
        return False
    if a.digest and a.digest == b.digest:
        return True
    if a.path and b.path and a.path != b.path:
        return False
    first, second = one.source("fixed"), other.source("fixed")  # Each checks its own digest.
    if a.path and b.path:
        return True
    if first.info.levels != second.info.levels:
        return False
    last, window = len(first.info.levels) - 1, whole(first.info.levels[-1])
    return bool(np.array_equal(first.read(last, window), second.read(last, window), True))
