"""Holds a component to the contract of its kind."""

import inspect
import tempfile
from functools import singledispatch
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.composition.composer import create
from histowarp.composition.execution import advance
from histowarp.composition.measuring import measure
from histowarp.composition.registry import Registry
from histowarp.interfaces.assessment import Judge, Metric, Objective, Trial
from histowarp.interfaces.backends import (
    FeatureExtractor,
    Optimizer,
    ParametricModel,
    TransformModel,
)
from histowarp.interfaces.component import Component, blaming, options_of
from histowarp.interfaces.findings import GuidedPose
from histowarp.interfaces.formats import Reader, Writer
from histowarp.interfaces.mark_formats import MarkFormat
from histowarp.interfaces.matching import Matcher, Segmenter
from histowarp.interfaces.planes import PlaneFinder, Section
from histowarp.interfaces.stacks import Link, StackAligner, StackImage
from histowarp.interfaces.stages import DenseSolver, Preprocessor, Solver, check_transform
from histowarp.testing.anatomy import Block
from histowarp.testing.format_checks import Expect, check_marks, check_reader, check_writer
from histowarp.testing.scans import block_to_scan, phantom_scan
from histowarp.testing.tasks import aligned, error, halved, tasks
from histowarp.values.arrays import Array
from histowarp.values.errors import PluginError
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid
from histowarp.values.image import Image
from histowarp.values.transform import IDENTITY, Affine, rotation
from histowarp.values.verdict import Verdict

_LOWERED, _HARMLESS = 0.85, 1.15
"""A solver must bring the error below the first share on one task, and below the second on all
tasks before that one."""
_MOVED_SHARE = 0.3
"""A moved place's descriptor must stay this near its own, as a share of an unrelated one's."""
_STRIDE_AT_FULL_SIZE = 8
"""For a longer stride the tissue is enlarged, so that it still has enough descriptors."""


def check_component(
    component: Component | type[Component],
    sample: str | Path | None = None,
    registry: Registry | None = None,
) -> None:
    """Raise a `PluginError` that says how the component breaks its contract, if it does.

    A reader and a point or annotation format need a `sample` file. A writer's pixels are checked
    if a reader accepts them. An empty option with a `column` gets the `sample`, or else a label
    image of the phantom's tissue.
    """
    given = component() if isinstance(component, type) else component
    registry = registry or Registry.installed()
    built = create(type(given), given, registry)

    def expect(holds: object, otherwise: str) -> None:
        if not holds:
            raise PluginError(f"{built.kind} {built.name!r} {otherwise}")

    expect(type(built).__doc__, "has no docstring for `histowarp plugins` to show")
    with blaming(built):
        if isinstance(built, Reader):
            check_reader(built, expect, Path(sample) if sample else None)
        elif isinstance(built, Writer):
            check_writer(built, expect, registry)
        elif isinstance(built, MarkFormat):
            check_marks(built, expect, Path(sample) if sample else None)
        else:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                _check(_with_files(built, sample, Path(folder)), expect)


def _crop(left: int = 0, top: int = 0, frame: Frame = "fixed", zoom: int = 1) -> Image:
    """Return tissue at an odd size. It shows at p what `_crop()` shows at p + (left, top)."""
    side = aligned()[0].fixed
    shift = Affine.about(np.eye(2) / zoom, (-left, -top), (60, 50))
    grid = Grid((110 * zoom + 1, 130 * zoom + 1))
    return attrs.evolve(side, frame=frame).image(grid, shift.then(side.grid.to_world))


def _with_files(component: Component, sample: str | Path | None, folder: Path) -> Component:
    """Fill the options that a manifest would: with the sample, or the phantom's label images."""
    import tifffile

    files = {}
    for entry in options_of(type(component)):
        if entry.column and getattr(component, entry.name) is None:
            files[entry.name] = Path(sample or folder / f"{entry.name}.tif")
            if not sample:
                side = getattr(aligned()[0], "moving" if "moving" in entry.column else "fixed")
                tifffile.imwrite(files[entry.name], side.tissue_on(side.grid).astype(np.uint8))
    return attrs.evolve(component, **files)  # type: ignore[misc]


