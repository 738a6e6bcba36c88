"""Checks users' paths, and keeps their folders out of text that is shared."""

import os
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from histowarp.values.errors import InputError

FilePath: TypeAlias = str | PathLike[str]

_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?[/\\]+(?:[^\s/\\'"]+[/\\]+)+""")
_ADDRESS = re.compile(r"(?:^|[/\\])([A-Za-z][A-Za-z0-9+]+):[/\\]+([^/\\]*)")
"""A scheme and a host. A `Path` has lost the second slash, and may have been made absolute."""


def refuse_address(given: FilePath) -> None:
    """Refuse a web or bucket address, which would otherwise be called a missing file."""
    text = os.fspath(given)
    if (found := _ADDRESS.search(text)) and not Path(text[: found.start(2)]).exists():
        host = found[2].rpartition("@")[2]  # A password may stand before it.
        raise InputError(
            f"{found[1]}://{host}/... is a web address, and histowarp works only with local "
            "files: download it or mount its storage, and give its path"
        )


def relative_to(path: Path, home: Path) -> str:
    """Return a path relative to a folder, or the whole path if it is on another drive."""
    same_drive = path.resolve().anchor == home.resolve().anchor
    return Path(os.path.relpath(path.resolve(), home.resolve()) if same_drive else path).as_posix()


def without_folders(text: str, files: Iterable[Path]) -> str:
    """Shorten the paths in a text that is shared to their names, since folders may name patients.

    A folder with spaces is known only if it holds one of the `files`.
    """
    paths = [path for file in files for path in (file, file.absolute(), file.resolve())]
    folders = {str(folder) for path in paths for folder in path.parents[:-1]}
    spellings = folders | {repr(folder)[1:-1] for folder in folders}
    known = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    return _FOLDERS.sub(
        "", re.sub(rf"(?:{known})[/\\]+(?:[^\s/\\]+[/\\])*", "", text) if known else text
    )
