"""A model of known groups: the one behind `cluster`, fitted to the user's labels."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, Size
from infoshape_dask.analyses.clustering.centres import mean_shapes
from infoshape_dask.analyses.clustering.labels import Grouping, by_name, cross_table, grouping
from infoshape_dask.analyses.clustering.student_mixture.held_out import folds_of
from infoshape_dask.analyses.clustering.student_mixture.known import (
    Variates,
    cross_validate,
    fit_known,
    known_cut,
)
from infoshape_dask.analyses.clustering.student_mixture.model import (
    CUT,
    PROBABILITY,
    Model,
    StudentLabeller,
    table,
    with_probability,
)
from infoshape_dask.analyses.clustering.student_mixture.sampling import POOL, sampled
from infoshape_dask.analyses.preparation.align import Align, aligned, realign
from infoshape_dask.analyses.preparation.steps import adjustment
from infoshape_dask.cohorts.frame import is_aligned, superimposition_of
from infoshape_dask.cohorts.moments import coordinate_blocks
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.options import takes

NAME = schema.Variable("label", ("specimen",), "the likeliest group; blank or -1 if left out")
HELD_OUT = schema.Variable("held_out_label", ("specimen",), "the group given by a fit that never saw it")
CONFUSION = schema.Variable(
    "confusion", ("cluster", "predicted"), "held-out specimens, by known and given group"
)
ACCURACY = schema.Variable("accuracy", (), "the share of held-out specimens that were given their own group")
VARIATES = schema.Variable(
    "variates", ("specimen", "variate"), "canonical variates, in units of the groups' spread"
)
VARIATE_SHARE = schema.Variable("variate_share", ("variate",), "its share of the variance between groups")
VARIATE_EFFECT = schema.Variable(
    "variate_effect",
    ("variate", "landmark", "axis"),
    "how the groups' mean shapes change with one unit of it",
)

MAX_GROUPS = 500


class Classify(StudentLabeller):
    """Discriminant analysis of whole shapes, cross-validated."""

    labels: str
    """The known groups: a column, or the name of an earlier clustering of the job. Blanks are not used."""
    individuals: str | None = None
    """A column that names each specimen's individual, whose replicates then share a fold."""
    folds: int = Field(default=5, ge=2, le=1000)
    """Parts into which cross-validation divides the cohort."""
    seed: int = Field(default=0, ge=0)
    """The seed of the folds and of the sample."""

    def fit(self, cohort: xr.Dataset, labels: Any, individuals: Any, raw: xr.Dataset) -> xr.Dataset:
        """The model of an aligned `cohort`. `raw` has the same specimens, as near to their first state as is known."""
        known = grouping(cohort, labels, "labels", MAX_GROUPS)
        if len(known.names) < 2 or known.sizes.max() < 2:
            raise InfoshapeError("labels must name at least 2 groups, and one of them at least 2 specimens")
        units = np.arange(len(known.codes))
        if individuals is not None:
            named = grouping(cohort, individuals, "individuals").codes
            units = np.where(named >= 0, len(units) + named, units)
        model = fit_known(cohort, known.codes, self.seed)
        verdict = model.judge_all(cohort)
        tested, notes = self._tested(cohort, raw, known, units)
        variables = (
            NAME(by_name(known.names, verdict.labels))
            | schema.DISTANCE(verdict.distances)
            | PROBABILITY(verdict.probabilities)
            | CUT(known_cut(model, cohort, known.codes, units, self.seed))
            | tested
            | _described(model, cohort, known)
            | model.variables()
        )
        result = schema.model("classify", variables, cohort, options=self.model_dump(mode="json"))
        return schema.noted(
            result.assign_coords(schema.labels(cluster=known.names, predicted=known.names)), *notes
        )

    def _tested(
        self, cohort: xr.Dataset, raw: xr.Dataset, known: Grouping, units: NDArray[np.intp]
    ) -> tuple[dict[str, xr.Variable], list[str]]:
        """The results of cross-validation, and what went wrong in it."""
        count = len(known.names)
        rows = sampled(cohort, known.codes >= 0, POOL, count, self.seed)
        fold = folds_of(known.codes[rows], units[rows], self.folds, self.seed)
        if not fold.any():
            raise InfoshapeError("individuals has one value, so no specimen can be held out")
        source, learn = cohort, realign
        if superimposition_of(cohort) and not is_aligned(raw):
            source = raw.assign({name: cohort.variables[name] for name in schema.user_columns(cohort)})
            learn = partial(_prepared_like, cohort)
        given = np.full(len(known.codes), schema.LEFT_OUT, np.int32)
        source = source.isel(specimen=rows).compute()
        given[rows], faults = cross_validate(source, known.codes[rows], fold, learn, self.seed)
        confusion = cross_table(known.codes, given, (count, count))
        accuracy = np.trace(confusion) / confusion.sum() if confusion.any() else np.nan
        return HELD_OUT(by_name(known.names, given)) | CONFUSION(confusion) | ACCURACY(accuracy), faults

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.fit(cohort, self.labels, self.individuals, job.as_read(cohort))

    def cost(self, size: Size) -> Cost:
        tested = min(size.specimens, POOL) * size.landmarks * size.dim
        return Cost(
            (size.values + self.folds * tested) * 1e-7 + 0.05 * self.folds,
            disk=size.specimens * 64,
            worker_memory=128 << 20,
            driver_memory=size.specimens * 64 + min(32 * tested, 256 << 20),
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        confusion = result[CONFUSION.name].values
        lines = [f"The model tells {len(confusion)} groups of {self.labels} apart."]
        if confusion.any():
            lines.append(
                f"It gave {float(result[ACCURACY.name]):.1%} of {confusion.sum():,} held-out specimens their own "
                f"group; always naming the largest would give {confusion.sum(axis=1).max() / confusion.sum():.1%}."
            )
        return lines

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return with_probability(result) | {"held_out": result[HELD_OUT.name]}


def _prepared_like(model: xr.Dataset, raw: xr.Dataset) -> xr.Dataset:
    """`raw` aligned and adjusted with the options of `model`, but learning from its own specimens alone."""
    return adjustment.relearnt(model, Align.restored(model.attrs["alignment"]).apply(raw), 0)


def _described(model: Model, cohort: xr.Dataset, known: Grouping) -> dict[str, xr.Variable]:
    """The groups' mean shapes and canonical variates."""
    centres = mean_shapes(cohort, known.codes, len(known.names)).coordinates
    variates = Variates.of(model.groups, known.sizes)
    weight = np.sqrt(known.sizes)[:, None]
    places = (model.groups.means - variates.origin) @ variates.axes
    offsets = (centres - np.average(centres, axis=0, weights=known.sizes)).reshape(len(centres), -1)
    effect = np.linalg.lstsq(weight * places, weight * offsets)[0].reshape(-1, *centres.shape[1:])
    blocks = coordinate_blocks(cohort).map(variates.of_shapes, model.space)
    return (
        schema.CENTRE(centres)
        | VARIATES(table(cohort, blocks, len(effect)))
        | VARIATE_SHARE(variates.shares)
        | VARIATE_EFFECT(effect)
    )


@takes(Classify)
def classify(
    cohort: xr.Dataset,
    labels: Any,
    *,
    individuals: str | ArrayLike | None = None,
    folds: int = 5,
    seed: int = 0,
) -> xr.Dataset:
    """Fit a model of known groups, for `predict`.

    Parameters
    ----------
    cohort
        A cohort, which is aligned first if it is not yet.
    labels
        The known groups: a column's name or an array. Blanks are not used.
    individuals
        A column that names each specimen's individual, whose replicates then share a fold.
    folds
        Parts into which cross-validation divides the cohort.
    seed
        The seed of the folds and of the sample.

    Returns
    -------
    The groups, named along `cluster`, with their `centre`, the canonical `variates`, and from cross-validation
    the `confusion` matrix, the `accuracy` and each specimen's `held_out_label`. Its `label` and `probability`
    come from the fit to all specimens, and so flatter the model.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> float(isd.classify(cohort, "group")["accuracy"])
    1.0
    """
    given = {"labels": labels, "individuals": individuals}
    analysis = Classify.given(
        locals(), **{key: key for key, value in given.items() if not isinstance(value, str | None)}
    )
    cohort = schema.require_cohort(cohort)
    return analysis.fit(aligned(cohort), labels, individuals, cohort)
