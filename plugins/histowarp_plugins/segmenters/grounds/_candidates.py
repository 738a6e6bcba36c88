"""Sorts the bodies on each ground into candidates for the specimen."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Image
from histowarp_plugins._tones import alike, lengths
from histowarp_plugins.segmenters.grounds._grounds import Ground, Overview, grounds, is_plain

_TEXTURE_AS_TONE = 2.0
"""Texture makes up for a tone like the ground's, as in fat, at this rate."""
_FAINTEST = 0.03
"""Of the image's range of tones. Less than this never stands out."""
_PALE = 0.4
"""Pale tissue reaches this share of the threshold for clear tissue."""
_ABOVE_GROUND = 4.0
"""A body stands out this many times more than the ground's own noise does."""
_RULED = 0.6
"""The edges of a man-made body run along two axes: the mean of e^(4iθ) is at least this long."""
_EVEN = 0.012
"""A pixel is textured if its texture is over this share of how far it stands out."""
_EVEN_STROKE = 0.06
"""The quartiles of a pen stroke's contrast differ by less than this share."""
_MAN_MADE = 0.002
"""A man-made body's area counts this much when candidates are ranked."""
_LARGE, _DUST = 0.05, 0.003
"""Shares of the largest body's area. A body between them is tissue only if it has tissue's hue."""
_SLIVER = 6
"""In pixels of mean thickness."""
_NEGLIGIBLE = 0.003
"""A candidate with less than this share of the first one's weight is noise."""
_CROWDED = 100
"""So many thin things are a crowd, and not a few hairs."""
_CROWD = 0.2
"""Thin things that cover this share of their neighbourhood are one body."""
_INSPECTED = 12
"""Only the largest bodies are tested for being man-made."""
_PEELS = 3
_MOST_CANDIDATES = 4


def candidates(image: Image) -> list[Array]:
    if min(image.grid.shape) < 2 or not image.valid.any():
        return []
    view = Overview(image)
    found = [candidate for ground in grounds(view) for candidate in _on_ground(view, ground)]
    found.sort(key=lambda candidate: -candidate[0])
    masks = [
        _without_pores(mask)
        for weight, mask in found[:_MOST_CANDIDATES]
        if weight >= _NEGLIGIBLE * found[0][0]
    ]
    fills_frame = not (masks and is_plain(view, image.valid & ~masks[0]))
    return [image.valid] * fills_frame + masks


def _without_pores(mask: Array) -> Array:
    """Fill the small holes. Lumens and air spaces belong to the tissue around them."""
    holes, _ = ndimage.label(~np.pad(mask, 1))
    small = np.bincount(holes.ravel()) < _LARGE * np.count_nonzero(mask)
    small[holes[0, 0]] = False
    return np.asarray(mask | small[holes[1:-1, 1:-1]])


def _on_ground(view: Overview, ground: Ground) -> Iterator[tuple[float, Array]]:
    """Yield weights and masks. Where man-made bodies prevail, peel them off and look again."""
    contrast = lengths(ground.offsets)
    signal = contrast + _TEXTURE_AS_TONE * view.inner_texture
    region = ground.region
    outside = np.pad(~region[1:-1, 1:-1], 1, constant_values=True)
    for peel in range(_PEELS):
        if not (inside := _standing_out(signal, region)).any():
            break
        labels, _ = ndimage.label(inside)
        areas = np.bincount(labels[inside])
        # A sliver along the frame, a container or a peeled body is its edge or its shadow.
        beside = np.bincount(labels[numerics.dilate(outside, 1) & inside], minlength=len(areas))
        fringe = _SLIVER * beside > areas
        textured = _textured(view, signal, labels, areas)
        made = _man_made(view, contrast, labels, areas * ~fringe, textured)
        natural = areas * ~(made | fringe)
        if (blocks := made & textured).any():
            # A label or a squared-off piece of tissue, which only the match can tell apart.
            mask = blocks[labels]
            yield _MAN_MADE * float(np.square(signal[mask]).sum()), mask
        if natural.sum() > areas.sum() / 2 or (natural.any() and peel == _PEELS - 1):
            masses = np.bincount(labels[inside], signal[inside] ** 2) * ~fringe
            kept = _with_fragments(ground, labels, masses * ~made, masses)
            yield float(masses[kept].sum()), kept[labels]
            break
        outside = outside | numerics.dilate((made | fringe)[labels], 2)
        region = region & ~outside


