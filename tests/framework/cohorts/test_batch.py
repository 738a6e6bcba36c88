import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import openpyxl
import pytest
from support import COMMAND, read_csv, wait_for, write_csv

import histowarp
from histowarp import InputError
from histowarp.cohorts.manifest import read_manifest
from histowarp.plugin import Preprocessor, component


def many(rows, count):
    return [rows[n % len(rows)] | {"name": f"row{n}"} for n in range(count)]


def stamps(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("[!.]*/result.json")}


def test_bad_rows_are_recorded_and_the_others_finish(cli, rows, tmp_path):
    (tmp_path / "empty.png").touch()
    rows[0] |= {"name": "=1+1", "stain": "@H&E"}
    rows[1]["moving"], rows[2]["moving"] = tmp_path / "empty.png", tmp_path / "missing.png"
    cli("batch", write_csv(tmp_path / "a.csv", rows), "-o", tmp_path / "out", status=3)
    summary = read_csv(tmp_path / "out" / "summary.csv")
    assert [row["verdict"] for row in summary] == ["good", "error", "error", "good"]
    assert (
        "empty.png: it is empty" in summary[1]["reasons"] and "missing.png" in summary[2]["reasons"]
    )
    assert (summary[0]["name"], summary[0]["stain"]) == ("'=1+1", "@H&E") and float(
        summary[0]["mean_error"]
    ) < 0.3
    assert (tmp_path / "out" / "=1+1" / "report.html").exists()


def test_a_dead_worker_is_blamed_on_its_own_row(rows, tmp_path):
    @component("crash")
    class Crash(Preprocessor):
        def apply(self, state):
            if not state.fixed.grid.calibrated:
                os.kill(os.getpid(), signal.SIGKILL)
            return state

    rows[1]["fixed_pixel_size"] = ""
    spec = {"extends": "fast", "stages": [Crash()]}
    outcomes = histowarp.batch(
        write_csv(tmp_path / "a.csv", rows), tmp_path / "out", pipeline=spec, report=False, jobs=2
    )
    assert [outcome.status for outcome in outcomes] == ["good", "error", "good", "good"]
    assert "SIGKILL" in outcomes[1].reasons[0]


def test_only_runs_whose_inputs_or_spec_changed_are_redone(rows, tmp_path):
    rows[0]["moving"] = shutil.copy(rows[0]["moving"], tmp_path)
    manifest = write_csv(tmp_path / "a.csv", rows[:3])

    def kept(**options):
        return [
            o.kept
            for o in histowarp.batch(manifest, tmp_path / "out", report=False, jobs=1, **options)
        ]

    assert kept() == [False] * 3
    shutil.copy(rows[3]["moving"], tmp_path)
    (tmp_path / "out" / "03" / "result.json").write_text("{")
    assert kept() == [False, True, False]
    assert kept(overrides={"flow.smoothing": 5}) == [False] * 3


def test_reports_are_added_to_kept_runs(rows, tmp_path):
    manifest = write_csv(tmp_path / "a.csv", rows[:1])
    histowarp.batch(manifest, tmp_path / "out", report=False)
    before = stamps(tmp_path / "out")
    assert histowarp.batch(manifest, tmp_path / "out")[0].kept
    assert stamps(tmp_path / "out") == before and (tmp_path / "out" / "01" / "report.html").exists()


