"""Registers what a stack needs: sections to photographs, and each image to its neighbours."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import attrs

from histowarp.cohorts.batch import run_jobs
from histowarp.cohorts.manifest import Row
from histowarp.cohorts.resuming import Job, pipeline_digest
from histowarp.cohorts.workers import Failure, Workers
from histowarp.composition.pipeline import Pipeline, compose
from histowarp.inputs.pair import Pair, open_side
from histowarp.inputs.points import load_points
from histowarp.inputs.record import ImageRecord
from histowarp.runs.storage import read_run
from histowarp.runs.summaries import Outcome
from histowarp.values.errors import HistowarpError
from histowarp.values.frames import Frame
from histowarp.values.verdict import Verdict
from histowarp.volumes import links as make
from histowarp.volumes.links import MeasuredLink
from histowarp.volumes.planes import check_one_unit

LINKS = "_links"


@attrs.frozen(kw_only=True)
class Linker:
    """Rows are known by their numbers. The run of b onto a is stored in `_links/a/b`."""

    rows: Sequence[Row]
    folder: Path
    pipeline: Pipeline
    workers: Workers
    report: bool
    overwrite: bool

    def folder_of(self, first: int, second: int) -> Path:
        return self.folder.absolute() / LINKS / self.rows[first].name / self.rows[second].name

    def places(self, rows: Collection[int]) -> dict[int, int]:
        """Number some rows in order of z, from 0. The parts of a section share their number."""
        order = {z: n for n, z in enumerate(sorted({self.rows[row].z or 0.0 for row in rows}))}
        return {row: order[self.rows[row].z or 0.0] for row in rows}

    def read_records(self, frame: Frame) -> list[ImageRecord | Failure]:
        """Open one image of each row, so that an unreadable one is known before it is linked."""
        work = [(getattr(row.pair, frame), frame, self.pipeline.registry) for row in self.rows]
        found = self.workers.map("Reading", lambda task: open_side(*task)[1], work)
        records = zip(self.rows, found, strict=True)
        check_one_unit(
            {row.name: r.grid for row, r in records if isinstance(r, ImageRecord)}, frame
        )
        return found

    def onto_photographs(self) -> list[Outcome]:
        def own(pair: Pair) -> Pair:
            """Guide points in the photograph alone are its fiducials."""
            guides = pair.fixed.guides if pair.moving.guides else None
            return attrs.evolve(pair, fixed=attrs.evolve(pair.fixed, guides=guides))

        pairs = {(number, number): own(row.pair) for number, row in enumerate(self.rows)}
        return self._register("Sections", pairs, self.pipeline, self.report)

    def between_sections(
        self, records: Mapping[int, ImageRecord], reach: int
    ) -> list[MeasuredLink]:
        pairs = make.neighbours(self.places(records), reach)
        return self._without_gaps(
            self._by_content(pairs, "moving", self.pipeline, records), records
        )

    def between_photographs(
        self, records: Mapping[int, ImageRecord], reach: int, fixed_camera: bool
    ) -> list[MeasuredLink]:
        if fixed_camera:
            return [
                make.link_without_motion(
                    a, b, (records[a], records[b]), Verdict.GOOD, "the camera was fixed"
                )
                for a, b in pairwise(sorted(records))
            ]
        fiducials = {
            number: load_points(
                pair.fixed.guides,
                record,
                "fixed",
                pair.point_units,
                "guides",
                self.pipeline.registry,
            )[0]
            for number, record in records.items()
            if (pair := self.rows[number].pair).fixed.guides is not None
        }
        pairs = make.neighbours(self.places(records), reach)
        links = [
            make.link_of_fiducials(
                a, b, fiducials[a], fiducials[b], f"{self.rows[a].name} and {self.rows[b].name}"
            )
            for a, b in pairs
            if {a, b} <= fiducials.keys()
        ]
        others = [pair for pair in pairs if not set(pair) <= fiducials.keys()]
        links += self._by_content(
            others,
            "fixed",
            compose(
                self.pipeline.registry.defaults("presets")["photographs"],
                None,
                self.pipeline.registry,
            ),
            records,
        )
        # A camera seldom moves far, so no motion is a better guess than a failed match.
        return self._without_gaps([self._still_if_failed(link, records) for link in links], records)

    def _still_if_failed(
        self, link: MeasuredLink, records: Mapping[int, ImageRecord]
    ) -> MeasuredLink:
        if link.verdict != Verdict.FAILED:
            return link
        ends = records[link.first], records[link.second]
        return make.link_without_motion(
            link.first, link.second, ends, link.verdict, "; ".join(link.reasons)
        )

    def _by_content(
        self,
        pairs: list[tuple[int, int]],
        frame: Frame,
        pipeline: Pipeline,
        records: Mapping[int, ImageRecord],
    ) -> list[MeasuredLink]:
        work = {(a, b): make.pair_of(self.rows[a], self.rows[b], frame) for a, b in pairs}
        outcomes = self._register("Neighbours", work, pipeline, report=False)
        if pairs and not any(outcome.verdict for outcome in outcomes):
            raise HistowarpError(f"no two neighbours could be registered: {outcomes[0].reasons[0]}")
        return [
            make.link_of_run(a, b, read_run(self.folder_of(a, b)), self.folder_of(a, b))
            for (a, b), outcome in zip(pairs, outcomes, strict=True)
            if outcome.verdict
        ]

    def _register(
        self, task: str, pairs: Mapping[tuple[int, int], Pair], pipeline: Pipeline, report: bool
    ) -> list[Outcome]:
        known = pipeline_digest(pipeline)
        jobs = [
            Job(
                name=self.rows[b].name,
                pair=pair,
                folder=self.folder_of(a, b),
                pipeline=pipeline,
                pipeline_digest=known,
                report=report,
                overwrite=self.overwrite,
                index="../../../index.html",
            )
            for (a, b), pair in pairs.items()
        ]
        return run_jobs(task, jobs, self.workers)

    def _without_gaps(
        self, links: list[MeasuredLink], records: Mapping[int, ImageRecord]
    ) -> list[MeasuredLink]:
        present = {(link.first, link.second) for link in links}
        return links + [
            make.link_without_motion(
                a, b, (records[a], records[b]), Verdict.FAILED, "it could not be registered"
            )
            for a, b in pairwise(sorted(records))
            if (a, b) not in present
        ]
