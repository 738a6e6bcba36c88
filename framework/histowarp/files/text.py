"""Reads users' text files."""

from pathlib import Path

from histowarp.values.errors import InputError


def read_text(path: Path, max_bytes: int) -> str:
    """Return a file's text, or raise an `InputError` that says why it has none."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is past the limit of {max_bytes >> 20} MB for such a file")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 or CSV UTF-8") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8 or CSV UTF-8")
    if not text.strip():
        raise InputError(f"{path} is empty")
    return text
