"""What the explorer knows, as plain values for its script."""

import base64
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.analyses import analysis_class
from infoshape_dask.analyses.clustering.student_mixture.sampling import POOL
from infoshape_dask.analyses.preparation.mistakes import marks
from infoshape_dask.analyses.statistics.pca import EXPLAINED, LOADING, MEAN
from infoshape_dask.engine.taking import marked, take
from infoshape_dask.report.content import Step
from infoshape_dask.report.drawing.colours import FAINT, PALETTE
from infoshape_dask.report.drawing.marks import Array
from infoshape_dask.report.explorer.choice import MOST_GROUPS, chosen_rows
from infoshape_dask.report.figures.sample import Groups, Sample, is_measurement, taken
from infoshape_dask.report.figures.views import MOST_DRAWN, Views
from infoshape_dask.report.sections import pca

_MOST_SPECIMENS, _FEWEST_SPECIMENS, _MOST_VALUES = 10_000, 60, 450_000
_MOST_COLUMNS, _MOST_CELLS = 60, 300_000
_COMPONENTS, _DEVIATIONS = 10, 3
_MOST_FRAMES = 21
_FLAGS = (
    schema.INCOMPLETE, schema.ESTIMATED, schema.MIRRORED, schema.RELABELLED, schema.OUTLIER, schema.DUPLICATE_OF,
    schema.SWAPPED, schema.OTHER_UNIT, schema.BAD_FIT,
)  # fmt: skip
_LONGEST_TEXT = 200


