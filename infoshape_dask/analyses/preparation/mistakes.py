"""The digitising mistakes that are named beside a cohort: landmarks out of order, duplicates and other units."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import FAULT, Chain, Learnt
from infoshape_dask.analyses.preparation.steps.ordering import ORDERING, Ordering
from infoshape_dask.analyses.preparation.steps.survey import complete_sample
from infoshape_dask.analyses.preparation.steps.swaps import FEWEST_LANDMARKS, FEWEST_SPECIMENS, SwapFinder
from infoshape_dask.cohorts.flags import MISSING, named, told
from infoshape_dask.cohorts.frame import Frame, has_landmarks, superimposition_of
from infoshape_dask.cohorts.moments import with_own
from infoshape_dask.engine import columns, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.joins import repeats
from infoshape_dask.engine.shape_blocks import bytes_of, rows_of, shape_blocks
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import kernel, read_only
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.stats.sizes import Sizes

DIGEST, _MOVE = "digest", "move"  # the measures of a search
_PHRASES = {
    schema.DUPLICATE_OF: "with exactly the coordinates of an earlier one",
    schema.SWAPPED: "with two landmarks probably swapped",
}


def with_mistakes(cohort: xr.Dataset, raw: xr.Dataset) -> xr.Dataset:
    """An aligned `cohort` with the mistakes that are found in the `raw` cohort that it came from."""
    raw = schema.require_cohort(raw).drop_vars(schema.COVARIANCE.name, errors="ignore")
    # Coordinates that are taken as they are need not be shapes at all.
    searched = superimposition_of(cohort) is not None and has_landmarks(raw)
    raw = Frame.of(cohort).matched(raw) if searched else raw
    blocks, rows, count = shape_blocks(raw).cache(bytes_of(raw)), rows_of(raw), raw.sizes["specimen"]
    search, relabelled = Search(), []
    if searched:
        frame = Frame.of(cohort)
        chain = Chain.of((step for step in frame.steps if step["step"] == ORDERING), frame.learnt)
        search = Search.of(chain, chain.apply(Shapes(complete_sample(raw, blocks)))[0].coordinates)
    if search.ordering:
        relabelled = [Blocks.of(cohort.variables[schema.RELABELLED.name].data, rows)]
    found = columns.kept(blocks.zip(*relabelled).map(search.block), rows, count, "looking for mistakes")
    return with_found(cohort, raw, found)


def with_found(cohort: xr.Dataset, raw: xr.Dataset, found: Learnt) -> xr.Dataset:
    """An aligned `cohort` with what a `Search` has `found` in the `raw` one."""
    count = raw.sizes["specimen"]
    copies, firsts = repeats(found[DIGEST])
    originals = taking.take(raw.variables["specimen"].data, firsts)
    swapped = columns.derived(partial(_described, schema.landmark_names(raw)), object, found[_MOVE])
    variables = schema.DUPLICATE_OF(columns.scattered(count, copies, originals, "")) | schema.SWAPPED(swapped)
    cohort = with_own(cohort, variables)
    notes = findings(cohort)
    if (sizes := Sizes.of(cohort)).other_unit:
        cohort = with_own(cohort, schema.OTHER_UNIT(columns.scattered(count, sizes.other_unit, True, False)))
        notes.append(unusable(sizes.fault))
    return schema.noted(cohort, *notes)


def marks(source: xr.Dataset, flag: schema.Variable) -> tuple[columns.Column, columns.Column]:
    """The column that marks a finding's specimens, and the one that says more of each, or None.

    `swapped` tells what was out of order whether or not it was put back, so it is a finding only where it was not.
    """
    column = source.variables[flag.name].data
    if flag is schema.SWAPPED and schema.RELABELLED.name in source:
        return columns.derived(_left, bool, column, source.variables[schema.RELABELLED.name].data), column
    if flag is schema.RELABELLED and schema.SWAPPED.name in source:
        return column, source.variables[schema.SWAPPED.name].data
    return column, None if column.dtype == bool else column


def findings(source: xr.Dataset) -> list[str]:
    """Sentences on what was out of order, the duplicates and the suspected swaps, where there are any."""
    lines = []
    if schema.RELABELLED.name in source:
        relabelled, swapped = marks(source, schema.RELABELLED)
        ids, count = named(source, columns.derived(_undone, bool, swapped, relabelled), details=swapped)
        lines += [f"The landmarks that were out of order: {ids}."] * bool(count)
    for flag, phrase in _PHRASES.items():
        column, details = marks(source, flag)
        lines += told(source, column, phrase, details)
    return lines


def unusable(fault: str) -> str:
    return f"Size cannot be used: {fault}."


def _undone(swapped: NDArray[Any], relabelled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray((swapped != "") & relabelled)


def _left(swapped: NDArray[Any], relabelled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray((swapped != "") & ~relabelled)


@dataclass(frozen=True)
class Search:
    """Gives each specimen a digest, and the move that restores its order as one number, which is 0 for none."""

    ordering: Ordering | None = None
    swaps: SwapFinder | None = None

    @staticmethod
    def of(chain: Chain, sample: Array) -> "Search":
        """For a frame with this `chain`, from a complete `sample` that is in order but otherwise as it was read."""
        ordering = next((step for step in chain.steps if isinstance(step, Ordering)), None)
        if len(sample) < FEWEST_SPECIMENS or sample.shape[1] < FEWEST_LANDMARKS:
            return Search(ordering)
        return Search(ordering, SwapFinder.of(sample))

    def beside(self, block: tuple[Any, ...]) -> tuple[Shapes, Learnt]:
        """From shapes as they were read and what a chain made of them: the latter, with the search's measures too."""
        raw, (shapes, measures) = block
        if (measures[FAULT] > MISSING).any():  # the cohort is about to be refused
            raw = shapes
        return shapes, measures | self.block((raw, measures.get(schema.RELABELLED.name)))

    def block(self, block: tuple[Any, ...]) -> Learnt:
        coordinates, landmarks = block[0].coordinates, block[0].coordinates.shape[1]
        moves = np.zeros((len(coordinates), 4), np.intp)
        if self.swaps:
            moves[:, :2] = self.swaps.find(block[0]).clip(0)
        if self.ordering:
            rows, undone = self.ordering.corrections(coordinates, block[1])
            moves[block[1]], moves[rows] = 0, undone
        digests = np.empty(len(coordinates), np.uint64)
        _digest(read_only(coordinates, np.float64).reshape(len(coordinates), -1), digests)
        codes = np.ravel_multi_index(tuple(moves.T), _radices(landmarks), "wrap")
        return {DIGEST: digests, _MOVE: np.asarray(codes)}


