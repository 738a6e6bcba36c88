"""Draws the manual's pictures from phantoms. It needs Chromium."""

import contextlib
import csv
import io
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

import histowarp
from histowarp.cli.main import main
from histowarp.reports.pictures import Pictures

FOLDER = Path(__file__).resolve().parents[2] / "docs" / "pictures"
HEIGHT = 380


def run(*commands):
    for command in commands:
        assert main(shlex.split(command)) == 0


def save(name, panels):
    images = [Image.fromarray(np.uint8(np.clip(pixels, 0, 255))) for pixels in panels.values()]
    images = [image.resize((image.width * HEIGHT // image.height, HEIGHT)) for image in images]
    sheet, left = Image.new("RGB", (sum(i.width + 8 for i in images) - 8, HEIGHT + 30), "white"), 0
    for title, image in zip(panels, images, strict=True):
        sheet.paste(image, (left, 30))
        ImageDraw.Draw(sheet).text((left + 2, 4), title, "black", font_size=18)
        left += image.width + 8
    sheet.save(FOLDER / name, quality=85)


def torn():
    run("demo demo")
    result = histowarp.load("demo/run")
    pictures = Pictures.of(result)
    frame = result.fixed.grid.fitted(600)
    panels = {
        "Blockface": pictures.fixed.on(frame),
        "Section, as scanned": pictures.moving.on(result.moving.grid.fitted(600)),
        "Put back together": pictures.moving.on(frame, result.transform),
    }
    save("torn.jpg", panels)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(Path("demo/run/report.html").resolve().as_uri())
        page.wait_for_selector("body[data-ready]")
        page.locator("label", has=page.get_by_text("uncertainty", exact=True)).click()
        Image.open(io.BytesIO(page.screenshot())).convert("RGB").save(
            FOLDER / "report.jpg", quality=85
        )


def case():
    run(
        "phantoms case --rounds 3",
        "batch case/rounds.csv -o runs --no-report",
        "merge runs -o case.ome.tif",
        "points runs/round-3 case/cells.csv -o cells.csv",
    )
    merged = tifffile.imread("case.ome.tif") / 9000
    before = [tifffile.imread(f"case/round-{n}.ome.tif")[0] / 9000 for n in (1, 2, 3)]
    colours = [(30, 50, 170), (0, 255, 0), (255, 0, 0), (255, 255, 0)]
    composite = Image.fromarray(
        np.uint8(np.clip(np.dstack(merged[[0, 1, 3, 5]]) @ colours, 0, 255))
    )
    with Path("cells.csv").open() as file:
        for cell in (row for row in csv.DictReader(file) if row["type"] == "tumour"):
            x, y = (float(cell[f"{axis}_centroid"]) / 120.9 for axis in "xy")
            ImageDraw.Draw(composite).circle((x, y), 3, "white")
    panels = {
        "Three rounds' DAPI, as scanned": 255 * np.dstack(before),
        "Merged": 255 * np.dstack(merged[::2]),
        "Their markers, and the tumour's cells": np.asarray(composite),
    }
    save("case.jpg", {title: pixels[90:-90, 60:-60] for title, pixels in panels.items()})


def scan():
    run(
        "phantoms patient --count 5 --spacing 4mm --patient",
        "locate patient/dicom patient/sections.csv -o on-mri --scan-mask patient/mask.nii.gz "
        "--seen-from inferior",
    )
    Image.open("on-mri/cuts.png").save(FOLDER / "scan.jpg", quality=85)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        torn(), case(), scan()
