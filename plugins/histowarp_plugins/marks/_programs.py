"""The columns in which programs write x and y, and how each of them counts."""

import re
from functools import partial
from pathlib import Path

import attrs

from histowarp.plugin import Frame, InputError
from histowarp.plugin.formats import Counting, Table, column_name
from histowarp_plugins.marks._companions import merscope_to_pixels, visium_to_pixels

Columns = tuple[str, str]

_MICROMETRES = Counting(unit="um", corner=True)
_QUPATH = Counting(corner=True, bounds=True)
_PLAIN = "x", "y"
_VISIUM = "pxl_col_in_fullres", "pxl_row_in_fullres"
_MERSCOPE = "global_x", "global_y"
_MERSCOPE_CENTRES = "center_x", "center_y"
_MERSCOPE_CELLS = {"fov", "volume", *_MERSCOPE_CENTRES}
_KEYPOINTS = {"fixed": ("fixedx", "fixedy"), "moving": ("alignmentx", "alignmenty")}
"""Xenium Explorer's, in the pixels of Xenium's own image and of the one that is aligned to it."""
_NAPARI = [(f"axis_{n + 1}", f"axis_{n}") for n in reversed(range(4))]
"""Its last axis is the column."""

_KNOWN = {
    _PLAIN: Counting(),
    ("centroid_x_μm", "centroid_y_μm"): Counting(unit="um", stated=True, corner=True, bounds=True),
    ("centroid_x_um", "centroid_y_um"): Counting(unit="um", stated=True, corner=True, bounds=True),
    ("centroid_x_px", "centroid_y_px"): Counting(stated=True, corner=True, bounds=True),
    ("x_centroid", "y_centroid"): _MICROMETRES,
    ("x_location", "y_location"): _MICROMETRES,
    ("vertex_x", "vertex_y"): _MICROMETRES,
    _VISIUM: Counting(stated=True),
}
_AXIS_WORDS = ("x", "y"), ("col", "row"), ("column", "row"), ("centroid_1", "centroid_0")
_NO_COORDINATES = {"array_col", "array_row"}
_GEOMETRIES = {"geometry", "wkt"}
_MCMICRO = {"cellid", "majoraxislength"}
_QUPATH_POINTS = {"x", "y", "c", "z", "t", "class", "name", "color"}
_BARCODE = re.compile(r"[ACGT]{16}-\d+")

VISIUM_COLUMNS = 5, 4
"""Where x and y stand in Visium's older table, which has no header."""
VISIUM_IN_TISSUE = 1

_UNSUPPORTED = {
    ".annotations": "HALO's annotations: export them from HALO as GeoJSON",
    ".ndpa": "NDP.view's annotations: import them into QuPath, and export GeoJSON",
    ".qpdata": "QuPath's own data: export its objects as GeoJSON",
    ".shp": "a shapefile: convert it to GeoJSON",
    ".h5ad": "AnnData: export its coordinates as CSV",
    ".h5": "HDF5: export its coordinates as CSV",
    ".rds": "R data: export its coordinates as CSV",
    ".xml": "XML of neither ASAP nor Aperio: export GeoJSON from its program",
}
_UNSUPPORTED_HEADS = {
    rb"\W*(<\?xml[^>]*>\s*)?<Annotations>\s*<Annotation LineColor": ".annotations",
    rb"[^\w,;\n]*<[?!\w]": ".xml",
    rb"\x89HDF": ".h5",
}


def known_pairs(header: list[str], frame: Frame) -> list[Columns]:
    """Return the x and y columns that count on the image of this `frame`."""
    names = set(map(column_name, header))
    if names.issuperset(_KEYPOINTS["fixed"] + _KEYPOINTS["moving"]):
        return [_KEYPOINTS[frame]]
    if names.issuperset(_MERSCOPE) and _is_merscope(names):
        return [_MERSCOPE]  # Its x and y count within one field of view.
    napari = [pair for pair in _NAPARI if names.issuperset(pair)]
    cells = [_MERSCOPE_CENTRES] if names >= _MERSCOPE_CELLS else []
    return [pair for pair in _KNOWN if names.issuperset(pair)] + napari[:1] + cells


def other_coordinates(table: Table, used: set[int]) -> tuple[str, ...]:
    """Return the other columns that look like coordinates: names that differ as x and y do."""
    names = {name for n, name in enumerate(table.names) if n not in used} - _NO_COORDINATES
    found = names & _GEOMETRIES
    for name in names:
        for x, y in _AXIS_WORDS:
            partners = {
                name[: at.start()] + y + name[at.end() :] for at in re.finditer(x, name[:99])
            }
            if partners := partners & names:
                found |= {name, *partners}
    return tuple(
        cell for cell, name in zip(table.header, table.names, strict=True) if name in found
    )


def refuse_local(table: Table, pairs: list[Columns], others: tuple[str, ...]) -> None:
    """Beside global coordinates, a plain x and y count within a tile or a field of view."""
    if pairs == [_PLAIN] and (wider := [name for name in others if "global" in name.casefold()]):
        raise InputError(
            f"{table.path} has {' and '.join(wider[:2])} beside x and y, which may count within "
            "one field of view: name the slide's columns with --columns"
        )


def counting_of(table: Table, columns: Columns, *, named: bool) -> Counting:
    pair = column_name(columns[0]), column_name(columns[1])
    if pair == ("x_centroid", "y_centroid") and _is_mcmicro(table):
        return Counting()
    if (
        pair == _PLAIN
        and not named
        and table.separator == "\t"
        and set(table.header) <= _QUPATH_POINTS
    ):
        return _QUPATH if len(table.header) > 2 else Counting(bounds=None)
    if pair == _VISIUM:
        return visium_counting(table)
    if _counts_on_merscopes_stage(pair, set(table.names)):
        return attrs.evolve(_MICROMETRES, on_image=partial(merscope_to_pixels, table.path))
    return _KNOWN.get(pair, Counting())


def visium_counting(table: Table) -> Counting:
    return attrs.evolve(_KNOWN[_VISIUM], on_image=partial(visium_to_pixels, table.path))


def _is_merscope(names: set[str]) -> bool:
    return bool(names & {"barcode_id", "global_z", "fov"})


def _counts_on_merscopes_stage(pair: Columns, names: set[str]) -> bool:
    """A table of cells has the corners of each one's box beside its centre."""
    if pair in (_MERSCOPE_CENTRES, ("min_x", "min_y"), ("max_x", "max_y")):
        return names >= _MERSCOPE_CELLS
    return pair == _MERSCOPE and _is_merscope(names)


def _is_mcmicro(table: Table) -> bool:
    """It has Xenium's names with a capital, and counts pixels."""
    return bool(_MCMICRO & set(table.names)) or (
        "X_centroid" in table.header and "cell_id" not in table.names
    )


def is_visium_row(cells: list[str]) -> bool:
    return len(cells) == 6 and bool(_BARCODE.fullmatch(cells[0]))


def unsupported_kind(path: Path, head: bytes) -> str | None:
    """Name a file that is no table and that no format reads, with a way out."""
    by_head = (ending for pattern, ending in _UNSUPPORTED_HEADS.items() if re.match(pattern, head))
    return _UNSUPPORTED.get(path.suffix.lower()) or _UNSUPPORTED.get(next(by_head, ""))
