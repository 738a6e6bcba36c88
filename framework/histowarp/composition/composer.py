"""Builds components from their tables, gathering every fault, and turns them back into tables."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs

from histowarp.composition.registry import Registry, unknown, with_origin, wrong_kind
from histowarp.composition.spec import Spec, merged
from histowarp.interfaces.component import Component, Option, options_of
from histowarp.values.errors import InputError, SpecError

C = TypeVar("C", bound=Component)

_MAX_DEPTH = 16


@attrs.define
class Composer:
    registry: Registry
    faults: list[str] = attrs.Factory(list)

    def build(self, kind: type[C], given: Any, path: str) -> C | None:
        """Take a name, a table or an object. On a fault, note it and return None."""
        table = dict(given) if isinstance(given, Mapping) else {"use": given}
        use = table.pop("use", None)
        cls = self._class(kind, use, path)
        if cls is None:
            return None
        before, values = len(self.faults), {}
        for option in options_of(cls):
            name = option.name
            present = getattr(use, name) if isinstance(use, Component) else option.default
            if option.holds_component and present is option.default:
                present = with_origin(present, self.registry.entry_of(cls).distribution)
            value = merged({name: present}, {name: table[name]})[name] if name in table else present
            values[name] = self._value(option, value, f"{path}.{name}")
        for key in sorted(map(str, table.keys() - values.keys())):
            self.faults.append(_unknown_option(cls, key, values, path))
        return cls(**values) if len(self.faults) == before else None

    def finish(self) -> None:
        if self.faults:
            raise SpecError(*self.faults)

    def _class(self, kind: type[C], use: Any, path: str) -> type[C] | None:
        if path.count(".") > _MAX_DEPTH:
            self.faults.append(f"{path}: components nest deeper than the limit of {_MAX_DEPTH}")
        elif isinstance(use, kind):
            return type(use)
        elif isinstance(use, str):
            try:
                return self.registry.find(kind, use)
            except InputError as error:
                self.faults.append(f"{path}: {error}")
        elif isinstance(use, Component):
            names = (cls.name for cls in self.registry.all_of(kind))
            self.faults.append(f"{path}: {wrong_kind(use.name, use.kind, kind.kind, names)}")
        else:
            choices = ", ".join(sorted(cls.name for cls in self.registry.all_of(kind)))
            self.faults.append(f"{path}: `use` must name a {kind.kind} ({choices}), not {use!r}")
        return None

    def _value(self, option: Option, value: Any, path: str) -> Any:
        if option.type is Path:
            value = _from_its_folder(value)
        if value is attrs.NOTHING:
            self.faults.append(f"{path}: is required; give {option.accepts}")
        elif option.holds_component and not (value is None and option.optional):
            return self.build(option.type, value, path)
        elif fault := option.fault(value):
            self.faults.append(f"{path}: {fault}")
        return value


def _from_its_folder(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_from_its_folder, value))
    if isinstance(value, str) and value:
        return getattr(value, "folder", Path()) / os.path.expanduser(value)  # noqa: PTH111 - never raises
    return value


def _unknown_option(cls: type[Component], key: str, values: Mapping[str, Any], path: str) -> str:
    """Word the fault, and point to any nested component that has such an option."""
    inner = (
        pair
        for name, value in values.items()
        if isinstance(value, Component)
        for pair in walk(value, f"{path}.{name}")
    )
    deeper = "".join(f"; or write {at}.{key}" for at, part in inner if key in vars(part))
    return f"{path}.{key}: {unknown(f'option of {cls.name}', key, values)}{deeper}"


def create(kind: type[C], use: Any, registry: Registry | None = None, **options: Any) -> C:
    """Return one component, such as `create(DenseSolver, "siftflow", alpha=2)`.

    `use` is a name, a table as in a spec, or a component whose options are to be changed. None
    is the built-in default, for the kinds that have one.
    """
    composer = Composer(registry or Registry.installed())
    if use is None:
        use = composer.registry.defaults("components").get(kind.kind)
    table = merged(use, options)
    built = composer.build(kind, table, str(getattr(table.get("use"), "name", table.get("use"))))
    composer.finish()
    assert built is not None
    return built


def table_of(component: Component, registry: Registry) -> Spec:
    """Return a component's spec with every default filled in, but for None, which TOML lacks."""
    table: Spec = {"use": registry.spec_name(type(component))}
    for option in options_of(type(component)):
        if (value := getattr(component, option.name)) is not None:
            table[option.name] = (
                table_of(value, registry) if option.holds_component else plain(value)
            )
    return table


def plain(value: Any) -> Any:
    """Return an option's value as TOML and JSON can hold it."""
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return str(value) if isinstance(value, Path) else value


def files_of(component: Component) -> list[Path]:
    """Return the files and folders that a component's own options name."""
    values = (getattr(component, option.name) for option in options_of(type(component)))
    each = (one for value in values for one in (value if isinstance(value, tuple) else [value]))
    return [one for one in each if isinstance(one, Path)]


def walk(component: Component, path: str) -> list[tuple[str, Component]]:
    """List a component and all those nested in it, each with its path."""
    found = [(path, component)]
    for option in options_of(type(component)):
        if isinstance(value := getattr(component, option.name), Component):
            found += walk(value, f"{path}.{option.name}")
    return found
