"""`report.html`: one offline page, from a job's output folder alone."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from importlib.resources import files
from typing import Any

import jinja2
import yaml

from infoshape_dask import schema
from infoshape_dask.analyses import analysis_class
from infoshape_dask.analyses.statistics.pca import EXPLAINED
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.folder import COHORT, RECORD, REPORT, RESULT
from infoshape_dask.io.location import Location
from infoshape_dask.io.store import load
from infoshape_dask.report.content import (
    MOST_ROWS,
    Assessment,
    Figure,
    Section,
    Step,
    clusters_of,
)
from infoshape_dask.report.drawing import svg
from infoshape_dask.report.figures.sample import Sample
from infoshape_dask.report.references import cited
from infoshape_dask.report.sections import cohort, pca, section_of
from infoshape_dask.report.wording import listed, number, paragraph

_WIDTH, _GUTTER = 940, 24  # of a row of panels, as in page.css
_VERDICTS = ("caution", "note", "good")  # in the order shown


def write_report(output: Location) -> None:
    """Write the page into the folder of a job whose analyses have all finished."""
    content = (output / RECORD).read()
    if content is None:
        raise InfoshapeError(f"{output} is not a job's output folder: it has no {RECORD}")
    record = json.loads(content)
    sample = Sample(load(output / RESULT / COHORT))
    sections = _sections(sample, _steps(output, record, sample))
    (output / REPORT).write(_page(record, sample, sections).encode(errors="replace"))


def _steps(output: Location, record: Mapping[str, Any], sample: Sample) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    for name, options in record["spec"]["analyses"].items():
        result = load(output / RESULT / name)
        steps[name] = Step(name, options, result, sample, record["summary"].get(name, []), steps)
        if analysis_class(options["analysis"]).replaces_cohort:
            sample = Sample(result)
    return steps


def _sections(sample: Sample, steps: Mapping[str, Step]) -> list[Section]:
    """In the order of the work: the specimens, each analysis, and the principal components if none gave them."""
    sections = [_described(COHORT, [], partial(cohort.section, sample))]
    told = set(sample.cohort.attrs.get("notes", []))
    for step in steps.values():
        section = _described(step.name, step.summary, partial(section_of, step))
        notes = [note for note in step.result.attrs.get("notes", []) if note not in told]
        section.checks = [*section.checks, *(Assessment("note", "", note) for note in notes)]
        told.update(notes)
        sections.append(section)
        sample = step.sample
    if sample.components and not any(EXPLAINED.name in step.result for step in steps.values()):
        overview = partial(pca.overview, sample, sample.components, clusters_of(steps.values(), sample))
        sections.append(_described("", [], overview))
    return sections


def _described(name: str, summary: list[str], describe: Callable[[], Section]) -> Section:
    """A section that cannot be drawn must not cost the reader the others."""
    try:
        section = describe()
    except Exception as error:
        fault = f"The report's figures for {name or 'the principal components'} could not be drawn: {error}"
        schema.log.warning(fault)
        section = Section(name or "Principal components", text=[*summary, fault])
    section.name, section.text = name, summary if section.text is None else section.text
    return section


def _page(record: Mapping[str, Any], sample: Sample, sections: list[Section]) -> str:
    specimens, *analyses = sections
    lead = next((each for each in analyses if each.headline), None)
    opening = lead or next((each for each in analyses if each.text), specimens)
    figure = next((block for block in opening.blocks[:1] if isinstance(block, Figure)), None)
    opening.blocks = opening.blocks[1:] if figure else opening.blocks
    checks = [(each, check) for each in sections for check in each.checks]
    methods = paragraph(each.method for each in sections)
    version = record["versions"]["infoshape-dask"]
    return _template().render(
        subject=_subject(record["spec"]["input"]),
        extent=cohort.extent(sample),
        record=record,
        opening=opening,
        figure=figure,
        others=[
            each for each in analyses if each is not opening and each.name and (each.headline or each.text)
        ],
        checks=sorted(checks, key=lambda pair: _VERDICTS.index(pair[1].verdict)),
        several=sum(bool(each.checks) for each in analyses) > 1,
        sections=sorted([*analyses, specimens], key=lambda each: not each.name),
        methods=f"{methods} All was computed with infoshape-dask {version}.",
        references=cited(methods),
        job=yaml.safe_dump(
            record["job"], sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
        ),
    )


def _subject(source: Any) -> str:
    if isinstance(source, Mapping):
        return "a simulated cohort"
    return listed(("/".join(path.split("/")[-1 - ("*" in path) :]) for path in source), 2)


def _cell(value: str | float) -> str:
    return value if isinstance(value, str) else number(value)


def _is_numeric(column: Iterable[str | float]) -> bool:
    return all(re.fullmatch(r"[−–\d.,%e+-]*", _cell(value)) for value in column)


@cache
def _template() -> jinja2.Template:
    folder = files(__package__)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "svg": lambda panel, across: svg.render(panel, (_WIDTH + _GUTTER) / across - _GUTTER),
        "swatch": svg.swatch,
        "cell": _cell,
        "numeric": lambda rows: [_is_numeric(column) for column in zip(*rows, strict=True)],
    }
    environment.globals |= {"style": (folder / "page.css").read_text("utf-8"), "most_rows": MOST_ROWS}
    return environment.from_string((folder / "page.html").read_text("utf-8"))
