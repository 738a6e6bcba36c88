"""Where a file that `warp` or `merge` wrote lies on the image that it was carried onto."""

import json

import attrs

from histowarp.values.grid import Grid


@attrs.frozen
class Place:
    """The file's pixels as a `grid` in the pixels of an image of (rows, columns) `within`.

    `digest` is that image's, if it is known.
    """

    grid: Grid
    within: tuple[int, int]
    digest: str = ""

    def to_text(self) -> str:
        """Return ASCII for a writer to store."""
        return json.dumps(attrs.asdict(self))

    @classmethod
    def from_text(cls, text: object, shape: tuple[int, int]) -> "Place | None":
        """Return what `to_text` stored, unless the image has since been given another `shape`."""
        try:
            stored = json.loads(str(text))
            place = cls(Grid(**stored["grid"]), Grid(stored["within"]).shape, str(stored["digest"]))
        except (ValueError, LookupError, TypeError):
            return None
        return place if place.grid.shape == shape else None
