"""The hooks that a plugin implements. They only announce things."""

from collections.abc import Iterable
from pathlib import Path

import pluggy

from histowarp.interfaces.component import Component

API_VERSION = 1

hookspec = pluggy.HookspecMarker("histowarp")
hookimpl = pluggy.HookimplMarker("histowarp")


@hookspec
def histowarp_api_version() -> int:
    """Return the version of the plugin API that the plugin was written for. Optional."""
    raise NotImplementedError


@hookspec
def histowarp_components() -> Iterable[type[Component]]:
    """Return classes declared with `component`."""
    raise NotImplementedError


@hookspec
def histowarp_presets() -> Iterable[Path]:
    """Return TOML specs. Each file's stem is the preset's name."""
    raise NotImplementedError
