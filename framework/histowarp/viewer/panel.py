"""The panel in which a run is corrected, registered again and saved."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import napari
from napari.qt.threading import create_worker
from qtpy import QtWidgets
from qtpy.QtCore import Qt

from histowarp.pairs.redo import redo
from histowarp.reports.run_folder import store
from histowarp.runs.opened import OpenRun
from histowarp.runs.storage import RECORD
from histowarp.values.errors import HistowarpError
from histowarp.viewer.layers import RUN_KEY, LayerData
from histowarp.viewer.marking import MarkingView
from histowarp.viewer.tries import Try, beside, summary

_ADVICE = {
    "guides": "Click the same places in both images, in one order: three or more, far apart.",
    "regions": "Click around what is to be ignored, in either image. A double click closes it. "
    "To remove a region, select it and press Delete.",
}


def add_layers(viewer: Any, layers: Sequence[LayerData]) -> list[Any]:
    return [getattr(viewer, f"add_{kind}")(data, **options) for data, options, kind in layers]


class Panel(QtWidgets.QWidget):  # type: ignore[misc]
    """It finds the runs among the viewer's layers, so it also serves those that are dropped."""

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self._viewer: Any = napari_viewer
        self._marking: list[Any] = []
        self._hidden: list[Any] = []
        self._runs: dict[str, OpenRun] = {}
        self._tries: dict[str, list[Try]] = {}
        self.busy = False
        self.choice = QtWidgets.QComboBox()
        self.verdict, self.last_verdict, self.status = _label(), _label(), _label()
        actions = {
            "Place guides": partial(self.mark, "guides"),
            "Draw regions to ignore": partial(self.mark, "regions"),
            "Register again": self.register_again,
            "Undo this try": self.undo,
            "Save as…": self._ask_where,
        }
        self.buttons = {text: QtWidgets.QPushButton(text) for text in actions}
        verdicts = QtWidgets.QScrollArea()  # Reasons can be longer than the window is high.
        verdicts.setWidgetResizable(True)
        verdicts.setWidget(_column(QtWidgets.QWidget(), self.verdict, self.last_verdict))
        _column(self, self.choice, *self.buttons.values(), self.status, verdicts)
        self.setFixedWidth(250)
        for text, action in actions.items():
            self.buttons[text].clicked.connect(lambda _=False, action=action: action())
        self.choice.activated.connect(self._chosen)
        self._viewer.layers.events.inserted.connect(self._refresh)
        self._viewer.layers.events.removed.connect(self._refresh)
        self._refresh()

    @property
    def run(self) -> OpenRun:
        return self._runs[self.choice.currentText()]

    def mark(self, what: str) -> None:
        """Show the section as scanned beside the fixed image, and take clicks."""
        if not self._marking or any(layer not in self._viewer.layers for layer in self._marking):
            self._end_marking()
            self._marking = add_layers(
                self._viewer, MarkingView(self.run).layers(self.choice.currentText())
            )
            self._marking[-1].events.data.connect(self._number_guides)
            self._number_guides()
            self._viewer.reset_view()
        shown = [
            layer for layer in self._viewer.layers if RUN_KEY in layer.metadata and layer.visible
        ]
        self._hidden += shown
        for layer in shown:
            layer.visible = False
        layer = self._marking[-1 if what == "guides" else -2]
        self._viewer.layers.selection.active = layer
        layer.mode = "add" if what == "guides" else "add_polygon"
        self.status.setText(_ADVICE[what])

    def register_again(self) -> None:
        run, name = self.run, self.choice.currentText()
        try:
            marking = self._marking
            correction = (
                MarkingView(run).correction(marking[-1].data, marking[-2]) if marking else None
            )
        except HistowarpError as error:
            self._fail(error)
            return

        def work() -> list[Try]:
            earlier = self._tries_of(name) or [Try.of(run, name)]
            return [*earlier, Try.of(redo(run, correction=correction), name)]

        def show(tries: list[Try]) -> None:
            self._show(name, tries)
            self.status.setText("The new try is on the right. It is not saved yet.")

        self._in_background("Registering…", work, show)

    def undo(self) -> None:
        """Go back to the try before the one that is shown."""
        name = self.choice.currentText()
        self._show(name, self._tries[name][:-1])
        self.status.setText("The last try is undone.")

    def _tries_of(self, name: str) -> list[Try]:
        """Return a run's tries, or none once the user has opened another run of that name."""
        tries = self._tries.get(name, [])
        return tries if tries and tries[-1].run is self._runs.get(name) else []

    def _show(self, name: str, tries: list[Try]) -> None:
        """Show the last try in its place, and the one before it to its left."""
        self._end_marking()
        for layer in list(self._viewer.layers):
            if layer.metadata.get(RUN_KEY, ("",))[0] == name:
                self._viewer.layers.remove(layer)
        self._tries[name] = tries
        add_layers(self._viewer, beside(tries, name))
        self.choice.setCurrentText(name)
        self._refresh()
        self._viewer.reset_view()

    def save(self, folder: Path) -> None:
        """Store the run that is shown. Another is replaced only if the user agrees."""
        replace = (folder / RECORD).exists()
        if replace and not self._agrees(f"{folder.name} holds a run. Replace it?"):
            return
        work = partial(store, self.run, folder, overwrite=replace, report=True)
        self._in_background("Saving…", work, lambda _: self.status.setText(f"Saved in {folder}"))

    def _agrees(self, question: str) -> bool:
        buttons = QtWidgets.QMessageBox.StandardButton
        answer = QtWidgets.QMessageBox.question(
            self, "histowarp", question, defaultButton=buttons.No
        )
        return bool(answer == buttons.Yes)

    def _ask_where(self) -> None:
        name, _ = QtWidgets.QFileDialog.getSaveFileName(
            self,
            "Name the run's folder",
            f"{self.choice.currentText()}-corrected",
            options=QtWidgets.QFileDialog.Option.DontConfirmOverwrite,
        )
        if name:
            self.save(Path(name).parent if Path(name).name == RECORD else Path(name))

    def _in_background(
        self, text: str, work: Callable[[], Any], done: Callable[[Any], None]
    ) -> None:
        def finish() -> None:
            self.busy = False
            self._refresh()

        self.busy = True
        self.status.setText(text)
        self._refresh()
        handlers: Any = {"returned": done, "errored": self._fail, "finished": finish}
        create_worker(lambda: work(), _connect=handlers)

    def _fail(self, error: Exception) -> None:
        self.status.setText(f"Error: {error}")

    def _number_guides(self, _: object = None) -> None:
        layer = self._marking[-1]
        numbers = MarkingView(self.run).numbers(layer.data)
        layer.features = {"number": numbers}
        layer.text = {"string": "{number}", "color": "#ffe000", "anchor": "upper_left", "size": 14}

    def _end_marking(self) -> None:
        marking, self._marking = self._marking, []
        for layer in marking:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
        while self._hidden:
            self._hidden.pop().visible = True

    def _chosen(self, _: int) -> None:
        self._end_marking()
        self._refresh()

    def _refresh(self, _: object = None) -> None:
        layers = self._viewer.layers
        self._runs = dict(layer.metadata[RUN_KEY] for layer in layers if RUN_KEY in layer.metadata)
        current = self.choice.currentText()
        self.choice.clear()
        self.choice.addItems(list(self._runs))
        self.choice.setCurrentText(current)
        for widget in (self.choice, *self.buttons.values()):
            widget.setEnabled(bool(self._runs) and not self.busy)
        earlier = self._tries_of(self.choice.currentText())[:-1]
        self.buttons["Undo this try"].setEnabled(bool(earlier) and not self.busy)
        self.verdict.setText(summary(self.run) if self._runs else "Drop a run's folder here.")
        self.last_verdict.setText(f"The try before: {summary(earlier[-1].run)}" if earlier else "")


def _column(parent: Any, *widgets: Any) -> Any:
    """Stack widgets in a parent, with the last taking the room that is left."""
    layout = QtWidgets.QVBoxLayout(parent)
    for widget in widgets:
        layout.addWidget(widget, stretch=int(widget is widgets[-1]))
    return parent


def _label() -> Any:
    label = QtWidgets.QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setAlignment(Qt.AlignmentFlag.AlignTop)
    return label
