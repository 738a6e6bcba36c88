import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python

from histowarp import numerics

HEAD = "from histowarp.numerics import kernel\n"
RUN = "from mine.outer import outer; print(outer(1), len(outer.stats.cache_hits))"


def run_in(folder, code, **settings):
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    places = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(folder / "kept")}
    return run_python(code, PYTHONDONTWRITEBYTECODE="1", **places | settings).split()


def test_a_kept_kernel_is_used_until_any_file_of_its_package_changes_or_it_is_damaged(tmp_path):
    package = tmp_path / "mine"
    package.mkdir()
    (package / "outer.py").write_text(
        f"{HEAD}from mine.inner import inner\n@kernel\ndef outer(x): return inner(x)"
    )

    def run():
        return run_in(tmp_path, RUN, XDG_CACHE_HOME=str(tmp_path / "user"))

    (package / "inner.py").write_text(f"{HEAD}@kernel\ndef inner(x): return x + 1")
    assert (run(), run()) == (["2", "0"], ["2", "1"])
    (package / "inner.py").write_text(f"{HEAD}@kernel\ndef inner(x): return x + 2")
    assert run() == ["3", "0"]
    kept = list((tmp_path / "kept").rglob("*.nbc"))
    assert len(kept) == 2
    kept[0].write_bytes(b"")
    kept[1].unlink()
    kept[1].mkdir()  # It can be neither read nor written.
    assert run() == ["3", "0"]


def test_a_kept_kernel_loads_without_the_compiler_unless_it_hashes_text(tmp_path):
    (tmp_path / "two.py").write_text(
        f"{HEAD}import numpy as np\n"
        "@kernel\ndef total(n): return np.ones(n).sum()\n"
        "@kernel\ndef look_up(key): return {'a': 1, 'b': 2}[key]\n"
    )
    code = "import sys, two; print(two.total(3), 'numba.np.arraymath' in sys.modules)"
    code += "; print(two.look_up('b'))"
    assert run_in(tmp_path, code) == ["3.0", "True", "2"]
    assert run_in(tmp_path, code) == ["3.0", "False", "2"]


def test_kernels_are_read_from_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "one.py").write_text(f"{HEAD}@kernel\ndef f(x): return x + 1")
    code = "from one import f; print(f(1), f(0.5), len(f.stats.cache_hits))"
    # The tests may run as root, whom no permission stops.
    read_only = """
import tempfile
def refuse(*_, **__): raise PermissionError
tempfile.TemporaryFile = refuse
"""
    assert run_in(tmp_path, "from one import f; f(1)", NUMBA_CACHE_DIR="") == []
    assert run_in(tmp_path, read_only + code, NUMBA_CACHE_DIR="") == ["2", "1.5", "1"]
    assert len(list((tmp_path / "__pycache__").iterdir())) == 1


def test_of_two_processes_that_need_a_kernel_at_once_only_one_compiles_it(tmp_path):
    (tmp_path / "one.py").write_text(f"{HEAD}@kernel\ndef f(x): return x + 1")
    code = f"""
import os, pathlib, time
from one import f
here = pathlib.Path({str(tmp_path)!r})
(here / f"{{os.getpid()}}.ready").touch()
while len(list(here.glob("*.ready"))) < 2:
    time.sleep(0.001)
print(f(1), len(f.stats.cache_hits))
"""
    with ThreadPoolExecutor(2) as threads:
        printed = sorted(threads.map(run_in, [tmp_path] * 2, [code] * 2))
    assert printed == [["2", "0"], ["2", "1"]]


def test_kernels_of_one_name_keep_their_own_code(tmp_path):
    for factor in (2, 3):
        with (tmp_path / "twins.py").open("a") as file:
            print(f"{HEAD}@kernel\ndef f(x): return x * {factor}\nprint(f(1))", file=file)
    assert run_in(tmp_path, "import twins") == ["2", "3"]


@pytest.mark.parametrize(
    "call",
    [
        lambda pixels: numerics.dilate(pixels > 0, -2),
        lambda pixels: numerics.gaussian(pixels, -1.0),
        lambda pixels: numerics.convolve(pixels, np.ones(4), np.ones(3)),
        lambda pixels: numerics.convolve(pixels, np.arange(3), np.ones(3)),
        lambda pixels: numerics.block_mean(pixels, 0),
        lambda pixels: numerics.unfold(pixels[..., None]),
        lambda pixels: numerics.unfold(np.dstack([pixels, pixels]), 1.5),
    ],
)
def test_arguments_that_a_kernel_would_misread_are_refused(call):
    with pytest.raises(ValueError, match=r"must|takes"):
        call(np.ones((9, 9), np.float32))


@pytest.mark.parametrize(
    "change",
    [
        "del compiler.CompileResult._reduce",
        "del compiler.CompileResult._rebuild",
        "import numba.core.ccallback, numba.misc.appdirs; del numba.misc.appdirs.user_cache_dir",
    ],
)
def test_kernels_run_uncached_if_numbas_private_names_change(change, tmp_path):
    code = f"import numba\nfrom numba.core import compiler\n{change}\n{HEAD}"
    (tmp_path / "changed.py").write_text(f"{code}@kernel\ndef f(x): return x + 1\nprint(f(1))")
    assert [run_in(tmp_path, "import changed") for _ in range(2)] == [["2"], ["2"]]


def test_a_registration_leaves_its_host_alone():
    code = """
import gc, logging, os, sys, numba, tifffile
def settings():
    return gc.get_threshold(), dict(os.environ), list(logging.getLogger("tifffile").handlers)
import scipy.fft, scipy.ndimage, numpy as np
before = settings()
import histowarp
from histowarp import cli
from histowarp.cli import main
pixels = np.random.default_rng(0).random((64, 64))
histowarp.register(pixels, pixels)
logging.basicConfig(stream=sys.stdout, level=logging.INFO)
numba.njit(lambda x: x + 1)(1)
print(settings() == before)
"""
    assert run_python(code) == "True\n"
