import os
import subprocess

import psutil
import pytest
from support import COMMAND, wait_for

from histowarp import numerics
from histowarp.cli import precompiling, rehearsals
from histowarp.numerics import caching


def test_every_rehearsal_runs(cli):
    assert "Compiling" in cli("compile").err


def test_compile_says_when_nothing_can_be_stored(cli, monkeypatch):
    monkeypatch.setattr(rehearsals, "can_keep_kernels", lambda: False)
    assert "NUMBA_CACHE_DIR" in cli("compile", status=2).err


@pytest.mark.parametrize(("cores", "expected"), [(1, 0), (2, 1), (64, 3)])
def test_processes_start_once_a_kernel_is_missing_and_end_with_the_work(cores, expected):
    def new_children():
        return set(psutil.Process().children()) - before

    before = set(psutil.Process().children())
    with numerics.thread_limit(cores), precompiling.compiling_on_all_cores():
        assert not new_children()
        for listener in 2 * caching.on_compiling:
            listener()
        assert len(new_children()) == expected
    assert not new_children()


def test_they_end_when_the_command_is_killed(tmp_path):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kept"), "HISTOWARP_THREADS": "2"}
    with subprocess.Popen([*COMMAND, "demo", tmp_path / "demo"], env=settings) as command:
        wait_for(psutil.Process(command.pid).children)
        (child,) = psutil.Process(command.pid).children()
        command.kill()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)
    assert len(list((tmp_path / "kept").rglob("*.nbc"))) < 10  # It did not go on to the end.
