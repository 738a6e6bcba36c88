"""A component is a frozen class whose fields are its options, and its only schema."""

import inspect
import math
import numbers
import os
import traceback
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

import attrs
import numpy as np

from histowarp.values.arrays import Array
from histowarp.values.errors import HistowarpError, InputError, PluginError, SpecError
from histowarp.values.length import Length, parse_length

_SCALARS = {bool: "true or false", int: "an integer", float: "a number", str: "text"}
_LISTS = list, tuple, Sequence


class Component:
    """Base of every kind. Subclass a kind, and decorate the class with `component`.

    Its fields are its options. It is frozen, is called from several threads, and is sent to
    worker processes, so it keeps no state: see `load_once` for a model.
    """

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
        for entry in options_of(type(self)):
            object.__setattr__(self, entry.name, entry.normalised(getattr(self, entry.name)))


@contextmanager
def blaming(component: Component, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Name the component in an error that it did not raise on purpose.

    If the error arose in another component that this one called, that one is named.
    """
    try:
        yield
    except (HistowarpError, MemoryError):
        raise
    except passing:
        raise
    except (Exception, SystemExit) as error:
        selves = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
        culprit = [component, *(own for own in selves if isinstance(own, Component))][-1]
        cause = f"{type(error).__name__}: {error}"
        name = getattr(culprit, "name", type(culprit).__name__)
        raise PluginError(f"{culprit.kind} {name!r} failed with {cause}") from error


def check_array(maker: Component, what: str, array: Array, shape: tuple[int, ...]) -> None:
    """Name the component whose result has the wrong shape, or is not finite."""
    blamed = f"{maker.kind} {maker.name!r} returned {what}"
    if not isinstance(array, np.ndarray) or array.shape != shape:
        found = array.shape if isinstance(array, np.ndarray) else type(array).__name__
        raise PluginError(f"{blamed} of shape {found}, not {shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise PluginError(f"{blamed} with NaN or infinity")


T = TypeVar("T")
C = TypeVar("C", bound=Component)


@contextmanager
def blamed_sink(
    writer: Component, create: Callable[[], AbstractContextManager[Callable[[T], None]]]
) -> Iterator[Callable[[T], None]]:
    """Open a writer, and name it in its own errors but not in those of the caller's block."""
    blamed = partial(blaming, writer, passing=(OSError,))

    def add(item: T) -> None:
        with blamed():
            sink(item)

    with ExitStack() as opened:
        with blamed():
            sink = opened.enter_context(create())
        yield add
        with blamed():
            opened.close()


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
    column: str | None = None,
) -> Any:
    """Declare an option.

    Its field's type is a `bool`, `int`, `float`, `str`, `Literal`, `Length` or `Path`; a list of
    one of these, which the component holds as a tuple; a kind of component; or any of them or
    None. `minimum` and `maximum` bound a number, or each number of a list.
    `histowarp tune` searches the range `tune` by default, and only draws a curve over `plot`.
    An option that holds a component takes that component's name as its default.
    A `Path` with a `column` gets, for each row of a manifest, the file that this column names.
    """
    details = {"help": help, "minimum": minimum, "maximum": maximum, "tune": tune, "plot": plot}
    return attrs.field(default=default, metadata={"histowarp": details | {"column": column}})


@attrs.frozen
class Option:
    """One field of a component, as validation, help and tuning read it.

    If it is `listed`, it holds one or more values of its `type`.
    """

    name: str
    type: Any
    optional: bool
    default: Any
    listed: bool = False
    help: str = ""
    minimum: float | None = None
    maximum: float | None = None
    tune: tuple[float, float] | None = None
    plot: tuple[float, float] | None = None
    column: str | None = None

    @property
    def holds_component(self) -> bool:
        return inspect.isclass(self.type) and issubclass(self.type, Component)

    @property
    def accepts(self) -> str:
        """The valid values, in words."""
        return f"a list, each {self._accepts_one}" if self.listed else self._accepts_one

    @property
    def _accepts_one(self) -> str:
        if self.type is Path:
            return "the path of a file or folder that exists"
        if self.holds_component:
            return f"any {self.type.kind}"
        if self.type is Length:
            return 'a length such as "2um"'
        if typing.get_origin(self.type) is Literal:
            return " or ".join(map(repr, typing.get_args(self.type)))
        low = "" if self.minimum is None else f" from {self.minimum:g}"
        high = "" if self.maximum is None else f" up to {self.maximum:g}"
        return _SCALARS[self.type] + low + high

    def fault(self, value: Any) -> str | None:
        """Say what is wrong with a value. Nothing is coerced, but an integer is a number."""
        if value is None and self.optional:
            return None
        several = isinstance(value, list | tuple) and len(value) > 0
        if several == self.listed and all(map(self._admits, value if several else [value])):
            return None
        shown = str(value) if isinstance(value, Path) else value
        return f"must be {self.accepts}, not {shown!r}"

    def normalised(self, value: Any) -> Any:
        """Return a valid value as a component holds it: hashable, and the same in any folder."""
        if value is None or self.holds_component:
            return value
        return (
            tuple(map(self._normalised_one, value)) if self.listed else self._normalised_one(value)
        )

    def _normalised_one(self, value: Any) -> Any:
        if self.type is Path:
            return Path(value).absolute()
        if self.type in (int, float):
            return self.type(value)
        return str(value) if isinstance(value, str) else value

    def _admits(self, value: Any) -> bool:
        if self.holds_component:
            return isinstance(value, self.type | str | dict)  # A registry resolves the last two.
        if self.type is Path:
            return isinstance(value, str | Path) and value != "" and os.path.exists(value)  # noqa: PTH110 - never raises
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
    if listed := typing.get_origin(main) in _LISTS and len(typing.get_args(main)) > 0:
        main, *rest = typing.get_args(main)
        others += [member for member in rest if member is not ...]
    entry = Option(field.name, main, types.NoneType in members, field.default, listed, **details)
    known = main in (*_SCALARS, Length, Path) or typing.get_origin(main) is Literal
    if others or not (known or (entry.holds_component and not listed)):
        raise PluginError(
            f"option {field.name!r} of {cls.name!r} has the type {hint}; an option is a bool, int, "
            "float, str, Literal, Length or Path, a list of one of these, a kind of component, or "
            "any of them or None"
        )
    if entry.column and (main is not Path or listed):
        raise PluginError(f"option {field.name!r} of {cls.name!r} has a column, so it is a Path")
    return entry
