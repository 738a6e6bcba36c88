"""Windows deletes and replaces no file that is open or mapped. These tests emulate that."""

import os
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import result_with

import histowarp
from histowarp import numerics
from histowarp.plugin import Grid
from histowarp.runs import arrays

GRID = Grid((200, 200))


@pytest.fixture(autouse=True)
def windows(monkeypatch, tmp_path):
    def in_use(path):
        process, path = psutil.Process(), Path(path).absolute()
        held = [*process.open_files(), *process.memory_maps()] if tmp_path in path.parents else []
        return any(Path(entry.path).is_relative_to(path) for entry in held)

    def guarded(function, count):
        def call(*arguments, **options):
            if not options.get("dir_fd") and any(map(in_use, arguments[:count])):
                raise PermissionError(13, "The file is being used by another process")
            return function(*arguments, **options)

        return call

    for name, count in (("unlink", 1), ("remove", 1), ("replace", 2), ("rename", 2)):
        monkeypatch.setattr(os, name, guarded(getattr(os, name), count))
    monkeypatch.setattr(arrays, "_MAPPED_FROM_BYTES", 1000)


def shifted(by):
    return result_with(numerics.Field.from_vectors(GRID, np.full((*GRID.shape, 2), by)), GRID, GRID)


def test_outputs_leave_nothing_behind(tmp_path):
    (tmp_path / "in.csv").write_text("x,y\n50,60\n")
    for _ in range(2):
        shifted(1).save(tmp_path / "run", overwrite=True, report=False)
        for name in ("a.ome.tif", "a.ome.zarr"):
            histowarp.warp(tmp_path / "run", tmp_path / name, np.ones(GRID.shape), overwrite=True)
        for name in ("a.parquet", "a.geojson.gz"):
            histowarp.carry_points(
                tmp_path / "run", tmp_path / "in.csv", tmp_path / name, overwrite=True
            )
    assert not list(tmp_path.rglob("*partial"))


def test_a_run_is_replaced_while_its_field_is_mapped(tmp_path):
    shifted(1).save(run := tmp_path / "run", report=False)
    old = histowarp.load(run)
    shifted(2).save(run, overwrite=True, report=False)
    assert [r.to_moving([[0, 0]])[0, 0] for r in (old, histowarp.load(run))] == [1, 2]
    del old
    shifted(3).save(run, overwrite=True, report=False)
    assert len(list(run.glob("field-*"))) == 1
