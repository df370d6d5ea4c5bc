"""Principal components of the aligned coordinates, from the smaller of the two cross-product matrices."""

from operator import add, itemgetter
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.cohorts.flags import fitted_flags
from infoshape_dask.engine import checkpoints, columns, summaries
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.options import takes
from infoshape_dask.stats.principal_axes import axes_from

SCORE = schema.Variable("score", ("specimen", "component"), "the specimen's position on each component")
LOADING = schema.Variable("loading", ("component", "landmark", "axis"), "each component's unit direction")
VARIANCE = schema.Variable("variance", ("component",), "the variance of the scores, with divisor n - 1")
EXPLAINED = schema.Variable("explained", ("component",), "the component's share of the total variance")
MEAN = schema.Variable("mean", ("landmark", "axis"), "the shape whose scores are all 0")

MAX_SIDE = 12_000  # of the matrix that is decomposed
_PANEL_BYTES = 32 << 20
_ROUNDING = 1e-13  # of the largest variance: what the frame's constraints leave of a component
_STAGE = "principal components"
_MOST_FOLDED = 512  # coordinates; a fold holds several cross-products at once
_TABULATED = 10  # components in specimens.csv

# A block's coordinates, and which of its specimens shape the components.
Block = tuple[Array, NDArray[np.bool_]]


