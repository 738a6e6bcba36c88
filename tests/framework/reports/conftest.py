import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def watched(browser, **options):
    """Yield a page on which no script may fail, and nothing may be fetched from elsewhere."""
    page, faults = browser.new_page(**options), []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    # Pictures are abandoned when the overview goes on to a run at once.
    page.on("requestfailed", lambda request: "ABORTED" in request.failure or faults.append(request))
    own = "file:", "data:", "http://127.0.0.1:"
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def page(browser):
    yield from watched(browser, viewport={"width": 1200, "height": 900})


@pytest.fixture
def phone(browser):
    size = {"width": 390, "height": 700}
    yield from watched(
        browser, viewport=size, has_touch=True, is_mobile=True, device_scale_factor=2
    )
