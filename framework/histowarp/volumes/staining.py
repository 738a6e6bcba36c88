"""Evens out the strength of the stain between a volume's sections.

Each channel gets one gain, so that its mean over the tissue is the running median along z. In
brightfield the gain acts on optical density, which is proportional to the amount of stain.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp.values.arrays import Array

_NEARBY = 5
"""A section is made as strong as the median of so many on each side, so true trends stay."""
_STAINED = 0.2
"""Tissue is what has at least this share of the strongest signal."""
_MOST_GAIN = 3.0


@attrs.frozen(eq=False)
class Staining:
    """A section's `glass`, if it is brightfield, and each channel's mean `strength`."""

    glass: Array | None
    strength: Array

    @classmethod
    def of(cls, overview: Array, glass: Array | None) -> "Staining":
        signal = np.nan_to_num(_signal(overview, glass), posinf=0)
        total = signal.sum(axis=2)
        return cls(glass, signal[total >= _STAINED * np.percentile(total, 99)].mean(axis=0) + 1e-9)

    def matched(self, pixels: Array, like: "Staining") -> Array:
        gain = np.clip(like.strength / self.strength, 1 / _MOST_GAIN, _MOST_GAIN).astype(np.float32)
        signal = _signal(pixels, self.glass) * gain
        values = signal if like.glass is None else like.glass * np.exp(-signal)
        if pixels.dtype.kind != "f":
            values = np.rint(values).clip(np.iinfo(pixels.dtype).min, np.iinfo(pixels.dtype).max)
        return np.asarray(values, pixels.dtype)


def median_nearby(stainings: Sequence[Staining], number: int) -> Staining:
    own = stainings[number]
    alike = [
        other
        for other in stainings[max(number - _NEARBY, 0) : number + _NEARBY + 1]
        if (other.glass is None, len(other.strength)) == (own.glass is None, len(own.strength))
    ]
    glass = (
        None
        if own.glass is None
        else np.median([np.asarray(other.glass) for other in alike], axis=0)
    )
    return Staining(glass, np.median([other.strength for other in alike], axis=0))


def _signal(pixels: Array, glass: Array | None) -> Array:
    """Return optical densities in brightfield, and else the values themselves."""
    values = pixels.astype(np.float32)
    return values if glass is None else np.asarray(np.log(glass / np.maximum(values, glass / 255)))
