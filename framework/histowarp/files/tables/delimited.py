"""Text tables: any usual separator, a title above the header, empty rows and remarks."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np

from histowarp.files.tables.table import Table
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError

Opener: TypeAlias = Callable[[], AbstractContextManager[TextIO]]

_SEPARATORS = ",;\t|"
_TITLE_LINES = 100
_OPENING = 2**20
_BLOCK = 4 * 2**20
_LONGEST_ROW = 16 * 2**20


def find_in_text(
    path: Path, opener: Opener, is_first: Callable[[list[str]], bool], *, has_header: bool
) -> Table | None:
    with opener() as file:
        opening = list(islice(io.StringIO(file.read(_OPENING)), _TITLE_LINES))
    if not "".join(opening).strip():
        raise InputError(f"{path} is empty")
    for separator in _SEPARATORS:
        title: list[list[str]] = []
        reader, above = csv.reader(opening, delimiter=separator, skipinitialspace=True), 0
        with suppress(csv.Error):
            for cells in reader:
                if any(cells) and is_first(cells):
                    header, skip = (cells, reader.line_num) if has_header else ([], above)
                    read = partial(_Body(path, separator, header, len(cells)).blocks, opener, skip)
                    return Table(
                        path=path, header=header, title=title, separator=separator, read=read
                    )
                title += [cells] * bool("".join(cells).strip())
                above = reader.line_num
    return None


class _Body:
    def __init__(self, path: Path, separator: str, header: list[str], width: int) -> None:
        self._path, self._separator, self._header, self._width = path, separator, header, width
        again = f'|"?{re.escape(header[0])}"?[{separator}]' if header else ""
        self._untidy = re.compile(f"\n(?:[ \t{separator}]*\n|#{again})")

    def blocks(self, opener: Opener, skip: int) -> Iterator[tuple[list[Any], Array]]:
        with opener() as file:
            line = sum(1 for _ in islice(iter(file.readline, ""), skip)) + 1
            while text := self._whole_rows(file, line):
                count = text.count("\n")
                yield self._tidy(text, line, count) or self._row_by_row(text, line)
                line += count

    def _whole_rows(self, file: TextIO, line: int) -> str:
        """Read on to a line's end that is outside quotes. A stray quote never closes."""
        text, rest = file.read(_BLOCK), [file.readline(_LONGEST_ROW)]
        if len(rest[0]) == _LONGEST_ROW:
            raise InputError(
                f"{self._path}: a row after line {line} is past the limit of "
                f"{_LONGEST_ROW >> 20} MB"
            )
        quotes = text.count('"') + rest[0].count('"')
        while quotes % 2 and rest[-1] and len(rest) < 1000:
            rest.append(file.readline(_LONGEST_ROW))
            quotes += rest[-1].count('"')
        text += "".join(rest)
        return text + "\n" if text and not text.endswith("\n") else text

    def _tidy(self, text: str, line: int, count: int) -> tuple[list[Any], Array] | None:
        """Let Arrow split a block in which each line is one full row."""
        import pyarrow as pa
        from pyarrow import csv as arrow

        if (
            text.count('"') % 2
            or f'{self._separator} "' in text
            or self._untidy.search("\n" + text)
        ):
            return None
        names, data = [str(number) for number in range(self._width)], text.encode()
        with suppress(pa.ArrowInvalid):
            found = arrow.read_csv(
                pa.py_buffer(data),
                arrow.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1),
                arrow.ParseOptions(delimiter=self._separator, newlines_in_values=True),
                arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            if len(found) == count:
                return [c.combine_chunks() for c in found.columns], line + np.arange(count)
        return None

    def _row_by_row(self, text: str, line: int) -> tuple[list[Any], Array]:
        import pyarrow as pa

        lines, mark = io.StringIO(text).readlines(), self._separator
        reader = csv.reader(lines, delimiter=mark, skipinitialspace=f'{mark} "' in text)
        rows = {}
        try:
            for cells in reader:
                last = reader.line_num == len(lines) and cells and cells[-1].endswith("\n")
                if last and not text.endswith('\n"\n'):
                    raise csv.Error("a quote before this line is never closed")
                # Empty cells in quotes are a row without a place, as `new_table` writes it.
                kept = "".join(cells).strip() or lines[reader.line_num - 1].startswith(f'""{mark}"')
                if kept and not self._is_remark(cells):
                    rows[line + reader.line_num - 1] = self._fitted(cells)
        except csv.Error as error:
            raise InputError(f"{self._path}, line {line + reader.line_num - 1}: {error}") from error
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows.values(), strict=True)]
        return columns, np.array(list(rows), int)

    def _is_remark(self, cells: list[str]) -> bool:
        if cells[0].startswith("#") and not "".join(cells[1:]).strip():
            return True
        return [cell.lstrip(" ") for cell in cells] == self._header

    def _fitted(self, cells: list[str]) -> list[str]:
        if "".join(cells[self._width :]).strip():
            raise csv.Error(
                f"{len(cells)} cells in a table of {self._width} columns; "
                "a cell that holds the separator, such as a decimal comma, needs quotes"
            )
        return (cells + [""] * self._width)[: self._width]
