import base64
import io
import re
import shutil

import attrs
import numpy as np
import pytest
from PIL import Image
from support import registered, result_with, small_phantom, texture, torn, write_csv

import histowarp
from histowarp import numerics
from histowarp.plugin import Affine, Grid
from histowarp.reports.pictures import Pictures
from histowarp.reports.viewer_data import ViewerData
from histowarp.runs.summaries import Outcome, worst_first

HOSTILE = "<img src=x onerror=alert(1)>&'\"#%"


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
    assert len(seen) == 5 and page.get_attribute("#left", "data-scale") == "2000 µm"
    page.keyboard.press("0")
    assert shown("left") == fitted and page.get_attribute("#left", "data-scale") == "10000 µm"


def test_on_a_phone_two_fingers_zoom_and_one_scrolls_the_page(phone, report):
    page = phone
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


def decoded(address):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))


@pytest.mark.parametrize("kind", ["noisy", "inverted"])
def test_an_overlay_of_unlike_images_is_coloured_only_where_they_are_out_of_place(kind):
    grid, pattern = Grid((300, 300)), np.clip(texture((300, 300), sigma=5) * 2 - 0.5, 0, 1)
    disc = np.hypot(*(np.indices(grid.shape) - 150)) < 130
    noise = np.random.default_rng(0).normal(0, 35, grid.shape)
    other = 60 + 150 * pattern + noise if kind == "noisy" else 230 - 150 * pattern
    first, second = (
        numerics.Scan.of(np.uint8(np.clip(pixels, 0, 255)), grid)
        for pixels in (245 - disc * (60 + 150 * pattern), disc * other)
    )
    ring = 150 + 130 * np.column_stack([f(np.linspace(0, 2 * np.pi)) for f in (np.cos, np.sin)])
    run = result_with(Affine(np.eye(3)), grid, grid)
    piece = attrs.evolve(run.pieces[0], fixed_outline=(ring,), moving_outline=(ring,))
    pictures = Pictures(attrs.evolve(run, pieces=(piece,)), first, second)

    def colourfulness(shift):
        moved = Affine([[1, 0, shift], [0, 1, 0]])
        shown = pictures.fixed.on(grid), pictures.moving.on(grid, moved)
        overlay = pictures.overlay(grid, moved, shown).astype(int)[70:230, 70:230]
        return np.abs(overlay[..., 0] - overlay[..., 1]).mean()

    assert colourfulness(0) < 15 and colourfulness(12) > 2 * colourfulness(0)


def test_close_ups_lie_apart_on_tissue_and_the_typical_ones_are_as_the_banner_says():
    run, pair = torn(), small_phantom(apart=9000)
    data = ViewerData(Pictures.of(run), 500)
    boxes = np.array(data.as_json()["closeUps"])
    middles, side = boxes.mean(axis=1), np.ptp(boxes[0], axis=0).max()
    gaps = np.abs(middles[:, None] - middles).max(axis=2)[np.triu_indices(len(boxes), 1)]
    assert len(boxes) == 4 and gaps.min() > 0.99 * side
    pixels = run.fixed.grid.to_pixels(data.pictures.grid(500).to_world(middles))
    assert pair.block.specimen(pair.blockface_grid.to_world(pixels), 0).min() > 1000
    typical = [float(c["radius"].split()[0]) for c in data.close_ups() if c["kind"] == "Typical"]
    assert len(typical) == 2 and np.allclose(typical, run.typical_uncertainty, rtol=0.05)


@pytest.mark.parametrize("frame", ["fixed", "moving"])
def test_an_ignored_region_is_hatched_and_on_no_map(frame):
    pair = small_phantom()
    image, (x, y) = {
        "fixed": (pair.blockface, pair.fixed_landmarks[4:].mean(axis=0)),
        "moving": (pair.section, pair.moving_landmarks[4:].mean(axis=0)),
    }[frame]
    rows, columns = np.indices(image.shape[:2])
    ignored = {f"{frame}_exclude": np.hypot(columns - x, rows - y) < 35}
    run = histowarp.register(pair.blockface, pair.section, **pair.pixel_sizes, **ignored)
    pictures = Pictures.of(run)
    stage, grid = ViewerData(pictures, 500).as_json()["stages"][-1], pictures.grid(500)
    middle = run.fixed.grid.to_world([pair.fixed_landmarks[4:].mean(axis=0)])

    def opacity(address):
        alpha = decoded(address)[..., 3]
        return alpha[grid.with_shape(alpha.shape).window(middle, len(alpha) // 16)]

    assert opacity(stage["ignored"]).all() and (decoded(stage["ignored"])[..., 3] > 0).mean() < 0.2
    assert not any(opacity(stage[m]["image"]).any() for m in ("match", "uncertainty", "stretch"))


def test_pictures_are_framed_on_the_specimen_and_the_page_shows_it_in_both_images(tmp_path):
    pair = small_phantom(uncropped=True)
    grid = pair.blockface_grid
    mask = (pair.block.specimen(grid.points(), 0) > 0).reshape(grid.shape)
    run = histowarp.register(
        pair.blockface, pair.section, fixed_mask=mask, pipeline="linear", **pair.pixel_sizes
    )
    true = np.ptp(np.argwhere(mask), axis=0)[::-1] * grid.spacing
    shares = true / Pictures.of(run).grid(100).extent
    assert ((shares > 0.8) & (shares < 1)).all()
    run.save(tmp_path / "run")
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    fixed, _ = re.findall(r'<img src="([^"]*)" alt="The specimen', page)
    shown = np.asarray(Image.fromarray(decoded(fixed)).resize(grid.shape[::-1]), int)
    changed = np.abs(shown - pair.blockface).max(axis=2) > 20
    assert changed[mask].mean() < 0.1 and changed[~mask].mean() > 0.5


def test_on_a_phone_tables_fit_and_a_page_has_one_unit_of_length(phone, report):
    opened(phone, report)
    phone.evaluate("document.querySelectorAll('details').forEach((part) => { part.open = true; })")
    tables = "[...document.querySelectorAll('.scroll')].map((t) => t.scrollWidth - t.clientWidth)"
    assert set(phone.evaluate(tables)) == {0}
    headings = phone.evaluate("[...document.querySelectorAll('th')].map((h) => h.textContent)")
    assert "mean (µm)" in headings
    assert not re.search(r"\b(mm|px)\b", " ".join([phone.inner_text("main"), *headings]))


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
    page.set_viewport_size({"width": 390, "height": 400})
    for link, row in (("Next →", rows[0]), ("← Previous", rows[1]), ("Next →", rows[0])):
        page.wait_for_selector("body[data-ready]")
        page.get_by_text(link).click()
        page.get_by_text(f"Row {row['name']} ·").wait_for()
    page.wait_for_selector("body[data-ready]")
    page.get_by_text("All runs").click()
    card = page.locator(".last-read")
    assert card.get_attribute("data-run") == rows[0]["name"]
    assert page.evaluate("scrollY") > 0 and 0 < card.bounding_box()["y"] < 300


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
