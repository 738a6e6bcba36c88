"""Gives each section an ordinary run into the volume's frame.

A section with a photograph goes through that photograph's pose. One without takes its own pose, and
is bent towards its neighbours, or is reassembled if it is in pieces.
"""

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
from histowarp.inputs.masks import load_mask
from histowarp.inputs.record import ImageRecord
from histowarp.interfaces.component import blaming
from histowarp.interfaces.judgement import Judgement
from histowarp.interfaces.stacks import StackAligner
from histowarp.pairs.register import versions_of
from histowarp.pairs.result import Result, load
from histowarp.reports.pictures import Display
from histowarp.runs.pieces import Piece, radii_at
from histowarp.runs.record import Context, Run
from histowarp.runs.summaries import Outcome
from histowarp.values.arrays import Array
from histowarp.values.digests import digest
from histowarp.values.errors import PluginError
from histowarp.values.grid import Grid
from histowarp.values.transform import Affine, Transform
from histowarp.volumes.reassembly import Reassembly, reassembled

_NODES = 96
"""A section's bend has so many nodes along the volume."""
_BACKDROP_SIDE = 1024


@attrs.frozen
class Neighbour:
    """Another section: the `folder` of the link's run, in which it `is_fixed` or moving, its pose,
    and its `distance` along z.

    If it `is_part` of a section, the run says nothing of the tissue beyond it.
    """

    folder: Path
    to_volume: Affine
    distance: float
    is_fixed: bool
    is_part: bool = False


@attrs.frozen(kw_only=True)
class SectionJob:
    """`to_volume` is the pose of the section's photograph, whose run is `onto_photograph`.

    Without a photograph it is the section's own, and its `neighbours` even out its distortion.
    A section in pieces has a `reassembly` instead.
    """

    row: Row
    record: ImageRecord
    folder: Path
    frame: Grid
    to_volume: Affine
    judgement: Judgement
    onto_photograph: Path | None = None
    neighbours: Sequence[Neighbour] = ()
    reassembly: Reassembly | None = None
    aligner: StackAligner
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
        folders += [self.reassembly.folder] if self.reassembly else []
        runs = [load(folder, registry=self.pipeline.registry) for folder in folders]
        poses = [
            pose.matrix.round(4).tolist()
            for pose in (self.to_volume, *(n.to_volume for n in self.neighbours))
        ]
        if self.reassembly:
            poses.append(
                self.reassembly.to_neighbour(self.frame.fitted(8).points()).round(2).tolist()
            )
        make = self._in_pieces if self.reassembly else self._among_neighbours
        distances = [n.distance for n in self.neighbours]
        known = self.record, self._annotations, self.frame, self.judgement, distances, self.aligner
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
        landmarks = run.landmarks and attrs.evolve(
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
            metrics=run.metrics,
            landmarks=landmarks,
            pieces=pieces,
            unmatched=run.unmatched,
        )

    def _in_pieces(self, runs: list[Result]) -> Result:
        (run,), reassembly = runs, self.reassembly
        assert reassembly is not None
        own, other = (run.moving, run.fixed) if reassembly.is_fixed else (run.fixed, run.moving)
        backdrop = self._backdrop(
            run.view("fixed" if reassembly.is_fixed else "moving"), reassembly.to_neighbour
        )
        placed = self._result(
            own,
            {"stack": reassembled(reassembly, run, self.frame)},
            backdrop,
            _neighbour(run, reassembly.is_fixed),
        )
        pieces = run.pieces if reassembly.is_fixed else map(_reversed, run.pieces)
        to_frame = other.grid.to_world.then(reassembly.to_neighbour.inverse())
        return attrs.evolve(placed, pieces=tuple(self._in_frame(p, to_frame, None) for p in pieces))

    def _in_frame(self, piece: Piece, to_frame: Transform, back: Transform | None) -> Piece:
        """`to_frame` maps the piece's fixed pixels to the volume; `back` maps that to its run."""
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
        back = self.to_volume.inverse()
        if not runs:
            return self._result(
                self.record, {"pose": back}, None, "nothing, since no neighbour matches it"
            )
        nearest = min(self.neighbours, key=lambda neighbour: abs(neighbour.distance))
        link = runs[self.neighbours.index(nearest)]
        own, other = (
            (link.moving, link.view("fixed"))
            if nearest.is_fixed
            else (link.fixed, link.view("moving"))
        )
        backdrop = self._backdrop(other, nearest.to_volume.inverse())
        whole = [pair for pair in zip(self.neighbours, runs, strict=True) if not pair[0].is_part]
        steps: dict[str, Transform] = {"pose": back}
        steps |= {"stack": self._bend(whole).then(back)} if whole else {}
        placed = self._result(own, steps, backdrop, _neighbour(link, nearest.is_fixed))
        pieces = link.pieces if nearest.is_fixed else map(_reversed, link.pieces)
        outline = tuple(ring for piece in pieces for ring in piece.moving_outline)
        return attrs.evolve(
            placed,
            pieces=(attrs.evolve(placed.pieces[0], moving_outline=outline),),
            unmatched=min(run.unmatched or 0.0 for run in runs),
        )

    def _bend(self, links: Sequence[tuple[Neighbour, Result]]) -> Transform:
        nodes = self.frame.fitted(_NODES)
        points, offsets = nodes.points(), []
        for neighbour, run in links:
            branch = numerics.main_branch(run.transform)
            to_own = branch if neighbour.is_fixed else branch.inverse()
            offsets.append(self.to_volume(to_own(neighbour.to_volume.inverse()(points))) - points)
        distances = np.array([neighbour.distance for neighbour, _ in links])
        with blaming(self.aligner):
            asked = np.reshape(offsets, (len(links), *nodes.shape, 2))
            vectors = np.asarray(self.aligner.bend(nodes, asked, distances), float)
        if vectors.shape != asked.shape[1:] or not np.isfinite(vectors).all():
            raise PluginError(f"stack aligner {self.aligner.name!r} gave no bend for its grid")
        return numerics.Field.from_vectors(nodes, vectors)

    def _masks(self, record: ImageRecord) -> dict[str, Array]:
        """Return the section's masks, as a run keeps them."""
        given, registry = self.row.pair.moving, self.pipeline.registry
        masks = {
            name: load_mask(file, record, registry, name, may_be_empty=name != "moving_mask")
            for name, file in (("moving_mask", given.mask), ("moving_exclude", given.exclude))
        }
        return {name: mask.covers(mask.grid) for name, mask in masks.items() if mask}

    def _backdrop(self, image: "numerics.Scan | None", transform: Transform) -> "numerics.Scan":
        """The frame has no image, so pictures show the photograph or a neighbour in it."""
        assert image is not None
        grid = self.frame.fitted(_BACKDROP_SIDE)
        return numerics.Scan.of(Display(image).on(grid, transform), grid)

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
            hints=self._masks(moving),
            context=Context(pipeline=self.pipeline.name, reference=reference),
        )
        return Result.of(run, self.pipeline.registry, views={"fixed": backdrop} if backdrop else {})


def _neighbour(link: Result, is_fixed: bool) -> str:
    """A link is stored in the folders of its fixed row and then of its moving one."""
    assert link.folder is not None
    return f"its neighbour {(link.folder.parent if is_fixed else link.folder).name}"


def _reversed(piece: Piece) -> Piece:
    return attrs.evolve(
        piece, fixed_outline=piece.moving_outline, moving_outline=piece.fixed_outline
    )
