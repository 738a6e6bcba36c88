"""A pose, and how well it explains each place in both images."""

from typing import TypeAlias

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Array, Points, Transform, Window
from histowarp_plugins._likeness import likeness
from histowarp_plugins._patches import match_patches
from histowarp_plugins._poses.fitting import RADIUS, Fit, refitted
from histowarp_plugins._poses.search import USUAL_SCALES
from histowarp_plugins.solvers.pieces._canvas import Canvas

Canvases: TypeAlias = tuple[Canvas, Canvas]
"""The fixed image's and the moving image's. A *side* is 0 or 1."""

_OUTSIDE_REGION = 0.1
"""Patches outside the region for which a pose was found count this much in its fit."""
_FOR_COVERING = 0.1
"""Tissue that lands on tissue scores this much, before any correlation."""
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
    """`fit` maps the fixed world to the moving one.

    It is `believed` if it beat its rivals, or is `guided` by the user. A second copy or a flap lies
    on another placement's tissue in one image, and is a `guest` on that side. `guides` are the
    numbers of those that agreed on it.
    """

    fit: Fit
    supports: tuple[Support, Support]
    believed: bool = True
    guided: bool = False
    guest: int | None = None
    guides: tuple[int, ...] = ()

    @property
    def pose(self) -> Affine:
        return self.fit.pose

    def holding(self, side: int, region: Array) -> "Placement":
        """Mark all of a region that lands on tissue as explained by this placement."""
        own = self.supports[side]
        held = region[own.window] & (own.partners >= 0)
        own = attrs.evolve(
            own, score=own.score + _FOR_COVERING / 2 * held, explained=own.explained | held
        )
        return attrs.evolve(
            self, supports=(self.supports[0], own) if side else (own, self.supports[1])
        )

    def away_from(self, side: int) -> Transform:
        return self.fit.bent.inverse() if side else self.fit.bent


def place(
    pose: Affine,
    canvases: Canvases,
    region: tuple[int, Array] | None = None,
    *,
    within: Points | None = None,
    refits: int = 2,
) -> Placement:
    """Fit a pose to all the tissue that nearly follows it, and map where that then matches.

    The fit favours the `region` of a side for which the pose was found. It looks only around the
    fixed world's points `within`, if there are any.
    """
    fixed, moving = canvases
    if within is None:
        within = pose.inverse()(moving.side.tissue_points)
    window = fixed.grid.window(within, 2 * RADIUS)
    grid = fixed.grid.crop(window)
    view = fixed.image if grid == fixed.grid else fixed.side.image(grid)
    fit = Fit(pose)
    for _ in range(refits):
        patches = match_patches(fixed.matcher, view, moving.side.image(grid, fit.bent), RADIUS)
        trust: Array | float = 1.0
        if region:
            side, inside = region
            places = canvases[side].places(pose(patches.centres) if side else patches.centres)
            trust = np.where(inside.ravel()[places] & (places >= 0), 1, _OUTSIDE_REGION)
        refit = refitted(fit, patches, trust)
        if abs(np.log(refit.pose.scale / pose.scale)) > np.log(USUAL_SCALES):
            break  # Chance matches are pulling it away.
        fit = refit
    alike = likeness(fixed.matcher, view, moving.side.image(grid, fit.bent))
    other = moving.grid.window(fit.pose(grid.corners), RADIUS)
    carried = numerics.Scan.of(alike, grid).on(moving.grid.crop(other), fit.bent.inverse())[..., 0]
    return Placement(fit, _supports(canvases, (window, other), (alike, carried), fit.bent))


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
