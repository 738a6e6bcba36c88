"""What is installed, in words: for `histowarp plugins` and the component reference."""

import inspect
import json
from itertools import takewhile
from pathlib import Path

import attrs

from histowarp.composition.composer import plain
from histowarp.composition.registry import Entry, Registry, unknown
from histowarp.interfaces.component import Option, options_of
from histowarp.values.errors import InputError


def by_kind(registry: Registry) -> dict[str, list[Entry]]:
    kinds: dict[str, list[Entry]] = {}
    for entry in sorted(registry.entries, key=lambda e: (e.kind == "preset", e.kind, e.name)):
        kinds.setdefault(entry.kind, []).append(entry)
    return kinds


def named(registry: Registry, name: str) -> list[Entry]:
    """Return every entry of this name, whatever its kind."""
    found = [entry for entry in registry.entries if name in (entry.name, entry.qualified_name)]
    if not found:
        raise InputError(unknown("component or preset", name, (e.name for e in registry.entries)))
    return found


def description(entry: Entry) -> str:
    """Return a component's docstring, or a preset's opening comment."""
    if not isinstance(entry.item, Path):
        return inspect.cleandoc(entry.item.__doc__ or "")
    lines = takewhile(lambda line: line.startswith("#"), entry.item.read_text("utf-8").splitlines())
    return "\n".join(line.lstrip("# ") for line in lines)


def option_table(entry: Entry) -> list[dict[str, object]]:
    def row(option: Option) -> dict[str, object]:
        tuned = " Tuned from {:g} to {:g}.".format(*option.tune) if option.tune else ""
        column = f" In a manifest, the column `{option.column}`." if option.column else ""
        return {
            "option": option.name,
            "default": _default_of(option),
            "takes": option.accepts,
            "meaning": option.help + tuned + column,
        }

    return [] if isinstance(entry.item, Path) else list(map(row, options_of(entry.item)))


def _default_of(option: Option) -> str:
    default = getattr(option.default, "name", option.default)  # A component's or a file's.
    if default is attrs.NOTHING:
        return "required"
    return "none" if default is None else json.dumps(plain(default))
