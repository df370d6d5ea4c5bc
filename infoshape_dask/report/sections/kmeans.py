"""K-means."""

import numpy as np

from infoshape_dask.analyses.clustering.kmeans.kmeans import AGREEMENT
from infoshape_dask.geometry.metrics import metric_class
from infoshape_dask.report.content import Assessment, Section, Step
from infoshape_dask.report.sections import clusters
from infoshape_dask.report.wording import distance


def section(step: Step) -> Section:
    options, checks = step.options, []
    method = (
        f"Specimens were divided into {options['clusters']} clusters by K-means under {distance(options)}"
    )
    if metric_class(options["metric"]).gaussian:
        if options["algorithm"] == "type2":
            method += ", with each cluster's own variances (Type 2)"
        else:
            method += ", with the cohort's variances (Type 1)"
    if np.isfinite(index := float(step.result[AGREEMENT.name])):
        method += f", keeping the best of {options['restarts']} starts"
        checks.append(clusters.starts(index))
    if step.result.attrs["stopped"] == "max_iter":
        checks.append(Assessment("caution", "K-means was stopped before it converged.", "Raise max_iter."))
    return clusters.section(step, "K-means clusters", f"{method}.", checks)
