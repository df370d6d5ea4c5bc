"""scikit-learn estimators, for pipelines and cross-validation.

Alignment is part of `fit`, so that a held-out specimen has no say in the frame. `x` has the shape (n, K, d), or
(n, K·d) with each landmark's coordinates side by side.
"""

from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from infoshape_dask import schema
from infoshape_dask.analyses.clustering.base import clustering_named, clusterings
from infoshape_dask.analyses.clustering.predict import ATYPICAL, predict
from infoshape_dask.analyses.clustering.student_mixture.classify import Classify
from infoshape_dask.analyses.clustering.student_mixture.model import PROBABILITY
from infoshape_dask.analyses.preparation.align import Align
from infoshape_dask.cohorts.arrays import from_array
from infoshape_dask.cohorts.moments import take_as_aligned
from infoshape_dask.errors import InfoshapeError


class _ShapeEstimator(BaseEstimator):  # type: ignore[misc]
    dim: int
    align: bool | dict[str, Any]
    random_state: Any
    model_: xr.Dataset

    def _cohort(self, x: Any) -> xr.Dataset:
        x = x if hasattr(x, "reshape") else np.asarray(x)
        if x.ndim == 2:
            if self.dim not in (2, 3) or x.shape[1] % self.dim:
                raise InfoshapeError(f"x has {x.shape[1]} columns, which are not landmarks of dim={self.dim}")
            x = x.reshape(len(x), x.shape[1] // self.dim, self.dim)
        return from_array(x)

    def _training(self, x: Any) -> tuple[xr.Dataset, xr.Dataset]:
        """The cohort as given, and aligned."""
        raw = self._cohort(x)
        self.n_features_in_ = raw.sizes["landmark"] * raw.sizes["axis"]
        if self.align is False:
            return raw, take_as_aligned(raw)
        return raw, Align.parse({} if self.align is True else self.align, "align").apply(raw)

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _predicted(self, x: ArrayLike) -> xr.Dataset:
        check_is_fitted(self, "model_")
        return predict(self.model_, self._cohort(x))

    def atypical(self, x: ArrayLike) -> NDArray[np.bool_]:
        """Which specimens are unlike any of the groups."""
        return self._predicted(x)[ATYPICAL.name].values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


class ShapeClusterer(ClusterMixin, _ShapeEstimator):  # type: ignore[misc]
    """Clusters of shapes. After `fit` it has `labels_`, `cluster_centers_`, `n_clusters_` and the whole `model_`.

    Parameters
    ----------
    n_clusters
        The number of clusters. With `method="cluster"`, None chooses it.
    method
        A clustering, such as "cluster", "kmeans" or "hierarchical".
    options
        Further options of that analysis, such as `{"metric": "wasserstein"}`.
    dim
        The coordinates of one landmark, where `x` is flat.
    align
        Options of the alignment, or False for coordinates that are already registered.
    random_state
        The seed.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        method: str = "cluster",
        options: dict[str, Any] | None = None,
        dim: int = 2,
        align: bool | dict[str, Any] = True,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.options = options
        self.dim = dim
        self.align = align
        self.random_state = random_state

    def fit(self, x: ArrayLike, y: object = None) -> Self:
        """Align and cluster `x`. A specimen with missing landmarks gets the label -1."""
        if (method := clustering_named(self.method)) is None:
            raise InfoshapeError(f"method must be one of {', '.join(clusterings())}, not {self.method!r}")
        seed = {"seed": self._seed()} if "seed" in method.model_fields else {}
        options = {"clusters": self.n_clusters, **seed, **(self.options or {})}
        self.model_ = method.parse(options).find(self._training(x)[1])
        self.labels_ = self.model_[schema.LABEL.name].values
        self.cluster_centers_ = self.model_[schema.CENTRE.name].values
        self.n_clusters_ = len(self.cluster_centers_)
        return self

    def predict(self, x: ArrayLike) -> NDArray[np.int32]:
        """The cluster of each specimen."""
        return self._predicted(x)[schema.LABEL.name].values

    @available_if(lambda self: getattr(clustering_named(self.method), "gives_probabilities", False))  # type: ignore[untyped-decorator]
    def predict_proba(self, x: ArrayLike) -> NDArray[np.float32]:
        """Each specimen's probability for every cluster."""
        return self._predicted(x)[PROBABILITY.name].values


class ShapeClassifier(ClassifierMixin, _ShapeEstimator):  # type: ignore[misc]
    """The model of `classify`. After `fit` it has `classes_` and the whole `model_`.

    Parameters
    ----------
    dim
        The coordinates of one landmark, where `x` is flat.
    align
        Options of the alignment, or False for coordinates that are already registered.
    size
        Use log centroid size as well as shape.
    random_state
        The seed of the folds on which the probabilities and `atypical` are calibrated.
    """

    def __init__(
        self, *, dim: int = 2, align: bool | dict[str, Any] = True, size: bool = False, random_state: Any = 0
    ) -> None:
        self.dim = dim
        self.align = align
        self.size = size
        self.random_state = random_state

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Align `x` and fit the groups `y`. Specimens with missing landmarks are not used."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        # As numbers, because -1 and "" are classes like any other to scikit-learn.
        classes, codes = np.unique(y, return_inverse=True)
        raw, cohort = self._training(x)
        analysis = Classify.parse({"labels": "y", "size": self.size, "seed": self._seed()})
        self.model_ = analysis.fit(cohort, codes, analysis.individuals, raw)
        self.classes_: NDArray[Any] = classes[self.model_["cluster"].values]
        return self

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each specimen."""
        likeliest = self.predict_proba(x).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, x: ArrayLike) -> NDArray[np.float32]:
        """Each specimen's probability for every one of `classes_`."""
        probabilities = self._predicted(x)[PROBABILITY.name].values
        if len(rows := np.flatnonzero(np.isnan(probabilities[:, 0]))):
            raise InfoshapeError(
                f"the specimen at index {rows[0]} has missing landmarks; fit with align={{'missing': 'estimate'}}"
            )
        return probabilities
