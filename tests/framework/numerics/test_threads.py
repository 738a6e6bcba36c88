import threading

import pytest
from support import wait_for

from histowarp import numerics


def test_workers_share_the_budget_and_leave_it_to_the_last():
    both_began = threading.Barrier(2, timeout=60)

    def task(stays):
        count = numerics.thread_count()
        both_began.wait()
        if stays:
            wait_for(lambda: numerics.thread_count() == 6)
        return stays, count

    with numerics.thread_limit(6):
        assert numerics.parallel_map(task, [True, False]) == [(True, 3), (False, 3)]
        assert numerics.thread_count() == 6


def test_an_error_in_any_thread_reaches_the_caller():
    with numerics.thread_limit(3), pytest.raises(ZeroDivisionError):
        numerics.parallel_map(lambda number: 1 / number, range(-20, 20))
