"""The plots of `compare`, `tune` and `stack`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from histowarp.files.tables.writing import write_table
from histowarp.values.arrays import Array

_BLUE = "#2166d6"


def plot_errors(
    stem: Path, pairs: Sequence[str], errors: Mapping[str, Array], means: Array, measure: str
) -> None:
    """One column for each pipeline, with a line through each pair's errors. NaN is left out.

    `means` has each pipeline's mean, and the two ends of its interval.
    """
    figure, (axes,) = _figure(1, 1, (2.5 + 1.4 * len(errors), 4.2))
    table, places = np.array(list(errors.values())), np.arange(len(errors))
    axes.plot(table, color="0.8", linewidth=0.6, marker="o", markersize=3, markeredgecolor="0.45")
    words = "mean, with its 95% interval" if np.isfinite(means[:, 1]).any() else "mean"
    axes.plot(places + 0.12, means[:, 0], "D", color=_BLUE, markersize=6, label=words)
    axes.vlines(places + 0.12, means[:, 1], means[:, 2], color=_BLUE, linewidth=2)
    counts = np.isfinite(table).sum(axis=1)
    names = [f"{name}\nn = {count}" for name, count in zip(errors, counts, strict=True)]
    axes.set_xticks(places, names, parse_math=False)
    axes.set(xlim=(-0.5, len(errors) - 0.5))
    axes.set_ylabel(f"each pair's {measure}", parse_math=False)
    if 0 < 20 * np.nanmin(table) < np.nanmax(table):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
    figure.legend(frameon=False, loc="outside upper right")
    _save(figure, stem)
    numbers = [
        {"pipeline": name, "mark": mark, "pair": pair, "value": value}
        for name, own, bar in zip(errors, table.tolist(), means.tolist(), strict=True)
        for mark, pair, value in (
            *zip(["pair"] * len(pairs), pairs, own, strict=True),
            *zip(("mean", "ci_low", "ci_high"), [""] * 3, bar, strict=True),
        )
        if np.isfinite(value)
    ]
    write_table(stem.with_suffix(".csv"), numbers)


def plot_sensitivity(
    stem: Path, curves: Mapping[str, tuple[Sequence[float], Array, float]], objective: str
) -> None:
    """Each curve is an option's values, the mean score at each, and the value that was chosen."""
    figure, panels = _figure(1, len(curves), (3.4, 3))
    for axes, (option, (values, scores, chosen)) in zip(panels, curves.items(), strict=True):
        axes.sharey(panels[0])
        axes.plot(values, scores, "o-", color=_BLUE)
        axes.axvline(chosen, color="0.5", linestyle=":")
        axes.set_xlabel(option, parse_math=False)
        axes.set_xscale("log" if 0 < 10 * min(values) <= max(values) else "linear")
    panels[0].set_ylabel(objective, parse_math=False)
    _save(figure, stem)
    numbers = [
        {"option": option, "value": value, "mean": score}
        for option, (values, scores, _) in curves.items()
        for value, score in zip(values, scores.tolist(), strict=True)
    ]
    write_table(stem.with_suffix(".csv"), numbers)


def plot_grids(stem: Path, grids: Mapping[str, Sequence[Array]], columns: int) -> None:
    figure, panels = _figure(len(grids) // columns, columns, (3.4, 3.2))
    for axes, (title, lines) in zip(panels, grids.items(), strict=True):
        axes.add_collection(LineCollection(lines, colors=_BLUE, linewidths=0.6))
        axes.autoscale()
        axes.set_aspect("equal")
        axes.invert_yaxis()
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.axis("off")
    _save(figure, stem)


def _save(figure: Figure, stem: Path) -> None:
    figure.savefig(stem.with_suffix(".png"), dpi=130)
    with rc_context({"svg.fonttype": "none"}):  # Words stay text, which an editor can change.
        figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None})


def _figure(rows: int, columns: int, panel: tuple[float, float]) -> tuple[Figure, list[Any]]:
    figure = Figure((panel[0] * columns, panel[1] * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def plot_cuts(
    path: Path, cuts: Mapping[str, Array], aspect: float, names: Mapping[int, str]
) -> None:
    """Four RGB cuts of [plane, pixel]; `aspect` is a plane's true height in pixels."""
    sections, length, _ = next(iter(cuts.values())).shape
    shown = float(np.clip(aspect, 0.3 * length / sections, 0.8 * length / sections))
    labelled = sorted(names)[:: len(names) // 14 + 1]
    figure, panels = _figure(2, 2, (6, 0.5 + 6 * shown * sections / length))
    for axes, (title, pixels) in zip(panels, cuts.items(), strict=True):
        axes.imshow(pixels, aspect=shown, interpolation="nearest")
        axes.set_title(title, fontsize=11)
        axes.set_xticks([])
        axes.set_yticks(labelled, [names[n][-24:] for n in labelled], fontsize=8, parse_math=False)
        axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=110)
