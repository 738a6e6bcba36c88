"""A manifest: one row for each pair or section, with paths relative to the manifest itself."""

import difflib
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from histowarp.cohorts.row_files import columns_of
from histowarp.composition.registry import Registry, unknown
from histowarp.files.tables.finding import find_table, is_named_as_table
from histowarp.files.tables.table import Table, column_name
from histowarp.inputs.pair import PAIR_OPTIONS, Pair
from histowarp.interfaces.component import Component
from histowarp.values.errors import InputError
from histowarp.values.length import parse_length, parse_pixel_size
from histowarp.values.paths import FilePath, refuse_address

COLUMNS = ("name", "fixed", "moving", "specimen", "z", "annotations", *PAIR_OPTIONS)

_BIRL = {
    "Source image": "moving",
    "Source landmarks": "moving_landmarks",
    "Target image": "fixed",
    "Target landmarks": "fixed_landmarks",
}
"""The columns of BIRL's table of pairs, which the ANHIR challenge uses."""
_FROM_BIRL = {column_name(theirs): ours for theirs, ours in _BIRL.items()}
_MAX_ROWS = 200_000
_FILE_COLUMNS = (
    "fixed",
    "moving",
    "annotations",
    "landmarks",
    "guides",
    "mask",
    "exclude",
    "start",
)
_OUR_FILES = re.compile(
    r"_links|submission\.zip|index\.html|cuts\.png|(summary|pieces|planes|volumes|links)\.csv"
    r"|(volume|labels|histology)\.(ome|nii)\.\w+"
)
_NEED_A_FRAME = "pixel_size", "landmarks", "guides", "mask", "exclude"
_FAULTS_SHOWN = 20
_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


@attrs.frozen(kw_only=True)
class Row:
    """`options` are those of `register`. `notes` are the cells of the user's own columns.

    `column_files` are the files in those columns that a component or `compare` may ask for.
    `unpaired_landmarks` are moving landmarks without fixed ones. `birl_cells` are the row's paths
    as they were written, under BIRL's headings, and `from_birl` says that the table has those.
    """

    name: str
    moving: Path
    fixed: Path | None = None
    specimen: str = ""
    z: float | None = None
    annotations: Path | None = None
    options: Mapping[str, Any] = attrs.Factory(dict)
    notes: Mapping[str, str] = attrs.Factory(dict)
    column_files: Mapping[str, Path] = attrs.Factory(dict)
    unpaired_landmarks: Path | None = None
    birl_cells: Mapping[str, str] = attrs.Factory(dict)
    from_birl: bool = False

    @property
    def pair(self) -> Pair:
        pair = Pair.of(self.fixed or self.moving, self.moving, self.options)
        return attrs.evolve(pair, drops_spare_landmarks=self.from_birl)

    @property
    def files(self) -> list[Path]:
        return [*self.pair.files, *filter(None, [self.annotations])]


def read_manifest(
    manifest: FilePath, *, needs_fixed: bool = True, file_columns: Collection[str] = ()
) -> list[Row]:
    """Check all that is written in the manifest. The files that it names are read later.

    `file_columns` name files too, as do the columns that any installed component asks for.
    """
    path = Path(manifest)
    required = ("fixed", "moving") if needs_fixed else ("moving",)
    table = find_table(path, lambda cells: set(required) <= set(_our_names(cells)))
    if table is None:
        wanted = " and ".join(map(repr, required))
        raise InputError(f"{path} has no header with the column{'s' * needs_fixed} {wanted}")
    names = _our_names(table.header)
    files = {*map(column_name, file_columns), *columns_of(Registry.installed().all_of(Component))}
    faults = _column_faults(names, files)
    rows: list[Row] = []
    lines: dict[str, int] = {}
    from_birl = names != table.names
    for line, cells in _lines(table, names):
        given = {name: cell for name, cell in cells.items() if name and cell}
        if from_birl:  # Each of its images is in several pairs, so its rows go by their numbers.
            given.setdefault("name", cells.get("") or str(len(rows)))
        try:
            rows.append(_row(given, path.parent, required, files, from_birl))
        except InputError as error:
            faults.append(f"line {line}: {error}")
            continue
        key = unicodedata.normalize("NFC", rows[-1].name).casefold()
        if lines.setdefault(key, line) != line:
            faults.append(
                f"line {line}: the name {rows[-1].name!r} is used on line {lines[key]} too, "
                "letter case aside"
            )
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN} more"] * (len(faults) > _FAULTS_SHOWN)
        raise InputError("\n  ".join([f"{path} cannot be used:", *faults[:_FAULTS_SHOWN], *more]))
    if not rows:
        raise InputError(f"{path} has a header but no rows")
    return rows


