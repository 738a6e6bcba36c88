"""The landmark error as an objective."""

import numpy as np

from histowarp.plugin import InputError, Objective, Trial, component
from histowarp_plugins._geometry import is_excluded


@component("tre")
class LandmarkError(Objective):
    """The median landmark distance, in the fixed image's pixels, outside the excluded regions."""

    needs_landmarks = True
    unit = "fixed px"

    def score(self, trial: Trial) -> float:
        start, landmarks = trial.start, trial.landmarks
        assert landmarks is not None
        kept = ~(
            is_excluded(start.fixed, landmarks.fixed) | is_excluded(start.moving, landmarks.moving)
        )
        if not kept.any():
            raise InputError("every landmark lies in an excluded region")
        transform = trial.run(trial.stages, start).transform
        misses = landmarks.misses(transform)[kept]
        return float(np.median(np.hypot(*(misses / start.fixed.grid.spacing).T)))
