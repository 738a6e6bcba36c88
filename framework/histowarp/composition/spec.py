"""Specs as plain data: read from a preset or file, extended, and changed by overrides.

Nothing here builds a component, and nothing in a spec is ever executed or imported.
"""

import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from histowarp.composition.registry import Registry, unknown, with_origin
from histowarp.values.errors import InputError, SpecError
from histowarp.values.paths import refuse_address

Spec: TypeAlias = dict[str, Any]
SpecSource: TypeAlias = str | PathLike[str] | Mapping[str, Any]

_MAX_BYTES = 1_000_000
_MAX_EXTENDS = 16


def read_spec(
    source: SpecSource, registry: Registry, folder: Path = Path(), depth: int = 0
) -> Spec:
    """Return the spec of a preset, a TOML file or a dict, with `extends` worked in."""
    if isinstance(source, Mapping):
        spec = dict(source)
    elif isinstance(source, str) and not Path(source).suffix and len(Path(source).parts) < 2:
        preset = registry.entry(Path, source)
        path = Path(str(preset.item))
        spec = with_origin(_parse(path), preset.distribution, path.parent)
        folder = path.parent
    else:
        path = folder / source
        spec, folder = with_origin(_parse(path), "", path.parent), path.parent
    if not isinstance(stages := spec.get("stages", []), list | tuple):
        raise SpecError("stages: must be a list; in TOML, begin each stage with [[stages]]")
    spec["stages"] = [_as_table(stage) for stage in stages]
    if (base := spec.pop("extends", None)) is None:
        return spec
    if not isinstance(base, str) or depth == _MAX_EXTENDS:
        raise SpecError("extends: must name one preset or file, and must not lead in a circle")
    closing = registry.defaults("order")["closing"]
    return _extend(read_spec(base, registry, folder, depth + 1), spec, closing)


def stage_name(stage: Mapping[str, Any]) -> str:
    use = stage.get("use", "")
    return str(stage.get("name", str(getattr(use, "name", use)).rpartition(":")[2]))


def parse_overrides(settings: Iterable[str]) -> dict[str, Any]:
    """Read `PATH=VALUE` texts."""
    overrides = {}
    for setting in settings:
        path, equals, text = setting.partition("=")
        if not equals:
            raise SpecError(f"--set {setting}: write PATH=VALUE, as in pose.mirror=false")
        overrides[path.strip()] = parse_value(text)
    return overrides


def parse_value(text: str) -> Any:
    """Read TOML, or else a bare word."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def _parse(path: Path) -> Spec:
    refuse_address(path)
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is past the limit of {_MAX_BYTES:,} bytes for a spec")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the pipeline {path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error


def _as_table(stage: Any) -> Spec:
    return dict(stage) if isinstance(stage, Mapping) else {"use": stage}


def _extend(base: Spec, changes: Spec, closing: list[str]) -> Spec:
    """A new stage without a stated place goes last, but before the `closing` components."""
    stages, faults = list(base["stages"]), []
    for change in changes["stages"]:
        names = [stage_name(stage) for stage in stages]
        side = next((key for key in ("before", "after") if key in change), None)
        anchor = change.pop(side) if side else stage_name(change)
        if anchor not in names:
            if side or "use" not in change:
                faults.append(f"stages: {unknown('stage', str(anchor), names)}")
            else:
                stages.insert(_last_place(stages, change, closing), change)
        elif side:
            stages.insert(names.index(anchor) + (side == "after"), change)
        elif change.get("drop") is True:
            del stages[names.index(anchor)]
        else:
            kept = {} if "use" in change else stages[names.index(anchor)]
            stages[names.index(anchor)] = merged(kept, change)
    if faults:
        raise SpecError(*faults)
    return {**base, **changes, "stages": stages}


def _last_place(stages: list[Spec], new: Spec, closing: list[str]) -> int:
    def closes(stage: Spec) -> bool:
        return stage_name({"use": stage.get("use", "")}) in closing

    place = len(stages)
    while place > 0 and closes(stages[place - 1]) and not closes(new):
        place -= 1
    return place


def merged(table: Any, changes: Mapping[str, Any]) -> Spec:
    """Change a component's options. A nested table without `use` changes the nested one's."""
    result = {} if table is None else _as_table(table)
    for key, value in changes.items():
        partial = isinstance(value, Mapping) and "use" not in value
        result[key] = merged(result.get(key), value) if partial else value
    return result
