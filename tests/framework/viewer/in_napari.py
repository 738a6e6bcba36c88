"""What a user does in napari. test_napari.py runs it."""

import sys
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QApplication, QMessageBox
from support import failed_run, result_with, spread_landmarks, wait_for

import histowarp
from histowarp.plugin import IDENTITY, Channel, Grid, ImageInfo, ImageSource
from histowarp.viewer.marking import Desk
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
    desk, guides = Desk(panel.run), viewer.layers.selection.active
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
    QMessageBox.question = lambda *_, **__: QMessageBox.StandardButton.No
    panel.save(run)
    panel.save(folder / "new")
    wait()
    assert [histowarp.load(path).verdict for path in (run, folder / "new")] == ["failed", "good"]
    print("rescued")


if __name__ == "__main__":
    window = napari.Viewer()
    opens_lazily(window)
    rescues(window, Path(sys.argv[1]))
    window.close()