def _our_names(header: list[str]) -> list[str]:
    names = [column_name(cell) for cell in header]
    return names if "moving" in names else [_FROM_BIRL.get(name, name) for name in names]


def is_manifest(path: Path) -> bool:
    """Say whether a file is a table with the column `moving`, and so neither image nor cells."""
    if not is_named_as_table(path):
        return False
    return bool(find_table(path, lambda cells: "moving" in map(column_name, cells)))


def _lines(table: Table, names: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    for block in table.blocks():
        if block.lines[-1] > _MAX_ROWS:
            raise InputError(f"{table.path} is past the limit of {_MAX_ROWS:,} rows for a manifest")
        columns = map(block.text, range(len(table.header)))
        for line, *cells in zip(block.lines.tolist(), *columns, strict=True):
            if any(cells):
                yield line, dict(zip(names, cells, strict=True))


def _column_faults(names: list[str], files: Collection[str]) -> list[str]:
    """Other columns are the user's own, unless they look like a typo for one of ours."""
    faults = []
    for name in dict.fromkeys(filter(None, names)):
        typo = name.startswith(("fixed_", "moving_", "z_")) or name in _NEED_A_FRAME
        typo = typo or bool(difflib.get_close_matches(name, COLUMNS, 1, 0.8))
        if names.count(name) > 1:
            faults.append(f"more than one column is called {name!r}")
        elif typo and name not in (*COLUMNS, *files):
            faults.append(unknown("column", name, (*COLUMNS, *files)))
    return faults


def _row(
    cells: dict[str, str],
    folder: Path,
    required: tuple[str, ...],
    files: Collection[str],
    from_birl: bool,
) -> Row:
    for column in required:
        if column not in cells:
            raise InputError(f"`{column}` is empty")
    values = {name: _value(name, cell, folder) for name, cell in cells.items() if name in COLUMNS}
    # ANHIR's table also names the landmarks that it holds back.
    held_back = from_birl and cells.get("status") == "evaluation"
    if held_back and not values.get("fixed_landmarks", folder).exists():
        del values["fixed_landmarks"]
    if "fixed" in required and "fixed_landmarks" not in values:
        values["unpaired_landmarks"] = values.pop("moving_landmarks", None)
    for what in ("landmarks", "guides") if "fixed" in required else ():
        if (f"fixed_{what}" in values) != (f"moving_{what}" in values):
            raise InputError(f"`fixed_{what}` and `moving_{what}` are paired: give both")
    _check_name(values.setdefault("name", values["moving"].stem))
    return Row(
        **{name: value for name, value in values.items() if name not in PAIR_OPTIONS},
        options={name: value for name, value in values.items() if name in PAIR_OPTIONS},
        notes={name: cell for name, cell in cells.items() if name not in COLUMNS},
        column_files={name: _path(cell, folder) for name, cell in cells.items() if name in files},
        birl_cells={theirs: cells.get(ours, "") for theirs, ours in _BIRL.items()},
        from_birl=from_birl,
    )


def _path(cell: str, folder: Path) -> Path:
    refuse_address(cell)
    return (folder / cell.replace("\\", "/").replace("\0", "")).absolute()


def _value(column: str, cell: str, folder: Path) -> Any:
    try:
        if column.endswith(_FILE_COLUMNS):
            return _path(cell, folder)
        if column.endswith(("_scene", "_plane")):
            return int(re.sub(r"[.,]0*$", "", cell))  # pandas writes 2.0 in a column with gaps.
        if column.endswith("_pixel_size"):
            parse_pixel_size(cell)
        return parse_length(cell) if column == "z" else cell
    except InputError as error:
        raise InputError(f"`{column}`: {error}") from error
    except ValueError as error:
        raise InputError(f"`{column}`: {cell!r} is not a whole number") from error


def _check_name(name: str) -> None:
    unfit = re.search(r"[/\\\x00-\x1f]|^\.|\.$", name) or len(name.encode()) > 200
    if os.name == "nt" and _NOT_ON_WINDOWS.search(name):
        raise InputError(f"Windows allows no folder to be called {name[:60]!r}")
    if unfit or _OUR_FILES.fullmatch(name.casefold()):
        raise InputError(
            f"the name {name[:60]!r} cannot be a run's folder: it must have at most 200 bytes, no "
            "slash, no dot at either end, and differ from the files that are written beside it"
        )
