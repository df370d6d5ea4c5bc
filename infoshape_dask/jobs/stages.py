"""One attempt at a job's stages. A stage whose group is whole is kept; any other continues from its checkpoints."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses.base import Analysis, Context
from infoshape_dask.analyses.clustering.base import Clustering
from infoshape_dask.analyses.clustering.novelty import NOVEL, novel
from infoshape_dask.analyses.clustering.numbering import PREVIOUS, is_numbered, numbered_like, remembered
from infoshape_dask.analyses.preparation.align import align_to, aligned
from infoshape_dask.analyses.preparation.mistakes import with_mistakes
from infoshape_dask.analyses.skipping import result_of, why_skipped
from infoshape_dask.cohorts.frame import is_aligned
from infoshape_dask.cohorts.moments import take_as_aligned
from infoshape_dask.engine import checkpoints
from infoshape_dask.engine.blocks import run
from infoshape_dask.engine.columns import Column, room
from infoshape_dask.engine.saving import verify, write_group
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.chunks import METADATA, DamagedStoreError
from infoshape_dask.io.contents import InputChangedError
from infoshape_dask.io.folder import COHORT, REPORT, RESULT, TABLE
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import commit_group, is_whole, load
from infoshape_dask.jobs.arrivals import Arrivals, Part, whole
from infoshape_dask.jobs.belongings import LIKE
from infoshape_dask.jobs.inputs import Inputs, describe
from infoshape_dask.jobs.output import Claim, Output
from infoshape_dask.jobs.plan import Plan, in_time
from infoshape_dask.jobs.record import versions
from infoshape_dask.jobs.table import spread, with_columns, write_rows, write_table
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
        self.member_of: Column = None  # each input specimen's row, once they have been averaged

    def complete(self) -> None:
        self._copy_previous_numbers()
        first = cohort = self._stored(COHORT, "align", self._aligned)
        self.record.summary[COHORT] = describe(first)
        for name, analysis in self.job.analyses.items():
            self.results[name] = self._stored(name, name, partial(self._result, name, analysis, cohort))
            if not why_skipped(self.results[name]):
                with checkpoints.kept_in(self.claim.work("table")):
                    cohort = self._handed_on(name, analysis, cohort)
        with self._stage("table"):
            write_table(first, self.columns, self.claim.folder / TABLE)
            self._write_findings()
        with self._stage("report"):
            self._write_report()

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        with checkpoints.kept_in(self.claim.work(name)):
            yield
            if spills := room(self.inputs.cohort.sizes["specimen"]):  # as large as the columns, and many
                list(run([spills.delete]))
        self.record.timings[name] = round(time.perf_counter() - start, 3)
        self.claim.save()
        log.info(f"{name}: done in {in_time(self.record.timings[name])}")

    def _stored(self, name: str, stage: str, compute: Callable[[], xr.Dataset]) -> xr.Dataset:
        """The group `name`: as an earlier attempt left it, or else computed now from the job's own input."""
        store = self.claim.group(name)
        if not _is_kept(store):
            with self._stage(stage), self._from_same_input(store):
                result = compute()
                if not is_whole(store):
                    write_group(result, store)
        return _held(load(store))

    @contextmanager
    def _from_same_input(self, store: Location) -> Iterator[None]:
        """Also after a failure or a stop: changed input may be the cause, and may have got into checkpoints."""
        try:
            yield
        finally:
            try:
                self.inputs.require_unchanged()
            except InputChangedError:
                (store / METADATA).delete()
                raise

    @cached_property
    def _model(self) -> xr.Dataset | None:
        """The model whose frame the cohort takes, in a job that only applies models."""
        if self.job.align is False or self.job.align.model_fields_set:
            return None
        models = [analysis.stored_frame() for analysis in self.job.analyses.values()]
        return models[0] if models and all(model is not None for model in models) else None

    @cached_property
    def _previous(self) -> Location | None:
        series, label = self.output.series, self.record.previous
        return series.folder(label) if series and label else None

    @cached_property
    def _arrivals(self) -> Arrivals | None:
        if self.output.series is None or self._model is None:
            return None
        return Arrivals.of(self.inputs.cohort, self.claim, self._previous)

    def _completed(self, name: str, compute: Callable[[Part], xr.Dataset]) -> xr.Dataset:
        return self._arrivals.completed(name, compute) if self._arrivals else compute(whole)

    def _aligned(self) -> xr.Dataset:
        raw = self.inputs.cohort
        cohort = self._completed(COHORT, lambda part: self._superimposed(part(raw)))
        return cohort if schema.SWAPPED.name in cohort else with_mistakes(cohort, raw)

    def _superimposed(self, raw: xr.Dataset) -> xr.Dataset:
        options = self.job.align
        if options is False:
            return raw if is_aligned(raw) else take_as_aligned(raw)
        if self._model is not None:
            # A few new specimens are no measure of each other: the model says which are mirrored.
            return align_to(self._model, raw)
        if not options.model_fields_set and raw.attrs.get("aligned"):
            return aligned(raw)
        return options.apply(raw, "alignment", mistakes=True)

    def _result(self, name: str, analysis: Analysis, cohort: xr.Dataset) -> xr.Dataset:
        def compute(part: Part) -> xr.Dataset:
            raw, results = part(self.inputs.cohort), dict(self.results)
            return result_of(
                analysis, part(cohort), Context(self.claim.group(name), self.inputs.other, raw, results)
            )

        try:
            result, like = self._completed(name, compute), self.claim.folder / LIKE / name
            if self._arrivals and NOVEL.name in result and (model := analysis.stored_frame()) is not None:
                # This alone depends on the other specimens: a kind that trickles in shows only among all of them.
                placed = cohort if len(self.job.analyses) == 1 else align_to(model, self.inputs.cohort)
                result = result.assign(novel(model, placed, result[schema.LABEL.name].data))
            is_renumbered = PREVIOUS.name in result or not is_whole(like)
            return result if is_renumbered else numbered_like(result, like)
        except InfoshapeError as error:
            error.args = (f"{name}: {error}",)  # its type says whether to try again
            raise

    def _copy_previous_numbers(self) -> None:
        """Into this run's folder, so that resuming or repairing it needs no run that may have been pruned."""
        for name, analysis in self.job.analyses.items():
            copy = self.claim.folder / LIKE / name
            if self._previous and isinstance(analysis, Clustering) and not is_whole(copy):
                earlier = self._previous / RESULT / name
                if is_whole(earlier) and is_numbered(result := load(earlier)):
                    write_group(remembered(result), copy)

    def _handed_on(self, name: str, analysis: Analysis, cohort: xr.Dataset) -> xr.Dataset:
        """Note an analysis's columns, and return the cohort for the analyses after it."""
        result = self.results[name]
        if analysis.replaces_cohort:
            if schema.MEMBER_OF.name in result:
                rows = result[schema.MEMBER_OF.name].variable
                self.member_of = (rows if self.member_of is None else spread(rows, self.member_of)).data
            cohort = result.drop_vars(schema.MEMBER_OF.name, errors="ignore")
            Plan.of(self.output, self.inputs.size(cohort), after=name).check()
        previous = {"previous": result[PREVIOUS.name]} if PREVIOUS.name in result else {}
        for suffix, column in (analysis.columns(result) | previous).items():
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
            if reason := why_skipped(self.results[name]):
                self.record.summary[name] = reason
                continue
            self.record.summary[name] = analysis.summary(self.results[name])
            for ending, content in analysis.files(self.results[name]).items():
                if name + ending not in self.record.files:
                    self.record.files.append(name + ending)
                    self.claim.save()  # first, so that `overwrite` knows the file as ours
                file = self.claim.folder / (name + ending)
                if isinstance(content, str | bytes):
                    file.write(content.encode() if isinstance(content, str) else content)
                else:
                    write_rows(content, file)
        self.record.versions = versions()
        commit_group(self.claim.folder / RESULT)

    def _write_report(self) -> None:
        try:
            from infoshape_dask.report.page import write_report

            write_report(self.claim.folder)
            self.record.files += [REPORT] * (REPORT not in self.record.files)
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
