"""Runs a benchmark with its contenders in one process: `inline_benchmark.py SCRIPT [WORD ...]`.

The manual's test needs to know that a benchmark works, and not what it measures. A process for each
contender would spend most of that test's time on starting up.
"""

import io
import runpy
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

from histowarp.cli.main import main


def timed_here(command, *_, **__):
    _, flag, target, *words = map(str, command)
    began = time.perf_counter()
    with redirect_stdout(io.StringIO()) as output, mock.patch("sys.argv", [flag, *words]):
        if flag == "-c":
            exec(target, {})
        else:
            assert (flag, target) == ("-m", "histowarp") and main(words) in (0, 3), command
    return time.perf_counter() - began, 1.0, output.getvalue()


if __name__ == "__main__":
    del sys.argv[0]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    with mock.patch("measuring.timed", timed_here):
        runpy.run_path(sys.argv[0], run_name="__main__")
