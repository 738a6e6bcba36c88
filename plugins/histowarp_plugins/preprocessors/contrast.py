"""Turns any image into grey values that span the tissue's own range."""

import attrs
import numpy as np

from histowarp.plugin import Appearance, Preprocessor, Side, State, component, option


@component("contrast")
class Contrast(Preprocessor):
    """Stretches faint stains and 16-bit data, and weighs fluorescence channels alike."""

    clip: float = option(
        0.05, "Percentage of pixels that may saturate at each end.", minimum=0, maximum=25
    )

    def apply(self, state: State) -> State:
        fixed, moving = map(self._stretched, (state.fixed, state.moving))
        return attrs.evolve(state, fixed=fixed, moving=moving)

    def _stretched(self, side: Side) -> Side:
        look = side.appearance
        grid = side.grid.fitted(256)
        info = side.scan.source.info
        if len(info.channels) > 1 and not info.rgb:
            samples = side.scan.on(grid).reshape(grid.size, -1)
            low, high = np.nanpercentile(samples, [1, 99.5], axis=0)
            weights = np.divide(1, high - low, out=np.zeros(len(low)), where=high > low)
            look = Appearance.of(side.scan.mixed(weights.tolist())) if weights.any() else look
        side = attrs.evolve(side, appearance=look)
        image = side.image(grid)
        if not image.valid.any():
            return side
        darkest, brightest = np.percentile(image.pixels[image.valid], [self.clip, 100 - self.clip])
        if brightest - darkest < 1e-4:  # A speck on an empty slide.
            return side
        # The overview is smoother than the working image, which must not saturate.
        room, span = (brightest - darkest) / 5, look.white - look.black
        black, white = (float(look.black + at * span) for at in (darkest - room, brightest + room))
        return attrs.evolve(side, appearance=attrs.evolve(look, black=black, white=white))
