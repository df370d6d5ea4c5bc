"""Joining a table of the user's columns to specimens, by id."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infoshape_dask import schema
from infoshape_dask.cohorts.naming import ID, IMAGE, RECORD_ID, few, only_count, without_folders
from infoshape_dask.cohorts.strays import without_strays
from infoshape_dask.io.formats import SUFFIXES
from infoshape_dask.io.formats.table import headings
from infoshape_dask.io.formats.table.bare import counts_up
from infoshape_dask.io.inputs import InputFile
from infoshape_dask.io.tables import text_columns

_ENDINGS = "|".join(["jpe?g|tiff?|png|bmp|gif|nef|cr2|ply|stl|obj|mrk", *(suffix[1:] for suffix in SUFFIXES)])

_Match = tuple[str, pa.Array, pa.Array]  # a column of the table, its ids, and the specimens' ids, spelt alike


def joined(
    specimens: Mapping[str, pa.Array], file: InputFile, id_column: str | None, counted: bool
) -> tuple[dict[str, pa.Array], list[str]]:
    """The table's other columns, in the order of `specimens`, and notes on the ids that match nothing.

    `counted` says that ids which are numbers may only be a program's count of its records.
    """
    table, notes = text_columns(file), list[str]()
    if _lacks_headings(table, specimens):
        table = {f"column_{name}": cells for name, cells in text_columns(file, headed=False).items()}
        notes.append(f"{file.location.name} has no headings, so its columns are {', '.join(table)}")
    key, ids, wanted = _best_match(specimens, table, file, id_column, counted)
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
    notes += [
        f"{file.location.name}: {what} ({len(ids):,}): {few(ids)}"
        for what, ids in unmatched.items()
        if len(ids)
    ]
    columns = {}
    for name, cells in table.items():
        columns[name], blanked = without_strays(name, cells.take(rows), lambda row: f"specimen {wanted[row]}")
        notes += blanked
    return columns, notes


def _loosely(ids: pa.Array) -> pa.Array:
    """Without quotes or a file's ending, and with accents and spaces in one form: macOS has its own."""
    bare = pc.replace_substring_regex(pc.utf8_trim(ids, "'\""), rf"(?i)(\.({_ENDINGS}))+$", "")
    return pc.utf8_normalize(bare, "NFKD")


def _spellings(listed: pa.Array, wanted: pa.Array) -> Iterator[tuple[pa.Array, pa.Array]]:
    yield listed, wanted
    yield (listed := _loosely(listed)), (wanted := _loosely(wanted))
    # Where both have folders, those tell files of one name apart.
    if sum(bool(pc.any(pc.match_substring_regex(ids, r"[/\\]")).as_py()) for ids in (listed, wanted)) == 1:
        yield without_folders(listed), without_folders(wanted)


def _matches(listed: pa.Array, wanted: pa.Array) -> int:
    return int(np.count_nonzero(pc.is_in(wanted, listed, skip_nulls=True)))


def _lacks_headings(table: Mapping[str, pa.Array], specimens: Mapping[str, pa.Array]) -> bool:
    """Whether what was taken for a heading is a specimen's id, like the cells below it."""
    own = [specimens[name] for name in (ID, IMAGE) if name in specimens]
    # Spelling a million ids anew takes seconds, so the cells are compared only for a heading that could be one.
    for name, cells in table.items():
        stem = without_folders(_loosely(pa.array([name])))[0].as_py()
        for wanted in (ids for ids in own if pc.any(pc.match_substring(ids, stem)).as_py()):
            if all(
                any(_matches(*pair) for pair in _spellings(ids, wanted)) for ids in (pa.array([name]), cells)
            ):
                return True
    return False


def _best_match(
    specimens: Mapping[str, pa.Array],
    table: dict[str, pa.Array],
    file: InputFile,
    id_column: str | None,
    counted: bool,
) -> _Match:
    """The table's id column, its ids and the specimens' ids, in whichever spelling matches most."""
    names = list(table)
    if not names:
        raise file.fault("has headings but no rows")
    found = (headings.find(names, [pattern]) for pattern in headings.SPECIMEN)
    headed = [names[index] for index in found if index is not None]
    if id_column:
        keys = [names[headings.column(names, id_column, file.origin)]]
    else:
        # Any other column of numbers could match numbered specimens by chance.
        worded = [name for name in names if pc.any(pc.match_substring_regex(table[name], r"\pL")).as_py()]
        keys = list(dict.fromkeys((headed or names[:1]) + worded))
    best, most, counters = (keys[0], table[keys[0]], specimens[ID]), 0, []
    # A file's name is the key only where no id is.
    for kinds in (ID, IMAGE, RECORD_ID), (schema.SOURCE_FILE.name,):
        for key, kind in ((key, kind) for key in keys for kind in kinds if kind in specimens):
            if not id_column and _by_chance(table[key], specimens[kind], key in headed, counted):
                spelt = _spellings(table[key], specimens[kind])
                counters += [key] * any(_matches(*pair) for pair in spelt)
                continue
            for pair in _spellings(table[key], specimens[kind]):
                if (count := _matches(*pair)) == len(specimens[kind]):
                    return key, *pair
                if count > most:
                    best, most = (key, *pair), count
        if most:
            return best
    if counters:
        raise file.fault(
            f"no column holds the specimens' ids ({few(specimens[ID], 3)}). The numbers under {counters[0]} match "
            f"a count of records, perhaps by chance; if they do mean the same specimens, set `metadata_id` to "
            f"{counters[0]}"
        )
    return best


def _by_chance(listed: pa.Array, wanted: pa.Array, headed_as_ids: bool, counted: bool) -> bool:
    """Whether either side only counts, so that the two would match whatever they meant."""
    numbers_rows = only_count(listed) and (len(listed) < 3 or counts_up(listed.to_pylist()))
    if counted:
        return numbers_rows or only_count(wanted)
    zeros = {pc.any(pc.equal(ids, "0")).as_py() for ids in (listed, wanted)}
    return numbers_rows and (not headed_as_ids or (only_count(wanted) and len(zeros) > 1))
