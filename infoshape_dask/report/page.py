"""`report.html`: one offline page, from a job's output folder alone."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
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
from infoshape_dask.report.appearance import Appearance
from infoshape_dask.report.content import (
    MOST_ROWS,
    Assessment,
    Figure,
    Section,
    Step,
    clusters_of,
    prepares,
)
from infoshape_dask.report.drawing import svg
from infoshape_dask.report.explorer.data import explorer_data
from infoshape_dask.report.explorer.library import Library, library, permit
from infoshape_dask.report.figures.sample import Sample
from infoshape_dask.report.references import cited
from infoshape_dask.report.sections import cohort, pca, section_of
from infoshape_dask.report.wording import listed, number, paragraph

_WIDTH, _GUTTER = 940, 24  # of a row of panels, as in page.css
_VERDICTS = ("caution", "note", "good")  # in the order shown


def write_report(output: Location, appearance: Appearance | None = None) -> None:
    """Write the page into the folder of a job whose analyses have all finished, as it or `appearance` asks."""
    content = (output / RECORD).read()
    if content is None:
        raise InfoshapeError(f"{output} is not a job's output folder: it has no {RECORD}")
    record = json.loads(content)
    with ThreadPoolExecutor(1) as pool:
        packing = pool.submit(library)
        cohort = load(output / RESULT / COHORT)
        drawn = (appearance.applied(cohort) if appearance else cohort).attrs
        looks = {name: drawn[name] for name in (schema.LINKS, schema.TURN) if name in drawn}
        sample = Sample(cohort.assign_attrs(looks))
        page = _page(record, sample, _steps(output, record, sample, looks), packing)
    (output / REPORT).write(page.encode(errors="replace"))


def _steps(
    output: Location, record: Mapping[str, Any], sample: Sample, looks: Mapping[str, Any]
) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    for name, options in record["spec"]["analyses"].items():
        result = load(output / RESULT / name).assign_attrs(looks)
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


def _ranked(sections: list[Section], steps: Mapping[str, Step]) -> list[Section]:
    """The analyses' findings, the main one first. Preparing the cohort comes first in a job, and last here."""
    named = [each for each in sections if each.name in steps and (each.headline or each.text)]
    return sorted(named, key=lambda each: (prepares(steps[each.name].options["analysis"]), not each.headline))


def _explorer(sample: Sample, steps: Mapping[str, Step]) -> dict[str, Any] | None:
    try:
        return explorer_data(sample, [step for step in steps.values() if step.sample is sample])
    except Exception as error:  # which must not cost the reader the rest
        schema.log.warning(f"The report's explorer could not be drawn: {error}")
        return None


def _page(
    record: Mapping[str, Any], sample: Sample, steps: Mapping[str, Step], packing: Future[Library]
) -> str:
    sections = _sections(sample, steps)
    specimens, *analyses = sections
    opening, *others = _ranked(analyses, steps) or [specimens]
    explorer = _explorer(steps[opening.name].sample if opening.name in steps else sample, steps)
    script = "".join(map(_asset, ["explorer/saving.js", *["explorer/explorer.js"] * bool(explorer)]))
    figure = next((block for block in opening.blocks[:1] if isinstance(block, Figure)), None)
    opening.blocks = opening.blocks[1:] if figure else opening.blocks
    checks = [(each, check) for each in sections for check in each.checks]
    methods = paragraph(each.method for each in sections)
    version = record["versions"]["infoshape-dask"]
    return _template().render(
        subject=_subject(record["spec"]["input"]),
        extent=cohort.extent(sample),
        record=record,
        written=[name for name in record["files"] if name != REPORT],
        links_note=sample.views.links_note,
        explorer=explorer,
        script=script,
        library=packing.result().packed,
        permits=f"{permit(script.encode())} {packing.result().permit}",
        opening=opening,
        figure=figure,
        others=others,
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
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "svg": lambda panel, across: svg.render(panel, (_WIDTH + _GUTTER) / across - _GUTTER),
        "swatch": svg.swatch,
        "cell": _cell,
        "numeric": lambda rows: [_is_numeric(column) for column in zip(*rows, strict=True)],
    }
    environment.globals |= {
        "style": _asset("page.css"),
        "drawing_style": _asset("drawing/svg.css"),
        "most_rows": MOST_ROWS,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
