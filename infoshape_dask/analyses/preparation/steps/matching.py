"""The first step for outlines and point sets, after which their points correspond and are landmarks."""

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.preparation.steps import outlines, point_sets
from infoshape_dask.analyses.preparation.steps.base import Learnt
from infoshape_dask.analyses.preparation.steps.preparation import Preparation
from infoshape_dask.cohorts.frame import Frame, StepRecord, superimposition_of
from infoshape_dask.cohorts.resampling import SAMPLINGS, sampling_of
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array

OUTLINES, POINT_SETS = "outline matching", "template fitting"


def matching_of(cohort: xr.Dataset, options: Preparation) -> StepRecord | None:
    """The step that a cohort needs, if its points do not correspond yet. Outlines may keep their order."""
    sampling, reflect = _unmatched(cohort), options.reflection != "never"
    if not sampling or (sampling != "points" and options.order == "keep"):
        if options.template is not None:
            raise InfoshapeError("template is for outlines and point sets that are still to be matched")
        return None
    if options.missing == "estimate" or schema.COVARIANCE.name in cohort:
        raise InfoshapeError(
            f"the points of {SAMPLINGS[sampling]} can neither be estimated nor have covariances"
        )
    if sampling == "points":
        return {"step": POINT_SETS, "reflect": reflect}
    count, outline = cohort.sizes["landmark"], cohort.attrs.get("curves", [[]])[-1]
    read = cohort.attrs.get(schema.CURVE_LANDMARKS, [str(at + 1) for at in outline])
    if not outline or schema.landmark_names(cohort)[-len(outline) :] != read[-len(outline) :]:
        raise InfoshapeError(
            "an outline's points cannot be dropped, renamed or reordered before it is aligned: for fewer, read it "
            "with a smaller number"
        )
    return {
        "step": OUTLINES,
        "reflect": reflect,
        "closed": sampling == "closed",
        "fixed": count - len(outline),
    }


def learn_matching(record: StepRecord, cohort: xr.Dataset, sample: Array, template: str | None) -> Learnt:
    """What the step needs, from a `sample` of complete specimens. `template` is the id of one to match them to."""
    named = None if template is None else _specimen(cohort, template)
    if record["step"] == POINT_SETS:
        return point_sets.learn(sample, named, record["reflect"])
    return outlines.learn(sample, named, record["reflect"], record["closed"], record["fixed"])


def fit_for(frame: Frame, cohort: xr.Dataset) -> xr.Dataset:
    """`cohort`, with as many points in each set as the frame's template; or an error if the frame cannot match it."""
    first, sampling = frame.steps[0] if frame.steps else {}, _unmatched(cohort)
    wanted = {POINT_SETS: "points", OUTLINES: "closed" if first.get("closed") else "open"}.get(
        first.get("step", "")
    )
    kept = not wanted and sampling != "points" and (frame.attrs.get("alignment") or {}).get("order") == "keep"
    if sampling == wanted == "points":  # any first few of a set's points are spread over all of it
        places = np.arange(len(frame.landmarks)) % cohort.sizes["landmark"]
        return cohort.isel(landmark=places).assign_coords(landmark=frame.landmarks)
    if superimposition_of(cohort) or sampling == wanted or kept:
        return cohort
    raise InfoshapeError(
        f"these specimens were read as {SAMPLINGS.get(sampling or '', 'landmarks')}, and those that they are compared "
        f"with were aligned as {SAMPLINGS.get(wanted or '', 'landmarks')}: read both alike, and align them only once"
    )


def _unmatched(cohort: xr.Dataset) -> str | None:
    return None if superimposition_of(cohort) else sampling_of(cohort.attrs)


def _specimen(cohort: xr.Dataset, name: str) -> Array:
    rows = np.flatnonzero(schema.column(cohort, "specimen") == name)
    if not len(rows):
        raise InfoshapeError(
            f"template: there is no specimen {name!r}; ids are like {schema.named(cohort, [0])}"
        )
    shape: Array = cohort[schema.COORDINATES.name].variable[rows[0]].values.astype(float)
    if np.isnan(shape).any():
        raise InfoshapeError(f"template: specimen {name} has missing landmarks")
    return shape
