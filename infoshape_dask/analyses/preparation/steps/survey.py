"""The first pass over a cohort: each specimen's measures and hand, and the sums that the next passes start from."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps.base import FAULT, Chain, Learnt
from infoshape_dask.analyses.preparation.steps.mirrors import hands
from infoshape_dask.analyses.preparation.steps.outliers import Remotest
from infoshape_dask.cohorts.flags import MISSING, require_sound
from infoshape_dask.engine import columns, summaries
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import gather, rows_of, sample_rows
from infoshape_dask.geometry import superimposition
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.metrics.base import Shapes

# Shapes after a chain of steps, with what the steps say of them.
Measured = Blocks[tuple[Shapes, Learnt]]

_SAMPLE, _SMALLEST_SAMPLE, _SAMPLE_VALUES = 2048, 32, 1 << 20
# A larger cohort is sampled in so many runs of rows, so that few blocks are read.
_WINDOWS, _WINDOW = 64, 4096


class Totals(NamedTuple):
    """Of some specimens, as they lie on a reference shape."""

    complete: int
    unusable: int
    vote: int  # those of the reference's hand, less its mirror images
    shape: Array  # their sum
    remotest: Remotest

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.complete + other.complete,
            self.unusable + other.unusable,
            self.vote + other.vote,
            self.shape + other.shape,
            self.remotest.merge(other.remotest),
        )


@dataclass(frozen=True)
class Survey:
    """How specimens are laid on a `reference` shape of their usual size."""

    reference: Array
    reflect: bool
    scale: bool

    def of(self, cohort: xr.Dataset, blocks: Measured) -> tuple[Learnt, Totals]:
        """The specimens' columns, and their totals. One that cannot be aligned at all is refused."""
        rows, count = rows_of(cohort), cohort.sizes["specimen"]
        parts: Blocks[Any] = blocks.zip(Blocks.ranges(count, rows)).map(self.block)
        found, totals = columns.kept_and_folded(parts, Totals.merge, rows, count, "measuring specimens")
        faults = found.pop(FAULT)
        if totals.unusable:
            require_sound(cohort, faults)
        return found, totals

    def block(self, block: tuple[Any, ...]) -> tuple[Learnt, Totals]:
        (shapes, measures), rows = block
        products = superimposition.products(shapes.coordinates, self.reference)
        hand = hands(products.cosines()) if self.reflect else np.zeros(len(shapes), np.int8)
        fit, extent = products.fit(hand < 0), np.linalg.norm(self.reference)
        remoteness = 1 - fit.cosine if self.scale else fit.size * (fit.size - 2 * extent * fit.cosine)
        incomplete = np.isnan(fit.size)
        found = {schema.RELABELLED.name: np.zeros_like(incomplete)} | measures
        totals = Totals(
            len(shapes) - int(np.count_nonzero(incomplete)),
            int(np.count_nonzero(found[FAULT] > MISSING)),
            int(hand.sum(dtype=int)),
            superimposition.summed(shapes.coordinates, fit.centroid, fit.linear(self.scale)),
            Remotest.of(np.arange(rows.start, rows.stop), remoteness),
        )
        return found | {schema.INCOMPLETE.name: incomplete, schema.MIRRORED.name: hand < 0}, totals


def sample_of(cohort: xr.Dataset, blocks: Blocks[Shapes], eligible: columns.Column | None = None) -> Array:
    """As many specimens as settle a mean and a covariance, and fit in little memory; by default, any."""
    count = cohort.sizes["specimen"]
    room = _SAMPLE_VALUES // (cohort.sizes["landmark"] * cohort.sizes["axis"])
    wanted = min(max(room, _SMALLEST_SAMPLE), _SAMPLE)
    if eligible is None:
        chosen = sample_rows(np.ones(min(count, _WINDOWS * _WINDOW), bool), wanted)
        chosen += chosen // _WINDOW * max(count - _WINDOWS * _WINDOW, 0) // (_WINDOWS - 1)
    else:
        chosen = sample_rows(eligible, wanted)
    return gather(blocks, rows_of(cohort), chosen).coordinates.astype(float, copy=False)


def complete_sample(cohort: xr.Dataset, blocks: Blocks[Shapes]) -> Array:
    """A `sample_of` the specimens that can be aligned, if any can. Only where those are few are all looked at."""
    sample = sample_of(cohort, blocks)
    faults = Chain(()).apply(Shapes(sample))[1][FAULT]
    if faults.max() <= MISSING and (len(sample) == cohort.sizes["specimen"] or faults.mean() < 0.5):
        return sample[faults == 0] if faults.any() else sample
    measures = blocks.map(Chain(()).apply).map(itemgetter(1))
    found = columns.kept(measures, rows_of(cohort), cohort.sizes["specimen"], "finding complete specimens")
    require_sound(cohort, found[FAULT])
    complete = columns.derived(np.logical_not, bool, found[FAULT])
    return sample_of(cohort, blocks, complete) if summaries.count(complete) else sample[:0]
