"""OME-TIFF whose metadata or channels lie in other files."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from histowarp.plugin import InputError
from histowarp.plugin.formats import read_text

_MAX_BYTES = 64 * 2**20
_MAX_NODES = 2_000_000
"""Parsed, each tag or attribute takes about 100 bytes, however short its text."""


def open_with_metadata(path: Path) -> Any:
    """Open a TIFF with its companion's description, or a companion's first TIFF."""
    if path.suffix.lower() == ".ome":
        text = _read_companion(path)
        present = [name for name in _named_files(text) if path.with_name(name).is_file()]
        if not present:
            raise InputError("it only describes an image, and its TIFF files are not beside it")
        return tifffile.TiffFile(path.with_name(present[0]), omexml=text)
    file = tifffile.TiffFile(path)
    if not (file.is_ome and "BinaryOnly" in (description := file.ome_metadata or "")):
        return file
    link = ElementTree.fromstring(description).find("{*}BinaryOnly")
    holder = path.with_name(
        Path(link.get("MetadataFile", "")).name if link is not None else path.name
    )
    if holder == path or not holder.is_file():
        return file
    file.close()
    if holder.suffix.lower() == ".ome":
        return tifffile.TiffFile(path, omexml=_read_companion(holder))
    with tifffile.TiffFile(holder) as master:
        return tifffile.TiffFile(path, omexml=master.ome_metadata)


def lacks_files(file: Any) -> bool:
    names = _named_files(file.ome_metadata) if file.is_ome else []
    folder = Path(file.filehandle.dirname)
    return len(names) > 1 and not all((folder / name).is_file() for name in names)


def companions_of(path: Path, file: Any, read: tuple[Path, ...]) -> tuple[Path, ...]:
    """Return its set's files besides those that are `read`: the metadata, and other scenes."""
    if not file.is_ome:
        return ()
    names = [path.name]
    with suppress(ElementTree.ParseError):  # tifffile then reads it as a plain TIFF.
        # A lone file may have been renamed, and another may have taken the name that it states.
        names += named if len(named := _named_files(file.ome_metadata)) > 1 else []
        links = ElementTree.fromstring(file.pages.first.description).iterfind("{*}BinaryOnly")
        names += [Path(link.get("MetadataFile", "")).name for link in links]
    found = {(path.parent / name).resolve() for name in names} - {own.resolve() for own in read}
    return tuple(sorted(other for other in found if other.is_file()))


def own_levels(pages: list[Any]) -> list[list[Any]]:
    """Return each level's pages, since tifffile leaves out a pyramid that spans several files."""
    chains = []
    for page in pages:
        if page.parent.filehandle.closed:
            page.parent.filehandle.open()
        chains.append([page, *(page.aspage().pages or ())])
    levels = [list(level) for level in zip(*chains, strict=False)]
    return [level for level in levels if len({page.keyframe.shape for page in level}) == 1]


def _read_companion(path: Path) -> str:
    text = read_text(path, _MAX_BYTES)
    if text.count("<") + text.count("=") > _MAX_NODES:
        raise InputError(f"{path.name} is past the limit of {_MAX_NODES:,} XML tags and attributes")
    return text


def _named_files(description: str) -> list[str]:
    links = ElementTree.fromstring(description).iterfind(".//{*}UUID[@FileName]")
    return list(dict.fromkeys(Path(link.attrib["FileName"]).name for link in links))
