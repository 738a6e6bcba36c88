"""Turns what the judge sees of each place into a radius that holds its true partner."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Depth, Grid, Relaxed
from histowarp_plugins._agreement import Agreement
from histowarp_plugins._geometry import coarser_pixel
from histowarp_plugins.judges._inspection import Inspection

_USUAL_SIZE, _CLOSE_UP_SIZE = 512, 320
"""Errors scale with the tissue's width over the first, or else the coarser image's pixel."""
_USUALLY_REMOVED, _FAR_SHIFT, _LEAST_SHARE = 0.3, 4.0, 0.7
_LOST, _LOST_RADIUS = (0.25, 0.05), 0.15
"""As the share of patches in place falls so far, the radius nears this share of the width."""
_NODE_STEP = 4
_WEIGHTS = {
    "constant": 1.943,
    "pinned": -2.42,
    "around": -0.77,
    "shift": 0.048,
    "bend": 0.47,
    "removed": 0.529,
    "unmatched": 4.344,
}
"""The logarithm of the radius, in pixels, is the sum of these times the `signs`.

They are a quantile regression at 90% on the ANHIR landmarks: see tests/benchmarks/calibration.py.
"""


def uncertainty(inspection: Inspection) -> "numerics.Scan":
    nodes, pixel, found = signs(inspection)
    radii = pixel * np.exp(sum(weight * found[name] for name, weight in _WEIGHTS.items()))
    matched = inspection.matched.on(nodes, fill=1)[..., 0]
    lost = (
        np.interp(matched, _LOST[::-1], (1, 0)) ** 2
        * _LOST_RADIUS
        * np.sqrt(nodes.size)
        * nodes.pixel
    )
    radii = np.maximum(radii, lost)
    own = numerics.Scan.of(np.asarray(radii, np.float32), nodes)
    depth = inspection.state.finding(Depth)
    if depth is None or depth.uncertainty is None:
        return own
    finer = depth.uncertainty
    coarse = own.on(finer.grid, fill=np.max(radii))
    return numerics.Scan.of(np.minimum(coarse, finer.on(finer.grid))[..., 0], finer.grid)


def signs(inspection: Inspection) -> tuple[Grid, float, dict[str, Array]]:
    """Return a grid, the pixel size that errors scale with, and maps that tell of large ones."""
    state, fine = inspection.state, inspection.fine
    frame = fine.patches.grid
    width = np.sqrt(frame.size) * frame.pixel
    pixel = max(coarser_pixel(state), width / _USUAL_SIZE)
    spacing = max(pixel, width / _CLOSE_UP_SIZE)
    grid = frame.with_spacing((spacing, spacing))
    nodes = grid.reduced(_NODE_STEP)
    agreement = Agreement.of(*state.images(grid), _NODE_STEP)

    def on_nodes(values: Array, grid: Grid, fill: float) -> Array:
        return numerics.Scan.of(values.astype(np.float32), grid).on(nodes, fill=fill)[..., 0]

    relaxed = state.finding(Relaxed)
    removed = (
        relaxed.removed.on(nodes)[..., 0] / pixel
        if relaxed
        else np.full(nodes.shape, _USUALLY_REMOVED)
    )
    shifts = np.minimum(np.hypot(*fine.patches.shifts.T), _FAR_SHIFT)
    bends = np.abs(np.log(np.maximum(inspection.area_ratios, 0.05)))
    return (
        nodes,
        pixel,
        {
            "constant": np.ones(nodes.shape),
            "pinned": agreement.smoothed(0.7).in_weakest_direction,
            "around": agreement.smoothed(2.5).correlation,
            "shift": on_nodes(fine.spread(shifts, 0.8, _FAR_SHIFT), fine.cells, _FAR_SHIFT),
            "bend": numerics.gaussian(on_nodes(bends, frame, 0), 3.0),
            "removed": np.log(numerics.gaussian(removed, 1.0) + _USUALLY_REMOVED),
            "unmatched": np.full(nodes.shape, 1 - max(inspection.coarse.share, _LEAST_SHARE)),
        },
    )
