"""What the analyses that divide a cohort into groups, and that can label further specimens, have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses import ANALYSES, analysis_class
from infoshape_dask.analyses.base import Analysis, Context
from infoshape_dask.analyses.clustering.numbering import by_position, changes, numbered_like
from infoshape_dask.analyses.preparation.align import aligned
from infoshape_dask.cohorts.flags import fitted_flags
from infoshape_dask.engine import grouped, taking
from infoshape_dask.engine.shape_blocks import sample_rows
from infoshape_dask.io.location import Place
from infoshape_dask.options import Source
from infoshape_dask.stats.replicates import AUTO, Individuals, find_replicates, recorded

if TYPE_CHECKING:
    from infoshape_dask.analyses.clustering.student_mixture.space import Space

Like = xr.Dataset | Place | None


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

        labels, distances = (by_position(model)[item.name].data for item in (schema.LABEL, schema.DISTANCE))
        rows = sample_rows(labels >= 0, schema.INDEXED_SPECIMENS)
        sizes, distances = grouped.sizes(labels)[taking.take(labels, rows)], taking.take(distances, rows)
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

    individuals: Individuals = AUTO
    """A column that names each specimen's individual, whose replicates cannot alone make a group.
    By default they are recognised from columns, ids and shapes; none turns that off."""
    like: Annotated[str, Source] | None = None
    """An earlier result, or a job's output folder, whose cluster numbers are kept."""

    @classmethod
    def given(cls, arguments: Mapping[str, Any], **instead: Any) -> Self:
        """A function's `like` and `individuals` need not be text, so it also hands them to `find`."""
        return super().given(
            arguments, like=None, individuals=recorded(arguments.get("individuals", AUTO)), **instead
        )

    @abstractmethod
    def fit(self, cohort: xr.Dataset) -> xr.Dataset:
        """The bare clustering of a cohort, which is aligned if it is not yet. It is all that a refit needs."""

    def find(self, cohort: xr.Dataset, like: Like = None, individuals: Any = None, **more: Any) -> xr.Dataset:
        """The clustering with its gaps, numbered `like` an earlier one. `more` goes to `fit`."""
        from infoshape_dask.analyses.clustering.novelty import reference

        cohort = aligned(cohort)
        if not isinstance(individuals, str | None):
            cohort = cohort.assign(individuals=("specimen", find_replicates(cohort, individuals).codes))
        result = self.with_gaps(self.fit(cohort, **more), cohort, self.individuals)
        result = result.assign(reference(cohort, fitted_flags(cohort)))
        return numbered_like(result, self.like if like is None else like)

    def run(self, cohort: xr.Dataset, job: Context) -> xr.Dataset:
        return self.find(cohort)

    @classmethod
    def with_gaps(cls, result: xr.Dataset, cohort: xr.Dataset, individuals: str | None = AUTO) -> xr.Dataset:
        """A result for an aligned cohort, with its `gap` measured if it has none."""
        from infoshape_dask.analyses.clustering import gaps

        if gaps.GAP.name in result:
            return result
        found, how = gaps.measured(by_position(result), cohort, individuals, cls.space(result))
        return result.assign(found).assign_attrs({gaps.REPLICATES: how})

    @classmethod
    def space(cls, result: xr.Dataset) -> "Space | None":
        """The coordinates in which a result's gaps are measured, if it has its own."""
        return None

    @property
    def subject(self) -> str:
        """The method with its main options, to open the summary."""
        name = self.title.partition(" (")[0]
        return name[0].upper() + name[1:]

    def details(self, result: xr.Dataset) -> list[str]:
        """Sentences of the summary that are particular to the method."""
        return []

    def summary(self, result: xr.Dataset) -> list[str]:
        from infoshape_dask.analyses.clustering import gaps

        how = result.attrs.get(gaps.REPLICATES)
        replicates = [f"{how} Each counts once towards a gap."] if how else []
        return [
            *gaps.finding(self.subject, by_position(result)),
            *self.details(result),
            *replicates,
            *changes(result),
        ]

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
