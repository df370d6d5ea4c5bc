"""The stored layout: every variable of a cohort, declared once, and the attributes of all datasets."""

import logging
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.config
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from xarray.indexes import PandasIndex

from infoshape_dask.errors import InfoshapeError

FORMAT_VERSION = 2
LEFT_OUT = -1  # the label of a specimen with missing landmarks
ADJUSTMENTS = "adjustments"  # the attribute that lists the regressions removed from a cohort
STEPS = "steps"  # the attribute that lists the steps of a frame
DIGITISED = "digitised_landmarks"  # the attribute that names the landmarks before any were dropped
CURVE_LANDMARKS = "curve_landmarks"  # the attribute that names the landmarks which `curves` counts
MEASURE = "measure"  # the attribute that says how a model measures distances
OUTLINE = "outline"  # the attribute that says whether a cohort's outlines are closed or open
POINT_SET = "point_set"  # the attribute of a cohort that was read as points in no order
LINKS, UPRIGHT, TURN = "links", "upright", "turn"  # the attributes that say how shapes are drawn
_DRAWING = (LINKS, UPRIGHT, TURN, "curves", CURVE_LANDMARKS, OUTLINE, POINT_SET)
AXES = ("x", "y", "z")
MAX_LANDMARKS = 100_000
MAX_SPECIMENS = 1_000_000_000
# Up to here ids are held in memory and indexed, so that `.sel(specimen=...)` works.
INDEXED_SPECIMENS = 200_000

log = logging.getLogger("infoshape_dask")


@dataclass(frozen=True)
class Variable:
    """A stored variable. Calling it on data gives the xarray variable."""

    name: str
    dims: tuple[str, ...]
    meaning: str

    def __call__(self, data: Any) -> dict[str, xr.Variable]:
        return {self.name: xr.Variable(self.dims, data, {"long_name": self.meaning})}


_EACH = ("specimen",)
_MATRICES = ("landmark", "axis", "other_axis")

COORDINATES = Variable("coordinates", ("specimen", "landmark", "axis"), "positions, NaN where missing")
COVARIANCE = Variable("covariance", ("specimen", *_MATRICES), "each specimen's own landmark covariances")
SOURCE_FILE = Variable("source_file", _EACH, "the file that the specimen came from")
ORIGINAL_ID = Variable("original_id", _EACH, "the id as read, where ids repeat")

MEAN_SHAPE = Variable("mean_shape", ("landmark", "axis"), "the mean shape, which fixes the frame")
LANDMARK_COVARIANCE = Variable("landmark_covariance", _MATRICES, "the cohort's covariance at each landmark")
HANDEDNESS = Variable("handedness", ("landmark", "axis"), "the shape against which mirror images are found")
CENTROID_SIZE = Variable("centroid_size", _EACH, "size before alignment")
INCOMPLETE = Variable("incomplete", _EACH, "left out for missing landmarks")
ESTIMATED = Variable("estimated", _EACH, "whose missing landmarks were estimated")
MIRRORED = Variable("mirrored", _EACH, "reflected as mirror images")
RELABELLED = Variable("relabelled", _EACH, "whose landmarks were put back in order")
OUTLIER = Variable("outlier", _EACH, "kept out of means, variances and centres as isolated outliers")
FRAME_CHECK = Variable("frame_check", _EACH, "a check value, by which edits after alignment are noticed")
ASYMMETRY = Variable("asymmetry", _EACH, "distance from the specimen's symmetric component, at unit size")
FIT_RESIDUAL = Variable(
    "fit_residual", _EACH, "distance between a point set and the fitted template, in radii"
)
FIT_SIGMA = Variable("fit_sigma", _EACH, "σ of the mixture that was fitted to a point set, in radii")
BAD_FIT = Variable("bad_fit", _EACH, "that the template fits badly, so their points may not correspond")
REPLICATES = Variable("replicates", _EACH, "how many specimens were averaged")
DUPLICATE_OF = Variable("duplicate_of", _EACH, "the first specimen that has exactly these coordinates")
OTHER_UNIT = Variable("other_unit", _EACH, "whose size seems to be in another unit than the rest")
SWAPPED = Variable("swapped", _EACH, "the landmarks that were probably digitised out of order")

