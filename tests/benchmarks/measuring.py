"""Runs a benchmark's contender in a process of its own, for its peak memory and its threads."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

_HERE = Path(__file__).resolve().parent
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
        f"import json, sys; sys.path.insert(0, {str(_HERE)!r}); import {module}; "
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


def best_of(rounds, *contenders):
    """Let the contenders take turns, and return each one's quickest timing."""
    turns = [[contender() for contender in contenders] for _ in range(rounds)]
    return list(map(min, zip(*turns, strict=True)))


def inside(folder):
    """Make a folder, and work in it."""
    folder.mkdir()
    return contextlib.chdir(folder)


def report(work, ours, peer, theirs, *, most=None, least_gain=None):
    """Print a ratio of times, and whether it meets its target, if it has one.

    Each side is its seconds, and its megabytes if they were measured. The target is the `most` of
    the peer's time that ours may take, or the `least_gain`: how many times as fast it must be.
    """
    own, other = (f"{s:.3g} s" + (f", {mb:.0f} MB" if mb else "") for s, mb in (ours, theirs))
    share = ours[0] / theirs[0]
    if least_gain:
        ratio = f"{1 / share:.3g} times as fast as"
        target = must(f"at least {least_gain:g}", 1 / share >= least_gain)
    else:
        ratio = f"{share:.3g} of the time of"
        target = must(f"at most {most:g}", share <= most) if most else ""
    print(f"{work} ({own}): {ratio} {peer} ({other}){target}", flush=True)


def must(target, met):
    return f"; must be {target}: {'met' if met else 'MISSED'}"
