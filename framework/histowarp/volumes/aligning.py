"""Calls the stack aligner, and holds it to its contract."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from histowarp.interfaces.component import blaming
from histowarp.interfaces.stacks import Link, StackAligner, StackImage
from histowarp.values.errors import PluginError
from histowarp.values.transform import Affine
from histowarp.values.verdict import Verdict
from histowarp.volumes.links import MeasuredLink


@attrs.frozen(eq=False)
class Poses:
    """`to_volume` maps each image's world to the volume's, and `trusted` lists its used links.

    The images in `loose` begin a group that no used link ties to the largest one.
    """

    to_volume: Mapping[int, Affine]
    trusted: Mapping[int, list[MeasuredLink]]
    loose: set[int]
    doubts: Mapping[int, Sequence[str]]


def aligned(
    aligner: StackAligner, images: Mapping[int, StackImage], links: Sequence[MeasuredLink]
) -> Poses:
    given = {(link.first, link.second): link for link in links}
    with blaming(aligner):
        found = aligner.align(images, links)
        poses = {number: found.poses.get(number) for number in images}
        used = [_as_judged(given[link.first, link.second], link) for link in found.used]
        doubts = {number: tuple(map(str, own)) for number, own in found.doubts.items()}
    to_volume = {
        number: pose
        for number, pose in poses.items()
        if isinstance(pose, Affine) and np.isfinite(pose.matrix).all() and pose.scale > 0
    }
    if len(to_volume) < len(images):
        raise PluginError(f"stack aligner {aligner.name!r} did not give every image an Affine")
    trusted: dict[int, list[MeasuredLink]] = {number: [] for number in images}
    for link in (link for link in used if link.verdict != Verdict.FAILED):
        trusted[link.first].append(link)
        trusted[link.second].append(link)
    return Poses(to_volume, trusted, _loose(trusted), doubts)


def _as_judged(link: MeasuredLink, returned: Link) -> MeasuredLink:
    """An aligner may have its own doubts about a link that it uses."""
    return attrs.evolve(link, verdict=Verdict(returned.verdict), reasons=tuple(returned.reasons))


def _loose(trusted: Mapping[int, Sequence[Link]]) -> set[int]:
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(sorted(trusted))
    for link in (link for own in trusted.values() for link in own):
        groups.merge(link.first, link.second)
    main, *others = sorted(groups.subsets(), key=len, reverse=True)
    middle = np.median([*main])
    return {min(group, key=lambda image: abs(image - middle)) for group in others}
