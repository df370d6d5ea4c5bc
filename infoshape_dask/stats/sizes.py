"""Which size may be used: the one that was measured, the file's own column, or none.

Coordinates that were exported aligned all have nearly one size, and specimens in another unit have sizes that mean
something else. A regression on either gives a confident and wrong answer.
"""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.flags import FEW, named
from infoshape_dask.engine import columns, taking
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.shape_blocks import gather, rows_of, shape_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array

MEASURED = schema.CENTROID_SIZE.name
# As MorphoJ, geomorph and people head the column, in lower case and without punctuation. The first is preferred.
_HEADINGS = ("centroidsizeinput", "centroidsize", "csize", "cs", "size")
_LOGGED = re.compile(r"l(?:og|n)(?:centroidsize|csize|cs|size)")
_FEWEST = 5  # specimens from whose sizes anything can be told
# Interquartile ranges of log size. In 46 real cohorts it was under 0.005 if they were aligned, and else over 0.035.
_SAME, _SAME_NEAR_ONE = 0.01, 0.03
# Between neighbouring sizes: the greatest in a real cohort of one unit was a factor of 1.7.
_JUMP = np.log(4.0)
_OTHER_UNIT = np.log(2.0)  # between the means of two sets of sizes; an inch is 2.54 cm
_APART = 4.5  # deviations between those means: cutting one uniform set in two gives 3.5
_ALIKE = 0.25  # the squared distance between the sets' mean shapes, in variances within them
_SAMPLE = 200  # of each set's shapes
_MOST_JUDGED = 200_000  # sizes: more are sampled


@dataclass(frozen=True)
class Sizes:
    """The sizes of an aligned cohort's specimens, or the reason why it has none that can be compared."""

    cohort: xr.Dataset
    column: str = MEASURED  # where they are
    fault: str = ""  # a clause, such as "the specimens do not all have a scale in one unit"
    other_unit: tuple[int, ...] = ()  # the rows that seem to be in another unit than the rest

    @classmethod
    def of(cls, cohort: xr.Dataset) -> Self:
        """The measured sizes if they are sound, and otherwise those in the file's own column if they are."""
        if cohort.attrs.get("size_usable") is False:
            found = cls(cohort, fault="the specimens do not all have a scale in one unit")
        elif MEASURED not in cohort:
            found = cls(cohort, fault="the coordinates were taken as aligned, so no size was measured")
        else:
            found = cls(cohort, MEASURED, *_fault(cohort, MEASURED))
        own = own_column(cohort) if found.fault else None
        return cls(cohort, own, *_fault(cohort, own)) if own else found

    @cached_property
    def values(self) -> Column:
        """NaN where a specimen has none, and everywhere if there is a `fault`."""
        count = self.cohort.sizes["specimen"]
        return columns.scattered(count, [], [], np.nan) if self.fault else sizes_in(self.cohort, self.column)

    @property
    def notes(self) -> list[str]:
        """What to tell a user whose analysis used these sizes."""
        return [] if self.fault else source_noted(self.column)


def source_noted(column: str) -> list[str]:
    """A note if sizes came from a `column` of the user's."""
    note = f"Sizes were taken from the column {column}, since the coordinates do not give them."
    return [note] * (column != MEASURED)


def usable_sizes(cohort: xr.Dataset, purpose: str) -> Sizes:
    """The sizes of an aligned cohort, or an error that begins "cannot `purpose`"."""
    sizes = Sizes.of(cohort)
    if sizes.fault:
        raise InfoshapeError(
            f"cannot {purpose}: {sizes.fault}. Give coordinates in one unit and at their own size, or the true "
            "sizes in a column called centroid_size"
        )
    return sizes


def comparable_sizes(
    cohort: xr.Dataset, least: float, greatest: float, purpose: str, fitted: str = ""
) -> Column:
    """The sizes of new specimens, however few, for a model whose own ran from `least` to `greatest`.

    The column that it was `fitted` on is tried first.
    """
    measured = MEASURED in cohort and cohort.attrs.get("size_usable") is not False
    names = [name for name in (MEASURED * measured, own_column(cohort)) if name]
    first = fitted if fitted in names else Sizes.of(cohort).column
    cause = "the specimens have no size, or not all in one unit"
    for column in sorted(names, key=lambda name: name != first):
        values = sizes_in(cohort, column)
        far = (np.log(values / greatest) > _JUMP) | (np.log(least / values) > _JUMP)
        if not len(row := taking.marked(far, 1)[0]):
            return values
        ids, size = named(cohort, far, FEW)[0], taking.take(values, row)[0]
        cause = (
            f"specimen {ids} has a size such as {size:.3g}, and those that were "
            f"fitted lie between {least:.3g} and {greatest:.3g}. Give all in one unit, at their own size"
        )
    raise InfoshapeError(f"cannot {purpose}: {cause}")


def own_column(cohort: xr.Dataset) -> str | None:
    """The user's column of sizes, if there is one."""
    names = {_plain(name): name for name in schema.user_columns(cohort) if cohort[name].dtype.kind in "iuf"}
    found = [*(key for key in _HEADINGS if key in names), *filter(_LOGGED.fullmatch, names)]
    return names[found[0]] if found else None


