"""Finds the specimen as the things that lie on a plain ground.

Tissue is always seen against something smooth: glass, wax, ice or a light table. A photograph may
hold several such grounds, one within another, so each is found and fitted with a smooth colour.
What stands out from a ground is a body. Bodies with ruled edges or an even fill were made by
people, as labels, cassettes and ink are. The others, on one ground, are one candidate.
"""

from histowarp.plugin import Array, Image, Segmenter, component


@component("grounds")
class Grounds(Segmenter):
    """Offers what lies on each plain ground, such as glass or wax. Man-made things rank last."""

    def segment(self, image: Image) -> list[Array]:
        from histowarp_plugins.segmenters.grounds._candidates import candidates

        return candidates(image)
