"""What users may give for a file, and what may be said of it."""

import os
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeAlias

FilePath: TypeAlias = str | PathLike[str]

_FOLDERS = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?[/\\]+(?:[^\s/\\'"]+[/\\]+)+""")


def relative_to(path: Path, home: Path) -> str:
    """Return the way from a folder to a file, or its whole path if it is on another drive."""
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
