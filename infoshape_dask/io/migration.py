"""The attributes that datasets of earlier releases lack, worked out from those that they have.

Those releases described a frame and a model only by the options that made them. The names below are theirs, and
stay as they are whatever the options are called now.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr

from infoshape_dask import schema
from infoshape_dask.io import seals


def migrated(dataset: xr.Dataset) -> xr.Dataset:
    """`dataset` with today's attributes. One that has them is returned as it is."""
    attrs, added = dataset.attrs, dict[str, Any]()
    if attrs.get("alignment") and schema.STEPS not in attrs:
        added[schema.STEPS] = list(_steps(attrs["alignment"]))
    if attrs.get("aligned") and seals.DIGEST not in attrs and seals.frame_is_intact(dataset):
        added[seals.DIGEST] = seals.digest_of(dataset)
    if attrs.get("curves") and schema.CURVE_LANDMARKS not in attrs and "landmark" in dataset.dims:
        added[schema.CURVE_LANDMARKS] = schema.landmark_names(dataset)
    if attrs.get("kind") in ("kmeans", "hierarchical") and schema.MEASURE not in attrs:
        added[schema.MEASURE] = _measure(attrs["options"])
    return dataset.assign_attrs(added) if added else dataset


def _steps(options: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    reflect = options["reflection"] == "auto"
    if options["missing"] == "estimate":
        yield {"step": "estimation", "reflect": reflect}
    if options["curves"] is not None:
        yield {"step": "sliding", "reflect": reflect, "criterion": options["sliding"]}
    if options["pairs"] is not None:
        yield {"step": "symmetry"}
    isolate = options["outliers"] == "flag"
    yield {"step": "superimposition", "scale": options["scale"], "reflect": reflect, "isolate": isolate}


def _measure(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "metric": options["metric"],
        "form": options["covariance"],
        "sigma": options["sigma"],
        "quantile": options["quantile"],
        "parameters": {},
        "cluster_variances": options.get("algorithm") == "type2",
    }
