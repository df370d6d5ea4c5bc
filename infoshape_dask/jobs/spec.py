"""The job spec. YAML, flags and the client all build it."""

import html
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

import xarray as xr
import yaml
from pydantic import ByteSize, Field, PlainSerializer, SerializationInfo, field_validator, model_validator

from infoshape_dask.analyses import ANALYSES, analysis_class
from infoshape_dask.analyses.base import Analysis
from infoshape_dask.analyses.preparation.align import Align
from infoshape_dask.cohorts.reading import Read
from infoshape_dask.cohorts.simulation import Simulate
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.folder import COHORT, DATE, RECORD, REPORT, RESULT, TABLE
from infoshape_dask.io.location import Location
from infoshape_dask.jobs.clusters import Execution
from infoshape_dask.jobs.documents import assign, read_document
from infoshape_dask.jobs.fields import parts
from infoshape_dask.options import Options, Source
from infoshape_dask.report.appearance import Appearance
from infoshape_dask.schema import RESERVED

Model = TypeVar("Model", bound=Options)

# An analysis's name becomes a Zarr group, a column and a file's name.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_TAKEN = (RESERVED - set(ANALYSES)) | {
    name.partition(".")[0] for name in (COHORT, RECORD, REPORT, RESULT, TABLE)
}


class Simulated(Options):
    """An input that is made, not read."""

    simulate: Simulate
    """What to simulate."""


def analysis_name(analysis: Analysis) -> str:
    """The public name of an analysis, such as "kmeans"."""
    return next(name for name, (_, kind, _) in ANALYSES.items() if kind == type(analysis).__name__)


def _dump_analysis(analysis: Analysis, info: SerializationInfo) -> dict[str, Any]:
    options = analysis.model_dump(mode=info.mode, by_alias=True, exclude_unset=info.exclude_unset)
    return {"analysis": analysis_name(analysis), **options}


