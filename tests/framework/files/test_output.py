import errno
import itertools
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from histowarp import InputError
from histowarp.files.output import new_file, new_folder


def fill(target, text, **options):
    with new_folder(target, ["done.txt"], **options) as folder:
        (folder / "done.txt").write_text(text)


def test_overwriting_needs_the_flag_and_spares_the_users_files(tmp_path):
    fill(tmp_path / "out", "one", overwrite=False)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        fill(tmp_path / "out", "two", overwrite=False)
    fill(tmp_path / "out", "two", overwrite=True)
    assert [p.read_text() for p in sorted((tmp_path / "out").glob("*.txt"))] == ["two", "mine"]


def test_a_users_file_of_the_same_name_is_never_replaced(tmp_path):
    (tmp_path / "done.txt").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        fill(tmp_path, "ours", overwrite=True)
    assert (tmp_path / "done.txt").read_text() == "mine"


def test_a_folder_in_the_way_is_found_before_the_old_output_goes(tmp_path):
    fill(tmp_path, "old", overwrite=False)
    (tmp_path / "data.txt").mkdir()
    with pytest.raises(InputError, match="is a folder"):
        write_version(tmp_path, "run", "new")
    assert (tmp_path / "done.txt").read_text() == "old"


def test_an_input_is_never_replaced_even_through_a_link(tmp_path):
    (tmp_path / "slide.png").write_text("slide")
    (tmp_path / "link.png").symlink_to(tmp_path / "slide.png")
    writing = new_file(tmp_path / "slide.png", overwrite=True, inputs=[tmp_path / "link.png"])
    with pytest.raises(InputError, match="is an input"), writing:
        pass


def test_a_full_disk_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with (
        pytest.raises(InputError, match="No space"),
        new_file(tmp_path / "a", overwrite=True) as path,
    ):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a", "old")]


@pytest.mark.parametrize(
    "writer", ["new_file(p, overwrite=False)", "new_folder(p, ['x'], overwrite=False)"]
)
def test_a_second_writer_is_refused_and_a_killed_one_leaves_nothing_finished(tmp_path, writer):
    code = (
        "import sys, pathlib; from histowarp.files.output import *; p = pathlib.Path(sys.argv[1])\n"
        f"with {writer} as q: (q / 'x' if q.is_dir() else q).write_text('half'); "
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "out"], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(InputError, match="another process"):
            fill(tmp_path / "out", "second", overwrite=True)
        first.kill()
    assert not (tmp_path / "out").exists()
    fill(tmp_path / "out", "third", overwrite=False)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert not (tmp_path / "out" / "x").exists()


def write_version(target, kind, text):
    """A folder of files, or one output that is a folder, as Zarr is."""
    writing = new_file if kind == "zarr" else partial(new_folder, names=["done.txt"])
    with writing(target, overwrite=True) as folder:
        for name in ("done.txt", "data.txt", f"{text}/inner.txt"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)


def stopped_at(step, how, action):
    """Run in a child that signals itself before its `step`-th change of a name."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    steps, status = itertools.count(), 1

    def audit(event, _):
        if event in ("os.rename", "os.remove", "os.rmdir") and next(steps) == step:
            signal.raise_signal(how)

    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(audit)
        action()
        status = 0
    finally:
        os._exit(status)


@pytest.mark.parametrize("kind", ["run", "zarr"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_at_any_step_of_replacing_leaves_one_whole_version(tmp_path, kind, how):
    survivors = set()
    for step in itertools.count():
        target = tmp_path / str(step)
        write_version(target, kind, "old")
        if not stopped_at(step, how, partial(write_version, target, kind, "new")):
            break
        if how == signal.SIGKILL:  # The next writer tidies up, even if it then fails itself.
            with pytest.raises(TypeError):
                write_version(target, kind, None)
        text = (target / "done.txt").read_text()
        found = {str(p.relative_to(target)): p.read_text() for p in target.glob("[!.]*/*.txt")}
        assert found == {f"{text}/inner.txt": text} and (target / "data.txt").read_text() == text
        assert len(list(target.glob("[!.]*"))) == 3
        survivors.add(text)
    assert survivors == {"old", "new"}
