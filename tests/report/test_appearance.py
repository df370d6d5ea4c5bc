"""Wireframes, and which way is up."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import infoshape_dask as isd
from infoshape_dask.geometry.superimposition import unit
from infoshape_dask.report.appearance import Appearance
from infoshape_dask.report.figures.views import Views
from tests.jobs.commands import infoshape
from tests.report.pages import Page

# Upright, and taller than wide, with its landmarks in no order: a house with a dent in one wall and a window.
HOUSE = np.array([(0, 0), (3, 5), (3, 0), (0, 5), (1.4, 8), (2.3, 2.5), (0.9, 4.3)])
WALLS = {(0, 2), (2, 5), (1, 5), (1, 4), (3, 4), (3, 6), (0, 6)}


def houses(angles, base=HOUSE):
    x = base + np.random.default_rng(0).normal(0, 0.01, (len(angles), *base.shape))
    turns = Rotation.from_euler("z", np.array(angles)[:, None], degrees=True).as_matrix().swapaxes(1, 2)
    return isd.from_array(x @ turns[:, : x.shape[2], : x.shape[2]])


def views(source, **options):
    return Views(
        source["mean_shape" if "mean_shape" in source else "mean"].values,
        Appearance(**options).applied(source),
    )


def links(source, **options):
    return {tuple(sorted(link)) for link in views(source, **options).links.tolist()}


@pytest.mark.parametrize("way", [0, 70, 180])
def test_shapes_are_drawn_as_most_were_digitised_in_every_result(way):
    raw = houses(way + np.array([-8, 8] * 7 + [170, 95, 180, 200]))
    cohort, expected = isd.align(raw), unit(houses([way]).coordinates.values[0])
    for source in (cohort, isd.pca(cohort), isd.kmeans(cohort, 2), isd.align(cohort)):
        drawn = views(source)
        assert_allclose(drawn.dots(drawn.reference), expected, atol=0.01)


def test_a_solid_is_turned_by_right_angles():
    solid = np.column_stack([HOUSE, [0, 0, 1, 1, 0.5, 0, 1]])
    drawn = views(isd.align(houses([180] * 8, solid)))
    assert_array_equal(np.abs(drawn.turn).sum(axis=0), 1)
    assert (drawn.reference @ drawn.turn)[:, 1].argmin() == 4


def test_the_user_turns_and_flips_figures_but_no_coordinate():
    cohort = isd.align(houses([0] * 8))
    x, y = views(cohort).dots(cohort.mean_shape.values).T
    assert_allclose(views(cohort, turn=90).dots(cohort.mean_shape.values).T, [-y, x], atol=1e-12)
    assert_allclose(views(cohort, flip=True).dots(cohort.mean_shape.values).T, [x, -y], atol=1e-12)
    assert_array_equal(Appearance(turn=90).applied(cohort).coordinates, cohort.coordinates)


def test_without_links_the_boundary_is_guessed_and_that_is_said():
    cohort = isd.align(houses([0] * 8))
    assert links(cohort) == WALLS
    assert "guess" in views(cohort).links_note
    assert not views(cohort, links=[[1, 2]]).links_note


@pytest.mark.parametrize(
    "text", ['"","V1","V2"\n"1",1,3\n"2",3,5\n', "1 3\n3 5\n", '"links\n1 2 2 0\n1 3\n3 5\n']
)
def test_links_come_as_rows_or_as_files(write, text):
    cohort = isd.align(houses([0] * 8))
    assert (
        links(cohort, links=write("links.txt", text)) == links(cohort, links=[[1, 3, 5]]) == {(0, 2), (2, 4)}
    )
    with pytest.raises(isd.InfoshapeError, match="links: there is no landmark 9"):
        links(cohort, links=[[1, 9]])


def test_a_job_keeps_its_links_and_a_report_can_be_drawn_anew(tmp_path):
    isd.export(houses([0] * 8), tmp_path / "houses.tps")
    flags = "--links", "[[1, 2], [3, 7]]", "--drop-landmarks", "2"
    infoshape("pca", tmp_path / "houses.tps", *flags, "-o", tmp_path / "out")
    assert links(isd.load(tmp_path / "out/result.zarr/pca")) == {(1, 5)}
    before = Page(tmp_path / "out")
    assert "a guess" not in before.text
    infoshape("report", tmp_path / "out", "--turn", "180")
    assert Page(tmp_path / "out").static != before.static


def test_the_main_finding_is_said_first_and_each_note_once(tmp_path):
    cohort = isd.simulate(60, separation=10).compute()
    cohort.coordinates.values[5, :, 0] *= -1
    isd.export(cohort, tmp_path / "wings.tps")
    (tmp_path / "job.yaml").write_text(
        f"input: {tmp_path}/wings.tps\nanalyses: {{check: {{}}, kmeans: {{clusters: 3}}}}"
    )
    printed = infoshape("run", tmp_path / "job.yaml", "--set", f"output={tmp_path}/out")
    assert printed.count("mirror") == 1
    assert printed.index("3 clusters") < printed.index("mirror")
    assert "3 clusters" in Page(tmp_path / "out").sections["header"].split("\n")[2]
