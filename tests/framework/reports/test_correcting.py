"""A user corrects runs in Chromium, and runs the commands that the pages show."""

import http.server
import shlex
import shutil
import threading
from functools import partial

import numpy as np
import pytest
from support import failed_run, spread_landmarks

import histowarp
from histowarp.reports.specimens import Specimen

SIDES = {"fixed": "#left", "moving": "#right"}


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    return failed_run(tmp_path_factory.mktemp("failed") / "case")


@pytest.fixture
def case(failed, tmp_path, monkeypatch):
    """The phantom and its failed run. Commands run in a downloads folder."""
    pair, run = failed
    shutil.copytree(run.parent, tmp_path / "Jane's case")
    (tmp_path / "Downloads").mkdir()
    monkeypatch.chdir(tmp_path / "Downloads")
    return pair, tmp_path / "Jane's case" / "run"


@pytest.fixture
def server(tmp_path):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as served:
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


class User:
    """Points at pixels of the two images, which a page first shows framed on their specimens."""

    def __init__(self, page, run, address=None):
        self.page, self.run = page, histowarp.load(run)
        page.goto(address or (run / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        self.touches = page.viewport_size["width"] < 500

    def choose(self, label):
        self.page.locator("label", has=self.page.get_by_text(label, exact=True)).click()

    def place(self, frame, pixel):
        self.page.locator(SIDES[frame]).scroll_into_view_if_needed()
        box, specimen = self.page.locator(SIDES[frame]).bounding_box(), Specimen(self.run, frame)
        size = np.array([box["width"], box["height"]])
        offset = specimen.record.grid.to_world([pixel])[0] - specimen.box.mean(axis=0)
        return (box["x"], box["y"]) + size / 2 + offset * min(size / np.ptp(specimen.box, axis=0))

    def click(self, frame, pixel):
        at = self.place(frame, pixel)
        if self.touches:
            # A tap on a page that still scrolls only stops it.
            self.page.evaluate(
                "new Promise((go) => requestAnimationFrame(() => setTimeout(go, 120)))"
            )
            self.page.touchscreen.tap(*at)
        else:
            self.page.mouse.click(*at)

    def guide(self, pair, numbers):
        self.choose("Place guides")
        for number in numbers:
            self.click("fixed", pair.fixed_landmarks[number])
            self.click("moving", pair.moving_landmarks[number])

    def draw(self, task, frame, middle, radius):
        self.choose(task)
        for corner in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)):
            self.click(frame, middle + radius * np.array(corner))

    def command(self):
        """Save what the page offers, and return the words of its command."""
        for link in self.page.locator("#files a").all():
            with self.page.expect_download() as download:
                link.click()
            download.value.save_as(download.value.suggested_filename)
        program, *words = shlex.split(self.page.inner_text("#command"))
        assert program == "histowarp"
        return words


def on_tissue(pair):
    return spread_landmarks(pair, fiducials=False)


def test_a_failed_pair_is_rescued_twice_from_one_downloads_folder(page, case, cli):
    pair, run = case
    user = User(page, run)
    user.guide(pair, on_tissue(pair)[:3])
    first = user.command()
    user.guide(pair, on_tissue(pair)[3:])
    middles = pair.moving_landmarks[[5, 6]]
    for middle in middles:
        user.draw("Ignore regions", "moving", middle, 6)
    second = user.command()
    for words, name, guides in ((first, "corrected", 3), (second, "corrected-2", 4)):
        assert "Verdict: good" in cli(*words, *["--no-report"] * (guides == 3)).out
        rescued = histowarp.load(f"{run}-{name}")
        assert pair.error(rescued.to_fixed) < 0.4 and len(rescued.hints["fixed_guides"]) == guides
    assert np.abs(rescued.hints["fixed_guides"] - pair.fixed_landmarks[on_tissue(pair)]).max() < 1
    assert rescued.hints["moving_exclude"].sum() == pytest.approx(2 * 13**2, rel=0.2)

    user = User(page, rescued.folder)
    assert "ignored" in page.inner_text("#legend")
    user.choose("Remove")
    user.click("moving", middles[0])
    third = user.command()
    assert "made on another run" in cli("redo", run, *third[2:], status=2).err
    cli(*third, "--no-report")
    again = histowarp.load(f"{run}-corrected-3").hints
    x, y = np.rint(middles).astype(int).T
    assert again["moving_exclude"][y, x].tolist() == [False, True]
    assert np.allclose(again["fixed_guides"], rescued.hints["fixed_guides"])

    page.click("#clear")
    cli(*user.command(), "--no-report", status=3)
    assert not histowarp.load(f"{run}-corrected-4").hints


