import threading

import numpy as np
import pytest

from histowarp import numerics


def test_workers_run_together_and_share_the_budget():
    both_began = threading.Barrier(2, timeout=60)

    def task(name):
        both_began.wait()
        return name, numerics.thread_count()

    with numerics.thread_limit(6):
        assert numerics.parallel_map(task, "ab") == [("a", 3), ("b", 3)]
        assert numerics.thread_count() == 6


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
