"""Finds a run's input files again, after it has moved with them or without them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from histowarp.values.paths import relative_to


def relative_paths(files: Iterable[Path | str | None], home: Path) -> dict[str, str]:
    """Return the way from a run's folder to each file, by the file's full path."""
    return {str(file): relative_to(Path(file), home) for file in files if file}


class Whereabouts:
    """Prefers the file that has moved along with the run to the one in the old place."""

    def __init__(self, record: Mapping[str, Any], folder: Path) -> None:
        sides = record["fixed"], record["moving"]
        self._folder = folder.resolve()
        self._images = {side["path"]: side["relative_path"] for side in sides if side["path"]}
        self._ways = {**record.get("relative_paths", {}), **self._images}

    def __call__(self, stored: str) -> Path:
        places = ((self._folder / way).resolve() for way in self._ways_to(stored))
        return next((place for place in places if place.exists()), Path(stored))

    def _ways_to(self, stored: str) -> list[str]:
        """Up to release 0.2.0 only the images' ways were stored, so the others lead by them."""
        if stored in self._ways:
            return [self._ways[stored]]
        return [
            os.path.normpath(Path(way, os.path.relpath(stored, image)))
            for image, way in self._images.items()
            if Path(image).anchor == Path(stored).anchor
        ]
