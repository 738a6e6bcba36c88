"""napari needs a screen and a process of its own, so each test runs a script under Xvfb."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("napari") and shutil.which("xvfb-run")),
    reason="napari or Xvfb is not installed",
)


def test_a_case_opens_lazily_and_a_failed_pair_is_rescued_in_the_panel(tmp_path):
    helpers = ROOT / "tests", ROOT / "tests" / "framework" / "volumes"
    folders = [*map(str, helpers), *filter(None, [os.environ.get("PYTHONPATH")])]
    own = {
        "PYTHONPATH": os.pathsep.join(folders),
        "XDG_CONFIG_HOME": str(tmp_path),
        "QT_QPA_PLATFORM": "xcb",
    }
    script = Path(__file__).with_name("in_napari.py")
    done = subprocess.run(
        ["xvfb-run", "-a", sys.executable, script, tmp_path],
        env=os.environ | own,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0 and done.stdout.split() == ["lazy", "rescued", "outputs"], (
        done.stderr
    )
