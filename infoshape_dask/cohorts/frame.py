"""The frame: all that preparation learnt from a cohort, and the landmarks that it was learnt on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.cohorts.correspondence import positions
from infoshape_dask.cohorts.naming import few
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.io import seals
from infoshape_dask.io.migration import migrated

# One step as it is stored: its name under "step", and its settings. These keys are part of the stored format.
StepRecord = Mapping[str, Any]

SUPERIMPOSITION = "superimposition"
_ATTRS = ("alignment", schema.STEPS, schema.UPRIGHT)


@dataclass(frozen=True)
class Frame:
    """What puts further specimens where an aligned cohort's lie. Cohorts and models both carry one."""

    landmarks: list[str]
    axes: list[str]
    digitised: list[str]  # the landmarks, with any that were dropped before the frame was learnt
    steps: list[StepRecord]  # in order, ending in the superimposition; none for coordinates taken as they are
    variables: dict[str, xr.Variable]  # what the steps and the adjustments learnt
    attrs: dict[str, Any]  # what a cohort in this frame says of it

    @classmethod
    def of(cls, source: xr.Dataset) -> Self:
        """The frame of an aligned cohort or a model."""
        if not seals.frame_is_intact(source):
            raise InfoshapeError(
                "the mean shape is no longer the one that was learnt: select landmarks before fitting, not after"
            )
        attrs, landmarks = migrated(source).attrs, schema.landmark_names(source)
        digitised = attrs.get(schema.DIGITISED, [])
        return cls(
            landmarks,
            [str(axis) for axis in source["axis"].values],
            digitised if set(digitised) >= set(landmarks) else landmarks,
            attrs.get(schema.STEPS, []),
            schema.frame_variables(source),
            {key: attrs[key] for key in _ATTRS if key in attrs},
        )

    @property
    def mean_shape(self) -> Array:
        return self.variables[schema.MEAN_SHAPE.name].values

    @property
    def learnt(self) -> dict[str, NDArray[Any]]:
        return {name: variable.values for name, variable in self.variables.items()}

    def matched(self, cohort: xr.Dataset) -> xr.Dataset:
        """`cohort` with this frame's landmarks and axes alone, in its order; or an error if it lacks some."""
        names, axes = schema.landmark_names(cohort), [str(axis) for axis in cohort["axis"].values]
        found = positions(self.landmarks, names, self.digitised) if len(axes) == len(self.axes) else None
        if found is None:
            raise InfoshapeError(self._misfit(names, len(axes)))
        if axes != self.axes and set(axes) == set(self.axes):
            cohort = cohort.isel(axis=[axes.index(axis) for axis in self.axes])
        return cohort if found == list(range(len(names))) else cohort.isel(landmark=found)

    def _misfit(self, names: list[str], dim: int) -> str:
        if (len(names), dim) != self.mean_shape.shape:
            return (
                f"these specimens have {len(names)} landmarks in {dim}-D, and those that they are compared with "
                f"have {len(self.landmarks)} in {len(self.axes)}-D"
            )
        lacking = [name for name in self.landmarks if name not in set(names)]
        others = [name for name in names if name not in set(self.landmarks)]
        return (
            f"these specimens lack the landmarks {few(lacking)} of those that they are compared with, and have "
            f"{few(others)} instead: give the same landmarks the same names"
        )


def superimposition_of(source: xr.Dataset) -> StepRecord | None:
    """The settings with which a cohort or a model was superimposed, even if it has been edited since."""
    steps: list[StepRecord] = migrated(source).attrs.get(schema.STEPS, [])
    return next((step for step in steps if step["step"] == SUPERIMPOSITION), None)


def has_landmarks(cohort: xr.Dataset) -> bool:
    """Whether the points were read as landmarks, which correspond, and not as outlines or point sets."""
    return not {schema.OUTLINE, schema.POINT_SET} & cohort.attrs.keys()


def is_aligned(cohort: xr.Dataset) -> bool:
    """Whether analyses may take the coordinates as they are."""
    return bool(cohort.attrs.get("aligned")) and edit_of(cohort) is None


def edit_of(cohort: xr.Dataset) -> str | None:
    """What has parted a cohort from the frame that it claims, if anything has."""
    if not seals.frame_is_intact(cohort):
        return "its landmarks were selected, reordered or changed, or it was joined to another cohort"
    if not seals.specimens_are_intact(cohort):
        return "its coordinates were changed, or it was joined to another cohort"
    return None
