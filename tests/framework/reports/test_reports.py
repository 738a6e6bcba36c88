import shlex
import shutil

import attrs
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support import failed_run, registered, result_with, spread_landmarks, texture, write_csv

import histowarp
from histowarp import numerics
from histowarp.plugin import Affine, Grid
from histowarp.reports.pictures import Pictures
from histowarp.runs.summaries import Outcome, worst_first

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
        ("right", ["swipe", "checkerboard", "moving", "as scanned"]),
        ("left", ["uncertainty", "stretch", "grid", "pieces", "landmarks"]),
    ):
        seen = {shown(side)}
        for label in labels:
            choose(page, label)
            assert shown(side) not in seen, label
            seen.add(shown(side))
    choose(page, "blink")
    page.wait_for_function(
        "first => document.getElementById('right').toDataURL() !== first", arg=shown("right")
    )


def test_a_layer_of_the_final_result_is_disabled_at_other_stages_with_a_reason(page, report):
    shown = opened(page, report)
    choose(page, "uncertainty")
    final = shown("right")
    assert page.inner_text("#legend").endswith("µm")
    page.select_option("[name=stage]", label="after pose")
    assert page.is_disabled("[value=uncertainty]") and shown("right") != final
    assert "only for the final" in page.inner_text("#unavailable") and not page.inner_text(
        "#legend"
    )


def test_mouse_and_keyboard_move_both_panes_and_the_swipe_edge(page, report):
    page.set_viewport_size({"width": 1280, "height": 800})
    shown = opened(page, report)
    legend, box = (page.locator(name).bounding_box() for name in ("#legend", "#right"))
    assert legend["y"] + legend["height"] < 800 and box["height"] > 400
    choose(page, "swipe")
    middle = box["x"] + box["width"] / 2, box["y"] + 50
    page.mouse.move(*middle), page.mouse.down()
    page.mouse.move(middle[0] + box["width"] / 4, middle[1]), page.mouse.up()
    assert float(page.input_value("#divider")) == pytest.approx(0.75, abs=0.02)
    fitted, seen = shown("left"), set()
    for key in ("+", "+", "+", "ArrowLeft", "ArrowDown"):
        page.keyboard.press(key)
        seen.add(shown("left"))
    assert len(seen) == 5 and page.get_attribute("#left", "data-scale") == "2 mm"
    page.keyboard.press("0")
    assert shown("left") == fitted and page.get_attribute("#left", "data-scale") == "10 mm"


def test_on_a_phone_two_fingers_zoom_and_one_scrolls_the_page(browser, report):
    page = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    opened(page, report)
    box, bar = page.locator("#left").bounding_box(), page.get_attribute("#left", "data-scale")
    session, y = page.context.new_cdp_session(page), box["y"] + 150

    def gesture(steps):
        for n, fingers in enumerate([*steps, []]):
            points = [{"x": x, "y": y, "id": i} for i, (x, y) in enumerate(fingers)]
            kind = "touchEnd" if not fingers else "touchMove" if n else "touchStart"
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    gesture([[(195 - apart, y), (195 + apart, y)] for apart in range(20, 150, 20)])
    page.wait_for_function("bar => document.getElementById('left').dataset.scale !== bar", arg=bar)
    gesture([[(195, y - up)] for up in range(0, 140, 20)])
    page.wait_for_function("scrollY > 0")
    page.close()


def test_a_failed_pair_is_rescued_from_clicks_in_its_report(page, tmp_path, monkeypatch, cli):
    pair, run = failed_run(tmp_path / "Jane's case")
    opened(page, run / "report.html")
    choose(page, "Place guides")
    for number in spread_landmarks(pair):
        for side, points, image in (
            ("left", pair.fixed_landmarks, pair.blockface),
            ("right", pair.moving_landmarks, pair.section),
        ):
            box = page.locator(f"#{side}").bounding_box()
            size, middle = np.array(image.shape[1::-1]), np.array([box["width"], box["height"]]) / 2
            x, y = middle + (points[number] + 0.5 - size / 2) * min(2 * middle / size)
            page.mouse.click(box["x"] + x, box["y"] + y)
    choose(page, "Ignore regions")
    for x, y in ((200, 20), (300, 20), (250, 60), (200, 20)):
        page.click("#right", position={"x": x, "y": y})
    monkeypatch.chdir(tmp_path)
    for link in page.locator("#files a").all():
        with page.expect_download() as download:
            link.click()
        download.value.save_as(download.value.suggested_filename)
    program, *words = shlex.split(page.inner_text("#command"))
    assert program == "histowarp" and "Verdict: good" in cli(*words).out
    rescued = histowarp.load(f"{run}-corrected")
    assert pair.error(rescued.to_fixed) < 0.4 and 0 < rescued.hints["moving_exclude"].mean() < 0.02


