"""Text tables: any usual separator, a title above the header, empty rows and remarks."""

import importlib.util
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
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
_MAX_COLUMNS = 100_000
_CELLS_AT_ONCE = 500_000


@cache
def _own_csv() -> Any:
    """Return a private instance of Python's CSV reader, which takes cells as long as a row.

    The limit of the shared one holds for the whole process, and so is not ours to raise.
    """
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_LONGEST_ROW)
    return module


def find_in_text(
    path: Path, opener: Opener, is_first: Callable[[list[str]], bool], *, has_header: bool
) -> Table | None:
    with opener() as file:
        opening = list(islice(io.StringIO(file.read(_OPENING)), _TITLE_LINES))
    if not "".join(opening).strip():
        raise InputError(f"{path} is empty")
    csv = _own_csv()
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
        if width > _MAX_COLUMNS:
            raise InputError(f"{path} is past the limit of {_MAX_COLUMNS:,} columns")
        self._path, self._separator, self._header, self._width = path, separator, header, width
        # An empty row, a remark, or the header again, as in tables that were joined.
        again = f'|"?{re.escape(header[0])}"?[{separator}]' if header else ""
        self._irregular_line = re.compile(f"\n(?:[ \t{separator}]*\n|#{again})")

    def blocks(self, opener: Opener, skip: int) -> Iterator[tuple[list[Any], Array]]:
        with opener() as file:
            line = sum(1 for _ in islice(iter(file.readline, ""), skip)) + 1
            while text := self._whole_rows(file, line):
                count = text.count("\n")
                regular = self._by_arrow(text, line, count)
                yield from [regular] if regular else self._row_by_row(text, line)
                line += count

    def _whole_rows(self, file: TextIO, line: int) -> str:
        """Read on to a line's end that is outside quotes. A stray quote never closes."""
        text, rest = file.read(_BLOCK), file.readline(_LONGEST_ROW)
        if len(rest) == _LONGEST_ROW:
            raise InputError(
                f"{self._path}: a row after line {line} is past the limit of "
                f"{_LONGEST_ROW >> 20} MB"
            )
        quotes, tail = text.count('"') + rest.count('"'), io.StringIO()
        while quotes % 2 and tail.tell() < _LONGEST_ROW and (more := file.readline(_LONGEST_ROW)):
            tail.write(more)
            quotes += more.count('"')
        text += rest + tail.getvalue()
        return text + "\n" if text and not text.endswith("\n") else text

    def _by_arrow(self, text: str, line: int, count: int) -> tuple[list[Any], Array] | None:
        """Let Arrow split a block in which each line is one full row."""
        import pyarrow as pa
        from pyarrow import csv as arrow

        if (
            text.count('"') % 2
            or len(text) > 2 * _BLOCK + _OPENING
            or f'{self._separator} "' in text
            or self._irregular_line.search("\n" + text)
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

    def _row_by_row(self, text: str, line: int) -> Iterator[tuple[list[Any], Array]]:
        import pyarrow as pa

        found = self._rows(text, line)
        while rows := dict(islice(found, _CELLS_AT_ONCE // self._width + 1)):
            columns = [pa.array(cells, pa.string()) for cells in zip(*rows.values(), strict=True)]
            yield columns, np.array(list(rows), int)

    def _rows(self, text: str, line: int) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line and its cells."""
        csv, lines, mark = _own_csv(), io.StringIO(text), self._separator
        reader, start = csv.reader(lines, delimiter=mark, skipinitialspace=f'{mark} "' in text), 0
        try:
            for cells in reader:
                last = lines.tell() == len(text) and cells and cells[-1].endswith("\n")
                if last and not text.endswith('\n"\n'):
                    raise csv.Error("a quote before this line is never closed")
                if self._is_row(cells, text[start : start + 4]):
                    yield line + reader.line_num - 1, self._padded(cells)
                start = lines.tell()
        except csv.Error as error:
            raise InputError(f"{self._path}, line {line + reader.line_num - 1}: {error}") from error

    def _is_row(self, cells: list[str], opening: str) -> bool:
        """Tell rows from empty lines, remarks and the header again, by how their line opens.

        `new_table` quotes a row without a place that would look like one of the first two.
        """
        if not "".join(cells).strip():
            return opening == f'""{self._separator}"'
        if cells[0].startswith("#") and not "".join(cells[1:]).strip():
            one_label = opening.startswith('"') or bool(re.fullmatch(r"#\d+", cells[0]))
            return one_label and len(cells) == self._width
        return [cell.lstrip(" ") for cell in cells] != self._header

    def _padded(self, cells: list[str]) -> list[str]:
        if "".join(cells[self._width :]).strip():
            raise _own_csv().Error(
                f"{len(cells)} cells in a table of {self._width} columns; "
                "a cell that holds the separator, such as a decimal comma, needs quotes"
            )
        return (cells + [""] * self._width)[: self._width]
