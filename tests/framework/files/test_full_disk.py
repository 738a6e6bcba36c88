"""A cap on the size of files stands in for a disk that fills."""

from contextlib import contextmanager

import pytest

resource = pytest.importorskip("resource")


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr", "a.csv", "a.parquet", "a.geojson"])
def test_a_full_disk_is_an_error_and_keeps_the_old_output(cli, pair, tmp_path, name):
    run, table, folder = tmp_path / "run", tmp_path / "cells.csv", tmp_path / "out"
    cli("register", *pair, "-o", run, "--pipeline", "linear", "--no-report")
    table.write_text("X,Y\n" + "".join(f"{40 + n / 97},{50 + n / 89}\n" for n in range(2000)))
    words = ("merge", run) if ".ome" in name else ("points", run, table)
    cli(*words, "-o", folder / name)
    old = contents(folder)
    with room_for(4000):
        cli(*words, "-o", folder / name, "--overwrite", status=2)
    assert old and contents(folder) == old
