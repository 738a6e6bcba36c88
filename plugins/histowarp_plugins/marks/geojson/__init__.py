"""QuPath's GeoJSON."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from histowarp.plugin import component
from histowarp.plugin.formats import AnnotationFormat, Annotations, Counting


@component("geojson")
class GeoJson(AnnotationFormat):
    """A FeatureCollection, a list of features, one feature or a bare geometry, as in QuPath."""

    endings = ".geojson", ".json", ".geojson.gz", ".json.gz", ".geojson.zip", ".json.zip"
    counting = Counting(corner=True, bounds=True)

    def accepts(self, path: Path, head: bytes) -> bool:
        text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
        return path.name.lower().endswith(self.endings) or text.startswith((b"{", b"[{", b"[\n"))

    def read(self, path: Path) -> Iterator[Annotations]:
        from histowarp_plugins.marks.geojson._features import read_features

        return read_features(path)

    def create(self, path: Path) -> AbstractContextManager[Callable[[Annotations], None]]:
        from histowarp_plugins.marks.geojson._features import new_features

        return new_features(path)
