"""Labelling new specimens with a stored model, and marking those unlike any of its groups."""

import os
from typing import Annotated

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context, Cost, Size
from infoshape_dask.analyses.clustering.centres import distances_to, mean_shapes
from infoshape_dask.analyses.clustering.hierarchical import hierarchical
from infoshape_dask.analyses.clustering.kmeans import kmeans
from infoshape_dask.analyses.clustering.student_mixture.classify import NAME, as_read, by_name
from infoshape_dask.analyses.clustering.student_mixture.held_out import CUT, atypical_cut
from infoshape_dask.analyses.clustering.student_mixture.model import (
    PROBABILITY,
    Model,
    Verdict,
    with_probability,
)
from infoshape_dask.analyses.preparation.align import align_to
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.folder import RESULT
from infoshape_dask.io.location import Location, Place
from infoshape_dask.io.store import is_whole, load
from infoshape_dask.options import Source

ATYPICAL = schema.Variable("atypical", ("specimen",), "marked as unlike any of the model's groups")

_KINDS = ("classify", "cluster", "kmeans", "hierarchical")
_LISTED = f"{', '.join(_KINDS[:-1])} or {_KINDS[-1]}"


class Predict(Analysis):
    """Put new specimens into a stored model's frame and groups."""

    model: Annotated[str, Source]
    """A stored result of classify, cluster, kmeans or hierarchical, or a job's output folder that has just one."""

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return predict(self.model, as_read(cohort, job))

    def cost(self, size: Size) -> Cost:
        model = open_model(self.model)
        pairs = model.sizes["specimen" if model.attrs["kind"] == "hierarchical" else "cluster"]
        return Cost(
            size.values * (1e-7 + 2e-10 * pairs),
            disk=size.specimens * 4 * (3 + model.sizes["cluster"] * (PROBABILITY.name in model)),
            worker_memory=128 << 20,
            driver_memory=size.specimens * 48,
        )

    def summary(self, result: xr.Dataset) -> list[str]:
        codes, names = schema.codes(result[NAME.name].values)
        sizes = np.bincount(codes + 1)[1:]
        listed = [f"{sizes[group]:,} as {names[group]}" for group in np.argsort(-sizes, kind="stable")[:12]]
        more = " and others" if len(names) > len(listed) else ""
        atypical = int(result[ATYPICAL.name].values.sum())
        return [
            f"Labelled {schema.counted(int(sizes.sum()), 'specimen')}: {', '.join(listed) or 'none'}{more}.",
            f"{atypical:,} of them {'is' if atypical == 1 else 'are'} atypical of every group.",
        ]

    def columns(self, result: xr.Dataset) -> dict[str, xr.DataArray]:
        return with_probability(result) | {
            item.name: result[item.name] for item in (schema.DISTANCE, ATYPICAL)
        }


def predict(model: xr.Dataset | Place, cohort: xr.Dataset) -> xr.Dataset:
    """Label a cohort with a result of `classify`, `cluster`, `kmeans` or `hierarchical`, or with a stored one.

    Handedness, frame and variances come from the model, so a specimen's answer does not depend on the others.
    The result has each specimen's `label` (the user's names, after `classify`), its `distance` to that group's
    centre, whether that is `atypical` and, after `classify` or `cluster`, its `probability` for every group.
    """
    if isinstance(model, str | os.PathLike | Location):
        model = open_model(model)
    kind = model.attrs.get("kind") if isinstance(model, xr.Dataset) else None
    if kind not in _KINDS:
        raise InfoshapeError(f"model must be a result of {_LISTED}; the cohort comes second")
    cohort = align_to(model, cohort)
    if kind in ("classify", "cluster"):
        verdict, cut = Model.restored(model).judge_all(cohort), float(model[CUT.name])
    else:
        verdict, cut = _by_centres(model, cohort), _cut_of_centres(model)
    variables = (
        NAME(by_name(model["cluster"].values, verdict.labels) if kind == "classify" else verdict.labels)
        | schema.DISTANCE(verdict.distances)
        | ATYPICAL(verdict.distances > cut)
        | CUT(cut)
        | ({} if verdict.probabilities is None else PROBABILITY(verdict.probabilities))
    )
    result = schema.dataset("predict", variables, cohort, model=kind)
    if kind == "classify":
        result = result.assign_coords(schema.labels(cluster=model["cluster"].values))
    return schema.flagged(result, ATYPICAL)


def open_model(store: Place) -> xr.Dataset:
    """The model at `store`, or the only one in a job's output folder."""
    place = Location(store)
    results = place / RESULT
    places = [results / name for name in results.names()] if is_whole(results) else []
    found = {str(each): load(each) for each in list(filter(is_whole, places)) or [place]}
    models = {name: result for name, result in found.items() if result.attrs.get("kind") in _KINDS}
    if len(models) > 1:
        raise InfoshapeError(f"{place} holds several models; name one of: {', '.join(models)}")
    if not models:
        raise InfoshapeError(f"{place} holds no finished result of {_LISTED}")
    return models.popitem()[1]


def _by_centres(model: xr.Dataset, cohort: xr.Dataset) -> Verdict:
    if model.attrs["kind"] == "kmeans":
        found = kmeans.assign(model, cohort)
        return Verdict(found.labels, found.distances, None)
    labels = hierarchical.assign(model, cohort)[0]
    metric = hierarchical.Hierarchical.parse(model.attrs["options"]).measure(model, cohort)
    centres = mean_shapes(model, model[schema.LABEL.name].values, model.sizes["cluster"])
    return Verdict(labels, distances_to(centres, cohort, labels, metric)[0], None)


def _cut_of_centres(model: xr.Dataset) -> float:
    """A centre is a mean, so leaving out one of its n members puts that one n / (n - 1) times as far from it."""
    labels, distances = (model[item.name].values for item in (schema.LABEL, schema.DISTANCE))
    sizes = np.bincount(labels + 1)[labels + 1]
    shared = (labels >= 0) & (sizes > 1)
    return atypical_cut(distances[shared] * sizes[shared] / (sizes[shared] - 1))