def test_a_change_of_a_plugins_code_changes_the_digest(tmp_path, monkeypatch):
    from histowarp.cohorts.resuming import pipeline_digest

    code = "from histowarp.plugin import *\n@component('mine')\n"
    code += "class Mine(Preprocessor):\n    def apply(self, s): return s\n"
    (tmp_path / "my_plugin.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    pipeline = histowarp.compose([__import__("my_plugin").Mine()])
    before = pipeline_digest(pipeline)
    assert pipeline_digest(pipeline) == before
    (tmp_path / "my_plugin.py").write_text(code + "LIMIT = 2\n")
    assert pipeline_digest(pipeline) != before


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_batch_resumes(cli, rows, tmp_path, how):
    words = (
        "batch",
        write_csv(tmp_path / "a.csv", many(rows, 10)),
        "-o",
        tmp_path / "out",
        "--no-report",
        "--jobs",
        "1",
    )
    # A shell's background job would otherwise pass on that Ctrl-C is ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, before)
    with process:
        wait_for(lambda: len(stamps(tmp_path / "out")) >= 2)
        process.send_signal(how)
        said = process.communicate()[1]
    assert "Traceback" not in said and ("interrupted" in said) == (how == signal.SIGINT)
    finished = stamps(tmp_path / "out")
    assert len(finished) < 10 and not (tmp_path / "out" / "summary.csv").exists()
    cli(*words)
    assert (
        finished.items() < stamps(tmp_path / "out").items() and len(stamps(tmp_path / "out")) == 10
    )


def test_a_batch_that_was_killed_before_its_summary_arrived_resumes(rows, tmp_path):
    manifest = write_csv(tmp_path / "a.csv", rows[:1])
    histowarp.batch(manifest, tmp_path / "out", report=False)
    (tmp_path / "out" / "summary.csv").unlink()
    assert histowarp.batch(manifest, tmp_path / "out", report=False)[0].kept


def test_a_dask_cluster_finishes_after_losing_a_worker(rows, tmp_path):
    from distributed import Client

    def start(*words):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = [
            sys.executable,
            "-m",
            "dask",
            *words,
            *local,
            "--scheduler-file",
            tmp_path / "dask.json",
        ]
        process = stack.enter_context(subprocess.Popen(command, **quiet))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        with Client(scheduler_file=tmp_path / "dask.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        outcomes = histowarp.batch(
            write_csv(tmp_path / "a.csv", many(rows, 10)),
            tmp_path / "out",
            scheduler=address,
            report=False,
            progress=lambda task, done, total: done == 2 and workers[0].kill(),
        )
        assert workers[0].wait() == -signal.SIGKILL
    assert [outcome.status for outcome in outcomes] == ["good"] * 10


def test_another_jobs_output_is_not_replaced_unasked(cli, pair, rows, tmp_path):
    cli("register", *pair, "-o", tmp_path / "out", "--no-report")
    manifest = write_csv(tmp_path / "a.csv", rows[:1])
    assert "--overwrite" in cli("batch", manifest, "-o", tmp_path / "out", status=2).err
    assert histowarp.load(tmp_path / "out").verdict == "good"
    cli("batch", manifest, "-o", tmp_path / "cohort", "--no-report")
    other = write_csv(tmp_path / "b.csv", [rows[1] | {"name": rows[0]["name"]}])
    assert "--overwrite" in cli("batch", other, "-o", tmp_path / "cohort", status=2).err


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffName;Fixed;Moving;Fixed Pixel Size\r\na;f.png;sub\\m.png;2,5um\r\n;;;\r\n",
        "Cohort of March\n\nname\tfixed\tmoving\tfixed_pixel_size\n a \tf.png\tsub/m.png\t2.5um\n",
    ],
)
def test_a_manifest_as_people_save_it_is_read(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    (row,) = read_manifest(tmp_path / "a.csv")
    assert (row.name, row.moving) == ("a", tmp_path / "sub" / "m.png")
    assert row.options["fixed_pixel_size"].replace(",", ".") == "2.5um"


def test_a_manifests_faults_are_all_found_before_any_work(tmp_path):
    lines = [
        "name,fixed,moving,moving_pixelsize",
        "a,f,m,",
        "A,f,m,",
        "../up,f,m,",
        "summary.csv,f,m,",
        "b,,m,",
    ]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(InputError) as raised:
        histowarp.batch(tmp_path / "a.csv", tmp_path / "out")
    for part in ("'moving_pixel_size'?", "line 3", "line 4", "line 5", "line 6"):
        assert part in str(raised.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("form", ["cp1252", "utf-16", "xlsx"])
def test_a_manifest_as_excel_saves_it(tmp_path, form):
    cells = [["Fixed", "Moving", "Moving pixel size", "Name"], ["é.png", "b.png", "10µm", 7]]
    if form == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(cells[0]), book.active.append(cells[1])
        book.save(path := tmp_path / "a.xlsx")
    else:
        text = "".join("\t".join(map(str, row)) + "\r\n" for row in cells)
        (path := tmp_path / "a.txt").write_bytes(text.encode(form))
    (row,) = read_manifest(path)
    assert (row.name, row.fixed.name, row.options) == ("7", "é.png", {"moving_pixel_size": "10µm"})


def test_error_rows_name_no_folder(rows, tmp_path):
    (private := tmp_path / "Jane Doe").mkdir()
    (private / "bad.tif").write_text("no image")
    rows[0]["moving"], rows[1]["moving"] = private / "bad.tif", private / "John Roe" / "gone.tif"
    histowarp.batch(write_csv(tmp_path / "a.csv", rows[:2]), tmp_path / "out", jobs=1)
    for name in ("index.html", "summary.csv"):
        text = (tmp_path / "out" / name).read_text()
        assert "read bad.tif" in text and not any(
            part in text for part in ("Doe", "Roe", tmp_path.name)
        )
