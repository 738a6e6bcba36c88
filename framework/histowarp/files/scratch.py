"""The hidden, locked folder in which an output is made, and its move into place.

A move of several files is written down first. If it is cut short, it is finished on the way out,
or after a kill by the next reader or writer, so the old output and the new are never both lost.
"""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from histowarp.files.ledger import files_in, read_ledger, remove, write_ledger
from histowarp.values.errors import InputError
from histowarp.values.paths import refuse_address


@attrs.frozen
class Scratch:
    target: Path
    home: Path

    @property
    def new(self) -> Path:
        """The folder to write in."""
        return self.home / "new"

    def replace_with(self, path: Path) -> None:
        """Put one file or folder in the target's place."""
        if self.target.is_dir() or (path.is_dir() and self.target.exists()):
            self.target.rename(self.home / "old")
        path.replace(self.target)

    def move_files(self, files: Collection[str], last: str, stale: Collection[str]) -> None:
        """Move the `files` of `new` into the target, in place of `stale`. `last` marks the end."""
        plan = {"last": last, "files": list(files), "stale": list(stale)}
        (self.home / "draft").write_text(json.dumps(plan), "utf-8")
        (self.home / "draft").replace(self.home / "plan")
        self._carry_out_plan()

    def recover(self) -> None:
        """Finish or undo a move that was cut short, and clear the rest."""
        if (self.home / "plan").exists():
            with suppress(json.JSONDecodeError):  # A power cut may leave it empty.
                self._carry_out_plan()
        if (self.home / "old").exists():
            # Renamed first, so that a half-removed folder is never put back.
            (self.home / "old").rename(self.home / "trash" if self.target.exists() else self.target)
        for name in ("new", "trash", "draft", "plan"):
            if (self.home / name).is_file():
                (self.home / name).unlink()
            shutil.rmtree(self.home / name, ignore_errors=True)

    def _carry_out_plan(self) -> None:
        """Do the move. Every step is idempotent, so this may run again after a kill."""
        plan = json.loads((self.home / "plan").read_text("utf-8"))
        last, files = plan["last"], set(plan["files"])
        stale = read_ledger(self.target).intersection(plan["stale"])
        write_ledger(self.target, stale | files)
        if waiting := files_in(self.new):
            remove(self.target, stale & {last})
            for name in stale - files:
                with suppress(PermissionError):  # On Windows, a program may still have it mapped.
                    remove(self.target, [name])
        for name in sorted(waiting, key=lambda name: name == last):
            (self.target / name).parent.mkdir(parents=True, exist_ok=True)
            (self.new / name).replace(self.target / name)
        left = {name for name in stale - files if (self.target / name).exists()}
        write_ledger(self.target, files | left)
        (self.home / "plan").unlink()


def finish_move(folder: Path) -> None:
    """Finish the move into a folder that a killed writer began, if there is one."""
    for inside in (True, False):
        if (_home_of(folder, inside=inside) / "plan").exists():
            with scratch_for(folder, inside=inside):
                pass


def _home_of(target: Path, *, inside: bool) -> Path:
    return target / ".partial" if inside else target.parent / f".{target.name}.partial"


@contextmanager
def scratch_for(target: Path, *, inside: bool) -> Iterator[Scratch]:
    """Lock a scratch folder beside the target, or `inside` it."""
    import filelock

    refuse_address(target)
    home = _home_of(target, inside=inside)
    scratch = Scratch(target, home)
    try:
        home.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(home / "lock", timeout=0):
            try:
                scratch.recover()
                scratch.new.mkdir()
                yield scratch
            finally:
                scratch.recover()
    except filelock.Timeout as error:
        raise InputError(f"another process is writing {target}") from error
    except OSError as error:
        cause = error.strerror or f"{error}; the disk may be full"
        raise InputError(f"cannot write {target}: {cause}") from error
    finally:
        with suppress(OSError, filelock.Timeout):
            _remove_lock(home / "lock")
            home.rmdir()


def _remove_lock(path: Path) -> None:
    """Remove the lock while holding it, or it could be another writer's. Windows must let go."""
    import filelock

    try:
        with filelock.FileLock(path, timeout=0):
            path.unlink()
    except PermissionError:
        path.unlink(missing_ok=True)
