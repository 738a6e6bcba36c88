"""Sorts the bodies on each ground into candidates for the specimen."""

from collections.abc import Iterator

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Grid, Image
from histowarp_plugins._masks import box_around, parts_touching, quantile, rim, sample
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
_FAR_CLEARER = 3.3
"""The clearest part of a mask is a candidate too if it stands out this many times more than
the rest, and has this many times the texture."""
_SAME = 0.7
"""Two candidates with this intersection over union are one."""
_PLAIN = 0.12
"""A halo has less than this share of the texture that the rougher tissue has."""
_MAN_MADE = 0.002
"""A man-made body's area counts this much when candidates are ranked."""
_LARGE, _DUST = 0.05, 0.003
"""Shares of the largest body's area. A body between them is tissue only if it has tissue's hue."""
_SLIVER = 6
"""In pixels of mean thickness."""
_NEGLIGIBLE = 0.003
"""A candidate with less than this share of the first one's weight is noise."""
_MANY = 5
"""Bodies are many from this count."""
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
    masks: list[Array] = []
    for weight, mask in found:
        is_new = all((mask & other).sum() < _SAME * (mask | other).sum() for other in masks)
        if is_new and weight >= _NEGLIGIBLE * found[0][0] and len(masks) < _MOST_CANDIDATES:
            masks.append(mask)
    masks = [_without_pores(_without_halo(view, mask)) for mask in masks]
    fills_frame = not (masks and is_plain(view, image.valid & ~masks[0]))
    return [image.valid] * fills_frame + masks


def _without_halo(view: Overview, mask: Array) -> Array:
    """Take off what is far plainer than the rest and fades into the ground without an edge.

    That is stain which has bled into the glass, a shadow, or the glow of wax around tissue.
    """
    plain = numerics.erode(view.texture < _PLAIN * quantile(view.texture[mask], 0.8), 1)
    if not (halo := numerics.erode(plain & mask, 2)).any():
        return mask
    outside = ~_without_pores(mask) | rim(mask.shape)
    halo &= parts_touching(plain, outside)
    halo = numerics.dilate(halo, 4)
    rest = mask & ~halo
    solid = numerics.dilate(numerics.erode(rest, 3), 4)  # Without the rim that the halo leaves.
    rest &= solid | ~numerics.dilate(halo, 8)
    return rest if rest.any() else mask


def _without_pores(mask: Array) -> Array:
    """Fill the small holes. Lumens and air spaces belong to the tissue around them."""
    holes, areas = numerics.label(~mask)
    filled = areas < _LARGE * np.count_nonzero(mask)
    filled[holes[rim(mask.shape)]] = False
    filled[0] = True
    if np.count_nonzero(filled) > _MANY and _is_beads(mask):
        return mask
    return np.asarray(filled.take(holes))


def _is_beads(mask: Array) -> bool:
    """Say whether a mask is many bodies that only touch. The holes between those are glass."""
    areas = (numerics.label(numerics.erode(mask, radius))[1] for radius in (2, 4))
    whole = np.count_nonzero(mask)
    return any(own.max() < own.sum() / _MANY and own.sum() > whole / 4 for own in areas)


def _on_ground(view: Overview, ground: Ground) -> Iterator[tuple[float, Array]]:
    """Yield weights and masks. Where man-made bodies prevail, peel them off and look again."""
    contrast = lengths(ground.offsets)
    signal = contrast + _TEXTURE_AS_TONE * view.inner_texture
    region = ground.region
    outside = ~region | rim(region.shape)
    for peel in range(_PEELS):
        if not (inside := _standing_out(signal, region)).any():
            break
        labels, areas = numerics.label(inside)
        # A sliver along the frame, a container or a peeled body is its edge or its shadow.
        beside = np.bincount(labels[numerics.dilate(outside, 1) & inside], minlength=len(areas))
        fringe = _SLIVER * beside > areas
        textured = _textured(view, signal, labels, areas)
        made = _man_made(view, contrast, labels, areas * ~fringe, textured)
        natural = areas * ~(made | fringe)
        if (blocks := made & textured).any():
            # A label or a squared-off piece of tissue, which only the match can tell apart.
            mask = blocks.take(labels)
            yield _MAN_MADE * float(np.square(signal[mask]).sum()), mask
        if natural.sum() > areas.sum() / 2 or (natural.any() and peel == _PEELS - 1):
            masses = np.bincount(labels[inside], signal[inside] ** 2) * ~fringe
            kept = _with_fragments(ground, labels, masses * ~made, masses)
            yield (weight := float(masses[kept].sum())), (mask := kept.take(labels))
            if (clearest := _clearest(view, ground, signal, mask)) is not None:
                yield weight / 2, clearest
            break
        outside = outside | numerics.dilate((made | fringe).take(labels), 2)
        region = region & ~outside