class Job(Appearance):
    """What to read, what to compute and where to put it. Relative paths start at the working directory."""

    input: Annotated[tuple[str, ...], Source] | Simulated
    """A landmark file, folder, glob or Zarr cohort, or a list of them; or `{simulate: {n: 3000}}`."""
    output: str | None = Field(None, min_length=1)
    """The folder or URL for the results. `{date}` in it stands for the day of the job's first attempt."""
    keep: int | None = Field(None, ge=1)
    """How many successful outputs of a `{date}` job remain. By default, all."""
    seed: int = Field(0, ge=0)
    """The seed of the simulation and of every analysis that does not set its own."""
    read: Read = Field(default_factory=Read)
    """How to read the input."""
    select: dict[str, Any] = Field(default_factory=dict)
    """Keep the specimens whose columns have these values: `{sex: f, site: [north, east]}`."""
    drop_landmarks: tuple[int | str, ...] = ()
    """Landmarks to leave out, by name or by number from 1."""
    align: Align | Literal[False] = Field(default_factory=Align)
    """How to align, or `false` for coordinates that are already registered or not geometric."""
    analyses: dict[str, Annotated[Analysis, PlainSerializer(_dump_analysis)]] = Field(default_factory=dict)
    """The analyses, in order, each with its options. Under a name of your own, add `analysis: NAME`."""
    max_stored: ByteSize | None = None
    """The most that the job may store, such as `5TB`. By default a disk's free space; in a bucket, 1 TB."""
    execution: Execution = Field(default_factory=Execution)
    """Where the work runs. It may change between the attempts of a job."""

    @classmethod
    def load(cls, job: "JobLike", settings: Sequence[str] = ()) -> "Job":
        """The job in a YAML or JSON file, a mapping or a spec, with `KEY.SUBKEY=VALUE` settings applied."""
        if isinstance(job, Job) and not settings:
            return job
        if isinstance(job, str | os.PathLike):
            return cls.load(read_document(Location(os.fspath(job))), settings)
        if not isinstance(job, Job | Mapping):
            raise InfoshapeError(f"a job is a path, a mapping or a Job, not {type(job).__name__}")
        values = job.document() if isinstance(job, Job) else _plain(job)
        for setting in settings:
            values = assign(values, setting)
        return cls.parse(values)

    def document(self) -> dict[str, Any]:
        """What the user set, as JSON values that `load` accepts."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def sources(self) -> list[str]:
        """Every path, glob and URL that the job reads."""
        found: list[str] = []

        def note(path: str) -> str:
            found.append(path)
            return path

        self.with_sources(note)
        return list(dict.fromkeys(found))

    def with_sources(self, change: Callable[[str], str]) -> Self:
        """This job with `change` applied to every path that it reads."""
        return _with_sources(self, change)

    def absolute(self) -> Self:
        """This job with absolute paths, so that it means the same in any directory."""
        job = self.with_sources(lambda path: Location(path).url)
        return job.model_copy(update={"output": Location(self.output).url}) if self.output else job

    def _repr_html_(self) -> str:
        text = yaml.safe_dump(self.document(), sort_keys=False, allow_unicode=True, default_flow_style=None)
        return f"<strong>infoshape job</strong><pre>{html.escape(text)}</pre>"

    @field_validator("input", mode="before")
    @classmethod
    def _list_input(cls, value: Any) -> Any:
        if isinstance(value, Mapping | Simulated):
            return value
        paths = value if isinstance(value, list | tuple) else [value]
        if not paths or not all(path and isinstance(path, str) for path in paths):
            raise ValueError(f"give a path, a list of paths or {{simulate: ...}}, not {value!r:.80}")
        return paths

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, values: Any) -> Any:
        """Parse here what pydantic would report under the name of each member of a union."""
        if not isinstance(values, Mapping):
            return values
        values = {key: value for key, value in values.items() if value is not None}
        if not isinstance(values.get("align", False), bool | Align):
            values["align"] = Align.parse(values["align"], "align")
        elif values.get("align") is True:
            del values["align"]
        seed = {"seed": values["seed"]} if "seed" in values else {}
        if isinstance(given := values.get("input"), Mapping):
            if isinstance(given.get("simulate"), Mapping):
                given = {**given, "simulate": {**seed, **given["simulate"]}}
            values["input"] = Simulated.parse(given, "input")
        if isinstance(values.get("analyses"), Mapping):
            values["analyses"] = {
                name: _parse_analysis(str(name), options, seed)
                for name, options in values["analyses"].items()
            }
        return values

    @model_validator(mode="after")
    def _refuse_like_names(self) -> Self:
        if len({name.lower() for name in self.analyses}) < len(self.analyses):
            raise ValueError("analyses: names that differ only in case would share a folder on some disks")
        return self

    @model_validator(mode="after")
    def _refuse_idle_keep(self) -> Self:
        if self.keep and DATE not in (self.output or ""):
            raise ValueError(f"keep: has no effect unless the output has {DATE} in it")
        return self

    @model_validator(mode="after")
    def _refuse_credentials(self) -> Self:
        for path in (*self.sources(), self.output or ""):
            if re.match(r"\w+://[^/]*:[^/]*@", path):
                raise ValueError("a URL holds a password; give credentials in the environment instead")
        return self


JobLike = Job | Mapping[str, Any] | str | os.PathLike[str]


def _parse_analysis(name: str, options: Any, seed: Mapping[str, Any]) -> Analysis:
    where = f"analyses.{name}"
    if not _NAME.fullmatch(name) or name.lower() in _TAKEN:
        cause = "is in use" if name.lower() in _TAKEN else "takes letters, digits, _ and -, a letter first"
        raise InfoshapeError(f"{where}: this name {cause}; choose another")
    if isinstance(options, Analysis):
        options = {
            "analysis": analysis_name(options),
            **options.model_dump(by_alias=True, exclude_unset=True),
        }
    if not isinstance(options, Mapping | None):
        raise InfoshapeError(f"{where}: give its options as a mapping, or {{}}, not {options!r:.80}")
    values = dict(options or {})
    kind = values.pop("analysis", name)
    if not isinstance(kind, str) or kind not in ANALYSES:
        raise InfoshapeError(
            f"{where}: unknown analysis {kind!r}; use one of {', '.join(ANALYSES)}, "
            "or add `analysis: NAME` under a name of your own"
        )
    model = analysis_class(kind)
    return model.parse({**seed, **values} if "seed" in model.model_fields else values, where)


def _plain(value: Any) -> Any:
    """`value` with path objects as text, at any depth."""
    if isinstance(value, xr.Dataset):
        raise InfoshapeError(
            "a job reads its cohorts from files: store this one with `save`, and give its path"
        )
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _with_sources(options: Model, change: Callable[[str], str]) -> Model:
    def changed(value: Any, marks: list[Any]) -> Any:
        if isinstance(value, Options):
            return _with_sources(value, change)
        if isinstance(value, dict):
            return {key: changed(item, marks) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(changed(item, marks) for item in value)
        # In `Literal["auto"] | Annotated[str, Source]`, "auto" is no path.
        return change(value) if isinstance(value, str) and Source in marks and value not in marks else value

    fields = type(options).model_fields
    return options.model_copy(
        update={
            name: changed(getattr(options, name), parts(fields[name])) for name in options.model_fields_set
        }
    )
