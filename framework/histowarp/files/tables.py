"""Tables as people save them: any usual separator, a title above the header, empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from histowarp.files.text import read_text
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError

_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@attrs.frozen
class Line:
    """A table's row: its `number` among the file's lines, from 1, and its `cells`."""

    number: int
    cells: list[str]


@attrs.frozen
class Table:
    """A text table with any usual separator and decimal mark, for point formats.

    `title` is what stands above the header. `rows` leaves out the empty ones, but for those whose
    cells are all in quotes: that is how a row without a place is written if it has no other cell.
    """

    path: Path
    separator: str
    title: list[Line]
    header: list[str]
    rows: list[Line]

    @classmethod
    def read(cls, path: Path, max_bytes: int, required: Sequence[str]) -> "Table":
        """The header is the first row that has the `required` columns, given in lower case."""
        return _parse_table(read_text(path, max_bytes), path, required)

    @classmethod
    def read_without_header(cls, path: Path, max_bytes: int, widths: Sequence[int]) -> "Table":
        """The separator is the first that gives the last row one of these numbers of cells."""
        text = read_text(path, max_bytes)
        tables = [cls(path, mark, [], [], _split_rows(text, mark, path)) for mark in _SEPARATORS]
        return next((t for t in tables if t.rows and len(t.rows[-1].cells) in widths), tables[0])

    @property
    def names(self) -> list[str]:
        """The header in lower case, with `_` for spaces and hyphens."""
        return [column_name(cell) for cell in self.header]

    def index(self, name: str) -> int:
        """Return the number of the one column among `names` that is called this."""
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has more than one column called {name!r}")
        return self.names.index(name)

    def numbers(self, columns: Sequence[int], missing: str = "") -> Array:
        """Return (rows, columns) of floats: NaN for a row whose cells there are all `missing`."""
        self._decimal_mark(columns)

        def numbers(row: Line) -> list[float]:
            if all(row.cells[i].strip().casefold() == missing.casefold() for i in columns):
                return [math.nan] * len(columns)
            return [self._number(row, column) for column in columns]

        return np.array([numbers(row) for row in self.rows]).reshape(-1, len(columns))

    def with_numbers(
        self, columns: Sequence[int], values: Array, more: Mapping[str, Array], missing: str = ""
    ) -> "Table":
        """Return a copy with (rows, columns) `values` there, and `more` columns (rows,) by name.

        What is not finite becomes `missing`.
        """
        mark = self._decimal_mark(columns)
        table = attrs.evolve(self, header=self.header + [n for n in more if n not in self.names])
        places = [*columns, *map(table.index, more)]

        def changed(row: Line, numbers: list[float]) -> Line:
            cells = row.cells + [""] * (len(table.header) - len(row.cells))
            for place, value in zip(places, numbers, strict=True):
                cells[place] = (
                    f"{value:.10g}".replace(".", mark) if math.isfinite(value) else missing
                )
            return Line(row.number, cells)

        rows = map(changed, self.rows, np.column_stack([values, *more.values()]).tolist())
        return attrs.evolve(table, rows=list(rows))

    def write(self, path: Path) -> None:
        """Write it as it was read, but so that no spreadsheet takes a cell for a formula."""
        lines = [*(row.cells for row in self.title), self.header, *(row.cells for row in self.rows)]
        _write_rows(path, filter(None, lines), self.separator, quoted=not self.header)

    def _decimal_mark(self, columns: Sequence[int]) -> str:
        """Tell "." from "," by all the numbers in some columns, or say why that is ambiguous."""
        cells = [(row.number, row.cells[i].strip()) for row in self.rows for i in columns]
        numbers = [(line, cell) for line, cell in cells if _NUMBER.fullmatch(cell)]
        commas = [(line, cell) for line, cell in numbers if "," in cell]
        if not commas:
            return "."
        grouped = self.separator != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in commas)
        if grouped or any("." in cell for _, cell in numbers):
            line, cell = commas[0]
            raise InputError(
                f"{self.path}, line {line}: the comma in {cell} could mark thousands or decimals; "
                "save the numbers with one decimal mark and no thousands separator"
            )
        return ","

    def _number(self, row: Line, column: int) -> float:
        cell = row.cells[column].strip().replace("−", "-")
        if not _NUMBER.fullmatch(cell) or not math.isfinite(float(cell.replace(",", "."))):
            found = f"{cell!r} is not a plain number" if cell else "a number is missing"
            raise InputError(f"{self.path}, line {row.number}, column {column + 1}: {found}")
        return float(cell.replace(",", "."))


def column_name(cell: str) -> str:
    """`Fixed Pixel-Size` is `fixed_pixel_size`."""
    return re.sub(r"[\s_-]+", "_", cell.strip().casefold())


def _split_rows(text: str, separator: str, path: Path) -> list[Line]:
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [
            Line(reader.line_num, cells)
            for cells in reader
            if "".join(cells).strip() or lines[reader.line_num - 1].startswith(f'""{separator}""')
        ]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _parse_table(text: str, path: Path, required: Sequence[str]) -> Table:
    opening = "".join(text[:100_000].splitlines(keepends=True)[:100])
    for separator in _SEPARATORS:
        for start, header in enumerate(_split_rows(opening, separator, path)):
            if set(required) <= set(map(column_name, header.cells)):
                rows = _split_rows(text, separator, path)
                body = [row for row in rows[start + 1 :] if not _is_remark(row, header)]
                fitted = [_fitted(row, header, path) for row in body]
                return Table(path, separator, rows[:start], header.cells, fitted)
    wanted = " and ".join(map(repr, required))
    raise InputError(f"{path} has no header with the column{'s' * (len(required) > 1)} {wanted}")


def _is_remark(row: Line, header: Line) -> bool:
    comment = row.cells[0].startswith("#") and not "".join(row.cells[1:]).strip()
    return comment or row.cells == header.cells


def _fitted(row: Line, header: Line, path: Path) -> Line:
    width = len(header.cells)
    if "".join(row.cells[width:]).strip():
        raise InputError(
            f"{path}, line {row.number}: {len(row.cells)} cells under a header of {width}; "
            "a cell that holds the separator, such as a decimal comma, needs quotes"
        )
    return Line(row.number, (row.cells + [""] * width)[:width])


def _write_rows(path: Path, rows: Iterable[Sequence[str]], separator: str, *, quoted: bool) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        plain, in_quotes = (
            csv.writer(file, delimiter=separator, lineterminator="\n", quoting=quoting)
            for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        )
        for cells in rows:
            (in_quotes if quoted or not any(cells) else plain).writerow(map(_as_text, cells))


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    plain = _NUMBER.fullmatch(cell.strip()) or cell.strip() in ("-", "+", "-Infinity")
    return f"'{cell}" if risky and not plain else cell


def write_table(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write one row a record, with every key as a column."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.6g}" if math.isfinite(value) else ""
        return "" if value is None else str(value)

    columns = list(dict.fromkeys(key for record in records for key in record))
    rows = [[cell(record.get(key)) for key in columns] for record in records]
    _write_rows(path, [columns, *rows], ",", quoted=False)
