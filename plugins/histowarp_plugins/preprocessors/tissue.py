"""Finds the tissue, and leaves out glass edges, dust and slow changes of lighting."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image, Preprocessor, Side, State, component, option

# These were chosen on the data of docs/performance.md. Lengths are in pixels at `_USUAL_SIZE`.
_USUAL_SIZE, _LARGEST_SIZE = 224, 2048
_CROWDED, _CORE_RADIUS = 20, 20
"""A microarray of so many cores is masked again, with cores of this radius."""
_TEXTURE_SIGMA = 1.5
"""Texture is what smoothing by this much removes."""
_TEXTURE_AS_TONE = 2.0
"""Texture makes up for a tone like the background's, as in fat, at this rate."""
_TONE_AS_TEXTURE = 0.03
"""A tone unlike the background's makes up for a lack of texture at this rate."""
_NO_GLASS = 0.3
"""If the weaker class has this share of the stronger one's signal, both are tissue."""
_BRIDGED = 2
"""Gaps up to twice this wide are closed."""
_LEAST_PIXELS = 16
_LEAST_SHARE = 0.015
"""A piece below this share of the largest one's area is dust."""
_MARGIN, _IN_MARGIN = 0.1, 0.9
"""A glass edge has the second share of its area within the first share of the frame's sides."""
_GLASS_EDGE_WEIGHT = 1e-3
"""A glass edge's area counts this much, so it is kept only where there is nothing else."""


@component("tissue-mask")
class TissueMask(Preprocessor):
    """Estimates where the tissue is, unless the user gave a mask. It never hides any pixel."""

    size: int = option(
        _USUAL_SIZE, "Pixels along the image's longer side.", minimum=32, maximum=_LARGEST_SIZE
    )

    def apply(self, state: State) -> State:
        fixed, moving = numerics.parallel_map(self._found, (state.fixed, state.moving))
        return attrs.evolve(state, fixed=fixed, moving=moving)

    def _found(self, side: Side) -> Side:
        if side.mask is not None:
            return side
        image = side.image(side.grid.fitted(self.size))
        mask = _mask(side, image, max(round(max(image.grid.shape) / _USUAL_SIZE), 1))
        if mask.sum() < _LEAST_PIXELS:
            return side
        if (finer := _finer_for_cores(side, image, mask)) > 1:
            image = side.image(side.grid.fitted(min(round(finer * self.size), _LARGEST_SIZE)))
            mask = _mask(side, image, 1)
        return attrs.evolve(side, tissue=numerics.Scan.of(mask, image.grid))


def _finer_for_cores(side: Side, image: Image, mask: Array) -> float:
    """Return how much finer a crowded microarray's mask must be, for its cores to stay apart."""
    from histowarp_plugins._bodies import cores_in

    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    grid = image.grid.crop(np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    if (zoom := max(mask.shape) // max(grid.shape)) > 1:  # It lies in a corner of a whole slide.
        found = numerics.Scan.of(mask, image.grid)
        image = side.image(grid.reduced(1 / zoom))
        mask = found.covers(image.grid)
    ink = np.abs(image.pixels - side.appearance.background_tone)
    labels = cores_in(mask & (ink > np.median(ink[mask][::3]) / 2))
    if labels is None or labels.max() < _CROWDED:
        return 1.0
    return float(zoom * _CORE_RADIUS / np.sqrt(np.count_nonzero(labels) / labels.max() / np.pi))


def _mask(side: Side, image: Image, scale: int) -> Array:
    pixels = image.pixels
    texture = numerics.gaussian(
        np.abs(pixels - numerics.gaussian(pixels, _TEXTURE_SIGMA * scale)), scale
    )
    difference = np.abs(numerics.gaussian(pixels, scale) - side.appearance.background_tone)
    # Tissue both differs from the background and has texture; lighting and labels lack one.
    signal = np.sqrt(
        (difference + _TEXTURE_AS_TONE * texture) * (texture + _TONE_AS_TEXTURE * difference)
    )
    return _main_pieces((signal > _threshold(signal[image.valid])) & image.valid, scale)


def _threshold(signal: Array) -> float:
    """Otsu's threshold on a root scale, so that faint tissue sides with strong tissue."""
    counts, edges = np.histogram(np.sqrt(signal), 64)
    below, moment = np.cumsum(counts), np.cumsum(counts * edges[:-1])
    spread = (moment[-1] * below - moment * below[-1]) ** 2 / (below * (below[-1] - below) + 1)
    otsu = float(edges[np.argmax(spread) + 1] ** 2)
    low, high = signal[signal <= otsu], signal[signal > otsu]
    if len(high) and np.median(low) > _NO_GLASS * np.median(high):
        return _NO_GLASS / 2 * float(np.median(high))
    return otsu


def _main_pieces(mask: Array, scale: int) -> Array:
    from scipy import ndimage

    solid = numerics.dilate(numerics.erode(mask, scale), scale)
    joined = numerics.erode(numerics.dilate(solid, _BRIDGED * scale), _BRIDGED * scale)
    labels, count = ndimage.label(joined)
    if count == 0:
        return joined
    areas = np.bincount(labels.ravel())[1:].astype(float)
    for index, (rows, columns) in enumerate(ndimage.find_objects(labels)):
        if _is_glass_edge(labels[rows, columns] == index + 1, (rows, columns), mask.shape):
            areas[index] *= _GLASS_EDGE_WEIGHT
    kept = np.concatenate([[False], areas >= _LEAST_SHARE * areas.max()])[labels]
    # Fill the holes, which are the background's pieces that do not reach the frame.
    outside, _ = ndimage.label(np.pad(~kept, 1, constant_values=True))
    return np.asarray(outside[1:-1, 1:-1] != outside[0, 0])


def _is_glass_edge(piece: Array, window: tuple[slice, slice], shape: tuple[int, ...]) -> bool:
    """Say whether a piece keeps to the frame's margin, as slide edges and labels do.

    A microarray's outer cores do too, but they are neither long nor cut by the frame.
    """
    rows, columns = np.nonzero(piece)
    y, x = (rows + window[0].start + 0.5) / shape[0], (columns + window[1].start + 0.5) / shape[1]
    inwards = 0.5 - np.maximum(np.abs(x - 0.5), np.abs(y - 0.5))
    long_or_cut = max(np.ptp(x), np.ptp(y)) > 2 * _MARGIN or inwards.min() < 2 / min(shape)
    return bool(long_or_cut and (inwards < _MARGIN).mean() > _IN_MARGIN)