def _standing_out(signal: Array, region: Array) -> Array:
    """Threshold by Otsu's method on a root scale, so that faint tissue sides with strong tissue."""
    from skimage.filters import threshold_otsu

    values = sample(signal[region])
    if len(values) < 2:
        return np.zeros_like(region)
    noise = max(_ABOVE_GROUND * quantile(values, 0.1), _FAINTEST)
    clear = max(threshold_otsu(np.sqrt(values), 64) ** 2, noise)
    # Hysteresis: pale tissue, such as fat, counts where it adjoins tissue that is clear.
    pale = numerics.erode(region & (signal > max(_PALE * clear, noise)), 2)
    pale = numerics.dilate(parts_touching(pale, signal > clear), 2)
    inside = pale | (region & (signal > clear))
    # An edge lies where the signal is half way up. Any lower would close tears and join neighbours.
    near = numerics.local_maximum(signal, 1)
    inside &= numerics.erode(inside, 2) | (signal > near / 2)
    solid = numerics.dilate(numerics.erode(inside, 1), 1)  # Without hairs and a coverslip's edge.
    # Nuclei and fibres are thin too, but they come in crowds, and the crowd is the tissue.
    thin = inside & ~numerics.dilate(numerics.erode(inside, 3), 5)
    if (
        np.count_nonzero(thin) < np.count_nonzero(inside) / 4
        or len(numerics.label(thin)[1]) <= _CROWDED
    ):
        return solid
    crowd = (numerics.gaussian(inside, 7.0) > _CROWD) & numerics.dilate(thin, 7)
    return np.asarray(solid | (region & crowd))


def _man_made(
    view: Overview, contrast: Array, labels: Array, areas: Array, textured: Array
) -> Array:
    """Say which of the larger bodies have ruled edges or an even fill."""
    made, pixels = np.zeros(len(areas), bool), Grid(labels.shape)
    for number in np.argsort(-areas)[:_INSPECTED]:
        if areas[number] <= max(0.01 * areas.max(), 64):
            break
        window = pixels.window(box_around(body := labels == number, pixels), 6)
        body = body[window]
        core = contrast[window][numerics.erode(body, 2)]
        stroke = len(core) > 16 and not numerics.erode(body, max(labels.shape) // 25).any()
        even = stroke and np.ptp(np.percentile(core, (25, 75))) < _EVEN_STROKE * np.median(core)
        closed = numerics.erode(numerics.dilate(body, 2), 2)
        soft = numerics.gaussian(closed, 1.5)
        y, x = np.divmod(
            np.flatnonzero(closed & ~numerics.erode(closed, 1) & ~rim(body.shape)), body.shape[1]
        )
        edges = soft[y, x + 1] - soft[y, x - 1] + 1j * (soft[y + 1, x] - soft[y - 1, x])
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


def _clearest(view: Overview, ground: Ground, signal: Array, mask: Array) -> Array | None:
    """Return what stands out far more than the rest of a mask, if anything does, and has one hue.

    The rest may be pale tissue, or else wax, mountant and the edges of the glass.
    """
    from skimage.filters import threshold_otsu

    values = sample(signal[mask])
    level = threshold_otsu(values, 64)
    clear, faint = values[values > level], values[values <= level]
    if not 0 < len(clear) < len(faint) / 3 or clear.mean() < _FAR_CLEARER * faint.mean():
        return None
    inside = mask & numerics.dilate(signal > (level + faint.mean()) / 2, 1)
    texture = sample(view.texture[mask])
    if np.median(texture[values > level]) < _FAR_CLEARER * np.median(texture[values <= level]):
        return None
    labels, _ = numerics.label(inside)
    own = labels[inside]
    masses = np.bincount(own, signal[inside] ** 2)
    offsets = _mean_offsets(ground, inside, own)
    groups = [alike(offsets, offsets[body]) for body in np.argsort(-masses)[:_INSPECTED]]
    kept = max(groups, key=lambda group: masses @ group) & (masses > _DUST * masses.max())
    return kept.take(labels) if kept.any() else None


def _mean_offsets(ground: Ground, inside: Array, own: Array) -> Array:
    """Return (bodies, channels), from the labels `own` of the pixels `inside`."""
    sums = np.column_stack([np.bincount(own, plane[inside]) for plane in ground.offsets])
    return np.asarray(sums / np.maximum(np.bincount(own), 1)[:, None])


def _with_fragments(ground: Ground, labels: Array, natural: Array, masses: Array) -> Array:
    """Choose the large natural bodies, and the lesser ones of any shape that have their hue."""
    if np.count_nonzero(masses > _DUST * natural.max()) == 1:
        return np.asarray(natural == natural.max())
    large = natural >= _LARGE * natural.max()
    inside = labels > 0
    own = labels[inside]
    offsets = _mean_offsets(ground, inside, own)
    same = alike(offsets, np.average(offsets, 0, np.bincount(own) * large + 1e-9))
    lesser = masses > _DUST * natural.max()
    return np.asarray(large | (same & lesser))
