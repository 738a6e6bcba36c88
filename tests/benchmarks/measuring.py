"""Runs a benchmark's contender in a process of its own, for its peak memory and its threads."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

_SETTINGS = "HISTOWARP_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "VIPS_CONCURRENCY"


def timed(command, threads):
    """Return a command's seconds, the peak megabytes of its largest process, and its output."""
    settings = dict.fromkeys(_SETTINGS, str(threads)) | {
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    }
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), env=os.environ | settings, stdout=subprocess.PIPE, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 3), command
    return time.perf_counter() - began, usage.ru_maxrss / 1024, output


def histowarp(*words, threads):
    return timed([sys.executable, "-m", "histowarp", *words], threads)[:2]


def _call(module, function, arguments, threads):
    code = (
        f"import json, sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import {module}; "
        f"print(json.dumps({module}.{function}(*sys.argv[1:])))"
    )
    return timed([sys.executable, "-c", code, *arguments], threads)


def called(module, function, *arguments, threads=1):
    """Return what a function of a benchmark returns as JSON, and the process's peak megabytes."""
    _, megabytes, output = _call(module, function, arguments, threads)
    return json.loads(output.splitlines()[-1]), megabytes


def whole(module, function, *arguments):
    """Return the seconds and the peak megabytes of a process that calls a function."""
    return _call(module, function, arguments, 1)[:2]


def report(work, ours, peer, theirs):
    """Print a ratio of times. Each side is its seconds, and its megabytes if they were measured."""
    own, other = (f"{s:.3g} s" + (f", {mb:.0f} MB" if mb else "") for s, mb in (ours, theirs))
    print(f"{work} ({own}): {ours[0] / theirs[0]:.3g} of the time of {peer} ({other})", flush=True)
