"""How much the shapes of each group vary: their Procrustes variance."""

from typing import Any

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.analyses.statistics.significance import (
    PAIR_CORRECTED,
    PAIR_P,
    Significance,
    circular_note,
    csv_of,
    pair_lines,
    pairs_of,
    require_variation,
)
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.engine import columns, grouped
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import combined
from infoshape_dask.engine.shape_blocks import rows_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.options import takes
from infoshape_dask.stats.design import Design
from infoshape_dask.stats.formula import Formula
from infoshape_dask.stats.linear_model import LinearModel, difference
from infoshape_dask.stats.permutations import Permutations, corrected_p_values, p_values
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.replicates import find_replicates, recorded
from infoshape_dask.stats.shape_fit import ShapeFit, as_cohort, mean_shapes, of_units
from infoshape_dask.stats.strata import varies_within
from infoshape_dask.stats.units import Units

_GROUP = ("group",)
COUNT = schema.Variable("members", _GROUP, "the group's specimens, with replicates counted once")
VARIANCE = schema.Variable("variance", _GROUP, "the mean squared distance from the group's mean shape")
LOWER = schema.Variable("lower", _GROUP, "the lower end of the 95% interval of its population's variance")
UPPER = schema.Variable("upper", _GROUP, "the upper end of that interval")
DIFFERENCE = schema.Variable("pair_difference", ("pair",), "the first group's variance less the second's")

_FEWEST = 3  # members of a group that is tested: two are equally far from their mean


class Disparity(Significance):
    """Compare the groups' Procrustes variances."""

    by: str
    """The column of groups."""

    def compare(self, cohort: xr.Dataset, individuals: Any) -> xr.Dataset:
        """The variances, their intervals and the tests of their differences."""
        cohort = aligned(cohort)
        replicates = find_replicates(cohort, individuals)
        by = Predictor.of(cohort, self.by, factor=True)
        kept, notes = Formula.of(by).complete(cohort)
        require_variation(by, kept)
        own = Units.of(combined(kept, replicates.codes)) if replicates.how else None
        units = Units.each(kept) if own is None else Units.of(combined(kept, own.labels, by.values))
        groups = by.on(units)
        names, codes, counts = np.array(groups.levels, object), groups.codes, grouped.sizes(groups.codes)
        large = np.flatnonzero(counts >= _FEWEST)
        first, second, pairs = pairs_of(names[large], self.by)
        if not pairs:
            raise InfoshapeError(f"too few individuals: two groups of {self.by} need at least {_FEWEST} each")
        squares = _squared_distances(cohort, units, codes)
        variance = grouped.sizes(codes, weights=squares) / counts
        # A small group's members lie nearer to their own mean, which would pass for less variation.
        squares = squares * grouped.by_label(counts / np.maximum(counts - 1, 1), codes)
        runs = units.shared(own.labels) if own is not None and varies_within(by, own) else None
        observed, permuted = self._differences(
            squares, groups, grouped.by_label(counts >= _FEWEST, codes), runs
        )
        spread = _Spread(squares, codes)
        p = p_values(observed, permuted)
        corrected = np.maximum(
            corrected_p_values(observed, permuted), spread.p_values(large[first], large[second])
        )
        untested = np.nan if by.circular else 1.0
        lower, upper = spread.intervals()
        variables = COUNT(counts) | VARIANCE(variance) | LOWER(np.minimum(lower, variance)) | UPPER(upper)
        variables |= DIFFERENCE(variance[large[first]] - variance[large[second]])
        variables |= PAIR_P(p * untested) | PAIR_CORRECTED(corrected * untested)
        notes += [circular_note(by.name)] * by.circular
        if len(small := names[counts < _FEWEST]):
            notes.append(
                f"Groups of fewer than {_FEWEST} have no interval and are in no pair: {', '.join(small)}."
            )
        return self.result(variables, cohort, replicates, notes, group=names, pair=pairs)

    def _differences(
        self, squares: Column, groups: Predictor, large: Column, runs: Column
    ) -> tuple[Array, Array]:
        """The pairs' squared differences in their mean `squares`, each over its variance: observed and permuted."""
        units = Units.each(large)
        model = LinearModel(Design.of(Formula.of(groups := groups.on(units))))
        rows = [model.design.row({groups.name: at}) for at in range(len(groups.levels or ()))]
        pairs = [difference(row, other) for at, row in enumerate(rows) for other in rows[at + 1 :]]
        fit = ShapeFit.of(as_cohort(squares[:, None, None]), units, model)
        permutations = Permutations.of(
            units.count if runs is None else units.shared(runs), self.permutations, self.seed
        )
        ss = fit.randomised([model.contrasts(model.estimators(pairs)[0], [])], permutations)[0].ss
        return ss[0], ss[1:]

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.compare(cohort, self.individuals)

    def cost(self, size: Size) -> Cost:
        return self.permuting(size, 1)

    def summary(self, result: xr.Dataset) -> list[str]:
        variance = result[VARIANCE.name].where(result[COUNT.name] >= _FEWEST).values
        names = result["group"].values
        least, most = np.nanargmin(variance), np.nanargmax(variance)
        return [
            f"Procrustes variance runs from {variance[least]:.3g} in {names[least]} to {variance[most]:.3g} in "
            f"{names[most]}.",
            *pair_lines(result),
        ]

    def files(self, result: xr.Dataset) -> dict[str, str | bytes]:
        return {".csv": csv_of(result, "group"), ".pairs.csv": csv_of(result, "pair")}


