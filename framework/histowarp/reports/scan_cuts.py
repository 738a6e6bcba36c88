"""Draws sections' planes on three cuts of a scan, which lie as in a radiologist's viewer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from histowarp.inputs.volumes import PlaneImage
from histowarp.values.arrays import Array
from histowarp.values.volume import Plane, Volume

_SIDE, _GAP, _TEXT = 440, 6, 17
"""In pixels."""
_FIELD = 1.7
"""A cut is so many times as wide as the tissue."""
_LINE, _LETTER = (255, 214, 51), (120, 220, 255)
_CLASSES = np.array([(255, 60, 60), (60, 220, 90), (90, 130, 255), (255, 120, 230), (0, 230, 230)])
_LABEL_OPACITY = 0.45


class _View(NamedTuple):
    """The world's directions to a picture's `right` and `down`, and its edges' `letters`."""

    name: str
    right: tuple[int, int, int]
    down: tuple[int, int, int]
    letters: str


_VIEWS = (
    _View("axial", (-1, 0, 0), (0, -1, 0), "RLAP"),
    _View("coronal", (-1, 0, 0), (0, 0, -1), "RLSI"),
    _View("sagittal", (0, -1, 0), (0, 0, -1), "APSI"),
)


def draw_cuts(
    volume: Volume,
    sections: Mapping[str, Sequence[Array]],
    normal: Array,
    labels: Volume | None = None,
) -> Array:
    """Return an RGB picture. Each named section has its outlines (n, 3), across one `normal`.

    The cuts pass through the middle of the `labels`, which they show, or else of the tissue. The
    one that is most nearly parallel to the sections shows the outline of the nearest.
    """
    places = np.vstack([ring for rings in sections.values() for ring in rings])
    middle = through = (places.min(axis=0) + places.max(axis=0)) / 2
    if labels is not None and labels.voxels.any():
        through = labels.to_world(np.median(np.argwhere(labels.voxels), axis=0))
    pixel = _FIELD * float(np.ptp(places, axis=0).max()) / _SIDE
    planes = [_plane(view, middle, through, pixel) for view in _VIEWS]
    window, shape = (slice(0, _SIDE),) * 2, (_SIDE, _SIDE)
    values = np.array([PlaneImage(volume, plane, shape).read(0, window) for plane in planes])
    low, high = np.nanpercentile(values, [0.5, 99.5]) if np.isfinite(values).any() else (0, 1)
    greys = 255 * np.nan_to_num((values - low) / ((high - low) or 1)).clip(0, 1)
    face_on = max(planes, key=lambda plane: abs(plane.normal @ normal))
    nearest = min(sections, key=lambda name: abs((sections[name][0][0] - through) @ normal))
    picture = Image.new("RGB", (3 * _SIDE + 2 * _GAP, _SIDE), "white")
    for number, (view, plane, grey) in enumerate(zip(_VIEWS, planes, greys, strict=True)):
        pixels = np.repeat(grey, 3, axis=2)
        if labels is not None:
            own = PlaneImage(labels, plane, shape).read_labels(window)[..., 0].astype(int)
            tint = _CLASSES[(own - 1) % len(_CLASSES)]
            pixels += (own > 0)[..., None] * _LABEL_OPACITY * (tint - pixels)
        draw = ImageDraw.Draw(panel := Image.fromarray(pixels.astype(np.uint8)))
        if plane is face_on:
            for ring in sections[nearest]:
                draw.line(plane.nearest(ring).ravel().tolist(), _LINE, 2)
            _write(draw, (_SIDE - 6, 4), nearest, "ra", _LINE)
        else:
            _draw_crossings(draw, plane, sections, normal)
        _draw_letters(draw, view, float(through @ np.abs(plane.normal)))
        picture.paste(panel, (number * (_SIDE + _GAP), 0))
    return np.asarray(picture)


def _plane(view: _View, middle: Array, through: Array, pixel: float) -> Plane:
    steps = pixel * np.array([view.right, view.down])
    plane = Plane(np.column_stack([*steps, middle - (_SIDE - 1) / 2 * steps.sum(axis=0)]))
    return plane.shifted(float((through - middle) @ plane.normal))


def _draw_crossings(
    draw: ImageDraw.ImageDraw, cut: Plane, sections: Mapping[str, Sequence[Array]], normal: Array
) -> None:
    """Draw the line in which each section's plane meets the cut, as long as its tissue."""
    along = np.cross(normal, cut.normal)
    along /= np.linalg.norm(along)
    written: list[Array] = []
    for name, rings in sections.items():
        places = np.vstack(rings)
        reach = (places @ along).min(), (places @ along).max()
        heights = [[places[0] @ normal, cut.matrix[:, 2] @ cut.normal, end] for end in reach]
        ends = cut.nearest(np.linalg.solve([normal, cut.normal, along], np.transpose(heights)).T)
        draw.line(ends.ravel().tolist(), _LINE, 2 if len(sections) == 1 else 1)
        end = ends[ends.sum(axis=1).argmax()]
        upright = np.ptp(ends[:, 1]) > np.ptp(ends[:, 0])
        room = _TEXT * (len(name) / 1.6 if upright else 1)
        if all(abs(end - other)[int(not upright)] > room for other in written):
            left = end[0] + 4 if upright else min(end[0] + 4, _SIDE - _TEXT * len(name) / 1.9)
            _write(draw, (left, end[1]), name, "ma" if upright else "lm", _LINE)
            written.append(end)


def _draw_letters(draw: ImageDraw.ImageDraw, view: _View, height: float) -> None:
    half, far = _SIDE / 2, _SIDE - 6
    places = ((6, half), "lm"), ((far, half), "rm"), ((half, 4), "ma"), ((half, far), "md")
    for letter, (place, anchor) in zip(view.letters, places, strict=True):
        _write(draw, place, letter, anchor, _LETTER)
    _write(draw, (6, far), f"{view.name} at {height:.3g} mm", "ld", (255, 255, 255))


def _write(
    draw: ImageDraw.ImageDraw,
    place: tuple[float, float],
    text: str,
    anchor: str,
    colour: tuple[int, int, int],
) -> None:
    font = ImageFont.load_default(_TEXT)
    draw.text(place, text[-24:], colour, font, anchor, stroke_width=1, stroke_fill="black")