@singledispatch
def _check(component: Component, expect: Expect) -> None:
    expect(False, "is of no kind that can be checked")


@_check.register
def _check_plane_finder(finder: PlaneFinder, expect: Expect) -> None:
    block, grid = Block(1), Grid((96, 96), (750, 750), (-35_600, -35_600), "um")
    points, z = grid.points(), 5000.0
    pixels = block.stain(points, z, grid.pixel).mean(axis=1).reshape(grid.shape) / 255
    image = Image(pixels.astype(np.float32), np.ones(grid.shape, bool), grid)
    tissue = block.specimen(points, z) > 0
    fits = finder.find(
        phantom_scan(block, (1.2, 1.2, 1.5)),
        [Section(image, tissue.reshape(grid.shape))],
        np.eye(3)[2],
    )
    true = (
        np.column_stack([points[tissue] / 1000, np.tile([z / 1000, 1], (tissue.sum(), 1))])
        @ block_to_scan()[:3].T
    )
    miss = np.linalg.norm(fits[0].planes[0](points[tissue]) - true, axis=1).mean()
    expect(miss < 3, f"misses the phantom's plane by {miss:.2g} mm")


@_check.register
def _check_stack_aligner(aligner: StackAligner, expect: Expect) -> None:
    """Six images lie turned and shifted, one is mirrored, and the last matches nothing."""
    grid, random = Grid((200, 200)), np.random.default_rng(0)
    true = [
        Affine.about(
            rotation(random.uniform(0, 6)) * (way, 1), grid.centre, random.normal(0, 20, 2)
        )
        for way in (1, 1, -1, 1, 1, 1)
    ]
    links = [
        Link(
            first=a,
            second=b,
            rigid=true[a].then(true[b].inverse()) if b < 5 else IDENTITY,
            centre=grid.centre,
            radius=60.0,
            verdict=Verdict.GOOD if b < 5 else Verdict.FAILED,
            reasons=("as it was made",),
            steps=b - a,
        )
        for a in range(5)
        for b in range(a + 1, min(a + 3, 6))
    ]
    found = aligner.align({number: StackImage(grid, number) for number in range(6)}, links)
    expect(set(found.poses) == set(range(6)), "does not give every image a pose")
    places = [found.poses[n](true[n].inverse()(grid.corners)) for n in range(5)]
    miss = np.ptp(places, axis=0).max()
    expect(miss < 1, f"leaves images {miss:.3g} px apart; a pose maps an image to the volume")
    tied = {end for link in found.used for end in (link.first, link.second)}
    expect(tied >= set(range(5)), "does not list the links that it used")
    nodes = grid.fitted(16)
    bend = aligner.bend(nodes, np.zeros((2, *nodes.shape, 2)), np.array([-5.0, 5.0]))
    expect(np.shape(bend) == (*nodes.shape, 2), "gives no bend of (rows, columns, 2)")
    expect(np.abs(bend).max() < 0.1, "bends a section that agrees with its neighbours")


