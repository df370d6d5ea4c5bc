"""Looking for digitising mistakes. They are named, never undone."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.preparation.steps.mean import Flags
from infoshape_dask.analyses.preparation.steps.procrustes import sample_of
from infoshape_dask.analyses.preparation.steps.swaps import FEWEST_LANDMARKS, FEWEST_SPECIMENS, SwapFinder
from infoshape_dask.cohorts.frame import is_aligned
from infoshape_dask.cohorts.moments import with_own
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import bytes_of, shape_blocks
from infoshape_dask.geometry.metrics.base import Shapes

_FINDINGS = {
    schema.INCOMPLETE: "with missing landmarks",
    schema.ESTIMATED: "with estimated landmarks",
    schema.MIRRORED: "mirrored",
    schema.OUTLIER: "isolated from the others",
    schema.DUPLICATE_OF: "with exactly the coordinates of an earlier one",
    schema.SWAPPED: "with two landmarks probably swapped",
}
_MOST_NAMED = 10


class Check(Analysis):
    """List the mirror images, isolated outliers, exact duplicates and swapped landmarks."""

    printed: ClassVar[bool] = True

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return check(cohort)

    def cost(self, size: Size) -> Cost:
        return Cost(size.values * 4e-8, disk=size.specimens * 16, driver_memory=size.specimens * 64)

    def summary(self, result: xr.Dataset) -> list[str]:
        found = [line for flag in _FINDINGS if flag.name in result for line in _finding(result, flag)]
        return found or ["No mirror images, outliers, duplicates or swapped landmarks were found."]


def check(cohort: xr.Dataset) -> xr.Dataset:
    """Look for digitising mistakes.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.

    Returns
    -------
    Each specimen's quality flags. `mirrored`, `outlier` and `incomplete` are those of `align`. `duplicate_of` is
    the id of the first specimen with exactly the same coordinates, and `swapped` names two landmarks, as in "3
    and 7". Both are otherwise empty.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> int(isd.check(cohort)["mirrored"].sum())
    0
    """
    cohort = schema.require_cohort(cohort)
    flagged = aligned(cohort)
    if not (is_aligned(cohort) and schema.SWAPPED.name in cohort):
        flagged = with_mistakes(flagged, cohort)
    variables = {flag.name: flagged.variables[flag.name] for flag in _FINDINGS if flag.name in flagged}
    return schema.dataset("check", variables, flagged, notes=flagged.attrs.get("notes", []))


def with_mistakes(cohort: xr.Dataset, raw: xr.Dataset) -> xr.Dataset:
    """An aligned `cohort` with `duplicate_of` and `swapped`, as found in the `raw` cohort that it came from."""
    raw = schema.require_cohort(raw).drop_vars(schema.COVARIANCE.name, errors="ignore")
    blocks = shape_blocks(raw).cache(bytes_of(raw))
    digitised = ~schema.column(cohort, schema.INCOMPLETE.name)
    if schema.ESTIMATED.name in cohort:
        digitised &= ~schema.column(cohort, schema.ESTIMATED.name).astype(bool)
    swapped = np.full(len(digitised), "", object)
    # Coordinates that are taken as they are need not be shapes at all.
    if (
        cohort.attrs.get("alignment")
        and digitised.sum() >= FEWEST_SPECIMENS
        and raw.sizes["landmark"] >= FEWEST_LANDMARKS
    ):
        _name_swaps(raw, blocks, digitised, swapped)
    cohort = with_own(cohort, schema.DUPLICATE_OF(_originals(raw, blocks)) | schema.SWAPPED(swapped))
    return schema.noted(cohort, *_finding(cohort, schema.DUPLICATE_OF), *_finding(cohort, schema.SWAPPED))


def _name_swaps(raw: xr.Dataset, blocks: Blocks[Shapes], complete: Flags, swapped: NDArray[Any]) -> None:
    finder = SwapFinder.of(sample_of(raw, blocks, complete))
    pairs = np.concatenate(list(blocks.map(finder.find).tracked("looking for swapped landmarks")))
    rows = np.flatnonzero(pairs[:, 0] >= 0)
    swapped[rows] = [f"{first} and {second}" for first, second in raw["landmark"].values[pairs[rows]]]


def _originals(raw: xr.Dataset, blocks: Blocks[Shapes]) -> NDArray[np.object_]:
    digests = np.concatenate(list(blocks.map(_digests).tracked("looking for duplicates")))
    codes = pd.factorize(digests)[0]
    # Codes count up as they first appear.
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]
    copies = np.flatnonzero((first != np.arange(len(codes))) & (digests != 0))
    originals = np.full(len(codes), "", object)
    if len(copies):
        wanted, position = np.unique(first[copies], return_inverse=True)
        originals[copies] = raw["specimen"].variable[wanted].values[position]
    return originals


def _digests(shapes: Shapes) -> NDArray[np.uint64]:
    """64 bits for each specimen's coordinates; 0 for one that has none."""
    flat = np.add(shapes.coordinates, 0.0, dtype=np.float64).reshape(len(shapes), -1)  # -0.0 becomes 0.0
    hashes = pd.util.hash_array(flat.ravel()).reshape(flat.shape) + np.uint64(1)
    hashes[np.isnan(flat)] = 0
    return np.asarray(
        hashes @ (np.random.default_rng(0).integers(1 << 64, size=flat.shape[1], dtype=np.uint64) | 1)
    )


def _finding(result: xr.Dataset, flag: schema.Variable) -> list[str]:
    values = schema.column(result, flag.name)
    rows = np.flatnonzero(values if values.dtype == bool else values != "")
    if not len(rows):
        return []
    details = None if values.dtype == bool else values[rows[:_MOST_NAMED]]
    ids = result["specimen"].variable[rows[:_MOST_NAMED]].values
    listed = (
        ids if details is None else [f"{name} ({detail})" for name, detail in zip(ids, details, strict=True)]
    )
    more = f" and {len(rows) - len(ids):,} more" * (len(rows) > len(ids))
    return [f"{schema.counted(len(rows), 'specimen')} {_FINDINGS[flag]}: {', '.join(listed)}{more}."]
