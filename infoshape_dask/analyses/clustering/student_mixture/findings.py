"""What cross-validation says of a model of known groups: the variables, and the sentences that they support."""

import math

import numpy as np
import xarray as xr

from infoshape_dask import schema

_BOTH = ("cluster", "predicted")
HELD_OUT = schema.Variable("held_out_label", ("specimen",), "the group given by a fit that never saw it")
CONFUSION = schema.Variable("confusion", _BOTH, "held-out specimens, by known and given group")
ACCURACY = schema.Variable("accuracy", (), "the share of held-out specimens that were given their own group")
INTERVAL = schema.Variable("accuracy_interval", ("bound",), "its 95% confidence interval")
BASELINE = schema.Variable("baseline", (), "the largest group's share of the held-out specimens")
P_VALUE = schema.Variable("p_value", (), "against labels unrelated to shape; NaN where no test is valid")
AUC = schema.Variable("auc", (), "the area under the ROC curve of the held-out probabilities")
TESTED = schema.Variable("tested_row", ("tested",), "the row of each held-out specimen")
TESTED_GROUP = schema.Variable("tested_group", ("tested",), "its known group, counted along cluster")
HELD_OUT_PROBABILITY = schema.Variable(
    "held_out_probability", ("tested", "cluster"), "its probabilities, from a fit that never saw it"
)
HELD_OUT_VARIATES = schema.Variable("held_out_variates", ("tested", "variate"), "its variates, from that fit")

UNTESTABLE = "untestable"  # the attribute that says why there is no p-value
REPLICATES = "individuals"  # the attribute that says how replicates were found
LEVEL = 0.05


def p_value(result: xr.Dataset) -> float:
    """NaN if there is none, as in a result that was stored without one."""
    return float(result.get(P_VALUE.name, math.nan))


def baseline(result: xr.Dataset) -> float:
    """The accuracy of always naming the largest group."""
    known = result[CONFUSION.name].values.sum(axis=1)
    return float(known.max() / max(known.sum(), 1))


def beats_chance(result: xr.Dataset) -> bool:
    """Whether the model may be said to tell the groups apart."""
    return p_value(result) <= LEVEL and float(result[ACCURACY.name]) > baseline(result)


def headline(result: xr.Dataset, labels: str) -> str:
    """The finding, or that there is none."""
    counts = result[CONFUSION.name].values
    evidence = "Shape and size" if result.attrs["options"].get("size") else "Shape"
    s, groups = "s" * (evidence == "Shape"), f"the {len(counts):,} groups of {labels}"
    if math.isnan(p_value(result)):
        return f"A model of {groups} was fitted, to label further specimens."
    if beats_chance(result):
        right = f"{counts.trace():,} of {counts.sum():,} held-out specimens"
        return f"{evidence} give{s} the right {labels} for {right}, which is better than chance."
    if p_value(result) <= LEVEL:
        return (
            f"{evidence} differ{s} between {groups}, but naming the largest is right as often as the model."
        )
    return f"{evidence} predict{s} {labels} no better than chance."


def figures(result: xr.Dataset) -> list[str]:
    """The numbers behind the headline."""
    if not (tested := int(result[CONFUSION.name].values.sum())):
        return []
    interval = ""
    if INTERVAL.name in result:
        interval = " (95% interval {:.0%} to {:.0%})".format(*result[INTERVAL.name].values)
    lines = [
        f"It gave {float(result[ACCURACY.name]):.1%} of {tested:,} held-out specimens their own group{interval}; "
        f"always naming the largest would give {baseline(result):.1%}."
    ]
    if not math.isnan(p := p_value(result)):
        lines.append(f"Against labels unrelated to shape, p {'< 0.001' if p < 0.001 else f'= {p:.2g}'}.")
    if np.isfinite(auc := float(result.get(AUC.name, math.nan))):
        lines.append(f"The area under the ROC curve is {auc:.2f}.")
    return lines + [result.attrs[key] for key in (UNTESTABLE, REPLICATES) if result.attrs.get(key)]
