"""CSV that a spreadsheet opens without running any of it."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from infoshape_dask.io.numerals import NUMBER, as_text

# An apostrophe before such a cell makes it text. Cells that look guarded already get one more,
# so that taking one away always gives the original.
_SIGNS = "=+-@"
_FORMULA = rf"'*(?:\s*[{re.escape(_SIGNS)}]|[\t\r])"
# Semicolons and tabs too: where they are the delimiter, a formula could follow one.
_QUOTED = '"\n\r;\t'


def csv_bytes(columns: Mapping[str, ArrayLike], header: bool = True, delimiter: str = ",") -> bytes:
    """Rows of UTF-8 CSV. A long table is the blocks of its rows joined, the first with `header`."""
    rows = joined([cells(values, delimiter) for values in columns.values()], delimiter)
    return header_row(list(columns), delimiter) + rows if header else rows


def header_row(names: list[str], delimiter: str) -> bytes:
    """One line of headings."""
    return delimiter.join(cells(np.array(names, object), delimiter).to_pylist()).encode() + b"\n"


def cells(values: ArrayLike | pa.Array, delimiter: str = ",") -> pa.Array:
    """Values as cells of CSV. Numbers keep every digit, and missing values are empty."""
    array = values if isinstance(values, pa.Array) else np.asarray(values)
    text = (array if isinstance(array, pa.Array) else as_text(array)).fill_null("")
    if (isinstance(array, np.ndarray) and array.dtype.kind in "biufM") or _are_plain(text, delimiter):
        return text
    risky = pc.and_not(
        pc.match_substring_regex(text, f"^{_FORMULA}"), pc.match_substring_regex(text, f"^{NUMBER}$")
    )
    text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f"[{_QUOTED}{re.escape(delimiter)}]"), quoted, text)


def _are_plain(text: pa.Array, delimiter: str) -> bool:
    """Whether the cells surely need neither a guard nor quotes, which their bytes tell far sooner than a pattern."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    content = bytes(data[starts[0] : starts[-1]]) if data else b""
    firsts = np.frombuffer(content + b"\0", np.uint8)[starts - starts[0]].tobytes()
    return not any(mark in content for mark in (_QUOTED + delimiter).encode()) and not any(
        mark in firsts for mark in f"' \f{_SIGNS}".encode()
    )


def joined(columns: list[pa.Array | str], delimiter: str) -> bytes:
    """Lines of text from columns of cells."""
    lines = pc.binary_join_element_wise(*columns, delimiter)
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
    return b"".join([text, b"\n" * bool(len(lines))])


def unguarded(text: pa.Array) -> pa.Array:
    """Trimmed cells without the apostrophe that `cells` put before a formula. Empty ones are null."""
    text = pc.utf8_trim_whitespace(text.cast(pa.string()))
    if pc.any(pc.starts_with(text, "'")).as_py():
        text = pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")
    return pc.if_else(pc.equal(text, ""), None, text)
