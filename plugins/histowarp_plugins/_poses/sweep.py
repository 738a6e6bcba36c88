"""Template matching over all rotations: correlates a turned template with a scene by FFT.

Descriptors are computed at a fine scale and then pooled, as in a histogram of gradients. So fine
texture still counts, while the search runs on few pixels and forgives a slight bend.
"""

from functools import cache

import attrs
import numpy as np
from scipy import fft

from histowarp import numerics
from histowarp.plugin import Affine, Array, Colours, Grid, Image, Matcher, Points, Side, rotation

_POOL, _POOL_SIGMA = 3, 1.4
"""A template's pixel pools so many finer ones each way, over this sigma in the finer ones."""
_TURNS_A_PIXEL = 3.6
"""Turns for each pixel of a template's radius. The rim then moves 1.7 pixels between two."""
_ALIKE_IN_SIZE = 0.3
"""Scenes down to this share of the largest one's area are padded to its size."""
_EMPTY_SCENE_ENERGY = 0.2
"""This share of the template's energy is added to the scene's, so that glass matches nothing."""
_BATCH = 32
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
        self.linears = _turns(round(_TURNS_A_PIXEL * radius))
        fields = _eighth_turns(matcher, side, self.grid_at(centre, self.pixel, side))
        shape = len(self.linears), fields.shape[2], 2 * radius + 1, 2 * radius + 1
        self.turned = np.zeros(shape, np.float32)
        self.energy = _turn(fields, self.turned) + 1e-6
        offsets = np.arange(-radius, radius + 1)
        self.disc = (np.hypot(offsets, offsets[:, None]) <= radius).astype(np.float32)

    def grid_at(self, centre: Points, pixel: float, side: Side) -> Grid:
        """Return a grid of the template's shape about a point of a side's world."""
        shape = (2 * self.radius + 1,) * 2
        return Grid(shape, (pixel, pixel), centre - self.radius * pixel, side.grid.unit)

    def pooled(self, scene: Side, grid: Grid) -> Array:
        """Return a scene's descriptors on a grid, as the template's own are made."""
        fine = _smoothed(self.matcher.describe(scene.image(grid.reduced(1 / _POOL))))
        return fine[:, _POOL // 2 :: _POOL, _POOL // 2 :: _POOL]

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
        rings = scores.reshape(-1, len(self.linears) // 2)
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
            field = self.pooled(scene, grid)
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


def _smoothed(field: Array) -> Array:
    return np.array([numerics.gaussian(plane, _POOL_SIGMA) for plane in field])


def _eighth_turns(matcher: Matcher, side: Side, grid: Grid) -> Array:
    """Describe the tissue at every 45°, as [mirrored, turn, descriptor, row, column].

    A matcher need not say how its descriptors turn, so the turns between these are interpolated.
    """
    fine, images = grid.reduced(1 / _POOL), []
    for angle in (0, np.pi / 4):
        back = Affine.about(rotation(-angle), grid.centre, grid.centre)
        image = side.image(fine, back)
        shown = numerics.dilate(side.tissue_on(fine, back), 4) & image.valid
        images.append(attrs.evolve(image, valid=shown))

    def described(mirrored: bool, eighths: int) -> Array:
        # A mirrored eighth of a turn is the plain one mirrored, and then a quarter turn more.
        image, quarters = images[eighths % 2], eighths // 2 + (mirrored and eighths % 2)

        def turned(values: Array) -> Array:
            return np.rot90(values[:, ::-1] if mirrored else values, -quarters).copy()

        def colours(_: Image) -> Colours:
            return attrs.evolve(image.colours(), pixels=turned(image.colours().pixels))

        pixels, valid = turned(image.pixels), turned(image.valid)
        return _smoothed(
            matcher.describe(attrs.evolve(image, pixels=pixels, valid=valid, colours=colours))
        )

    return np.array([[described(mirrored, n) for n in range(8)] for mirrored in (False, True)])


@numerics.kernel
def _turn(fields: Array, turned: Array) -> float:
    """Fill each turn's disc from the two nearest `_eighth_turns`. Give all one energy, returned."""
    count, radius, middle = len(turned) // 2, turned.shape[2] // 2, fields.shape[3] // 2
    first_energy = 0.0
    for k in range(len(turned)):
        eighths = 8 * (k % count) / count
        for nearest in range(int(eighths), int(eighths) + 2):
            field, share = fields[k // count, nearest % 8], np.float32(1 - abs(nearest - eighths))
            angle = (nearest - eighths) * np.pi / 4
            cosine, sine = _POOL * np.cos(angle), _POOL * np.sin(angle)
            for dy in range(-radius, radius + 1):
                reach = int(np.sqrt(radius * radius - dy * dy))
                for dx in range(-reach, reach + 1):
                    x = np.uint64(middle + 0.5 + cosine * dx - sine * dy)
                    y = np.uint64(middle + 0.5 + sine * dx + cosine * dy)
                    at = np.uint64(dy + radius), np.uint64(dx + radius)
                    for plane in range(len(field)):
                        turned[k, plane, at[0], at[1]] += share * field[plane, y, x]
        values, energy = turned[k].ravel(), np.float32(0)
        for value in values:
            energy += value * value
        first_energy = first_energy if k else float(energy)
        gain = np.float32(np.sqrt(first_energy / (energy + 1e-9)))
        for i in range(len(values)):
            values[i] *= gain
    return first_energy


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
