"""Finds the tissue, and leaves out glass edges, dust and slow changes of lighting."""

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Preprocessor, Side, State, component, option


@component("tissue-mask")
class TissueMask(Preprocessor):
    """Estimates where the tissue is, unless the user gave a mask. It never hides any pixel."""

    size: int = option(224, "Pixels along the image's longer side.", minimum=32, maximum=2048)

    def apply(self, state: State) -> State:
        fixed, moving = numerics.parallel_map(self._found, (state.fixed, state.moving))
        return attrs.evolve(state, fixed=fixed, moving=moving)

    def _found(self, side: Side) -> Side:
        if side.mask is not None:
            return side
        image = side.image(side.grid.fitted(self.size))
        pixels = image.pixels
        scale = max(round(max(image.grid.shape) / 224), 1)
        texture = numerics.gaussian(np.abs(pixels - numerics.gaussian(pixels, 1.5 * scale)), scale)
        difference = np.abs(numerics.gaussian(pixels, scale) - side.appearance.background_tone)
        # Tissue both differs from the background and has texture; lighting and labels lack one.
        signal = np.sqrt((difference + 2 * texture) * (texture + 0.03 * difference))
        mask = _main_pieces((signal > _threshold(signal[image.valid])) & image.valid, scale)
        if mask.sum() < 16:
            return side
        return attrs.evolve(side, tissue=numerics.Scan.of(mask, image.grid))


def _threshold(signal: Array) -> float:
    """Otsu's threshold on a root scale, so that faint tissue sides with strong tissue."""
    counts, edges = np.histogram(np.sqrt(signal), 64)
    below, moment = np.cumsum(counts), np.cumsum(counts * edges[:-1])
    spread = (moment[-1] * below - moment * below[-1]) ** 2 / (below * (below[-1] - below) + 1)
    return float(edges[np.argmax(spread) + 1] ** 2)


def _main_pieces(mask: Array, scale: int) -> Array:
    from scipy import ndimage

    solid = numerics.dilate(numerics.erode(mask, scale), scale)
    joined = numerics.erode(numerics.dilate(solid, 2 * scale), 2 * scale)
    labels, count = ndimage.label(joined)
    if count == 0:
        return joined
    areas = np.bincount(labels.ravel())[1:].astype(float)
    for index, (rows, columns) in enumerate(ndimage.find_objects(labels)):
        if _is_glass_edge(labels[rows, columns] == index + 1, (rows, columns), mask.shape):
            areas[index] *= 1e-3
    kept = np.concatenate([[False], areas >= 0.05 * areas.max()])[labels]
    # Fill the holes, which are the background's pieces that do not reach the frame.
    outside, _ = ndimage.label(np.pad(~kept, 1, constant_values=True))
    return np.asarray(outside[1:-1, 1:-1] != outside[0, 0])


def _is_glass_edge(piece: Array, window: tuple[slice, slice], shape: tuple[int, ...]) -> bool:
    """Say whether a piece keeps to the frame's margin, as slide edges and labels do."""
    rows, columns = np.nonzero(piece)
    y, x = (rows + window[0].start + 0.5) / shape[0], (columns + window[1].start + 0.5) / shape[1]
    return bool((np.maximum(np.abs(x - 0.5), np.abs(y - 0.5)) > 0.4).mean() > 0.9)
