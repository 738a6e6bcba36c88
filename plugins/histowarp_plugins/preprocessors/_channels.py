"""Chooses and weighs the channels of fluorescence images.

Markers differ from round to round, but nuclei are in every round and in brightfield stains. So a
nuclear channel is used alone if the other image shows nuclei. Otherwise the channels that hold more
than noise are brought to one range and summed.
"""

import re

import numpy as np

from histowarp.plugin import Array, Side
from histowarp_plugins.preprocessors._defects import has_structure

_OVERVIEW = 256
_NUCLEAR = re.compile(
    r"dapi|hoechst|\bdna\d?\b|dna[_ -]?\d|syto|draq|nucle[iau]|19[13]ir|ir19[13]|h(a?e)matox", re.I
)
_RANGE = 1, 99.5


def chosen_channels(sides: tuple[Side, Side]) -> list[tuple[list[float], str]]:
    """Return each side's weights and a note on them, or no weights for colour and one channel."""
    gains = [_gains(side) for side in sides]
    nuclear = [_nuclear(side, own) for side, own in zip(sides, gains, strict=True)]
    chosen: list[tuple[list[float], str]] = []
    for own, side in enumerate(sides):
        weights, other = gains[own], sides[1 - own].scan.source.info
        if weights is None or not weights.any():
            chosen.append(([], ""))
            continue
        why = "the others hold only noise" if not weights.all() else ""
        if nuclear[own] is not None and (other.rgb or nuclear[1 - own] is not None):
            weights, why = (
                weights * (np.arange(len(weights)) == nuclear[own]),
                "it shows the nuclei",
            )
        chosen.append((weights.tolist(), _note(side, weights, why)))
    return chosen


def _gains(side: Side) -> Array | None:
    """Return what brings each channel to one range, and zero for one that holds only noise."""
    info = side.scan.source.info
    if len(info.channels) == 1 or info.rgb:
        return None
    pixels = side.scan.on(side.grid.fitted(_OVERVIEW), fill=side.scan.background())
    return np.array([_gain(channel.astype(np.float32)) for channel in pixels.transpose(2, 0, 1)])


def _gain(pixels: Array) -> float:
    known = np.isfinite(pixels)
    if not known.any():
        return 0.0
    low, middle, high = np.percentile(pixels[known], [_RANGE[0], 50, _RANGE[1]])
    if high <= low:
        return 0.0
    return has_structure(np.where(known, pixels, middle).clip(low, high)) / float(high - low)


def _nuclear(side: Side, gains: Array | None) -> int | None:
    channels = enumerate(side.scan.source.info.channels)
    found = (n for n, c in channels if _NUCLEAR.search(c.name) and (gains is None or gains[n]))
    return next(found, None)


def _note(side: Side, weights: Array, why: str) -> str:
    channels = side.scan.source.info.channels
    names = [channels[n].name or str(n + 1) for n in np.flatnonzero(weights)]
    used = f"channel{'s' * (len(names) > 1)} {', '.join(names)}"
    if len(names) > 6 or weights.all():
        used = f"{len(names)} of its {len(channels)} channels"
    return f"the {side.frame} image was matched on {used}" + f", since {why}" * bool(why)