def test_a_served_page_rescues_a_pair_on_a_phone(phone, case, server, cli, monkeypatch):
    pair, run = case
    user = User(phone, run, f"{server}/Jane's case/run/report.html")
    user.guide(pair, on_tissue(pair))
    for name in ("#advice", "#undo"):
        box = phone.locator(name).bounding_box()
        assert phone.evaluate("scrollY") > 0 <= box["y"] < 100
    words, session = user.command(), phone.context.new_cdp_session(phone)
    x, y = user.place("moving", pair.moving_landmarks[on_tissue(pair)[0]])
    before = phone.evaluate("scrollY")
    for kind, down in (("Start", 0), *(("Move", step) for step in range(8, 80, 8)), ("End", None)):
        fingers = [] if down is None else [{"x": x, "y": y + down}]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    phone.wait_for_function("before => scrollY < before", arg=before)
    assert user.command() == words, "a scroll that began on a guide moved it"
    assert "give its folder, or one that holds it" in cli(*words, status=2).err
    monkeypatch.chdir("..")
    assert "Verdict: good" in cli(*words, "--no-report").out
    assert pair.error(histowarp.load(f"{run}-corrected").to_fixed) < 0.4


def test_marks_outlast_a_reload_and_slips_of_the_hand(page, case):
    pair, run = case
    user, numbers = User(page, run), on_tissue(pair)
    user.guide(pair, numbers[:3])
    page.mouse.dblclick(*user.place("fixed", pair.fixed_landmarks[numbers[3]]))
    page.mouse.dblclick(*user.place("moving", pair.moving_landmarks[numbers[3]]))
    assert page.inner_text("#advice").startswith("4 pairs")
    command = page.inner_text("#command")
    at = user.place("fixed", pair.fixed_landmarks[numbers[0]])
    for end, is_kept in (((2, 2), True), (at + 20, False)):
        page.mouse.move(*at), page.mouse.down(), page.mouse.move(*end, steps=3), page.mouse.up()
        assert (page.inner_text("#command") == command) == is_kept
    page.reload()
    page.wait_for_selector("body[data-ready]")
    page.click("#undo")
    assert page.inner_text("#command") == command


def test_a_tiny_region_and_a_specimens_outline_reach_the_run(page, case):
    pair, run = case
    user, spot = User(page, run), pair.fixed_landmarks[5]
    user.draw("Ignore regions", "fixed", spot, 1.5)
    user.draw("Outline specimen", "moving", pair.moving_landmarks[4:].mean(axis=0), 60)
    hints = histowarp.redo(run, correction=user.command()[-1], pipeline="linear").hints
    assert 9 <= hints["fixed_exclude"].sum() <= 25
    assert np.abs(np.argwhere(hints["fixed_exclude"]).mean(axis=0)[::-1] - spot).max() < 1
    assert hints["moving_mask"].sum() == pytest.approx(121**2, rel=0.03)


def test_both_images_follow_one_zoom(page, case):
    User(page, case[1]).choose("Place guides")

    def bars():
        return [float(page.get_attribute(side, "data-scale").split()[0]) for side in SIDES.values()]

    before = bars()
    for _ in range(5):
        page.click("[data-pane=right] [aria-label='Zoom in']")
    assert np.allclose(np.divide(before, bars()), 10)
    page.click("[data-pane=left] [value='0']")
    assert bars() == before
