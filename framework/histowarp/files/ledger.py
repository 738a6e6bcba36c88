"""A folder's ledger lists the files in it that histowarp wrote, and so may replace."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

LEDGER = ".histowarp"


def read_ledger(folder: Path) -> set[str]:
    """Return the listed files that lie inside the folder. A damaged ledger lists none."""
    try:
        names = json.loads((folder / LEDGER).read_text("utf-8"))
        root = folder.resolve()
        return {name for name in names if (root / name).resolve().is_relative_to(root)}
    except (OSError, ValueError, TypeError):
        return set()


def write_ledger(folder: Path, names: Collection[str]) -> None:
    draft = folder / f"{LEDGER}.new"
    draft.write_text(json.dumps(sorted(names)), "utf-8")
    draft.replace(folder / LEDGER)


def files_in(folder: Path) -> list[str]:
    found = (path for path in folder.rglob("*") if path.is_file() and path != folder / LEDGER)
    return [path.relative_to(folder).as_posix() for path in found]


def written_in(folder: Path) -> set[str]:
    """Return the names of the files and folders in a folder that histowarp wrote as one output."""
    return {name.partition("/")[0] for name in read_ledger(folder) if (folder / name).exists()}


def remove(folder: Path, names: Collection[str]) -> None:
    """Remove files, and the inner folders that they leave empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    inner = {parent for name in names for parent in Path(name).parents[:-1]}
    for parent in sorted(inner, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()


def discard(folder: Path) -> None:
    """Remove what histowarp wrote in a folder, and the folder too if that was all."""
    remove(folder, [*read_ledger(folder), LEDGER])
    with suppress(OSError):
        folder.rmdir()
