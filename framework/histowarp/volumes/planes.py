"""Where each section lies along z."""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp.cohorts.manifest import Row
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.length import parse_length
from histowarp.values.progress import log

PLANES = "planes.csv"
"""The table of a stack's sections, for `locate`."""
MAX_PLANES = 50_000


@attrs.frozen(eq=False)
class Planes:
    """`rows` are in order of `z`, and `indices` are their planes, which are `step` µm apart."""

    rows: Sequence[Row]
    z: Array
    indices: list[int]
    step: float

    @property
    def count(self) -> int:
        return self.indices[-1] + 1

    def thicknesses(self, present: Sequence[int]) -> Array:
        """Return how much of z each of some sections stands for: halfway to the next of them."""
        z = self.z[list(present)]
        return np.diff([z[0] - self.step / 2, *(z[1:] + z[:-1]) / 2, z[-1] + self.step / 2])


def arrange(rows: Sequence[Row], spacing: str | None) -> Planes:
    _check_one_kind(rows)
    unplaced = [row.name for row in rows if row.z is None]
    if spacing is not None and len(unplaced) < len(rows):
        raise InputError("the manifest has a `z` column, so --spacing is not needed: drop one")
    if spacing is not None:
        if (step := parse_length(spacing)) <= 0:
            raise InputError(f"--spacing must be above zero, not {spacing}")
        rows = [attrs.evolve(row, z=step * number) for number, row in enumerate(rows)]
    elif unplaced:
        raise InputError(f"{unplaced[0]} has no `z`: give every row one, or none and --spacing")
    rows = sorted(rows, key=lambda row: row.z or 0.0)
    z = np.array([row.z for row in rows], float)
    steps = np.diff(z)
    # The lower median is a step that really occurs, even if half of the steps span a gap.
    step = float(np.quantile(steps[steps > 0], 0.5, method="lower")) if steps.any() else 1.0
    if (z[-1] - z[0]) / step >= MAX_PLANES:
        raise InputError(f"z spans more than the limit of {MAX_PLANES:,} planes of {step:g}um")
    indices = np.floor((z - z[0]) / step + 0.5).astype(int)
    for clash in np.flatnonzero(np.diff(indices) == 0):
        first, second = rows[clash : clash + 2]
        raise InputError(
            f"{first.name} (z = {first.z:g}um) and {second.name} (z = {second.z:g}um) "
            "lie in one plane: correct one, or leave it out"
        )
    for row, off in zip(rows, np.abs(z - z[0] - indices * step), strict=True):
        if off > step / 4:
            log.warning(f"{row.name} is shown {off:g}um from its z, in the nearest plane")
    return Planes(rows, z, indices.tolist(), step)


def _check_one_kind(rows: Sequence[Row]) -> None:
    if len(rows) < 2:
        raise InputError("a volume needs at least two sections")
    specimens = {row.specimen.casefold(): row.specimen for row in rows if row.specimen}
    if len(specimens) > 1:
        named = ", ".join(sorted(specimens.values()))
        raise InputError(f"a volume holds one specimen, and the manifest mixes {named}")
    without = [row.name for row in rows if row.fixed is None]
    if 0 < len(without) < len(rows):
        raise InputError(f"{without[0]} has no `fixed` photograph: give every row one, or none")
