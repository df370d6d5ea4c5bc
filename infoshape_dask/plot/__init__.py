"""The report's figures, for matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes.

`labels` is a model, or one value for each specimen: groups, or a measurement, which gets a colour scale. `outline`
draws each group's convex "hull" or its 95% "ellipse". `links`, `turn` and `flip` are as in a job; by default a shape
is drawn as its job drew it, and without links its lines are a guess from the mean shape. A 3-D shape is drawn as
three views on one pair of axes.
"""

from infoshape_dask.plot.charts import (
    candidates,
    comparison,
    confusion,
    dendrogram,
    distances,
    gap,
    relation,
    scree,
    silhouette,
)
from infoshape_dask.plot.scatters import pca, variates
from infoshape_dask.plot.shapes import (
    component,
    deformation,
    evolution,
    geodesic,
    landmarks,
    mean_shapes,
    members,
    specimen,
    warp,
)
from infoshape_dask.plot.significance import (
    adjusted_means,
    allometry,
    directional_asymmetry,
    disparity,
    effects,
    fluctuating_asymmetry,
    landmark_errors,
    landmark_map,
    pls,
    pls_shape,
    shape_at_size,
)

__all__ = [
    "adjusted_means",
    "allometry",
    "candidates",
    "comparison",
    "component",
    "confusion",
    "deformation",
    "dendrogram",
    "directional_asymmetry",
    "disparity",
    "distances",
    "effects",
    "evolution",
    "fluctuating_asymmetry",
    "gap",
    "geodesic",
    "landmark_errors",
    "landmark_map",
    "landmarks",
    "mean_shapes",
    "members",
    "pca",
    "pls",
    "pls_shape",
    "relation",
    "scree",
    "shape_at_size",
    "silhouette",
    "specimen",
    "variates",
    "warp",
]
