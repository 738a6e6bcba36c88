import os
from types import SimpleNamespace

import pytest
from hypothesis import settings
from support import read_csv

from histowarp.cli.main import main
from histowarp.testing.samples import write_phantoms

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
if "PYTEST_XDIST_WORKER" in os.environ:  # The cores are taken already.
    os.environ.setdefault("HISTOWARP_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
