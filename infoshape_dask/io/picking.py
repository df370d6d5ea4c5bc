"""Which of the files in a folder or an archive are read."""

import re
from collections.abc import Iterable

from infoshape_dask.io.formats import FORMATS, SEGMENTED
from infoshape_dask.io.packing import inner_name

# Hidden files, those that macOS adds to archives, Excel's lock files, and notes.
_NOT_DATA = re.compile(r"(^|/)(\.(?!/)|__MACOSX/|~\$|(readme|licen[cs]e)[^/]*$)", re.IGNORECASE)
_GENERAL = re.compile(r"(?<!\.mrk)\.(txt|csv|tsv|dat|xls[xm]?|ods|parquet|xml|json|am|rd\w+)$", re.IGNORECASE)
# Beside other files, these usually hold the same specimens again.
_BUNDLES = (".zip", ".npz", ".rds", ".rda", ".rdata")


def data_files(names: Iterable[str]) -> dict[str, bool]:
    """The names that may be of landmark files, in order, and whether each may as well hold something else."""
    given = {name for name in names if not _NOT_DATA.search(name)}
    plain = tuple(suffix for item in FORMATS for suffix in item.suffixes if suffix not in _BUNDLES)
    chosen = [
        name
        for name in given
        if inner_name(name).lower().endswith(plain)
        and (inner_name(name) == name or inner_name(name) not in given)
    ] or [name for name in given if name.lower().endswith(_BUNDLES)]
    # Beside files that can only be landmarks, images and meshes are what those were placed on.
    if any(not _GENERAL.search(inner_name(name)) and not name.lower().endswith(SEGMENTED) for name in chosen):
        chosen = [name for name in chosen if not name.lower().endswith(SEGMENTED)]
    return {name: bool(_GENERAL.search(inner_name(name))) for name in sorted(chosen, key=naturally)}


def naturally(name: str) -> list[str]:
    """Puts wing2 before wing10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.lower()), name]
