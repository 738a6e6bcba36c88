"""What a user does in napari. test_napari.py runs it."""

import shutil
import sys
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QApplication, QMessageBox
from support import failed_run, result_with, spread_landmarks, wait_for
from test_nothing_lost import STORED, locate

import histowarp
from histowarp.plugin import IDENTITY, Grid
from histowarp.plugin.formats import Channel, ImageInfo, ImageSource
from histowarp.viewer.marking import MarkingView
from histowarp.viewer.panel import Panel

HUGE = Grid((100_000, 100_000), (0.5, 0.5), unit="um")


class Counted(ImageSource):
    def __init__(self):
        levels = tuple(Grid(HUGE.shape).reduced(4**n) for n in range(5))
        channels = Channel("DAPI", (0, 0, 255)), Channel("CD8")
        self.info = ImageInfo(levels=levels, dtype=np.dtype("u2"), channels=channels)
        self.pixels = [0] * 5

    def read(self, level, window):
        shape = [side.stop - side.start for side in window]
        self.pixels[level] += np.prod(shape)
        return np.full((*shape, 2), 100 + level, "u2")


def opens_lazily(viewer):
    source, run = Counted(), result_with(IDENTITY, HUGE, HUGE)
    run = histowarp.Result.of(run, run.registry, sources={"fixed": source, "moving": source})
    histowarp.view(run, viewer=viewer)
    layer = viewer.layers["moving CD8"]
    assert tuple(layer.scale) == (0.5, 0.5) and not any(source.pixels[:2])
    viewer.camera.zoom = 4
    viewer.screenshot(flash=False)
    assert layer.data_level == 0 and 0 < source.pixels[0] < 10**7
    viewer.layers.clear()
    print("lazy")


def rescues(viewer, folder):
    pair, run = failed_run(folder / "case")
    viewer.open(run, plugin="histowarp")
    panel = Panel(viewer)
    assert panel.verdict.text().startswith("FAILED")

    def wait():
        assert panel.busy and not panel.buttons["Save as…"].isEnabled()
        wait_for(lambda: QApplication.processEvents() or not panel.busy, 300)

    panel.buttons["Place guides"].click()
    desk, guides = MarkingView(panel.run), viewer.layers.selection.active
    for number in spread_landmarks(pair):
        guides.add(desk.grid("fixed").to_world(pair.fixed_landmarks)[number, ::-1])
        panel.buttons["Register again"].click()
        assert "place the same three" in panel.status.text()
        guides.add(desk.grid("moving").to_world(pair.moving_landmarks)[number, ::-1])
    assert guides.features["number"].tolist() == [1, 1, 2, 2, 3, 3, 4, 4]
    panel.buttons["Draw regions to ignore"].click()
    corner = desk.grid("moving").to_world([[0, 0], [40, 0], [0, 40]])
    viewer.layers.selection.active.add_polygons([corner[:, ::-1]])
    panel.buttons["Register again"].click()
    wait()
    assert panel.verdict.text().startswith("GOOD") and pair.error(panel.run.to_fixed) < 0.4
    assert panel.run.hints["moving_exclude"][5, 5] and "fixed_exclude" not in panel.run.hints
    assert panel.verdict.text().count("is missed by") == 4 and "FAILED" in panel.last_verdict.text()
    before, now = (viewer.layers[name].extent.world for name in ("before: section", "section"))
    assert before[1, 1] < now[0, 1] and viewer.layers["before: section"].visible
    rescued = panel.run
    panel.buttons["Draw regions to ignore"].click()
    regions = viewer.layers.selection.active
    assert len(regions.data) == 1
    kept = (
        MarkingView(rescued).correction(viewer.layers["guides"].data, regions).applied_to(rescued)
    )
    assert np.array_equal(kept["moving_exclude"], rescued.hints["moving_exclude"])
    regions.selected_data = {0}
    regions.remove_selected()
    panel.buttons["Register again"].click()
    wait()
    assert set(panel.run.hints) == {"fixed_guides", "moving_guides"}
    panel.buttons["Undo this try"].click()
    assert panel.run is rescued
    QMessageBox.question = lambda *_, **__: QMessageBox.StandardButton.No
    panel.save(run)
    panel.save(folder / "new")
    wait()
    assert [histowarp.load(path).verdict for path in (run, folder / "new")] == ["failed", "good"]
    panel.buttons["Undo this try"].click()
    assert panel.verdict.text().startswith("FAILED") and "before: section" not in viewer.layers
    assert not panel.buttons["Undo this try"].isEnabled()
    viewer.layers.clear()
    print("rescued")


def opens_outputs(viewer, folder):
    histowarp.merge(folder / "new", folder / "merged.ome.tif", crop="tissue", stains=True)
    histowarp.view([folder / "new", folder / "merged.ome.tif"], viewer=viewer)
    tissue = np.reshape(histowarp.load(folder / "new").fixed.tissue, (2, 2))[:, ::-1]
    merged = viewer.layers["merged section eosin"].extent.world
    assert np.abs(merged.mean(axis=0) - tissue.mean(axis=0)).max() < 1000
    viewer.layers.clear()
    home = shutil.copytree(STORED, folder / "project")
    locate(home, home / "on-scan")
    histowarp.view(home / "on-scan", viewer=viewer)
    scan, histology, labels = viewer.layers
    assert scan.data.shape == histology.data.shape[:3] == labels.data.shape
    assert np.array_equal(scan.scale, histology.scale) and labels.data.any()
    print("outputs")


if __name__ == "__main__":
    window = napari.Viewer()
    opens_lazily(window)
    rescues(window, Path(sys.argv[1]))
    opens_outputs(window, Path(sys.argv[1]))
    window.close()
