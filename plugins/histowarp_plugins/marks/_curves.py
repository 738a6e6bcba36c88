"""The curves that drawing programs store, as runs of short straight edges."""

import math
from collections.abc import Sequence

import numpy as np

from histowarp.plugin import Points

_STEPS = 24
"""Edges for a quarter of a circle, which then lacks 0.07% of its area, or for one arc."""
_SPLINE_VERTICES = 20_000
"""A spline of many nodes has short arcs, which need fewer edges each."""
_SHORTEST_ARC = 1e-3


def ellipse(box: Points) -> Points:
    """Return the outline of the upright ellipse between two corners."""
    angles = np.linspace(0, 2 * np.pi, 4 * _STEPS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(box.mean(axis=0) + circle * np.ptp(box, axis=0) / 2)


def rounded_box(box: Points, diameter: float) -> Points:
    """Return a rectangle with round corners. Where a side is too short, they are elliptical."""
    half = np.ptp(box, axis=0) / 2
    radii, corners = np.minimum(diameter / 2, half), []
    for quarter, signs in enumerate([(1, 1), (-1, 1), (-1, -1), (1, -1)]):
        angles = np.linspace(quarter, quarter + 1, _STEPS + 1) * np.pi / 2
        arc = radii * np.column_stack([np.cos(angles), np.sin(angles)])
        corners.append(box.mean(axis=0) + (half - radii) * signs + arc)
    return np.vstack(corners)


def centripetal_spline(nodes: Points, *, closed: bool) -> Points:
    """Return the cubic spline whose parameter grows by the root of each edge's length.

    This is ImageJ's Fit Spline. An open one is straight at its ends.
    """
    from scipy.interpolate import CubicSpline

    nodes = np.vstack([nodes, nodes[:1]]) if closed else nodes
    arcs = np.maximum(np.sqrt(np.hypot(*np.diff(nodes, axis=0).T)), _SHORTEST_ARC)
    knots = np.concatenate([[0], np.cumsum(arcs)])
    steps = int(np.clip(_SPLINE_VERTICES // len(arcs), 2, _STEPS))
    at = np.interp(np.arange(len(arcs) * steps + 1) / steps, np.arange(len(knots)), knots)
    curve = CubicSpline(knots, nodes, bc_type="periodic" if closed else "natural")(at)
    return np.asarray(curve[:-1] if closed else curve)


def bezier(controls: Sequence[Sequence[float]]) -> Points:
    """Return a Bézier curve of any degree, without its first point."""
    degree, t = len(controls) - 1, np.linspace(0, 1, _STEPS + 1)[1:]
    weights = [math.comb(degree, k) * t**k * (1 - t) ** (degree - k) for k in range(degree + 1)]
    return np.asarray(np.transpose(weights) @ np.array(controls))
