"""One attempt at a job's stages. A stage whose group is whole is kept; any other continues from its checkpoints."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import xarray as xr
from numpy.typing import NDArray

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context
from infoshape_dask.analyses.preparation.align import align_to, aligned
from infoshape_dask.analyses.preparation.check import with_mistakes
from infoshape_dask.cohorts.frame import is_aligned
from infoshape_dask.cohorts.moments import take_as_aligned
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.saving import verify, write_group
from infoshape_dask.engine.scheduling import on_driver
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.chunks import METADATA, DamagedStoreError
from infoshape_dask.io.folder import COHORT, RESULT, TABLE
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import commit_group, is_whole, load
from infoshape_dask.jobs.identity import Identity
from infoshape_dask.jobs.inputs import Inputs, describe
from infoshape_dask.jobs.output import Claim, Output
from infoshape_dask.jobs.plan import Plan, in_time
from infoshape_dask.jobs.record import versions
from infoshape_dask.jobs.table import spread, table_pieces, with_columns
from infoshape_dask.schema import log

_HELD_BYTES = 4 << 20  # a dataset this small is read once, not by every pass


class Stages:
    """Runs what is left of the job that writes `output`."""

    def __init__(self, output: Output, claim: Claim, inputs: Inputs) -> None:
        self.job, self.output, self.claim, self.record = output.job, output, claim, claim.record
        if self.record.attempts > 1:
            log.info(f"Continuing the job in {output.folder}")
        self.inputs = inputs
        self.results: dict[str, xr.Dataset] = {}
        self.columns: dict[str, xr.Variable] = {}  # for the table: one value for each input specimen
        self.member_of: NDArray[Any] | None = None  # each input specimen's row, once they have been averaged

    def complete(self) -> None:
        first = cohort = self._aligned()
        self.record.summary[COHORT] = describe(first)
        for name, analysis in self.job.analyses.items():
            self.results[name] = self._result(name, analysis, cohort)
            cohort = self._handed_on(name, analysis, cohort)
        with self._stage("table"):
            with on_driver():  # the text ends up here anyway, and would swell small workers for good
                (self.claim.folder / TABLE).write(table_pieces(first, self.columns))
            self._write_findings()
        with self._stage("report"):
            self._write_report()

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        with checkpoints.kept_in(self.claim.work(name)):
            yield
        self.record.timings[name] = round(time.perf_counter() - start, 3)
        self.claim.save()
        log.info(f"{name}: done in {in_time(self.record.timings[name])}")

    def _aligned(self) -> xr.Dataset:
        store = self.claim.group(COHORT)
        if not _is_kept(store):
            with self._stage("align"):
                cohort = self._superimposed(self.inputs.cohort)
                if schema.SWAPPED.name not in cohort:
                    cohort = with_mistakes(cohort, self.inputs.cohort)
                write_group(cohort, store)
                self._require_same_input()
        return _held(load(store))

    def _superimposed(self, raw: xr.Dataset) -> xr.Dataset:
        options, analyses = self.job.align, list(self.job.analyses.values())
        if options is False:
            return raw if is_aligned(raw) else take_as_aligned(raw)
        if not options.model_fields_set:
            models = [analysis.stored_frame() for analysis in analyses]
            if models and all(model is not None for model in models) and (first := models[0]) is not None:
                # A few new specimens are no measure of each other: the model says which are mirrored.
                return align_to(first, raw)
            if raw.attrs.get("aligned"):
                return aligned(raw)
        return options.apply(raw, "alignment")

    def _require_same_input(self) -> None:
        if Identity.of(self.job) != self.output.identity:
            self.record.state = "void"
            raise InfoshapeError("the input changed while it was being read; run the job again")

    def _result(self, name: str, analysis: Analysis, cohort: xr.Dataset) -> xr.Dataset:
        store = self.claim.group(name)
        if not _is_kept(store):
            with self._stage(name):
                context = Context(store, self.inputs.other, self.inputs.cohort, dict(self.results))
                try:
                    result = analysis.run(cohort, context)
                except InfoshapeError as error:
                    raise InfoshapeError(f"{name}: {error}") from error
                if not is_whole(store):
                    write_group(result, store)
        return _held(load(store))

    def _handed_on(self, name: str, analysis: Analysis, cohort: xr.Dataset) -> xr.Dataset:
        """Note an analysis's columns, and return the cohort for the analyses after it."""
        result = self.results[name]
        if analysis.replaces_cohort:
            if schema.MEMBER_OF.name in result:
                rows = result[schema.MEMBER_OF.name].variable
                self.member_of = (rows if self.member_of is None else spread(rows, self.member_of)).to_numpy()
            cohort = result.drop_vars(schema.MEMBER_OF.name, errors="ignore")
            Plan.of(self.output, self.inputs.size(cohort), after=name).check()
        for suffix, column in analysis.columns(result).items():
            # An analysis may label the specimens as they were read, though others have averaged them.
            values, rows_differ = column.variable, len(column) != cohort.sizes["specimen"]
            if self.member_of is not None and not rows_differ:
                values = spread(values, self.member_of)
            self.columns[f"{name}_{suffix}" if suffix else name] = values
            if not suffix and not rows_differ:
                cohort = with_columns(cohort, {name: column.variable})
        return cohort

    def _write_findings(self) -> None:
        for name, analysis in self.job.analyses.items():
            self.record.summary[name] = analysis.summary(self.results[name])
            for ending, content in analysis.files(self.results[name]).items():
                if name + ending not in self.record.files:
                    self.record.files.append(name + ending)
                    self.claim.save()  # first, so that `overwrite` knows the file as ours
                (self.claim.folder / (name + ending)).write(
                    content.encode() if isinstance(content, str) else content
                )
        self.record.versions = versions()
        commit_group(self.claim.folder / RESULT)

    def _write_report(self) -> None:
        try:
            from infoshape_dask.report.page import write_report

            write_report(self.claim.folder)
        except Exception as error:
            log.warning(
                f"The results are complete, but the report could not be made ({type(error).__name__}: {error}). "
                "`infoshape report` tries it again"
            )


def _is_kept(store: Location) -> bool:
    """Whether an earlier attempt finished a group. Nothing is synced, so a power cut may have spoilt it since."""
    if not is_whole(store):
        return False
    try:
        verify(load(store))
    except DamagedStoreError as error:
        log.warning(f"{error}; computing that again")
        (store / METADATA).delete()
        return False
    return True


def _held(dataset: xr.Dataset) -> xr.Dataset:
    return dataset.load() if dataset.nbytes < _HELD_BYTES else dataset