def _standing_out(signal: Array, region: Array) -> Array:
    """Threshold by Otsu's method on a root scale, so that faint tissue sides with strong tissue."""
    from skimage.filters import threshold_otsu

    values = signal[::2, ::2][region[::2, ::2]]
    if len(values) < 2:
        return np.zeros_like(region)
    noise = max(_ABOVE_GROUND * np.percentile(values, 10), _FAINTEST)
    clear = max(threshold_otsu(np.sqrt(values), 64) ** 2, noise)
    # Hysteresis: pale tissue, such as fat, counts where it adjoins tissue that is clear.
    pale = numerics.erode(region & (signal > max(_PALE * clear, noise)), 2)
    labels, _ = ndimage.label(pale)
    pale = numerics.dilate(np.isin(labels, labels[pale & (signal > clear)]), 2)
    inside = pale | (region & (signal > clear))
    # An edge lies where the signal is half way up. Any lower would close tears and join neighbours.
    near = numerics.dilate(signal, 1)
    inside &= numerics.erode(inside, 2) | (signal > near / 2)
    solid = numerics.dilate(numerics.erode(inside, 1), 1)  # Without hairs and a coverslip's edge.
    # Nuclei and fibres are thin too, but they come in crowds, and the crowd is the tissue.
    thin = inside & ~numerics.dilate(numerics.erode(inside, 3), 5)
    if np.count_nonzero(thin) < np.count_nonzero(inside) / 4 or ndimage.label(thin)[1] < _CROWDED:
        return solid
    crowd = (numerics.gaussian(inside, 7.0) > _CROWD) & numerics.dilate(thin, 7)
    return np.asarray(solid | (region & crowd))


def _man_made(
    view: Overview, contrast: Array, labels: Array, areas: Array, textured: Array
) -> Array:
    """Say which of the larger bodies have ruled edges or an even fill."""
    made = np.zeros(len(areas), bool)
    windows = ndimage.find_objects(labels)
    for number in np.argsort(-areas)[:_INSPECTED]:
        if areas[number] <= max(0.01 * areas.max(), 64):
            break
        window = tuple(slice(max(s.start - 6, 0), s.stop + 6) for s in windows[number - 1])
        body = labels[window] == number
        core = contrast[window][numerics.erode(body, 2)]
        stroke = len(core) > 16 and not numerics.erode(body, max(labels.shape) // 25).any()
        even = stroke and np.ptp(np.percentile(core, (25, 75))) < _EVEN_STROKE * np.median(core)
        closed = numerics.erode(numerics.dilate(body, 2), 2)
        down, across = np.gradient(numerics.gaussian(closed, 1.5))
        edges = (across + 1j * down)[closed & ~numerics.erode(closed, 1)]
        square, parallel = (
            abs((edges**n).sum()) / ((abs(edges) ** n).sum() + 1e-9) for n in (4, 2)
        )
        # A needle core has two straight sides as well, but no corners, and it has texture.
        made[number] = even or (square > _RULED and not (parallel > _RULED and textured[number]))
    return made


def _textured(view: Overview, signal: Array, labels: Array, areas: Array) -> Array:
    """Say which bodies have texture over most of their area, unlike plastic, wax or a table."""
    rough = view.inner_texture > _EVEN * signal
    return np.asarray(np.bincount(labels[rough], minlength=len(areas))[: len(areas)] > 0.75 * areas)


def _with_fragments(ground: Ground, labels: Array, natural: Array, masses: Array) -> Array:
    """Choose the large natural bodies, and the lesser ones of any shape that have their hue."""
    large = natural >= _LARGE * natural.max()
    inside = labels > 0
    own = labels[inside]
    areas = np.bincount(own)
    sums = np.column_stack([np.bincount(own, plane[inside]) for plane in ground.offsets])
    same = alike(sums / np.maximum(areas, 1)[:, None], sums[large].sum(axis=0) / areas[large].sum())
    lesser = masses > _DUST * natural.max()
    return np.asarray(large | (same & lesser))
