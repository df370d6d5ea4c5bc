"""What a section of the page is made from, and what it is made of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses import ANALYSES
from infoshape_dask.analyses.clustering.base import clustering_of
from infoshape_dask.report.drawing.marks import Array, Key, Panel
from infoshape_dask.report.figures.clusters import groups_of
from infoshape_dask.report.figures.sample import Groups, Sample

MOST_ROWS = 25  # of a table


@dataclass
class Step:
    """One finished analysis of a job."""

    name: str
    options: Mapping[str, Any]  # with every default, and the kind under "analysis"
    result: xr.Dataset
    sample: Sample  # of the cohort that it ran on
    summary: list[str]
    job: Mapping[str, "Step"]  # all of its analyses, by name

    @property
    def is_clustering(self) -> bool:
        return clustering_of(self.result) is not None

    def labels(self, name: str) -> Array:
        """The sample's values of what an option calls a column: the cohort's own, or an analysis's labels."""
        step = self.job.get(name)
        return self.sample.take(
            step.result[schema.LABEL.name] if step and schema.LABEL.name in step.result else name
        )

    def clusters(self) -> Groups:
        """The sample's groups in the job's first clustering of the same cohort."""
        return clusters_of(self.job.values(), self.sample)


def prepares(kind: str) -> bool:
    """Whether an analysis only makes the cohort ready, so that its summary is not what the job is for."""
    return ANALYSES[kind][0] == "preparation"


def first_clustering(steps: Iterable[Step], sample: Sample) -> xr.Dataset | None:
    """The result of the first of `steps` that clusters the sample's cohort."""
    return next((step.result for step in steps if step.sample is sample and step.is_clustering), None)


def clusters_of(steps: Iterable[Step], sample: Sample) -> Groups:
    """The sample's groups in that clustering, or one group if there is none."""
    result = first_clustering(steps, sample)
    return Groups.one(len(sample.rows)) if result is None else groups_of(result, sample.rows)


@dataclass
class Figure:
    """Panels in rows of `across`, under one legend and one caption."""

    title: str
    caption: str
    panels: Sequence[Panel]
    across: int = 2

    @property
    def legend(self) -> list[Key]:
        return list({key.label: key for panel in self.panels for key in panel.legend}.values())


@dataclass
class Table:
    """Its first `MOST_ROWS` rows are shown. Numbers are set to the right."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | float]]


@dataclass
class Assessment:
    """One reason to trust the finding, or to doubt it."""

    verdict: Literal["good", "note", "caution"]
    claim: str
    evidence: str


@dataclass
class Section:
    """A part of the page. The first one with a `headline` opens the page, with its first figure."""

    title: str
    blocks: Sequence[Figure | Table] = ()
    method: str = ""  # for the methods paragraph, citing as "Goodall (1991)" or "(Goodall 1991)"
    headline: str = ""
    findings: Sequence[str] = ()  # under the headline
    checks: Sequence[Assessment] = ()
    text: Sequence[str] | None = None  # by default the analysis's summary
    name: str = field(default="", init=False)
