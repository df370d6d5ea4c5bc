"""Text to numbers, as people write them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from infoshape_dask.io.inputs import Origin

MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "?", ".", "-")
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{mark}]\d*)?$"
NUMERAL = "[-+\u2212]?" r"[.,]?\d[\d.,]*([eE][-+]?\d+)?"
_NUMERAL = re.compile(NUMERAL)
_CODE = r"^[+-]?(0\d|\d{16})"
_OTHER_MARK = {".": ",", ",": "."}


def is_numeral(cell: str) -> bool:
    """Whether a cell looks like a number, with either decimal mark."""
    return bool(_NUMERAL.fullmatch(cell.strip()))


def is_words(cell: str) -> bool:
    """Whether a cell is neither a number nor missing."""
    return not is_numeral(cell) and cell.lower() not in MISSING


def numbers(
    cells: pa.Array | Sequence[str], origin: Origin, line: Callable[[int], int | None]
) -> NDArray[np.float64]:
    """Coordinates from cells of text or numbers, NaN where missing. `line` gives the line of a cell."""
    cells = cells if isinstance(cells, pa.Array) else pa.array(cells, pa.string())
    values = _as_arrow_reads(cells, origin)
    if values is None:
        text = without_blanks(cells.cast(pa.string()))
        values = _as_arrow_reads(text, origin) or _written_freely(text, origin, line)
    result: NDArray[np.float64] = values.to_numpy(zero_copy_only=False, writable=True)
    if np.isinf(result).any():
        index = int(np.isinf(result).argmax())
        raise origin.fault(f"{str(cells[index])!r:.40} is infinite", line(index))
    return result


def _as_arrow_reads(cells: pa.Array, origin: Origin) -> pa.Array | None:
    if origin.options.decimal == "," and pa.types.is_string(cells.type):
        return None
    if pa.types.is_string(cells.type) and pc.min(lengths := pc.binary_length(cells)).as_py() == 0:
        cells = pc.if_else(pc.equal(lengths, 0), None, cells)  # a cast that fails is slow
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _written_freely(cells: pa.Array, origin: Origin, line: Callable[[int], int | None]) -> pa.Array:
    mark = origin.options.decimal or _decimal_mark(cells)
    if mark is None:
        index = pc.index(pc.match_substring(cells, ","), True).as_py()
        raise origin.fault(
            f"the comma in {str(cells[index])!r} may mark decimals or thousands; set `decimal` to , or .",
            line(index),
        )
    plain = _plain(cells, mark, told=bool(origin.options.decimal))
    index = pc.index(pc.match_substring_regex(plain, f"^(?:{NUMBER}|[+-]?(?i:inf|infinity))$"), False).as_py()
    if index >= 0:
        raise origin.fault(f"{str(cells[index])!r:.40} is not a number", line(index))
    return plain.cast(pa.float64())


def without_blanks(cells: pa.Array) -> pa.Array:
    """Trimmed cells, null where they say that a value is missing."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)


def _decimal_mark(cells: pa.Array) -> str | None:
    """The mark that the cells use, or None if their commas could be either."""
    commas = cells.filter(pc.match_substring(cells, ","))
    if not len(commas):
        return "."
    if not _all(commas, _GROUPED.format(group=",", mark=".")):
        return ","
    if pc.any(pc.match_substring(cells, ".")).as_py():
        return "."
    # Three decimals everywhere is a fixed format; 1,234 beside 987 is as likely to be pixels.
    return "," if len(commas) == len(cells) - cells.null_count else None


def _plain(cells: pa.Array, mark: str, told: bool = False) -> pa.Array:
    """Numbers as Arrow reads them. Other text stays text."""
    group = _OTHER_MARK[mark] + " '\u2019\xa0\u202f"
    grouped = pc.match_substring_regex(cells, _GROUPED.format(group=group, mark=mark))
    if mark == "," and not told:  # a lone 1.234 could as well be a typing slip
        grouped = pc.and_not(grouped, pc.match_substring_regex(cells, r"^[^,]*\.[^,]*$"))
    if pc.any(grouped).as_py():
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{group}]", ""), cells)
    cells = pc.replace_substring(cells, _OTHER_MARK[mark], "?")
    return pc.replace_substring(pc.replace_substring(cells, mark, "."), "\u2212", "-")


def may_be_thousands(cells: pa.Array) -> bool:
    """Whether the cells look like 1.250 and 987: pixels, in a country where a point marks thousands."""
    sample = cells.slice(0, 400).drop_null()
    if not _all(sample, r"^-?([1-9]\d{0,2}\.\d{3}|\d{0,3})$"):
        return False
    written = sample.to_pylist()
    # Of so many real decimals, some would have lost a last zero.
    return sum("." in cell for cell in written) >= 20 and any(
        cell.isdecimal() and int(cell) > 9 for cell in written
    )


def _all(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())


def typed(cells: pa.Array) -> NDArray[Any] | pa.Array:
    """A user's column as integers or floats if every cell is a number; otherwise the cells, as text.

    Codes with leading zeros, and integers too long for a float, stay text.
    """
    if is_words(str(next(iter(cells.drop_null()), ""))):
        return cells
    if (
        not cells.null_count and pc.all(pc.ascii_is_decimal(cells)).as_py()
    ):  # such as a million frames' numbers
        lengths = pc.binary_length(cells).to_numpy()
        is_code = lengths.max() > 15 or (np.asarray(pc.starts_with(cells, "0")) & (lengths > 1)).any()
        return cells if is_code else np.array(cells.cast(pa.int64()))
    distinct = cells.dictionary_encode(null_encoding="encode")
    given = without_blanks(distinct.dictionary)
    plain = _plain(given, mark) if (mark := _decimal_mark(given)) else given
    if not _all(plain, f"^{NUMBER}$") or pc.any(pc.match_substring_regex(plain, _CODE)).as_py():
        return cells
    values = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if not plain.null_count and _all(plain, r"^[+-]?\d+$"):
        values = values.astype(np.int64)
    return cells if np.isinf(values).any() else values[distinct.indices.to_numpy()]


def as_text(values: NDArray[Any]) -> pa.Array:
    """Values of any type as text, null where missing. Numbers keep every digit."""
    try:
        return pa.array(values, from_pandas=True).cast(pa.string())
    except pa.ArrowException:  # objects of mixed types
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def as_numpy(values: NDArray[Any] | pa.Array) -> NDArray[Any]:
    """Numbers as they are, and text as Python strings, empty where missing."""
    if isinstance(values, np.ndarray):
        return values
    return np.asarray(values.fill_null("").to_numpy(zero_copy_only=False))
