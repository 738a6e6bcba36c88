"""Pairs the cores of a microarray: by what is in them, and where that fails, by their places.

All cores have one outline and all arrays one layout, so neither is evidence.
"""

from typing import NamedTuple

import attrs
import numpy as np
from scipy import fft, ndimage
from scipy.spatial import KDTree

from histowarp import numerics
from histowarp.plugin import Affine, Array, Doubt, Points, PoseLead, Side, State, rotation
from histowarp_plugins._bodies import cores_in
from histowarp_plugins._geometry import linear_part
from histowarp_plugins._gradients import orientations
from histowarp_plugins._poses.checking import Checker, Pose, lead_over
from histowarp_plugins.solvers.pieces._canvas import Canvas

_CORE_RADIUS = 22
"""Cores are compared at this radius in pixels, on this many rings and spokes."""
_RINGS, _SPOKES = np.linspace(0.12, 0.85, 14), 96
_RIM = 3
_FINE_MASK = 300
"""A mask of more pixels a side may tell apart cores that run together on the rough canvas."""
_CANDIDATES, _CHECK_SIZE = 3, 56
_SURE_LEAD, _LEAD_OVER_LAYOUT, _CONFIRMING_LEAD = 1.7, 3.0, 1.25
"""The leads from which a pair is believed; is believed against the layout; and confirms it."""
_FEWEST_SURE = 3
_NEIGHBOURS, _AGREEING, _SCALE_RANGE = 9, 0.7, 1.25
"""A layout is fitted to so many sure pairs, must suit this share of them, and keeps the scale."""
_IN_PLACE = 0.8
"""A core is where the layout puts it if it is within this many radii."""
_BY_LAYOUT = "it was paired by its place in the array, since what it holds matches no better"


class _Pair(NamedTuple):
    fixed: int
    moving: int
    pose: Affine
    lead: float


@attrs.frozen(eq=False)
class _Cores:
    """Core n has the label n + 1."""

    canvas: Canvas
    labels: Array
    centres: Points
    radius: float

    @classmethod
    def of(cls, canvas: Canvas, labels: Array) -> "_Cores":
        y, x = np.nonzero(labels)
        areas = np.bincount(labels[y, x])[1:]
        centres = np.column_stack([np.bincount(labels[y, x], at)[1:] / areas for at in (x, y)])
        radius = float(np.sqrt(np.median(areas) / np.pi)) * canvas.grid.pixel
        return cls(canvas, labels, canvas.grid.to_world(centres), radius)

    def spectra(self) -> Array:
        """Return [frequency, core, ring] of the edges' directions relative to the spokes."""
        spokes = np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES)
        places = (self.centres @ (1, 1j))[:, None, None] + self.radius * _RINGS[:, None] * spokes
        x, y = self.canvas.grid.to_pixels(
            np.column_stack([places.real.ravel(), places.imag.ravel()])
        ).T
        real, imaginary = (
            ndimage.map_coordinates(part, (y, x), order=1)
            for part in orientations(self.canvas.image)
        )
        values = (
            (real + 1j * imaginary).reshape(places.shape)
            * spokes.conj() ** 2
            * np.sqrt(_RINGS)[:, None]
        )
        values -= values.mean(axis=2, keepdims=True)  # What any turn leaves alike, as a rim does.
        values /= np.linalg.norm(values, axis=(1, 2), keepdims=True) + 1e-9
        return np.asarray(fft.fft(values.astype(np.complex64)).transpose(2, 0, 1))

    def inside(self, number: int) -> Side:
        """Return a core without its rim."""
        grid = self.canvas.grid
        window = grid.window(self.centres[[number]], round(2 * self.radius / grid.pixel))
        whole = self.labels[window] == number + 1
        inner = numerics.erode(whole, _RIM)
        return self.canvas.side.within(inner if inner.any() else whole, grid.crop(window))


def split_microarray(state: State, rough: tuple[Canvas, Canvas], mirror: bool) -> State | None:
    """Return the state split into cores, or None unless both images are microarrays."""
    sides = []
    for canvas in rough:
        if (mask := canvas.side.tissue) and max(mask.grid.shape) > _FINE_MASK:
            canvas = Canvas.of(canvas.side, min(canvas.grid.pixel, 2 * mask.grid.pixel))
        if (labels := cores_in(canvas.tissue & canvas.solid)) is None:
            return None
        canvas = Canvas.of(canvas.side, _Cores.of(canvas, labels).radius / _CORE_RADIUS)
        if (labels := cores_in(canvas.tissue)) is None:
            return None
        sides.append(_Cores.of(canvas, labels))
    fixed, moving = sides
    checkers = [Checker(fixed.inside(n), moving.canvas.side) for n in range(len(fixed.centres))]
    checked = _by_content(fixed, moving, checkers, state, mirror)
    pairs = _with_layout(fixed, moving, checkers, checked, linear_part(state))
    return _split(state, fixed, moving, pairs) if pairs else state


