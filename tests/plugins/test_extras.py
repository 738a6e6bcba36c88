import sys
import tomllib

import pytest
from support import ROOT

from histowarp import InputError, open_image


def test_a_czi_without_its_extra_gives_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylibCZIrw", None)
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE" + bytes(99))
    with pytest.raises(InputError, match=r'pip install "\.\[czi\]"'):
        open_image(tmp_path / "a.czi")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert "pylibCZIrw" in str(project["optional-dependencies"]["czi"])
    assert "pylibCZIrw" not in str(project["dependencies"])
