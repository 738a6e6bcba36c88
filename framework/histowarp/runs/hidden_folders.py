"""Paths that lead to a file without naming its folders, which hospitals name after patients.

Each folder is replaced by one byte of its name's checksum, as in `../*3f/*a0/01.svs?9c1d22e7`. One
name in 256 has that byte, so it identifies nobody, but it leaves few folders to look in. The
checksum after `?` is of the file, and tells it from its namesakes in other patients' folders.
"""

import os
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

_TAG = re.compile(r"\*[0-9a-f]{2}")
_UNFOLLOWED = re.compile(r"\?[0-9a-f]{8}$")
_END_BYTES = 2**16
"""A file's checksum covers its size, and so many bytes at each end."""
_FILES_OF_A_FOLDER = 8
"""An image that is a folder, such as a Zarr, has the checksum of its first few files."""


def hide(path: str, home: Path) -> str:
    """`path` is full, or relative to `home`. One that `find` could not follow stays as it was."""
    if _UNFOLLOWED.search(path):
        return path
    given = Path(path)
    hidden, parent = Path(given.anchor), home.resolve() / given.anchor
    for name in given.parent.parts[bool(given.anchor) :]:
        # In a folder that cannot be listed, as /home on many clusters, only a name finds anything.
        is_needed = name == ".." or (parent.exists() and not os.access(parent, os.R_OK))
        hidden /= name if is_needed or _TAG.fullmatch(name) else _tag(name)
        parent = parent.parent if name == ".." else parent / name
    return f"{(hidden / given.name).as_posix()}?{_checksum(parent / given.name)}"


def find(hidden: Sequence[str], home: Path, *, unchanged: bool) -> Path:
    """Return the file that one of some hidden paths leads to, or else the last path as it is.

    Unless it must be `unchanged`, a file with another checksum will do if it has no namesake.
    """
    changed = []
    for text in hidden:
        path, _, checksum = text.rpartition("?")
        files = list(_matches(home, Path(path).parts))
        if same := next((file for file in files if _checksum(file) == checksum), None):
            return same
        if len(files) == 1 and not unchanged:
            changed += files
    return changed[0] if changed else Path(text)


def _matches(start: Path, parts: Sequence[str]) -> Iterator[Path]:
    with suppress(OSError):  # A folder with the same byte may be a file, or not ours to read.
        if not parts:
            yield start.resolve(strict=True)
        elif not _TAG.fullmatch(parts[0]):
            yield from _matches(start / parts[0], parts[1:])
        else:
            for inner in sorted(path for path in start.iterdir() if _tag(path.name) == parts[0]):
                yield from _matches(inner, parts[1:])


def _tag(name: str) -> str:
    """macOS and Windows open a folder by any case and Unicode form of its name."""
    spelling = unicodedata.normalize("NFC", name).casefold().encode("utf-8", "replace")
    return f"*{zlib.crc32(spelling) % 256:02x}"


def _checksum(path: Path) -> str:
    checksum = 0
    with suppress(OSError):
        for file in islice(_files_of(path), _FILES_OF_A_FOLDER):
            with file.open("rb") as stream:
                size, head = file.stat().st_size, stream.read(_END_BYTES)
                stream.seek(max(size - _END_BYTES, 0))
                checksum = zlib.crc32(b"%d" % size + head + stream.read(), checksum)
    return f"{checksum:08x}"


def _files_of(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        for inner in sorted(path.glob("[!.]*")):
            yield from _files_of(inner)
