"""What the search for a plane adds to a verdict."""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp.interfaces.planes import Fit
from histowarp.pairs.result import Result
from histowarp.values.arrays import Array, Points
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Volume

# These were chosen on the data of docs/performance.md.
_ABSENT, _WEAK = 0.2, 0.25
_AS_WELL, _MIRROR_AS_WELL = 0.9, 0.8
_POSE_LEAD = 2.5
"""A plane's lead of 1.25 counts as a pose's of 1.6, which the built-in judge takes as clear."""
_TELLING = 0.3
"""Below this match, foreign tissue leads its rivals as often as not."""
_MIRROR_MISS, _SYMMETRIC = 0.12, 0.9
_SAMPLES = 20_000


@attrs.frozen
class SearchVerdict:
    verdict: Verdict
    reasons: tuple[str, ...]
    figures: dict[str, float]
    absent: str

    @property
    def pose_lead(self) -> float:
        """The plane's lead, on the scale of the pose search's."""
        telling = self.figures["plane_match"] >= _TELLING
        return 1 + _POSE_LEAD * (self.figures["plane_lead"] - 1) * telling

    def applied(self, result: Result) -> Result:
        """The worse of the two verdicts holds, and its reasons come first."""
        if Verdict.FAILED in (self.verdict, result.verdict):
            evidence = {**result.evidence, **self.figures}
            return attrs.evolve(
                result, verdict=Verdict.FAILED, reasons=(self.absent,), evidence=evidence
            )
        ours = self.verdict.severity >= result.verdict.severity and self.verdict != Verdict.GOOD
        reasons = (*self.reasons, *result.reasons) if ours else (*result.reasons, *self.reasons)
        return attrs.evolve(
            result,
            verdict=self.verdict if ours else result.verdict,
            reasons=reasons,
            evidence={**result.evidence, **self.figures},
        )


def search_verdict(
    volume: Volume, fits: Sequence[Fit], tissue: Points, calibrated: bool
) -> SearchVerdict:
    """`tissue` are points in the world that the fits' planes map."""
    best, *others = fits
    own, doubts, rival = _places(best, tissue), [], 0.0
    for other in others:
        places = _places(other, tissue)
        if other.match > _MIRROR_AS_WELL * best.match and _is_mirror_image(volume, own, places):
            doubts.append("the specimen is symmetric, so its left and right are undecided")
        elif other.match < _AS_WELL * best.match:
            rival = max(rival, other.match)
        elif not rival:
            rival, apart = other.match, np.linalg.norm(places - own, axis=1).mean()
            doubts.append(f"another plane, {apart:.2g} mm from this one, fits about as well")
    figures = {"plane_match": best.match, "plane_lead": min(best.match / (rival + 1e-9), 10)}
    absent = "no plane matches the section, so it is probably not in the scan"
    if not calibrated:
        absent += "; if it shows only part of a cross-section, give its pixel size"
    if best.match < _WEAK:
        doubts.insert(0, "even the best plane is little like the section")
    by_chance = best.match < _ABSENT or (best.match < _WEAK and rival > _AS_WELL * best.match)
    verdict = Verdict.FAILED if by_chance else Verdict.DOUBTFUL if doubts else Verdict.GOOD
    return SearchVerdict(verdict, tuple(dict.fromkeys(doubts)), figures, absent)


def _places(fit: Fit, tissue: Points) -> Array:
    return np.vstack(
        [plane(tissue[:: len(tissue) // 200 + 1]) for plane in (fit.planes[0], fit.planes[-1])]
    )


def _is_mirror_image(volume: Volume, own: Array, other: Array) -> bool:
    """Say whether a mirror swaps two sets of places, and leaves the volume as it is."""
    normal = np.linalg.svd(other - own, full_matrices=False)[2][0]
    offset = ((own + other) @ normal).mean() / 2

    def mirrored(places: Array) -> Array:
        return np.asarray(places - 2 * (places @ normal - offset)[:, None] * normal)

    radius = np.sqrt(own.var(axis=0).sum())
    if np.linalg.norm(mirrored(own) - other, axis=1).mean() > _MIRROR_MISS * radius:
        return False
    random = np.random.default_rng(0)
    places = random.choice(own, _SAMPLES) + random.normal(0, radius / 3, (_SAMPLES, 3))
    last = np.subtract(volume.voxels.shape, 1)
    values = (
        np.nan_to_num(
            volume.voxels[tuple(np.clip(np.rint(volume.to_voxels(at)), 0, last).astype(int).T)]
        )
        for at in (places, mirrored(places))
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool(np.corrcoef(*values)[0, 1] > _SYMMETRIC)
