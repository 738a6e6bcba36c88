"""Bounds the memory that a file takes once it is unpacked and parsed."""

import attrs

from histowarp.values.errors import InputError

MAX_HELD_BYTES = 512 * 2**20


@attrs.define
class MemoryBudget:
    """Counts the memory that a file takes, since kilobytes can unpack to gigabytes.

    `what` names the file or its part, and `advice` says what to do about one that is too large.
    """

    what: str
    advice: str
    _spent: int = 0

    def spend(self, size: int) -> None:
        """Count so many bytes more, and raise `InputError` past the limit."""
        self._spent += size
        if self._spent > MAX_HELD_BYTES:
            raise InputError(
                f"{self.what} is past the limit of {MAX_HELD_BYTES >> 20} MB in memory: "
                f"{self.advice}"
            )
