"""Small jobs on phantoms that are run only so that the kernels which they call get compiled.

numba compiles a kernel for the types that it is called with, so running the real code is the one
way to find them all. Processes share what they compile through the kernels' files.
"""

import logging
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

import attrs
import numpy as np

from histowarp.cohorts.workers import start_workers
from histowarp.composition.execution import advance
from histowarp.composition.pipeline import compose
from histowarp.composition.registry import Registry
from histowarp.interfaces.stages import DenseSolver, Preprocessor
from histowarp.numerics.caching import can_keep_kernels
from histowarp.outputs.warp import warp
from histowarp.pairs.register import register
from histowarp.pairs.result import Result
from histowarp.testing import phantom
from histowarp.testing.scans import phantom_scan
from histowarp.testing.tasks import aligned
from histowarp.values.errors import HistowarpError, InputError
from histowarp.values.grid import Grid
from histowarp.values.image import Image
from histowarp.values.progress import Progress, log
from histowarp.volumes.locating.locate import locate

Rehearsal: TypeAlias = Callable[[], object]

_TEAR = 9000.0
"""In µm."""
_PIXEL_TYPES = "uint8", "uint16", "float32"
_CHANNEL_COUNTS = 1, 2, 3, 4, 5
"""The resampler has a kernel for each of the first four, and one for any more."""


def for_a_pair() -> list[Rehearsal]:
    """Return the parts of a registration, last first, since its own process starts at the first."""
    stages = compose().stages
    solvers = [name for name, stage in stages.items() if not isinstance(stage, Preprocessor)]
    flows = [name for name in solvers if isinstance(stages[name], DenseSolver)]
    return [
        *(partial(_flow, name) for name in flows[:1]),
        *(partial(_stage, name) for name in reversed(solvers) if name not in flows),
        partial(_pair, apart=_TEAR),
    ]


def rehearse_everything(jobs: int | None, progress: Progress) -> None:
    """Beside a pair, run a report, a scan, the usual types of pixel and every built-in preset."""
    if not can_keep_kernels():
        raise InputError("kernels cannot be stored: set NUMBA_CACHE_DIR to a writable folder")
    entries = Registry.installed().entries
    presets = [e.qualified_name for e in entries if e.is_a(Path) and e.distribution == "histowarp"]
    rehearsals: list[Rehearsal] = [
        *for_a_pair(),
        _report,
        _scan,
        *(partial(_pixels, dtype) for dtype in _PIXEL_TYPES),
        *(partial(_preset, name) for name in presets),
    ]
    with start_workers(jobs, None, len(rehearsals), progress) as workers:
        failures = [failure for failure in workers.map("Compiling", _run, rehearsals) if failure]
    if failures:
        raise HistowarpError(f"not every kernel was compiled: {failures[0].cause}")


def _run(rehearsal: Rehearsal) -> None:
    with warnings.catch_warnings(action="ignore"):  # The results do not matter.
        log.setLevel(logging.ERROR)
        rehearsal()


def _flow(name: str) -> None:
    """The images are arrays, so that it waits for none of the resampler's kernels."""
    solver, pixels = compose().stages[name], np.random.default_rng(0).random((96, 96), np.float32)
    assert isinstance(solver, DenseSolver)
    image = Image(pixels, np.ones(pixels.shape, bool), Grid(pixels.shape))
    solver.flow(image, image)


def _stage(name: str) -> None:
    pipeline, state = compose(), aligned()[0]
    advance([pipeline.stages[name]], attrs.evolve(state, matcher=pipeline.matcher))


def _pair(preset: str = "default", apart: float = 0.0) -> Result:
    pair = phantom(1, blockface_pixel=400, section_pixel=300, apart=apart)
    return register(pair.blockface, pair.section, pipeline=preset, **pair.pixel_sizes)


def _preset(name: str) -> None:
    with suppress(InputError):  # It needs more than two images, such as a start.
        _pair(name)


def _report() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _pair(apart=_TEAR).save(Path(folder, "run"))


def _scan() -> None:
    pair = phantom(1, section_pixel=400)
    locate(phantom_scan(pair.block, (1.5, 1.5, 1.5)), pair.section, moving_pixel_size="400um")


def _pixels(dtype: str) -> None:
    """Register an image of this type, and warp it with each number of channels and as labels."""
    grey = phantom(1, section_pixel=70).section[..., 1].astype(dtype)
    result = register(grey[::3, ::3], grey)
    with tempfile.TemporaryDirectory() as folder:
        write = partial(warp, result, Path(folder, "warped.ome.tif"), overwrite=True)
        write(labels=True)
        for count in _CHANNEL_COUNTS:
            write(np.dstack([grey] * count))
