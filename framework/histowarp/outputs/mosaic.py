"""Joins the parts of one section, each on a slide of its own, into one image.

Every pixel comes from one part, so values stay as they were scanned and no cell is blended with
another. A place belongs to the part whose tissue it lies deepest in, or else nearest to: the
largest signed distance. Seams thus run along the middle of each gap or overlap, and one slide's
glass never hides another's tissue.
"""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from histowarp import numerics
from histowarp.outputs.layers import Layer
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid, Window
from histowarp.values.progress import log
from histowarp.values.source import Channel, ImageSource

_SEAM_SIDE = 1536
"""Seams are laid out on a grid of this many pixels along the canvas."""
_NOBODY = 0
_MOST_HIDDEN = 0.2
"""Parts of one section overlap only at their cut edges: by less than this share of their tissue."""
_MOST_CUT_OFF = 0.01


class Mosaic(ImageSource):
    """The parts lie on one canvas, and have the same channels."""

    def __init__(self, parts: Sequence[Layer]) -> None:
        _check_alike(parts)
        self._parts = parts
        first, infos = parts[0].image, [part.image.info for part in parts]
        self._grid = first.canvas.grid
        for part in parts:
            _warn_if_cut_off(part)
        self._owners = _owners(parts, self._grid.fitted(_SEAM_SIDE))
        same_profile = len({info.icc_profile for info in infos}) == 1
        if not same_profile:
            log.warning("the parts have different colour profiles, so the mosaic has none")
        self.info = attrs.evolve(
            first.info,
            lossy=all(info.lossy for info in infos),
            icc_profile=first.info.icc_profile if same_profile else None,
        )

    def read(self, level: int, window: Window) -> Array:
        shape = [side.stop - side.start for side in window]
        pixels = np.empty((*shape, len(self.info.channels)), self.info.dtype)
        pixels[0] = self._parts[0].image.fill
        pixels[1:] = pixels[0]
        for _, own, shown in self.shares(level, window):
            if shown.all():
                return own
            np.copyto(pixels, own, where=shown[..., None])
        return pixels

    def shares(self, level: int, window: Window) -> Iterator[tuple[int, Array, Array]]:
        """Yield each part's number, its pixels in the window, and where those are shown."""
        grid = self._grid.reduced(2**level).crop(window)
        near = self._owners.near(grid.corners).tolist()
        owners = np.full(grid.size, near[0]) if len(near) == 1 else self._owners(grid.points())
        owners = owners.reshape(grid.shape)
        left = np.zeros(grid.shape, bool)
        for label in set(near) - {_NOBODY}:
            own, covered = self._parts[label - 1].image.read_covered(level, window)
            left |= (owners == label) & ~covered
            yield label - 1, own, (owners == label) & covered
        # A slide ends more exactly than the seams are drawn, and any other that is there fills in.
        for number, part in enumerate(self._parts):
            if left.any():
                own, covered = part.image.read_covered(level, window)
                yield number, own, left & covered
                left &= ~covered

    def coverage(self) -> ImageSource:
        """Return an image with a channel for each part, which is 255 where that part is shown."""
        return _Shares(self, tuple(Channel(part.name) for part in self._parts))


class _Shares(ImageSource):
    def __init__(self, mosaic: Mosaic, channels: tuple[Channel, ...]) -> None:
        self._mosaic = mosaic
        self.info = attrs.evolve(mosaic.info, dtype=np.dtype(np.uint8), channels=channels)

    def read(self, level: int, window: Window) -> Array:
        shape = [side.stop - side.start for side in window]
        mask = np.zeros((*shape, len(self.info.channels)), np.uint8)
        for number, _, shown in self._mosaic.shares(level, window):
            mask[shown, number] = 255
        return mask


def _check_alike(parts: Sequence[Layer]) -> None:
    def kind(part: Layer) -> str:
        info = part.image.info
        names = (channel.name or f"channel {n}" for n, channel in enumerate(info.channels, 1))
        return f"{', '.join(names)} as {info.dtype}"

    for part in parts[1:]:
        if kind(part).casefold() != kind(parts[0]).casefold():
            raise InputError(
                f"the parts of a mosaic need the same channels and type, but {parts[0].name} has "
                f"{kind(parts[0])}, and {part.name} has {kind(part)}"
            )


def _warn_if_cut_off(part: Layer) -> None:
    tissue, grid = part.tissue, part.image.canvas.grid
    places = part.image.transform.inverse()(
        tissue.grid.points()[tissue.covers(tissue.grid).ravel()]
    )
    beyond = ((places < grid.corners[0]) | (places > grid.corners[2])).any(axis=1)
    if beyond.sum() > _MOST_CUT_OFF * len(beyond):
        log.warning(
            f"{beyond.mean():.0%} of the tissue of {part.name} lies beyond the mosaic's edge: "
            "--crop all keeps it"
        )


def _owners(parts: Sequence[Layer], grid: Grid) -> "numerics.Territories":
    """Number each place by the part that is shown there, from 1."""
    labels, deepest = np.full(grid.shape, _NOBODY), np.full(grid.shape, -np.inf)
    tissues = [part.tissue.covers(grid, part.image.transform) for part in parts]
    for label, (part, tissue) in enumerate(zip(parts, tissues, strict=True), 1):
        depth = np.where(_reach(part, grid), _signed_distance(tissue), -np.inf)
        labels[depth > deepest] = label
        np.maximum(deepest, depth, out=deepest)
    for label, (part, tissue) in enumerate(zip(parts, tissues, strict=True), 1):
        hidden = (labels[tissue] != label).mean() if tissue.any() else 0
        if hidden > _MOST_HIDDEN:
            log.warning(
                f"{hidden:.0%} of the tissue of {part.name} lies under other parts, and is not "
                "shown: check its place. Slides of the same tissue are merged without --mosaic"
            )
    return numerics.Territories(grid, labels)


def _reach(part: Layer, grid: Grid) -> Array:
    """Return where a part may be shown: on its slide, and within the user's mask if it has one."""
    frame = numerics.Scan.of(np.ones((1, 1), bool), part.image.scan.grid.with_shape((1, 1)))
    masked = part.masked_on(grid)
    return numerics.dilate(
        frame.covers(grid, part.image.transform) if masked is None else masked, 2
    )


def _signed_distance(inside: Array) -> Array:
    from scipy.ndimage import distance_transform_edt

    if inside.all() or not inside.any():
        return np.full(inside.shape, sum(inside.shape) * (1 if inside.any() else -1))
    return np.asarray(distance_transform_edt(inside) - distance_transform_edt(~inside))
