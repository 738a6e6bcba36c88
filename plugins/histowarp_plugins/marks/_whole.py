"""For formats whose files can only be written in one piece."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from histowarp.plugin import InputError, PointFile

B = TypeVar("B")


@contextmanager
def gathering(write: Callable[[list[B]], None]) -> Iterator[Callable[[B], None]]:
    """Yield a function that takes blocks, and `write` them all at the end."""
    blocks: list[B] = []
    yield blocks.append
    write(blocks)


def refuse_added(block: PointFile, what: str) -> None:
    if block.added:
        raise InputError(f"{what} has no room for {', '.join(block.added)}: use a table")
