import numpy as np

from histowarp.plugin import DenseSolver, Flow, Image, component, option


@component("dis")
class DisFlow(DenseSolver):
    """OpenCV's dense inverse search."""

    patch: int = option(12, "Side of a patch, in pixels.", minimum=4, maximum=32)
    smoothness: float = option(20.0, "More is stiffer.", minimum=0, tune=(2, 200))

    def solve(self, fixed: Image, moving: Image) -> Flow:
        import cv2  # Here, so that listing the plugins stays quick.

        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        search.setFinestScale(0)
        search.setPatchSize(self.patch)
        search.setVariationalRefinementAlpha(self.smoothness)
        first, second = (np.uint8(255 * image.pixels) for image in (fixed, moving))
        return Flow(search.calc(first, second, None))
