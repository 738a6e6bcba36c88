"""From many coarse poses to a few fine ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np
from scipy import ndimage

from histowarp import numerics
from histowarp.plugin import Array, Fit, Plane, Section, Volume
from histowarp_plugins.planes import _coarse
from histowarp_plugins.planes._climbing import Climb
from histowarp_plugins.planes._levels import Levels, levels_of
from histowarp_plugins.planes._templates import TERMS, Sheet, radii_of

_Found: TypeAlias = tuple[Array, Array]
"""Scores, and their poses."""


class _Stage(NamedTuple):
    """So many `pixels` a radius, `terms` of the pose and `rounds`, for a `share` of candidates."""

    pixels: int
    terms: int
    rounds: int
    share: float


_STAGES = (
    _Stage(10, 3, 14, 1),
    _Stage(16, 6, 16, 1 / 5),
    _Stage(28, 10, 20, 1 / 25),
    _Stage(52, 10, 24, 1 / 100),
)
_FINEST = _Stage(90, 3, 24, 0)
_SAME, _RIVAL = 0.06, 0.15
"""Poses are one if they lie this share of the radius apart, and are rivals from the second."""
_CONVINCING = 0.55
_NECK = 0.1
"""Pieces that touch along less than twice this share of the radius are two."""
_LEAST_PIECE, _SMALLER_FITS_BETTER = 0.3, 0.1
_ANCHORS = 3


@attrs.frozen(eq=False)
class Search:
    """All the `sheets` count in the same radii, of `radius` mm if their pixel size is known."""

    levels: Levels
    sheets: Sequence[Sheet]
    radius: float | None

    @classmethod
    def of(cls, volume: Volume, sections: Sequence[Section]) -> "Search":
        every = attrs.evolve(sections[0], tissue=np.any([s.tissue for s in sections], axis=0))
        radii = radii_of(every)
        radius = radii.scale / 1000 if every.image.grid.calibrated else None
        return cls(levels_of(volume), [Sheet(section, radii) for section in sections], radius)

    def find(self, axis: Array | None, tilt_step: float, count: int) -> list[Fit]:
        tilts = _coarse.frames_across(axis, tilt_step)
        fits = self._fits(tilts, count)
        if fits[0].match < _CONVINCING and (piece := self._largest_piece(fits[0])):
            own = piece._from_seeds(fits, tilts, count)
            if own[0].match > fits[0].match + _SMALLER_FITS_BETTER:
                return own
        return fits

    def _fits(self, tilts: Array, count: int) -> list[Fit]:
        if len(self.sheets) == 1:
            scores, poses = self._alone(tilts, count)
        else:
            scores, poses = self._narrowed(
                self._from_anchors(tilts, count), _STAGES[1:], count // 4
            )
        return self._best(scores, poses)

    def refined(self, fit: Fit) -> Fit:
        poses = self._poses([fit])
        for stage in (*_STAGES[2:], _FINEST):
            scores, poses = self._climbed(poses, stage)
        return self._fit(poses[0], scores[0])

    def _poses(self, fits: Sequence[Fit]) -> Array:
        def pose(plane: Plane, sheet: Sheet) -> Array:
            return np.asarray(plane.after(sheet.to_world).matrix.T[[2, 0, 1]])

        return _with_bends(np.array([[*map(pose, fit.planes, self.sheets)] for fit in fits]))

    def _largest_piece(self, whole: Fit) -> "Search | None":
        """A torn section's pieces may have drifted apart. The whole still tells its size."""
        section = self.sheets[0].section
        neck = round(_NECK * self.sheets[0].to_world.scale / section.image.grid.pixel)
        labels = ndimage.label(numerics.erode(section.tissue, neck))[0]
        counts = np.bincount(labels.ravel())[1:]
        if (
            len(self.sheets) > 1
            or not _LEAST_PIECE < counts.max(initial=0) / (counts.sum() + 1) < 0.9
        ):
            return None
        piece = attrs.evolve(
            section,
            tissue=section.tissue & numerics.dilate(labels == counts.argmax() + 1, neck + 1),
        )
        radii, mm = radii_of(piece), np.linalg.norm(whole.planes[0].matrix[:, :2], axis=0).mean()
        return Search(
            self.levels, [Sheet(piece, radii)], radii.scale * (1e-3 if self.radius else mm)
        )

    def _from_seeds(self, seeds: Sequence[Fit], tilts: Array, count: int) -> list[Fit]:
        found = [self._narrowed(self._poses(seeds), _STAGES[1:], count)]
        return self._best(*_joined(found + self._if_unconvinced(found, tilts, count)))

    def _best(self, scores: Array, poses: Array) -> list[Fit]:
        """The best is polished. Its mirror images are the rivals in a symmetric specimen."""
        best = poses[[scores.argmax()]]
        more = self._climbed(np.concatenate([best, *self._mirrored(best)]), _STAGES[-1])
        scores, poses = _joined([(scores, poses), more])
        return [self._fit(poses[n], scores[n]) for n in self._distinct(scores, poses, _RIVAL, 4)]

    def _mirrored(self, poses: Array) -> Iterator[Array]:
        places = self.levels.specimen[0]
        for normal in np.linalg.eigh(np.cov(places.T))[1].T:
            image = poses - 2 * (poses @ normal)[..., None] * normal
            image[:, :, 0] += 2 * (places.mean(axis=0) @ normal) * normal
            yield image

    def _alone(self, tilts: Array, count: int) -> _Found:
        """Take it for a whole cross-section first, since that search is many times quicker."""
        (sheet,), levels, found = self.sheets, self.levels, []
        for radius in (self.radius, None):  # The pixel size may be wrong.
            if len((views := _coarse.cross_sections(levels, sheet, tilts, radius)).frames):
                found.append(self._from_coarse([_coarse.Turned(sheet).poses(levels, views)], count))
                break
        return _joined(found + self._if_unconvinced(found, tilts, count))

    def _if_unconvinced(self, found: list[_Found], tilts: Array, count: int) -> list[_Found]:
        """Search every place in the specimen, for which the section's size must be known."""
        if self.radius is None or found[0][0].max() >= _CONVINCING:
            return []
        turned = _coarse.Turned(self.sheets[0], (1.03,))
        views = _coarse.anywhere(self.levels, tilts, self.radius)
        return [self._from_coarse([turned.poses(self.levels, some) for some in views], count)]

    def _from_coarse(self, found: list[_Found], count: int) -> _Found:
        scores, poses = _joined(found)
        return self._narrowed(_with_bends(poses[np.argsort(-scores)[:count], None]), _STAGES, count)

    def _from_anchors(self, tilts: Array, count: int) -> Array:
        """Find a few large sections alone, and lay the others beside each, in either order."""
        areas = np.array([sheet.section.tissue.sum() for sheet in self.sheets])
        large = np.flatnonzero(areas >= 0.6 * areas.max())
        poses = []
        for number in np.unique(
            large[np.linspace(0, len(large) - 1, _ANCHORS).round().astype(int)]
        ):
            section = self.sheets[number].section
            alone = Search(
                self.levels,
                [Sheet(section, own := radii_of(section))],
                self.radius and own.scale / 1000,
            )
            for fit in alone._fits(tilts, count // 2):
                plane = fit.planes[0].after(self.sheets[0].to_world)
                offsets = (self._depths - self._depths[number])[:, None] * plane.normal
                for way in (1, -1):
                    poses.append(np.tile(plane.matrix.T[[2, 0, 1]], (len(offsets), 1, 1)))
                    poses[-1][:, 0] += way * offsets
        return _with_bends(np.array(poses))

    def _narrowed(self, poses: Array, stages: Sequence[_Stage], count: int) -> _Found:
        scores, poses = self._climbed(poses, stages[0])
        for stage in stages[1:]:
            # On a coarse level, any cut of the right outline matches. A finer look tells more.
            scores = self._climbed(poses, stage._replace(pixels=stage.pixels + 6, rounds=0))[0]
            kept = max(round(count * stage.share), 3)
            apart = _RIVAL if stage is stages[-1] else _SAME
            scores, poses = self._climbed(poses[self._distinct(scores, poses, apart, kept)], stage)
        return scores, poses

    def _climbed(self, poses: Array, stage: _Stage) -> _Found:
        radius = float(np.linalg.norm(poses[:, 0, 1], axis=1).max())
        pixels = int(max(min(stage.pixels, radius / self.levels.finest), _coarse.PIXELS))
        templates = [sheet.template(pixels) for sheet in self.sheets]
        templates = [attrs.evolve(t, basis=t.basis[:, : stage.terms].copy()) for t in templates]
        return Climb(self.levels, templates, self._depths, self.radius, pixels, stage.terms)(
            poses, stage.rounds
        )

    def _distinct(self, scores: Array, poses: Array, apart: float, count: int) -> list[int]:
        """Return the best few that put the tissue in different places."""
        points = self.sheets[len(self.sheets) // 2].points[::4, :3]
        places = (points @ poses[:, [0, -1], :3]).reshape(len(poses), -1, 3)
        radii, waiting = np.linalg.norm(poses[:, 0, 1], axis=1), np.argsort(-scores)
        kept: list[int] = []
        while len(waiting) and len(kept) < count:
            kept.append(best := int(waiting[0]))
            gaps = np.linalg.norm(places[waiting] - places[best], axis=2).mean(axis=1)
            waiting = waiting[gaps > apart * radii[best]]
        return kept

    @property
    def _depths(self) -> Array:
        depths = np.array([sheet.section.depth for sheet in self.sheets])
        return np.asarray(depths - depths.mean())

    def _fit(self, pose: Array, score: float) -> Fit:
        """Lay the sections exactly parallel, and flatten their bends."""
        normal = np.cross(*pose[:, 1:3].mean(axis=0))
        normal /= np.linalg.norm(normal)
        pose = pose.copy()
        pose[:, 1:] -= (pose[:, 1:] @ normal)[..., None] * normal
        planes = (
            Plane(own[[1, 2, 0]].T).after(sheet.to_world.inverse())
            for own, sheet in zip(pose, self.sheets, strict=True)
        )
        return Fit(tuple(planes), float(np.clip(score, 0, 1)))


def _joined(found: Sequence[_Found]) -> _Found:
    scores, poses = map(np.concatenate, zip(*found, strict=True))
    return scores, poses


def _with_bends(planes: Array) -> Array:
    return np.pad(planes, ((0, 0), (0, 0), (0, TERMS - 3), (0, 0)))
