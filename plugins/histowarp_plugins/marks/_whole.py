"""For formats whose files can only be read or written all at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from histowarp.plugin import InputError
from histowarp.plugin.formats import Annotations, MemoryBudget, PointFile

B = TypeVar("B")

BYTES_PER_SHAPE, BYTES_PER_VERTEX = 1500, 48
"""What each takes in memory, with the copies that carrying and writing it makes."""


@contextmanager
def gathering(write: Callable[[list[B]], None]) -> Iterator[Callable[[B], None]]:
    """Yield a function that takes blocks, and `write` them all at the end."""
    blocks: list[B] = []
    budget = MemoryBudget("a file that must be written all at once", "write GeoJSON")

    def add(block: B) -> None:
        if isinstance(block, Annotations):
            shapes = sum(shape is not None for shape in block.shapes)
            texts = sum(len(text or "") for text in (*block.names, *block.classes))
            budget.spend(BYTES_PER_SHAPE * shapes + BYTES_PER_VERTEX * len(block.points) + texts)
        blocks.append(block)

    yield add
    write(blocks)


def json_bytes(text: str) -> int:
    """Estimate the memory that some JSON takes once it is parsed."""
    objects, lists, values, keys = map(text.count, "{[,:")
    return 100 * objects + 80 * lists + 32 * values + 64 * keys + len(text)


def refuse_added(block: PointFile, what: str) -> None:
    if block.added:
        raise InputError(f"{what} has no room for {', '.join(block.added)}: use a table")
