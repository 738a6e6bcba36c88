"""Runs the manual's commands and snippets, and holds its lists to the code."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pytest
from support import ROOT

import histowarp
from histowarp import numerics, plugin, testing
from histowarp.cli.main import main

DOCS = ROOT / "docs"
PAGES = sorted(path.name for path in DOCS.glob("*.md"))
# The same commands on fewer and smaller phantoms.
SMALLER = {
    r"--count (10|5|4)": "--count 2",
    "size (186|55)um": "size 500um",
    "evaluations 20": "evaluations 3",
    r"gigapixels 1\.2": "gigapixels 0.002 --cells 10",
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
        else:
            for program, *words in commands(text):
                if program == "histowarp":
                    assert cli(*words).out
                else:
                    benchmark = [sys.executable, ROOT / words[0], *words[1:]]
                    done = subprocess.run(benchmark, capture_output=True, text=True)
                    assert done.returncode == 0 and done.stdout, done.stderr


def test_the_tutorial_quotes_the_example_plugin_whole():
    tutorial = (DOCS / "plugins.md").read_text("utf-8")
    files = [
        path for path in (DOCS / "example-plugin").rglob("*") if path.suffix in (".py", ".toml")
    ]
    assert len(files) == 6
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


def test_the_component_reference_is_current():
    script = runpy.run_path(str(ROOT / "tests" / "docs" / "component_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"]()


def test_the_reference_lists_every_public_name():
    listed = set(
        re.findall(
            r"\w+", " ".join(re.findall("`(.*?)`", (DOCS / "reference.md").read_text("utf-8")))
        )
    )
    assert {
        name for module in (histowarp, numerics, plugin, testing) for name in module.__all__
    } <= listed


@pytest.mark.parametrize("page", [*PAGES, "../README.md"])
def test_links_lead_somewhere(page):
    path = DOCS / page
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in linked.read_text("utf-8").lower(), anchor
