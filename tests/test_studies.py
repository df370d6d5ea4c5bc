"""The manual's studies, on simulated files with known answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import infoshape_dask as isd
from tests import oracles
from tests.analyses.preparation.specimens import OTHER_SIDE, bilateral, mirror

ROOT = Path(__file__).parents[1]
STUDIES = ROOT / "configs/studies"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name):
    results = isd.run(STUDIES / f"{name}.yaml")
    return results, pd.read_csv(
        results.output.path / "specimens.csv", index_col="specimen", keep_default_na=False
    )


def wings(species, seed):
    """Two wings of each insect, the first of them torn. Size and sex change a wing more than its species does."""
    common, rng, n = np.random.default_rng(0), np.random.default_rng(seed), len(species)
    mean, effects = common.normal(size=(12, 2)), common.normal(size=(5, 12, 2))
    size, sex = rng.uniform(-0.5, 0.5, n), np.arange(n) // 2 % 2
    x = (
        mean
        + 0.025 * effects[species]
        + np.tensordot(np.column_stack([0.15 * size, 0.05 * sex]), effects[3:], 1)
    )
    x = np.repeat(x + rng.normal(0, 0.008, x.shape), 2, axis=0) + rng.normal(0, 0.004, (2 * n, 12, 2))
    x[::2] = mirror(x[::2])
    x = oracles.scattered(
        np.array([*map(oracles.unit, x)]) * np.exp(size + 5).repeat(2)[:, None, None], seed, False
    )
    x[0, 3] = np.nan
    insects = [f"A{number:03}" for number in range(n)]
    table = pd.DataFrame({"insect": insects, "species": np.array(["alba", "nigra", "nova"])[species]})
    table = table.assign(sex=np.array(["f", "m"])[sex], site=rng.choice(["north", "south"], n)).loc[
        np.arange(n).repeat(2)
    ]
    return x + 1000, table.set_axis(
        pd.Index([f"{name}_{side}" for name in insects for side in "LR"], name="specimen")
    )


def write_tps(path, x, table):
    isd.export(isd.from_array(x, specimens=table.index), path)


def test_cryptic_species_are_found_under_size_and_sex():
    x, truth = wings(np.arange(120) % 2, 1)
    x[9, [2, 6]] = x[9, [6, 2]]
    write_tps("wings.tps", x, truth)
    truth[["sex", "site"]].to_csv("wings.csv")
    results, table = run("cryptic-species")
    assert oracles.same_partition(table.cluster, truth.species)
    assert not oracles.same_partition(isd.kmeans(results.cohort, 2).label.values, truth.species)
    assert results["cluster"].sizes["specimen"] == 120
    assert results["average"].repeatability > 0.95
    assert table.swapped[table.swapped != ""].to_dict() == {"A004_R": "3 and 7"}
    assert table.index[table.estimated].tolist() == ["A000_L"]
    assert table.mirrored.sum() == 120


def test_skulls_are_compared_between_species():
    rng, species, sex = np.random.default_rng(0), np.arange(60) % 3, np.arange(60) % 2
    changes = rng.normal(size=(3, 9, 3))
    changes = (changes + mirror(changes)[:, OTHER_SIDE]) / 2
    size = 0.3 * species + rng.uniform(0, 0.4, 60)
    amounts = np.column_stack([np.array([0, 0.25, 0.8])[species], 0.3 * size, 0.1 * sex])
    angle = np.linspace(0.3, 2.8, 9) + np.pad(rng.uniform(-0.1, 0.1, (60, 7)), [(0, 0), (1, 1)])
    vault = 3 * np.stack([0 * angle, np.cos(angle), np.sin(angle)], axis=2) + rng.normal(0, 0.01, (60, 9, 3))
    x = np.concatenate([bilateral(60) + np.tensordot(amounts, changes, 1), vault], axis=1)
    x = oracles.scattered(x * np.exp(size + 3)[:, None, None], scale=False)
    x[5, 2] = np.nan
    ids, names = [f"skull{number:02}" for number in range(60)], np.array(["Pan", "Gorilla", "Pongo"])[species]
    Path("skulls").mkdir()
    for name, skull in zip(ids, x.tolist(), strict=True):
        rows = [f"{k},{a},{b},{c},0,0,0,1,1,1,0,F-{k},,\n" for k, (a, b, c) in enumerate(skull, 1)]
        Path(f"skulls/{name}.fcsv").write_text("# Markups fiducial file version = 4.11\n" + "".join(rows))
    pd.DataFrame({"specimen": ids, "species": names, "sex": np.array(["f", "m"])[sex]}).to_csv(
        "skulls.csv", index=False
    )
    Path("sliders.csv").write_text(
        "before,slide,after\n" + "".join(f"{k - 1},{k},{k + 1}\n" for k in range(11, 18))
    )
    results, table = run("skulls")
    assert results["classify"].accuracy > 0.95
    assert table.asymmetry.between(0.001, 0.02).all()
    assert table.index[table.estimated].tolist() == ["skull05"]
    distance = results["distances"].distance.to_pandas()
    assert 0 < distance.Pan.Gorilla < distance.Gorilla.Pongo < distance.Pan.Pongo


def test_new_wings_are_identified_and_an_unknown_species_stands_out():
    x, known = wings(np.arange(100) % 2, 1)
    write_tps("reference.tps", x, known)
    known[["species", "insect"]].to_csv("reference.csv")
    assert run("nightly-train")[0]["classify"].accuracy > 0.95
    x, truth = wings(np.array([0, 1] * 10 + [2]), 2)
    write_tps("incoming/monday.tps", x, truth)
    table, new = run("nightly-identify")[1], truth.species == "nova"
    assert table.predict[~new].tolist() == truth.species[~new].tolist()
    assert table.predict_atypical[new].all()
    assert table.predict_atypical[~new].mean() <= 0.1


def test_the_medical_study_ends_in_a_p_value_and_a_map():
    rng, patient, affected = np.random.default_rng(0), np.arange(60) // 2, np.arange(60) % 2
    x = oracles.shapes(30, landmarks=20, dim=3, noise=0.05)[patient] + rng.normal(0, 0.02, (60, 20, 3))
    x[:, 6, 2] += 0.04 * affected
    ids = [f"scan{number:02}" for number in range(60)]
    isd.export(isd.from_array(oracles.scattered(x), specimens=ids), "nerves.csv")
    columns = {"specimen": ids, "patient": patient, "eye": np.array(["healthy", "affected"])[affected]}
    columns |= {"age": rng.uniform(40, 80, 30)[patient], "sex": rng.choice(["f", "m"], 30)[patient]}
    pd.DataFrame(columns).to_csv("patients.csv", index=False)
    folder = run("glaucoma")[0].output.path
    table = pd.read_csv(folder / "anova.csv", index_col="term")
    assert (table.p <= 0.05)[["age", "sex", "eye"]].tolist() == [False, False, True]
    assert table.error_df[["age", "eye"]].tolist() == [27, 29]
    assert pd.read_csv(folder / "anova.landmarks.csv").query("p <= 0.05").landmark.tolist() == [7]
    assert "Where the shapes differ" in (folder / "report.html").read_text()


def test_asymmetry_is_told_from_digitising_error():
    x, truth = wings(np.zeros(40, int), 1)
    x, truth = x.repeat(2, axis=0), truth.iloc[np.arange(160) // 2]
    truth = truth.assign(side=truth.index.str[-1]).set_axis(
        pd.Index([f"w{row}" for row in range(160)], name="specimen")
    )
    write_tps("wings.tps", x + np.random.default_rng(0).normal(0, 0.03, x.shape), truth)
    truth[["insect", "side", "site"]].to_csv("wings.csv")
    results, table = run("asymmetry")
    assert (results["asymmetry"].p[:3] <= 0.05).values.tolist() == [True, False, True]
    assert results["anova"].p.sel(term="site:side") > 0.05
    assert (table.asymmetry_fluctuating == "").tolist() == [True] * 4 + [False] * 156
    assert "could not be" not in (results.output.path / "report.html").read_text()


@pytest.mark.parametrize("job", sorted(STUDIES.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_manual_shows_each_job_as_it_is(job):
    assert job.read_text() in (ROOT / "docs/studies.md").read_text()
