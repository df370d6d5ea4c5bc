"""Lazy columns give what NumPy and pandas give for whole ones."""

import dask.array as da
import dask.config
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from infoshape_dask import schema
from infoshape_dask.engine import checkpoints, columns, grouped, joins, summaries
from infoshape_dask.engine.levels import combined, in_order, ranks, recoded
from infoshape_dask.engine.shuffles import Inquiry
from infoshape_dask.engine.subsets import Subset
from infoshape_dask.io.chunks import DamagedStoreError
from infoshape_dask.io.location import Location

COUNT = 3 * columns.ROWS + 5


@pytest.fixture
def large_job(tmp_path):
    with dask.config.set({"infoshape.held-specimens": 0}), checkpoints.kept_in(Location(tmp_path)):
        yield


@pytest.fixture
def many_groups(large_job):
    with dask.config.set({"infoshape.shared-groups": 16}):
        yield


@settings(max_examples=12)
@given(st.lists(st.sampled_from([0, 1e-4, 0.5, 1]), min_size=4, max_size=4), st.integers(20_000, COUNT))
def test_a_subset_is_taken_and_spread_again_whatever_its_blocks_hold(shares, chunk):
    rng = np.random.default_rng(0)
    flags, values = rng.random(COUNT) < np.repeat(shares, columns.ROWS)[:COUNT], rng.random((COUNT, 2))
    subset = Subset(da.from_array(flags, chunk))
    taken = subset.of(da.from_array(values, (chunk, 2)))
    assert_array_equal(taken, values[flags])
    assert_array_equal(subset.spread(taken, np.nan), np.where(flags[:, None], values, np.nan))
    assert_array_equal(subset.numbers(), np.where(flags, flags.cumsum() - 1, -1))


@pytest.mark.parametrize("levels", [3, 100_000])
def test_values_are_coded_as_in_memory(large_job, levels):
    rng = np.random.default_rng(0)
    text = np.array(["", *(f"é{number}" for number in range(levels))], object)[
        rng.integers(levels, size=COUNT)
    ]
    codes, names = recoded(schema.codes, da.from_array(text, 50_000))
    assert columns.is_lazy(codes) == (levels == 3)
    assert_array_equal(np.append(names, "")[codes], text)
    assert list(names) == sorted(set(text) - {""})

    numbers, kept = rng.integers(4, size=COUNT) / 2, text != ""
    expected = pd.DataFrame({"text": text, "number": numbers})[kept].groupby(["text", "number"]).ngroup()
    found = np.asarray(combined(codes >= 0, codes, da.from_array(numbers, 70_000)))
    assert_array_equal(found[kept], expected)
    assert (found[~kept] == -1).all()


def test_summaries_pass_over_blanks():
    values = np.random.default_rng(0).normal(5, 2, COUNT)
    values[: columns.ROWS + 9] = np.nan
    lazy = da.from_array(values, 30_000)
    assert summaries.extent(lazy) == (np.nanmin(values), np.nanmax(values))
    assert summaries.standardised(lazy, 1)[1:] == summaries.standardised(values, 1)[1:]
    assert_allclose(summaries.standardised(lazy, 1)[1:], [np.nanmean(values), np.nanstd(values, ddof=1)])


def test_ids_are_matched_and_repeats_found_across_heaps(many_groups):
    rng = np.random.default_rng(0)
    ids, known = (rng.integers(1500, size=count).astype(str).astype(object) for count in (1000, 700))
    labels = rng.integers(-1, 5, len(known), np.int32)
    expected = pd.Series(labels, known)[~pd.Index(known).duplicated(keep=False)].reindex(ids, fill_value=-1)
    assert_array_equal(
        joins.looked_up(*(da.from_array(each, 300) for each in (ids, known, labels))), expected
    )

    digests = pd.Series(ids.astype(np.uint64) % 900)
    copies, firsts = joins.repeats(da.from_array(digests.to_numpy(), 300))
    assert_array_equal(copies, np.flatnonzero(digests.duplicated() & (digests != 0)))
    assert_array_equal(firsts, [np.argmax(digests == digests[row]) for row in copies])


@pytest.mark.parametrize("lazy", [False, True])
def test_many_groups_are_numbered_summed_and_spread_as_pandas_does(many_groups, lazy):
    rng, count = np.random.default_rng(0), 700
    names = np.array(["", *(f"é{number}" for number in range(300))], object)
    table = pd.DataFrame(
        {
            "name": np.where(rng.random(count) < 0.3, rng.choice(names[:2], count), rng.choice(names, count)),
            "side": rng.choice([-0.0, 0.0, 1.5, np.nan], count, p=[0.2, 0.2, 0.55, 0.05]),
            "mass": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count).round(2)),
        },
    )
    given = {name: np.asarray(table[name], object if name == "name" else float) for name in table}
    name, side, mass = (da.from_array(each, 100) if lazy else each for each in given.values())
    groups = table.assign(name=table.name.mask(table.name == "")).groupby(["name", "side"], sort=False)
    expected = groups.ngroup().fillna(-1).to_numpy(int)

    labels, heads = in_order(name, side)
    assert columns.is_lazy(labels) == lazy
    assert_array_equal(labels, expected)
    assert_array_equal(grouped.sizes(labels, heads.count), groups.size())
    assert_array_equal(grouped.reduced(np.fmax, labels, heads.count, mass), groups.mass.max())
    assert_allclose(grouped.sizes(labels, heads.count, mass), groups.mass.sum(skipna=False))
    assert_array_equal(
        grouped.spread(heads.of(name), labels, "?"), np.where(expected < 0, "?", given["name"])
    )
    places, distinct = ranks(mass)
    assert_array_equal(places, table.mass.rank(method="dense").fillna(0) - 1)
    assert distinct == table.mass.nunique()


def test_a_lost_part_of_a_heap_is_noticed(many_groups, tmp_path):
    inquiry = Inquiry.of(da.arange(700, chunks=100) % 50, np.array([25]), Location(tmp_path), "asking")
    next(tmp_path.glob("*/1/3")).unlink()
    with pytest.raises(DamagedStoreError):
        inquiry.distinct().listed()
