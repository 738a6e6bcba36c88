"""Vendor slides that need OpenSlide."""

import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from histowarp.plugin import Array, InputError, Window, component
from histowarp.plugin.formats import RGB, ImageInfo, ImageSource, Reader, Selection, level_grids
from histowarp_plugins.readers._common import is_tiff, over_white

_ENDINGS = {".mrxs", ".vms", ".vmu", ".svslide"}
_STITCHED_TIFFS = {"philips", "ventana", "trestle"}
_NOT_A_SLIDE = {
    ".dcm": "it is no whole slide that OpenSlide knows: convert a radiology DICOM to NIfTI",
    ".mrxs": "an MRXS file needs the folder of the same name beside it, with Slidedat.ini",
}
_HAMAMATSU_FILES = "MapFile", "OptimisationFile", "MacroImage"
_SERIES_TAG = 0x0020000E
_COARSEST_REAL_SIZE = 80.0
"""OpenSlide reports print resolutions as pixel sizes: 300 dpi is 84.7 µm."""


@component("openslide")
class OpenSlideReader(Reader):
    """MRXS, DICOM, Philips, Ventana and the other formats that tifffile cannot stitch."""

    priority = 1

    def accepts(self, path: Path, head: bytes) -> bool:
        if head[128:132] == b"DICM" or path.suffix.lower() in _ENDINGS:
            return True
        return is_tiff(head) and _needs_openslide(path)

    def open(self, path: Path, selection: Selection) -> ImageSource:
        selection.index("scene", 1)
        selection.index("plane", 1)
        return _SlideSource(path)


def _needs_openslide(path: Path) -> bool:
    import openslide
    import tifffile

    vendor = openslide.OpenSlide.detect_format(path)
    if vendor not in ("aperio", "leica"):
        return vendor in _STITCHED_TIFFS
    with tifffile.TiffFile(path) as file:
        first = file.pages.first
    if vendor == "leica":  # OpenSlide reads only its brightfield images.
        return ">fluorescence<" not in first.description
    # Whether this codec's tiles come back as RGB from tifffile depends on their subsampling.
    return first.compression == tifffile.COMPRESSION.APERIO_JP2000_YCBC


def _files_of(path: Path, properties: Mapping[str, str]) -> tuple[Path, ...]:
    if path.suffix.lower() == ".mrxs":
        return path, path.with_suffix("")
    named = (
        name for key, name in sorted(properties.items()) if key.startswith("hamamatsu.ImageFile")
    )
    return path, *(path.with_name(name) for name in named)


def _companions_of(path: Path, properties: Mapping[str, str]) -> tuple[Path, ...]:
    """Return a DICOM slide's other instances, or a Hamamatsu slide's map and index."""
    if properties.get("openslide.vendor") == "dicom":
        series = _series_of(path)
        others = (file for file in sorted(path.parent.iterdir()) if file.name != path.name)
        return tuple(file for file in others if series and _series_of(file) == series)
    names = (properties.get(f"hamamatsu.{key}") for key in _HAMAMATSU_FILES)
    return tuple(path.with_name(name) for name in names if name)


def _series_of(path: Path) -> str | None:
    """Return a DICOM file's series. OpenSlide too passes over a file that it cannot read."""
    from pydicom.errors import BytesLengthException, InvalidDicomError
    from pydicom.filereader import read_partial

    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            header = read_partial(file, stop_when=lambda tag, *_: tag > _SERIES_TAG)
        return str(header.get("SeriesInstanceUID", ""))
    except (InvalidDicomError, BytesLengthException, OSError, EOFError, ValueError, struct.error):
        return None


class _SlideSource(ImageSource):
    def __init__(self, path: Path) -> None:
        import openslide

        if openslide.OpenSlide.detect_format(path) is None:
            raise InputError(_NOT_A_SLIDE.get(path.suffix.lower(), _NOT_A_SLIDE[".dcm"]))
        self._slide = slide = openslide.OpenSlide(path)

        def pair(name: str) -> tuple[float, float]:
            x, y = (float(slide.properties.get(f"openslide.{name}-{axis}", 0)) for axis in "xy")
            return x, y

        self._background = bytes.fromhex(
            slide.properties.get("openslide.background-color", "FFFFFF")
        )
        size = pair("mpp")
        self.info = ImageInfo(
            # Not `level_downsamples`: those are means of two ratios of rounded sizes.
            levels=level_grids([(rows, columns) for columns, rows in slide.level_dimensions]),
            dtype=np.dtype(np.uint8),
            channels=RGB,
            lossy=slide.properties.get("dicom.LossyImageCompression", "01") != "00",
            pixel_size=size if min(size) > 0 and max(size) < _COARSEST_REAL_SIZE else None,
            pixel_size_source="OpenSlide",
            viewer_origin=pair("bounds"),
            icc_profile=slide.read_region((0, 0), 0, (0, 0)).info.get("icc_profile"),
            files=_files_of(path, slide.properties),
            companions=_companions_of(path, slide.properties),
        )

    def read(self, level: int, window: Window) -> Array:
        rows, columns = window
        factor = self._slide.level_downsamples[level]
        corner = round(columns.start * factor), round(rows.start * factor)
        size = columns.stop - columns.start, rows.stop - rows.start
        pixels = np.array(self._slide.read_region(corner, level, size))
        pixels[pixels[..., 3] == 0] = *self._background, 255
        return over_white(pixels)
