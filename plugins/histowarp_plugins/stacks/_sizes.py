"""Finds the sections that were scanned at another resolution than their neighbours.

A specimen's size changes gradually. So a link whose scale differs from 1, and from the median of
the links around it, marks a change of resolution.
"""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from histowarp.plugin import Affine, Verdict
from histowarp.plugin.volumes import Link, StackImage

_JUMP = np.log(1.25)
"""Cutting and mounting change a section's width by less than this."""
_FRAMES_AGREE = np.log(1.1)
"""A jump is no doubt if the images' sizes in pixels change alike, to within this."""
_NEARBY = 2
"""The taper is measured on so many links on each side."""


def with_true_sizes(links: Sequence[Link], images: Mapping[int, StackImage]) -> list[Link]:
    """Scale the links across each sudden change of size, which a taper does not explain.

    If pixel sizes are known they hold, and the link is only doubted.
    """
    nearest: dict[int, Link] = {}
    for link in sorted(links, key=lambda link: link.first):
        if link.verdict != Verdict.FAILED:
            nearest[link.second] = link
    chain = [nearest[image] for image in sorted(nearest)]
    steps = np.log([link.scale for link in chain])
    sizes, jumps = dict.fromkeys(images, 0.0), set()
    for at, (link, step) in enumerate(zip(chain, steps, strict=True)):
        around = np.delete(steps[max(at - _NEARBY, 0) : at + _NEARBY + 1], min(at, _NEARBY))
        taper = np.median([0, *around])
        jumps |= {link} if min(abs(step), abs(step - taper)) > _JUMP else set()
        size = sizes[link.first] + step * (link in jumps)
        # A section of the first size again gets it exactly, whatever was measured on the way.
        sizes[link.second] = next((s for s in sizes.values() if abs(s - size) < _JUMP / 2), size)
    return [_resized(link, sizes[link.second] - sizes[link.first], images) for link in links]


def _resized(link: Link, step: float, images: Mapping[int, StackImage]) -> Link:
    if step == 0 or link.verdict == Verdict.FAILED:
        return link
    first, second = images[link.first].grid, images[link.second].grid
    differs = f"the two differ {np.exp(abs(step)):.2g} times in size"
    if first.calibrated:
        return _doubted(link, f"{differs}: check their pixel sizes")
    landed = link.rigid([link.centre])[0]
    link = attrs.evolve(
        link, rigid=Affine.about(link.rigid.linear * np.exp(step), link.centre, landed)
    )
    if abs(np.log(second.size / first.size) / 2 - step) < _FRAMES_AGREE:
        return link
    return _doubted(link, f"{differs}, and were made equal: give their pixel sizes")


def _doubted(link: Link, reason: str) -> Link:
    return attrs.evolve(link, verdict=Verdict.DOUBTFUL, reasons=(reason, *link.reasons))
