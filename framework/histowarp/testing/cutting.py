"""What cutting and mounting do to a section. Places are in µm from the slide's centre."""

import attrs
import numpy as np

from histowarp.values.arrays import Array, Points
from histowarp.values.transform import Affine, rotation


@attrs.frozen(kw_only=True)
class Cut:
    """`angle` is in degrees. The rest is in µm: typical displacements, and widths at the rim.

    `stretch` varies over centimetres and `ripple` over a millimetre or two. `apart` is how far a
    third of the section has floated off, turning as it went.
    """

    seed: int = 0
    angle: float = 0.0
    mirrored: bool = False
    shrinkage: tuple[float, float] = (0.97, 0.95)
    stretch: float = 450.0
    ripple: float = 0.0
    tear: float = 1400.0
    fold: float = 700.0
    apart: float = 0.0

    def to_block(self, points: Points) -> tuple[Points, Array]:
        """Return where on the block's face each point came from, and its layers of tissue.

        A tear has no layer, and a fold has two.
        """
        random = np.random.default_rng([self.seed, 1])
        turn = rotation(np.radians(self.angle)) * (-1 if self.mirrored else 1, 1)
        flat = np.einsum("ni,ij->nj", points, turn) / self.shrinkage + random.normal(0, 600, 2)
        heading = random.uniform(0, 2 * np.pi)
        flat, in_gap = _floated(flat, heading + 4.4, self.apart)
        closed, in_tear = _wedge(flat, heading, self.tear)
        spread, in_fold = _wedge(flat, heading + 2.4, -self.fold)
        bends = _waves(flat, random, self.stretch, 38_000) + _waves(flat, random, self.ripple, 2500)
        return flat + closed + spread + bends, (1 - in_tear + in_fold) * ~in_gap


def _floated(points: Points, heading: float, distance: float) -> tuple[Points, Array]:
    """Bring back the part beyond a ragged line, and say which points lie in the gap it left."""
    if distance == 0:
        return points, np.zeros(len(points), bool)
    outwards = np.array([np.cos(heading), np.sin(heading)])

    def beyond(places: Points) -> Array:
        along = places[:, 1] * outwards[0] - places[:, 0] * outwards[1]
        return np.asarray((places * outwards).sum(axis=1) > 7000 + 900 * np.sin(along / 2500))

    turn = rotation(min(distance / 30_000, 0.45))
    home = Affine.about(turn, (14_000 + distance) * outwards, 14_000 * outwards)(points)
    on_piece = beyond(home) & beyond(points)
    return np.where(on_piece[:, None], home, points), beyond(points) & ~on_piece


def _wedge(points: Points, heading: float, width: float) -> tuple[Points, Array]:
    """Undo a wedge that opens towards the rim; a negative `width` overlaps instead."""
    along = points[:, 0] * np.cos(heading) + points[:, 1] * np.sin(heading)
    across = points[:, 1] * np.cos(heading) - points[:, 0] * np.sin(heading)
    across = across + 350 * np.sin(along / 1300) * (width > 0)
    half = width / 2 * np.interp(along, [9000, 22_000, 27_000, 31_000], [0, 1, 1, 0])
    shift = -np.sign(across) * half * np.exp(-np.abs(across) / 9000)
    normal = np.array([-np.sin(heading), np.cos(heading)])
    return shift[:, None] * normal, (np.abs(across) < np.abs(half)).astype(int)


def _waves(points: Points, random: np.random.Generator, size: float, wavelength: float) -> Points:
    total = np.zeros_like(points)
    for axis in (0, 1, 0, 1, 0, 1) if size else ():
        heading, phase = random.uniform(0, 2 * np.pi, 2)
        along = points[:, 0] * np.cos(heading) + points[:, 1] * np.sin(heading)
        cycles = along / (wavelength * random.uniform(0.7, 1.4))
        total[:, axis] += size / np.sqrt(3) * np.sin(2 * np.pi * cycles + phase)
    return total
