"""Carries files of points and annotations into the other image's frame, a block at a time."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import attrs

from histowarp.composition.choosing import writer_for
from histowarp.composition.composer import create
from histowarp.files.output import new_file
from histowarp.files.tables.writing import write_table
from histowarp.inputs.images import ImageLike
from histowarp.inputs.marks import annotation_blocks, format_of
from histowarp.interfaces.component import blamed_sink, options_of
from histowarp.interfaces.mark_formats import AnnotationFormat, MarkFormat, PointFormat
from histowarp.outputs.crossing import Crossing
from histowarp.outputs.regions import Regions
from histowarp.outputs.vertices import write_vertices
from histowarp.runs.opened import NoPlaceWarning, OpenRun, RunLike, open_run
from histowarp.values.arrays import placed
from histowarp.values.errors import InputError
from histowarp.values.frames import Frame
from histowarp.values.marks import Annotations, Counting
from histowarp.values.paths import FilePath
from histowarp.values.progress import log


def carry_points(
    run: RunLike,
    points: FilePath,
    output: FilePath,
    *,
    to: Frame = "fixed",
    onto: ImageLike | None = None,
    drawn_on: ImageLike | None = None,
    columns: str | Sequence[str] | None = None,
    point_units: str | None = None,
    uncertainty: bool = False,
    scan: bool = False,
    regions: ImageLike | None = None,
    region_names: FilePath | None = None,
    writer: Any = None,
    overwrite: bool = False,
) -> int:
    """Write a copy of a file of points or annotations, with its coordinates in the frame `to`.

    Returns the number of points or shapes. Every other column and property is kept. The output's
    name gives its format, or `writer` does. `onto` is the target image at another size, or a file
    that `warp` or `merge` wrote, and `drawn_on` is such a file on which the input counts. `columns`
    names a table's x and y, or several such pairs. `uncertainty` adds a column of radii, in the
    table's unit. `scan` adds a located section's places in its scan, in mm; for annotations, it
    lists their vertices in a further file, whose name ends in `-scan.csv`.

    `regions` are labels in the fixed world: an image, or a volume for a located section. They add
    the column `region`, and a file `-regions.csv` with each one's count and area. `region_names` is
    a table of their names. Annotations count by their centres.

    A row without a place keeps empty coordinates. Shapes without one go, unchanged, to a second
    file whose name ends in `-unplaced`.
    """
    run = open_run(run)
    given, target = Path(points), Path(output)
    reader = _reader(given, columns, run)
    chosen = _writer(reader, given, target, writer, run)
    if point_units not in (None, "px") and isinstance(reader, AnnotationFormat):
        raise InputError("annotations are always in pixels: drop --point-units")
    if uncertainty and isinstance(chosen, AnnotationFormat):
        raise InputError("--uncertainty adds a column to a table, not to annotations")
    if region_names is not None and regions is None:
        raise InputError("--region-names needs --regions")
    if isinstance(reader, PointFormat) and chosen is not reader:
        log.info("Annotations take each row's point, class and name, and no other column.")
    if scan and run.location is None:
        raise InputError("--scan needs a run that `locate` wrote")
    crossing = Crossing.of(run, to, (drawn_on, onto), point_units, given)
    names = None if region_names is None else Path(region_names)
    atlas = None if regions is None else Regions.of(run, regions, names)
    inputs = [given, *filter(None, [names]), *run.files_of(onto, drawn_on, regions), *run.own_files]
    second = _unplaced_name(target, chosen)
    stale = isinstance(chosen, AnnotationFormat) and _is_stale(second, inputs, overwrite=overwrite)
    with ExitStack() as outputs:

        def sink(kind: Any, name: Path) -> Callable[[Any], None]:
            path = outputs.enter_context(new_file(name, overwrite=overwrite, inputs=inputs))
            return outputs.enter_context(blamed_sink(kind, partial(kind.create, path)))

        def table(tag: str) -> Path:
            name = target.with_name(f"{_split_name(target, chosen)[0]}-{tag}.csv")
            return outputs.enter_context(new_file(name, overwrite=overwrite, inputs=inputs))

        add, counts = sink(chosen, target), atlas and table("regions")
        if isinstance(chosen, PointFormat):
            count = lost = 0
            for block in crossing.read_rows(chosen):
                add(
                    moved := crossing.rows(block, uncertainty=uncertainty, scan=scan, regions=atlas)
                )
                count += int(placed(moved.points).sum())
        else:
            count, lost = _carry_shapes(crossing, reader, chosen, add, sink, second)
            if atlas:
                for shapes in _on_fixed(reader, crossing):
                    atlas.count_shapes(shapes)
            if scan and run.location:
                write_vertices(table("scan"), _on_fixed(reader, crossing), run.location.plane)
        crossing.finish()
        if atlas and counts:
            write_table(counts, atlas.table())
    if stale and not lost:
        second.unlink(missing_ok=True)
    return count


def _is_stale(unplaced: Path, inputs: list[Path], *, overwrite: bool) -> bool:
    """An earlier output's unplaced shapes would pass for this one's."""
    if not unplaced.is_file() or any(at.exists() and at.samefile(unplaced) for at in inputs):
        return False
    if not overwrite:
        raise InputError(f"{unplaced} exists: use --overwrite to replace it")
    return True


def _carry_shapes(
    crossing: Crossing,
    reader: MarkFormat,
    chosen: Any,
    add: Callable[[Annotations], None],
    sink: Callable[[Any, Path], Callable[[Any], None]],
    second: Path,
) -> tuple[int, int]:
    """Return how many shapes were carried, and how many went to the `second` file."""
    count = lost = 0
    add_unplaced = cache(partial(sink, chosen, second))
    for block, counting in _as_shapes(reader, crossing):
        block = block if chosen is reader else attrs.evolve(block, original=None)
        moved, left = crossing.shapes(block, counting, chosen.counting)
        add(moved)
        count, lost = count + _count(moved), lost + _count(left)
        if _count(left):
            add_unplaced()(left)
    if lost:
        message = f"{lost} shapes lie on tissue that has no place in the other image"
        warnings.warn(f"{message}; they are, unchanged, in {second}", NoPlaceWarning, 3)
    return count, lost


def _reader(given: Path, columns: str | Sequence[str] | None, run: OpenRun) -> MarkFormat:
    reader = format_of(given, run.registry)
    if columns is None:
        return reader
    names = [name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns)]
    if not names or len(names) % 2 or len(set(names)) < len(names) or not all(names):
        raise InputError(f"--columns names the x column and the y column, as in X,Y, not {columns}")
    if "columns" not in {option.name for option in options_of(type(reader))}:
        raise InputError(f"--columns is for tables with a header, and {given} is {reader.name}")
    return create(MarkFormat, reader, run.registry, columns=names)


def _writer(reader: MarkFormat, given: Path, target: Path, writer: Any, run: OpenRun) -> MarkFormat:
    """The input's own format comes first, and then any format of annotations."""
    name = target.name.lower()
    others = tuple(end for cls in run.registry.all_of(AnnotationFormat) for end in cls.endings)
    own, rival = (
        max((len(end) for end in endings if end and name.endswith(end)), default=0)
        for endings in ((*reader.endings, _ending(given)), others)
    )
    if writer is None and (own >= max(rival, 1) or not (target.suffix or given.suffix)):
        return reader
    if writer is None and not name.endswith(others):
        endings = ", ".join(dict.fromkeys([*reader.endings, *sorted(others)]))
        raise InputError(f"cannot write {target} from {given}: its name must end in {endings}")
    chosen = writer_for(AnnotationFormat, target, run.registry, writer)
    return reader if chosen == reader else chosen


