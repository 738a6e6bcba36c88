"""Turns the search for a plane into each section's doubts, notes and figures.

A plane is believed only if it beats the rivals that the same search found. A rival that is the
plane's mirror image in a symmetric specimen is named as such, since `--seen-from` settles it.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp.inputs.scans import OpenScan
from histowarp.interfaces.planes import Fit, Section, Support
from histowarp.pairs.on_plane import on_plane
from histowarp.pairs.result import Result
from histowarp.runs.record import Location
from histowarp.values.arrays import Array
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Volume
from histowarp.volumes.locating.locator import Locator, tissue_of

# These were chosen on the data of docs/performance.md.
_ABSENT = 0.2
"""A section whose best match is lower is not in the scan."""
_MIRROR_MATCH = 0.8
"""A mirror image is a doubt if it has this share of the best match."""
_MIRROR_MISS = 0.12
"""Two fits are mirror images to within this share of the tissue's radius."""
_SYMMETRIC = 0.9
"""A scan is symmetric if it correlates so well with its own mirror image."""
_SAMPLES = 20_000
_SAME_TILT = np.cos(np.radians(8))
_MOST_LEAD = 10.0
"""The lead that is reported where there is no rival."""


@attrs.frozen(kw_only=True)
class PlaneEvidence:
    """If the section is not in the scan, `absent` says so. `notes` change no verdict."""

    absent: str
    by_outlines: bool
    doubts: tuple[str, ...]
    notes: tuple[str, ...]
    depth_error: float | None
    figures: dict[str, float]

    def applied(self, result: Result, location: Location, locator: Locator) -> Result:
        """Make a section's run onto its plane a located one."""
        confirmed = result.verdict == Verdict.GOOD
        verdict = Verdict.of(believed=confirmed, plausible=not self.absent)
        reasons = (self.absent,) if verdict == Verdict.FAILED else (*result.reasons, *self.notes)
        result = attrs.evolve(
            result,
            verdict=verdict,
            reasons=reasons,
            evidence={**result.evidence, **self.figures},
            context=attrs.evolve(result.context, reference=f"its plane in {locator.scan.name}"),
        )
        doubts = () if verdict == Verdict.FAILED else self.doubts
        location = attrs.evolve(location, doubts=doubts, depth_error=self.depth_error)
        return on_plane(result, location, locator.scan)


def plane_evidence(
    locator: Locator, sections: Sequence[Section], fits: Sequence[Fit]
) -> list[PlaneEvidence]:
    (best, *others), lead, weak = fits, locator.finder.lead, locator.finder.weak
    own = _places(best, sections)
    mirrors = [
        other
        for other in others
        if other.match > _MIRROR_MATCH * best.match
        and _is_mirror_image(locator.volume, own, _places(other, sections))
    ]
    rivals = [other for other in others if other not in mirrors]
    each_checked = len(sections) > 1 and bool(best.supports)
    if each_checked:  # Every section has met the rivals of this tilt by itself.
        normal = best.planes[0].normal
        rivals = [fit for fit in rivals if abs(fit.planes[0].normal @ normal) < _SAME_TILT]
    rival = max(rivals, key=lambda fit: fit.match, default=None)
    shared = []
    if rival and rival.match * lead > best.match:
        apart = np.linalg.norm(_places(rival, sections) - own, axis=1).mean()
        shared.append(f"another plane, {apart:.2g} mm from this one, fits about as well")
    if mirrors:
        shared.append(
            "the specimen is symmetric, so its left and right are undecided: give --seen-from"
        )

    def evidence(support: Support | None) -> PlaneEvidence:
        match, rival_match = best.match, rival.match if rival else 0.0
        doubts, notes = list(shared), []
        if support and each_checked:
            match, rival_match = support.match, support.rival
            doubts += _own_doubts(support, lead)
            notes += _notes(support)
        is_absent = match < _ABSENT or (match < weak and rival_match * lead > match)
        if match < weak:
            doubts.insert(0, "even the best plane is little like the section")
        if best.by_outlines:
            doubts.insert(0, "it follows the mask's outline, and shares little else with the scan")
        return PlaneEvidence(
            absent=_why_absent(sections[0], locator.scan) if is_absent else "",
            by_outlines=best.by_outlines,
            doubts=tuple(doubts),
            notes=tuple(notes),
            depth_error=support.depth_error if support else None,
            figures={
                "plane_match": match,
                "plane_lead": min(match / (rival_match + 1e-9), _MOST_LEAD),
            },
        )

    return [evidence(support) for support in best.supports or [None] * len(sections)]


def _own_doubts(support: Support, lead: float) -> list[str]:
    if support.rival > lead * support.match:
        return ["it fits another place better than the one that its z gives: check its z"]
    if support.rival * lead > support.match:
        return [
            "it fits another place about as well, and lies where its z and its neighbours put it"
        ]
    return []


def _notes(support: Support) -> list[str]:
    if abs(support.moved) <= support.depth_error:
        return []
    way = "later" if support.moved > 0 else "earlier"
    return [f"it was moved to where it fits, {abs(support.moved):.2g} mm {way} than its z says"]


def _why_absent(section: Section, scan: OpenScan) -> str:
    reason = "no plane matches the section, so it is probably not in the scan"
    if not section.image.grid.calibrated:
        return f"{reason}; if it shows only part of a cross-section, give its pixel size"
    if scan.mm_assumed:
        return f"{reason}; if the scan's header does not count mm, give --scan-voxel-size"
    return reason


def _places(fit: Fit, sections: Sequence[Section]) -> Array:
    return np.vstack([fit.planes[n](tissue_of(sections[n])) for n in (0, -1)])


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
