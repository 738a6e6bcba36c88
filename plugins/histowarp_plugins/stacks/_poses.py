"""Solves every image's rigid pose at once, from the links between them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from histowarp.plugin import IDENTITY, Affine, Array, Verdict, rotation
from histowarp.plugin.volumes import Link

_AGREES = 0.12
"""A link agrees with two poses if it misses them by less than this share of the tissue's radius."""
_WEIGHTS = {Verdict.GOOD: 1.0, Verdict.DOUBTFUL: 0.4, Verdict.FAILED: 1e-4}


def solve_poses(links: Sequence[Link]) -> tuple[dict[int, Affine], list[Link]]:
    """Return each image's pose, and the links that agree with the poses and did not fail."""
    ends: dict[int, list[Link]] = defaultdict(list)
    for link in links:
        ends[link.first].append(link)
        ends[link.second].append(link)
    poses = _grow(ends)
    agreeing = [
        link for link in links if _miss(link, poses[link.first], poses[link.second]) < _AGREES
    ]
    for _ in range(3):
        poses = _relax(poses, agreeing)
    used = [link for link in agreeing if link.verdict != Verdict.FAILED]
    tied = {image for link in used for image in (link.first, link.second)}
    return _as_first_lies(poses, sorted(tied or poses)), used


def _weight(link: Link) -> float:
    return _WEIGHTS[link.verdict] / max(link.steps, 1)


def _grow(ends: dict[int, list[Link]]) -> dict[int, Affine]:
    """Place the best supported image next, so that a wrong link is outvoted or never needed."""
    seed = max(sorted(ends), key=lambda image: sum(map(_weight, ends[image])))
    poses = {seed: IDENTITY}
    latest = seed
    offers: dict[int, tuple[float, Affine]] = {}
    while len(poses) < len(ends):
        for image in {link.other(latest) for link in ends[latest]} - poses.keys():
            known = [link for link in ends[image] if link.other(image) in poses]
            offers[image] = max(
                (_offer(image, link, known, poses) for link in known), key=lambda o: o[0]
            )
        latest = max(sorted(offers), key=lambda image: offers[image][0])
        poses[latest] = offers.pop(latest)[1]
    return poses


def _offer(
    image: int, link: Link, known: list[Link], poses: dict[int, Affine]
) -> tuple[float, Affine]:
    """Return the support for the pose that one link proposes, and that pose."""
    towards = link.rigid if image == link.first else link.rigid.inverse()
    pose = towards.then(poses[link.other(image)])
    agreeing = [
        other
        for other in known
        if _miss(other, poses.get(other.first, pose), poses.get(other.second, pose)) < _AGREES
    ]
    return sum(map(_weight, agreeing)), pose


def _miss(link: Link, first: Affine, second: Affine) -> float:
    gaps = first(link.anchors) - second(link.rigid(link.anchors))
    return float(np.hypot(*gaps.T).mean() / link.radius)


def _relax(poses: dict[int, Affine], links: Sequence[Link]) -> dict[int, Affine]:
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


def _as_first_lies(poses: dict[int, Affine], sound: list[int]) -> dict[int, Affine]:
    """Most images keep their handedness, and the first of those keeps its place."""
    usual = 2 * sum(poses[image].mirrored == poses[sound[0]].mirrored for image in sound) >= len(
        sound
    )
    first = next(i for i in sound if (poses[i].mirrored == poses[sound[0]].mirrored) == usual)
    return {image: pose.then(poses[first].inverse()) for image, pose in poses.items()}