def explorer_data(sample: Sample, steps: Sequence[Step]) -> dict[str, Any]:
    """For the `sample`'s cohort, and the analyses of it."""
    cohort, count = sample.cohort, sample.cohort.sizes["specimen"]
    kept = slice(None, None, -(-len(sample.mean) // MOST_DRAWN))
    views = Views(sample.mean[kept], cohort.isel(landmark=kept)) if kept.step > 1 else sample.views
    found, given = dict(_found(steps, count)), schema.user_columns(cohort)
    columns = dict(list((found | {name: cohort.variables[name] for name in given}).items())[:_MOST_COLUMNS])
    flags = {flag.name: marks(cohort, flag) for flag in _FLAGS if flag.name in cohort}
    flags |= {
        name: (columns.pop(name).data, None)
        for name, values in found.items()
        if values.dtype == bool and name in columns
    }
    room = min(_MOST_VALUES // views.reference.size, _MOST_CELLS // (len(columns) + 2 * _COMPONENTS))
    rows = chosen_rows(
        count,
        int(np.clip(room, _FEWEST_SPECIMENS, _MOST_SPECIMENS)),
        (values.data for values in columns.values() if values.dtype.kind != "f"),
        (column for column, _ in flags.values()),
        sample.rows,
    )
    shapes, components = sample.shapes_at(rows), _components(sample, steps)

    def here(values: Any) -> Array:
        return taken(values, rows, count)

    axes = [*_scores(components, shapes), *(axis for step in steps for axis in _variates(step, rows, count))]
    if schema.CENTROID_SIZE.name in cohort:
        axes.append(_measurement("centroid size", here(cohort[schema.CENTROID_SIZE.name])))
    described = [_column(name, here(values), name in found) for name, values in columns.items()]
    return {
        "total": count,
        "ids": [str(name)[:_LONGEST_TEXT] for name in here(cohort["specimen"])],
        "columns": [*axes, *described],
        "flags": {name: _marks(rows, *flag) for name, flag in flags.items()},
        "landmarks": views.names,
        "links": views.links.tolist(),
        "mean": _rounded(views.reference @ views.turn),
        "offsets": _packed((shapes[:, kept] - views.reference) @ views.turn),
        "paths": [
            {
                "name": name,
                "at": _rounded(at),
                "unit": unit,
                "shapes": _packed((frames[:, kept] - views.reference) @ views.turn),
            }
            for name, unit, at, frames in _paths(components, steps)
        ],
        "palette": PALETTE,
        "faint": FAINT,
    }


def _found(steps: Sequence[Step], count: int) -> Iterator[tuple[str, xr.Variable]]:
    """The analyses' columns, under the names that they have in the table of specimens. Components are axes."""
    for step in steps:
        options = dict(step.options)
        analysis = analysis_class(options.pop("analysis")).restored(options)
        if not analysis.replaces_cohort and LOADING.name not in step.result:
            for suffix, column in analysis.columns(step.result).items():
                if len(column) == count:
                    yield f"{step.name}_{suffix}" if suffix else step.name, column.variable


def _components(sample: Sample, steps: Sequence[Step]) -> xr.Dataset | None:
    result = next((step.result for step in steps if EXPLAINED.name in step.result), sample.components)
    return None if result is None else result.isel(component=slice(_COMPONENTS))


def _scores(components: xr.Dataset | None, shapes: Array) -> Iterator[dict[str, Any]]:
    if components is not None:
        scores = np.einsum(
            "nkd,ckd->cn", shapes - components[MEAN.name].values, components[LOADING.name].values
        )
        for number, (share, values) in enumerate(
            zip(components[EXPLAINED.name].values, scores, strict=True), 1
        ):
            yield _measurement(f"PC{number}", values) | {
                "title": f"PC{number} ({share:.0%} of the variance)",
                "axis": True,
            }


def _variates(step: Step, rows: Array, count: int) -> Iterator[dict[str, Any]]:
    """Held-out scores, since a small cohort's own fit parts any groups, real or not. A large one's are its own."""
    if "held_out_variates" in step.result:
        tested, held_out = (step.result[name].values for name in ("tested_row", "held_out_variates"))
        scores, how = taken(step.result["variates"], rows, count), ""
        if len(tested) < POOL // 2:
            scores, how = pd.DataFrame(held_out, tested).reindex(rows).to_numpy(), " (held out)"
        for number, values in enumerate(scores.T[:_COMPONENTS], 1):
            name = f"CV{number} of {step.name}"
            yield _measurement(name, values) | {"title": name + how, "axis": True}


def _paths(components: xr.Dataset | None, steps: Sequence[Step]) -> Iterator[tuple[str, str, Array, Array]]:
    """Ways along which a shape changes: a name, a unit, places on the way, and the shapes (T, K, d) there."""
    ends = np.array([-_DEVIATIONS, _DEVIATIONS])
    for number in range(1, components.sizes["component"] + 1) if components else ():
        assert components is not None
        shapes = np.stack([pca.shape_at(components, number, end) for end in ends])
        yield f"PC{number}", "standard deviations", ends, shapes
    for step in steps:
        series = step.result.get(schema.COORDINATES.name)
        if series is not None and "time" in series.dims and series.sizes["time"] > 1:
            series = series.sortby("time").thin(time=-(-series.sizes["time"] // _MOST_FRAMES))
            groups = series["group"].values[:_COMPONENTS] if "group" in series.dims else [None]
            for group in groups:
                shapes = (series if group is None else series.sel(group=group)).values
                if np.isfinite(shapes).all():
                    yield (
                        step.name if group is None else f"{step.name}: {group}",
                        "time",
                        series["time"].values,
                        shapes,
                    )


def _column(name: str, values: Array, found: bool) -> dict[str, Any]:
    """Numbers to put on an axis or a colour scale, groups to colour by, or text that is only shown."""
    labelled = found and values.dtype.kind == "i"
    if not labelled and is_measurement(values):
        return _measurement(name, values)
    groups = Groups.of(values)
    names = [text[:_LONGEST_TEXT] for text in groups.names]
    column = {
        "name": name,
        "codes": groups.codes.tolist(),
        "names": names,
        "colours": len(names) <= MOST_GROUPS,
    }
    if labelled:  # a cluster keeps the colour of its number, as in the other figures
        return column | {"styles": list(map(int, names))}
    return column | ({"values": _rounded(values)} if values.dtype.kind in "iuf" else {})


def _measurement(name: str, values: Array) -> dict[str, Any]:
    return {"name": name, "values": _rounded(values)}


def _marks(rows: Array, column: Any, details: Any) -> dict[int, str]:
    """The places among `rows` that a flag marks, each with what more it says."""
    places = marked(take(column, rows))[0]
    texts = [""] * len(places) if details is None else take(details, rows[places]).tolist()
    return dict(zip(places.tolist(), texts, strict=True))


def _rounded(values: Array) -> Any:
    """To five digits, with None for what is not a number."""
    flat = [
        float(f"{value:.5g}") if math.isfinite(value) else None
        for value in values.astype(float).ravel().tolist()
    ]
    return np.array(flat, object).reshape(values.shape).tolist()


def _packed(offsets: Array) -> dict[str, Any]:
    """Shapes (m, K, d) as 16 bits for each coordinate, with a scale for each shape; None for an incomplete one."""
    scales = np.abs(offsets).max(axis=(1, 2)) / np.iinfo(np.int16).max
    steps = np.nan_to_num(offsets / np.where(scales > 0, scales, 1)[:, None, None]).round().astype("<i2")
    return {"scales": _rounded(scales), "steps": base64.b64encode(steps.tobytes()).decode()}
