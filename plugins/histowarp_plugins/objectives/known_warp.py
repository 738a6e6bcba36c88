"""An error that needs no landmarks: the consistency of a registration under a synthetic warp.

The moving image is bent by a smooth random field and registered again. A right result differs from
the first by exactly that field, whatever the true transform is.
"""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Grid, Objective, Side, State, Transform, Trial, component, option
from histowarp.plugin.formats import ArraySource
from histowarp_plugins._geometry import is_excluded, linear_part


@component("known-warp")
class KnownWarp(Objective):
    """Registers again after bending the moving image by a known field, and measures the mismatch.

    Too stiff a flow misses the bend, and too loose a one follows noise. It is in fixed pixels.
    """

    unit = "fixed px"

    size: float = option(
        0.008, "The typical displacement, as a share of the tissue's length.", minimum=0
    )
    waves: float = option(5.0, "Bends along the tissue's length.", minimum=1, maximum=50)
    seed: int = option(0, "The same seed gives the same field.", minimum=0)

    def score(self, trial: Trial) -> float:
        starts = trial.start.pieces or [trial.start]
        areas = [start.moving.tissue_area for start in starts]
        return float(np.average([self._miss(trial, start) for start in starts], weights=areas))

    def _miss(self, trial: Trial, start: State) -> float:
        plain = trial.run(trial.stages, start)
        tissue = start.moving.tissue_points
        length = float(np.ptp(tissue, axis=0).max() + start.moving.grid.pixel)
        bend = self._field(start.moving.grid, length)
        spacing = max(
            plain.grid.pixel * linear_part(plain).scale / 2, min(start.moving.grid.spacing)
        )
        grid = start.moving.grid.with_spacing((spacing, spacing))
        grid = grid.crop(grid.window(tissue, int(0.15 * length / spacing)))
        bent = trial.run(trial.stages, attrs.evolve(start, moving=_bent(start.moving, grid, bend)))
        points = tissue[~is_excluded(start.moving, tissue)]
        expected = plain.transform.inverse()(points)
        misses = bent.transform.inverse()(bend.inverse()(points)) - expected
        kept = ~is_excluded(start.fixed, expected)
        return float(np.hypot(*(misses[kept] / start.fixed.grid.spacing).T).mean())

    def _field(self, grid: Grid, length: float) -> Transform:
        nodes = grid.around(grid.corners, max(length / self.waves / 12, max(grid.extent) / 1024))
        sigma = length / self.waves / 4 / nodes.pixel
        pad = int(3 * sigma) + 1
        noise = np.random.default_rng(self.seed).standard_normal((*np.add(nodes.shape, 2 * pad), 2))
        vectors = numerics.gaussian(noise, sigma)[pad:-pad, pad:-pad]
        vectors *= self.size * length / nodes.pixel / vectors.std()
        return numerics.Field.from_vectors(nodes, numerics.unfold(vectors) * nodes.pixel)


def _bent(side: Side, grid: Grid, bend: Transform) -> Side:
    def moved(scan: "numerics.Scan | None") -> "numerics.Scan | None":
        return scan and numerics.Scan.of(scan.on(scan.grid, bend), scan.grid)

    def shown(scan: "numerics.Scan", fill: object) -> "numerics.Scan":
        pixels = scan.on(grid, bend, fill=np.asarray(fill))
        source = ArraySource(pixels, channels=scan.source.info.channels)
        return numerics.Scan(source, grid).with_overview()

    return attrs.evolve(
        side,
        scan=shown(side.scan, side.scan.background()),
        appearance=attrs.evolve(side.appearance, grey=shown(side.appearance.grey, np.nan)),
        mask=moved(side.mask),
        exclude=moved(side.exclude),
        tissue=moved(side.tissue),
        clutter=moved(side.clutter),
        territory=moved(side.territory),
        guides=None if side.guides is None else bend.inverse()(side.guides),
    )
