"""The plain grounds of an image, and how far each pixel stands out from one."""

from collections.abc import Iterator
from functools import cached_property

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Image
from histowarp_plugins._masks import quantile, rim, sample
from histowarp_plugins._tones import tones

# Tones run from 0 to 1 over the image's range.
_SMOOTH = 0.012
"""A ground's tone changes by less than this from one pixel to the next."""
_LEAST_GROUND = 0.005
"""A ground within another covers at least this share of the image."""
_QUIET = 0.25
"""A noisy ground has less than this share of the texture that the roughest places have."""
_LEAST_PLAIN = 0.1
"""A region is a ground, and not more tissue, if this share of it is plain."""
_BRIGHT = 0.6
"""A ground of a higher tone is bright, as glass is."""
_INNER_GROUNDS = 5
_SAMPLES = 48
"""A ground's colour is fitted at about this many pixels squared."""


@attrs.frozen(eq=False, slots=False)
class Overview:
    """`tones` are [channel, row, column]: grey, then any chroma."""

    image: Image

    @cached_property
    def tones(self) -> Array:
        return tones(self.image)

    @cached_property
    def texture(self) -> Array:
        """The local mean of the detail that a slight blur removes."""
        grey = self.image.pixels
        return numerics.gaussian(np.abs(grey - numerics.gaussian(grey, 1.5)), 1.0)

    @cached_property
    def inner_texture(self) -> Array:
        """Texture without the band that a sharp edge leaves, which would close a tear."""
        return -numerics.local_maximum(-self.texture, 2)


@attrs.frozen(eq=False)
class Ground:
    """`region` is all that it may hold, and `offsets` are each pixel's tones less its own."""

    region: Array
    offsets: Array


def is_plain(view: Overview, region: Array) -> bool:
    """Say whether a fair share of a region is wide and smooth, as no tissue is."""
    # Noise is a texture too, so smooth is also whatever has far less of it than tissue has.
    most = max(_SMOOTH / 2, _QUIET * quantile(view.texture, 0.9))
    tones = sample(view.image.pixels[region])
    if len(tones) and np.mean(np.abs(tones - quantile(tones, 0.5)) < _SMOOTH) > 0.5:
        return True  # The lanes between an array's cores are narrow, but of one tone.
    plain = numerics.erode(view.texture < most, 3)
    return bool(np.count_nonzero(plain & region) > _LEAST_PLAIN * np.count_nonzero(region))


def grounds(view: Overview) -> Iterator[Ground]:
    """Yield the image's background, then the largest smooth zones that it does not reach."""
    image = view.image
    gap = np.abs(image.pixels - image.background)
    seeds = image.valid & (gap <= max(2 * _SMOOTH, quantile(gap, 0.02)))
    offsets = _less_surface(view.tones, seeds, image.valid)
    as_background = np.abs(offsets[0]) < 4 * _SMOOTH
    yield Ground(image.valid, _without_glare(offsets, image.background))

    grey, smooth = view.tones[0], (view.texture < _SMOOTH / 2) & image.valid
    down, across = grey[2:, 1:-1] - grey[:-2, 1:-1], grey[1:-1, 2:] - grey[1:-1, :-2]
    smooth[1:-1, 1:-1] &= down * down + across * across < (2 * _SMOOTH) ** 2
    zones, areas = numerics.label(smooth)
    areas, outer = areas[1:], zones[rim(zones.shape) & as_background]
    areas[outer[outer > 0] - 1] = 0
    if areas.max(initial=0) <= _LEAST_GROUND * zones.size:
        return
    levels = np.bincount(zones.ravel(), image.pixels.ravel())[1:] / np.maximum(areas, 1)
    holders = np.zeros(len(areas) + 1, int)
    things, _ = numerics.label(~as_background)
    holders[zones] = things
    holders = holders[1:]
    for _ in range(_INNER_GROUNDS):
        if areas[index := areas.argmax()] > _LEAST_GROUND * zones.size:
            # Tissue may cut a ground in parts, which then share a tone and a container.
            kin = (np.abs(levels - levels[index]) < 2 * _SMOOTH) & (holders == holders[index])
            kin &= areas > areas[index] / 20
            zone = np.append(False, kin).take(zones)
            areas[kin] = 0
            region = _convex_hull(zone) & image.valid
            if np.count_nonzero(zone) < np.count_nonzero(region) / 5:
                # A narrow ground, as a scanner's tiles leave, lines its holder. Lumens do not.
                region = ndimage.binary_fill_holes(things == holders[index]) & image.valid
                lined = numerics.dilate(zone, 6)[region & ~numerics.erode(region, 1)]
                if holders[index] == 0 or 2 * lined.sum() <= lined.size:
                    continue
            offsets = _less_surface(view.tones, zone, region)
            yield Ground(region, _without_glare(offsets, image.pixels[zone].mean()))


def _without_glare(offsets: Array, ground: float) -> Array:
    """Tissue takes light from a bright ground, so what is brighter still is glare."""
    if ground > _BRIGHT:
        np.minimum(offsets[0], 0, out=offsets[0])
    return offsets


def _less_surface(values: Array, seeds: Array, region: Array) -> Array:
    """Subtract a quadratic surface, which follows uneven light, fitted robustly from the seeds."""
    _, rows, columns = values.shape
    step = max(int(np.sqrt(np.count_nonzero(region)) / _SAMPLES), 1)
    y, x = (step * at for at in np.nonzero(region[::step, ::step]))
    if not (on_ground := seeds[y, x]).any():
        return values
    samples = values[:, y, x].T
    level = np.median(samples[on_ground], axis=0)
    down, across = (
        ((np.arange(length) - at.mean()) / (2 * at.std() + 1)).astype(np.float32)
        for length, at in ((rows, y), (columns, x))
    )
    u, v = across[x], down[y]
    terms = np.column_stack([np.ones(len(x)), u, v, u * v, u * u, v * v])
    weights, samples = np.zeros((6, len(level))), samples - level
    for _ in range(4):
        misses = np.abs(samples - terms @ weights).max(axis=1)
        on_ground = misses <= 3 * quantile(misses[on_ground], 0.5) + _SMOOTH / 2
        known = terms[on_ground]
        # The ridge keeps the surface level under tissue, where only corners show the ground.
        ridge = 1e-3 * len(known) * np.eye(6)
        weights = np.linalg.solve(known.T @ known + ridge, known.T @ samples[on_ground])
    weights[0] += level
    c, cu, cv, cuv, cuu, cvv = weights.astype(np.float32)[..., None, None]
    down = down[:, None]
    return np.asarray(
        values - (c + cv * down + cvv * down**2) - (cu + cuv * down + cuu * across) * across
    )


def _convex_hull(inside: Array) -> Array:
    from PIL import Image as Picture
    from PIL import ImageDraw
    from scipy.spatial import ConvexHull

    edge = np.argwhere(inside & numerics.dilate(~np.pad(inside, 1), 1)[1:-1, 1:-1])[:, ::-1]
    picture = Picture.new("1", inside.shape[::-1])
    corners = edge[ConvexHull(edge, qhull_options="QJ").vertices]
    ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), 1)
    return np.array(picture)