@_check.register
def _check_features(extractor: FeatureExtractor, expect: Expect) -> None:
    stride = extractor.stride
    zoom = -(-stride // _STRIDE_AT_FULL_SIZE)
    # A network sees the same patches only if the image moves by whole strides.
    x, y = (stride * -(-least // stride) for least in (5, 3))
    image, moved, blank = _crop(zoom=zoom), _crop(x, y, "moving", zoom), _crop(10_000, zoom=zoom)
    extractor.for_pair(blank, blank).describe(blank)
    fitted = extractor.for_pair(image, moved)
    own, shifted = fitted.describe(image) / 255, fitted.describe(moved) / 255
    unchanged = np.array_equal(image.pixels, _crop(zoom=zoom).pixels)
    expect(unchanged, "changes the image that it is given")
    rows, columns, rim = 50 * zoom, 60 * zoom, 27 * zoom
    unrelated = np.abs(own[:rows, :columns] - own[-rows:, -columns:]).sum(axis=2).mean()
    gaps = np.abs(own[y:, x:] - shifted[:-y, :-x])[rim:-rim, rim:-rim].sum(axis=2).mean()
    expect(
        gaps < _MOVED_SHARE * unrelated,
        f"describes one place differently once the image has moved by ({x}, {y}) px: by "
        f"{gaps:.3g}, which must be under {_MOVED_SHARE:.0%} of the {unrelated:.3g} between "
        "unrelated places. If it samples every few pixels, state its `stride`",
    )
    stated = f"states a distance of {extractor.distance:.3g}, but it measures {unrelated:.3g}"
    expect(unrelated / 2.5 < extractor.distance < unrelated * 2.5, stated)


@_check.register
def _check_segmenter(segmenter: Segmenter, expect: Expect) -> None:
    dark = aligned()[0].moving
    bright = attrs.evolve(dark, appearance=dark.appearance.inverted())
    true = dark.tissue_on(dark.grid)
    for ground, side in (("bright", bright), ("dark", dark)):
        masks = segmenter.candidates(side.image(side.grid))
        dice = max((2 * (m & true).sum() / (m.sum() + true.sum()) for m in masks), default=0)
        expect(
            dice > 0.8,
            f"finds the phantom's section on a {ground} background with a Dice of {dice:.2f}, "
            "and needs 0.8",
        )


@_check.register
def _check_matcher(matcher: Matcher, expect: Expect) -> None:
    def correlation(first: Array, second: Array) -> float:
        energies = np.square(first).sum() * np.square(second).sum()
        return float((first * second).sum() / (np.sqrt(energies) + 1e-9))

    expect(not matcher.describe(_crop(left=10_000)).any(), "describes pixels that are not valid")
    own, shifted = matcher.describe(_crop()), matcher.describe(_crop(5, 3))
    same = correlation(own[:, 23:-17, 25:-15], shifted[:, 20:-20, 20:-20])
    expect(same > 0.8, f"correlates a place with itself by {same:.2f} once the image has moved")
    unrelated = correlation(own[:, :50, :60], own[:, -50:, -60:])
    expect(abs(unrelated) < 0.3, f"correlates unrelated places by {unrelated:.2f}, and not by 0")
    length = np.sqrt(np.percentile(np.square(own).sum(axis=0), 90))
    expect(0.4 < length < 2.5, f"gives clear structure vectors {length:.2g} long, and not about 1")


@_check.register
def _check_dense_solver(solver: DenseSolver, expect: Expect) -> None:
    for shift in ((0, 0), (3, -2)):
        fixed, moving = _crop(*shift), _crop(frame="moving")
        vectors = solver.flow(fixed, moving).vectors
        expect(np.array_equal(moving.pixels, _crop().pixels), "changes the image that it is given")
        x, y = found = np.median(vectors.reshape(-1, 2), axis=0)
        expect(
            np.abs(found - shift).max() < 0.5,
            f"found ({x:.1f}, {y:.1f}) for a shift of {shift}; a flow is (x, y), fixed to moving",
        )


@_check.register
def _check_solver(solver: Solver, expect: Expect) -> None:
    if solver.sees_all_pieces:  # It tidies up between pieces, and need not move any.
        start, landmarks = halved()
        before, after = error(start, landmarks), error(advance([solver], start), landmarks)
        expect(after < _HARMLESS * before, f"took an error of {before:.1f} px to {after:.1f} px")
        return
    least = 1.0
    for start, landmarks in tasks():
        if (end := advance([solver], start)).transform is not start.transform:
            before, after = error(start, landmarks), error(end, landmarks)
            if (least := min(least, after / before)) < _LOWERED:
                return
            expect(
                after < _HARMLESS * before,
                f"took an error of {before:.1f} px to {after:.1f} px, and should lower it",
            )
    expect(
        False,
        f"leaves at least {least:.0%} of the error on every task, "
        f"and should lower it to under {_LOWERED:.0%} on one",
    )


@_check.register
def _check_preprocessor(preprocessor: Preprocessor, expect: Expect) -> None:
    state = aligned()[0].reporting(GuidedPose())
    after = advance([preprocessor], state)
    expect(after.transform is state.transform, "changes the transform, which only a solver may")
    spread = min(image.pixels.std() for image in after.images())
    expect(spread > 0.01, f"leaves an image blank: its values deviate by {spread:.2g}, under 0.01")


@_check.register
def _check_transform(model: TransformModel, expect: Expect) -> None:
    domain = Grid((100, 120))
    source = domain.with_shape((4, 5)).points()
    target = Affine.about(rotation(0.1), (60, 50), (63, 48))(source)
    fit = model.fit(source, target, np.ones(len(source)), domain)
    miss = np.abs(fit(source) - target).max()
    expect(miss < 0.1, f"does not take the source points to the target: it misses by {miss:.2g} px")
    miss = np.abs(fit.inverse()(fit(source)) - source).max()
    expect(miss < 0.1, f"has no true inverse: points return {miss:.2g} px from their start")
    named: dict[str, Any] = {
        "source": source,
        "target": target,
        "weights": np.ones(len(source)),
        "domain": domain,
    }
    try:
        inspect.signature(model.fit).bind(**named)
    except TypeError:
        expect(
            False, f"has a `fit` that solvers cannot call: name its arguments {', '.join(named)}"
        )
    model.checked_fit(**named)
    if isinstance(model, ParametricModel):
        _check_parameters(model, expect)


def _check_parameters(model: ParametricModel, expect: Expect) -> None:
    square = Grid((9, 9), (0.25, 0.25), (-1, -1)).points()

    def moved(parameters: Array) -> float:
        transform = model.build(parameters)
        check_transform(model, transform)
        return float(np.abs(transform(square) - square).max())

    drift = moved(np.zeros(model.size))
    expect(drift < 1e-6, f"is not the identity at zero: it moves points by {drift:.2g}")
    steps = [moved(0.01 * unit) for unit in np.eye(model.size)]
    expect(
        min(steps) > 0 and 0.002 < np.percentile(steps, 75) <= max(steps) < 0.05,
        "has parameters that are not on the scale of 1: "
        f"steps of 0.01 move points by {min(steps):.2g} to {max(steps):.2g}",
    )
    odd = {number for group in model.parameter_groups for number in group} ^ {*range(model.size)}
    expect(not odd, f"has groups that differ from its parameters in {sorted(odd)}")


@_check.register
def _check_optimizer(optimizer: Optimizer, expect: Expect) -> None:
    bounds = np.array([[-1.0, 2.0], [10.0, 30.0]])
    calls = []

    def bowl(point: Array) -> float:
        calls.append(np.array(point))
        return float((((point - (0.6, 24)) / (1, 7)) ** 2).sum())

    best = optimizer.search(bowl, np.array([0.0, 20.0]), bounds, 300)
    expect(len(calls) <= 600, f"made {len(calls)} calls on a budget of 300")
    height = bowl(best)
    expect(height < 0.01, f"does not find the bottom of a bowl: it ends at {height:.2g}, not 0")
    beyond = np.abs(np.clip(calls, bounds[:, 0], bounds[:, 1]) - calls).max()
    expect(beyond <= 1e-9, f"tries points outside the bounds, by up to {beyond:.2g}")


@_check.register
def _check_metric(metric: Metric, expect: Expect) -> None:
    state, landmarks = aligned()
    measure([metric], state, None)
    figures = measure([metric], state, landmarks)
    expect(figures, "gives no figure for a pair with masks and landmarks")
    again = measure([metric], state, landmarks)
    expect(figures == again, f"gives other figures the second time: {figures}, then {again}")


@_check.register
def _check_judge(judge: Judge, expect: Expect) -> None:
    state = aligned()[0]
    right = judge.assess(state)
    wrong = judge.assess(state.refined(Affine.about(rotation(2), (0, 0), (0, 0))))
    expect(right.verdict != Verdict.FAILED, f"fails a right alignment: {right.reasons}")
    expect(wrong.verdict != Verdict.GOOD, f"calls a wrong alignment good: {wrong.reasons}")
    expect(right.reasons and wrong.reasons, "gives no reason")


@_check.register
def _check_objective(objective: Objective, expect: Expect) -> None:
    state, landmarks = aligned()
    stages = [create(DenseSolver, Registry.installed().defaults("checks")["solver"])]
    first, second = (
        objective.score(Trial(state, stages, stages, landmarks, advance)) for _ in range(2)
    )
    expect(0 <= first < np.inf, f"scores {first}, which is not a figure from zero up")
    expect(first == second, f"gives another score the second time: {first}, then {second}")
