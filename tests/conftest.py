import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from support import read_csv

from histowarp.cli.main import main
from histowarp.cohorts import workers
from histowarp.testing.samples import write_phantoms

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if "PYTEST_XDIST_WORKER" in os.environ:  # The cores are taken already.
    os.environ.setdefault("HISTOWARP_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class WarmWorker:
    """One worker process for many cohorts, since starting it takes longer than their pairs."""

    def __init__(self):
        self._start, self._process, self._idle = workers._Processes, None, True

    def lend(self, count, threads):
        return self if count == 1 else self._start(count, threads)

    def __call__(self, function, items):
        self._process, self._idle = self._process or self._start(1, 1), False
        folder = Path.cwd()  # A new process would start in it.
        yield from self._process(lambda item: os.chdir(folder) or function(item), items)
        self._idle = True

    def stop(self):
        if not self._idle:  # A cohort was interrupted, and its task must not go on.
            self.close()

    def close(self):
        if self._process:
            self._process.stop()
        self._process, self._idle = None, True


@pytest.fixture(scope="session")
def warm_worker():
    yield (worker := WarmWorker())
    worker.close()


@pytest.fixture(autouse=True)
def _shared_worker(request, warm_worker, monkeypatch):
    """A test of workers themselves is marked `own_workers`."""
    if not request.node.get_closest_marker("own_workers"):
        monkeypatch.setattr(workers, "_Processes", warm_worker.lend)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and expect an exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert found == status, out + err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    write_phantoms(folder, count=4, pixel_size="300um")
    return folder


@pytest.fixture
def rows(cohort):
    """The cohort's manifest with whole paths, to be changed and written elsewhere."""
    return [
        {key: cohort / cell if "/" in cell else cell for key, cell in row.items()}
        for row in read_csv(cohort / "pairs.csv")
    ]


@pytest.fixture
def pair(rows):
    """The first pair as arguments of `histowarp register`."""
    row = rows[0]
    options = [key for key in row if key.startswith(("fixed_", "moving_"))]
    flags = [word for key in options for word in (f"--{key.replace('_', '-')}", row[key])]
    return [row["fixed"], row["moving"], *flags]
