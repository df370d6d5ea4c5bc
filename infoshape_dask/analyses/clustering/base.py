"""What the analyses that divide a cohort into groups, and that can label further specimens, have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses import ANALYSES, analysis_class
from infoshape_dask.analyses.base import Analysis, Context
from infoshape_dask.geometry.partitions import group_sizes


class Verdict(NamedTuple):
    """What a model says of some specimens. An incomplete one is left out, with NaN."""

    labels: NDArray[np.int32]
    distances: NDArray[np.float32]  # to the centre of the group given
    probabilities: Any = None  # (n, k), where the model has them


class Trial(NamedTuple):
    """One row of `compare`."""

    method: str
    metric: str
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.method}, {self.metric}"


class Labeller(Analysis):
    """An analysis whose result is a model, with which `predict` labels new specimens.

    These methods read the model alone, and never the options that it was fitted with, whose names may change.
    """

    gives_probabilities: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def assign(cls, model: xr.Dataset, cohort: xr.Dataset) -> Verdict:
        """The model's groups for a cohort that is already in its frame."""

    @classmethod
    def atypical_cut(cls, model: xr.Dataset) -> float:
        """The distance from its centre beyond which a new specimen is unlike its group.

        Leaving one of its n members out of a mean puts that one n / (n - 1) times as far from it.
        """
        from infoshape_dask.analyses.clustering.student_mixture.held_out import atypical_cut

        labels, distances = (model[item.name].values for item in (schema.LABEL, schema.DISTANCE))
        sizes = np.append(group_sizes(labels), 0)[labels]
        shared = sizes > 1
        return atypical_cut(distances[shared] * sizes[shared] / (sizes[shared] - 1))

    @classmethod
    def references(cls, model: xr.Dataset) -> int:
        """The shapes against which each new specimen is measured, for the plan."""
        return model.sizes["cluster"]


class Clustering(Labeller):
    """A method that finds groups. Its result has `label`, `distance` and `centre`, and carries the frame.

    Its options include `clusters`, and `seed` if it makes random choices.
    """

    title: ClassVar[str]  # the method in a sentence, with its source

    @abstractmethod
    def fit(self, cohort: xr.Dataset) -> xr.Dataset:
        """The clustering of a cohort, which is aligned if it is not yet."""

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.fit(cohort)

    @classmethod
    @abstractmethod
    def trials(cls, own_sigma: bool) -> Iterator[Trial]:
        """The variants that `compare` scores, on specimens with or without their own σ."""


def labellers() -> dict[str, type[Labeller]]:
    """The registered analyses whose results are models, by name."""
    here = [name for name, (package, *_) in ANALYSES.items() if package.split(".")[0] == "clustering"]
    return {name: kind for name in here if issubclass(kind := analysis_class(name), Labeller)}


def clusterings() -> dict[str, type[Clustering]]:
    """The registered clusterings, by name."""
    return {name: kind for name, kind in labellers().items() if issubclass(kind, Clustering)}


def clustering_named(name: Any) -> type[Clustering] | None:
    """The clustering of this name, if there is one."""
    kind = analysis_class(name) if isinstance(name, str) and name in ANALYSES else None
    return kind if kind and issubclass(kind, Clustering) else None


def clustering_of(result: Any) -> type[Clustering] | None:
    """The clustering that made `result`, if one did."""
    return clustering_named(result.attrs.get("kind")) if isinstance(result, xr.Dataset) else None


def labeller_of(result: Any) -> type[Labeller] | None:
    """The analysis that made `result`, if that is a model."""
    name = result.attrs.get("kind") if isinstance(result, xr.Dataset) else None
    kind = analysis_class(name) if name in ANALYSES else None
    return kind if kind and issubclass(kind, Labeller) else None


def configured(kind: type[Clustering], options: Mapping[str, Any]) -> Clustering:
    """A clustering with those of `options` that it has."""
    return kind.parse({name: value for name, value in options.items() if name in kind.model_fields})
