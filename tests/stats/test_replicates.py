import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import infoshape_dask as isd
from infoshape_dask.options import Options
from infoshape_dask.stats.replicates import Individuals, find_replicates

ANIMALS = 20


def digitised(times, error, ids=None, animals=ANIMALS, landmarks=10, seed=0):
    """Animals that differ by 0.02 at each coordinate, and each specimen's animal."""
    generator = np.random.default_rng(seed)
    shapes = generator.normal(size=(landmarks, 2)) + 0.02 * generator.normal(size=(animals, landmarks, 2))
    animal = np.repeat(np.arange(animals), times)
    cohort = isd.from_array(shapes[animal] + error * generator.normal(size=(len(animal), landmarks, 2)))
    names = ids and [ids[row % times].format(animal[row]) for row in range(len(animal))]
    return isd.align(cohort.assign_coords(specimen=names) if ids else cohort), animal


@pytest.mark.parametrize(
    "ids",
    [
        ("bee{}_L", "bee{}_R"),
        ("{}L.jpg", "{}R.jpg"),
        ("a{}-left-wing", "a{}-Right-wing"),
        ("a{}", "a{}_rep2"),
        ("a{}_L_rep1", "a{}_L_rep2", "a{}_R_rep1", "a{}_R_rep2"),
    ],
)
def test_sides_and_explicit_endings_count_whatever_the_shapes(ids):
    cohort, animal = digitised(len(ids), 0.2, ids)
    found = find_replicates(cohort)
    assert (found.codes == animal).all()
    assert ids[1].format(0) in found.how
    assert not found.inferred


@pytest.mark.parametrize(
    "ids", [("site{}_1", "site{}_2"), ("L_{}", "R_{}"), ("p{}_K", "p{}_L", "p{}_M", "p{}_R")]
)
def test_other_ids_do_not_count_against_the_shapes(ids):
    found = find_replicates(digitised(len(ids), 0.2, ids)[0])
    assert (found.count, found.how) == (ANIMALS * len(ids), "")


def test_a_bare_number_counts_when_the_shapes_confirm_it():
    cohort, animal = digitised(3, 0.008, ("a{}_1", "a{}_2", "a{}_3"))
    found = find_replicates(cohort)
    assert (found.codes == animal).all()
    assert "which the shapes confirm" in found.how


@pytest.mark.parametrize(("times", "error", "landmarks"), [(2, 0.002, 10), (4, 0.002, 100), (3, 0.012, 30)])
def test_twins_in_shape(times, error, landmarks):
    cohort, animal = digitised(times, error, landmarks=landmarks)
    order = np.random.default_rng(0).permutation(len(animal))
    found = find_replicates(cohort.isel(specimen=order))
    assert adjusted_rand_score(found.codes, animal[order]) == 1
    assert found.inferred


def test_pairs_are_found_where_a_few_twins_are_not_nearest():
    cohort, animal = digitised(2, 0.008, animals=100, landmarks=7)
    assert adjusted_rand_score(find_replicates(cohort).codes, animal) > 0.8


def test_chance_neighbours_a_few_twins_and_a_few_poses_are_no_replicates():
    cohorts = [digitised(1, 0, animals=n, landmarks=3, seed=seed)[0] for n in (30, 500) for seed in range(5)]
    cohorts.append(digitised(2, 0.001, animals=40)[0].isel(specimen=[*range(20), *range(20, 80, 2)]))
    cohorts.append(digitised(6, 0.001, animals=3)[0])
    assert not any(find_replicates(cohort).how for cohort in cohorts)


def test_columns_arrays_and_none():
    cohort, animal = digitised(2, 0.002)
    names = np.where(animal < 2, "", animal.astype(str)).astype(object)
    named = cohort.assign(Individual=("specimen", names), cage=("specimen", animal // 2))
    assert find_replicates(named).count == ANIMALS + 2
    assert "by the column Individual" in find_replicates(named).how
    assert find_replicates(named, "cage").count == find_replicates(named, animal // 2).count == ANIMALS // 2
    assert find_replicates(named, None).count == 2 * ANIMALS
    with pytest.raises(isd.InfoshapeError, match="one value for each of the 40"):
        find_replicates(cohort, animal[1:])
    with pytest.raises(isd.InfoshapeError, match="no column 'rat'"):
        find_replicates(cohort, "rat")


@pytest.mark.parametrize("off", [None, False, "none", "None", "null"])
def test_the_option_can_be_turned_off_in_words(off):
    class Chosen(Options):
        individuals: Individuals = "auto"

    assert Chosen.parse({"individuals": off}).individuals is None


def test_lizards_are_paired_without_their_column(data):
    cohort = isd.align(isd.read_landmarks(data / "cohorts/lizards.csv"))
    found = find_replicates(cohort.drop_vars("individual"))
    assert adjusted_rand_score(found.codes, cohort["individual"].values) > 0.97
