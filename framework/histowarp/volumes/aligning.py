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
class StackPoses:
    """`to_volume` maps each image's world to the volume's, and obeys its `used_links`.

    If the used links leave the stack in several groups, `after_a_break` has one image of each but
    the largest: the one nearest to that.
    """

    to_volume: Mapping[int, Affine]
    used_links: Mapping[int, list[MeasuredLink]]
    after_a_break: set[int]
    doubts: Mapping[int, Sequence[str]]


def aligned(
    aligner: StackAligner, images: Mapping[int, StackImage], links: Sequence[MeasuredLink]
) -> StackPoses:
    given = {(link.first, link.second): link for link in links}
    with blaming(aligner):
        found = aligner.align(images, links)
        poses = {number: found.poses.get(number) for number in images}
        used = [_with_verdict_of(given[link.first, link.second], link) for link in found.used]
        doubts = {number: tuple(map(str, own)) for number, own in found.doubts.items()}
    to_volume = {
        number: pose
        for number, pose in poses.items()
        if isinstance(pose, Affine) and np.isfinite(pose.matrix).all() and pose.scale > 0
    }
    if len(to_volume) < len(images):
        raise PluginError(f"stack aligner {aligner.name!r} did not give every image an Affine")
    used_links: dict[int, list[MeasuredLink]] = {number: [] for number in images}
    for link in (link for link in used if link.verdict != Verdict.FAILED):
        used_links[link.first].append(link)
        used_links[link.second].append(link)
    return StackPoses(to_volume, used_links, _after_breaks(used_links), doubts)


def _with_verdict_of(link: MeasuredLink, returned: Link) -> MeasuredLink:
    """An aligner may have its own doubts about a link that it uses."""
    return attrs.evolve(link, verdict=Verdict(returned.verdict), reasons=tuple(returned.reasons))


def _after_breaks(used_links: Mapping[int, Sequence[Link]]) -> set[int]:
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(sorted(used_links))
    for link in (link for own in used_links.values() for link in own):
        groups.merge(link.first, link.second)
    main, *others = sorted(groups.subsets(), key=len, reverse=True)
    middle = np.median([*main])
    return {min(group, key=lambda image: abs(image - middle)) for group in others}
