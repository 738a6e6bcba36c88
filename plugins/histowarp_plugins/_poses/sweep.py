"""Correlates a template, at every angle and mirroring, with a scene by FFT."""

from functools import cache

import attrs
import numpy as np
from scipy import fft

from histowarp import numerics
from histowarp.plugin import Affine, Array, Grid, Points, Side, box_of, rotation
from histowarp_plugins._gradients import orientations

_REACH_PERCENTILE = 99
"""The template holds this much of the tissue, so that a stray speck does not shrink it."""
_ALIKE_IN_SIZE = 0.3
"""Scenes down to this share of the largest one's area are padded to its size."""
_EMPTY_SCENE_ENERGY = 0.2
"""This share of the template's energy is added to the scene's, so that glass matches nothing."""
_BATCH = 16
"""Turns tried at a time, so that their spectra stay in the processor's cache."""


@attrs.frozen(eq=False)
class Guess:
    """A map from the template's world to the scene's, and its normalised correlation."""

    transform: Affine
    score: float


class Template:
    """One image's tissue, `radius` pixels about its centre, turned in every way."""

    def __init__(self, side: Side, points: Points, radius: int, mirror: bool) -> None:
        self.radius = radius
        self.centre = box_of(points).mean(axis=0)
        reach = (
            np.percentile(np.hypot(*(points - self.centre).T), _REACH_PERCENTILE) + side.grid.pixel
        )
        self.pixel = float(reach / (radius - 1))
        origin = self.centre - radius * self.pixel
        grid = Grid((2 * radius + 1,) * 2, (self.pixel,) * 2, origin, side.grid.unit)
        inside = np.zeros(grid.shape, bool)
        x, y = np.clip(np.rint(grid.to_pixels(points)), 0, 2 * radius).astype(int).T
        inside[y, x] = True
        self._field = orientations(side.image(grid)) * numerics.dilate(inside, 2)
        self._energy = float((self._field**2).sum()) + 1e-6
        self.linears = _turns(2 * radius, mirror)
        offsets = np.arange(-radius, radius + 1)
        self._disc = (np.hypot(offsets, offsets[:, None]) <= radius).astype(np.float32)

    def sweep(
        self, scene: Side, box: Points, scales: list[float], per_scale: int, longest: int
    ) -> list[Guess]:
        """Look for the template's centre within `box`, at each ratio of scene to template units."""
        grids = [
            scene.grid.around(box, self.pixel * scale, 2 * self.pixel * scale) for scale in scales
        ]
        grids = [grid for grid in grids if max(grid.shape) <= longest]
        guesses: list[Guess] = []
        while grids:
            # Scenes of about one size share the template's spectra.
            largest = max(grids, key=lambda grid: grid.size)
            group = [grid for grid in grids if grid.size > _ALIKE_IN_SIZE * largest.size]
            grids = [grid for grid in grids if grid not in group]
            guesses += self._sweep_group(scene, group, largest, per_scale)
        return guesses

    def _sweep_group(
        self, scene: Side, grids: list[Grid], largest: Grid, count: int
    ) -> list[Guess]:
        shape = [
            fft.next_fast_len(max(side + self.radius, 2 * self.radius + 1), real=True)
            for side in largest.shape
        ]
        disc = fft.rfft2(self._disc, shape).conj()

        def prepared(grid: Grid) -> tuple[Array, Array]:
            """Return the scene's spectra, and the factors that normalise its correlations."""
            field = orientations(scene.image(grid))
            local = fft.irfft2(fft.rfft2((field**2).sum(axis=0), shape) * disc, shape)
            weights = 1 / np.sqrt(
                self._energy * (np.maximum(local, 0) + _EMPTY_SCENE_ENERGY * self._energy)
            )
            return fft.rfft2(field, shape), weights

        scores, places = self._best_places([prepared(grid) for grid in grids], shape)
        guesses = []
        for grid, its_scores, its_places in zip(grids, scores, places, strict=True):
            for turn in self._peaks(its_scores)[:count]:
                # Index i puts the template's corner on scene pixel i, so its centre is `radius` on.
                y, x = (np.add(divmod(its_places[turn], shape[1]), self.radius)) % shape
                linear = self.linears[turn] * grid.pixel / self.pixel
                pose = Affine.about(linear, self.centre, grid.to_world([[x, y]])[0])
                guesses.append(Guess(pose, float(its_scores[turn])))
        return guesses

    def _best_places(
        self, scenes: list[tuple[Array, Array]], shape: list[int]
    ) -> tuple[Array, Array]:
        """Return the highest correlation and its flat index, each as [scene, turn]."""
        scores = np.empty((len(scenes), len(self.linears)), np.float32)
        places = np.empty(scores.shape, np.int64)

        def search(first: int) -> None:
            batch = slice(first, first + _BATCH)
            turned = np.zeros((len(self.linears[batch]), *self._field.shape), np.float32)
            _turn(self._field, self.linears[batch], turned)
            spectra = fft.fft(fft.rfft(turned, shape[1]), shape[0], axis=-2, overwrite_x=True)
            products = np.empty(spectra[:, 0].shape, np.complex64)
            for number, (spectrum, weights) in enumerate(scenes):
                _multiply(spectra, spectrum, products)
                surfaces = fft.irfft2(products, shape, overwrite_x=True)
                _highest(surfaces, weights, scores[number, batch], places[number, batch])

        numerics.parallel_map(search, range(0, len(self.linears), _BATCH))
        return scores, places

    def _peaks(self, scores: Array) -> Array:
        """Return the turns that beat both neighbouring angles, best first."""
        rings = scores.reshape(-1, 2 * self.radius)
        peaks = np.flatnonzero((rings >= np.roll(rings, 1, 1)) & (rings >= np.roll(rings, -1, 1)))
        return peaks[np.argsort(-scores[peaks], kind="stable")]


