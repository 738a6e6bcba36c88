"""A run's tries in napari: the newest beside the one before, each with its verdict and misses."""

from collections.abc import Sequence

import attrs
import numpy as np

from histowarp import numerics
from histowarp.outputs.cases import Slide
from histowarp.runs.corrections import guides_of
from histowarp.runs.opened import OpenRun
from histowarp.runs.summaries import describe_uncertainty, length_unit
from histowarp.values.arrays import Points
from histowarp.values.figures import figure
from histowarp.viewer.layers import RUN_KEY, LayerData, fixed_layers, placing, run_layers

_GAP = 0.04
"""Two tries lie this share of the fixed image's width apart."""
_MOST_LISTED = 12


@attrs.frozen(eq=False)
class Try:
    """A run and its layers, which take a while to make. `backdrop` is its fixed image's."""

    run: OpenRun
    layers: list[LayerData]
    backdrop: list[LayerData]

    @classmethod
    def of(cls, run: OpenRun, name: str) -> "Try":
        layers = [*run_layers(Slide(run), name), *_misses(run, name), _heading(run, name)]
        return cls(run, layers, fixed_layers(run, f"{name} fixed"))


def beside(tries: Sequence[Try], name: str) -> list[LayerData]:
    """Return the newest try's layers, after those of the one before, which lie to its left."""
    *earlier, newest = tries
    left = 0, -(1 + _GAP) * newest.run.fixed.grid.extent[0]
    before = [
        (
            data,
            options
            | {
                "name": f"before: {options['name']}",
                "translate": np.add(options.get("translate", 0), left),
            },
            kind,
        )
        for last in earlier[-1:]
        for data, options, kind in (*last.backdrop, *last.layers)
    ]
    owner = {"metadata": {RUN_KEY: (name, newest.run)}}
    return [(data, options | owner, kind) for data, options, kind in (*before, *newest.layers)]


def summary(run: OpenRun) -> str:
    """Return a run's verdict, its reasons, its uncertainty and how far it misses each guide."""
    factor, unit = length_unit(run)
    misses = np.hypot(*_guide_misses(run).T) * factor
    worst = sorted(np.argsort(-misses)[:_MOST_LISTED])
    listed = "".join(f"\nguide {n + 1} is missed by {figure(misses[n])} {unit}" for n in worst)
    radius = describe_uncertainty(run)
    lines = [run.verdict.upper(), listed.strip(), radius and f"typical uncertainty: {radius}"]
    return "\n\n".join(filter(None, [*lines, *run.reasons]))


def _guide_misses(run: OpenRun) -> Points:
    guides = guides_of(run)
    return guides.misses(numerics.best_guess(run.transform)) if guides.groups else guides.fixed


def _misses(run: OpenRun, name: str) -> list[LayerData]:
    """Return arrows from each guide of the fixed image to where its partner landed."""
    if len(misses := _guide_misses(run)) == 0:
        return []
    options = {
        "name": f"{name} guides' misses",
        "edge_color": "#ffe000",
        "edge_width": max(run.fixed.grid.extent) / 200,
        "units": placing(run.fixed.grid)["units"],
    }
    return [(np.stack([guides_of(run).fixed, misses], axis=1)[..., ::-1], options, "vectors")]


def _heading(run: OpenRun, name: str) -> LayerData:
    grid = run.fixed.grid
    options = {
        "name": f"{name} verdict",
        "size": 0,
        "text": {"string": {"constant": run.verdict.upper()}, "size": 16, "color": "white"},
        "units": placing(grid)["units"],
    }
    above = grid.top_left[1] - _GAP * grid.extent[0], grid.centre[0]
    return np.array([above]), options, "points"
