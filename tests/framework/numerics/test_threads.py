import threading
import time

import numpy as np
import pytest

from histowarp import numerics
from histowarp.numerics.mapping import map_grid
from histowarp.plugin import Affine, Grid


def test_workers_run_together_and_share_the_budget():
    both_began = threading.Barrier(2, timeout=60)

    def task(name):
        both_began.wait()
        count = numerics.thread_count()
        both_began.wait()
        return name, count

    with numerics.thread_limit(6):
        assert numerics.parallel_map(task, "ab") == [("a", 3), ("b", 3)]
        assert numerics.thread_count() == 6


def test_the_last_worker_gets_the_threads_of_those_that_have_finished():
    both_began = threading.Barrier(2, timeout=60)

    def task(waits):
        both_began.wait()
        deadline = time.monotonic() + 60
        while waits and numerics.thread_count() < 6 and time.monotonic() < deadline:
            time.sleep(0.001)
        return numerics.thread_count()

    with numerics.thread_limit(6):
        assert numerics.parallel_map(task, (True, False)) == [6, 3]


def test_large_arrays_come_out_alike_on_any_number_of_threads():
    random, grid = np.random.default_rng(0), Grid((700, 801), (0.3, 0.7), (5.0, -2.0))
    vectors = random.normal(0, 0.25, (*grid.shape, 2))
    transform = numerics.Field.from_vectors(grid, vectors).then(
        Affine.about(2 * np.eye(2), (1, 2), (3, 4))
    )
    colours = random.integers(0, 256, (*grid.shape, 3), np.uint8)
    unfolded = []
    for threads in (1, 3):
        with numerics.thread_limit(threads):
            assert np.allclose(map_grid(transform, grid), transform(grid.points()))
            grey = numerics.Scan.of(colours, grid).mixed([0.5, 0, 2]).on(grid)
            assert np.array_equal(grey[..., 0], colours @ [0.5, 0, 2])
            unfolded.append(numerics.unfold(vectors))
    assert np.array_equal(*unfolded) and not np.allclose(unfolded[0], vectors, atol=0.01)


def test_an_error_in_any_thread_reaches_the_caller():
    with numerics.thread_limit(3), pytest.raises(ZeroDivisionError):
        numerics.parallel_map(lambda number: 1 / number, range(-20, 20))


def test_recycled_memory_is_reused_only_once_no_view_of_it_is_left():
    first = numerics.recycled((1000, 777), "u1")
    address, view = first.ctypes.data, first[5:].T
    del first
    assert not np.shares_memory(numerics.recycled((1000, 777), "u1"), view)
    del view
    assert numerics.recycled((1000, 777), "u1").ctypes.data == address
