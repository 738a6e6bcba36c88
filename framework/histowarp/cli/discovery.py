"""The command that shows what is installed."""

from pathlib import Path

import histowarp
from histowarp.cli.terminal import print_table


def plugins(name: str | None = None, /) -> None:
    """List the components and presets, or show one.

    Parameters
    ----------
    name
        A component, to see its options; or a preset, to see its TOML.
    """
    from histowarp.composition import catalogue

    registry = histowarp.Registry.installed()
    if name is not None:
        for entry in catalogue.named(registry, name):
            if isinstance(entry.item, Path):
                print(entry.item.read_text("utf-8"), end="")
                continue
            print(f"{entry.name}: {entry.kind}, from {entry.distribution} {entry.version}")
            print(catalogue.description(entry), end="\n\n")
            print_table(catalogue.option_table(entry))
        return
    print_table(
        [
            {
                "kind": kind,
                "name": entry.name,
                "from": f"{entry.distribution} {entry.version}",
                "what it does": catalogue.description(entry).partition("\n")[0],
            }
            for kind, entries in catalogue.by_kind(registry).items()
            for entry in entries
        ]
    )
    for broken in registry.broken:
        print(f"Not loaded: {broken.distribution} {broken.version}: {broken.cause}")


COMMANDS = (plugins,)