def test_the_overlay_is_grey_where_two_stains_of_one_tissue_agree():
    tissue = np.clip(texture((300, 300), sigma=3) * 4 - 1.8, 0, 1)[..., None]
    first, second = (
        np.uint8(glass - tissue * dye) for glass, dye in ((250, [60, 170, 90]), (215, [70, 50, 20]))
    )
    grid = Grid((300, 300))

    def colourfulness(shift):
        run = result_with(Affine([[1, 0, shift], [0, 1, 0]]), grid, grid)
        pictures = Pictures(run, numerics.Scan.of(first, grid), numerics.Scan.of(second, grid))
        after = np.asarray(pictures.before_and_after(300), int)[:, 320:-20]
        return np.abs(after[..., 0] - after[..., 1]).mean()

    assert colourfulness(0) < 5 and colourfulness(8) > 30


def test_a_sections_report_shows_and_names_its_neighbour(rows, tmp_path):
    same = [{"name": name, "moving": rows[0]["moving"]} for name in ("first", "second")]
    options = {"spacing": "1mm", "pipeline": "fast", "jobs": 1, "report": False}
    histowarp.stack(write_csv(tmp_path / "a.csv", same), tmp_path / "out", **options)
    assert "onto its neighbour first" in histowarp.write_report(tmp_path / "out/second").read_text()
    run = histowarp.load(tmp_path / "out/second")
    pictures = Pictures.of(run)
    fixed, moving = pictures.fixed.on(run.grid), pictures.moving.on(run.grid, run.transform)
    assert np.corrcoef(fixed.ravel(), moving.ravel())[0, 1] > 0.95


def test_without_landmarks_the_less_matched_run_comes_first():
    runs = [attrs.evolve(registered(), unmatched=share) for share in (0.05, 0.2, 0.1)]
    outcomes = [Outcome.of(str(n), run) for n, run in enumerate(runs)]
    assert [outcome.name for outcome in sorted(outcomes, key=worst_first)] == ["1", "2", "0"]


def test_users_text_stays_text_and_no_folder_is_given_away(page, report):
    page.set_viewport_size({"width": 380, "height": 800})
    opened(page, report)
    assert page.inner_text("h1").startswith(HOSTILE) and page.locator("h1 *, option *").count() == 0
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
    assert f"Row {HOSTILE} · Pipeline: default" in page.inner_text("header")
    page.get_by_text("All runs").click()
    assert page.url.endswith("out/index.html")


def test_a_report_of_pure_noise_stays_under_5_mb(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1500, 1500, 3), np.uint8)
    stages = [{"name": f"s{n}", "use": "patch-fit"} for n in range(6)]
    histowarp.register(noise, noise, pipeline=stages).save(tmp_path / "run")
    assert (tmp_path / "run" / "report.html").stat().st_size < 5e6


def test_a_notebook_shows_the_verdict_and_the_overlay():
    shown = registered()._repr_html_()
    assert "<strong>good</strong>" in shown and "data:image/jpeg" in shown


def test_the_start_shows_the_whole_of_a_much_larger_slide():
    fixed, moving = Grid((100, 100)), Grid((4000, 4000))
    start, found = (Affine.about(np.eye(2) * k, fixed.centre, moving.centre) for k in (1, 40))
    run = result_with(found, fixed, moving)
    run = attrs.evolve(run, steps=(attrs.evolve(run.steps[0], transform=start), *run.steps))
    assert np.allclose(Pictures(run, None, None).start(fixed.corners), moving.corners)
