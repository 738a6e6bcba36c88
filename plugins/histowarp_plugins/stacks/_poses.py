"""Solves every image's rigid pose at once, by robust pose-graph optimisation.

Chaining each image to the one before would hand every error down the stack. Here images are placed
one at a time where most of their links agree, which outvotes a wrong link. Reweighted least squares
then spreads what the agreeing links leave over: first in angle, then in position.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from histowarp.plugin import IDENTITY, Affine, Array, Verdict, rotation
from histowarp.plugin.volumes import Link

_MOST_MISS = 0.12
"""A link agrees with two poses if it misses them by less than this share of the tissue's radius."""
_WEIGHTS = {Verdict.GOOD: 1.0, Verdict.DOUBTFUL: 0.4, Verdict.FAILED: 1e-4}
_OUTVOTING_FAILURES = 3
"""So many failed links outvote one doubtful link, which foreign tissue may get by chance."""


def solve_poses(links: Sequence[Link]) -> tuple[dict[int, Affine], list[Link]]:
    """Return each image's pose, and the links that agree with the poses and did not fail."""
    links_of: dict[int, list[Link]] = defaultdict(list)
    for link in links:
        links_of[link.first].append(link)
        links_of[link.second].append(link)
    poses = _spanning_poses(links_of)
    agreeing = [
        link for link in links if _miss(link, poses[link.first], poses[link.second]) < _MOST_MISS
    ]
    for _ in range(3):
        poses = _least_squares(poses, agreeing)
    foreign = {image for image, own in links_of.items() if _matches_by_chance(own)}
    used = [
        link
        for link in agreeing
        if link.verdict != Verdict.FAILED and foreign.isdisjoint((link.first, link.second))
    ]
    linked = {image for link in used for image in (link.first, link.second)}
    return _in_frame_of_first(poses, sorted(linked or poses)), used


def _matches_by_chance(links: Sequence[Link]) -> bool:
    """Say whether one doubtful link is all that an image has, against several that failed."""
    left = [link.verdict for link in links if link.verdict != Verdict.FAILED]
    return left == [Verdict.DOUBTFUL] and len(links) > _OUTVOTING_FAILURES


def _weight(link: Link) -> float:
    return _WEIGHTS[link.verdict] / max(link.steps, 1)


def _spanning_poses(links_of: dict[int, list[Link]]) -> dict[int, Affine]:
    """Place the best supported image next, so that a wrong link is outvoted or never needed."""
    seed = max(sorted(links_of), key=lambda image: sum(map(_weight, links_of[image])))
    poses = {seed: IDENTITY}
    latest = seed
    proposals: dict[int, tuple[float, Affine]] = {}
    while len(poses) < len(links_of):
        for image in {link.other(latest) for link in links_of[latest]} - poses.keys():
            known = [link for link in links_of[image] if link.other(image) in poses]
            proposals[image] = max(
                (_proposal(image, link, known, poses) for link in known), key=lambda o: o[0]
            )
        latest = max(sorted(proposals), key=lambda image: proposals[image][0])
        poses[latest] = proposals.pop(latest)[1]
    return poses


def _proposal(
    image: int, link: Link, known: list[Link], poses: dict[int, Affine]
) -> tuple[float, Affine]:
    """Return the support for the pose that one link proposes, and that pose."""
    towards = link.rigid if image == link.first else link.rigid.inverse()
    pose = towards.then(poses[link.other(image)])
    agreeing = [
        other
        for other in known
        if _miss(other, poses.get(other.first, pose), poses.get(other.second, pose)) < _MOST_MISS
    ]
    return sum(map(_weight, agreeing)), pose


def _miss(link: Link, first: Affine, second: Affine) -> float:
    gaps = first(link.anchors) - second(link.rigid(link.anchors))
    return float(np.hypot(*gaps.T).mean() / link.radius)


def _least_squares(poses: dict[int, Affine], links: Sequence[Link]) -> dict[int, Affine]:
    """Spread the links' disagreement by least squares: first in angle, then in place."""
    misses = np.array([_miss(link, poses[link.first], poses[link.second]) for link in links])
    typical = 2 * np.median(misses) + 1e-4
    weights = np.array([*map(_weight, links)]) / (1 + (misses / typical) ** 2)

    def angle(link: Link) -> float:
        left = poses[link.first].linear @ (poses[link.second].linear @ link.rigid.linear).T
        return float(np.arctan2(left[1, 0], left[0, 0]))

    turns = _differences(links, weights, np.array([[angle(link)] for link in links]))
    poses = {
        i: pose.then(Affine.about(rotation(turns[i, 0]), (0, 0), (0, 0)))
        for i, pose in poses.items()
    }
    gaps = [poses[k.first]([k.centre])[0] - poses[k.second](k.rigid([k.centre]))[0] for k in links]
    shifts = _differences(links, weights, np.array(gaps))
    return {i: pose.then(Affine.about(np.eye(2), (0, 0), shifts[i])) for i, pose in poses.items()}


def _differences(links: Sequence[Link], weights: Array, wanted: Array) -> Array:
    """Return a row for each image, so that each link's second minus first is near `wanted`."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    ends = np.array([(link.first, link.second) for link in links])
    places = np.repeat(np.arange(len(links)), 2), ends.ravel()
    incidence = sparse.csr_array((np.tile([-1.0, 1.0], len(links)), places))
    weighted = incidence.T @ sparse.diags_array(weights)
    system = weighted @ incidence + 1e-12 * sparse.eye_array(incidence.shape[1])
    return np.asarray(spsolve(system.tocsc(), weighted @ wanted)).reshape(incidence.shape[1], -1)


def _in_frame_of_first(poses: dict[int, Affine], linked: list[int]) -> dict[int, Affine]:
    """Most images keep their handedness, and the first of those keeps its place."""
    usual = 2 * sum(poses[image].mirrored == poses[linked[0]].mirrored for image in linked) >= len(
        linked
    )
    first = next(i for i in linked if (poses[i].mirrored == poses[linked[0]].mirrored) == usual)
    return {image: pose.then(poses[first].inverse()) for image, pose in poses.items()}