def _radices(landmarks: int) -> tuple[int, ...]:
    return landmarks, landmarks, landmarks, 3


def _described(names: list[str], codes: NDArray[np.intp]) -> NDArray[np.object_]:
    texts, rows = np.full(len(codes), "", object), np.flatnonzero(codes)
    distinct, which = np.unique(codes[rows], return_inverse=True)
    moves = np.transpose(np.unravel_index(distinct, _radices(len(names))))
    texts[rows] = np.array([_in_words(names, *move) for move in moves.tolist()], object)[which]
    return texts


def _in_words(names: list[str], first: int, last: int, start: int, step: int) -> str:
    """Such as "3 and 7", "5 to 12 reversed" or "1 to 50 started at 9". A step of -1 comes as 2."""
    if not step or ((step, start) == (2, last - first) and start < 3):
        return f"{names[first]} and {names[last]}"
    run, length = f"{names[first]} to {names[last]}", last - first + 1
    if step == 1:
        return f"{run} started at {names[first + -start % length]}"
    return f"{run} reversed" + f" from {names[first + start]}" * (start != length - 1)


@kernel
def _digest(rows: Array, digests: NDArray[np.uint64]) -> None:
    """64 bits for each specimen's coordinates, by the mixing step of SplitMix64; 0 for one that has none."""
    for i in range(len(rows)):
        total = np.uint64(0)
        for j in range(rows.shape[1]):
            bits = np.float64(rows[i, j] + 0.0).view(np.uint64)  # -0.0 becomes 0.0
            bits += np.uint64(j + 1) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += np.uint64(0) if np.isnan(rows[i, j]) else bits ^ (bits >> np.uint64(31))
        digests[i] = total
