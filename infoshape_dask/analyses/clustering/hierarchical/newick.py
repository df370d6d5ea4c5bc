"""A linkage as Newick text."""

import re
from collections.abc import Sequence

import numpy as np

from infoshape_dask.geometry.arrays import Array


def newick_text(linkage: Array, names: Sequence[str]) -> str:
    """The tree over leaves with these `names`. A branch is as long as the difference of its ends' heights."""
    count = len(names)
    children = linkage[:, :2].astype(np.int64).tolist()
    heights = [0.0] * count + linkage[:, 2].tolist()
    # A stack of nodes and of text to follow them: a chain is deeper than Python's recursion.
    pending: list[int | str] = [";\n", len(heights) - 1]
    pieces = []
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif item < count:
            pieces.append(_quoted(names[item]))
        else:
            left, right = children[item - count]
            lengths = [heights[item] - heights[child] for child in (left, right)]
            pending += [f":{lengths[1]:.9g})", right, f":{lengths[0]:.9g},", left, "("]
    return "".join(pieces)


def _quoted(name: str) -> str:
    """Unquoted, an underscore would be read as a space. No line may break inside a name."""
    if re.fullmatch(r"[A-Za-z0-9.\-]+", name):
        return name
    return "'" + " ".join(name.splitlines()).replace("'", "''") + "'"
