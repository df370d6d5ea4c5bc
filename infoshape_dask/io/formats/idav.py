"""The .pts files of IDAV Landmark: a version, a count, then a label and a position on each line."""

from infoshape_dask.io.formats.base import Format, Specimens, begins, declared_count, numbered_lines
from infoshape_dask.io.formats.single import Point, specimen
from infoshape_dask.io.inputs import InputFile


def read(file: InputFile) -> Specimens:
    """One specimen. The program has already sampled its curves and patches, so their points are landmarks."""
    lines = numbered_lines(file.text())
    start = next(index for index, (_, line) in enumerate(lines) if line.lower().startswith("version"))
    (number, stated), *rows = lines[start + 1 :]
    count = declared_count(file.origin, stated, number)
    if len(rows) != count:
        raise file.fault(f"declares {count} points, but holds {len(rows)}")
    points = []
    for number, line in rows:
        label, *cells = line.rsplit(maxsplit=3)
        if len(cells) < 3:
            raise file.fault("expected a label and 3 coordinates", number)
        points.append(Point(cells, label, number))
    return specimen(file.origin, points)


FORMAT = Format((".pts",), begins(r"Version[ \t]+\d[\d.,]*[ \t]*\n\s*\d+[ \t]*$"), read)
