"""Optimizers from scipy. Each works in the unit cube, so that its tolerance is a share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from histowarp.plugin import Array, Optimizer, component, option

_TOLERANCE_HELP = "Stop at steps below this share of each range."


class _InUnitCube:
    """A function rescaled to the unit cube, which remembers its best point."""

    def __init__(self, function: Callable[[Array], float], start: Array, bounds: Array) -> None:
        self._function = function
        self._low = bounds[:, 0]
        self._range = np.ptp(bounds, axis=1)
        self.start = np.clip((start - self._low) / self._range, 0, 1)
        self.bounds = [(0, 1)] * len(start)
        self.best, self._least = start, np.inf

    def __call__(self, unit: Array) -> float:
        point = self._low + unit * self._range
        value = self._function(point)
        if value < self._least:
            self.best, self._least = point, value
        return value

    def minimize(self, method: str, **options: Any) -> Array:
        from scipy.optimize import minimize

        minimize(self, self.start, method=method, bounds=self.bounds, options=options)
        return self.best


@component("nelder-mead")
class NelderMead(Optimizer):
    """The downhill simplex, which the paper uses. It is local."""

    step: float = option(
        0.1, "The first simplex, as a share of each range.", minimum=1e-6, maximum=0.5
    )
    tolerance: float = option(0.001, _TOLERANCE_HELP, minimum=0)

    def minimize(
        self, function: Callable[[Array], float], start: Array, bounds: Array, budget: int
    ) -> Array:
        cube = _InUnitCube(function, start, bounds)
        inwards = np.where(cube.start > 0.5, -self.step, self.step)
        simplex = np.vstack([cube.start, cube.start + np.diag(inwards)])
        return cube.minimize(
            "Nelder-Mead",
            initial_simplex=simplex,
            maxfev=budget,
            xatol=self.tolerance,
            fatol=np.inf,
        )


@component("powell")
class Powell(Optimizer):
    """Line searches along conjugate directions. It is local."""

    tolerance: float = option(0.001, _TOLERANCE_HELP, minimum=0)

    def minimize(
        self, function: Callable[[Array], float], start: Array, bounds: Array, budget: int
    ) -> Array:
        cube = _InUnitCube(function, start, bounds)
        return cube.minimize("Powell", maxfev=budget, xtol=self.tolerance, ftol=1e-5)


@component("differential-evolution")
class DifferentialEvolution(Optimizer):
    """A seeded population search. It is global, and wants more calls."""

    population: int = option(4, "Members for each parameter.", minimum=2, maximum=100)
    seed: int = option(0, "The same seed gives the same result.", minimum=0)

    def minimize(
        self, function: Callable[[Array], float], start: Array, bounds: Array, budget: int
    ) -> Array:
        from scipy.optimize import differential_evolution

        cube = _InUnitCube(function, start, bounds)
        members = max(self.population * len(start), 5)
        differential_evolution(
            cube,
            cube.bounds,
            x0=cube.start,
            popsize=self.population,
            maxiter=max(budget // members - 1, 0),
            recombination=0.9,
            tol=0,
            polish=False,
            seed=self.seed,
        )
        return cube.best
