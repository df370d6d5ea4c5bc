"""`isd.plot`, and results in a notebook."""

import io
from functools import cache

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import infoshape_dask as isd
from tests.report.pages import HOSTILE

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")  # matplotlib's own font has no Chinese


@cache
def sided():
    rows = np.arange(40)
    cohort = isd.simulate(40, landmarks=6).assign(animal=("specimen", rows // 4), side=("specimen", rows % 2))
    return isd.asymmetry(cohort, individuals="animal", side="side", permutations=19)


# function: its arguments, from a job's results
CALLS = {
    "landmarks": lambda job: [job.cohort],
    "specimen": lambda job: [job.cohort, HOSTILE[2]],
    "pca": lambda job: [job["pca"], job.cohort["<b>kind"]],
    "scree": lambda job: [job["pca"]],
    "component": lambda job: [job["pca"], 2],
    "mean_shapes": lambda job: [job["cluster"]],
    "deformation": lambda job: [job["hierarchical"], 1],
    "members": lambda job: [job.cohort, job["kmeans"], 2],
    "gap": lambda job: [job.cohort, job["kmeans"]],
    "relation": lambda job: [job.cohort, job["kmeans"], "<b>kind"],
    "candidates": lambda job: [job["cluster"]],
    "dendrogram": lambda job: [job["hierarchical"]],
    "distances": lambda job: [job["distances"], job["kmeans"]],
    "silhouette": lambda job: [job["silhouette"], job.cohort["<b>kind"]],
    "variates": lambda job: [job["classify"]],
    "confusion": lambda job: [job["validate"]],
    "comparison": lambda job: [job["compare"]],
    "geodesic": lambda job: [job["geodesic"]],
    "evolution": lambda job: [job["evolve"], HOSTILE[2]],
    "warp": lambda job: [job["warp"]],
    "effects": lambda job: [job["asymmetry"]],
    "landmark_map": lambda job: [job["anova"]],
    "adjusted_means": lambda job: [job["anova"], "factor(age)"],
    "allometry": lambda job: [job["allometry"]],
    "shape_at_size": lambda job: [job["allometry"], HOSTILE[1]],
    "disparity": lambda job: [job["disparity"]],
    "directional_asymmetry": lambda _: [sided()],
    "fluctuating_asymmetry": lambda _: [sided()],
    "landmark_errors": lambda job: [job["asymmetry"]],
    "pls": lambda job: [job["pls"]],
    "pls_shape": lambda job: [job["pls"]],
}


def test_every_function_is_tried():
    assert set(CALLS) == set(isd.plot.__all__)


@pytest.mark.parametrize("name", CALLS)
def test_draws_on_the_axes_given(everything, name):
    figure = Figure(figsize=(6, 3), dpi=40)
    ax, other = figure.subplots(1, 2)
    assert getattr(isd.plot, name)(*CALLS[name](everything), ax=ax) is ax
    assert ax.has_data()
    assert not other.has_data()
    assert not pyplot.get_fignums()
    figure.savefig(io.BytesIO())  # raises if "$x^$" is taken for mathematics


@pytest.mark.parametrize("name", CALLS)
def test_the_wrong_result_is_refused(everything, name):
    with pytest.raises(isd.InfoshapeError):
        getattr(isd.plot, name)(everything["neighbors"], *CALLS[name](everything)[1:], ax=Figure().subplots())


@pytest.mark.parametrize(
    "call",
    [
        lambda job: isd.plot.deformation(job["kmeans"], 3),
        lambda job: isd.plot.gap(job.cohort, job["classify"], HOSTILE[:2]),
        lambda job: isd.plot.component(job["pca"], 0),
        lambda job: isd.plot.pca(job["pca"], components=(1, 99)),
        lambda job: isd.plot.pca(job["pca"], [1, 2]),
        lambda job: isd.plot.relation(job.cohort, job["kmeans"], "absent"),
        lambda job: isd.plot.evolution(job["evolve"]),
        lambda job: isd.plot.specimen(job.cohort, HOSTILE[0]),
    ],
)
def test_what_is_not_there_is_refused(everything, call):
    with pytest.raises(isd.InfoshapeError):
        call(everything)
    assert not pyplot.get_fignums()


def test_scores_are_where_pca_put_them_in_a_new_figure():
    matplotlib.use("agg")
    cohort = isd.simulate(30)
    result, clustering = isd.pca(cohort), isd.kmeans(cohort, 3)
    ax = isd.plot.pca(result, clustering, components=(3, 1))
    pyplot.close(ax.figure)
    legend = ax.get_legend()
    assert ax.get_xlabel().startswith("PC3")
    for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True):
        (points,) = (
            each
            for each in ax.collections
            if matplotlib.colors.to_hex(each.get_facecolor()) == handle.get_color()
        )
        own = clustering["label"].values == int(text.get_text().removeprefix("Cluster "))
        np.testing.assert_allclose(points.get_offsets(), result["score"].values[own][:, [2, 0]])


@pytest.mark.parametrize("name", ["pca", "confusion", "silhouette"])
def test_users_text_is_written_as_it_is(everything, name):
    figure, written = Figure(), io.StringIO()
    getattr(isd.plot, name)(*CALLS[name](everything), ax=figure.subplots())
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(written, format="svg")
    assert ">$x^$</text>" in written.getvalue()
    assert {HOSTILE[0], HOSTILE[1]} <= {text.get_text() for text in figure.findobj(Text)}


def test_results_in_memory_are_drawn_too():
    cohort = isd.align(isd.simulate(30).compute())
    first, second = cohort.isel(specimen=[0]), cohort.isel(specimen=[1])
    axes = Figure().subplots(4)
    isd.plot.warp(isd.warp(isd.geodesic(first, second, metric="wasserstein")), ax=axes[0])
    isd.plot.distances(isd.distances(cohort, cohort.isel(specimen=slice(7))), ax=axes[1])
    isd.plot.silhouette(isd.silhouette(cohort, "group"), cohort["group"], ax=axes[2])
    isd.plot.confusion(isd.classify(cohort, "group"), ax=axes[3])
    assert all(ax.has_data() for ax in axes)
    assert axes[1].images[0].get_array().shape == (30, 7, 3)


def test_a_notebook_shows_the_findings_as_text(everything):
    for shown in (
        everything._repr_html_(),
        everything["classify"]._repr_html_(),
        everything.cohort._repr_html_(),
    ):
        assert "&lt;script&gt;" in shown
        assert "<script>" not in shown


def test_every_specimen_is_drawn_and_a_measurement_gets_a_scale():
    cohort = isd.align(isd.simulate(9000, landmarks=5).compute())
    ax = isd.plot.pca(isd.pca(cohort), cohort["centroid_size"], ax=Figure().subplots())
    (points,) = ax.collections
    np.testing.assert_allclose(points.get_array(), cohort["centroid_size"])
    assert ax.get_legend() is None
    assert points.colorbar.ax.get_ylabel() == "centroid size"


def test_a_scatter_that_leaves_specimens_out_says_so(monkeypatch):
    monkeypatch.setattr("infoshape_dask.plot.scatters.MOST_POINTS", 20)
    assert "20 of 50" in isd.plot.pca(isd.pca(isd.simulate(50)), ax=Figure().subplots()).get_title()


@pytest.mark.parametrize(("outline", "share"), [("hull", 1), ("ellipse", 0.95)])
def test_outlines_hold_their_groups(outline, share):
    cohort = isd.simulate(3000, landmarks=5).compute()
    result = isd.pca(cohort)
    ax = isd.plot.pca(result, cohort["group"], outline=outline, ax=Figure().subplots())
    for group, polygon in enumerate(ax.collections[:3]):
        own = result["score"].values[cohort["group"] == group, :2]
        inside = polygon.get_paths()[0].contains_points(own + 1e-9 * (own.mean(axis=0) - own))
        assert inside.mean() == pytest.approx(share, abs=0.02 * (share < 1))


def test_one_known_group_is_drawn_against_another(everything):
    model = everything["classify"]
    ax = isd.plot.deformation(
        model, HOSTILE[1], against=HOSTILE[2], links=[HOSTILE[:2]], ax=Figure().subplots()
    )
    start, end = (model["centre"].sel(cluster=HOSTILE[at]).values @ model.attrs["upright"] for at in (2, 1))
    moves, links, _ = ax.collections[-3:]
    np.testing.assert_allclose(moves.get_segments(), np.stack([start, end], axis=1), atol=1e-12)
    np.testing.assert_allclose(links.get_segments(), [end[:2]], atol=1e-12)
