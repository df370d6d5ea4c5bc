"""A model of known groups: the one behind `cluster`, fitted to the user's labels."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import Field

from infoshape_dask import schema
from infoshape_dask.analyses.base import Context, Cost, OneGroupError, Size
from infoshape_dask.analyses.clustering.centres import mean_shapes
from infoshape_dask.analyses.clustering.labels import Grouping, by_name, cross_table, lazy_grouping
from infoshape_dask.analyses.clustering.novelty import reference
from infoshape_dask.analyses.clustering.student_mixture import findings
from infoshape_dask.analyses.clustering.student_mixture.calibration import fitted_temperature, tempered
from infoshape_dask.analyses.clustering.student_mixture.cross_validation import cross_validate
from infoshape_dask.analyses.clustering.student_mixture.held_out import folds_of
from infoshape_dask.analyses.clustering.student_mixture.known import Teaching, Variates, fit_known, known_cut
from infoshape_dask.analyses.clustering.student_mixture.model import (
    CUT,
    PROBABILITY,
    Model,
    StudentLabeller,
    table,
    with_probability,
)
from infoshape_dask.analyses.clustering.student_mixture.points import indicators
from infoshape_dask.analyses.clustering.student_mixture.sampling import POOL, sampled
from infoshape_dask.analyses.clustering.student_mixture.size import SizeAxis
from infoshape_dask.analyses.preparation.align import Align, aligned, realign
from infoshape_dask.analyses.preparation.steps import adjustment
from infoshape_dask.cohorts.frame import is_aligned, superimposition_of
from infoshape_dask.engine import columns, grouped, taking
from infoshape_dask.engine.levels import combined
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.options import takes
from infoshape_dask.stats import circular
from infoshape_dask.stats.replicates import AUTO, Individuals, Replicates, find_replicates, recorded
from infoshape_dask.stats.sizes import usable_sizes
from infoshape_dask.stats.skill import Skill, area_under_curve
from infoshape_dask.stats.units import Units

NAME = schema.Variable("label", ("specimen",), "the likeliest group; blank or -1 if left out")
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
_LEAST_PROBABILITY = 1e-9  # as which a group counts that a fold lacks
_CIRCULAR = (
    "These groups were found in the same shapes, so their being told apart is no finding, and has no p-value."
)
_ONE_EACH = (
    "Each group seems to be one individual, so replicates were held out one by one. If that is so, the accuracy "
    "says how well these individuals are recognised, and nothing about others of their kinds."
)


class Classify(StudentLabeller):
    """Discriminant analysis of whole shapes, cross-validated."""

    labels: str
    """The known groups: a column, or the name of an earlier clustering of the job. Blanks are not used."""
    individuals: Individuals = AUTO
    """The column that names each specimen's individual, whose replicates then share a fold. By default they are
    recognised from a column called individual, the ids and the shapes; None turns that off."""
    size: bool = False
    """Use log centroid size as well as shape. All specimens, new ones too, must be at one scale."""
    folds: int = Field(default=5, ge=2, le=1000)
    """Parts into which cross-validation divides the cohort."""
    seed: int = Field(default=0, ge=0)
    """The seed of the folds and of the sample."""

    def fit(self, cohort: xr.Dataset, labels: Any, individuals: Any, raw: xr.Dataset) -> xr.Dataset:
        """The model of an aligned `cohort`. `raw` has the same specimens, as near to their first state as is known."""
        known = lazy_grouping(cohort, labels, "labels", MAX_GROUPS)
        if len(known.names) < 2:
            raise OneGroupError("labels must name at least 2 groups")
        if known.sizes.max() < 2:
            raise InfoshapeError("labels must name at least 2 groups, and one of them at least 2 specimens")
        replicates, untestable, notes = find_replicates(cohort, individuals), "", []
        if recorded(individuals) == AUTO and replicates.how and _one_each(known, replicates):
            # Shapes alone cannot tell a few specimens of each species from a few of each individual.
            untestable, replicates = _ONE_EACH * (not replicates.inferred), find_replicates(cohort, None)
            notes += [] if untestable else [_ONE_EACH]
        untestable = _CIRCULAR if circular.found_in_shapes(cohort, labels) else untestable
        sizes = usable_sizes(cohort, "use size") if self.size else None
        teaching = Teaching(known.codes, replicates.codes, SizeAxis.of(sizes) if sizes else None, self.seed)

        model = fit_known(cohort, teaching)
        variates = Variates.of(model.groups, known.sizes)
        tested, temperature, faults = self._tested(cohort, raw, known, teaching, variates.places)
        model = replace(model, temperature=model.temperature * temperature)
        verdict = model.judge_all(cohort)
        variables = (
            circular.marked(NAME(by_name(known.names, verdict.labels)))
            | schema.DISTANCE(verdict.distances)
            | PROBABILITY(verdict.probabilities)
            | CUT(known_cut(model, cohort, teaching))
            | tested
            | (findings.P_VALUE(np.nan) if untestable else {})
            | _described(model, cohort, known, variates)
            | model.variables()
            | reference(cohort, known.codes >= 0, replicates.codes)
        )
        attrs = {findings.REPLICATES: replicates.how, findings.UNTESTABLE: untestable}
        result = schema.model("classify", variables, cohort, options=self.model_dump(mode="json"), **attrs)
        result = result.assign_coords(schema.labels(cluster=known.names, predicted=known.names))
        return schema.noted(result, *notes, *(sizes.notes if sizes else []), *faults)

    def _tested(
        self, cohort: xr.Dataset, raw: xr.Dataset, known: Grouping, teaching: Teaching, places: Array
    ) -> tuple[dict[str, xr.Variable], float, list[str]]:
        """The results of cross-validation, the temperature that its probabilities still need, and its faults."""
        count = len(known.names)
        rows = sampled(cohort, known.codes >= 0, POOL, count, self.seed)
        own, units = taking.take(known.codes, rows), taking.take(teaching.units, rows)
        fold = folds_of(own, units, self.folds, self.seed)
        if not fold.any():
            raise InfoshapeError("individuals has one value, so no specimen can be held out")
        source, learn = cohort, realign
        if superimposition_of(cohort) and not is_aligned(raw):
            source = raw.assign({name: cohort.variables[name] for name in schema.user_columns(cohort)})
            learn = partial(_prepared_like, cohort)
        source = source.isel(specimen=rows).compute()
        held = cross_validate(source, teaching._replace(labels=own, units=units), fold, learn, places)

        done = held.labels >= 0
        rows, own, units = rows[done], own[done], units[done]
        given, probabilities = held.labels[done], held.probabilities[done]
        taught = probabilities[np.arange(len(own)), own] > 0
        temperature = fitted_temperature(
            probabilities[taught].clip(_LEAST_PROBABILITY), indicators(own[taught], count)
        )
        skill = Skill.of(own, given, units)
        everyone = columns.scattered(len(known.codes), rows, given, np.int32(schema.LEFT_OUT))
        variables = (
            circular.marked(findings.HELD_OUT(by_name(known.names, everyone)))
            | findings.CONFUSION(cross_table(own, given, (count, count)))
            | findings.ACCURACY(skill.accuracy)
            | findings.INTERVAL(np.array([skill.low, skill.high]))
            | findings.BASELINE(skill.baseline)
            | findings.P_VALUE(skill.p_value)
            | findings.TESTED(rows)
            | findings.TESTED_GROUP(own)
            | findings.HELD_OUT_PROBABILITY(tempered(probabilities, temperature).astype(np.float32))
            | findings.HELD_OUT_VARIATES(held.variates[done].astype(np.float32))
        )
        if count == 2:
            variables |= findings.AUC(area_under_curve(own == 1, probabilities[:, 1]))
        return variables, temperature, held.faults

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
        return [findings.headline(result, self.labels), *findings.figures(result)]

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return with_probability(result) | {"held_out": result[findings.HELD_OUT.name]}


def _one_each(known: Grouping, replicates: Replicates) -> bool:
    """Whether nearly every group is a single individual, which could not be held out and still be learnt."""
    pairs = Units.of(combined(known.codes >= 0, known.codes, replicates.codes))
    return bool((grouped.sizes(pairs.shared(known.codes)) == 1).mean() >= 0.9)


def _prepared_like(model: xr.Dataset, raw: xr.Dataset) -> xr.Dataset:
    """`raw` aligned and adjusted with the options of `model`, but learning from its own specimens alone."""
    return adjustment.relearnt(model, Align.restored(model.attrs["alignment"]).apply(raw), 0)


def _described(
    model: Model, cohort: xr.Dataset, known: Grouping, variates: Variates
) -> dict[str, xr.Variable]:
    """The groups' mean shapes and canonical variates."""
    centres = mean_shapes(cohort, known.codes, len(known.names)).coordinates
    weight = np.sqrt(known.sizes)[:, None]
    offsets = (centres - np.average(centres, axis=0, weights=known.sizes)).reshape(len(centres), -1)
    effect = np.linalg.lstsq(weight * variates.places, weight * offsets)[0].reshape(-1, *centres.shape[1:])
    blocks = model.space.blocks(cohort).map(variates.of_block, model.space)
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
    individuals: str | ArrayLike | None = AUTO,
    size: bool = False,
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
        The column that names each specimen's individual, whose replicates then share a fold. By default they are
        recognised from a column called individual, the ids and the shapes; None turns that off.
    size
        Use log centroid size as well as shape. All specimens, new ones too, must be at one scale.
    folds
        Parts into which cross-validation divides the cohort.
    seed
        The seed of the folds and of the sample.

    Returns
    -------
    The groups, named along `cluster`, with their `centre`, the canonical `variates`, and from cross-validation
    the `confusion` matrix, the `accuracy` with its `accuracy_interval`, `baseline` and `p_value`, the `auc` of two
    groups and each specimen's `held_out_label`. Its `label` and `probability` come from the fit to all specimens,
    and so flatter the model.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> float(isd.classify(cohort, "group")["accuracy"])
    1.0
    """
    name = labels if isinstance(labels, str | None) else "labels"
    analysis = Classify.given(locals(), labels=name, individuals=recorded(individuals))
    cohort = schema.require_cohort(cohort)
    return analysis.fit(aligned(cohort), labels, individuals, cohort)
