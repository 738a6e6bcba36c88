"""The columns in which programs write x and y, and how each of them counts."""

import re
from pathlib import Path

from histowarp.plugin import Counting, Table, column_name

_XENIUM = Counting(unit="um", corner=True)
_QUPATH = Counting(corner=True, bounds=True)

_KNOWN = {
    ("x", "y"): Counting(),
    ("centroid_x_μm", "centroid_y_μm"): Counting(unit="um", stated=True, corner=True, bounds=True),
    ("centroid_x_um", "centroid_y_um"): Counting(unit="um", stated=True, corner=True, bounds=True),
    ("centroid_x_px", "centroid_y_px"): Counting(stated=True, corner=True, bounds=True),
    ("x_centroid", "y_centroid"): _XENIUM,
    ("x_location", "y_location"): _XENIUM,
    ("vertex_x", "vertex_y"): _XENIUM,
    ("pxl_col_in_fullres", "pxl_row_in_fullres"): Counting(stated=True),
    # napari's last axis is the column.
    **{(f"axis_{n + 1}", f"axis_{n}"): Counting() for n in reversed(range(4))},
}
_MCMICRO = {"cellid", "majoraxislength"}
_QUPATH_POINTS = {"x", "y", "c", "z", "t", "class", "name", "color"}
_BARCODE = re.compile(r"[ACGT]{16}-\d+")

VISIUM_COLUMNS = 5, 4
"""Where x and y stand in Visium's older table, which has no header."""

_OTHER_KINDS = {
    ".annotations": "HALO's annotations: export them from HALO as GeoJSON",
    ".ndpa": "NDP.view's annotations: import them into QuPath, and export GeoJSON",
    ".qpdata": "QuPath's own data: export its objects as GeoJSON",
    ".shp": "a shapefile: convert it to GeoJSON",
    ".h5ad": "AnnData: export its coordinates as CSV",
    ".h5": "HDF5: export its coordinates as CSV",
    ".rds": "R data: export its coordinates as CSV",
    ".xml": "XML of neither ASAP nor Aperio: export GeoJSON from its program",
}
_OTHER_HEADS = {
    rb"\W*(<\?xml[^>]*>\s*)?<Annotations>\s*<Annotation LineColor": ".annotations",
    rb"[^\w,;\n]*<[?!\w]": ".xml",
    rb"\x89HDF": ".h5",
}


def known_columns(header: list[str]) -> tuple[str, str] | None:
    names = set(map(column_name, header))
    return next((pair for pair in _KNOWN if names.issuperset(pair)), None)


def counting_of(table: Table, columns: tuple[str, str], *, named: bool) -> Counting:
    pair = column_name(columns[0]), column_name(columns[1])
    if pair == ("x_centroid", "y_centroid") and _is_mcmicro(table):
        return Counting()
    if (
        pair == ("x", "y")
        and not named
        and table.separator == "\t"
        and set(table.header) <= _QUPATH_POINTS
    ):
        return _QUPATH if len(table.header) > 2 else Counting(bounds=None)
    return _KNOWN.get(pair, Counting())


def _is_mcmicro(table: Table) -> bool:
    """It has Xenium's names with a capital, and counts pixels."""
    return bool(_MCMICRO & set(table.names)) or (
        "X_centroid" in table.header and "cell_id" not in table.names
    )


def is_visium_row(cells: list[str]) -> bool:
    return len(cells) == 6 and bool(_BARCODE.fullmatch(cells[0]))


def other_kind(path: Path, head: bytes) -> str | None:
    """Name a file that is no table and that no format reads, with a way out."""
    by_head = (ending for pattern, ending in _OTHER_HEADS.items() if re.match(pattern, head))
    return _OTHER_KINDS.get(path.suffix.lower()) or _OTHER_KINDS.get(next(by_head, ""))
