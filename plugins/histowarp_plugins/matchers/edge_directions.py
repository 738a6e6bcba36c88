"""Matches two images by the directions of their edges."""

from histowarp.plugin import Array, Image, Matcher, component


@component("edge-directions")
class EdgeDirections(Matcher):
    """The direction of each edge, whatever its strength and whichever side is the brighter.

    Stains, photographs and scans disagree on tones, but agree on where borders run. This is the
    normalised gradient field of Haber and Modersitzki, as a vector of twice the gradient's angle.
    """

    def extract(self, image: Image) -> Array:
        from histowarp_plugins._gradients import orientations

        return orientations(image)
