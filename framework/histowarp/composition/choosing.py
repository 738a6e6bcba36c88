"""Chooses the component that reads or writes a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from histowarp.composition.composer import create
from histowarp.composition.registry import Registry
from histowarp.interfaces.component import blaming
from histowarp.interfaces.formats import Reader, Writer
from histowarp.interfaces.mark_formats import AnnotationFormat, MarkFormat
from histowarp.values.errors import InputError

R = TypeVar("R", Reader, MarkFormat)
W = TypeVar("W", Writer, AnnotationFormat)


def reader_for(kind: type[R], path: Path, head: bytes, registry: Registry) -> R | None:
    """Return the one of the highest priority that accepts the file."""
    for cls in sorted(registry.all_of(kind), key=lambda cls: -cls.priority):
        reader = create(kind, cls(), registry)
        with blaming(reader, passing=(OSError,)):
            if reader.accepts(path, head):
                return reader
    return None


def writer_for(
    kind: type[W],
    path: Path,
    registry: Registry,
    chosen: Any = None,
    options: Mapping[str, Any] | None = None,
) -> W:
    """Return the `chosen` one, or else the only one with the longest ending that matches."""
    use = chosen or registry.entry_of(_by_ending(kind, path, registry)).qualified_name
    writer = create(kind, use, registry, **options or {})
    if not path.name.lower().endswith(writer.endings):
        endings = " or ".join(writer.endings)
        raise InputError(f"{writer.name!r} cannot write {path}: its name must end in {endings}")
    return writer


def _by_ending(kind: type[W], path: Path, registry: Registry) -> type[W]:
    offers = [(ending, cls) for cls in registry.all_of(kind) for ending in cls.endings]
    matches = [ending for ending, _ in offers if path.name.lower().endswith(ending)]
    if not matches:
        endings = ", ".join(sorted({ending for ending, _ in offers}))
        raise InputError(f"cannot write {path}: its name must end in {endings}")
    longest = max(matches, key=len)
    first, *others = dict.fromkeys(cls for ending, cls in offers if ending == longest)
    if others:
        names = (registry.entry_of(cls).qualified_name for cls in (first, *others))
        ways = " or ".join(f"--writer {name}" for name in names)
        raise InputError(f"more than one {kind.kind} writes {longest}: choose with {ways}")
    return first