class Pca(Analysis):
    """Principal component analysis."""

    components: int | None = Field(default=None, ge=1)
    """The most components to keep. By default, all that have any variance."""

    def fit(self, cohort: xr.Dataset) -> xr.Dataset:
        """The components of the complete specimens that are no outliers, and every specimen's scores."""
        cohort = aligned(cohort)
        data, fitted = cohort[schema.COORDINATES.name].data, fitted_flags(cohort)
        count = summaries.count(fitted)
        _check(Size(count, *data.shape[1:]))
        found = checkpoints.once("components", lambda: self._decompose(cohort, fitted, count))
        mean, loading, variance = found["mean"], found["loading"], found["variance"]
        rows = rows_of(cohort)
        parts = Blocks.of(data, rows).map(_scores, mean, loading)
        lazy = isinstance(data, da.Array) and len(parts) > 1
        scores = (
            parts.to_dask(rows, (len(data), len(loading)), float) if lazy else np.concatenate(list(parts))
        )
        variables = (
            SCORE(scores)
            | LOADING(loading.reshape(-1, *mean.shape))
            | VARIANCE(variance)
            | EXPLAINED(variance / found["total"])
            | MEAN(mean)
        )
        result = schema.dataset("pca", variables, cohort, options=self.model_dump(mode="json"))
        return result.assign_coords(component=np.arange(1, len(variance) + 1))

    def _decompose(self, cohort: xr.Dataset, fitted: columns.Column, count: int) -> dict[str, Any]:
        data, origin = cohort[schema.COORDINATES.name].data, cohort[schema.MEAN_SHAPE.name].values
        wide = origin.size > count
        # A tall cohort's block is no smaller than its cross-products, which would otherwise cost more than it.
        rows = max(_PANEL_BYTES // origin.nbytes, 1) if wide else max(rows_of(cohort), origin.size)
        blocks = Blocks.of(data, rows).zip(Blocks.of(fitted, rows))
        if wide:
            mean = origin + _summed(blocks.map(_offsets, origin).map(np.sum, 0)).reshape(origin.shape) / count
            panels = blocks.map(_offsets, mean).cache(data.nbytes)
            ends = np.cumsum(np.add.reduceat(np.asarray(fitted), range(0, len(fitted), rows), dtype=np.intp))
            products = _gram(panels, ends)
        else:
            parts = blocks.map(_moments, origin)
            moments = parts.fold(add, _STAGE) if origin.size <= _MOST_FOLDED else _summed(parts)
            shift = moments[-1] / count
            mean = origin + shift.reshape(origin.shape)
            products = moments[:-1] - count * np.outer(shift, shift)

        def combined(weights: Array) -> Array:
            return _summed(Blocks.holding(np.split(weights, ends[:-1], axis=1)).zip(panels).map(_product))

        floor = _ROUNDING * count * np.square(mean).sum()
        values, loading = axes_from(products, combined if wide else None, self.components, _ROUNDING, floor)
        if not len(values):
            raise InfoshapeError("the specimens do not vary in shape, so they have no principal components")
        # A fixed sign, so that plots do not flip between runs.
        loading = loading * np.sign(loading[np.arange(len(values)), np.abs(loading).argmax(axis=1), None])
        variance, total = values / (count - 1), np.trace(products) / (count - 1)
        return {"mean": mean, "loading": loading, "variance": variance, "total": total}

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.fit(cohort)

    def cost(self, size: Size) -> Cost:
        side, width = _check(size), size.landmarks * size.dim
        kept = min(side, self.components or side)
        partial = 8 * max(side**2, kept * width)
        return Cost(
            seconds=size.values * (4e-9 + 1e-10 * side) + 2e-10 * side**3,
            disk=8 * kept * (size.specimens + width),
            worker_memory=4 * (_PANEL_BYTES + partial),
            driver_memory=6 * partial,
            instead="keep fewer components, or drop landmarks",
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        shares = result[EXPLAINED.name].values
        first = ", ".join(f"PC{number} {share:.1%}" for number, share in enumerate(shares[:3], 1))
        lines = [f"The principal components' shares of the variance begin {first}."]
        if len(enough := np.flatnonzero(shares.cumsum() >= 0.95)):
            lines.append(f"It takes {schema.counted(enough[0] + 1, 'component')} to reach 95%.")
        return lines

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        first = columns.derived(itemgetter(np.s_[:, :_TABULATED]), float, result.variables[SCORE.name].data)
        if isinstance(first, da.Array):  # in the table's blocks, so that the columns share one read
            first = Blocks.of(first, columns.ROWS).to_dask(columns.ROWS, first.shape, float)
        scores = (columns.derived(itemgetter(np.s_[:, at]), float, first) for at in range(first.shape[1]))
        return {str(number): xr.DataArray(each, dims="specimen") for number, each in enumerate(scores, 1)}


def _check(size: Size) -> int:
    side = min(size.specimens, size.landmarks * size.dim)
    if side > MAX_SIDE:
        raise InfoshapeError(
            f"pca needs either the specimens or their coordinates to number at most {MAX_SIDE:,}; there are "
            f"{size.specimens:,} and {size.landmarks * size.dim:,}"
        )
    return side


def _summed(blocks: Blocks[Any]) -> Array:
    return np.asarray(sum(blocks.few_at_a_time(_STAGE)))


def _gram(panels: Blocks[Array], ends: NDArray[np.intp]) -> Array:
    """The lower triangle of the inner products between specimens, from `panels` that end at these rows."""
    gram, starts = np.zeros((ends[-1], ends[-1])), np.append(0, ends)
    down, across = np.tril_indices(len(panels))
    tiles = panels.select(down).zip(panels.select(across).map(np.transpose)).map(_product)
    for i, j, tile in zip(down, across, tiles.few_at_a_time(_STAGE), strict=True):
        gram[starts[i] : ends[i], starts[j] : ends[j]] = tile
    return gram


def _offsets(block: Block, origin: Array) -> Array:
    coordinates, fitted = block
    return np.asarray(coordinates[fitted] - origin).reshape(-1, origin.size)


def _moments(block: Block, origin: Array) -> Array:
    """The offsets' cross-products, above a row of their sums."""
    offsets = _offsets(block, origin)
    return np.vstack([offsets.T @ offsets, offsets.sum(axis=0)])


def _product(pair: tuple[Array, Array]) -> Array:
    return pair[0] @ pair[1]


def _scores(coordinates: Array, mean: Array, loading: Array) -> Array:
    return np.asarray((coordinates - mean).reshape(len(coordinates), -1) @ loading.T)


@takes(Pca)
def pca(cohort: xr.Dataset, *, components: int | None = None) -> xr.Dataset:
    """Compute the principal components of the aligned coordinates, numbered from 1.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    components
        The most components to keep. By default, all that have any variance.

    Returns
    -------
    Each specimen's `score` (NaN with missing landmarks; lazy for a large lazy cohort), each component's
    `loading`, `variance` and `explained` share, and the `mean`. Outliers get scores but shape nothing.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> isd.pca(cohort, components=2)["score"].shape
    (60, 2)
    """
    return Pca.given(locals()).fit(cohort)
