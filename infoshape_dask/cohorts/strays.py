"""Cells such as #DIV/0! or "unknown" in a column of numbers, which would turn all of it into categories."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from infoshape_dask.io.numerals import NUMERAL, typed, without_blanks

# The errors of Excel in any language, and of LibreOffice.
_ERROR = r"^(#[¡¿]?\pL[\pL\d_/. ]*[!?]|#(N/?[ABDV]|Н/Д|SAKNAS)|#{3,}|Err:\d{3})$"
_UNKNOWN = r"(?i)^(unk(nown)?|missing|n\.? ?[ad]\.?|n/d|not \w+|no data|[-+]?inf|[-–—?]+|<na>)$"
_CODE = r"^(\d+[-_./]?\pL|\pL{1,3}[-_]?\d+|\d+[-_./]\d+)$"


def without_strays(name: str, cells: pa.Array, place: Callable[[int], str]) -> tuple[pa.Array, list[str]]:
    """A column with such cells blank, and a note that names them. `place` says where a row stands."""
    if _are_numbers(cells[:100]) and _are_numbers(cells):  # a cast that fails is slow
        return cells, []
    encoded = cells.dictionary_encode(null_encoding="encode")
    given, rows = without_blanks(encoded.dictionary), encoded.indices.to_numpy()
    is_number, stray = _matching(given, f"^(?:{NUMERAL})$"), _matching(given, _ERROR)
    words = np.asarray(given.is_valid()) & ~is_number & ~stray
    if words.any() and is_number.any() and isinstance(typed(given.filter(is_number)), np.ndarray):
        counts, other = np.bincount(rows), words & ~_matching(given, _UNKNOWN)
        few = is_number.sum() >= 5 and counts[other].sum() <= max(counts[is_number].sum() // 10, 1)
        # 12b among 11, 12 and 13 is one more name, but among 1.5 and 2.25 it is a slip.
        coded = _matching(given, _CODE)[other].all() and not _matching(given, "[.,]")[is_number].any()
        if not other.any() or (few and not coded):
            stray |= words
        elif few:
            row = int(other[rows].argmax())
            return cells, [f"{name} is kept as text, not numbers, for {str(cells[row])!r:.40} ({place(row)})"]
    if not len(found := np.flatnonzero(stray[rows])):
        return cells, []
    named = ", ".join(f"{str(cells[row])!r:.40} ({place(row)})" for row in found[:3].tolist())
    more = f" and {len(found) - 3:,} more" * (len(found) > 3)
    return pc.if_else(stray[rows], None, cells), [f"{name} is blank where it holds {named}{more}"]


def _are_numbers(cells: pa.Array) -> bool:
    try:
        return not pc.any(pc.is_inf(cells.cast(pa.float64()))).as_py()
    except pa.ArrowInvalid:
        return False


def _matching(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.array(pc.match_substring_regex(cells, pattern).fill_null(False))
