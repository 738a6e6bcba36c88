"""Puts torn sections together, on the model of a neighbour.

One pose cannot place a section that is in pieces. Its link to a whole neighbour has a transform for
each piece, so the neighbour's pose places them all. This spreads breadth first: a section that has
been reassembled is the model for the next.
"""

from collections import deque
from collections.abc import Mapping
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.numerics.piecewise import around_pieces
from histowarp.runs.record import Run
from histowarp.runs.storage import read_run
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine, Transform
from histowarp.volumes.aligning import StackPoses
from histowarp.volumes.links import MeasuredLink

_TERRITORY_SIDE = 768
"""The pieces' borders are drawn on so many pixels along the volume."""
_FIELD_SIDE = 128
"""And their bends are sampled on so many nodes."""


@attrs.frozen(eq=False)
class Reassembly:
    """The run of a link to a neighbour, which `is_fixed` there, and the volume's map to it."""

    folder: Path
    to_neighbour: Transform
    is_fixed: bool


def plan_reassemblies(poses: StackPoses, frame: Grid) -> dict[int, Reassembly]:
    """Return a reassembly for each section whose used links are all in pieces.

    If that is every section, as with needle cores, the first one sets the arrangement.
    """
    linked = sorted(row for row, links in poses.used_links.items() if links)
    whole = [row for row in linked if not all(link.in_pieces for link in poses.used_links[row])]
    placed: dict[int, Transform] = {
        row: poses.to_volume[row].inverse() for row in whole or linked[:1]
    }
    found, waiting = {}, deque(placed)
    while waiting:
        row = waiting.popleft()
        for link in sorted(poses.used_links[row], key=lambda link: link.steps):
            if (other := link.other(row)) not in placed and link.folder:
                nearest = _nearest_placed(other, poses, placed)
                source = nearest.other(other)
                assert nearest.folder
                found[other] = Reassembly(nearest.folder, placed[source], source < other)
                placed[other] = _poses_only(
                    reassembled(found[other], read_run(nearest.folder), frame)
                )
                waiting.append(other)
    return found


def _nearest_placed(row: int, poses: StackPoses, placed: Mapping[int, Transform]) -> MeasuredLink:
    links = (link for link in poses.used_links[row] if link.other(row) in placed and link.folder)
    return min(links, key=lambda link: (link.verdict.severity, link.steps))


def reassembled(reassembly: Reassembly, run: Run, frame: Grid) -> "numerics.Piecewise":
    """Return the map from the volume to the section, with a route for each of the run's pieces."""
    found = around_pieces(run.transform if reassembly.is_fixed else run.transform.inverse())
    assert found is not None
    pieces, grid = found[1], frame.fitted(_TERRITORY_SIDE)
    points = grid.points()
    labels = pieces.source(reassembly.to_neighbour(points))
    branches = list(numerics.branches(reassembly.to_neighbour, points))
    for label in pieces.source.windows.keys() - set(np.unique(labels).tolist()):
        labels[label] = label  # A piece that lies outside the volume keeps a pixel in its corner.

    def route(own: "numerics.Route") -> "numerics.Route":
        inside = np.isin(labels, own.source)
        smooth = max(branches, key=lambda branch: inside[branch.rows].sum()).transform.then(
            own.transform
        )
        nodes = frame.around(points[inside], frame.fitted(_FIELD_SIDE).pixel, frame.pixel)
        linear = numerics.nearest_affine(smooth, nodes)
        bend = numerics.Field.sample(smooth.then(linear.inverse()), nodes)
        return attrs.evolve(own, transform=bend.then(linear))

    source = numerics.Territories(grid, labels.reshape(grid.shape))
    return numerics.Piecewise(source, pieces.target, tuple(map(route, pieces.routes)))


def _poses_only(pieces: "numerics.Piecewise") -> "numerics.Piecewise":
    """Keep only each piece's pose, so that no distortion is handed down the stack."""

    def posed(route: "numerics.Route") -> "numerics.Route":
        linear, centre = route.transform.parts[-1], pieces.source.mask(route.source)[1].centre
        assert isinstance(linear, Affine)
        left, _, right = np.linalg.svd(linear.linear)
        return attrs.evolve(
            route, transform=Affine.about(left @ right, centre, linear([centre])[0])
        )

    return attrs.evolve(pieces, routes=tuple(map(posed, pieces.routes)), guessing=True)
