"""Joining a table of the user's columns to specimens, by id."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infoshape_dask.cohorts.naming import ID, IMAGE, RECORD_ID, few
from infoshape_dask.io.formats.table import headings
from infoshape_dask.io.formats.table.bare import counts_up
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.tables import text_columns

_IMAGE_ENDING = r"(?i)\.(jpe?g|tiff?|png|bmp|gif|nef|cr2|ply|stl|obj)$"


def joined(
    specimens: Mapping[str, pa.Array], file: InputFile, id_column: str | None
) -> tuple[dict[str, pa.Array], list[str]]:
    """The table's other columns, in the order of `specimens`, and notes on the ids that match nothing."""
    table = text_columns(file)
    key, ids, wanted = _best_match(specimens, table, file, id_column)
    del table[key]
    if counts_up(table.get("column_1", pa.array([])).to_pylist()):  # R's row numbers
        del table["column_1"]
    rows = pc.index_in(wanted, ids, skip_nulls=True)
    if rows.null_count == len(rows):
        raise file.fault(
            f"none of its ids under {key} ({few(ids, 3)}) is a specimen's ({few(specimens[ID], 3)}); "
            "if another column holds them, set `metadata_id`"
        )
    used = pc.is_in(ids, wanted, skip_nulls=True)
    first = pc.index_in(ids, ids)
    for name, cells in table.items():
        differs = pc.and_(used, pc.not_equal(cells.fill_null(""), cells.take(first).fill_null("")))
        if (row := pc.index(differs, True).as_py()) >= 0:
            raise file.fault(f"specimen {ids[row]} has several rows, which differ in {name}")
    unmatched = {
        "specimens with no row": specimens[ID].filter(rows.is_null()),
        "ids that match no specimen": ids.filter(pc.invert(used)).drop_null(),
    }
    notes = [
        f"{file.location.name}: {what} ({len(ids):,}): {few(ids)}"
        for what, ids in unmatched.items()
        if len(ids)
    ]
    return {name: cells.take(rows) for name, cells in table.items()}, notes


def _as_written(ids: pa.Array) -> pa.Array:
    return ids


def _loosely(ids: pa.Array) -> pa.Array:
    """Without an image's ending, and with accents and spaces in one form: macOS has its own for file names."""
    return pc.utf8_normalize(pc.replace_substring_regex(ids, _IMAGE_ENDING, ""), "NFKD")


def _best_match(
    specimens: Mapping[str, pa.Array], table: dict[str, pa.Array], file: InputFile, id_column: str | None
) -> tuple[str, pa.Array, pa.Array]:
    """The table's id column, its ids and the specimens' ids, in whichever spelling matches most."""
    names = list(table)
    if not names:
        raise file.fault("has headings but no rows")
    if id_column:
        keys = [names[headings.column(names, id_column, file.origin)]]
    else:
        headed = (headings.find(names, [pattern]) for pattern in headings.SPECIMEN)
        keys = [names[index] for index in headed if index is not None]
        # Any other column of numbers could match numbered specimens by chance.
        worded = [name for name in names if pc.any(pc.match_substring_regex(table[name], r"\pL")).as_py()]
        keys = list(dict.fromkeys((keys or names[:1]) + worded))
    own = [specimens[name] for name in (ID, IMAGE, RECORD_ID) if name in specimens]
    best, most = (keys[0], table[keys[0]], own[0]), 0
    for key in keys:
        for wanted in own:
            for spelling in (_as_written, _loosely):
                pair = spelling(table[key]), spelling(wanted)
                if (count := np.count_nonzero(pc.is_in(pair[1], pair[0], skip_nulls=True))) == len(wanted):
                    return key, *pair
                if count > most:
                    best, most = (key, *pair), int(count)
    return best
