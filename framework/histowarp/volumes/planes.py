"""Where each section lies along z."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import attrs
import numpy as np

from histowarp.cohorts.manifest import Row
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.length import parse_length
from histowarp.values.progress import log

PLANES = "planes.csv"
"""The table of a stack's sections, for `locate`."""
MAX_PLANES = 50_000
_DECIMALS = 6
"""Of a z in µm. One z in two units may differ in its last bit."""


@attrs.frozen(eq=False)
class StackPlanes:
    """`rows` are in order of `z`, and `indices` are their planes, which are `step` µm apart.

    Rows with one z are the parts of one section.
    """

    rows: Sequence[Row]
    z: Array
    indices: list[int]
    step: float

    @property
    def count(self) -> int:
        return self.indices[-1] + 1

    def sections(self, rows: Iterable[int]) -> list[list[int]]:
        """Group some rows by their plane, in order."""
        return [list(parts) for _, parts in groupby(sorted(rows), self.indices.__getitem__)]

    def is_part(self, row: int) -> bool:
        beside = (other for other in (row - 1, row + 1) if 0 <= other < len(self.rows))
        return any(self.indices[other] == self.indices[row] for other in beside)


def slab_borders(z: Array, step: float) -> Array:
    """Return the n + 1 borders of the slabs that n sections stand for: halfway between them."""
    return np.array([z[0] - step / 2, *(z[1:] + z[:-1]) / 2, z[-1] + step / 2])


def in_order(rows: Sequence[Row], spacing: str | None) -> list[Row]:
    """Return one specimen's rows in order of z, which `spacing` gives them if they have none."""
    specimens = {row.specimen.casefold(): row.specimen for row in rows if row.specimen}
    if len(specimens) > 1:
        named = ", ".join(sorted(specimens.values()))
        raise InputError(f"a volume holds one specimen, and the manifest mixes {named}")
    without_z = [row.name for row in rows if row.z is None]
    if spacing is not None and len(without_z) < len(rows):
        raise InputError("the manifest has a `z` column, so --spacing is not needed: drop one")
    if spacing is not None:
        if (step := parse_length(spacing)) <= 0:
            raise InputError(f"--spacing must be above zero, not {spacing}")
        rows = [attrs.evolve(row, z=step * number) for number, row in enumerate(rows)]
    elif without_z:
        raise InputError(f"{without_z[0]} has no `z`: give every row one, or none and --spacing")
    rounded = (attrs.evolve(row, z=round(row.z or 0.0, _DECIMALS)) for row in rows)
    return sorted(rounded, key=lambda row: row.z or 0.0)


def check_one_unit(grids: Mapping[str, Grid], frame: Frame) -> None:
    """Refuse rows, given by name, of which only some have a pixel size."""
    names = {grid.unit: name for name, grid in grids.items()}
    if len(names) > 1:
        raise InputError(
            f"the pixel size is known for {names['um']} but not for {names['px']}: "
            f"give it in the column `{frame}_pixel_size`"
        )


def arrange(rows: Sequence[Row], spacing: str | None) -> StackPlanes:
    rows = in_order(rows, spacing)
    _check_one_kind(rows)
    z = np.array([row.z for row in rows], float)
    steps = np.diff(z)
    # The lower median is a step that really occurs, even if half of the steps span a gap.
    step = float(np.quantile(steps[steps > 0], 0.5, method="lower"))
    if (z[-1] - z[0]) / step >= MAX_PLANES:
        raise InputError(f"z spans more than the limit of {MAX_PLANES:,} planes of {step:g}um")
    indices = np.floor((z - z[0]) / step + 0.5).astype(int)
    for clash in np.flatnonzero(np.diff(indices) == 0):
        _check_parts(*rows[clash : clash + 2])
    for row, off in zip(rows, np.abs(z - z[0] - indices * step), strict=True):
        if off > step / 4:
            log.warning(f"{row.name} is shown {off:g}um from its z, in the nearest plane")
    return StackPlanes(rows, z, indices.tolist(), step)


def _check_parts(first: Row, second: Row) -> None:
    both = (
        f"{first.name} (z = {first.z:g}um) and {second.name} (z = {second.z:g}um) lie in one plane"
    )
    if first.z != second.z:
        raise InputError(f"{both}: correct one, or give the parts of one section the same z")
    if first.fixed and second.fixed and first.fixed.resolve() != second.fixed.resolve():
        raise InputError(f"{both}, but have different photographs: correct the z or the photograph")


def _check_one_kind(rows: Sequence[Row]) -> None:
    if len({row.z for row in rows}) < 2:
        raise InputError(
            "a volume needs at least two sections. For the parts of one, use `merge --mosaic`"
        )
    without = [row.name for row in rows if row.fixed is None]
    if 0 < len(without) < len(rows):
        raise InputError(f"{without[0]} has no `fixed` photograph: give every row one, or none")
