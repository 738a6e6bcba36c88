"""Known misalignments of a phantom, so that every sort of solver has one that it can correct."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.interfaces.state import State
from histowarp.testing.phantoms import phantom
from histowarp.values.landmarks import Landmarks
from histowarp.values.transform import IDENTITY, Affine

_SHIFT, _FINE_SHIFT, _JITTER = 4, 0.5, 6
"""In working pixels."""


@cache
def aligned(**cut: Any) -> tuple[State, Landmarks]:
    """A phantom of equal polarity, with masks, under the best affine through its landmarks."""
    state, landmarks = phantom(1, blockface_pixel=300, section_pixel=250, **cut).state()
    fixed, moving = (
        attrs.evolve(
            side,
            tissue=numerics.Scan.of(
                np.abs(image.pixels - side.appearance.background_tone) > 0.07, image.grid
            ),
        )
        for side in (state.fixed, state.moving)
        for image in [side.image(side.grid)]
    )
    moving = attrs.evolve(moving, appearance=moving.appearance.inverted())
    transform = numerics.fit_affine(landmarks.fixed, landmarks.moving)
    return attrs.evolve(state, fixed=fixed, moving=moving, transform=transform), landmarks


def tasks() -> Iterator[tuple[State, Landmarks]]:
    """A shift; the same with guides; a shift that only finer levels see; a tear; random bends."""
    state, landmarks = aligned()
    shifted = _shifted(state, _SHIFT)
    yield shifted, landmarks

    points = state.fixed.tissue_points[::200]
    fixed = attrs.evolve(state.fixed, guides=points)
    moving = attrs.evolve(state.moving, guides=state.transform(points))
    yield attrs.evolve(shifted, fixed=fixed, moving=moving), landmarks

    coarse = state.grid.reduced(3)
    copy = attrs.evolve(state.fixed, frame="moving")
    twins = attrs.evolve(state, moving=copy, transform=IDENTITY, grid=coarse)
    yield _shifted(twins, _FINE_SHIFT), Landmarks(points, points, ("",) * len(points))

    yield aligned(apart=9000.0)

    nodes = state.grid.reduced(4)
    noise = np.random.default_rng(0).uniform(-_JITTER, _JITTER, (*nodes.shape, 2))
    yield state.refined(numerics.Field.from_vectors(nodes, noise * state.grid.pixel)), landmarks


def halved() -> tuple[State, Landmarks]:
    """The aligned phantom as two pieces, its left and its right, which lie as the whole does."""
    state, landmarks = aligned()
    middle = state.fixed.grid.centre[0]
    halves = (
        numerics.Territories(grid, (back(grid.points())[:, 0] > middle).reshape(grid.shape) * 1)
        for grid, back in (
            (state.fixed.grid, IDENTITY),
            (state.moving.grid, state.transform.inverse()),
        )
    )
    routes = tuple(numerics.Route((half,), (half,), state.transform) for half in (0, 1))
    return state.split(numerics.Piecewise(next(halves), next(halves), routes)), landmarks


def error(state: State, landmarks: Landmarks) -> float:
    """Return the mean distance between the landmarks, in working pixels."""
    misses = landmarks.misses(numerics.best_guess(state.transform), "moving")
    return float(np.hypot(*misses.T).mean() / state.grid.pixel)


def _shifted(state: State, pixels: float) -> State:
    return state.refined(Affine.about(np.eye(2), (0, 0), (pixels * state.grid.pixel, 0)))
