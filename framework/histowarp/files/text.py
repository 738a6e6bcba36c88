"""Reads and writes users' text files, compressed or not."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from histowarp.values.errors import InputError
from histowarp.values.paths import refuse_address

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Those that Excel and Notepad save in, the surest first."""
_STREAMED = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
"""Python unpacks a zip's other methods without any bound on memory."""
_SAMPLE, _MOST_SAMPLES = 2**20, 128


def read_text(path: Path, max_bytes: int) -> str:
    """Return a file's text, or raise an `InputError` that says why it has none."""
    with open_text(path) as file:
        text = file.read(max_bytes + 1)
    if len(text) > max_bytes:
        raise InputError(f"{path} is past the limit of {max_bytes >> 20} MB for such a file")
    if not text.strip():
        raise InputError(f"{path} is empty")
    return text


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8, UTF-16 or Windows-1252 text, which may be gzipped or alone in a zip file."""
    from charset_normalizer import from_bytes

    with _unpacked(path) as file:
        sample = _encoding_sample(file)
        fitting = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, steps=1)
        found = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        if found is None or "\0" in str(found):
            raise InputError(f"{path} is not text: save it as UTF-8 or CSV UTF-8")
        file.seek(0)
        yield io.TextIOWrapper(file, found.encoding.replace("utf_8", "utf_8_sig"))


@contextmanager
def new_text(path: Path, ending: str = ".txt") -> Iterator[TextIO]:
    """Write UTF-8, compressed if the name ends in .gz or .zip. `ending` is for a file in a zip."""
    with ExitStack() as opened:
        file: Any
        if path.suffix.lower() == ".zip":
            archive = opened.enter_context(zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED))
            name = path.stem if "." in path.stem else path.stem + ending
            file = archive.open(name, "w", force_zip64=True)
        else:
            file = gzip.open(path, "wb", 2) if path.suffix.lower() == ".gz" else path.open("wb")  # noqa: SIM115
        # JSON can hold half of an emoji, which UTF-8 cannot. It is written as JSON's own escape.
        yield opened.enter_context(io.TextIOWrapper(file, "utf-8", "backslashreplace", newline=""))


def _encoding_sample(file: Any) -> bytes:
    """Return the first stretch that is not plain ASCII, and end it between two characters."""
    sample = bytes(file.read(_SAMPLE))
    for _ in range(_MOST_SAMPLES):
        if not sample.isascii() or b"\0" in sample or not (more := file.read(_SAMPLE)):
            break
        sample = more
    rest = file.read(4096)
    ends = (end for end in range(0, len(rest), 2) if (sample[-1:] + rest)[end] < 128)
    return sample + bytes(rest[: next(ends, len(rest))])


def unpacked_head(path: Path) -> bytes:
    """Return the first 512 bytes of a file, or of the one that it holds compressed."""
    with _unpacked(path) as file:
        return bytes(file.read(512))


@contextmanager
def _unpacked(path: Path) -> Iterator[Any]:
    refuse_address(path)
    try:
        with ExitStack() as opened:
            file: Any = opened.enter_context(path.open("rb"))
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = gzip.GzipFile(fileobj=file)
            elif file.peek(4).startswith(b"PK\3\4"):
                archive = zipfile.ZipFile(file)
                if any(at.compress_type not in _STREAMED for at in archive.infolist()):
                    raise InputError(f"{path} is a zip that is not packed by Deflate: unpack it")
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
                file.seek(0)
                file = archive.open(names[0]) if len(names) == 1 else file
            yield file
    except UnicodeError as error:
        raise InputError(f"{path} changes its encoding: save it as UTF-8 or CSV UTF-8") from error
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or truncated: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
