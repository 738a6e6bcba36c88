"""Gaps, newer versions, and small files that unpack to too much."""

import gzip
import struct
import zlib

import numpy as np
import pytest
import tifffile
import zarr
from support import whole

from histowarp import InputError, open_image
from histowarp_plugins.readers import _common

GLASS = np.full((64, 64, 3), 3900, "u2")


def test_the_gaps_of_a_12_bit_czi_are_its_white(tmp_path, monkeypatch):
    czi = pytest.importorskip("pylibCZIrw.czi")
    depth = "<Information><Image><ComponentBitCount>12</ComponentBitCount></Image></Information>"
    monkeypatch.setattr(czi.CziReader, "raw_metadata", f"<a><Metadata>{depth}</Metadata></a>")
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(GLASS, (0, 0)), file.write(GLASS, (64, 64))
    assert np.unique(whole(open_image(tmp_path / "a.czi"))).tolist() == [3900, 4095]


def test_the_gaps_of_a_12_bit_tiff_are_its_white(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.ome.tif",
        iter([GLASS, None, None, GLASS]),
        shape=(128, 128, 3),
        dtype="u2",
        tile=(64, 64),
        photometric="rgb",
        metadata={"SignificantBits": 12},
    )
    assert np.unique(whole(open_image(tmp_path / "a.ome.tif"))).tolist() == [3900, 4095]


def zarr_0_6(path, shape, chunks):
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    group, datasets = zarr.open_group(path, mode="w"), []
    for factor in (1, 2):
        sides = shape[0], shape[1] // factor, shape[2] // factor
        group.create_array(f"s{factor}", shape=sides, chunks=chunks, dtype="u2", fill_value=factor)
        steps = [
            {"type": "scale", "scale": [1, 250 * factor, 500 * factor]},
            {"type": "translation", "translation": [0, 7000, 9000]},
        ]
        ends = {"input": {"path": f"s{factor}"}, "output": {"name": "own"}}
        sequence = {"type": "sequence", "transformations": steps, **ends}
        datasets.append({"path": f"s{factor}", "coordinateTransformations": [sequence]})
    onwards = {
        "type": "scale",
        "scale": [1, 3, 3],
        "input": {"name": "own"},
        "output": {"name": "b"},
    }
    image = {
        "coordinateSystems": [{"name": "b", "axes": axes[::-1]}, {"name": "own", "axes": axes}],
        "coordinateTransformations": [onwards],
        "datasets": datasets,
    }
    group.attrs["ome"] = {"version": "0.6", "multiscales": [image]}
    return path


def test_ome_zarr_0_6_is_read_in_its_own_coordinate_system(tmp_path):
    source = open_image(zarr_0_6(tmp_path / "a.zarr", (2, 40, 60), (1, 16, 16)))
    assert source.info.pixel_size == pytest.approx((0.5, 0.25))
    assert (source.info.levels[1].spacing, source.info.levels[1].origin) == ((2, 2), (0, 0))
    assert np.array_equal(whole(source, 1), np.full((20, 30, 2), 2))


def test_small_files_that_unpack_past_the_limit_are_refused(tmp_path, monkeypatch):
    zarr_0_6(tmp_path / "a.zarr", (8, 20_000, 20_000), (1, 20_000, 20_000))
    header = b"IHDR" + struct.pack(">IIBBBBB", 40_000, 40_000, 8, 4, 0, 0, 0)  # Grey and alpha.
    chunks = (
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c))
        for c in (header, b"IDAT")
    )
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    (tmp_path / "a.companion.ome").write_bytes(
        gzip.compress(b"<OME>" + b"<a/>" * 2**21 + b"</OME>")
    )
    for name in ("a.zarr", "a.png", "a.companion.ome"):
        with pytest.raises(InputError, match="past the limit"):
            open_image(tmp_path / name)
    monkeypatch.setattr(_common, "MAX_DECODED_BYTES", 3 * 64 * 64)
    planes = np.zeros((5, 64, 64), "u1")
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, compression="zlib", metadata={"axes": "CYX"})
    with pytest.raises(InputError, match="all its channels"):
        open_image(tmp_path / "a.ome.tif")
