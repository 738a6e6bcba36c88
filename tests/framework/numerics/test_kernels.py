import numpy as np
import pytest
from support import run_python

from histowarp import numerics

HEAD = "from histowarp.numerics import kernel\n"
RUN = "from mine.outer import outer; print(outer(1), len(outer.stats.cache_hits))"


def test_a_kept_kernel_is_used_until_any_file_of_its_package_changes_or_it_is_damaged(tmp_path):
    package = tmp_path / "mine"
    package.mkdir()
    (package / "outer.py").write_text(
        f"{HEAD}from mine.inner import inner\n@kernel\ndef outer(x): return inner(x)"
    )

    def run():
        places = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "kept")}
        return run_python(RUN, PYTHONDONTWRITEBYTECODE="1", **places).split()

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


def test_kernels_of_one_name_keep_their_own_code(tmp_path):
    for factor in (2, 3):
        with (tmp_path / "twins.py").open("a") as file:
            print(f"{HEAD}@kernel\ndef f(x): return x * {factor}\nprint(f(1))", file=file)
    assert run_python("import twins", PYTHONPATH=str(tmp_path)).split() == ["2", "3"]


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
        "import numba.core.ccallback; del caching.FunctionCache",
        "caching.FunctionCache.__init__ = lambda self, function: None",
        "caching.FunctionCache.load_overload = caching.FunctionCache.save_overload = lambda: None",
    ],
)
def test_kernels_run_uncached_if_numbas_private_names_change(change, tmp_path):
    code = f"import numba\nfrom numba.core import caching\n{change}\n{HEAD}"
    (tmp_path / "changed.py").write_text(f"{code}@kernel\ndef f(x): return x + 1\nprint(f(1))")
    assert run_python("import changed", PYTHONPATH=str(tmp_path)) == "2\n"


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