# What the optional steps learn, so that they can be repeated on new specimens.
_SHAPE = ("landmark", "axis")
ORDER_TEMPLATE = Variable("order_template", _SHAPE, "the median shape, in the majority's order of landmarks")
COMPLETE_MEAN = Variable("complete_mean", _SHAPE, "the complete specimens' mean, for estimating landmarks")
SHAPE_MODES = Variable("shape_modes", ("shape_mode", *_SHAPE), "how the complete specimens vary")
SLIDERS = Variable("sliders", ("slider", "slider_part"), "each semilandmark between its neighbours, from 0")
SLIDING_MEAN = Variable("sliding_mean", ("sliding_round", *_SHAPE), "what each round of sliding aims at")
SURFACE_SLIDERS = Variable("surface_sliders", ("surface_slider",), "the semilandmarks of surfaces, from 0")
TEMPLATE_SHAPE = Variable("template_shape", _SHAPE, "what outlines or point sets are matched to")
ANCHOR_PLACE = Variable(
    "anchor_place", ("landmark",), "how far along the outline a landmark lies, from 0 to 1"
)
FIT_LIMIT = Variable("fit_limit", (), "the residual above which a point set is badly fitted")
COUNTERPART = Variable("counterpart", ("landmark",), "the same landmark on the other side, from 0")
COVARIATE_EFFECT = Variable("covariate_effect", ("covariate_term", *_SHAPE), "the slopes that were removed")

COHORT = tuple(value for value in list(globals().values()) if isinstance(value, Variable))
RESERVED = frozenset(name for variable in COHORT for name in (variable.name, *variable.dims))

# Not reserved, since users have a column called "replicate" long before they average.
MEMBER_OF = Variable("member_of", ("replicate",), "each earlier specimen's row after averaging; -1 if none")

# What every clustering has.
LABEL = Variable("label", _EACH, "the cluster: from 0, largest first; -1 if left out")
DISTANCE = Variable("distance", _EACH, "the distance to the cluster's centre")
CENTRE = Variable("centre", ("cluster", "landmark", "axis"), "each cluster's mean shape")
CENTRE_COVARIANCE = Variable(
    "centre_covariance", ("cluster", *_MATRICES), "the covariances that each centre carries"
)


