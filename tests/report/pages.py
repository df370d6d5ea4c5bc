"""Reading a report without a browser."""

import re
from contextlib import contextmanager
from html.parser import HTMLParser

import infoshape_dask as isd

HOSTILE = ("<script>alert(1)</script>", "=1+1", "$x^$", '"it\'s" & -->', "翅 крыло", "{{ 7 * 7 }}")


class Page(HTMLParser):
    """The tags of a report, and its text: in all, inside figures, and by section."""

    def __init__(self, folder, whole=True):
        super().__init__()
        self.source = (folder / "report.html").read_text("utf-8")
        self.tags, self.drawn, self.sections, self._in_svg = [], [], {"head": ""}, False
        # What a reader without scripts gets.
        self.static = re.sub(r"<(script|template)\b.*?</\1>", "", self.source, flags=re.DOTALL)
        self.feed(self.static)
        self.text = " ".join(self.sections.values())
        assert ("could not be drawn" not in self.text) == whole
        assert not re.search(r"\b(nan|inf)\b", re.sub(r"base64,[^\"]*", "", self.static))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._in_svg |= tag == "svg"
        if tag in ("header", "section"):
            self.sections[dict(attributes).get("id", tag)] = ""

    def handle_endtag(self, tag):
        self._in_svg &= tag != "svg"

    def handle_data(self, data):
        self.sections[list(self.sections)[-1]] += data
        if self._in_svg:
            self.drawn.append(data)


def reported(cohort, folder, analyses, **job):
    """The page of a job on `cohort`."""
    isd.save(cohort, folder / "cohort.zarr")
    isd.run({"input": folder / "cohort.zarr", "output": folder / "out", "analyses": analyses, **job})
    return Page(folder / "out")


@contextmanager
def visited(browser, folder):
    """The page in a browser, which must fetch nothing, log nothing and show no dialog."""
    page, events = browser.new_page(viewport={"width": 1000, "height": 800}), []
    page.on(
        "request", lambda request: request.url.startswith(("blob:", "data:")) or events.append(request.url)
    )
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("#explorer[data-ready]")
    yield page
    page.close()
    assert events == [(folder / "report.html").as_uri()], events
