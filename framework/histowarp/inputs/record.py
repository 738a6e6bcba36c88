"""What a run remembers of an image."""

from pathlib import Path

import attrs

from histowarp.values.grid import Grid


@attrs.frozen(kw_only=True)
class ImageRecord:
    """One side of a run. An array has no `path`, and neither has a volume's frame.

    `tissue` is the box (left, top, right, bottom) of the tissue, in world units. `marks` are the
    paths of its landmarks, guides and masks.
    """

    grid: Grid
    path: Path | None = None
    digest: str = ""
    marks: tuple[str, ...] = ()
    pixel_size_source: str = ""
    channel: str | None = None
    scene: int | None = None
    plane: int | None = None
    viewer_origin: tuple[float, float] = (0.0, 0.0)
    tissue: tuple[float, ...] | None = None
