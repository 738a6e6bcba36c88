"""A component is a frozen class whose fields are its options, and its only schema."""

import inspect
import math
import numbers
import types
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

import attrs

from histowarp.values.errors import HistowarpError, InputError, PluginError, SpecError
from histowarp.values.length import Length, parse_length

_SCALARS = {bool: "true or false", int: "an integer", float: "a number", str: "text"}


class Component:
    """Base of every kind. Subclass a kind, and decorate the class with `component`."""

    kind: ClassVar[str]
    name: ClassVar[str]

    def __attrs_post_init__(self) -> None:
        faults = [
            f"{self.name}.{entry.name}: {fault}"
            for entry in options_of(type(self))
            if (fault := entry.fault(getattr(self, entry.name)))
        ]
        if faults:
            raise SpecError(*faults)


@contextmanager
def blaming(component: Component) -> Iterator[None]:
    """Name the component in an error that it did not raise on purpose."""
    try:
        yield
    except (HistowarpError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise PluginError(f"{component.kind} {component.name!r} failed with {cause}") from error


C = TypeVar("C", bound=Component)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def component(name: str) -> Callable[[type[C]], type[C]]:
    """Declare a component under the name that specs use for it."""

    def declare(cls: type[C]) -> type[C]:
        if not (issubclass(cls, Component) and hasattr(cls, "kind")):
            raise PluginError(f"component {name!r} must subclass a kind, such as DenseSolver")
        declared = attrs.frozen(kw_only=True, slots=False)(cls)
        if taken := {"name", "use", "kind"} & set(attrs.fields_dict(declared)):  # type: ignore[arg-type]
            raise PluginError(f"component {name!r} cannot have an option called {taken.pop()!r}")
        declared.name = name
        return declared

    return declare


def option(
    default: Any,
    help: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    tune: tuple[float, float] | None = None,
    plot: tuple[float, float] | None = None,
) -> Any:
    """Declare an option.

    `histowarp tune` searches the range `tune` by default, and only draws a curve over `plot`.
    An option that holds a component takes that component's name as its default.
    """
    details = {"help": help, "minimum": minimum, "maximum": maximum, "tune": tune, "plot": plot}
    return attrs.field(default=default, metadata={"histowarp": details})


@attrs.frozen
class Option:
    """One field of a component, as validation, help and tuning read it."""

    name: str
    type: Any
    optional: bool
    default: Any
    help: str = ""
    minimum: float | None = None
    maximum: float | None = None
    tune: tuple[float, float] | None = None
    plot: tuple[float, float] | None = None

    @property
    def holds_component(self) -> bool:
        return inspect.isclass(self.type) and issubclass(self.type, Component)

    @property
    def accepts(self) -> str:
        """The valid values, in words."""
        if self.holds_component:
            return f"any {self.type.kind}"
        if self.type is Length:
            return 'a length such as "2um"'
        if typing.get_origin(self.type) is Literal:
            return " or ".join(map(repr, typing.get_args(self.type)))
        low = "" if self.minimum is None else f" from {self.minimum:g}"
        high = "" if self.maximum is None else f" up to {self.maximum:g}"
        return _SCALARS[self.type] + low + high

    def fault(self, value: object) -> str | None:
        """Say what is wrong with a value. Nothing is coerced, but an integer is a number."""
        if (value is None and self.optional) or self._admits(value):
            return None
        return f"must be {self.accepts}, not {value!r}"

    def _admits(self, value: Any) -> bool:
        if self.holds_component:
            return isinstance(value, self.type | str | dict)  # A registry resolves the last two.
        if self.type is Length:
            try:
                return isinstance(value, str) and parse_length(value) > 0
            except InputError:
                return False
        if typing.get_origin(self.type) is Literal:
            return any(value == v and type(value) is type(v) for v in typing.get_args(self.type))
        if self.type in (bool, str):
            return isinstance(value, self.type)
        return (
            isinstance(value, numbers.Integral if self.type is int else numbers.Real)
            and not isinstance(value, bool)
            and math.isfinite(value)
            and (self.minimum is None or float(value) >= self.minimum)
            and (self.maximum is None or float(value) <= self.maximum)
        )


def options_of(cls: type) -> tuple[Option, ...]:
    return _options_of(cls)


@cache
def _options_of(cls: type[Component]) -> tuple[Option, ...]:
    hints = typing.get_type_hints(cls)
    return tuple(_read(cls, field, hints[field.name]) for field in attrs.fields(cls))  # type: ignore[arg-type]


def _read(cls: type[Component], field: "attrs.Attribute[Any]", hint: Any) -> Option:
    union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    members = typing.get_args(hint) if union else (hint,)
    main, *others = (member for member in members if member is not types.NoneType)
    details = field.metadata.get("histowarp", {})
    entry = Option(field.name, main, types.NoneType in members, field.default, **details)
    known = main in _SCALARS or main is Length or typing.get_origin(main) is Literal
    if others or not (known or entry.holds_component):
        raise PluginError(
            f"option {field.name!r} of {cls.name!r} has the type {hint}; an option is a bool, int, "
            "float, str, Length, Literal or kind of component, or one of these or None"
        )
    return entry