@cache
def _turns(count: int, mirror: bool) -> Array:
    turns = [rotation(angle) for angle in np.linspace(0, 2 * np.pi, count, endpoint=False)]
    return np.array(turns + [turn * (-1, 1) for turn in turns] * mirror)


@numerics.kernel
def _turn(field: Array, linears: Array, turned: Array) -> None:
    """Move a field of doubled angles by each rotation or reflection, and turn its values too."""
    side = field.shape[1]
    radius = side // 2
    for k in range(len(linears)):
        a, b, c, d = linears[k, 0, 0], linears[k, 0, 1], linears[k, 1, 0], linears[k, 1, 1]
        cosine, sine, handed = a * a - c * c, 2 * a * c, a * d - b * c
        for y in range(side):
            for x in range(side):
                from_x = a * (x - radius) + c * (y - radius) + radius
                from_y = b * (x - radius) + d * (y - radius) + radius
                if not (0 <= from_x < side - 1 and 0 <= from_y < side - 1):
                    continue
                left, top = int(from_x), int(from_y)
                real = imaginary = 0.0
                for i in range(2):
                    for j in range(2):
                        share = (1 - abs(from_y - top - i)) * (1 - abs(from_x - left - j))
                        real += share * field[0, top + i, left + j]
                        imaginary += share * handed * field[1, top + i, left + j]
                turned[k, 0, y, x] = cosine * real - sine * imaginary
                turned[k, 1, y, x] = sine * real + cosine * imaginary


@numerics.kernel
def _multiply(spectra: Array, scene: Array, products: Array) -> None:
    real, imaginary = scene[0].ravel(), scene[1].ravel()
    for k in range(len(spectra)):
        first, second, result = spectra[k, 0].ravel(), spectra[k, 1].ravel(), products[k].ravel()
        for i in range(len(result)):
            result[i] = first[i].conjugate() * real[i] + second[i].conjugate() * imaginary[i]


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
