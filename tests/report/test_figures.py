"""The figures' geometry and statistics, against independent references."""

import base64
import io
import re

import numpy as np
import pytest
from matplotlib.path import Path
from PIL import Image
from scipy.cluster import hierarchy
from scipy.stats import f_oneway
from scipy.stats.contingency import association, crosstab

import infoshape_dask as isd
from infoshape_dask.report.drawing import svg
from infoshape_dask.report.drawing.marks import Axis, Lines, Panel, Points, Raster
from infoshape_dask.report.figures import shapes
from infoshape_dask.report.figures.relations import relation
from infoshape_dask.report.figures.sample import Groups, Sample, style
from infoshape_dask.report.sections.distances import Excerpt
from infoshape_dask.report.sections.hierarchical import dendrogram


def marks(panel, kind):
    return [mark for mark in panel.marks if isinstance(mark, kind)]


@pytest.mark.parametrize("dim", [2, 3])
def test_ellipses_hold_95_percent_in_every_view(dim):
    generator = np.random.default_rng(0)
    noise = generator.normal(size=(5000, 4, dim)) @ generator.normal(size=(dim, dim))
    sample = Sample(isd.from_array(9 * generator.normal(size=(4, dim)) + noise, aligned=True))
    outlines = marks(shapes.landmarks(sample), Lines)[0].xy
    points = sample.views.flat(sample.shapes).reshape(5000, -1, 2)
    assert len(outlines) == 4 * (1 if dim == 2 else 3)
    for index, outline in enumerate(outlines):
        assert Path(outline).contains_points(points[:, index]).mean() == pytest.approx(0.95, abs=0.012)


def test_a_shear_shears_the_grid_by_the_magnification():
    sample = Sample(isd.align(isd.simulate(10)))
    shear, turn = np.array([[0, 0], [0.05, 0]]), sample.views.turn
    square = marks(shapes.deformation(sample.views, sample.mean), Lines)
    sheared = marks(shapes.deformation(sample.views, sample.mean + sample.mean @ shear, factor=3), Lines)
    for before, after in zip(square[:2], sheared, strict=False):
        np.testing.assert_allclose(after.xy, before.xy + 3 * before.xy @ turn.T @ shear @ turn, atol=1e-9)


@pytest.mark.parametrize(("count", "linkage"), [(40, "ward"), (500, "average"), (500, "single")])
def test_the_dendrogram_is_scipys(count, linkage):
    result = isd.hierarchical(isd.simulate(count), 3, linkage=linkage)
    panel = dendrogram(result)
    theirs = hierarchy.dendrogram(result["linkage"].values, 200, "lastp", no_plot=True)
    links = np.stack([(np.array(theirs["icoord"]) - 5) / 10, theirs["dcoord"]], axis=-1)
    expected = {frozenset(map(tuple, link[at : at + 2].round(9))) for link in links for at in range(3)}
    assert {
        frozenset(map(tuple, line.round(9))) for mark in marks(panel, Lines) for line in mark.xy
    } == expected
    if count == 40:
        assert list(panel.x.ticks.values()) == theirs["ivl"]
        for tips in marks(panel, Points):
            assert {style(label)[0] for label in result["label"].sel(specimen=tips.names).values} == {
                tips.colour
            }


def test_the_ordered_matrix_has_dark_blocks():
    cohort = isd.align(isd.simulate(60)).compute()
    excerpt = Excerpt.of(isd.distances(cohort))
    (raster,) = marks(excerpt.ordered(Groups.of(cohort["group"].values)), Raster)
    light = raster.pixels.mean(axis=2)
    blocks = light.reshape(3, 20, 3, 20).mean(axis=(1, 3))
    assert (light == light.T).all()
    assert blocks.diagonal().max() < blocks[~np.eye(3, dtype=bool)].min()


def test_strengths_match_scipy():
    generator = np.random.default_rng(0)
    labels = generator.integers(3, size=5000)
    clusters = Groups.clusters(labels)
    kinds = np.where(generator.random(5000) < 0.5, labels, generator.integers(4, size=5000))
    expected = association(crosstab(kinds, labels).count, "cramer")
    assert relation("kind", kinds, clusters).strength == pytest.approx(expected, abs=2e-3)
    lengths = labels + generator.normal(size=5000)
    ratio = f_oneway(*(lengths[labels == label] for label in range(3))).statistic
    assert relation("length", lengths, clusters).strength ** 2 == pytest.approx(
        2 * (ratio - 1) / (2 * ratio + 4997)
    )


def test_columns_are_read_for_what_they_are():
    generator = np.random.default_rng(0)
    labels = np.arange(200) % 20
    clusters = Groups.clusters(labels // 10)
    assert relation("site", generator.integers(60, size=200).astype(str), clusters).strength < 0.3
    assert relation("code", labels * 7 % 20, clusters).strength > 0.9
    assert relation("id", np.arange(200).astype(str), clusters) is None


def test_svg_puts_points_at_their_ticks():
    panel = Panel([Points(np.array([(0, 100.0), (4, 300.0)]))], Axis("x"), Axis("y"), height=200)
    drawn = svg.render(panel, 400)
    ticks = {text: (x, y) for x, y, text in re.findall(r'<text x="([\d.]+)" y="([\d.]+)"[^>]*>(\d+)<', drawn)}
    points = re.findall(r"M([\d.]+) ([\d.]+)h0", drawn)
    assert points == [(ticks["0"][0], ticks["100"][1]), (ticks["4"][0], ticks["300"][1])]
    assert float(points[0][1]) > float(points[1][1])


def test_pillow_reads_the_raster():
    pixels = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
    drawn = svg.render(Panel([Raster(np.array([(0, 5), (7, 0)]), pixels)]), 400)
    content = base64.b64decode(re.search(r'base64,([^"]+)', drawn)[1])
    assert (np.asarray(Image.open(io.BytesIO(content))) == pixels).all()


def test_twenty_groups_have_twenty_styles():
    assert len({style(group) for group in range(20)}) == 20
