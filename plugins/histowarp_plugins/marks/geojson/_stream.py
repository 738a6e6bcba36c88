"""Reads a GeoJSON file one feature at a time.

The streaming parsers refuse the bare NaN that QuPath writes for a missing measurement, so Python's
own parser is given one value after another.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TextIO

import attrs

from histowarp.plugin.formats import MemoryBudget
from histowarp_plugins.marks._whole import json_bytes

_CHUNK = 2**20
_BYTES_PER_MEMBER = 200
_SPACE = re.compile(r"\s*")


@attrs.define
class Envelope:
    """What holds the features. A collection's other `members` are whole once it has been read."""

    kind: Literal["collection", "list", "single"] = "collection"
    members: dict[str, Any] = attrs.Factory(dict)


class FeatureStream:
    def __init__(self, file: TextIO, path: Path) -> None:
        self._path = path
        self.envelope = Envelope()
        self.characters = 0
        self._file, self._text, self._at = file, "", 0
        self._decode = json.JSONDecoder().raw_decode

    def __iter__(self) -> Iterator[Any]:
        if self._peek() == "[":
            self.envelope.kind = "list"
            yield from (self._value() for _ in self._entries("[", "]"))
        else:
            yield from self._object()
        if self._peek():
            raise ValueError("text follows its end")

    def _object(self) -> Iterator[Any]:
        members, features, budget = self.envelope.members, False, self._new_budget()
        for _ in self._entries("{", "}"):
            key = str(self._value(budget))
            self._take(":")
            if key == "features":
                features = True
                yield from (self._value() for _ in self._entries("[", "]"))
            else:
                members[key] = self._value(budget)
        if not features:
            self.envelope = Envelope("single")
            yield members

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self._peek() == closing:
            self._take(closing)
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def _take(self, allowed: str) -> str:
        if not (found := self._peek()) or found not in allowed:
            raise ValueError(f"{found or 'its end'!r} stands where {allowed[-1]!r} belongs")
        self._at += 1
        return found

    def _peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if len(self._text) - self._at > _CHUNK // 16 or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _value(self, budget: MemoryBudget | None = None) -> Any:
        """Parse the next value. Until it is whole, twice the text is tried each time."""
        self._peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not self._read_on():
                    raise ValueError(error.msg) from error
                self._new_budget().spend(json_bytes(self._text))
            else:
                if budget:
                    budget.spend(json_bytes(self._text[self._at : end]) + _BYTES_PER_MEMBER)
                self.characters += end - self._at
                self._at = end
                return value

    def _new_budget(self) -> MemoryBudget:
        return MemoryBudget(f"a feature of {self._path}", "split it, or mend its JSON")

    def _read_on(self) -> bool:
        if more := self._file.read(max(_CHUNK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
