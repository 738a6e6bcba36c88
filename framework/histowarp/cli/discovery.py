"""Commands that need no data: the demo, phantoms, the list of plugins, and compiling."""

from pathlib import Path

import histowarp
from histowarp.cli.options import Overwrite, PipelineName, Settings, overrides_of
from histowarp.cli.terminal import print_table, progress_bars
from histowarp.cli.verdicts import announce


def demo(
    output: Path,
    /,
    *,
    seed: int = 1,
    whole: bool = False,
    pipeline: PipelineName = "default",
    settings: Settings = None,
    overwrite: Overwrite = False,
) -> int:
    """Make a torn phantom and register it. It needs no data.

    Parameters
    ----------
    output
        The folder to write.
    seed
        Another seed gives another specimen.
    whole
        Leave the section in one piece.
    """
    from histowarp.cli.precompiling import compiling_on_all_cores
    from histowarp.pairs.demo import PICTURE, demo

    composed = histowarp.compose(pipeline, overrides_of(settings))
    with compiling_on_all_cores():
        result = demo(output, composed, seed, torn=not whole, overwrite=overwrite)
    status = announce(result)
    print(f"Picture: {output / PICTURE}\nOpen the report: {output / 'run' / 'report.html'}")
    return status


def phantoms(
    output: Path,
    /,
    *,
    count: int = 10,
    pixel_size: str = "186um",
    spacing: str | None = None,
    patient: bool = False,
    rounds: int | None = None,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a cohort of phantoms with exact landmarks, to try things on.

    Parameters
    ----------
    output
        The folder to write.
    count
        How many pairs.
    pixel_size
        The photographs'. The sections are finer.
    spacing
        Cut them this far apart from one block, and write sections.csv for `stack`
        and scan.nii.gz for `locate`.
    patient
        Write a patient's case instead: sections, one in quadrants, with a DICOM series and a mask.
    rounds
        Write one multiplexed case instead: so many rounds, and a table of cells.
    seed
        Another seed gives other specimens.
    """
    from histowarp.testing.samples import write_case, write_phantoms

    if rounds is not None:
        write_case(output, rounds=rounds, pixel_size=pixel_size, seed=seed, overwrite=overwrite)
        print(f"Manifest: {output / 'rounds.csv'}")
        return
    with progress_bars() as progress:
        write_phantoms(
            output,
            count=count,
            pixel_size=pixel_size,
            spacing=spacing,
            patient=patient,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    print(f"Manifest: {output / ('sections.csv' if patient else 'pairs.csv')}")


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


def compile(*, jobs: int | None = None) -> None:
    """Compile the kernels now, so that no later command waits for them.

    Parameters
    ----------
    jobs
        How many processes. By default, one for each core.
    """
    from histowarp.cli.rehearsals import rehearse_everything

    with progress_bars() as progress:
        rehearse_everything(jobs, progress)


COMMANDS = demo, phantoms, plugins, compile
