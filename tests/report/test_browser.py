"""The page in a real browser."""

import pytest

from tests.report.pages import HOSTILE, visited


@pytest.fixture(scope="module")
def visit(browser, everything):
    with visited(browser, everything.output.path) as page:
        yield page


def test_without_scripts_and_in_print_the_findings_and_figures_show(browser, everything, visit):
    plain = browser.new_page(java_script_enabled=False)
    plain.goto(visit.url)
    visit.emulate_media(media="print")
    for page in (plain, visit):
        assert page.locator("h1").is_visible()
        assert page.locator("figure .panels > div > svg:visible").count() > 80
        assert not page.locator("#explorer").is_visible()
        assert not page.locator("button:visible").count()
    visit.emulate_media(media="screen")
    plain.close()


def test_figures_are_drawn(visit):
    page = visit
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
        "figure .panels svg",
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
    page = visit
    assert page.locator("script").count() == 3  # the data, our script and the library
    assert set(HOSTILE) <= set(page.locator("svg text, svg title").all_text_contents())


@pytest.mark.parametrize("width", [375, 1000])
def test_the_page_fits_its_window(visit, width):
    page = visit
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
