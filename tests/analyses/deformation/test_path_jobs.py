"""The analyses of paths in jobs and on the command line, and the mixture metrics in other analyses."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.cluster.hierarchy import linkage
from scipy.ndimage import center_of_mass
from scipy.spatial.distance import squareform

import infoshape_dask as isd
from infoshape_dask.cli import main
from infoshape_dask.geometry.metrics import mixture

IDS = [f"{number:03}" for number in range(7, 19)]
ANGLES = np.linspace(0, 2 * np.pi, 7, endpoint=False)
OUTLINE = np.column_stack([60 + 35 * np.cos(ANGLES), 45 + 22 * np.sin(ANGLES)])
SHAPES = np.round(OUTLINE + np.random.default_rng(0).normal(size=(12, 7, 2)) * 3)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        (IDS[n], k + 1, *SHAPES[n, k], n % 3, "=f" if n < 6 else "m") for n, k in np.ndindex(SHAPES.shape[:2])
    ]
    pd.DataFrame(rows, columns=["specimen", "landmark", "x", "y", "age", "sex"]).to_csv("in.csv", index=False)
    return isd.align(isd.read_landmarks("in.csv"))


def command(text):
    result = CliRunner().invoke(main, [*text.split(), "-o", "out"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def job(**analyses):
    return isd.run({"input": "in.csv", "output": "out", "analyses": analyses, "execution": {"threads": 1}})


@pytest.mark.parametrize("metric", ["fisher-rao", "mixture"])
def test_a_command_writes_the_path_between_two_ids(table, metric):
    said = command(f"geodesic in.csv --start 007 --end 010 --metric {metric} --times 0,0.25")
    path = isd.geodesic(table.isel(specimen=[0]), table.isel(specimen=[3]), metric=metric, times=[0, 0.25])
    assert f"has length {float(path['length']):.4g}" in said
    written = pd.read_csv("out/geodesic.csv")
    assert list(written) == ["time", "landmark", "x", "y", "sigma_x", "sigma_y"]
    np.testing.assert_allclose(written[["x", "y"]], path["coordinates"].values.reshape(-1, 2), atol=1e-9)


def test_a_command_evolves_each_group(table):
    assert "a straight line's is" in command("evolve in.csv --time age --at 0.5,4 --by sex")
    written = pd.read_csv("out/evolve.csv")
    expected = isd.evolve(table, time="age", at=[0.5, 4], by="sex")
    np.testing.assert_allclose(written[["x", "y"]], expected["coordinates"].values.reshape(-1, 2), atol=1e-9)
    assert set(written["group"]) == {"'=f", "m"}
    np.testing.assert_allclose(
        pd.read_csv("out/evolve.errors.csv")["error"], expected["error"].values.ravel()
    )


def test_one_command_makes_the_papers_table(table):
    command("bending_energy in.csv --reference 008 --metric mixture")
    written, reference = pd.read_csv("out/specimens.csv"), table.isel(specimen=[1])
    others = [table.isel(specimen=[row]) for row in range(12)]
    energies = [isd.geodesic(reference, other, metric="mixture")["energy"] for other in others]
    np.testing.assert_allclose(written["bending_energy_geodesic_energy"], energies, rtol=1e-5)
    bending = [isd.bending_energy(reference, other) for other in others]
    np.testing.assert_allclose(written["bending_energy"], bending, atol=1e-12)
    assert not written["bending_energy_unconverged"].any()


@pytest.mark.parametrize(
    ("origin", "dtype"), [("upper", np.uint8), ("lower", np.uint16), ("upper", np.float32)]
)
def test_a_job_warps_points_and_an_image_in_the_specimens_own_coordinates(table, origin, dtype):
    flip = slice(None, None, 1 if origin == "upper" else -1)
    x, y = SHAPES[0, 2].astype(int)
    pixels = np.zeros((90, 120), dtype)
    pixels[y - 1 : y + 2, x - 1 : x + 2] = 250
    Image.fromarray(pixels[flip]).save("in.tif")
    pd.DataFrame(SHAPES[0], columns=["X", "Y"]).to_csv("points.csv", index=False)
    options = {"start": "007", "end": "008", "points": "points.csv", "image": "in.tif", "origin": origin}
    result = job(warp=options)["warp"]
    np.testing.assert_allclose(result["source"], SHAPES[0], atol=1e-9)
    assert isd.distances(isd.from_array([result["target"], SHAPES[1]]), metric="procrustes").max() < 1e-6
    moved = pd.read_csv("out/warp.points.csv")[["warped_x", "warped_y"]]
    np.testing.assert_allclose(moved, result["target"], atol=0.02)
    warped = np.asarray(Image.open("out/warp.tif" if dtype == np.float32 else "out/warp.png"))
    assert warped.dtype == dtype
    np.testing.assert_allclose(center_of_mass(warped[flip])[::-1], moved.iloc[2], atol=0.2)
    assert result["jacobian"].min() > 0
    assert len(pd.read_csv("out/warp.grid.csv")) == result["jacobian"].size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": "8"}, "no specimen '8'; there are: 007"),
        ({"end": 8}, "put it in quotes"),
        ({"image": "in.csv"}, "an image needs origin"),
        ({"image": "in.csv", "origin": "upper"}, "in.csv is damaged, or is not an image"),
        ({"points": "ages.csv"}, "needs the columns x and y"),
    ],
)
def test_a_warps_bad_input_is_explained(table, options, message):
    table["age"].to_pandas().to_csv("ages.csv")
    with pytest.raises(isd.InfoshapeError, match=message):
        job(warp={"start": "007", "end": "008"} | options)


@pytest.mark.parametrize("dim", [2, 3])
def test_neighbours_skip_pairs_by_the_bound_and_find_the_same(dim, monkeypatch):
    cohort = isd.align(isd.simulate(40, landmarks=5, dim=dim)).compute()
    matrix = isd.distances(cohort, metric="mixture").values + np.diag([np.inf] * 40)
    solved, solve = [], mixture.solve
    monkeypatch.setattr(mixture, "solve", lambda a, b: solved.append(1) or solve(a, b))
    found = isd.neighbors(cohort, 3, metric="mixture").compute()
    np.testing.assert_array_equal(found["index"], matrix.argsort(axis=1)[:, :3])
    np.testing.assert_array_equal(found["distance"], np.sort(matrix, axis=1)[:, :3].astype(np.float32))
    assert len(solved) < 40 * 39 / 4


@pytest.mark.parametrize("metric", ["mixture", "mixture-bound"])
def test_hierarchical_clustering_takes_the_mixture_metrics(table, metric, workers):
    expected = linkage(squareform(isd.distances(table, metric=metric).values), "average")
    tree = isd.hierarchical(table, 2, metric=metric, linkage="average")
    np.testing.assert_allclose(tree["linkage"].values[:, 2], expected[:, 2], rtol=1e-5)


@pytest.mark.parametrize(("analysis", "pairs"), [("distances", 78), ("bending_energy", 12)])
def test_an_interrupted_mixture_job_keeps_its_finished_tiles(table, analysis, pairs, monkeypatch):
    solved, solve = [], mixture.solve

    def counting(a, b):
        solved.append(1)
        if len(solved) == pairs - 1:
            raise ConnectionError("interrupted")
        return solve(a, b)

    monkeypatch.setattr("infoshape_dask.engine.tiles._TILE_SECONDS", 0.004)
    monkeypatch.setattr(mixture, "solve", counting)
    with pytest.raises(ConnectionError):
        job(**{analysis: {"metric": "mixture"}})
    resumed = job(**{analysis: {"metric": "mixture"}})[analysis]["distance"].values
    assert len(solved) < 1.5 * pairs
    expected = isd.distances(table, metric="mixture").values
    np.testing.assert_allclose(resumed, expected if analysis == "distances" else expected[0], rtol=1e-5)
