"""Gives components the files that a manifest's row names for them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs

from histowarp.composition.composer import walk
from histowarp.composition.pipeline import Pipeline
from histowarp.files.tables.table import column_name
from histowarp.interfaces.component import Component, options_of
from histowarp.values.errors import InputError

C = TypeVar("C", bound=Component)


def columns_of(classes: Iterable[type[Component]]) -> set[str]:
    """Return the columns that these components' own options ask for."""
    return {column_name(o.column) for cls in classes for o in options_of(cls) if o.column}


def columns_for(components: Iterable[Component]) -> set[str]:
    """Return the columns that these components ask for, at any depth."""
    return columns_of(type(part) for root in components for _, part in walk(root, ""))


def filled(component: C, files: Mapping[str, Path]) -> C:
    """Return the component with the row's files in the options that ask for them."""
    changes: dict[str, Any] = {}
    for option in options_of(type(component)):
        if isinstance(inner := getattr(component, option.name), Component):
            changes[option.name] = filled(inner, files)
        elif option.column and (file := files.get(column_name(option.column))):
            if not file.exists():
                raise InputError(f"`{option.column}`: {file} does not exist")
            changes[option.name] = file
    return attrs.evolve(component, **changes) if changes and files else component  # type: ignore[misc]


def filled_pipeline(pipeline: Pipeline, files: Mapping[str, Path]) -> Pipeline:
    roots = {
        name: filled(value, files)
        for name, value in attrs.asdict(pipeline, recurse=False).items()
        if isinstance(value, Component)
    }
    changes: dict[str, Any] = roots | {
        "stages": {name: filled(stage, files) for name, stage in pipeline.stages.items()},
        "metrics": tuple(filled(metric, files) for metric in pipeline.metrics),
    }
    return attrs.evolve(pipeline, **changes)
