"""Tells whether an image's files are still those that were registered."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from histowarp.values.digests import digest

_SMALL = 64 * 2**20
_READ_WHOLE = 2**30
_CHUNK_BYTES = 4 * 2**20
_SAMPLES, _SAMPLE_BYTES = 2048, 2**16
_WHOLE, _SAMPLED = "whole:", "sampled:"
_SYSTEM_FILES = ".ds_store", "thumbs.db", "desktop.ini", "._"
"""What Finder and Explorer leave in a folder."""


def content_digest(paths: Sequence[Path], *, has_pyramid: bool = False) -> str:
    """Hash every byte, unless that would read far more than a registration does.

    Only a pyramid above 1 GB is sampled. Nothing depends on the paths' own names or dates.
    """
    files = list(_files(paths))
    if len(paths) == 1 and paths[0].is_file() and paths[0].stat().st_size <= _SMALL:
        return _format_1_digest(paths[0])
    large = sum(file.stat().st_size for _, file in files) > _READ_WHOLE
    return _checksums(files, _SAMPLED if has_pyramid and large else _WHOLE)


def has_digest(known: str, path: Path, paths: Sequence[Path]) -> bool:
    """`path` is what was opened, and `paths` are those that hold its pixels."""
    for way in (_WHOLE, _SAMPLED):
        if known.startswith(way):
            return known == _checksums(list(_files(paths)), way)
    files = dict.fromkeys([*paths, path] if len(paths) == 1 else [path])
    # Format 1 also hashed the files that Finder and Explorer leave in a folder.
    return any(known == _format_1_digest(f, system_files=s) for f in files for s in (False, True))


def change_stamp(paths: Sequence[Path]) -> str:
    """Hash the files' sizes and dates. While they stay the same, no content need be read again."""
    stats = ((name, file.stat()) for name, file in _files(paths))
    return digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])


def _checksums(files: list[tuple[str, Path]], way: str) -> str:
    """Hash the CRCs of every chunk, or of samples that are spread evenly over all the files."""
    sizes = [file.stat().st_size for _, file in files]
    step, passed, sums = max(sum(sizes) // _SAMPLES, _SAMPLE_BYTES), 0, []
    for (name, file), size in zip(files, sizes, strict=True):
        if way == _WHOLE:
            starts, length = range(0, size, _CHUNK_BYTES), _CHUNK_BYTES
        else:
            starts, length = range(-passed % step, size, step), _SAMPLE_BYTES
        passed += size
        checksums = [*map(zlib.crc32, _parts(file, starts, length))] if starts else []
        sums.append((name, size, checksums))
    return way + digest(sums)


def _parts(file: Path, starts: Sequence[int], length: int) -> Iterator[bytes]:
    with file.open("rb") as stream:
        for start in starts:
            stream.seek(start)
            yield stream.read(length)


def _format_1_digest(path: Path, *, system_files: bool = False) -> str:
    """Hash a small file whole, a large one by 64 samples, and a folder by its names and sizes."""
    if path.is_dir():
        files = _files([path], system_files=system_files)
        parts = [repr((name, file.stat().st_size)).encode() for name, file in files]
    elif (size := path.stat().st_size) <= _SMALL:
        parts = [path.read_bytes()]
    else:
        starts = [(size - _SAMPLE_BYTES) * sample // 63 for sample in range(64)]
        parts = [str(size).encode(), *_parts(path, starts, _SAMPLE_BYTES)]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _files(paths: Sequence[Path], *, system_files: bool = False) -> Iterator[tuple[str, Path]]:
    """Yield each file with its name inside its folder, if that is among the paths."""
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            of_system = file != path and file.name.lower().startswith(_SYSTEM_FILES)
            if file.is_file() and (system_files or not of_system):
                yield file.relative_to(path).as_posix(), file
