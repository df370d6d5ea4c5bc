"""The file `latest`, which stands in place of a date and names a dated job's last successful output."""

import re

from infoshape_dask.io.location import Location

LATEST = "latest"
LABEL = r"(\d{4}-\d\d-\d\d)(?:\.(\d+))?"  # a day, and from its second run on a number
_MOST_POINTER_BYTES = 32


def followed(place: Location) -> Location:
    """The output that a `latest` file names, also in a longer path; any other place as it is."""
    pointer = place
    while LATEST in pointer.url and pointer != pointer.parent:
        if label := label_in(pointer):
            start, _, end = pointer.url.rpartition(LATEST)
            return followed(Location(start + label + end + place.url.removeprefix(pointer.url)))
        pointer = pointer.parent
    return place


def label_in(pointer: Location) -> str | None:
    """The dated name in a pointer; None if this is anything else."""
    if 0 < pointer.size() <= _MOST_POINTER_BYTES:
        text = (pointer.read() or b"").decode(errors="replace").strip()
        return text if re.fullmatch(LABEL, text) else None
    return None
