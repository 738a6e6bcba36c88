"""Outputs appear whole or not at all, and replace only what histowarp wrote.

Work happens in a hidden scratch folder, which is locked, and which the next writer clears after a
kill. A folder's ledger lists the files in it that are ours.
"""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from histowarp.values.errors import InputError

LEDGER = ".histowarp"


@contextmanager
def new_file(target: Path, *, overwrite: bool, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Yield a path to write to, and move it to `target` at the end. It may become a folder."""

    def check() -> None:
        _spare(inputs, [target])
        if target.exists() and not overwrite:
            raise InputError(f"{target} exists: use --overwrite to replace it")
        if target.is_dir() and set(_files_in(target)) - _ledger(target):
            raise InputError(f"{target} is a folder with files that histowarp did not write")

    check()
    with _scratch(target, target.with_name(f".{target.name}.partial")) as scratch:
        path = scratch / target.name
        yield path
        check()
        if path.is_dir():
            _write_ledger(path, _files_in(path))
        if target.is_dir() or (path.is_dir() and target.exists()):
            target.rename(scratch.parent / "old")
        path.replace(target)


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
    beside = target.absolute().with_name(f".{target.name}.partial") if target.name else target
    with _scratch(
        target, target / ".partial" if in_place or target.is_dir() else beside
    ) as scratch:
        yield scratch
        last = next(iter(names))
        files = _files_in(scratch)
        check_folder(target, [last, *files], overwrite=overwrite, inputs=inputs)
        if not target.exists():
            _write_ledger(scratch, files)
            scratch.rename(target)
            return
        stale = {name for name in _ledger(target) if not _is_input(target / name, inputs)}
        _write_ledger(target, stale | set(files))
        for name in sorted(stale, key=lambda name: name != last):
            (target / name).unlink(missing_ok=True)
        for name in sorted(files, key=lambda name: name == last):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(target / name)
        _write_ledger(target, files)


def check_folder(
    target: Path, names: Collection[str], *, overwrite: bool, inputs: Collection[Path] = ()
) -> None:
    """Refuse now what `new_folder` would refuse later."""
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file, and the output is a folder")
    _spare(inputs, [target / name for name in names])
    ours = _ledger(target)
    for name in names:
        if (target / name).is_file() and name not in ours:
            raise InputError(
                f"{target / name} exists, and histowarp did not write it: move it away"
            )
    if (target / next(iter(names))).exists() and not overwrite:
        raise InputError(f"{target} holds finished output: use --overwrite to replace it")


def written_in(folder: Path) -> set[str]:
    """Return the names of the files and folders in a folder that histowarp wrote as one output."""
    return {name.partition("/")[0] for name in _ledger(folder) if (folder / name).exists()}


def discard(folder: Path) -> None:
    """Remove what histowarp wrote in a folder, and the folder too if that was all."""
    for name in (*_ledger(folder), LEDGER):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def adopt(folder: Path, name: str) -> None:
    """Record a file that was added to a finished folder."""
    _write_ledger(folder, _ledger(folder) | {name})


@contextmanager
def _scratch(target: Path, home: Path) -> Iterator[Path]:
    import filelock

    try:
        home.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(home / "lock", timeout=0)
        with lock:
            try:
                _clear(home)
                (home / "new").mkdir()
                yield home / "new"
            finally:
                _clear(home)
    except filelock.Timeout as error:
        raise InputError(f"another process is writing {target}") from error
    except OSError as error:
        cause = error.strerror or f"{error}; the disk may be full"
        raise InputError(f"cannot write {target}: {cause}") from error
    finally:
        with suppress(OSError, filelock.Timeout):
            with filelock.FileLock(home / "lock", timeout=0):
                (home / "lock").unlink()
            home.rmdir()


def _clear(home: Path) -> None:
    for name in ("new", "old"):
        if (home / name).is_file():
            (home / name).unlink()
        shutil.rmtree(home / name, ignore_errors=True)


def _files_in(folder: Path) -> list[str]:
    found = (path for path in folder.rglob("*") if path.is_file() and path != folder / LEDGER)
    return [path.relative_to(folder).as_posix() for path in found]


def _ledger(folder: Path) -> set[str]:
    """A damaged ledger claims nothing, and none may claim a file outside its folder."""
    try:
        names = json.loads((folder / LEDGER).read_text("utf-8"))
        root = folder.resolve()
        return {name for name in names if (root / name).resolve().is_relative_to(root)}
    except (OSError, ValueError, TypeError):
        return set()


def _write_ledger(folder: Path, names: Collection[str]) -> None:
    draft = folder / f"{LEDGER}.new"
    draft.write_text(json.dumps(sorted(names)), "utf-8")
    draft.replace(folder / LEDGER)


def _is_input(path: Path, inputs: Collection[Path]) -> bool:
    """Say whether a path is an input, or lies in one that is a folder."""
    if not path.exists():
        return False
    places = {
        (stat.st_dev, stat.st_ino) for stat in map(Path.stat, (path, *path.resolve().parents))
    }
    stats = (given.stat() for given in inputs if given.exists())
    return any((stat.st_dev, stat.st_ino) in places for stat in stats)


def _spare(inputs: Collection[Path], targets: Collection[Path]) -> None:
    for target in targets:
        if _is_input(target, inputs):
            raise InputError(f"{target} is an input, and is never replaced: choose another output")