def block_rows(landmarks: int, dim: int) -> int:
    """Specimens in a chunk: a power of two that depends on the shapes alone, so sums are reproducible."""
    limit: int = dask.config.get("infoshape.block-bytes", 6 << 20)
    return min(1 << max((limit // (landmarks * dim * 8)).bit_length() - 1, 0), 1 << 16)


def storable(name: str) -> str:
    """`name` as a Zarr array can have it: an array's name is also a folder's."""
    name = re.sub(r"[/\\\x00-\x1f]", "_", name)[:60]
    return f"column{name}" if name.startswith(("__", "zarr.json")) or not name.strip(".") else name


def input_name(name: str, taken: Iterable[Hashable] = ()) -> str:
    """The name under which a user's column is kept: `<name>_input` if it is one of ours or `taken`."""
    name, used = storable(name), RESERVED.union(taken)
    while name in used:
        name += "_input"
    return name


def dataset(
    kind: str, variables: Mapping[str, Any], like: xr.Dataset | xr.Coordinates | None = None, **attrs: Any
) -> xr.Dataset:
    """A cohort or a result, with the given labels or those that a dataset `like` it has along its dimensions."""
    if isinstance(like, xr.Dataset):
        dims = set(xr.Dataset(variables).dims)
        if "landmark" in dims:  # a result that has shapes is drawn as its cohort is
            attrs = {name: like.attrs[name] for name in _DRAWING if name in like.attrs} | attrs
        kept = [
            name
            for name in like.coords
            if like.variables[name].dims and dims >= set(like.variables[name].dims)
        ]
        indexes = {name: like.xindexes[name] for name in kept if name in like.xindexes}
        like = xr.Coordinates({name: like.variables[name] for name in kept}, indexes)
    return xr.Dataset(variables, like, {"format_version": FORMAT_VERSION, "kind": kind, **attrs})


def labels(**ids: Any) -> xr.Coordinates:
    """Ids along each named dimension: indexed if they are few, and otherwise left as they are, maybe lazy."""
    variables: dict[Hashable, xr.Variable] = {}
    indexes = {}
    for dim, values in ids.items():
        if len(values) > INDEXED_SPECIMENS:
            variables[dim] = xr.Variable(dim, values)
        else:
            values = np.asarray(values)
            indexes[dim] = PandasIndex(
                pd.Index(values, dtype=object if values.dtype.kind in "OTU" else None), dim
            )
            variables |= indexes[dim].create_variables()
    return xr.Coordinates(variables, indexes)


def cohort(
    coordinates: Any,
    ids: Any,
    variables: Mapping[str, Any] | None = None,
    landmarks: Sequence[str] | None = None,
) -> xr.Dataset:
    """A raw cohort from (n, K, d) coordinates, n text ids and further variables."""
    names = landmarks or [str(number + 1) for number in range(coordinates.shape[1])]
    along = labels(specimen=ids, landmark=names, axis=AXES[: coordinates.shape[2]])
    return dataset("cohort", {**COORDINATES(coordinates), **(variables or {})}, along)


def require_cohort(value: Any, what: str = "cohort") -> xr.Dataset:
    """`value` with its specimens first, or an error if it is not a cohort with specimens."""
    if not isinstance(value, xr.Dataset) or COORDINATES.name not in value:
        raise InfoshapeError(f"{what} is not a cohort: make one with read_landmarks, from_array or load")
    if set(value[COORDINATES.name].dims) != set(COORDINATES.dims):
        raise InfoshapeError(
            f"{what} needs coordinates over {COORDINATES.dims}; select one specimen as .isel(specimen=[0])"
        )
    if not value.sizes["specimen"]:
        raise InfoshapeError(f"{what} has no specimens")
    if value[COORDINATES.name].dims == COORDINATES.dims:
        return value
    return value.transpose(*COORDINATES.dims, ...)


def landmark_names(source: xr.Dataset) -> list[str]:
    return [str(name) for name in source["landmark"].values]


def frame(cohort: xr.Dataset) -> xr.Dataset:
    """All that was learnt from an aligned cohort, without its specimens. A model carries this."""
    return cohort.drop_dims([dim for dim in ("specimen", "replicate") if dim in cohort.dims])


def frame_variables(source: xr.Dataset) -> dict[str, xr.Variable]:
    """The frame's variables in an aligned cohort or a model, to give to other specimens."""
    names = (str(name) for name in frame(source).data_vars)
    return {name: source.variables[name] for name in names if name in RESERVED}


def model(kind: str, variables: Mapping[str, Any], cohort: xr.Dataset, **attrs: Any) -> xr.Dataset:
    """A result that carries its aligned cohort's frame, so that new specimens can be put into it."""
    learnt = {
        key: value for key, value in cohort.attrs.items() if key not in ("format_version", "kind", "notes")
    }
    return dataset(kind, {**frame_variables(cohort), **variables}, cohort, **(learnt | attrs))


def require_specimens(count: int, clusters: int) -> None:
    if clusters > count:
        raise InfoshapeError(
            f"cannot make {counted(clusters, 'cluster')} of {counted(count, 'complete specimen')}"
        )


def codes(values: Any) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Labels of any type as numbers from 0, and their sorted names. Blank, NaN and -1 are `LEFT_OUT`."""
    series = pd.Series(np.asarray(values))
    numbers, names = pd.factorize(series[~series.isin(["", LEFT_OUT])], sort=True)
    found = np.full(len(series), LEFT_OUT, np.int32)
    found[~series.isin(["", LEFT_OUT])] = numbers
    return found, np.asarray(names)


def user_columns(cohort: xr.Dataset) -> list[str]:
    """The names of the variables with one value for each specimen that are not ours."""
    return [
        str(name) for name, item in cohort.data_vars.items() if item.dims == _EACH and name not in RESERVED
    ]


def variable(cohort: xr.Dataset, name: str) -> xr.Variable:
    """A variable over `specimen`, or an error that lists those there are."""
    names = [str(key) for key, item in cohort.variables.items() if item.dims == _EACH]
    if name not in names:
        raise InfoshapeError(f"the cohort has no column {name!r}; it has: {', '.join(names)}")
    return cohort.variables[name]


def column(cohort: xr.Dataset, name: str) -> NDArray[Any]:
    """The values of that `variable`."""
    return np.asarray(variable(cohort, name).values)


def require_each(cohort: xr.Dataset, values: Any, option: str, wanted: str) -> None:
    """Refuse an `option` that lacks a value for each specimen, in their order. `wanted` is what else it may be."""
    count = cohort.sizes["specimen"]
    if isinstance(values, xr.Dataset) or np.shape(values) != (count,):
        raise InfoshapeError(f"{option} must be {wanted} for each of the {count:,} specimens")
    ours, theirs = (getattr(item, "indexes", {}).get("specimen") for item in (cohort, values))
    if ours is not None and theirs is not None and not ours.equals(theirs):
        raise InfoshapeError(
            f"{option} belongs to other specimens than the cohort's, or has them in another order"
        )


def named(cohort: xr.Dataset, rows: Sequence[int] | NDArray[np.intp], most: int = 5) -> str:
    """The ids of the first few `rows`, for a message."""
    ids = cohort["specimen"].variable[np.asarray(rows[:most])].values
    more = f" and {len(rows) - most:,} more" if len(rows) > most else ""
    return ", ".join(str(item) for item in ids) + more


def noted(dataset: xr.Dataset, *notes: str) -> xr.Dataset:
    """Tell the user something about their data now, and keep it in `attrs["notes"]` for the report."""
    for note in notes:
        log.warning(note, extra={"note": True})
    return dataset.assign_attrs(notes=[*dataset.attrs.get("notes", []), *notes]) if notes else dataset


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
