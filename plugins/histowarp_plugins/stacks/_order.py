"""Finds sections that are listed out of order, by how unlike their neighbours they are.

Sections grow less alike with their distance. A swap reverses that for two links, and a jump makes
all the links across it worse. Each is measured against the scatter of the stack's other links, so
a stack in which distance hardly shows raises no doubt.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from histowarp.plugin.volumes import Link, StackImage

_SIGNIFICANT = 3.0
"""In standard deviations of a link's difference."""
_SIGMAS_IN_A_MAD = 1.4826
_FEWEST_LINKS = 8

_SWAP = "it is more like the sections of another order, so it may be swapped with the {} one"
_JUMP = (
    "it is much less like the {} section than others are like theirs: check the order, and whether "
    "sections are missing"
)


def order_doubts(images: Mapping[int, StackImage], links: Sequence[Link]) -> dict[int, list[str]]:
    """Parts of a section are not compared, since they show other tissue than a whole one."""
    at_place = defaultdict(list)
    for number, image in images.items():
        at_place[image.place].append(number)
    table = {
        ends: float(np.log(link.difference))
        for link in links
        for ends in [(images[link.first].place, images[link.second].place)]
        if link.difference and all(len(at_place[place]) == 1 for place in ends)
    }
    doubts = defaultdict(list)
    for place, reason in _breaks(table) if len(table) >= _FEWEST_LINKS else ():
        for own, side in ((place, "next"), (place + 1, "previous")):
            for number in at_place[own]:
                doubts[number].append(reason.format(side))
    return dict(doubts)


def _breaks(table: Mapping[tuple[int, int], float]) -> Iterator[tuple[int, str]]:
    """Yield each place whose step to the next is suspect, with the reason."""
    usual = {
        span: float(np.median([value for (a, b), value in table.items() if b - a == span]))
        for span in {b - a for a, b in table}
    }
    if not usual.get(1, np.inf) < usual.get(2, -np.inf):  # As when two stains take turns.
        return
    excess = {(a, b): value - usual[b - a] for (a, b), value in table.items()}
    # A swap or a jump spoils few of the links between direct neighbours, so they give the scatter.
    direct = [abs(value) for (a, b), value in excess.items() if b - a == 1]
    noise = _SIGNIFICANT * _SIGMAS_IN_A_MAD * np.median(direct)
    reach = max(usual)

    def is_jump(at: int) -> bool:
        """Every link across it is worse than usual, and too poor for direct neighbours."""
        spans = ((a, b) for a in range(at - reach, at + 1) for b in range(at + 1, a + reach + 1))
        across = [ends for ends in spans if ends in table]
        least = max(usual[1] + noise, usual[2])
        return bool(across) and all(excess[e] > 0 and table[e] > least for e in across)

    for at in sorted({a for a, _ in table}):
        listed, swapped = ((at - 1, at), (at + 1, at + 2)), ((at - 1, at + 1), (at, at + 2))
        # Each section is once in both sums, so its own stain and damage cancel out.
        gain = sum(table.get(e, np.nan) for e in listed) - sum(
            table.get(e, np.nan) for e in swapped
        )
        if gain > noise:
            yield at, _SWAP
        elif is_jump(at):
            yield at, _JUMP
