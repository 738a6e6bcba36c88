"""Pairs the separate bodies of two images, such as a microarray's cores, all at once.

A sweep of the whole image for each of hundreds of bodies would be slow. But a body that is intact
lands on another of its size, centre on centre, so only the turn is left to find.
"""

import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Points, PoseLimits
from histowarp_plugins._likeness import products
from histowarp_plugins._poses.fitting import Fit
from histowarp_plugins._poses.search import Search, allows, lead
from histowarp_plugins._poses.sweep import Template
from histowarp_plugins.solvers.pieces._canvas import SLACK, Canvas
from histowarp_plugins.solvers.pieces._labelling import Labelling
from histowarp_plugins.solvers.pieces._placement import Placement, place
from histowarp_plugins.solvers.pieces._proposals import AMONG_MANY

_RADIUS = 10
"""Of a body's template, in pixels."""
_ALIKE_IN_AREA = 1.6
"""Bodies may be paired if their areas differ by less than this factor."""
_SIZE_STEP = 1.25
"""Bodies share one set of scenes if their radii differ by less than this factor."""
_TRIED = 4
_IN_PLACE = 0.75
"""A body is left where it is if it correlates this much, which only the same cells do."""


def paired_bodies(labelling: Labelling, least: float, limits: PoseLimits) -> list[Placement]:
    """Return a placement for each body of `least` pixels that beats its rivals on another."""
    fixed, moving = labelling.canvases
    (areas, centres), (other_areas, other_centres) = _measured(fixed), _measured(moving)
    windows = ndimage.find_objects(fixed.bodies)
    scale = moving.grid.pixel / fixed.grid.pixel
    sheet = labelling.placements[0]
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
        # The round rim of a core fits every other core, and would drown its texture.
        margin = -SLACK if fixed.is_crowded else SLACK
        search = Search(fixed.matcher, fixed.part(inside, margin, windows[body]))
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
        expected = sheet.fit.bent(centres[[body]])
        near = np.hypot(*(other_centres[alike] - expected).T).argmin()
        turns = template.peaks(scores[near])[:2]
        poses += [
            template.pose(t, template.pixel * scale, other_centres[alike[near]], 0) for t in turns
        ]
        search.add(search.best_of(poses, len(poses)), moving.side)
        fit, _ = search.finalists()[0]
        if not allows(limits, fit.pose) or search.lead_of(fit) < 1:
            return None
        # A body is likeliest to lie with the rest, and a round one fits its own mirror image.
        if sheet.believed and search.differ(fit.pose, sheet.pose):
            staying = search.roughly_fitted(sheet.pose, moving.side)
            is_close = lead(fit.evidence, staying.evidence) < AMONG_MANY
            if is_close and search.differ(fit.pose, staying.pose):
                return None
        partner = np.hypot(*(other_centres - fit.pose(centres[[body]])).T).argmin()
        return int(partner), fit, search.points

    wanted = np.flatnonzero((areas >= least) & ~_follow_sheet(labelling, areas))
    found = [offer for offer in numerics.parallel_map(best, wanted.tolist()) if offer]
    evidence = np.zeros((len(found), len(other_areas)))
    for row, (partner, fit, _) in enumerate(found):
        evidence[row, partner] = fit.evidence
    from scipy.optimize import linear_sum_assignment  # It takes a tenth of a second to import.

    rows, columns = linear_sum_assignment(evidence, maximize=True)
    return numerics.parallel_map(
        lambda row: _placed(labelling, *found[row][1:]), rows[evidence[rows, columns] > 0]
    )


def _follow_sheet(labelling: Labelling, areas: Array) -> Array:
    """Say which fixed bodies the first placement explains nearly perfectly.

    Their rims are left out, since a round one fits at any turn.
    """
    fixed, moving = labelling.canvases
    brought = moving.side.image(fixed.grid, labelling.placements[0].fit.bent)
    inner = (fixed.bodies * numerics.erode(fixed.tissue, 2 * SLACK)).ravel()
    both, own = (
        np.bincount(inner, products(fixed.matcher, fixed.image, other).ravel(), len(areas) + 1)[1:]
        for other in (brought, fixed.image)
    )
    following = both > _IN_PLACE * own
    # A bend can meet a few bodies of an array in which each has moved its own way.
    return np.asarray(following & (areas[following].sum() > areas.sum() / 2))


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
