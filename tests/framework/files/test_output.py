import errno
import subprocess
import sys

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
