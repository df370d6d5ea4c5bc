"""Each of the explorer's actions, in a real browser."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import infoshape_dask as isd
from infoshape_dask.report.explorer import data
from tests.report.pages import HOSTILE, reported, visited

CLOSING = "</script><!--"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    made = isd.simulate(60, landmarks=7, separation=10).compute()
    x = made.coordinates.values
    x[7, :, 0] *= -1
    cohort = isd.from_array(x, specimens=[*HOSTILE, CLOSING, *(f"s{row}" for row in range(7, 60))]).assign(
        kind=("specimen", np.array(["<b>a", "b", "c"], object)[made.group]),
        weight=("specimen", np.linspace(1, 2, 60)),
    )
    analyses = {
        "cluster": {"max_clusters": 5},
        "classify": {"labels": "kind"},
        "pca": {},
        "geodesic": {"start": "s8", "end": "s9"},
    }
    folder = tmp_path_factory.mktemp("explorer")
    isd.save(cohort, folder / "cohort.zarr")
    return isd.run({"input": folder / "cohort.zarr", "output": folder / "out", "analyses": analyses})


@pytest.fixture(scope="module")
def opened(browser, job):
    with visited(browser, job.output.path) as page:
        yield page


@pytest.fixture
def page(opened):
    for control, label in (("#x", "PC1"), ("#y", "PC2"), ("#colour", "cluster")):
        opened.select_option(control, label=label)
    opened.click("#clear")
    return opened


def traces(page, plot="scatter"):
    return page.evaluate("id => JSON.parse(JSON.stringify(document.getElementById(id).data))", plot)


def by_row(page, key):
    values = {
        row: value
        for trace in traces(page)[:-1]
        for row, value in zip(trace["customdata"], trace[key], strict=True)
    }
    return [values[row] for row in sorted(values)]


def shown(page):
    points = traces(page, "shape")[-1]
    return np.column_stack([points["x"], points["y"]])


def details(page):
    return dict(
        zip(*(page.locator(f"#details {tag}").all_text_contents() for tag in ("th", "td")), strict=True)
    )


def find(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path()


def assert_drawn(page, job, shape):
    assert_allclose(shown(page), shape @ np.array(job.cohort.attrs["upright"]), atol=2e-5)


def test_a_click_shows_the_specimen_over_the_mean(page, job):
    page.locator("#scatter").scroll_into_view_if_needed()
    box = page.locator("#scatter .trace .point").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_selector("#scatter .hovertext")
    page.mouse.down()
    page.mouse.up()
    page.wait_for_selector("#details td")
    row = traces(page)[0]["customdata"][0]
    assert details(page)["id"] == job.cohort.specimen.values[row]
    assert details(page)["kind"] == job.cohort.kind.values[row]
    assert_drawn(page, job, job.cohort.coordinates.values[row])


def test_a_search_finds_any_id_with_its_flags(page):
    for name in (*HOSTILE, CLOSING, "s7"):
        find(page, name)
        assert details(page)["id"] == page.text_content("#shape .gtitle") == name
    assert details(page)["flags"] == "mirrored"
    find(page, "absent")
    assert "No specimen is called" in page.text_content("#found")


def test_axes_are_components_variates_and_size(page, job):
    expected = {
        "PC3": job["pca"].score.sel(component=3),
        "CV1 of classify": job["classify"].held_out_variates[:, 0],
        "centroid size": job.cohort.centroid_size,
    }
    for label, values in expected.items():
        page.select_option("#x", label=label)
        assert_allclose(by_row(page, "x"), values, rtol=1e-4, atol=1e-9)


def test_colours_are_columns_clusterings_and_the_alternative_divisions(page, job):
    page.select_option("#colour", label="kind")
    assert page.locator("#scatter .legendtext").all_text_contents() == ["<b>a", "b", "c"]
    page.select_option("#colour", label="weight")
    assert_allclose(traces(page)[1]["marker"]["color"], job.cohort.weight, rtol=1e-4)
    assert page.locator("#scatter .colorbar").count()
    number = int(job["cluster"].alternative[0])
    (option,) = (
        text
        for text in page.locator("#colour option").all_text_contents()
        if re.fullmatch(rf"cluster_\D*{number}", text)
    )
    page.select_option("#colour", label=option)
    labels = job["cluster"].alternative_label.sel(alternative=number).values
    assert [trace["customdata"] for trace in traces(page)[:-1]] == [
        np.flatnonzero(labels == each).tolist() for each in range(number)
    ]


def test_dragging_moves_the_shape_along_a_component_or_a_geodesic(page, job):
    pca = job["pca"].sel(component=2)
    page.select_option("#path", label="PC2")
    page.locator("#along").scroll_into_view_if_needed()
    page.drag_and_drop("#along", "#along", target_position={"x": 1, "y": 5})
    assert_drawn(page, job, (pca["mean"] - 3 * np.sqrt(pca.variance) * pca.loading).values)
    page.select_option("#path", label="geodesic")
    page.fill("#along", "60")
    assert_drawn(page, job, job["geodesic"].coordinates.sel(time=0.5).values)


def test_a_lasso_selects_and_the_ids_are_saved(page, job):
    page.locator("#scatter").scroll_into_view_if_needed()
    box = page.locator("#scatter .nsewdrag").bounding_box()
    corners = [(0.5, 0.005), (0.998, 0.005), (0.998, 0.995), (0.5, 0.995)]
    for number, (x, y) in enumerate(corners):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        if not number:
            page.mouse.down()
    page.mouse.up()
    middle = np.mean(page.evaluate("document.getElementById('scatter').layout.xaxis.range"))
    expected = job.cohort.specimen.values[job["pca"].score.values[:, 0] > middle]
    assert saved(page, page.locator("#save-ids")).read_text("utf-8").splitlines() == expected.tolist()


def test_the_keyboard_alone_steps_through_specimens_and_selects_a_group(page, job):
    find(page, "s20")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert details(page)["id"] == "s21"
    page.press("#pick-group", "Enter")
    labels = job["cluster"].label.values
    assert page.text_content("#selected") == f"{(labels == labels[21]).sum()} selected."


@pytest.mark.parametrize(("where", "text"), [("#trust figure", "Cluster 2"), ("[data-plot=scatter]", "PC1")])
def test_any_figure_is_saved_as_svg_or_png(page, where, text):
    as_svg, as_png = page.locator(f"{where} button").all()
    assert text in "".join(ElementTree.parse(saved(page, as_svg)).getroot().itertext())
    pixels = np.asarray(Image.open(saved(page, as_png)).convert("RGB"))
    assert pixels.shape[1] > 1500
    assert (pixels[..., 2] > pixels[..., 0] + 100.0).sum() > 500  # the first cluster's blue


def test_solid_shapes_turn(browser, tmp_path):
    reported(isd.simulate(20, landmarks=6, dim=3), tmp_path, {"pca": {}})
    cohort = isd.load(tmp_path / "out/result.zarr/cohort")
    mean = cohort.mean_shape.values @ np.array(cohort.attrs["upright"])
    with visited(browser, tmp_path / "out") as page:
        assert_allclose(shown(page), mean[:, :2], atol=1e-5)
        page.hover("#shape", position={"x": 100, "y": 200})
        box = page.locator("#shape").bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 190, box["y"] + 200)
        page.mouse.up()
        assert_allclose(shown(page), mean[:, [2, 1]], atol=1e-5)
        page.press("#yaw", "Home")
        assert_allclose(shown(page), mean[:, :2] * (-1, 1), atol=1e-5)


def test_a_large_cohort_keeps_every_group_and_flag_and_says_that_it_is_a_sample(
    browser, tmp_path, monkeypatch
):
    monkeypatch.setattr(data, "_MOST_SPECIMENS", 90)
    cohort = isd.simulate(3000, landmarks=6).compute()
    cohort.coordinates.values[[1234, 2999], :, 0] *= -1
    cohort = cohort.assign(site=("specimen", np.where(np.arange(3000) == 777, "rare", "common")))
    source = reported(cohort, tmp_path, {"kmeans": {"clusters": 3}}).source
    ids = json.loads(re.search(r'application/json">(.*?)</script>', source)[1])["ids"]
    assert len(ids) == 90
    assert {"777", "1234", "2999"} <= set(ids)
    with visited(browser, tmp_path / "out") as page:
        assert "holds 90 of the 3,000" in page.text_content("#explorer")
        find(page, next(str(row) for row in range(3000) if str(row) not in ids))
        assert "not among the 90 of 3,000" in page.text_content("#found")
