"""How `batch` scales with jobs, and how its memory and `stack`'s grow with the rows.

    python tests/benchmarks/cohorts.py FOLDER [--manifest PAIRS.csv] [--only jobs batch stack]

Memory is the peak of the largest process, workers included.
"""

import argparse
from pathlib import Path

import measuring


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--manifest", help="The pairs for `jobs`; by default, phantoms.")
    parts = "jobs", "batch", "stack"
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rows", nargs="+", type=int, default=(50, 500), help="For `batch`.")
    parser.add_argument("--sections", nargs="+", type=int, default=(40, 400), help="For `stack`.")
    given = parser.parse_args()

    def phantoms(count):
        folder = given.folder / f"phantoms-{count}"
        if not folder.exists():
            options = "--count", count, "--pixel-size", "500um", "--spacing", "50um"
            measuring.histowarp("phantoms", folder, *options, threads=2)
            lines = (f"{n},{n:02}/section.png,{50 * n}um,325um\n" for n in range(1, count + 1))
            (folder / "alone.csv").write_text("name,moving,z,moving_pixel_size\n" + "".join(lines))
        return folder

    def run(command, manifest, *options, threads=2):
        words = command, manifest, "-o", given.folder / command, "--overwrite", "--no-report"
        seconds, megabytes = measuring.histowarp(*words, *options, threads=threads)
        print(
            f"{command} {manifest} {' '.join(options)}: {seconds:.1f} s, {megabytes:.0f} MB",
            flush=True,
        )
        return seconds

    if "jobs" in given.only:
        manifest = given.manifest or phantoms(given.rows[0]) / "pairs.csv"
        one, two = (run("batch", manifest, "--jobs", str(jobs), threads=jobs) for jobs in (1, 2))
        print(f"two jobs are {one / two:.2f} times as fast as one")
    for count in given.rows if "batch" in given.only else ():
        run("batch", phantoms(count) / "pairs.csv", "--pipeline", "fast")
    for count in given.sections if "stack" in given.only else ():
        run("stack", phantoms(count) / "alone.csv", "--pipeline", "fast")


if __name__ == "__main__":
    main()
