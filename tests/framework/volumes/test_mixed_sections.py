import numpy as np
import shapely
from PIL import Image
from support import small_phantom, whole, write_channels, write_csv

import histowarp

OPTIONS = {"spacing": "20um", "jobs": 1, "report": False, "reach": 2, "pipeline": "fast"}


def test_channels_are_matched_by_name_and_none_is_lost(tmp_path):
    signal = (255 - small_phantom().section[..., 1:2]).astype("u2") * [10, 20, 30]
    panels = ["DAPI", "CD3", "CD8"], ["cd8", "Dapi", "CD3"], ["DAPI", "CD3", "CK"]
    for n, names in enumerate(panels):
        pixels = signal[..., [2, 0, 1]] if n == 1 else signal
        write_channels(tmp_path / f"{n}.ome.tif", pixels.astype("u2"), names, 200)
    manifest = write_csv(tmp_path / "m.csv", [{"moving": f"{n}.ome.tif"} for n in range(3)])
    path = histowarp.stack(manifest, tmp_path / "out", **OPTIONS).path
    planes = [histowarp.open_image(path, plane=n) for n in (1, 2, 3)]
    assert [c.name for c in planes[0].info.channels] == ["DAPI", "CD3", "CD8", "CK"]
    sums = np.array([whole(plane).sum(axis=(0, 1)) for plane in planes])
    assert np.allclose(sums / sums[0, 0], [[1, 2, 3, 0], [1, 2, 3, 0], [1, 2, 0, 3]], atol=0.1)


def test_a_section_of_another_resolution_gets_its_true_size(tmp_path):
    section, zooms = Image.fromarray(small_phantom().section), [1, 1, 2, 1]
    for n, zoom in enumerate(zooms):
        section.resize((section.width * zoom, section.height * zoom)).save(tmp_path / f"{n}.png")
    manifest = write_csv(tmp_path / "m.csv", [{"moving": f"{n}.png"} for n in range(4)])
    assert {o.verdict for o in histowarp.stack(manifest, tmp_path / "out", **OPTIONS).outcomes} == {
        "good"
    }
    box = np.array([[150, 150], [250, 150], [250, 250], [150, 250]])
    runs = (histowarp.load(tmp_path / "out" / str(n)) for n in range(4))
    areas = [
        shapely.Polygon(run.to_fixed(box * zoom)).area
        for run, zoom in zip(runs, zooms, strict=True)
    ]
    assert np.allclose(areas, 100**2, rtol=0.05)


def test_staining_is_evened_out_on_request(tmp_path):
    light = small_phantom().section / 244
    for n, strength in enumerate((1, 0.5, 1)):
        Image.fromarray(np.uint8(244 * light**strength)).save(tmp_path / f"{n}.png")
    manifest = write_csv(tmp_path / "m.csv", [{"moving": f"{n}.png"} for n in range(3)])
    for even in (False, True):
        path = histowarp.stack(manifest, tmp_path / "out", even_staining=even, **OPTIONS).path
        first, second = (whole(histowarp.open_image(path, plane=n)).mean() for n in (1, 2))
        assert (abs(first - second) < 1.5) == even
