"""An address is refused by its spelling alone, so these hosts are never contacted."""

import shlex

import numpy as np
import pytest
from PIL import Image
from support import result_with, texture

from histowarp.plugin import IDENTITY, Grid


@pytest.mark.parametrize(
    "command",
    [
        "register URL a.png -o out",
        "register a.png a.png -o out --moving-mask URL",
        "register a.png a.png -o out --fixed-guides URL --moving-guides URL",
        "register a.png a.png -o out --start URL",
        "register a.png a.png -o out --pipeline URL",
        "redo URL -o out",
        "warp URL -o out.png",
        "warp run URL -o out.png",
        "warp run -o out.png --onto URL",
        "warp run -o URL.png",
        "merge URL -o out.ome.tif",
        "points run URL -o out.csv",
        "batch URL -o out",
        "batch manifest.csv -o out",
        "stack URL -o out",
        "locate URL.nii.gz a.png -o out",
        "report URL",
    ],
)
def test_an_address_is_refused_as_one(tmp_path, monkeypatch, cli, command):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.uint8(texture((64, 64)) * 255)).save(file := tmp_path / "a.png")
    result_with(IDENTITY, Grid((64, 64)), Grid((64, 64)), file, file).save("run", report=False)
    (tmp_path / "manifest.csv").write_text("fixed,moving\na.png,s3://slides.invalid/b.svs\n")
    done = cli(*shlex.split(command.replace("URL", "https://slides.invalid/a")), status=2)
    assert "://slides.invalid/... is a web address" in done.err
    assert not (tmp_path / "https:").exists()
