"""The components and presets that can be used by name, and where each came from."""

import difflib
import inspect
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import attrs
import pluggy

from histowarp.interfaces import hooks
from histowarp.interfaces.component import Component, options_of
from histowarp.values.errors import InputError, PluginError

C = TypeVar("C", bound=Component)


@attrs.frozen
class Entry:
    """A component's class or a preset's file, with its distribution."""

    name: str
    kind: str
    item: type[Component] | Path
    distribution: str
    version: str

    @property
    def qualified_name(self) -> str:
        return f"{self.distribution}:{self.name}"

    def is_a(self, kind: type[Component] | type[Path]) -> bool:
        return issubclass(type(self.item) if isinstance(self.item, Path) else self.item, kind)


class SpecText(str):
    """A string of a spec, with where it was written.

    As a name that several packages use, it means that of its own `distribution`. As a path, it
    starts from its `folder`.
    """

    distribution: str
    folder: Path


def with_origin(value: Any, distribution: str, folder: Path = Path()) -> Any:
    """Make each string a `SpecText`, whose meaning no other package or working folder changes."""
    if isinstance(value, dict):
        return {key: with_origin(inner, distribution, folder) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_origin(inner, distribution, folder) for inner in value]
    if isinstance(value, str):
        value = SpecText(value)
        value.distribution, value.folder = distribution, folder
    return value


@attrs.frozen
class BrokenPlugin:
    distribution: str
    version: str
    cause: str


@attrs.define
class Registry:
    """Start from `Registry.installed()`, then `add` components of your own."""

    entries: list[Entry] = attrs.Factory(list)
    broken: list[BrokenPlugin] = attrs.Factory(list)
    _defaults: dict[str, Any] = attrs.Factory(dict)

    @classmethod
    def installed(cls) -> "Registry":
        """Return a new registry of all that the entry-point group `histowarp` announces."""
        found = _discover()
        return cls(list(found.entries), list(found.broken), found._defaults)

    def add(self, component: type[Component]) -> None:
        """Make a class usable by name. Adding a name again, as a notebook does, replaces it."""
        entry = _entry(component, "local", "")
        key = entry.qualified_name, entry.kind
        self.entries = [e for e in self.entries if (e.qualified_name, e.kind) != key] + [entry]

    def add_plugin(self, plugin: object, distribution: str, version: str) -> None:
        """Take all that a module's hooks announce. If anything fails, take nothing."""
        # A manager of its own, so that one plugin's fault cannot touch another.
        manager = pluggy.PluginManager("histowarp")
        manager.add_hookspecs(hooks)
        manager.register(plugin, distribution)
        manager.check_pending()
        for wanted in manager.hook.histowarp_api_version():
            if wanted != hooks.API_VERSION:
                raise PluginError(f"it needs plugin API {wanted}, and this has {hooks.API_VERSION}")
        announced = manager.hook.histowarp_components() + manager.hook.histowarp_presets()
        if not announced:
            raise PluginError("it announces nothing: mark its hooks with @hookimpl")
        self.entries += [_entry(item, distribution, version) for some in announced for item in some]
        for file in manager.hook.histowarp_defaults() if distribution == "histowarp" else ():
            self._defaults = with_origin(tomllib.loads(file.read_text("utf-8")), distribution)

    def defaults(self, table: str) -> dict[str, Any]:
        if table not in self._defaults:
            raise InputError(f"histowarp's built-in plugin is missing{self._failures}")
        return dict(self._defaults[table])

    @property
    def _failures(self) -> str:
        return "".join(f"; {p.distribution} did not load: {p.cause}" for p in self.broken)

    def entry(self, kind: type[Component] | type[Path], name: str) -> Entry:
        """Find `name` or `distribution:name` among one kind. `Path` stands for presets."""
        label = getattr(kind, "kind", "preset")
        named = (entry for entry in self.entries if name.endswith(entry.name))
        found = [e for e in named if name in (e.name, e.qualified_name) and e.is_a(kind)]
        if isinstance(name, SpecText):
            found = [entry for entry in found if entry.distribution == name.distribution] or found
        if len(found) > 1:
            sources = " and ".join(entry.distribution for entry in found)
            ways = " or ".join(repr(entry.qualified_name) for entry in found)
            raise InputError(f"{label} {name!r} comes from both {sources}: write {ways}")
        if not found:
            candidates = [entry for entry in self.entries if entry.is_a(kind)]
            self._refuse_other_kind(label, name, candidates)
            raise InputError(unknown(label, name, (e.name for e in candidates)) + self._failures)
        return found[0]

    def _refuse_other_kind(self, label: str, name: str, candidates: list[Entry]) -> None:
        for entry in self.entries:
            if name in (entry.name, entry.qualified_name):
                raise InputError(wrong_kind(name, entry.kind, label, (e.name for e in candidates)))

    def find(self, kind: type[C], name: str) -> type[C]:
        """Return the class of this kind and name."""
        found: Any = self.entry(kind, name).item
        return found  # type: ignore[no-any-return]

    def all_of(self, kind: type[C]) -> list[type[C]]:
        """Return every class of a kind."""
        return [e.item for e in self.entries if e.is_a(kind)]  # type: ignore[misc]

    def entry_of(self, component: type[Component]) -> Entry:
        known = (entry for entry in self.entries if entry.item is component)
        return next(known, None) or _entry(component, "local", "")

    def spec_name(self, component: type[Component]) -> str:
        """Return the name, with its distribution if another one uses the name too."""
        own = self.entry_of(component)
        namesakes = (e for e in self.entries if e.name == own.name and e.kind != "preset")
        shared = any(other.distribution != own.distribution for other in namesakes)
        return own.qualified_name if shared else own.name


def unknown(what: str, name: str, choices: Iterable[str]) -> str:
    """Word an unknown name, with the nearest guess and all the choices."""
    known = sorted(set(choices))
    guess = "".join(f" (did you mean {g!r}?)" for g in difflib.get_close_matches(name, known, 1))
    return f"unknown {what} {name!r}{guess}; choose from: {', '.join(known) or 'there are none'}"


def wrong_kind(name: str, kind: str, wanted: str, choices: Iterable[str]) -> str:
    def one(word: str) -> str:
        return f"{'an' if word[0] in 'aeiou' else 'a'} {word}"

    known = ", ".join(sorted(set(choices))) or "there are none"
    return f"{name!r} is {one(kind)}, and {one(wanted)} is needed here; choose from: {known}"


def _entry(item: Any, distribution: str, version: str) -> Entry:
    if isinstance(item, Path):
        if not item.is_file():
            raise PluginError(f"its preset {item.name} does not exist")
        return Entry(item.stem, "preset", item, distribution, version)
    if not (inspect.isclass(item) and issubclass(item, Component) and "name" in vars(item)):
        raise PluginError(f"{item!r} is not a class declared with @component")
    if missing := getattr(item, "__abstractmethods__", None):
        raise PluginError(f"{item.name!r} does not implement {', '.join(sorted(missing))}")
    options_of(item)
    return Entry(item.name, item.kind, item, distribution, version)


@cache
def _discover() -> Registry:
    registry = Registry()
    for point in metadata.entry_points(group="histowarp"):
        origin = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
        try:
            registry.add_plugin(point.load(), *origin)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - a plugin may fail in any way
            registry.broken.append(BrokenPlugin(*origin, f"{type(error).__name__}: {error}"))
    return registry
