"""A blockface photograph and its section, with the exact map between them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from histowarp import numerics
from histowarp.composition.execution import first_state
from histowarp.interfaces.side import Appearance, Side
from histowarp.interfaces.state import State
from histowarp.testing.anatomy import BLOCK_EXTENT, FIDUCIALS, Block
from histowarp.testing.cutting import Cut
from histowarp.testing.surroundings import PHOTOGRAPH_BOX, in_cassette, on_slide, slide_box
from histowarp.values.arrays import Array, Points, as_points
from histowarp.values.grid import Grid, Window
from histowarp.values.landmarks import Landmarks
from histowarp.values.length import format_pixel_size
from histowarp.values.transform import IDENTITY, Affine

_SLIDE_SIDE = 82_000.0
_OBLIQUE = np.cos(np.radians(15))
_LANDMARKS = 40


@attrs.frozen(kw_only=True, slots=False, eq=False)
class Phantom:
    """Images are RGB uint8, and made on first use. Points are in their own image's pixels.

    `z` and the pixel sizes are in µm. `camera` maps places in the photograph to the block's.
    An `uncropped` pair shows the block in a cassette on a table, and the section on a whole slide
    with its label and coverslip.
    """

    block: Block
    cut: Cut
    z: float = 0.0
    blockface_pixel: float = 186.0
    section_pixel: float = 120.0
    camera: Affine = IDENTITY
    uncropped: bool = False

    @property
    def blockface_grid(self) -> Grid:
        """The oblique view makes a pixel wider than it is high."""
        spacing = self.blockface_pixel / _OBLIQUE, self.blockface_pixel
        return _over(PHOTOGRAPH_BOX, spacing) if self.uncropped else _centred(BLOCK_EXTENT, spacing)

    @property
    def section_grid(self) -> Grid:
        """The section's pixels, in µm from the coverslip's centre."""
        side, spacing = self._slide_side, (self.section_pixel, self.section_pixel)
        return _over(slide_box(side), spacing) if self.uncropped else _centred((side,) * 2, spacing)

    @property
    def _slide_side(self) -> float:
        return _SLIDE_SIDE + 2 * self.cut.apart

    @cached_property
    def blockface(self) -> Array:
        """The photograph, as (rows, columns, 3)."""

        def colours(points: Points) -> Array:
            places, pixel = self.camera(points), self.blockface_pixel
            face = self.block.photograph(places, self.z, pixel)
            return in_cassette(face, places, pixel, self.block.seed) if self.uncropped else face

        return self._image(self.blockface_grid, colours, noise=2.5)

    @cached_property
    def section(self) -> Array:
        """The stained section, as (rows, columns, 3)."""

        def colours(points: Points) -> Array:
            places, layers = self.cut.to_block(points)
            clear = self.block.stain(places, self.z, self.section_pixel).clip(1, None) / 244
            stained = np.asarray(244 * clear ** layers[:, None].astype(np.float32))
            if not self.uncropped:
                return stained
            return on_slide(stained, points, self.section_pixel, self.cut.seed, self._slide_side)

        return self._image(self.section_grid, colours, noise=0.8)

    def to_block(self, section_pixels: Points) -> Points:
        """Return where on the block's face these points came from, in µm."""
        return self.cut.to_block(self.section_grid.to_world(section_pixels))[0]

    def to_blockface(self, section_pixels: Points) -> Points:
        """The truth that `Result.to_fixed` should find."""
        return self.blockface_grid.to_pixels(self.camera.inverse()(self.to_block(section_pixels)))

    @cached_property
    def moving_landmarks(self) -> Points:
        """The four fiducials, then points all over the tissue."""
        random = np.random.default_rng([self.cut.seed, 2])
        points = random.uniform(
            -30_000 - self.cut.apart, 30_000 + self.cut.apart, (100 * _LANDMARKS, 2)
        )
        places, layers = self.cut.to_block(points)
        inner = points[(self.block.specimen(places, self.z) > 1000) & (layers == 1)][:_LANDMARKS]
        return self.section_grid.to_pixels(np.vstack([self._fiducials(), inner]))

    @property
    def fixed_landmarks(self) -> Points:
        """The true partners of `moving_landmarks`."""
        return self.to_blockface(self.moving_landmarks)

    @property
    def groups(self) -> tuple[str, ...]:
        """Each landmark's group: "fiducial" or "tissue"."""
        others = len(self.moving_landmarks) - len(FIDUCIALS)
        return ("fiducial",) * len(FIDUCIALS) + ("tissue",) * others

    @property
    def pixel_sizes(self) -> dict[str, Any]:
        """Options for `register`."""
        return {
            "fixed_pixel_size": format_pixel_size(self.blockface_grid.spacing),
            "moving_pixel_size": format_pixel_size(self.section_grid.spacing),
        }

    def error(self, to_fixed: Callable[[Points], Points]) -> float:
        """Return the median miss at the landmarks, in blockface pixels, of `result.to_fixed`."""
        misses = to_fixed(self.moving_landmarks) - self.fixed_landmarks
        return float(np.median(np.hypot(*misses.T)))

    def tumour_outlines(self) -> list[Points]:
        """Return the tumour's outlines in the section's pixels."""
        from skimage.measure import find_contours

        grid = self.section_grid.fitted(512)
        depth = self.block.tumour(self.cut.to_block(grid.points())[0], self.z).reshape(grid.shape)
        to_pixels = grid.to_world.then(self.section_grid.to_pixels)
        return [to_pixels(line[:, ::-1]) for line in find_contours(depth, 0) if len(line) > 8]

    def state(self) -> tuple[State, Landmarks]:
        """Return what a pipeline's first stage would be given, and the landmarks in its worlds."""
        scans = (
            numerics.Scan.of(self.blockface, self.blockface_grid),
            numerics.Scan.of(self.section, self.section_grid),
        )
        fixed, moving = (Side(scan, Appearance.of(scan.mixed([1 / 3] * 3))) for scan in scans)
        landmarks = Landmarks(
            fixed.grid.to_world(self.fixed_landmarks),
            moving.grid.to_world(self.moving_landmarks),
            self.groups,
        )
        return first_state(fixed, moving), landmarks

    def _fiducials(self) -> Points:
        from scipy.optimize import root

        def miss(point: Array, rod: Array) -> Array:
            return np.asarray(self.cut.to_block(as_points([point]))[0][0] - rod)

        points = self.section_grid.fitted(128).points()
        places, layers = self.cut.to_block(points)
        points, places = points[layers > 0], places[layers > 0]
        nearest = [points[np.hypot(*(places - rod).T).argmin()] for rod in FIDUCIALS]
        return as_points([root(miss, *pair).x for pair in zip(nearest, FIDUCIALS, strict=True)])

    def _image(self, grid: Grid, colours: Callable[[Points], Array], noise: float) -> Array:
        pixels = np.empty((*grid.shape, 3), np.uint8)

        def paint(window: Window) -> None:
            part = grid.crop(window)
            random = np.random.default_rng([self.cut.seed, 3, window[0].start, window[1].start])
            values = colours(part.points()) + noise * random.standard_normal((part.size, 1), "f4")
            pixels[window] = values.clip(0, 255).reshape(*part.shape, 3)

        numerics.parallel_map(paint, grid.tiles(256))
        return pixels


def phantom(
    seed: int = 0,
    *,
    blockface_pixel: float = 186.0,
    section_pixel: float = 120.0,
    uncropped: bool = False,
    **cut: Any,
) -> Phantom:
    """Return a specimen's pair. The options of `Cut` that are not given follow from the seed.

    `uncropped` adds a cassette and a table, and a slide's label and edges.
    """
    random = np.random.default_rng([seed, 4])
    pose: dict[str, Any] = {"angle": random.uniform(-180, 180), "mirrored": random.random() < 0.5}
    return Phantom(
        block=Block(seed),
        cut=Cut(seed=seed, **pose | cut),
        blockface_pixel=blockface_pixel,
        section_pixel=section_pixel,
        uncropped=uncropped,
    )


def _centred(extent: tuple[float, float], spacing: tuple[float, float]) -> Grid:
    counts = np.rint(np.divide(extent, spacing))
    return Grid(counts[::-1], spacing, (1 - counts) / 2 * spacing, "um")


def _over(box: Points, spacing: tuple[float, float]) -> Grid:
    width, height = box[1] - box[0]
    grid = _centred((width, height), spacing)
    return Grid(grid.shape, spacing, grid.origin + box.mean(axis=0), "um")