def _squared_distances(cohort: xr.Dataset, units: Units, groups: Column) -> Column:
    """Of each unit from the mean of its group."""
    shapes, own = of_units(cohort, units)
    codes, rows = own.spread(groups), rows_of(shapes)
    blocks = (
        coordinate_blocks(shapes).zip(Blocks.of(codes, rows)).map(_from_means, mean_shapes(shapes, codes))
    )
    return own.shared(columns.gathered(blocks, rows, len(codes), "measuring variances"))


def _from_means(block: tuple[Any, ...], means: Array) -> Array:
    return np.asarray(np.square(block[0] - means[block[1]]).sum(axis=(1, 2)))


class _Spread:
    """The logarithm of each group's mean of some squares, with its standard error from that group alone."""

    def __init__(self, squares: Column, codes: Column) -> None:
        counts = np.where((sizes := grouped.sizes(codes)) >= _FEWEST, sizes, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            means = grouped.sizes(codes, weights=squares) / counts
            # The jackknife's variance, which is larger than that of a mean since the squares share their centre.
            spread = (
                grouped.sizes(codes, weights=np.square(squares - grouped.by_label(means, codes))) / means**2
            )
            self.variances = spread * (counts - 1) / counts / np.square(counts - 2)
            self.logs, self.df = np.log(means), counts - 1

    def intervals(self) -> tuple[Array, Array]:
        from scipy.special import stdtrit

        reach = stdtrit(self.df, 0.975) * np.sqrt(self.variances)
        return np.exp(self.logs - reach), np.exp(self.logs + reach)

    def p_values(self, first: Any, second: Any) -> Array:
        """Welch's, with Holm's correction. Pooled permutations would find two groups that both vary much unlike."""
        from scipy.special import stdtr

        both = np.array([first, second])
        variance = self.variances[both].sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            df = variance**2 / (self.variances[both] ** 2 / self.df[both]).sum(axis=0)
            p = np.nan_to_num(
                2 * stdtr(df, -np.abs(self.logs[first] - self.logs[second]) / np.sqrt(variance))
            )
        order = np.argsort(p)
        return np.asarray(
            np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))[np.argsort(order)].clip(max=1)
        )


@takes(Disparity)
def disparity(
    cohort: xr.Dataset, *, by: str, permutations: int = 999, individuals: Any = "auto", seed: int = 0
) -> xr.Dataset:
    """Compare how much the shapes of groups vary.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    by
        The column of groups.
    permutations, individuals, seed
        As for `anova`. Replicates in one group are averaged.

    Returns
    -------
    Each group's Procrustes `variance`, with divisor n, and a 95% interval from `lower` to `upper`; and for each pair
    of groups `pair_difference`, `pair_p` and `pair_p_corrected`.

    Examples
    --------
    >>> isd.disparity(isd.simulate(60, landmarks=8), by="group")["variance"].shape
    (3,)
    """
    return Disparity.given(locals(), individuals=recorded(individuals)).compare(cohort, individuals)
