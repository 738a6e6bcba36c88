"""Outputs appear whole or not at all. In a folder, they replace only what histowarp wrote."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from histowarp.files.ledger import files_in, read_ledger, write_ledger, written_in
from histowarp.files.scratch import finish_move, scratch_for
from histowarp.values.errors import InputError


@contextmanager
def new_file(target: Path, *, overwrite: bool, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Yield a path to write to, and move it to `target` at the end. It may become a folder."""

    def check() -> None:
        _refuse_inputs(inputs, [target])
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists: use --overwrite to replace it")
        if target.is_dir() and set(files_in(target)) - read_ledger(target):
            raise InputError(f"{target} is a folder with files that histowarp did not write")

    check()
    with scratch_for(target, inside=False) as scratch:
        check()  # A killed writer's output may just have been put back.
        path = scratch.new / target.name
        yield path
        check()
        if path.is_dir():
            write_ledger(path, files_in(path))
        scratch.replace_with(path)


@contextmanager
def new_folder(
    target: Path,
    names: Collection[str],
    *,
    overwrite: bool,
    inputs: Collection[Path] = (),
    in_place: bool = False,
) -> Iterator[Path]:
    """Yield a folder to fill, and move its files into `target` at the end.

    `names` are the files to expect, so that a clash is found before the work. The first of them
    marks a finished output, and arrives last. `in_place` makes `target` at once, for other outputs.
    """
    check_folder(target, names, overwrite=overwrite, inputs=inputs)
    with scratch_for(target, inside=in_place or target.is_dir()) as scratch:
        yield scratch.new
        last, files = next(iter(names)), files_in(scratch.new)
        check_folder(target, [last, *files], overwrite=overwrite, inputs=inputs)
        for name in files:
            if (target / name).is_dir():
                raise InputError(f"{target / name} is a folder where a file belongs: move it away")
        if target.exists():
            ours = read_ledger(target)
            scratch.move_files(files, last, [n for n in ours if not _is_input(target / n, inputs)])
        else:
            write_ledger(scratch.new, files)
            scratch.new.rename(target)


@contextmanager
def added_file(folder: Path, name: str, *, overwrite: bool) -> Iterator[Path]:
    """Yield a path to write to, and add it to a finished folder, which is locked meanwhile."""
    with scratch_for(folder, inside=True) as scratch:
        check_folder(folder, [name], overwrite=True)
        if (folder / name).exists() and not overwrite:
            raise InputError(f"{folder / name} exists: use --overwrite to replace it")
        yield scratch.new / name
        write_ledger(folder, read_ledger(folder) | {name})
        (scratch.new / name).replace(folder / name)


def holds_only(folder: Path, names: Collection[str]) -> bool:
    """Say whether any finished output in a folder is of the kind that has these file `names`."""
    finish_move(folder)
    earlier = written_in(folder)
    return not earlier or (next(iter(names)) in read_ledger(folder) and earlier <= set(names))


def check_folder(
    target: Path, names: Collection[str], *, overwrite: bool, inputs: Collection[Path] = ()
) -> None:
    """Refuse now what `new_folder` would refuse later.

    A new output removes all of the old one, whichever command wrote it, so that needs `overwrite`.
    """
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file, and the output is a folder")
    finish_move(target)
    _refuse_inputs(inputs, [target / name for name in names])
    ours = read_ledger(target)
    for name in names:
        if (target / name).is_file() and name not in ours:
            raise InputError(
                f"{target / name} exists, and histowarp did not write it: move it away"
            )
    if written_in(target) and not overwrite:
        raise InputError(f"{target} holds finished output: use --overwrite to replace it")


def _is_input(path: Path, inputs: Collection[Path]) -> bool:
    """Say whether a path is an input, or lies in one that is a folder."""
    if not path.exists():
        return False
    places = {
        (stat.st_dev, stat.st_ino) for stat in map(Path.stat, (path, *path.resolve().parents))
    }
    stats = (given.stat() for given in inputs if given.exists())
    return any((stat.st_dev, stat.st_ino) in places for stat in stats)


def _refuse_inputs(inputs: Collection[Path], targets: Collection[Path]) -> None:
    for target in targets:
        if _is_input(target, inputs):
            raise InputError(f"{target} is an input, and is never replaced: choose another output")