def _by_content(
    fixed: _Cores, moving: _Cores, checkers: list[Checker], state: State, mirror: bool
) -> list[list[Pose]]:
    """Return each fixed core's likeliest poses, checked, and best first."""
    own, other = fixed.spectra(), moving.spectra()
    scale = moving.radius / fixed.radius
    flips = (1, -1) if mirror else (-1 if linear_part(state).mirrored else 1,)

    def likeliest(number: int) -> list[Pose]:
        # Mirroring reverses the spokes and the directions, which conjugates the spectrum.
        spectra = [own[:, number].conj() if flip == 1 else own[:, number] for flip in flips]
        scores = fft.ifft([np.einsum("fmr,fr->mf", other, each) for each in spectra]).real
        peaks = np.where(
            (scores >= np.roll(scores, 1, 2)) & (scores >= np.roll(scores, -1, 2)), scores, -1
        )
        poses, tissue = [], checkers[number].fixed.tissue_points
        for best in np.argpartition(-peaks, _CANDIDATES, axis=None)[:_CANDIDATES]:
            flip, partner, turn = np.unravel_index(best, peaks.shape)
            linear = scale * rotation(2 * np.pi * turn / _SPOKES) * (1, flips[flip])
            pose = Affine.about(linear, fixed.centres[number], moving.centres[partner])
            poses.append(Pose(tissue, True, pose, 0.0))
        return sorted(checkers[number].check(poses, _CHECK_SIZE), key=lambda pose: -pose.score)

    return numerics.parallel_map(likeliest, range(len(fixed.centres)))


def _with_layout(
    fixed: _Cores, moving: _Cores, checkers: list[Checker], checked: list[list[Pose]], pose: Affine
) -> list[_Pair]:
    partners = KDTree(moving.centres)

    def pair(number: int, chosen: Pose) -> _Pair:
        partner = partners.query(chosen.transform(fixed.centres[[number]]))[1][0]
        return _Pair(number, int(partner), chosen.transform, lead_over(chosen, checked[number]))

    own = [pair(number, poses[0]) for number, poses in enumerate(checked)]
    sure = [found for found in own if found.lead >= _SURE_LEAD]
    offers = []
    for number, found in enumerate(own):
        centre = fixed.centres[number]
        layout = _layout_near(centre, sure, fixed, moving) if len(sure) >= _FEWEST_SURE else pose
        if layout is None or found.lead >= _LEAD_OVER_LAYOUT:
            offers += [found] * (found.lead >= _SURE_LEAD)
            continue
        gap, partner = partners.query(layout([centre])[0])
        if gap < _IN_PLACE * moving.radius and partner == found.moving and found.lead >= _SURE_LEAD:
            offers.append(found)
        elif gap < _IN_PLACE * moving.radius:
            centred = Affine.about(layout.linear, centre, moving.centres[partner])
            starts = [attrs.evolve(checked[number][0], transform=t) for t in (layout, centred)]
            best = max(checkers[number].check(starts, _CHECK_SIZE), key=lambda pose: pose.score)
            offers.append(pair(number, best)._replace(moving=int(partner)))
    strongest = {offer.moving: offer for offer in sorted(offers, key=lambda offer: offer.lead)}
    return sorted(strongest.values(), key=lambda offer: offer.fixed)


def _layout_near(centre: Points, sure: list[_Pair], fixed: _Cores, moving: _Cores) -> Affine | None:
    """Return the affine that the nearest sure pairs agree on, if the cores kept their places."""
    own, other = fixed.centres[[p.fixed for p in sure]], moving.centres[[p.moving for p in sure]]
    near = np.argsort(np.hypot(*(own - centre).T))[:_NEIGHBOURS]
    own, other = own[near], other[near]
    layout = numerics.fit_robustly(
        numerics.fit_affine, own, other, np.ones(len(own)), moving.radius / 2
    )
    agree = np.hypot(*(layout(own) - other).T) < _IN_PLACE * moving.radius
    plausible = 1 / _SCALE_RANGE < layout.scale * fixed.radius / moving.radius < _SCALE_RANGE
    return layout if plausible and agree.mean() > _AGREEING else None


def _split(state: State, fixed: _Cores, moving: _Cores, pairs: list[_Pair]) -> State:
    def side(cores: _Cores) -> Side:
        return attrs.evolve(
            cores.canvas.side, tissue=numerics.Scan.of(cores.labels > 0, cores.canvas.grid)
        )

    def started(piece: State, pair: _Pair) -> State:
        piece = piece.reporting(PoseLead(pair.pose, pair.lead)).noting(mirrored=pair.pose.mirrored)
        return piece.reporting(Doubt(_BY_LAYOUT)) if pair.lead < _CONFIRMING_LEAD else piece

    source, target = (
        numerics.Territories(c.canvas.grid, c.canvas.nearest(c.labels - 1)[0])
        for c in (fixed, moving)
    )
    routes = tuple(numerics.Route((pair.fixed,), (pair.moving,), pair.pose) for pair in pairs)
    state = attrs.evolve(state, fixed=side(fixed), moving=side(moving))
    state = state.split(numerics.Piecewise(source, target, routes))
    return state.joined(list(map(started, state.pieces, pairs)))
