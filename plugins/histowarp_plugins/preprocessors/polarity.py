"""Makes tissue bright in both images or dark in both, once they are roughly aligned.

The sign of the correlation of their normalised gradients decides. Unlike the background's tone,
that also works where tissue fills the image.
"""

import attrs
import numpy as np

from histowarp.plugin import Preprocessor, State, component, option


@component("polarity")
class Polarity(Preprocessor):
    """Inverts the moving image if its gradients oppose the fixed image's. Run it after the pose."""

    size: int = option(
        128, "Pixels along the working grid's longer side.", minimum=16, maximum=2048
    )

    def apply(self, state: State) -> State:
        from histowarp_plugins._gradients import gradients

        directions = []
        for image in state.images(state.grid.fitted(self.size)):
            gradient = gradients(image)
            magnitude = np.hypot(*gradient)
            directions.append(gradient / (magnitude + magnitude.mean() + 1e-9))
        if (directions[0] * directions[1]).sum() >= 0:
            return state
        inverted = attrs.evolve(state.moving, appearance=state.moving.appearance.inverted())
        return attrs.evolve(state, moving=inverted).noting(inverted=1)
