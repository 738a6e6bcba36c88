import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support import registered, write_csv

import histowarp

HOSTILE = "<img src=x onerror=alert(1)>&'\"#%"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    faults = []
    for event in ("pageerror", "dialog", "requestfailed"):
        page.on(event, lambda fault: faults.append(fault))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or faults.append(request),
    )
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def report(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    files = cohort / "01"
    result = histowarp.register(
        files / "blockface.png",
        shutil.copy(files / "section.png", folder / f"{HOSTILE}.png"),
        pipeline={"extends": "default", "stages": [{"name": "</script><b>", "use": "patch-fit"}]},
        fixed_pixel_size="310x300um",
        fixed_landmarks=files / "blockface-landmarks.csv",
        moving_landmarks=files / "section-landmarks.csv",
    )
    result.save(folder / "run")
    return folder / "run" / "report.html"


def opened(page, report):
    page.goto(report.as_uri())
    page.wait_for_selector("body[data-ready]")
    return lambda side: page.evaluate(f"document.getElementById('{side}').toDataURL()")


def choose(page, label):
    page.locator("label", has=page.get_by_text(label, exact=True)).click()


def test_every_control_changes_its_picture(page, report):
    shown = opened(page, report)
    for side, labels in (
        ("right", ["start", "pose", "flow", "swipe", "checkerboard", "moving"]),
        ("left", ["grid", "stretch", "not matched", "landmarks"]),
    ):
        seen = {shown(side)}
        for label in labels:
            choose(page, label)
            assert shown(side) not in seen, label
            seen.add(shown(side))
    choose(page, "swipe")
    halved = shown("right")
    page.locator("#divider").fill("0.3")
    assert shown("right") != halved
    choose(page, "blink")
    page.wait_for_function(
        "first => document.getElementById('right').toDataURL() !== first", arg=shown("right")
    )


def test_both_panes_zoom_and_pan_together_with_the_scale_bar(page, report):
    shown = opened(page, report)
    choose(page, "landmarks")
    choose(page, "swipe")
    page.locator("#divider").fill("1")
    fitted, bar = shown("left"), page.get_attribute("#left", "data-scale")
    page.hover("#right")
    for _ in range(6):
        page.mouse.wheel(0, -100)
    page.wait_for_function("bar => document.getElementById('left').dataset.scale !== bar", arg=bar)
    page.mouse.down()
    page.mouse.move(700, 400)
    page.mouse.up()
    assert bar == "10 mm" and fitted != shown("left") == shown("right")
    page.click("#fit")
    assert shown("left") == fitted


def test_users_text_stays_text_and_no_folder_is_given_away(page, report):
    page.set_viewport_size({"width": 380, "height": 800})
    opened(page, report)
    assert page.inner_text("h1").startswith(HOSTILE) and page.locator("b, img").count() == 0
    assert str(report.parent.parent) not in report.read_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_an_index_lists_the_worst_first_and_links_to_the_runs(page, rows, tmp_path):
    rows[1] |= {"name": HOSTILE, "moving": rows[2]["moving"]}
    histowarp.batch(write_csv(tmp_path / "a.csv", rows[:2]), tmp_path / "out")
    page.goto((tmp_path / "out" / "index.html").as_uri())
    worst = page.locator(".card").first
    assert HOSTILE in worst.inner_text()
    page.wait_for_function("document.querySelector('.card img').naturalWidth > 0")
    worst.click()
    assert page.inner_text(".verdict strong") == "Failed"


def test_a_report_of_pure_noise_stays_under_5_mb(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1500, 1500, 3), np.uint8)
    stages = [{"name": f"s{n}", "use": "patch-fit"} for n in range(6)]
    histowarp.register(noise, noise, pipeline=stages).save(tmp_path / "run")
    assert (tmp_path / "run" / "report.html").stat().st_size < 5e6


def test_a_notebook_shows_the_verdict_and_the_overlay():
    shown = registered()._repr_html_()
    assert "<strong>good</strong>" in shown and "data:image/jpeg" in shown
