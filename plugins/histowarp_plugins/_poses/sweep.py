"""Template matching over all rotations: correlates a turned template with a scene by FFT."""

from functools import cache

import attrs
import numpy as np
from scipy import fft

from histowarp import numerics
from histowarp.numerics import vector_at
from histowarp.plugin import (
    Affine,
    Array,
    Colours,
    Grid,
    Image,
    Matcher,
    Points,
    Side,
    rotation,
)

_ALIKE_IN_SIZE = 0.3
"""Scenes down to this share of the largest one's area are padded to its size."""
_EMPTY_SCENE_ENERGY = 0.2
"""This share of the template's energy is added to the scene's, so that glass matches nothing."""
_BATCH = 16
"""Turns tried at a time, so that their spectra stay in the processor's cache."""


@attrs.frozen(eq=False)
class Pose:
    """A map from the template's world to the scene's, and how well the two then match."""

    transform: Affine
    score: float = 0.0


class Template:
    """A side's tissue, `radius` pixels about a `centre`, described at every turn and mirroring.

    `turned` is [turn, descriptor, row, column], and `linears` holds each turn's 2 x 2 matrix.
    """

    def __init__(
        self, matcher: Matcher, side: Side, centre: Points, reach: float, radius: int
    ) -> None:
        self.matcher, self.centre, self.radius = matcher, centre, radius
        self.pixel = reach / (radius - 1)
        self.linears = _turns(2 * radius)
        self.turned = _described(
            matcher, side, self.grid_at(centre, self.pixel, side), self.linears
        )
        self.energy = float(np.square(self.turned[0]).sum()) + 1e-6
        offsets = np.arange(-radius, radius + 1)
        self.disc = (np.hypot(offsets, offsets[:, None]) <= radius).astype(np.float32)

    def grid_at(self, centre: Points, pixel: float, side: Side) -> Grid:
        """Return a grid of the template's shape about a point of a side's world."""
        shape = (2 * self.radius + 1,) * 2
        return Grid(shape, (pixel, pixel), centre - self.radius * pixel, side.grid.unit)

    def sweep(self, scene: Side, grids: list[Grid], count: int) -> list[Pose]:
        """Return the best `count` poses with their centres on each grid of the scene."""
        poses: list[Pose] = []
        while grids:
            # Scenes of about one size share the template's spectra.
            largest = max(grids, key=lambda grid: grid.size)
            group = [grid for grid in grids if grid.size > _ALIKE_IN_SIZE * largest.size]
            grids = [grid for grid in grids if grid not in group]
            poses += self._sweep_group(scene, group, largest, count)
        return poses

    def pose(self, turn: int, pixel: float, centre: Points, score: float) -> Pose:
        """Return the pose that lays one turn on a scene's point, at the scene's pixel size."""
        linear = self.linears[turn] * pixel / self.pixel
        return Pose(Affine.about(linear, self.centre, centre), float(score))

    def peaks(self, scores: Array) -> Array:
        """From [..., turn] scores, return the flat indices that beat both neighbouring angles."""
        rings = scores.reshape(-1, 2 * self.radius)
        peaks = np.flatnonzero((rings >= np.roll(rings, 1, 1)) & (rings >= np.roll(rings, -1, 1)))
        return peaks[np.argsort(-scores.ravel()[peaks], kind="stable")]

    def _sweep_group(self, scene: Side, grids: list[Grid], largest: Grid, count: int) -> list[Pose]:
        shape = [
            fft.next_fast_len(max(side + self.radius, 2 * self.radius + 1), real=True)
            for side in largest.shape
        ]
        disc = fft.rfft2(self.disc, shape).conj()

        def prepared(grid: Grid) -> tuple[Array, Array]:
            """Return the scene's spectra, and the factors that normalise its correlations."""
            field = self.matcher.describe(scene.image(grid))
            local = fft.irfft2(fft.rfft2((field**2).sum(axis=0), shape) * disc, shape)
            energies = self.energy * (np.maximum(local, 0) + _EMPTY_SCENE_ENERGY * self.energy)
            return fft.rfft2(field, shape), 1 / np.sqrt(energies)

        scores, places = self._best_places([prepared(grid) for grid in grids], shape)
        poses = []
        for grid, its_scores, its_places in zip(grids, scores, places, strict=True):
            for turn in self.peaks(its_scores)[:count]:
                # Index i puts the template's corner on scene pixel i, so its centre is `radius` on.
                y, x = (np.add(divmod(its_places[turn], shape[1]), self.radius)) % shape
                centre = grid.to_world([[x, y]])[0]
                poses.append(self.pose(turn, grid.pixel, centre, its_scores[turn]))
        return poses

    def _best_places(
        self, scenes: list[tuple[Array, Array]], shape: list[int]
    ) -> tuple[Array, Array]:
        """Return the highest correlation and its flat index, each as [scene, turn]."""
        scores = np.empty((len(scenes), len(self.linears)), np.float32)
        places = np.empty(scores.shape, np.int64)

        def search(first: int) -> None:
            batch = slice(first, first + _BATCH)
            along_rows = fft.rfft(self.turned[batch], shape[1])
            spectra = fft.fft(along_rows, shape[0], axis=-2, overwrite_x=True)
            products = np.empty(spectra[:, 0].shape, np.complex64)
            for number, (spectrum, weights) in enumerate(scenes):
                _multiply(spectra, spectrum, products)
                surfaces = fft.irfft2(products, shape, overwrite_x=True)
                _highest(surfaces, weights, scores[number, batch], places[number, batch])

        numerics.parallel_map(search, range(0, len(self.linears), _BATCH))
        return scores, places