def _ending(path: Path) -> str:
    packed = path.suffix.lower() == ".gz"
    return "".join(path.suffixes[-1 - packed :]).lower()


def _as_shapes(reader: MarkFormat, crossing: Crossing) -> Iterator[tuple[Annotations, Counting]]:
    from histowarp.inputs.row_shapes import shapes_of_rows

    if isinstance(reader, AnnotationFormat):
        yield from ((block, reader.counting) for block in annotation_blocks(reader, crossing.file))
    elif isinstance(reader, PointFormat):
        yield from shapes_of_rows(crossing.read_rows(reader))


def _on_fixed(reader: MarkFormat, crossing: Crossing) -> Iterator[Annotations]:
    return (crossing.on_fixed(*read) for read in _as_shapes(reader, crossing))


def _count(annotations: Annotations) -> int:
    return sum(shape is not None for shape in annotations.shapes)


def _unplaced_name(target: Path, writer: MarkFormat) -> Path:
    return target.with_name("-unplaced".join(_split_name(target, writer)))


def _split_name(target: Path, writer: MarkFormat) -> tuple[str, str]:
    endings = [end for end in writer.endings if target.name.lower().endswith(end)]
    cut = len(target.name) - max(map(len, endings), default=len(_ending(target)))
    return target.name[:cut], target.name[cut:]
