"""The hooks that a plugin implements. They only announce things."""

from collections.abc import Iterable
from pathlib import Path

import pluggy

from histowarp.interfaces.component import Component

API_VERSION = 2
"""The version of the plugin API. A plugin that states another one is not loaded."""

hookspec = pluggy.HookspecMarker("histowarp")
hookimpl = pluggy.HookimplMarker("histowarp")
"""Marks a function as one of the hooks through which a package announces things."""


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


@hookspec
def histowarp_defaults() -> Path:
    """Return the TOML file that names the built-ins which the core falls back on.

    It is read only from histowarp's own plugin, so that installing another changes no result.
    """
    raise NotImplementedError
