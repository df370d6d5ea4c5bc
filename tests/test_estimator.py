import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_clusterer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import infoshape_dask as isd
from tests import oracles


def specimens(dim=2):
    cohort = isd.simulate(60, landmarks=6, dim=dim)
    return cohort.coordinates.values, cohort.group.values


@pytest.mark.parametrize("estimator", [isd.ShapeClusterer(3), isd.ShapeClassifier()])
def test_the_conventions_of_scikit_learn_hold(estimator):
    for check in ("no_attributes_set_in_init", "get_params_invariance", "set_params", "valid_tag_types"):
        getattr(estimator_checks, f"check_{check}")(type(estimator).__name__, estimator)
    x, y = specimens()
    with pytest.raises(NotFittedError):
        estimator.predict(x)
    fitted = clone(estimator).fit(x, y)
    assert is_classifier(fitted) != is_clusterer(fitted)
    assert fitted.n_features_in_ == 12
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(x), fitted.predict(x))


@pytest.mark.parametrize("method", ["cluster", "kmeans", "hierarchical"])
@pytest.mark.parametrize("dim", [2, 3])
def test_the_clusterer_equals_the_function_for_flat_rows_too(method, dim):
    x, _ = specimens(dim)
    expected = getattr(isd, method)(isd.from_array(x), 3)
    clusterer = isd.ShapeClusterer(3, method=method, dim=dim)
    assert_array_equal(clusterer.fit_predict(pd.DataFrame(x.reshape(60, -1))), expected.label)
    assert_array_equal(clusterer.predict(oracles.scattered(x)), expected.label)
    assert_allclose(clusterer.cluster_centers_, expected.centre, atol=1e-12)
    assert hasattr(clusterer, "predict_proba") == (method == "cluster")


def test_the_clusterer_chooses_the_number_and_passes_options_on():
    x, _ = specimens()
    assert isd.ShapeClusterer(random_state=None).fit(x).n_clusters_ == 3
    given = isd.ShapeClusterer(2, method="kmeans", options={"metric": "wasserstein"}, align={"scale": False})
    attrs = given.fit(x).model_.attrs
    assert (attrs["options"]["metric"], attrs["alignment"]["scale"]) == ("wasserstein", False)
    assert isd.ShapeClusterer(2, align=False).fit(x).model_.attrs["alignment"] is None


def test_a_grid_search_finds_the_number_of_groups():
    search = GridSearchCV(
        isd.ShapeClusterer(), {"n_clusters": [2, 3, 5]}, scoring="adjusted_rand_score", cv=2
    )
    assert search.fit(*specimens()).best_params_ == {"n_clusters": 3}


@pytest.mark.parametrize("classes", [[-1, 0, 1], ["", "b", "a"]])
def test_the_classifier_works_in_a_cross_validated_pipeline(classes):
    x, y = specimens()
    pipeline = make_pipeline(FunctionTransformer(np.negative), isd.ShapeClassifier())
    assert_array_equal(cross_val_score(pipeline, x, np.array(classes)[y], cv=2), 1)


def test_the_classifier_gives_probabilities_and_marks_the_atypical():
    x, y = specimens()
    classifier = isd.ShapeClassifier().fit(x, 5 - y)
    assert_array_equal(classifier.classes_, [3, 4, 5])
    assert_allclose(classifier.predict_proba(x[:1]), [[0, 0, 1]], atol=0.02)
    assert_array_equal(
        classifier.atypical([x[0], x[0] + np.outer(np.arange(6) == 0, x[0].std(axis=0))]), [False, True]
    )
    x[1, 0] = np.nan
    with pytest.raises(isd.InfoshapeError, match="index 1 has missing landmarks"):
        classifier.predict(x)


@pytest.mark.parametrize(("options", "message"), [({"dim": 3}, "8 columns"), ({"method": "ward"}, "one of")])
def test_wrong_settings_are_named(options, message):
    with pytest.raises(isd.InfoshapeError, match=message):
        isd.ShapeClusterer(2, **options).fit(np.ones((5, 8)))
