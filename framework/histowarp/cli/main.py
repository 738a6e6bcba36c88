"""The `histowarp` command. Commands import the API when they run, so that help is quick."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Group, Parameter

from histowarp.cli import cohorts, discovery, outputs, pairs, volumes
from histowarp.cli.terminal import complain, showing_notes
from histowarp.values.errors import HistowarpError
from histowarp.values.process import claim_process

BAD_INPUT, INTERRUPTED = 2, 130

app = App(
    name="histowarp",
    help="Register histology sections to blockface photographs and other stains.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_JOBS: dict[str, tuple[Any, ...]] = {
    "Align a pair, and check it": pairs.COMMANDS,
    "Use the result": outputs.COMMANDS,
    "Many pairs": cohorts.COMMANDS,
    "Volumes and scans": volumes.COMMANDS,
    "Try it out, and extend it": discovery.COMMANDS,
}
for place, (job, commands) in enumerate(_JOBS.items()):
    group = Group(job, sort_key=place)
    for order, command in enumerate(commands):
        app.command(command, group=group, sort_key=order)
for flag in ("--help", "--version"):
    app[flag].group = group


def run() -> int:
    """Run the command line as a process of its own, and return its exit status."""
    # BLAS's idle threads would spin beside ours, and nothing here is large enough for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    claim_process()
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    return main()


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with showing_notes(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain("warning", message)
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        error.verbose = False
        complain("error", f"{error} See --help.")
    except HistowarpError as error:
        complain("error", error)
    except PermissionError as error:
        complain("error", f"cannot open {error.filename}: {error.strerror}")
    except MemoryError:
        complain("error", "there is not enough memory: choose a coarser pixel size or fewer --jobs")
    except KeyboardInterrupt:
        complain("interrupted", "finished runs are kept, and nothing is left half written")
        return INTERRUPTED
    return BAD_INPUT
