"""What one stage hands to the next. Evaluation landmarks are deliberately not part of it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from histowarp import numerics
from histowarp.interfaces.findings import Doubt, Finding, Note, PartOfWhole
from histowarp.interfaces.matching import Matcher
from histowarp.interfaces.side import Side
from histowarp.values.errors import InputError
from histowarp.values.grid import Grid
from histowarp.values.image import Image
from histowarp.values.transform import Transform

F = TypeVar("F", bound=Finding)

_JOINED_SIDE = 1024
MAX_WORKING_PIXELS = 4096**2
"""The built-in solvers need about 0.5 GB for each million working pixels."""


class _Cache(dict[Hashable, Any]):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Its keys are objects of this process, so another one starts afresh."""
        return _Cache, ()


def _within_limit(_: object, __: object, grid: Grid) -> None:
    if grid.size > MAX_WORKING_PIXELS:
        raise InputError(
            f"a working image of {grid.shape[1]} x {grid.shape[0]} pixels is past the limit of "
            f"{MAX_WORKING_PIXELS:,}: choose a coarser pixel size, and let `refine` add the detail"
        )


@attrs.frozen(eq=False)
class State:
    """The two images, and all that the stages so far have found.

    `transform` maps fixed to moving world points: µm where the pixel size is known, else pixels.
    Solvers work on `grid`, in the fixed world. `confidence` is a map from 0 to 1 in that world.
    `findings`, `doubts` and `notes` are for later stages and the verdict. `evidence` is only for
    people: the run stores its figures, and nothing depends on them. `pieces` is empty until a stage
    calls `split`. `matcher` is the pipeline's. `cache` is shared by all the states of one pair, and
    keeps costly results under keys that name all that they depend on.
    """

    fixed: Side
    moving: Side
    transform: Transform
    grid: Grid = attrs.field(validator=_within_limit)
    evidence: Mapping[str, float] = attrs.field(factory=dict)
    confidence: "numerics.Scan | None" = None
    findings: tuple[Finding, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[Note, ...] = ()
    pieces: tuple["State", ...] = ()
    matcher: Matcher | None = None
    cache: dict[Hashable, Any] = attrs.field(factory=_Cache, repr=False)

    def images(self, grid: Grid | None = None) -> tuple[Image, Image]:
        """Return the fixed image, and the moving image as aligned so far, on one grid.

        The grid is in the fixed world, and is `self.grid` by default. What lies outside it is cut
        off, so a search for the pose looks at each side through `Side.image` instead.
        """
        grid = grid or self.grid
        return self.fixed.image(grid), self.moving.image(grid, self.transform)

    def refined(self, residual: Transform) -> "State":
        """Add a correction, in world units, that maps the first of `images` to the second."""
        return attrs.evolve(self, transform=residual.then(self.transform))

    def noting(self, **figures: float) -> "State":
        """Return a state with more `evidence`."""
        return attrs.evolve(self, evidence={**self.evidence, **figures})

    def reporting(self, news: Finding | Doubt | Note) -> "State":
        """Return a state with one more doubt or note, or a finding in place of any of its type."""
        if isinstance(news, Doubt):
            return attrs.evolve(self, doubts=(*self.doubts, news))
        if isinstance(news, Note):
            return attrs.evolve(self, notes=(*self.notes, news))
        others = (finding for finding in self.findings if type(finding) is not type(news))
        return attrs.evolve(self, findings=(*others, news))

    def finding(self, kind: type[F]) -> F | None:
        """Return the finding of this type, if a stage has reported one."""
        return next((found for found in self.findings if isinstance(found, kind)), None)

    def split(self, transform: "numerics.Piecewise") -> "State":
        """Return a state with one of `pieces` for each route of a transform from fixed to moving.

        The stages that follow then run on each piece, and see nothing of the others.
        """

        def piece(route: "numerics.Route") -> State:
            fixed = self.fixed.within(*transform.source.mask(route.source))
            moving = self.moving.within(*transform.target.mask(route.target))
            if fixed.guides is not None and moving.guides is not None:
                own = np.isin(transform.source(fixed.guides), route.source)
                own &= np.isin(transform.target(moving.guides), route.target)
                fixed = attrs.evolve(fixed, guides=fixed.guides[own] if own.any() else None)
                moving = attrs.evolve(moving, guides=moving.guides[own] if own.any() else None)
            grid = self.grid.around(fixed.tissue_points, self.grid.pixel, 4 * self.grid.pixel)
            shares = (
                fixed.tissue_area / self.fixed.tissue_area,
                moving.tissue_area / self.moving.tissue_area,
            )
            own_state = attrs.evolve(
                self, fixed=fixed, moving=moving, transform=route.transform, grid=grid, doubts=()
            )
            return own_state.reporting(PartOfWhole(min(max(shares), 1.0)))

        guessing = attrs.evolve(transform, guessing=True)
        return attrs.evolve(self, transform=guessing, pieces=tuple(map(piece, transform.routes)))

    def each_piece(self, change: Callable[["State"], "State"]) -> "State":
        """Change every piece and join them again. A state that is not split is one piece."""
        if not self.pieces:
            return change(self)
        return self.joined(numerics.parallel_map(change, self.pieces))

    def joined(self, pieces: Sequence["State"]) -> "State":
        """Return this split state with other states for its pieces, and a transform to match."""
        transform = self.transform
        assert isinstance(transform, numerics.Piecewise)
        pairs = list(zip(transform.routes, pieces, strict=True))
        if any(route.transform is not piece.transform for route, piece in pairs):
            routes = tuple(attrs.evolve(route, transform=piece.transform) for route, piece in pairs)
            transform = attrs.evolve(transform, routes=routes)
        corners, first = np.vstack([piece.grid.corners for piece in pieces]), pieces[0]
        finest = min(piece.grid.pixel for piece in pieces)
        return attrs.evolve(
            self,
            fixed=attrs.evolve(self.fixed, appearance=first.fixed.appearance),
            moving=attrs.evolve(self.moving, appearance=first.moving.appearance),
            transform=transform,
            grid=self.grid.around(corners, finest).fitted(_JOINED_SIDE),
            evidence={**self.evidence, **first.evidence},
            pieces=tuple(pieces),
        )
