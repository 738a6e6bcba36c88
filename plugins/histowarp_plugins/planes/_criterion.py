"""How a section is compared with cuts of a scan: by the correlation of a matcher's descriptors.

A search makes thousands of small cuts. So they are laid in one tall image for each call of the
matcher, with a row that is not valid between them.
"""

import attrs
import numpy as np

from histowarp.plugin import Array, Grid, Image, Matcher

MARGIN = 2
"""Each image reaches so many pixels past those that are compared, for the matcher's filters."""
BATCH_PIXELS = 2**15
"""Cuts are described in batches of about this size, which stay in the processor's cache."""
EMPTY_ENERGY = 0.2
"""This share of the section's energy is added to a cut's, so that air matches nothing."""


@attrs.frozen
class Criterion:
    """A pose scores its correlation, less `bend_penalty` times the squares of its bending terms.

    Faint structure, whose descriptors are short, is divided by `damping`. By default that
    strengthens it, since the outline would otherwise dominate, and any blob has an outline.
    """

    matcher: Matcher
    bend_penalty: float = 1.5
    damping: float = 0.5

    def for_outlines(self) -> "Criterion":
        """Only strong edges count. They cannot tell a bend from a turn, so the section is stiff."""
        return attrs.evolve(self, bend_penalty=20.0, damping=9.0)

    def describe(self, image: Image) -> Array:
        """Return descriptors as (length, rows, columns)."""
        from histowarp_plugins.planes import _kernels

        vectors = self.matcher.describe(image)
        damped, flat = np.empty(vectors.shape, np.float32), (len(vectors), -1)
        _kernels.damp(vectors.reshape(flat), self.damping, damped.reshape(flat))
        return damped

    def describe_cuts(self, cuts: Array, pixel: float, length: int) -> Array:
        """Return (length, n, rows, columns) for (n, rows, columns) cuts whose `pixel` is in mm."""
        pixels, valid = cuts.reshape(-1, cuts.shape[2]), np.ones(cuts.shape, bool)
        valid[:, 0] = False
        grid = Grid(pixels.shape, (1000 * pixel,) * 2, unit="um")
        image = Image(pixels, valid.reshape(pixels.shape), grid, frame="fixed")
        if len(vectors := self.describe(image)) != length:
            raise ValueError(
                f"matcher {self.matcher.name!r} returned vectors of {length} numbers for the "
                f"section, and of {len(vectors)} for the scan"
            )
        return vectors.reshape(length, *cuts.shape)


def batches(rows: Array, pixels_each: int) -> list[Array]:
    """Divide the numbers of some cuts evenly into batches."""
    return np.array_split(rows, min(len(rows) * pixels_each // BATCH_PIXELS + 1, len(rows)))
