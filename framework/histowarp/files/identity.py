"""Tells whether a file is still the one that was registered, without reading a whole slide."""

import hashlib
from pathlib import Path

_WHOLE = 64 * 2**20
_SAMPLES = 64


def content_digest(path: Path) -> str:
    """Hash a small file whole, a large one by samples, and a folder by its names and sizes."""
    digest = hashlib.sha256()
    if path.is_dir():
        for file in _files(path):
            digest.update(repr((file.relative_to(path).as_posix(), file.stat().st_size)).encode())
    elif (size := path.stat().st_size) <= _WHOLE:
        digest.update(path.read_bytes())
    else:
        digest.update(str(size).encode())
        with path.open("rb") as stream:
            for sample in range(_SAMPLES):
                stream.seek((size - 2**16) * sample // (_SAMPLES - 1))
                digest.update(stream.read(2**16))
    return digest.hexdigest()


def whole_digest(path: Path) -> str:
    """Hash every byte of a file, or of all the files in a folder."""
    parts = []
    for file in _files(path) if path.is_dir() else [path]:
        with file.open("rb") as stream:
            content = hashlib.file_digest(stream, "sha256").hexdigest()
        parts.append((file.relative_to(path).as_posix(), content))
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def change_stamp(path: Path) -> str:
    """Add the time of the last change wherever the digest does not see every byte."""
    if path.is_file() and path.stat().st_size <= _WHOLE:
        return content_digest(path)
    files = _files(path) if path.is_dir() else [path]
    return f"{content_digest(path)} {max((file.stat().st_mtime_ns for file in files), default=0)}"


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
