import threading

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
