"""Tables as people save them: any usual separator, a title above the header, empty rows."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from histowarp.values.errors import InputError

SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@attrs.frozen
class Line:
    number: int
    cells: list[str]


@attrs.frozen
class Table:
    """`title` is what stands above the header. `rows` leaves out the empty ones."""

    path: Path
    separator: str
    title: list[Line]
    header: list[str]
    rows: list[Line]

    @property
    def names(self) -> list[str]:
        return [column_name(cell) for cell in self.header]

    def index(self, name: str) -> int:
        if self.names.count(name) > 1:
            raise InputError(f"{self.path} has more than one column called {name!r}")
        return self.names.index(name)

    def decimal_mark(self, columns: Sequence[int]) -> str:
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

    def number(self, row: Line, column: int) -> float:
        cell = row.cells[column].strip().replace("−", "-")
        if not _NUMBER.fullmatch(cell) or not math.isfinite(float(cell.replace(",", "."))):
            found = f"{cell!r} is not a plain number" if cell else "a number is missing"
            raise InputError(f"{self.path}, line {row.number}, column {column + 1}: {found}")
        return float(cell.replace(",", "."))


def column_name(cell: str) -> str:
    """`Fixed Pixel-Size` is `fixed_pixel_size`."""
    return re.sub(r"[\s_-]+", "_", cell.strip().casefold())


def split_rows(text: str, separator: str, path: Path) -> list[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [Line(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def parse_table(text: str, path: Path, required: Sequence[str]) -> Table:
    """The header is the first row that has the `required` columns, under any separator."""
    opening = "".join(text[:100_000].splitlines(keepends=True)[:100])
    for separator in SEPARATORS:
        for start, header in enumerate(split_rows(opening, separator, path)):
            if set(required) <= set(map(column_name, header.cells)):
                rows = split_rows(text, separator, path)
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


def join_rows(rows: Iterable[Sequence[str]], separator: str = ",", *, quoted: bool = False) -> str:
    buffer = io.StringIO()
    quoting: Any = csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL
    csv.writer(buffer, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(rows)
    return buffer.getvalue()


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    plain = _NUMBER.fullmatch(cell.strip()) or cell.strip() in ("-", "+", "-Infinity")
    return f"'{cell}" if risky and not plain else cell


def write_table(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write one row a record, with every key as a column."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.6g}" if math.isfinite(value) else ""
        return "" if value is None else as_text(str(value))

    columns = list(dict.fromkeys(key for record in records for key in record))
    rows = [[cell(record.get(key)) for key in columns] for record in records]
    path.write_text(join_rows([list(map(as_text, columns)), *rows]), "utf-8")
