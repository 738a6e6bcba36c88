"""Reads a workbook's sheets as text, if they fit in memory."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.parsers import expat

from histowarp.files.budget import MemoryBudget
from histowarp.values.errors import InputError

_BYTES_PER_CELL, _BYTES_PER_VALUE, _BYTES_PER_CHARACTER = 40, 100, 8
_BYTES_PER_BINARY_BYTE = 8


def sheets_of(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the name of each sheet that is not blank, and its cells as CSV."""
    from python_calamine import CalamineError, CalamineWorkbook

    damage = CalamineError, expat.ExpatError, zipfile.BadZipFile, zlib.error, RuntimeError
    try:
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for name in book.sheet_names:
                text = io.StringIO()
                csv.writer(text, lineterminator="\n").writerows(
                    [int(c) if isinstance(c, float) and c.is_integer() else c for c in row]
                    for row in book.get_sheet_by_name(name, load_merged_cells=False).iter_rows()
                )
                if text.getvalue().strip():
                    yield name, text.getvalue()
    except damage as error:
        raise InputError(f"{path} is an archive, but no workbook that opens: {error}") from error


def _check_size(path: Path) -> None:
    """calamine holds a sheet as one rectangle, with a copy of each shared text in every cell."""
    budget = MemoryBudget(f"the workbook {path}", "save the sheet as CSV")
    if not zipfile.is_zipfile(path):
        budget.spend(_BYTES_PER_BINARY_BYTE * path.stat().st_size)
        return
    with zipfile.ZipFile(path) as archive:
        members = sorted(archive.infolist(), key=lambda at: "sharedstr" not in at.filename.lower())
        for member in members:
            binary = member.filename.endswith(".bin")
            budget.spend(member.file_size * (_BYTES_PER_BINARY_BYTE if binary else 1))
        text_lengths: list[int] = []
        for member in members:
            if re.search(r"(?i)(sharedstrings|sheets/[^/]*|^content)\.xml$", member.filename):
                with archive.open(member) as file:
                    _SizeCounter(budget, text_lengths).count(file)


class _SizeCounter:
    """Charges a budget for one XML part of an .xlsx or .ods file, and keeps none of it."""

    def __init__(self, budget: MemoryBudget, text_lengths: list[int]) -> None:
        self._budget, self._text_lengths = budget, text_lengths
        self._row = self._column = self._height = self._width = 0
        self._row_repeats = self._copies = 1
        self._in_shared_text = self._refers_to_text = False

    def count(self, file: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = self._start, self._text
        while chunk := file.read(2**20):
            parser.Parse(chunk)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._refers_to_text = attributes.get("t") == "s"
            self._go_to(attributes.get("r", ""))
        elif tag in ("v", "is"):
            self._hold_value()
        elif tag in ("row", "table-row"):
            self._row_repeats = _number(attributes.get("table:number-rows-repeated"), 1)
            self._row, self._column = _number(attributes.get("r"), self._row + self._row_repeats), 0
        elif tag == "table-cell":
            repeats = _number(attributes.get("table:number-columns-repeated"), 1)
            self._column, self._copies = self._column + repeats, repeats * self._row_repeats
            if "office:value-type" in attributes:
                self._hold_value()
        elif tag == "table":
            self._row = self._height = self._width = 0
        elif tag == "si":
            self._in_shared_text = True
            self._text_lengths.append(0)
            self._budget.spend(_BYTES_PER_VALUE)

    def _go_to(self, reference: str) -> None:
        """Go to a cell such as AB12 or, without a reference, to the next one."""
        letters = reference.rstrip("0123456789")
        self._row = _number(reference[len(letters) :], self._row)
        self._column = 0 if letters else self._column + 1
        for letter in letters[:7].upper():
            self._column = 26 * self._column + ord(letter) - ord("A") + 1

    def _hold_value(self) -> None:
        cells = self._height * self._width
        self._height, self._width = max(self._height, self._row), max(self._width, self._column)
        self._budget.spend(
            _BYTES_PER_VALUE + _BYTES_PER_CELL * (self._height * self._width - cells)
        )

    def _text(self, text: str) -> None:
        length = len(text.strip())
        if self._in_shared_text:
            self._text_lengths[-1] += len(text)
        elif self._refers_to_text and 0 <= (index := _number(text, -1)) < len(self._text_lengths):
            length = self._text_lengths[index]
        self._budget.spend(_BYTES_PER_CHARACTER * length * self._copies)


def _number(text: str | None, default: int) -> int:
    return int(text[:18]) if text and text.isdecimal() else default
