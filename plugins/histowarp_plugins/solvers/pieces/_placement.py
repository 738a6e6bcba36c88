"""A pose, and how well it explains each place in both images."""

from typing import TypeAlias

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, Finding, Grid, PoseLead, Transform, Window
from histowarp_plugins._patches import CELL, Patches, match_patches
from histowarp_plugins.solvers.pieces._canvas import Canvas, products

Canvases: TypeAlias = tuple[Canvas, Canvas]
"""The fixed image's and the moving image's. A *side* is 0 or 1."""

# These were chosen on the data of docs/performance.md. Lengths are in the canvases' pixels.
_RADIUS, _TOLERANCE = 5, 1.5
_MOST_CORRECTION = 0.3
_BEND_SIGMA, _BEND_PRIOR = 1.3, 0.05
"""A bend is smoothed over so many cells, and falls to zero below this share of the usual weight."""
_OUTSIDE_REGION = 0.1
_FOR_COVERING = 0.1
_CHANCE = 0.15
"""Unrelated tissue seldom correlates more than this."""
_OF_ITS_BEST = 0.42
"""A place is explained from this share of the correlation that the placement's better half has."""


@attrs.frozen(eq=False)
class Support:
    """A placement over a `window` of one canvas.

    `score` is the local correlation, and a little for landing on tissue. `explained` is where it
    is high enough to believe. `partners` are the flat places in the other canvas on which the
    pixels land, or -1 where either has no tissue.
    """

    window: Window
    score: Array
    explained: Array
    partners: Array

    def on(self, canvas: Canvas) -> Array:
        whole = np.zeros(canvas.grid.shape, bool)
        whole[self.window] = self.explained
        return whole


@attrs.frozen(eq=False)
class Placement:
    """`pose` and the slightly `bent` form of it map the fixed world to the moving one."""

    pose: Affine
    bent: Transform
    supports: tuple[Support, Support]
    findings: tuple[Finding, ...] = ()

    @property
    def lead(self) -> float:
        """How many times better it matched than any other pose. The user's word is taken."""
        leads = (found.lead for found in self.findings if isinstance(found, PoseLead))
        return next(leads, np.inf)

    def holding(self, side: int, region: Array) -> "Placement":
        """Return it with all that it covers of a region explained, since it was found for that."""
        own = self.supports[side]
        held = region[own.window] & (own.partners >= 0)
        own = attrs.evolve(
            own, score=own.score + _FOR_COVERING / 2 * held, explained=own.explained | held
        )
        return attrs.evolve(
            self, supports=(self.supports[0], own) if side else (own, self.supports[1])
        )

    def away_from(self, side: int) -> Transform:
        return self.bent.inverse() if side else self.bent


def place(pose: Affine, canvases: Canvases, region: tuple[int, Array] | None = None) -> Placement:
    """Fit a pose to all the tissue that nearly follows it, and map where that then matches.

    The fit favours the `region` of a side for which the pose was found.
    """
    fixed, moving = canvases
    window = fixed.grid.window(pose.inverse()(moving.side.tissue_points), 2 * _RADIUS)
    grid = fixed.grid.crop(window)
    view = fixed.image if grid == fixed.grid else fixed.side.image(grid)
    bent: Transform = pose
    for _ in range(2):
        patches = match_patches(view, moving.side.image(grid, pose), _RADIUS)
        if len(patches.centres) < 4:
            break
        source, target, weights = patches.pairs()
        if region:
            side, inside = region
            places = canvases[side].places(pose(source) if side else source)
            weights = weights * np.where(inside.ravel()[places] & (places >= 0), 1, _OUTSIDE_REGION)
        step = numerics.fit_robustly(
            numerics.fit_affine, source, target, weights, _TOLERANCE * grid.pixel
        )
        if np.abs(step.linear - np.eye(2)).max() > _MOST_CORRECTION:
            break
        pose = step.then(pose)
        bent = _bend(patches, step).then(pose)
    alike = products(view, moving.side.image(grid, bent))
    other = moving.grid.window(pose(grid.corners), _RADIUS)
    carried = numerics.Scan.of(alike, grid).on(moving.grid.crop(other), bent.inverse())[..., 0]
    return Placement(pose, bent, _supports(canvases, (window, other), (alike, carried), bent))


def _bend(patches: Patches, step: Affine) -> Transform:
    """Return what the patches agree on beyond an affine."""
    source, target, weights = patches.pairs()
    cells: Grid = patches.grid.reduced(CELL)
    x, y = np.rint(cells.to_pixels(source)).astype(int).T
    left = step.inverse()(target) - source
    vectors = np.zeros((*cells.shape, 2), np.float32)
    prior = _BEND_PRIOR * np.percentile(weights, 75)
    for allowed in np.multiply((2, 1.3, 1), _TOLERANCE * patches.grid.pixel):
        trust = weights / (1 + np.square(left - vectors[y, x]) @ (1, 1) / allowed**2) ** 2
        sums = np.zeros((*cells.shape, 3), np.float32)
        sums[y, x] = np.column_stack([left * trust[:, None], trust])
        sums = numerics.gaussian(sums, _BEND_SIGMA)
        vectors = sums[..., :2] / (sums[..., 2:] + prior)
    return numerics.Field.from_vectors(cells, vectors)


def _supports(
    canvases: Canvases, windows: tuple[Window, Window], alike: tuple[Array, Array], bent: Transform
) -> tuple[Support, Support]:
    maps = [canvases[side].correlation(alike[side], windows[side]) for side in (0, 1)]
    likely = maps[0][canvases[0].tissue[windows[0]] & (maps[0] > _CHANCE)]
    least = max(_CHANCE, _OF_ITS_BEST * np.percentile(likely, 75)) if len(likely) else _CHANCE

    def support(side: int, away: Transform) -> Support:
        own, other, window = canvases[side], canvases[1 - side], windows[side]
        tissue = own.tissue[window]
        points = own.grid.crop(window).to_world(np.argwhere(tissue)[:, ::-1])
        partners = np.full(tissue.shape, -1, np.int32)
        partners[tissue] = other.places(away(points))
        covered = (partners >= 0) & other.near_tissue.ravel()[partners]
        score = maps[side] + _FOR_COVERING * own.spread(covered, window)
        return Support(
            window, score, covered & (maps[side] > least), np.where(covered, partners, -1)
        )

    return support(0, bent), support(1, bent.inverse())
