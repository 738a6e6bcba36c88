"""Adds detail at finer scales than one working image can hold.

On each level a dense solver finds the residual flow in overlapping tiles, which are blended with
linear weights. What is left after the coarser level is small, so a tile holds its own partner.
"""

import math

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import (
    Array,
    DenseSolver,
    Depth,
    Grid,
    InputError,
    Length,
    Solver,
    State,
    Window,
    component,
    option,
    parse_length,
)
from histowarp_plugins._geometry import coarser_pixel, in_fixed_units

_STEP = 4
"""Pixels between the nodes of a level's field."""
_MARGIN = 48
"""Pixels by which a tile reaches into each neighbour."""
_MAX_PIXELS = 2**31


@component("refine")
class Refine(Solver):
    """Halves the pixel size again and again, and solves for what is left, tile by tile.

    It never goes finer than the coarser image, and stops at a level whose detail is not shared.
    """

    solver: DenseSolver = option("two-way", "The solver for each tile.")
    pixel_size: Length | None = option(None, "The finest pixel size; it replaces `levels`.")
    levels: int = option(2, "How often the working pixel size is halved.", minimum=0, maximum=12)
    tile: int = option(768, "Side of a tile, in pixels.", minimum=128, maximum=2048)

    def apply(self, state: State) -> State:
        from histowarp_plugins._probes import share_detail

        coarsest, finest = state.grid.pixel, state.grid.pixel / 2**self.levels
        if self.pixel_size is not None:
            finest = in_fixed_units(state, parse_length(self.pixel_size))
        finest = min(max(finest, coarser_pixel(state)), coarsest)
        if (pixels := state.grid.size * (coarsest / finest) ** 2) > _MAX_PIXELS:
            raise InputError(
                f"refining over {pixels / 1e9:.1f} gigapixels is past the limit of "
                f"{_MAX_PIXELS / 1e9:.1f}: choose a coarser pixel size"
            )
        count = max(math.ceil(math.log2(coarsest / finest) - 0.1), 1)
        for spacing in np.geomspace(coarsest, finest, count + 1)[1:]:
            if not share_detail(state, spacing):
                break
            residual = self._residual(state, state.grid.with_spacing((spacing, spacing)))
            state = state.refined(residual).reporting(Depth(spacing, "that is where `refine` ends"))
        return state

    def _residual(self, state: State, grid: Grid) -> "numerics.Field":
        nodes = grid.every(_STEP)
        margin = _MARGIN // _STEP
        vectors = np.zeros((*nodes.shape, 2), np.float32)
        windows = [
            _widened(window, margin, nodes.shape)
            for window in nodes.tiles(self.tile // _STEP)
            if state.fixed.tissue_on(nodes.crop(window)).any()
        ]

        def solve(window: Window) -> Array:
            part = nodes.crop(window)
            tile = attrs.evolve(grid, shape=np.multiply(part.shape, _STEP), origin=part.origin)
            points = part.points()
            moved = self.solver.flow(*state.images(tile)).field(tile)(points)
            rows, columns = (_ramp(*pair, margin) for pair in zip(window, nodes.shape, strict=True))
            return np.asarray(
                (moved - points).reshape(*part.shape, 2) * np.outer(rows, columns)[..., None]
            )

        batch = 4 * numerics.thread_count()
        for some in (windows[i : i + batch] for i in range(0, len(windows), batch)):
            for window, found in zip(some, numerics.parallel_map(solve, some), strict=True):
                vectors[window] += found / nodes.pixel
        return numerics.Field.from_vectors(
            nodes, numerics.unfold(vectors, 0.3) * np.float32(nodes.pixel)
        )


def _widened(window: Window, margin: int, shape: tuple[int, int]) -> Window:
    rows, columns = (
        slice(max(side.start - margin, 0), min(side.stop + margin, length))
        for side, length in zip(window, shape, strict=True)
    )
    return rows, columns


def _ramp(side: slice, length: int, margin: int) -> Array:
    """Weights that sum to one over neighbouring tiles, and ignore each tile's outermost pixels."""
    inwards = np.arange(side.stop - side.start) + 0.5
    rising = np.clip(inwards / margin - 0.5, 0, 1)
    return np.asarray(
        (rising if side.start else 1)
        * (rising[::-1] if side.stop < length else np.ones(len(rising)))
    )
