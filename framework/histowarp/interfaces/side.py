"""One of a pair's two images, as stages see it."""

from functools import cached_property, partial

import attrs
import numpy as np

from histowarp import numerics
from histowarp.values.arrays import Array, Points, for_kernel, frozen
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.image import Colours, Image
from histowarp.values.transform import IDENTITY, Transform

_OVERVIEW, _MARGIN = 256, 2
"""Clutter is found on so many pixels along the image, and spares so many around the specimen."""
_STANDS_OUT = 0.5
"""Clutter differs from the ground by this share of what the specimen does. Faint tissue, which a
map may miss, differs by less."""
_LEAST_CLUTTER, _LEAST_ADJOINING = 0.01, 0.1
"""A smaller share of the specimen's area is a speck or, if it adjoins the specimen, a strand."""


@attrs.frozen(eq=False)
class Appearance:
    """A one-channel view of an image, with the values that working images show as 0 and as 1."""

    grey: "numerics.Scan"
    black: float
    white: float
    background: float

    @classmethod
    def of(cls, grey: "numerics.Scan") -> "Appearance":
        """Stretch between the darkest and the brightest value."""
        pixels = grey.on(grey.grid.fitted(256), fill=np.nan)
        known = pixels[np.isfinite(pixels)]
        if known.size == 0 or np.ptp(known) <= 1e-6 * np.abs(known).max():
            raise InputError("it is blank: no pixel differs from the others")
        return cls(grey, float(known.min()), float(known.max()), float(grey.background()[0]))

    @property
    def background_tone(self) -> float:
        """The background's value in working images."""
        return float(min(max((self.background - self.black) / (self.white - self.black), 0), 1))

    def inverted(self) -> "Appearance":
        """Return the same view with black and white swapped."""
        return attrs.evolve(self, black=self.white, white=self.black)


@attrs.frozen(eq=False)
class Side:
    """One of the two images, in its own world, with all that is known about it.

    `scan` has every channel, unless the user chose one. `mask` and `exclude` are the user's, as
    shares from 0 to 1. `tissue` is the one map of the specimen, which all stages and outputs read:
    the `mask`, or else a segmenter's. `clutter` is what lies beside it and is hidden, as `exclude`
    is. `candidates` are this side with each map that a segmenter offered. `guides` are (n, 2) world
    points, paired by row with the other side's. In the state of one piece, all outside its
    `territory` is not valid, and `whole` is the side that it is part of.
    """

    scan: "numerics.Scan"
    appearance: Appearance
    mask: "numerics.Scan | None" = None
    exclude: "numerics.Scan | None" = None
    tissue: "numerics.Scan | None" = None
    guides: Points | None = None
    frame: Frame | None = None
    clutter: "numerics.Scan | None" = None
    territory: "numerics.Scan | None" = None
    candidates: tuple["Side", ...] = attrs.field(default=(), repr=False)
    whole: "Side | None" = attrs.field(default=None, repr=False)

    @property
    def grid(self) -> Grid:
        """The full-resolution pixels of the user's file, in this side's world. The grid that
        solvers work on is `State.grid`.
        """
        return self.scan.grid

    def image(self, grid: Grid, transform: Transform = IDENTITY) -> Image:
        """Return the working image on a grid; `transform` maps that grid's world to this side's."""
        from histowarp.numerics.filters import stretch

        look = self.appearance
        pixels = for_kernel(look.grey.on(grid, transform, fill=np.nan)[..., 0], np.float32)
        valid = np.isfinite(pixels)
        if self.mask is not None:
            # The margin keeps the tissue's own outline, which is its best feature.
            valid &= numerics.dilate(self.mask.covers(grid, transform), 2 + max(grid.shape) // 64)
        for ignored in filter(None, (self.exclude, self.clutter)):
            valid &= ignored.on(grid, transform)[..., 0] == 0
        if self.territory is not None:
            valid &= self.territory.covers(grid, transform)
        stretch(pixels, valid, look.black, look.white, look.background_tone)
        return Image(
            pixels,
            valid,
            grid,
            background=look.background_tone,
            rgb=self.scan.source.info.rgb,
            frame=self.frame,
            colours=partial(self._colours, transform),
        )

    def _colours(self, transform: Transform, image: Image) -> Colours:
        background = self.scan.background()
        pixels = self.scan.on(image.grid, transform, fill=background).astype(np.float32)
        np.copyto(pixels, background, where=~(image.valid[..., None] & np.isfinite(pixels)))
        return Colours(pixels, background.astype(np.float32), self.scan.source.info)

    def tissue_on(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        """Return (rows, columns) booleans for where the tissue is, as `image` would show it.

        Without a mask, that is the whole image.
        """
        return (
            self.tissue.covers(grid, transform) if self.tissue else self.frame_on(grid, transform)
        )

    def frame_on(self, grid: Grid, transform: Transform = IDENTITY) -> Array:
        """Return (rows, columns) booleans for where the image reaches."""
        frame = numerics.Scan.of(np.ones((1, 1), bool), self.grid.with_shape((1, 1)))
        return frame.covers(grid, transform)

    @cached_property
    def tissue_points(self) -> Points:
        """Evenly spread world points (n, 2) on the tissue."""
        grid = (self.tissue or self.scan).grid.fitted(128)
        points = grid.points()
        inside = self.tissue_on(grid).ravel()
        return frozen(points[inside] if inside.any() else points)

    @cached_property
    def tissue_area(self) -> float:
        """In world units squared."""
        if self.tissue is None:
            return self.grid.size * self.grid.pixel**2
        grid = self.tissue.grid.fitted(256)
        return float(self.tissue.on(grid).sum()) * grid.pixel**2

    def with_specimen(self, inside: Array, grid: Grid) -> "Side":
        """Return this side with (rows, columns) booleans on a grid as its map of the specimen.

        The ground around the specimen becomes the background. Whatever else stands out from that
        ground, such as a label or a cassette, becomes `clutter`.
        """
        bare = attrs.evolve(self, clutter=None, candidates=())
        tissue = numerics.Scan.of(inside, grid)
        side = attrs.evolve(bare, tissue=tissue)
        overview = self.grid.fitted(_OVERVIEW)
        image, own = bare.image(overview), tissue.on(overview)[..., 0] > 0
        near = numerics.dilate(own, _MARGIN)
        around = numerics.dilate(near, 2 * _MARGIN) & ~near & image.valid
        if not (around.any() and own.any()):
            return side
        ground = float(np.median(image.pixels[around]))
        gaps = np.abs(image.pixels - ground)
        things = numerics.dilate(gaps > _STANDS_OUT * np.percentile(gaps[own][::5], 75), 1) & ~near
        labels, areas = numerics.label(things)
        shares = areas / np.count_nonzero(own)
        large = shares > _LEAST_CLUTTER
        adjoining = labels[numerics.dilate(near, 1)]
        large[adjoining] = shares[adjoining] > _LEAST_ADJOINING
        if self.mask is not None or not large.any():
            return side
        look = self.appearance
        return attrs.evolve(
            side,
            appearance=attrs.evolve(
                look, background=look.black + ground * (look.white - look.black)
            ),
            clutter=numerics.Scan.of(large[labels], overview),
        )

    def within(self, inside: Array, grid: Grid) -> "Side":
        """Return the part of this side where (rows, columns) booleans on a grid are true."""
        tissue = inside & self.tissue_on(grid)
        return attrs.evolve(
            self,
            whole=self.whole or self,
            candidates=(),
            territory=numerics.Scan.of(inside, grid),
            tissue=numerics.Scan.of(tissue if tissue.any() else inside, grid),
        )
