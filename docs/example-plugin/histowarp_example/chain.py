from collections.abc import Mapping, Sequence

from histowarp.plugin import IDENTITY, Verdict, component
from histowarp.plugin.volumes import Alignment, Link, StackAligner, StackImage


@component("chain")
class Chain(StackAligner):
    """Lays each image on the best of those before it, and leaves it rigid."""

    def align(self, images: Mapping[int, StackImage], links: Sequence[Link]) -> Alignment:
        first, *others = sorted(images)
        poses, used, doubts = {first: IDENTITY}, [], {}
        for image in others:
            # A link's `first` is always the earlier image, so it has its pose already.
            link = min(
                (link for link in links if link.second == image),
                key=lambda link: (link.verdict.severity, link.steps),
            )
            poses[image] = link.rigid.inverse().then(poses[link.first])
            if link.verdict != Verdict.FAILED:
                used.append(link)
            if link.steps > 1:
                doubts[image] = [f"it was laid on the section {link.steps} places before it"]
        return Alignment(poses, used, doubts)
