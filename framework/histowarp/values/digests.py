"""Digests that tell whether values, or a package's code, are still the same."""

import hashlib
import sys
from functools import cache
from pathlib import Path


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def package_digest(module: str) -> str | None:
    """Hash every source file of a module's top package, or return None if it is in none."""
    folders = getattr(sys.modules.get(module.partition(".")[0]), "__path__", None)
    return _sources_digest(tuple(folders)) if folders else None


@cache
def _sources_digest(folders: tuple[str, ...]) -> str:
    files = (file for folder in folders for file in sorted(Path(folder).rglob("*.py")))
    return hashlib.sha256(
        b"\0".join(file.read_bytes() for file in files if file.is_file())
    ).hexdigest()
