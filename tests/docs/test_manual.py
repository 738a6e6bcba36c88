"""Runs the manual's commands and snippets, and holds its lists to the code."""

import importlib
import inspect
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import typing

import numpy as np
import pytest
from support import ROOT

import histowarp
from histowarp import numerics, plugin, testing
from histowarp.cli.main import main

DOCS = ROOT / "docs"
PAGES = sorted(path.name for path in DOCS.glob("*.md"))
INLINE = ROOT / "tests" / "docs" / "inline_benchmark.py"
# The same commands on fewer and smaller phantoms.
SMALLER = {
    r"--count (10|5|4)": "--count 2",
    "size (186|55)um": "size 500um",
    "(locate .*) -o": r"\1 --axis z -o",
    "evaluations 20": "evaluations 3",
    r"gigapixels 1\.2": "gigapixels 0.002",
    "--count 20": "--count 1",
    r"cohorts\.py cohorts": r"\g<0> --only jobs stack --rows 2 --sections 2",
    r"speed\.py lab/pairs\.csv": r"\g<0> --only opencv",
}


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def commands(text):
    for pattern, smaller in SMALLER.items():
        text = re.sub(pattern, smaller, text)
    return [shlex.split(line) for line in text.replace("\\\n", " ").splitlines()]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """The folders `lab` and `run`, as Getting started makes them."""
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for _, text in blocks("getting-started.md")[:2]:
            assert main(commands(text)[0][1:]) == 0
    return folder


@pytest.fixture
def folder(started, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(started, tmp_path / "work"))
    return tmp_path / "work"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != "plugins.md"])
def test_a_pages_commands_and_snippets_run(page, folder, cli):
    for language, text in blocks(page)[2 * (page == "getting-started.md") :]:
        if language == "toml":
            (path := folder / text.split()[1]).write_text(text, "utf-8")
            assert histowarp.compose(path).stages
        elif language == "python":
            exec(text, {"__name__": "snippet"})
        elif language != "dockerfile":
            for program, *words in commands(text):
                if program == "histowarp":
                    assert cli(*words).out
                else:
                    benchmark = [sys.executable, INLINE, ROOT / words[0], *words[1:]]
                    done = subprocess.run(benchmark, capture_output=True, text=True)
                    assert done.returncode == 0 and done.stdout, done.stderr


def test_a_benchmarks_contender_is_measured_in_a_process_of_its_own():
    measuring = runpy.run_path(str(ROOT / "tests" / "benchmarks" / "measuring.py"))
    threads, megabytes = measuring["called"]("os", "getenv", "HISTOWARP_THREADS", threads=3)
    assert threads == "3" and megabytes > 1


def test_the_tutorial_quotes_the_example_plugin_whole():
    tutorial = (DOCS / "plugins.md").read_text("utf-8")
    files = [
        path for path in (DOCS / "example-plugin").rglob("*") if path.suffix in (".py", ".toml")
    ]
    assert len(files) == 12
    for path in files:
        assert f"\n{path.read_text('utf-8')}```" in tutorial, path


def test_the_example_plugin_works_once_pip_has_installed_it(folder):
    """The scratch environment sees this one's packages, so only the plugin is installed."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    python = folder / "env" / "bin" / "python"
    ours = sysconfig.get_path("purelib")
    packages = next((folder / "env").glob("lib/*/site-packages"))
    (packages / "parent.pth").write_text(f"import site; site.addsitedir({ours!r})")
    shutil.copytree(DOCS / "example-plugin", folder / "docs" / "example-plugin")
    quoted = {
        path.read_text("utf-8") for path in (folder / "docs").rglob("*.*") if path.suffix != ".pyc"
    }
    for language, text in (block for block in blocks("plugins.md") if block[1] not in quoted):
        steps = (
            [["-c", text]] if language == "python" else [["-m", *words] for words in commands(text)]
        )
        for step in steps:
            offline = ["--no-deps", "--no-build-isolation", "--no-index"] * (step[1] == "pip")
            done = subprocess.run([python, *step, *offline], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
    assert histowarp.load("with-dis").metrics["correlation"]["r"] > 0.7
    run = histowarp.load("census/01")
    assert (
        run.versions["histowarp-example"] == "1.0" and run.metrics["tre"]["fixed_median_px"] < 0.5
    )


def test_the_generated_references_are_current():
    components, api = (
        runpy.run_path(str(ROOT / "tests" / "docs" / f"{name}_reference.py"))
        for name in ("component", "api")
    )
    for path, text in {components["PAGE"]: components["page"](), **api["pages"]()}.items():
        assert path.read_text("utf-8") == text, path


def test_a_methods_author_meets_few_names_and_the_others_still_import():
    assert len(plugin.__all__) <= 50
    for module in (plugin.formats, plugin.volumes):
        assert not set(module.__all__) & set(plugin.__all__)
        assert all(getattr(plugin, name) is getattr(module, name) for name in module.__all__)


def test_every_type_that_a_public_function_returns_is_exported():
    modules = histowarp, numerics, plugin, plugin.formats, plugin.volumes, testing
    exported = [getattr(module, name) for module in modules for name in module.__all__]

    def classes_in(hint):
        return (
            [hint]
            if isinstance(hint, type)
            else [c for a in typing.get_args(hint) for c in classes_in(a)]
        )

    hints = [typing.get_type_hints(f).get("return") for f in exported if inspect.isfunction(f)]
    hints += typing.get_type_hints(histowarp.Result).values()
    ours = {c for hint in hints for c in classes_in(hint) if c.__module__.startswith("histowarp")}
    assert len(ours) > 10 and all(any(c is e for e in exported) for c in ours)


def test_the_example_pose_solver_finds_a_section_at_the_end_of_a_wide_slide(monkeypatch):
    monkeypatch.syspath_prepend(DOCS / "example-plugin")
    pair = testing.phantom(2, blockface_pixel=260, section_pixel=200)
    slide = np.pad(pair.section, ((0, 0), (1500, 100), (0, 0)), constant_values=244)
    overrides = {"pose": importlib.import_module("histowarp_example").KeypointPose()}
    result = histowarp.register(pair.blockface, slide, overrides=overrides, **pair.pixel_sizes)
    assert result.verdict == "good"
    assert pair.error(lambda points: result.to_fixed(np.add(points, (1500, 0)))) < 0.4


def test_the_example_elastix_solver_conforms(monkeypatch):
    pytest.importorskip("itk")
    monkeypatch.syspath_prepend(DOCS / "example-plugin")
    solver = importlib.import_module("histowarp_example").ElastixBSpline
    assert testing.check_component(solver(spacings=[64, 32], iterations=[100, 100])) is None


@pytest.mark.parametrize("page", [*PAGES, "../README.md"])
def test_links_lead_somewhere(page):
    path = DOCS / page
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in linked.read_text("utf-8").lower().replace(
                ".", ""
            ), anchor
