"""Records where a run's input files are, and finds them after it has moved with or without them.

Each file has its full path, and its path relative to the run. A located run hides the folders'
names in both, as `hidden_folders` describes.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from histowarp.runs import hidden_folders
from histowarp.values.paths import relative_to


@attrs.define
class PathRecorder:
    """Turns paths into a record's text. `relative` collects each one's path from `home`."""

    home: Path
    hides_folders: bool
    relative: dict[str, str] = attrs.Factory(dict)

    def __call__(self, file: Path | str | None) -> str | None:
        if file is None:
            return None
        full, relative = str(file), relative_to(Path(file), self.home)
        if self.hides_folders:
            full, relative = (hidden_folders.hide(path, self.home) for path in (full, relative))
        self.relative[full] = relative
        return full


class PathFinder:
    """Prefers the file that has moved along with the run to the one in the old place."""

    def __init__(self, record: Mapping[str, Any], folder: Path) -> None:
        sides = record["fixed"], record["moving"]
        self._folder = folder.resolve()
        self._hides_folders = record.get("hidden_folders", False)
        self._images = {side["path"]: side["relative_path"] for side in sides if side["path"]}
        self._relative = {**record.get("relative_paths", {}), **self._images}

    def __call__(self, stored: str, *, unchanged: bool = False) -> Path:
        """Return a path that does not exist if the file is not found.

        Behind hidden folders, a file that has changed may be another case's. Ask for it `unchanged`
        if nothing else will check that.
        """
        relative = self._relative_paths(stored)
        if self._hides_folders:
            return hidden_folders.find([*relative, stored], self._folder, unchanged=unchanged)
        places = ((self._folder / path).resolve() for path in relative)
        return next((place for place in places if place.exists()), Path(stored))

    def _relative_paths(self, stored: str) -> list[str]:
        """Up to release 0.2.0 only the images had one, so other files are sought from those."""
        if stored in self._relative:
            return [self._relative[stored]]
        return [
            os.path.normpath(Path(relative, os.path.relpath(stored, image)))
            for image, relative in self._images.items()
            if Path(image).anchor == Path(stored).anchor
        ]
