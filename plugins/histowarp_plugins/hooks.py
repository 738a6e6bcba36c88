"""Announces the built-ins, through the same entry point as any other plugin.

Every component in a public module of this package is found, so adding one touches nothing else.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path

import histowarp_plugins
from histowarp.plugin import Component, hookimpl


@hookimpl
def histowarp_components() -> Iterator[type[Component]]:
    for found in pkgutil.walk_packages(histowarp_plugins.__path__, "histowarp_plugins."):
        if "._" not in found.name:
            module = importlib.import_module(found.name)
            for _, cls in inspect.getmembers(module, inspect.isclass):
                if issubclass(cls, Component) and cls.__module__ == found.name:
                    yield cls


@hookimpl
def histowarp_presets() -> list[Path]:
    return sorted((Path(__file__).parent / "presets").glob("*.toml"))


@hookimpl
def histowarp_defaults() -> Path:
    return Path(__file__).parent / "defaults.toml"
