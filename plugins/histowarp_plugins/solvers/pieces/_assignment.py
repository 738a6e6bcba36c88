"""Pairs the separate bodies of two images, such as a microarray's cores, all at once.

A sweep of the whole image for each of hundreds of bodies would be slow. But a body that is intact
lands on another of its size, centre on centre, so only the turn is left to find.
"""

import numpy as np
from scipy import ndimage, optimize

from histowarp import numerics
from histowarp.plugin import Array, Points, PoseLimits
from histowarp_plugins._poses.fitting import Fit
from histowarp_plugins._poses.search import Search, allows
from histowarp_plugins._poses.sweep import Template
from histowarp_plugins.solvers.pieces._canvas import SLACK, Canvas
from histowarp_plugins.solvers.pieces._labelling import Labelling
from histowarp_plugins.solvers.pieces._placement import Placement, place

_RADIUS = 10
"""Of a body's template, in pixels."""
_ALIKE_IN_AREA = 1.6
"""Bodies may be paired if their areas differ by less than this factor."""
_SIZE_STEP = 1.25
"""Bodies share one set of scenes if their radii differ by less than this factor."""
_TRIED = 4
_IN_PLACE, _AS_THE_REST = 0.85, 0.95
"""A body is left where it is if it scores the first, which only the same cells give, and the second
share of what the others do. Its outline alone scores nearly as much."""


def paired_bodies(labelling: Labelling, least: float, limits: PoseLimits) -> list[Placement]:
    """Return a placement for each body of `least` pixels that beats its rivals on another."""
    fixed, moving = labelling.canvases
    (areas, centres), (other_areas, other_centres) = _measured(fixed), _measured(moving)
    windows = ndimage.find_objects(fixed.bodies)
    scale = moving.grid.pixel / fixed.grid.pixel
    scenes: dict[float, Array] = {}

    def described(template: Template) -> Array:
        """Return [body, value]: each moving body's descriptors, on the template's grid."""
        if template.pixel not in scenes:
            grids = (
                template.grid_at(at, template.pixel * scale, moving.side) for at in other_centres
            )
            fields = np.array([template.pooled(moving.side, grid) for grid in grids])
            fields = (fields * template.disc).reshape(len(fields), -1)
            scenes[template.pixel] = fields / (np.linalg.norm(fields, axis=1, keepdims=True) + 1)
        return scenes[template.pixel]

    def best(body: int) -> tuple[int, Fit, Points] | None:
        ratios = np.abs(np.log(other_areas / areas[body]))
        if not len(alike := np.flatnonzero(ratios < np.log(_ALIKE_IN_AREA))):
            return None
        inside = np.zeros(fixed.grid.shape, bool)
        inside[windows[body]] = fixed.bodies[windows[body]] == body + 1
        search = Search(fixed.matcher, fixed.part(inside, SLACK, windows[body]))
        reach = np.hypot(*(search.points - centres[body]).T).max() + fixed.grid.pixel
        reach = _SIZE_STEP ** np.ceil(np.log(reach) / np.log(_SIZE_STEP))
        template = Template(fixed.matcher, search.template, centres[body], reach, _RADIUS)
        turned = template.turned.reshape(len(template.linears), -1)
        # What every turn has in common, such as a round rim, tells no body from another.
        scores = described(template)[alike] @ (turned - turned.mean(axis=0)).T
        poses = [
            template.pose(turn, template.pixel * scale, other_centres[alike[n]], scores[n, turn])
            for n, turn in (divmod(peak, len(turned)) for peak in template.peaks(scores)[:_TRIED])
        ]
        # The body on which the layout so far puts it is always worth a try, at its best turn.
        expected = labelling.placements[0].fit.bent(centres[[body]])
        near = np.hypot(*(other_centres[alike] - expected).T).argmin()
        turns = template.peaks(scores[near])[:2]
        poses += [
            template.pose(t, template.pixel * scale, other_centres[alike[near]], 0) for t in turns
        ]
        search.add(search.best_of(poses, len(poses)), moving.side)
        fit, _ = search.finalists()[0]
        if not allows(limits, fit.pose) or search.lead_of(fit) < 1:
            return None
        partner = np.hypot(*(other_centres - fit.pose(centres[[body]])).T).argmin()
        return int(partner), fit, search.points

    wanted = np.flatnonzero((areas >= least) & ~_follow_sheet(labelling, areas))
    found = [offer for offer in numerics.parallel_map(best, wanted.tolist()) if offer]
    evidence = np.zeros((len(found), len(other_areas)))
    for row, (partner, fit, _) in enumerate(found):
        evidence[row, partner] = fit.evidence
    rows, columns = optimize.linear_sum_assignment(evidence, maximize=True)
    return numerics.parallel_map(
        lambda row: _placed(labelling, *found[row][1:]), rows[evidence[rows, columns] > 0]
    )


def _follow_sheet(labelling: Labelling, areas: Array) -> Array:
    """Say which fixed bodies the placement so far explains nearly perfectly."""
    bodies = labelling.canvases[0].bodies
    scores = np.bincount(bodies.ravel(), labelling.best_scores[0].ravel())[1:] / areas
    return np.asarray(scores > max(_IN_PLACE, _AS_THE_REST * np.median(scores)))


def _placed(labelling: Labelling, fit: Fit, points: Points) -> Placement:
    fixed = labelling.canvases[0]
    places = fixed.places(points)
    body = np.bincount(fixed.bodies.ravel()[places[places >= 0]], minlength=2)[1:].argmax() + 1
    placement = place(fit.pose, labelling.canvases, within=points, refits=0)
    return placement.holding(0, fixed.bodies == body)


def _measured(canvas: Canvas) -> tuple[Array, Points]:
    """Return each body's area in pixels, and its centroid in the world."""
    y, x = np.nonzero(canvas.bodies)
    own = canvas.bodies[y, x] - 1
    areas = np.maximum(np.bincount(own), 1)
    return areas, canvas.grid.to_world(
        np.column_stack([np.bincount(own, at) / areas for at in (x, y)])
    )
