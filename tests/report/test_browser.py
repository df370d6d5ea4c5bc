"""The page in a real browser."""

import shutil

import pytest

from tests.report.pages import HOSTILE


@pytest.fixture(scope="module")
def visit(everything):
    """The open page, and all that the browser requested, logged or showed in a dialog."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("there is no Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(
            viewport={"width": 1000, "height": 800}
        )
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.goto((everything.output.path / "report.html").as_uri())
        # Only after the load: on a busy machine the network is idle while the page is still being parsed.
        page.wait_for_load_state("networkidle")
        yield page, events


def test_nothing_is_fetched_or_logged(visit):
    page, events = visit
    assert events == [page.url]


def test_figures_are_drawn(visit):
    page, _ = visit
    titles = page.locator("figure:has(.panels) h3").all_inner_texts()
    for title in (
        "The aligned landmarks",
        "What sets each cluster apart",
        "The dendrogram",
        "The ordered matrix",
    ):
        assert title in titles
    # Each panel's content fills a fair part of its box, and stays near it.
    boxes = page.eval_on_selector_all(
        ".panels svg",
        """all => all.map(svg => {
            const ink = svg.getBBox(), {width, height} = svg.viewBox.baseVal;
            return [ink.width / width, ink.x, ink.y, width - ink.x - ink.width, height - ink.y - ink.height];
        })""",
    )
    assert len(boxes) > 80
    assert min(box[0] for box in boxes) > 0.5
    assert min(min(box[1:]) for box in boxes) > -60
    sizes = page.eval_on_selector_all(
        "svg image",
        """all => Promise.all(all.map(async part => {
            const image = Object.assign(new Image(), {src: part.getAttribute("href")});
            await image.decode();
            return image.naturalWidth;
        }))""",
    )
    assert 71 in sizes  # the matrix of the complete specimens


def test_users_text_is_shown_as_it_is(visit):
    page, _ = visit
    assert page.locator("script").count() == 0
    assert set(HOSTILE) <= set(page.locator("svg text, svg title").all_text_contents())


@pytest.mark.parametrize("width", [375, 1000])
def test_the_page_fits_its_window(visit, width):
    page, _ = visit
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
