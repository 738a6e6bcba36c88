"""The further names that a reader, a writer, or a format of points or annotations needs."""

from histowarp.files.budget import MemoryBudget
from histowarp.files.nifti import write_nifti
from histowarp.files.tables.finding import find_table
from histowarp.files.tables.table import Rows, Table, column_name
from histowarp.files.tables.writing import TABLE_ENDINGS, new_table
from histowarp.files.text import new_text, open_text, read_text, unpacked_head
from histowarp.interfaces.formats import Layout, Reader, Selection, Tile, TileSink, Writer
from histowarp.interfaces.mark_formats import AnnotationFormat, MarkFormat, PointFormat
from histowarp.values.errors import missing_extra
from histowarp.values.grid import level_grids
from histowarp.values.length import MICROMETRES_PER
from histowarp.values.marks import Annotations, ColumnPair, Counting, PointFile
from histowarp.values.place import Place
from histowarp.values.source import (
    RGB,
    ArraySource,
    Channel,
    ImageInfo,
    ImageSource,
    rgb_if_so_named,
    usable_type,
)

__all__ = [
    "MICROMETRES_PER",
    "RGB",
    "TABLE_ENDINGS",
    "AnnotationFormat",
    "Annotations",
    "ArraySource",
    "Channel",
    "ColumnPair",
    "Counting",
    "ImageInfo",
    "ImageSource",
    "Layout",
    "MarkFormat",
    "MemoryBudget",
    "Place",
    "PointFile",
    "PointFormat",
    "Reader",
    "Rows",
    "Selection",
    "Table",
    "Tile",
    "TileSink",
    "Writer",
    "column_name",
    "find_table",
    "level_grids",
    "missing_extra",
    "new_table",
    "new_text",
    "open_text",
    "read_text",
    "rgb_if_so_named",
    "unpacked_head",
    "usable_type",
    "write_nifti",
]
