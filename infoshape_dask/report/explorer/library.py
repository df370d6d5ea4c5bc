"""plotly.js, taken from its own package and packed for the page."""

import base64
import hashlib
import zlib
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple


class Library(NamedTuple):
    packed: str  # deflated, in base 64: under half the size of the text
    permit: str  # by which the page's security policy lets it run


def permit(script: bytes) -> str:
    """The entry in a content security policy that allows exactly this script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


@cache
def library() -> Library:
    """Read as a file, since importing plotly would take longer than the whole report."""
    file = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    script = file.read_text("utf-8").encode()  # with line ends as a browser will see them
    return Library(base64.b64encode(zlib.compress(script, 1)).decode(), permit(script))