def sizes_in(cohort: xr.Dataset, column: str) -> Column:
    """A column of sizes or their logarithms, as sizes. Any that is not positive is NaN."""
    return columns.derived(partial(_as_sizes, column), float, columns.named(cohort, column))


def _as_sizes(column: str, values: NDArray[Any]) -> Array:
    with np.errstate(over="ignore"):
        sizes = np.exp(values, dtype=float) if _LOGGED.fullmatch(_plain(column)) else values.astype(float)
    return np.where(np.isfinite(sizes) & (sizes > 0), sizes, np.nan)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _fault(cohort: xr.Dataset, column: str) -> tuple[str, tuple[int, ...]]:
    """What is wrong with a column of sizes, if anything, and the rows that are in another unit."""
    count = cohort.sizes["specimen"]
    given = [cohort.variables[name].data for name in (column, schema.INCOMPLETE.name)]
    rows = (
        np.arange(count)
        if count <= _MOST_JUDGED
        else np.unique(np.random.default_rng(0).integers(count, size=_MOST_JUDGED))
    )
    logs = _logs(column, *taking.take_all(given, rows))
    known = np.sort(logs[np.isfinite(logs)])
    if not len(known):
        return "no specimen has a size", ()
    for cut in _cuts(known):
        small, large = known[:cut], known[cut:]
        sides = rows[logs <= small[-1]], rows[logs >= large[0]]
        if large[0] - small[-1] > _JUMP or (_two_sets(small, large) and _alike(cohort, *sides)):
            sign, border = 1 if len(large) < len(small) else -1, (small[-1] + large[0]) / 2
            odd = taking.marked(columns.derived(partial(_beyond, column, border, sign), bool, *given))[0]
            return (
                f"{schema.counted(len(odd), 'specimen')} may be in another unit, being "
                f"{np.exp(np.median(large) - np.median(small)):,.1f} times {'larger' if sign > 0 else 'smaller'} "
                f"than the rest: {schema.named(cohort, odd)}",
                tuple(odd.tolist()),
            )
    if column == MEASURED and _scaled(known):
        low, high = np.exp(known[[0, -1]])
        return f"the coordinates were scaled before they were read, to sizes of {low:.3g} to {high:.3g}", ()
    return "", ()


def _logs(column: str, values: NDArray[Any], incomplete: NDArray[np.bool_]) -> Array:
    return np.where(incomplete, np.nan, np.log(_as_sizes(column, values)))


def _beyond(column: str, border: float, sign: int, *given: NDArray[Any]) -> NDArray[np.bool_]:
    return sign * (_logs(column, *given) - border) > 0


def _scaled(logs: Array) -> bool:
    """Whether sizes are as nearly the same as a superimposition leaves them."""
    low, middle, high = np.quantile(logs, [0.25, 0.5, 0.75])
    near_one = abs(middle) < 0.05
    return bool(high - low < (_SAME_NEAR_ONE if near_one else _SAME * (len(logs) >= _FEWEST)))


def _cuts(logs: Array) -> list[int]:
    """Where sorted sizes might part: at the widest gap, and where two sets leave the least variance."""
    if len(logs) < _FEWEST or logs[-1] - logs[0] < _OTHER_UNIT:
        return []
    counts = np.arange(1.0, len(logs))
    between = np.square(np.cumsum(logs - logs.mean())[:-1]) / (counts * (len(logs) - counts))
    return [int(np.diff(logs).argmax()) + 1, int(between.argmax()) + 1]


def _two_sets(small: Array, large: Array) -> bool:
    within = (small.var() * len(small) + large.var() * len(large)) / (len(small) + len(large) - 2)
    # The extremes of one set lie far out by themselves, so a few specimens must stand well clear of it.
    fewer = min(len(small), len(large))
    apart = max(_APART, 2 + np.sqrt(2 * np.log((len(small) + len(large)) / fewer)))
    clear = large[0] - small[-1] > _OTHER_UNIT / fewer or fewer >= _FEWEST
    return bool(clear and large.mean() - small.mean() > max(_OTHER_UNIT, apart * np.sqrt(within)))


def _alike(cohort: xr.Dataset, *sides: NDArray[np.intp]) -> bool:
    """Whether two sets have much the same shape, as specimens of truly different size do not."""
    removed = (
        each["column"] for entry in cohort.attrs.get(schema.ADJUSTMENTS, []) for each in entry["covariates"]
    )
    if MEASURED in removed:  # and with it their difference
        return False
    blocks, means, squares, counts = shape_blocks(cohort), [], 0.0, []
    for side in sides:
        shapes = gather(blocks, rows_of(cohort), side[:: -(-len(side) // _SAMPLE)]).coordinates
        shapes = shapes - shapes.mean(axis=1, keepdims=True)
        shapes = shapes / np.linalg.norm(shapes, axis=(1, 2), keepdims=True)
        means.append(shapes.mean(axis=0))
        squares += np.square(shapes - means[-1]).sum()
        counts.append(len(shapes))
    by_chance = 1 / counts[0] + 1 / counts[1]
    return bool(np.square(means[0] - means[1]).sum() < (_ALIKE + by_chance) * squares / (sum(counts) - 2))
