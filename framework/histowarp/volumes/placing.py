"""Gives each section an ordinary run into the volume's frame."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import attrs
import numpy as np

from histowarp import numerics
from histowarp.cohorts.manifest import Row
from histowarp.cohorts.resuming import keep_or_make
from histowarp.composition.execution import starting_pose
from histowarp.composition.pipeline import Pipeline
from histowarp.composition.steps import Step
from histowarp.inputs.record import ImageRecord
from histowarp.interfaces.judgement import Judgement
from histowarp.pairs.register import versions_of
from histowarp.pairs.result import Result, load
from histowarp.reports.pictures import Display
from histowarp.runs.pieces import Piece, radii_at
from histowarp.runs.record import Context, Run
from histowarp.runs.summaries import Outcome
from histowarp.values.arrays import Array
from histowarp.values.digests import digest
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine, Transform
from histowarp.volumes.mending import Model, mended

_NODES = 96
_BACKDROP_SIDE = 1024


@attrs.frozen
class Neighbour:
    """A link's run, the other section's pose and distance in z, and which side of the run it is."""

    folder: Path
    to_volume: Affine
    distance: float
    is_fixed: bool


@attrs.frozen(kw_only=True)
class Placement:
    """`to_volume` is the pose of the section's photograph, whose run is `onto_photograph`.

    Without a photograph it is the section's own, and its `neighbours` even out its distortion.
    A section in pieces has a `model` instead.
    """

    row: Row
    record: ImageRecord
    folder: Path
    frame: Grid
    to_volume: Affine
    judgement: Judgement
    onto_photograph: Path | None = None
    neighbours: Sequence[Neighbour] = ()
    model: Model | None = None
    pipeline: Pipeline
    report: bool
    overwrite: bool

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def files(self) -> list[Path]:
        return [*self.row.files, self.folder]

    @property
    def _annotations(self) -> Path | None:
        return self.row.annotations and self.row.annotations.resolve()

    def __call__(self) -> Outcome:
        folders = [n.folder for n in self.neighbours] + [*filter(None, [self.onto_photograph])]
        folders += [self.model.folder] if self.model else []
        runs = [load(folder, registry=self.pipeline.registry) for folder in folders]
        poses = [
            pose.matrix.round(4).tolist()
            for pose in (self.to_volume, *(n.to_volume for n in self.neighbours))
        ]
        if self.model:
            poses.append(self.model.to_neighbour(self.frame.fitted(8).points()).round(2).tolist())
        make = self._in_pieces if self.model else self._among_neighbours
        distances = [n.distance for n in self.neighbours]
        known = self.record, self._annotations, self.frame, self.judgement, distances
        return keep_or_make(
            self.name,
            self.folder,
            "../index.html",
            digest(poses, known, [(r.fingerprint, r.fixed.digest, r.moving.digest) for r in runs]),
            partial(self._through_photograph if self.onto_photograph else make, runs),
            report=self.report,
            overwrite=self.overwrite,
            inputs=self.row.files,
            registry=self.pipeline.registry,
        )

    def _through_photograph(self, runs: list[Result]) -> Result:
        (run,) = runs
        back = self.to_volume.inverse()
        marks = run.landmarks and attrs.evolve(
            run.landmarks, fixed=self.to_volume(run.landmarks.fixed)
        )
        backdrop = self._backdrop(run.view("fixed"), back)
        placed = self._result(
            run.moving, {"stack": back.then(run.transform)}, backdrop, "its photograph"
        )
        to_frame = run.fixed.grid.to_world.then(self.to_volume)
        pieces = tuple(self._in_frame(piece, to_frame, back) for piece in run.pieces)
        return attrs.evolve(
            placed,
            hints=_masks(run, "moving"),
            metrics=run.metrics,
            landmarks=marks,
            pieces=pieces,
            unmatched=run.unmatched,
        )

    def _in_pieces(self, runs: list[Result]) -> Result:
        (run,), model = runs, self.model
        assert model is not None
        own, other = (run.moving, run.fixed) if model.is_fixed else (run.fixed, run.moving)
        backdrop = self._backdrop(
            run.view("fixed" if model.is_fixed else "moving"), model.to_neighbour
        )
        placed = self._result(
            own,
            {"stack": mended(model, run, self.frame)},
            backdrop,
            _neighbour(run, model.is_fixed),
        )
        pieces = run.pieces if model.is_fixed else map(_reversed, run.pieces)
        to_frame = other.grid.to_world.then(model.to_neighbour.inverse())
        return attrs.evolve(placed, pieces=tuple(self._in_frame(p, to_frame, None) for p in pieces))

    def _in_frame(self, piece: Piece, to_frame: Transform, back: Transform | None) -> Piece:
        """`to_frame` maps the piece's fixed pixels to the volume; `back` maps that to its map."""
        outline = tuple(
            self.frame.to_pixels(to_frame(ring)).round(1) for ring in piece.fixed_outline
        )
        if back is None or (known := piece.uncertainty) is None:
            return attrs.evolve(
                piece, fixed_outline=outline, uncertainty=None, typical_uncertainty=None
            )
        grid = self.frame.around(back.inverse()(known.grid.corners), known.grid.pixel)
        radii = radii_at(known, back(grid.points())).reshape(grid.shape).astype(np.float32)
        return attrs.evolve(piece, fixed_outline=outline, uncertainty=numerics.Scan.of(radii, grid))

    def _among_neighbours(self, runs: list[Result]) -> Result:
        """Move each point onto the straight line through it and its matches in the neighbours."""
        back = self.to_volume.inverse()
        if not runs:
            return self._result(
                self.record, {"pose": back}, None, "nothing, since no neighbour matches it"
            )
        nodes = self.frame.fitted(_NODES)
        points = nodes.points()
        weights = _line_weights([n.distance for n in self.neighbours])
        vectors = np.zeros_like(points)
        for neighbour, run, weight in zip(self.neighbours, runs, weights, strict=True):
            sheet = numerics.main_branch(run.transform)
            to_own = sheet if neighbour.is_fixed else sheet.inverse()
            vectors += weight * (
                self.to_volume(to_own(neighbour.to_volume.inverse()(points))) - points
            )
        smooth = numerics.gaussian(vectors.reshape(*nodes.shape, 2) / nodes.pixel, 1.0)
        bend = numerics.Field.from_vectors(nodes, numerics.unfold(smooth, 0.3) * nodes.pixel)
        nearest = min(self.neighbours, key=lambda neighbour: abs(neighbour.distance))
        link = runs[self.neighbours.index(nearest)]
        own, other = (
            (link.moving, link.view("fixed"))
            if nearest.is_fixed
            else (link.fixed, link.view("moving"))
        )
        backdrop = self._backdrop(other, nearest.to_volume.inverse())
        steps = {"pose": back, "stack": bend.then(back)}
        placed = self._result(own, steps, backdrop, _neighbour(link, nearest.is_fixed))
        hints = _masks(link, "moving" if nearest.is_fixed else "fixed")
        return attrs.evolve(
            placed, hints=hints, unmatched=min(run.unmatched or 0.0 for run in runs)
        )

    def _backdrop(self, scan: "numerics.Scan | None", transform: Transform) -> "numerics.Scan":
        """The frame has no image, so pictures show the photograph or a neighbour in it."""
        assert scan is not None
        grid = self.frame.fitted(_BACKDROP_SIDE)
        return numerics.Scan.of(Display(scan).on(grid, transform), grid)

    def _result(
        self,
        moving: ImageRecord,
        transforms: Mapping[str, Transform],
        backdrop: "numerics.Scan | None",
        reference: str,
    ) -> Result:
        corners = self.frame.corners
        overall = numerics.nearest_affine([*transforms.values()][-1], self.frame)
        start = starting_pose(self.frame, moving.grid)
        run = Run(
            fixed=ImageRecord(
                grid=self.frame,
                pixel_size_source="the volume",
                file_pixel_size=self.frame.spacing if self.frame.calibrated else None,
                tissue=tuple(corners[[0, 2]].ravel().tolist()),
            ),
            moving=attrs.evolve(
                moving.with_marks(self.row.pair.files), annotations=self._annotations
            ),
            steps=tuple(Step(name, 0.0, t) for name, t in {"start": start, **transforms}.items()),
            grid=self.frame,
            verdict=self.judgement.verdict,
            reasons=self.judgement.reasons,
            evidence={"mirrored": float(overall.mirrored)},
            spec=self.pipeline.spec,
            versions=versions_of(self.pipeline),
            metrics={},
            context=Context(pipeline=self.pipeline.name, reference=reference),
        )
        return Result.of(run, self.pipeline.registry, views={"fixed": backdrop} if backdrop else {})


def _masks(link: Result, frame: str) -> dict[str, Array]:
    """Return the masks that one side of a link was given, as the moving image's."""
    names = {f"moving_{kind}": f"{frame}_{kind}" for kind in ("mask", "exclude")}
    return {name: link.hints[own] for name, own in names.items() if own in link.hints}


def _neighbour(link: Result, is_fixed: bool) -> str:
    """A link is stored in the folders of its fixed row and then of its moving one."""
    assert link.folder is not None
    return f"its neighbour {(link.folder.parent if is_fixed else link.folder).name}"


def _reversed(piece: Piece) -> Piece:
    return attrs.evolve(
        piece, fixed_outline=piece.moving_outline, moving_outline=piece.fixed_outline
    )


def _line_weights(distances: Sequence[float]) -> Array:
    """Weights that give a fitted line's value at zero, where the section itself has the rest.

    A line, unlike a mean, does not pull the ends of a tapering specimen towards its middle.
    """
    z = np.array([0.0, *distances])
    return np.asarray(
        np.linalg.pinv(np.column_stack([np.ones(len(z)), z / np.abs(z).max()]))[0, 1:]
    )
