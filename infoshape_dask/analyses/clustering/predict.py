"""Labelling new specimens with a stored model, and marking those unlike any of its groups."""

import os
from collections import Counter
from functools import partial
from operator import add
from typing import Annotated, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.clustering.base import Labeller, labeller_of, labellers
from infoshape_dask.analyses.clustering.labels import by_name
from infoshape_dask.analyses.clustering.novelty import CHANCE, NOVEL, novel
from infoshape_dask.analyses.clustering.student_mixture.classify import NAME
from infoshape_dask.analyses.clustering.student_mixture.model import (
    CUT,
    PROBABILITY,
    with_probability,
)
from infoshape_dask.analyses.preparation.align import align_to
from infoshape_dask.cohorts.flags import flagged
from infoshape_dask.engine import columns, summaries
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.folder import RESULT
from infoshape_dask.io.latest import followed
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.store import is_whole, load
from infoshape_dask.options import Source
from infoshape_dask.stats import circular

ATYPICAL = schema.Variable("atypical", ("specimen",), "marked as unlike any of the model's groups")


class Predict(Analysis):
    """Put new specimens into a stored model's frame and groups."""

    model: Annotated[str, Source]
    """A stored result of classify or of a clustering, or a job's output folder that has just one."""

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return predict(self.model, job.as_read(cohort))

    def stored_frame(self) -> xr.Dataset:
        return open_model(self.model)

    def cost(self, size: Size) -> Cost:
        model = open_model(self.model)
        pairs = _labeller(model).references(model)
        return Cost(
            size.values * (1e-7 + 2e-10 * pairs),
            disk=size.specimens * 4 * (3 + model.sizes["cluster"] * (PROBABILITY.name in model)),
            worker_memory=128 << 20,
            driver_memory=size.held * 48,
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        counts = summaries.folded(_label_counts, add, result[NAME.name].data)
        listed = [f"{size:,} as {name}" for name, size in counts.most_common(12)]
        more = " and others" if len(counts) > len(listed) else ""
        atypical = summaries.count(result[ATYPICAL.name].data)
        lines = [
            f"Labelled {schema.counted(counts.total(), 'specimen')}: {', '.join(listed) or 'none'}{more}.",
            f"{atypical:,} of them {'is' if atypical == 1 else 'are'} atypical of every group.",
        ]
        if NOVEL.name in result and (kindred := summaries.count(result[NOVEL.name].data)):
            lines.append(
                f"{kindred:,} {'is' if kindred == 1 else 'are'} novel, lying among other new specimens more than "
                f"among the model's; chance alone marks up to {CHANCE:.0%}."
            )
        return lines

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return with_probability(result) | {
            item.name: result[item.name] for item in (schema.DISTANCE, ATYPICAL, NOVEL) if item.name in result
        }


def predict(model: xr.Dataset | Place, cohort: xr.Dataset) -> xr.Dataset:
    """Label new specimens with a model.

    Handedness, frame and variances come from the model, and landmarks are matched to its own by name.

    Parameters
    ----------
    model
        A result of `classify` or of a clustering, a store that holds one, or a job's output folder.
    cohort
        The new specimens.

    Returns
    -------
    Each specimen's `label` (the user's names, after `classify`), its `distance` to that group's centre, whether
    that is `atypical` and, after `classify` or `cluster`, its `probability` for every group. `novel` marks those
    that resemble each other more than the model's specimens; it alone depends on the rest of the batch.

    Examples
    --------
    >>> cohort = isd.simulate(60, landmarks=8, separation=12)
    >>> model = isd.kmeans(cohort, 3)
    >>> bool((isd.predict(model, cohort)["label"] == model["label"]).all())
    True
    """
    if isinstance(model, str | os.PathLike | Location):
        model = open_model(model)
    labeller = _labeller(model)
    cohort = align_to(model, cohort)
    verdict, cut = labeller.assign(model, cohort), labeller.atypical_cut(model)
    has_names = "cluster" in model.coords
    labels = by_name(model["cluster"].values, verdict.labels) if has_names else verdict.labels
    variables = (
        circular.marked(NAME(labels))
        | schema.DISTANCE(verdict.distances)
        | ATYPICAL(columns.derived(partial(np.less, cut), bool, verdict.distances))
        | CUT(cut)
        | novel(model, cohort, labels)
        | ({} if verdict.probabilities is None else PROBABILITY(verdict.probabilities))
    )
    result = schema.dataset("predict", variables, cohort, model=model.attrs["kind"])
    if has_names:
        result = result.assign_coords(schema.labels(cluster=model["cluster"].values))
    return flagged(result, ATYPICAL)


def _label_counts(labels: NDArray[Any]) -> Counter[Any]:
    codes, names = schema.codes(labels)
    return Counter(dict(zip(names.tolist(), np.bincount(codes[codes >= 0]).tolist(), strict=True)))


def open_model(store: Place) -> xr.Dataset:
    """The model at `store`, or the only one in a job's output folder."""
    place = followed(Location(store))
    results = place / RESULT
    places = [results / name for name in results.names()] if is_whole(results) else []
    found = {str(each): load(each) for each in list(filter(is_whole, places)) or [place]}
    models = {name: result for name, result in found.items() if labeller_of(result)}
    if len(models) > 1:
        raise InfoshapeError(f"{place} holds several models; name one of: {', '.join(models)}")
    if not models:
        raise InfoshapeError(f"{place} holds no finished result of {_listed()}")
    return models.popitem()[1]


def _labeller(model: xr.Dataset) -> type[Labeller]:
    if labeller := labeller_of(model):
        return labeller
    raise InfoshapeError(f"model must be a result of {_listed()}; the cohort comes second")


def _listed() -> str:
    *most, last = sorted(labellers())
    return f"{', '.join(most)} or {last}"
