"""Reading a report without a browser."""

import re
from html.parser import HTMLParser

import infoshape_dask as isd

HOSTILE = ("<script>alert(1)</script>", "=1+1", "$x^$", '"it\'s" & -->', "翅 крыло", "{{ 7 * 7 }}")


class Page(HTMLParser):
    """The tags of a report, and its text: in all, inside figures, and by section."""

    def __init__(self, folder, whole=True):
        super().__init__()
        self.source = (folder / "report.html").read_text("utf-8")
        self.tags, self.drawn, self.sections, self._in_svg = [], [], {"head": ""}, False
        self.feed(self.source)
        self.text = " ".join(self.sections.values())
        assert ("could not be drawn" not in self.text) == whole
        assert not re.search(r"\b(nan|inf)\b", re.sub(r"base64,[^\"]*", "", self.source))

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
