"""Where a located section lies in its scan, in a radiologist's words."""

import numpy as np

from histowarp import numerics
from histowarp.runs.record import Run
from histowarp.values.arrays import Array
from histowarp.values.volume import SIDES

PLACE_HEADINGS = {
    **{f"centre_{axis}_mm": f"centre {axis} (mm)" for axis in "xyz"},
    "tilt_degrees": "tilt (°)",
    "depth_uncertainty_mm": "depth within (mm)",
}
_SMALL_MM = 5
"""The centre of a smaller section is given to more decimals."""
_ACROSS = "sagittal", "coronal", "axial"


def tissue_in_scan(run: Run) -> list[Array]:
    """Return the outlines of the section's tissue, as rings (n, 3) in the scan's world."""
    assert run.location is not None
    pieces = [piece for piece in run.pieces if piece.placed] or run.pieces
    to_plane = numerics.best_guess(run.transform).inverse().then(run.fixed.grid.to_pixels)
    return [
        run.location.plane(to_plane(run.moving.grid.to_world(ring)))
        for piece in pieces
        for ring in piece.moving_outline
    ]


def place_of(run: Run) -> dict[str, object]:
    """Return a located run's columns of `summary.csv`."""
    assert run.location is not None
    rings, normal = tissue_in_scan(run), run.location.plane.normal
    places = np.vstack(rings)
    centre = (places.min(axis=0) + places.max(axis=0)) / 2
    centre -= ((centre - places[0]) @ normal) * normal
    axis = int(np.abs(normal).argmax())
    # The viewer looks along x × y of the section, which a mirrored one reverses.
    mirrored = numerics.nearest_affine(run.transform, run.grid).mirrored
    towards_viewer = normal if mirrored else -normal
    error = run.location.depth_error
    return {
        **{
            f"centre_{name}_mm": round(float(at), 2 if np.ptp(places) > _SMALL_MM else 4)
            for name, at in zip("xyz", centre, strict=True)
        },
        "orientation": _ACROSS[axis],
        "tilt_degrees": round(float(np.degrees(np.arccos(min(abs(normal[axis]), 1)))), 1),
        "nearest_slice": run.location.nearest_slice,
        "seen_from": max(SIDES, key=lambda side: towards_viewer @ SIDES[side]),
        "depth_uncertainty_mm": error and float(f"{error:.2g}"),
    }


def describe_place(run: Run) -> str:
    """Return `place_of` as a sentence, which is empty for a run that is not located."""
    if run.location is None:
        return ""
    place = place_of(run)
    centre = ", ".join(f"{place[f'centre_{axis}_mm']:g}" for axis in "xyz")
    parts = (
        f"centre at ({centre}) mm",
        f"{place['tilt_degrees']}° from {place['orientation']}",
        place["nearest_slice"] and f"nearest to slice {place['nearest_slice']}",
        f"seen from {place['seen_from']}",
        place["depth_uncertainty_mm"] and f"depth within {place['depth_uncertainty_mm']} mm",
    )
    return ", ".join(str(part) for part in parts if part)
