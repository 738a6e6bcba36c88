"""Opens napari's window."""

from collections.abc import Sequence
from typing import Any

from histowarp.runs.opened import RunLike
from histowarp.values.errors import missing_extra
from histowarp.viewer.opening import layers_of


def view(runs: RunLike | Sequence[RunLike], *, viewer: Any = None) -> Any:
    """Show runs that share a fixed image in a new napari viewer, or in this one, and return it.

    It also takes a file that `merge` or `warp` wrote, or a located stack's folder.
    A script then calls `napari.run()`.
    """
    try:
        import napari

        from histowarp.viewer.panel import Panel, add_layers
    except ImportError as error:
        raise missing_extra("view", "napari") from error
    layers = layers_of(runs)
    viewer = viewer or napari.Viewer(title="histowarp")
    add_layers(viewer, layers)
    viewer.canvas.overlays.scale_bar.visible = True
    viewer.window.add_dock_widget(Panel(viewer), name="histowarp")
    viewer.reset_view()
    return viewer
