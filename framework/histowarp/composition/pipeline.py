"""A checked pipeline: named stages, metrics and a judge."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import tomli_w

from histowarp.composition.composer import Composer, table_of, walk
from histowarp.composition.registry import Registry, unknown
from histowarp.composition.spec import Spec, SpecSource, merged, read_spec, stage_name
from histowarp.interfaces.assessment import Judge, Metric
from histowarp.interfaces.component import Component
from histowarp.interfaces.matching import Matcher
from histowarp.interfaces.stages import Stage

_KEYS = ("stages", "metrics", "matcher", "judge", "extends")


@attrs.frozen
class Pipeline:
    """Checked `stages` by name, `metrics`, a `matcher` and a `judge`. Build one with `compose`.

    `name` is that of its preset or file, for reports.
    """

    stages: Mapping[str, Stage]
    metrics: tuple[Metric, ...]
    matcher: Matcher
    judge: Judge | None
    registry: Registry = attrs.field(eq=False, repr=False)
    name: str = attrs.field(default="", eq=False)

    @property
    def spec(self) -> Spec:
        """The spec with every default filled in."""
        return {
            "metrics": [table_of(metric, self.registry) for metric in self.metrics],
            "matcher": table_of(self.matcher, self.registry),
            "judge": table_of(self.judge, self.registry) if self.judge else False,
            "stages": [{"name": n, **table_of(s, self.registry)} for n, s in self.stages.items()],
        }

    @property
    def components(self) -> dict[str, Component]:
        """Every component at any depth, by its path."""
        roots: dict[str, Component | None] = dict(self.stages)
        roots |= {"matcher": self.matcher, "judge": self.judge}
        roots |= {f"metrics.{metric.name}": metric for metric in self.metrics}
        return dict(pair for path, root in roots.items() if root for pair in walk(root, path))

    def to_toml(self) -> str:
        """Return `spec` as the text of a file that `--pipeline` takes."""
        return tomli_w.dumps(self.spec)


PipelineSource: TypeAlias = SpecSource | Sequence[Any] | Pipeline


def compose(
    source: PipelineSource = "default",
    overrides: Mapping[str, Any] | None = None,
    registry: Registry | None = None,
) -> Pipeline:
    """Check and build a pipeline, reporting all its faults together.

    `source` is a preset's name, a TOML file, a dict, a list of stages or a `Pipeline`. Wherever a
    spec names a component, the object may stand instead. `overrides` maps paths to values.
    """
    title = _title(source, overrides)
    if isinstance(source, Pipeline):
        registry = registry or source.registry
        stages = [{"name": name, "use": stage} for name, stage in source.stages.items()]
        source = {
            "stages": stages,
            "metrics": source.metrics,
            "matcher": source.matcher,
            "judge": source.judge or False,
        }
    elif isinstance(source, Sequence) and not isinstance(source, str):
        source = {"stages": source}
    composer = Composer(registry or Registry.installed())
    spec = composer.registry.defaults("spec") | read_spec(source, composer.registry)
    composer.faults += [unknown("key", str(key), _KEYS) for key in spec if key not in _KEYS]
    tables = _tables_by_name(spec["stages"], composer.faults)
    for path, value in (overrides or {}).items():
        _override(spec, tables, path, value, composer.faults)
    built = {name: composer.build(Stage, table, name) for name, table in tables.items()}
    if not isinstance(spec["metrics"], list | tuple):
        composer.faults.append('metrics: must be a list, such as ["tre"]')
        spec["metrics"] = []
    metrics = [composer.build(Metric, metric, "metrics") for metric in spec["metrics"]]
    judge = None if spec["judge"] is False else composer.build(Judge, spec["judge"], "judge")
    matcher = composer.build(Matcher, spec["matcher"], "matcher")
    composer.finish()
    assert matcher is not None
    named = {name: stage for name, stage in built.items() if stage}
    return Pipeline(named, tuple(filter(None, metrics)), matcher, judge, composer.registry, title)


def _title(source: PipelineSource, overrides: Mapping[str, Any] | None) -> str:
    name = Path(source).name if isinstance(source, str | PathLike) else getattr(source, "name", "")
    return f"{name.removesuffix(', changed')}, changed" if name and overrides else name


def _tables_by_name(stages: list[Spec], faults: list[str]) -> dict[str, Spec]:
    tables: dict[str, Spec] = {}
    if not stages:
        faults.append("stages: the pipeline has none; begin each with [[stages]]")
    for number, stage in enumerate(stages, 1):
        name = stage_name(stage) or f"stage-{number}"
        if name in tables:
            faults.append(f"{name}: two stages have this name; give one its own `name`")
        elif name in (*_KEYS, "start") or not re.fullmatch(r"[^.=]+", name):
            faults.append(f"{name}: a stage's name cannot be this word, or hold . or =")
        tables[name] = {key: value for key, value in stage.items() if key != "name"}
    return tables


def _override(
    spec: Spec, tables: dict[str, Spec], path: str, value: Any, faults: list[str]
) -> None:
    head, *keys = path.split(".")
    holder = spec if head in _KEYS and head != "stages" else tables
    if head not in holder:
        faults.append(f"{path}: {unknown('stage', head, tables)}")
        return
    if keys and keys[-1] == "use":
        keys.pop()
    if head == "metrics" and keys and isinstance(spec[head], list | tuple):
        metrics = {stage_name(table): table for table in (merged(m, {}) for m in spec[head])}
        if keys[0] not in metrics:
            faults.append(f"{path}: {unknown('metric of this pipeline', keys[0], metrics)}")
            return
        spec[head] = list(merged(metrics, _nested(keys, value)).values())
        return
    holder[head] = merged({head: holder[head]}, _nested([head, *keys], value))[head]


def _nested(keys: list[str], value: Any) -> Any:
    return reduce(lambda inner, key: {key: inner}, reversed(keys), value)
