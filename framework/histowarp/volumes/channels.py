"""One set of channels for a volume, which loses nothing of any section."""

from collections import Counter
from collections.abc import Mapping

import attrs
import numpy as np

from histowarp.values.errors import InputError
from histowarp.values.progress import log
from histowarp.values.source import MAX_CHANNELS, RGB, Channel, ImageInfo


@attrs.frozen
class SharedChannels:
    """`places` says, for each section's name, where its channels go among the volume's."""

    dtype: np.dtype[np.generic]
    channels: tuple[Channel, ...]
    places: Mapping[str, list[int]]


def shared_channels(sections: Mapping[str, ImageInfo]) -> SharedChannels:
    """Match channels by name, in any letter case and order, or by number where they have none."""
    usual = Counter(info.channels for info in sections.values()).most_common(1)[0][0]
    colour = any(info.rgb for info in sections.values())
    known, places = dict(zip(_keys(usual), usual, strict=True)), {}
    if colour and usual == (Channel(),):
        known = dict(zip(_keys(usual := RGB), RGB, strict=True))
    for name, info in sections.items():
        own = RGB if colour and info.channels == (Channel(),) else info.channels  # Grey fills all.
        if len(own) == len(usual) and not all(any(c.name for c in some) for some in (own, usual)):
            own = usual
        for key, channel in zip(_keys(own), own, strict=True):
            known.setdefault(key, channel)
        if len(known) > MAX_CHANNELS:
            raise InputError(
                f"with {name}, the volume is past the limit of {MAX_CHANNELS} channels"
            )
        if set(_keys(own)) != set(_keys(usual)):
            log.warning(f"{name} has other channels than most sections; those it lacks are 0")
        places[name] = [list(known).index(key) for key in _keys(own)]
    dtype = np.result_type(*{info.dtype for info in sections.values()})
    return SharedChannels(dtype, tuple(known.values()), places)


def _keys(channels: tuple[Channel, ...]) -> list[tuple[str, int]]:
    names = [channel.name.strip().casefold() for channel in channels]
    return [(name, names[:number].count(name)) for number, name in enumerate(names)]
