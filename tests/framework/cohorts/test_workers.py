import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import dask
import psutil
import pytest
from distributed import LocalCluster
from support import wait_for

from histowarp import HistowarpError
from histowarp.cohorts.workers import Failure, start_workers
from histowarp.values.progress import silent

pytestmark = pytest.mark.own_workers


def has_ended(process_id):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def local_cluster(**options):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=1, **local, **options) as cluster:
        yield cluster


def test_a_task_that_exits_fails_alone():
    with start_workers(1, None, 2, silent) as workers:
        found = workers.map("", lambda number: number or sys.exit(5), [0, 1])
    assert found == [Failure("SystemExit: 5"), 1]


def test_a_worker_that_died_while_idle_costs_no_task():
    with start_workers(1, None, 1, silent) as workers:
        (worker,) = workers.map("", lambda _: os.getpid(), [0])
        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: not psutil.pid_exists(worker))
        time.sleep(0.5)  # The executor marks itself broken just after it has reaped the process.
        assert workers.map("", abs, [-1, -2]) == [1, 2]


def test_a_busy_worker_ends_with_its_killed_parent():
    code = """
import os, time
from histowarp.values.progress import silent
from histowarp.cohorts.workers import start_workers

with start_workers(1, None, 1, silent) as workers:
    workers.map("", lambda _: (print(os.getpid(), flush=True), time.sleep(90)), [0])
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        worker = int(parent.stdout.readline())
        assert not has_ended(worker)
        parent.kill()
    wait_for(lambda: has_ended(worker), seconds=60)


def test_a_task_that_kills_dasks_workers_fails_alone():
    def task(number):
        return number or os.kill(os.getpid(), signal.SIGKILL)

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(threads_per_worker=2) as cluster,
        start_workers(None, cluster.scheduler_address, 3, silent) as workers,
    ):
        assert workers.map("", task, [0, 1, 2]) == [Failure("every worker that took it died"), 1, 2]


def test_a_lost_scheduler_is_named():
    with local_cluster(threads_per_worker=1) as cluster:

        def progress(task, done, total):
            if done == 1:
                cluster.close()

        with (
            pytest.raises(HistowarpError, match="scheduler was lost"),
            start_workers(None, cluster.scheduler_address, 40, progress) as workers,
        ):
            workers.map("sleeping", time.sleep, [0.2] * 40)