@cache
def _turns(count: int) -> Array:
    turns = [rotation(angle) for angle in np.linspace(0, 2 * np.pi, count, endpoint=False)]
    return np.array(turns + [turn * (-1, 1) for turn in turns])


def _described(matcher: Matcher, side: Side, grid: Grid, linears: Array) -> Array:
    """Stack the turned images in one tall one, so that any matcher describes them in one call."""
    # Turning a finer image blurs every angle alike.
    finer = side.image(grid.reduced(0.5))
    shown = numerics.dilate(side.tissue_on(finer.grid), 4) & finer.valid
    planes = np.dstack([numerics.gaussian(finer.pixels, 0.8), shown]).astype(np.float32)
    pixels = np.empty((len(linears), *grid.shape), np.float32)
    valid = np.empty(pixels.shape, bool)
    _turn(planes, linears, pixels, valid)
    tall = attrs.evolve(grid, shape=(len(linears) * grid.shape[0], grid.shape[1]))

    def colours(_: Image) -> Colours:
        turns = (Affine.about(linear.T, grid.centre, grid.centre) for linear in linears)
        each = [side.image(grid, turn).colours() for turn in turns]
        return attrs.evolve(each[0], pixels=np.vstack([one.pixels for one in each]))

    stacked = attrs.evolve(
        finer,
        pixels=pixels.reshape(tall.shape),
        valid=valid.reshape(tall.shape),
        grid=tall,
        colours=colours,
    )
    return matcher.describe(stacked).reshape(-1, *pixels.shape).swapaxes(0, 1)


@numerics.kernel
def _turn(planes: Array, linears: Array, pixels: Array, valid: Array) -> None:
    """`planes` hold a tone and a validity for each pixel, at twice the result's resolution."""
    side = pixels.shape[1]
    radius = side // 2
    for k in range(len(linears)):
        a, b, c, d = linears[k, 0, 0], linears[k, 0, 1], linears[k, 1, 0], linears[k, 1, 1]
        for y in range(side):
            for x in range(side):
                dx, dy = x - radius, y - radius
                if dx * dx + dy * dy > radius * radius:
                    pixels[k, y, x], valid[k, y, x] = 0, False
                    continue
                found = vector_at(
                    planes, 2 * (a * dx + c * dy) + side - 0.5, 2 * (b * dx + d * dy) + side - 0.5
                )
                pixels[k, y, x], valid[k, y, x] = found.real, found.imag > 0.5


@numerics.kernel
def _multiply(spectra: Array, scene: Array, products: Array) -> None:
    for k in range(len(spectra)):
        result = products[k].ravel()
        result[:] = 0
        for plane in range(len(scene)):
            own, other = spectra[k, plane].ravel(), scene[plane].ravel()
            for i in range(len(result)):
                result[i] += own[i].conjugate() * other[i]


@numerics.kernel
def _highest(surfaces: Array, weights: Array, scores: Array, places: Array) -> None:
    factors = weights.ravel()
    for k in range(len(surfaces)):
        surface = surfaces[k].ravel()
        best = np.float32(-np.inf)
        place = 0
        for i in range(len(surface)):
            value = surface[i] * factors[i]
            if value > best:
                best, place = value, i
        scores[k], places[k] = best, place
