"""Scores poses by matching patches, and tells them apart."""

from collections.abc import Callable
from functools import cached_property, partial

import attrs
import numpy as np

from histowarp import numerics
from histowarp.plugin import Affine, Image, Points, PoseLimits, Side, box_of
from histowarp_plugins._patches import match_patches

# These were chosen on the data of docs/performance.md.
_DISTINCT = 0.3
"""Poses differ if they put the tissue this share of its spread apart."""
_MOST_LEAD = 10.0
CHECK_SIZE, _OTHER_SIZES = 112, (0.6, 2)
"""A pose is checked on this many pixels squared, and a close one also at these factors of it."""
_RADIUS, _FIT_TOLERANCE, _IN_PLACE = 5, 1.5, 2.5
"""In pixels: how far a patch is looked for, may miss the fit, and may lie off and still count."""
_MOST_ELONGATION = 1.4
"""Past this, only a turn and a shift are fitted: a thin strip can be squeezed to fit anything."""
_MOST_CORRECTION = 0.3
"""A fit that changes the linear part by more than this has followed chance matches."""

_TURN_SLACK = 4.0
"""A sweep's angles are about twice this many degrees apart."""

_fit_rigid = partial(numerics.fit_similarity, scale=1.0)


@attrs.frozen(eq=False)
class Pose:
    """An affine from one image's `tissue` points to the other: the moving one if `forward`."""

    tissue: Points
    forward: bool
    transform: Affine
    score: float

    @cached_property
    def to_moving(self) -> Affine:
        return self.transform if self.forward else self.transform.inverse()

    @cached_property
    def anchors(self) -> Points:
        """Points across the tissue, in the fixed world."""
        points = self.tissue[:: len(self.tissue) // 50 + 1]
        return points if self.forward else self.transform(points)

    @property
    def turn(self) -> float:
        """The rotation in degrees, which for a mirrored pose follows a flip left to right."""
        (a, b), (c, d) = self.to_moving.linear * (-1 if self.transform.mirrored else 1, 1)
        return abs(float(np.degrees(np.arctan2(c - b, a + d))))

    def keeps_to(self, limits: PoseLimits) -> bool:
        if self.transform.mirrored and not limits.mirror:
            return False
        return self.turn <= limits.rotation + _TURN_SLACK

    def differs_from(self, other: "Pose") -> bool:
        return differ(self.to_moving, other.to_moving, self.anchors)


def differ(first: Affine, second: Affine, points: Points) -> bool:
    """Say whether two poses put these points in clearly different places."""
    ours, theirs = first(points), second(points)
    return bool(np.hypot(*(ours - theirs).T).mean() > _DISTINCT * spread(ours))


def lead_over(chosen: Pose, others: list[Pose]) -> float:
    rival = max((pose.score for pose in others if pose.differs_from(chosen)), default=0.0)
    return min(chosen.score / (rival + 1e-9), _MOST_LEAD)


def spread(points: Points) -> float:
    return float(np.sqrt(points[:, 0].var() + points[:, 1].var()))


def distinct(
    poses: list[Pose], count: int, key: Callable[[Pose], float] = lambda pose: pose.score
) -> list[Pose]:
    """Return the best few that all differ."""
    kept: list[Pose] = []
    for pose in sorted(poses, key=lambda pose: -key(pose)):
        if len(kept) < count and all(pose.differs_from(other) for other in kept):
            kept.append(pose)
    return kept


@attrs.define
class Checker:
    fixed: Side
    moving: Side
    _views: dict[tuple[int, int], Image] = attrs.field(factory=dict, init=False)

    def check(self, poses: list[Pose], size: int) -> list[Pose]:
        """Fit each pose to matched patches, then score how well the patches agree with it."""
        for pose in poses:
            if (id(pose.tissue), size) not in self._views:
                side = self.fixed if pose.forward else self.moving
                points = pose.tissue
                extent = np.ptp(box_of(points), axis=0) + 4 * side.grid.pixel
                spacing = max(np.sqrt(extent.prod()), extent.max() / 4) / size
                grid = side.grid.around(points, spacing, 4 * spacing)
                self._views[id(pose.tissue), size] = side.image(grid)
        return numerics.parallel_map(
            lambda p: self._fitted(p, self._views[id(p.tissue), size]), poses
        )

    def on_all_scales(self, poses: list[Pose], size: int = CHECK_SIZE) -> list[Pose]:
        """Average three scales, since some pairs share only shapes and others only detail."""
        coarse, fine = (self.check(poses, round(size * factor)) for factor in _OTHER_SIZES)
        return [
            attrs.evolve(max(views, key=lambda v: v.score), score=sum(v.score for v in views) / 3)
            for views in zip(coarse, poses, fine, strict=True)
        ]

    def _fitted(self, pose: Pose, view: Image) -> Pose:
        scene = self.moving if pose.forward else self.fixed
        transform = pose.transform
        patches = match_patches(view, scene.image(view.grid, transform), _RADIUS)
        if len(patches.centres) < 4:
            return attrs.evolve(pose, score=0.0)
        step = numerics.fit_robustly(
            numerics.fit_affine, *patches.pairs(), _FIT_TOLERANCE * view.grid.pixel
        )
        if np.linalg.cond(step.then(transform).linear) > _MOST_ELONGATION:
            step = numerics.fit_robustly(
                _fit_rigid, *patches.pairs(), _FIT_TOLERANCE * view.grid.pixel
            )
        if np.abs(step.linear - np.eye(2)).max() < _MOST_CORRECTION:
            transform = step.then(transform)
            patches = match_patches(view, scene.image(view.grid, transform), _RADIUS)
        texture = patches.fixed_texture
        score = (patches.prominence * patches.within(_IN_PLACE) * texture).sum() / (
            texture.sum() + 1e-9
        )
        return attrs.evolve(pose, transform=transform, score=float(score))
