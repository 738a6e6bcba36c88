"""Matches two outlines, by Fourier descriptors and iterated closest points."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from histowarp import numerics
from histowarp.plugin import IDENTITY, Affine, Points, State, Transform, TransformModel
from histowarp_plugins._geometry import same_units
from histowarp_plugins.solvers.edges._outlines import outline

_STARTS_EACH_WAY = 3
_DENSER = 4


def align_outlines(
    state: State, model: TransformModel, harmonics: int, mirror: bool, points: int, rounds: int
) -> Transform:
    """Run closest points from each likely start, and keep the one whose outlines meet best."""
    fixed = outline(state.fixed, "fixed", points)
    moving = outline(state.moving, "moving", points)

    def converged(start: Affine) -> tuple[float, Transform]:
        brought = start.inverse()(moving)
        fit: Transform = IDENTITY
        for _ in range(rounds):
            source, target = _closest(fixed, brought, fit)
            fit = model.checked_fit(source, target, np.ones(len(source)), state.fixed.grid)
        source, target = _closest(fixed, brought, fit)
        return float(np.hypot(*(fit(source) - target).T).mean()), fit.then(start)

    likely = starts(fixed, moving, harmonics, mirror, same_units(state))
    return min(map(converged, likely), key=lambda pair: pair[0])[1]


def bend_outlines(state: State, model: TransformModel, points: int, rounds: int) -> Transform:
    fixed = outline(state.fixed, "fixed", points)
    brought = state.transform.inverse()(outline(state.moving, "moving", _DENSER * points))
    fit: Transform = IDENTITY
    nearest = KDTree(brought)
    fit_in_frame = partial(model.checked_fit, domain=state.fixed.grid)
    for _ in range(rounds):
        fit = fit_in_frame(fixed, brought[nearest.query(fit(fixed))[1]], np.ones(len(fixed)))
    return fit


def starts(
    fixed: Points, moving: Points, harmonics: int, mirror: bool, rigid: bool
) -> Iterator[Affine]:
    """Yield the poses under which the descriptors agree best.

    The first harmonic alone leaves the starting point open by half a turn, and wholly for a round
    outline, so every starting point is scored on all the harmonics at once.
    """
    count = len(fixed)
    orders = np.abs(np.fft.fftfreq(count, 1 / count))
    kept = (orders > 0) & (orders <= harmonics)
    wanted = np.fft.fft(moving @ (1, 1j)) * kept
    for flip in (IDENTITY, Affine(np.diag([-1, 1, 1])))[: 1 + mirror]:
        own = flip(fixed)[:: -1 if flip.mirrored else 1]
        correlation = np.abs(np.fft.ifft(wanted * np.fft.fft(own @ (1, 1j)).conj()))
        peaks = np.flatnonzero(
            (correlation >= np.roll(correlation, 1)) & (correlation >= np.roll(correlation, -1))
        )
        for shift in peaks[np.argsort(-correlation[peaks])][:_STARTS_EACH_WAY]:
            turn = numerics.fit_similarity(
                own, np.roll(moving, -shift, 0), scale=1.0 if rigid else None
            )
            yield flip.then(turn)


def _closest(fixed: Points, moving: Points, fit: Transform) -> tuple[Points, Points]:
    """Pair the points both ways, so that neither outline can shrink into a corner of the other."""
    moved = fit(fixed)
    there, back = KDTree(moving).query(moved)[1], KDTree(moved).query(moving)[1]
    return np.vstack([fixed, fixed[back]]), np.vstack([moving[there], moving])
