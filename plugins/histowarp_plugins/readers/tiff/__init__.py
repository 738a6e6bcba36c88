"""The TIFF family, through tifffile."""

from pathlib import Path

from histowarp.plugin import component
from histowarp.plugin.formats import ImageSource, Reader, Selection
from histowarp_plugins.readers._common import is_tiff


@component("tiff")
class TiffReader(Reader):
    """SVS, NDPI, OME-TIFF, QPTIFF, ImageJ and plain TIFF, a tile or strip at a time."""

    def accepts(self, path: Path, head: bytes) -> bool:
        # A VSI file is a TIFF, but holds only a preview.
        tiff = is_tiff(head) and path.suffix.lower() != ".vsi"
        return tiff or path.name.lower().endswith(".companion.ome")

    def open(self, path: Path, selection: Selection) -> ImageSource:
        from histowarp_plugins.readers.tiff._source import open_tiff

        return open_tiff(path, selection)
