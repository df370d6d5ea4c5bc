"""Passes over blocks, columns that stay with the workers, and the cut of stored arrays."""

from collections import Counter
from contextlib import contextmanager
from operator import add

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from dask.sizeof import sizeof
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import infoshape_dask as isd
from infoshape_dask.engine import checkpoints, columns, grouped, joins, summaries, taking
from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.shape_blocks import sample_rows
from infoshape_dask.engine.tiles import Strip
from infoshape_dask.geometry.metrics.base import Shapes
from infoshape_dask.io.chunks import ChunkedArray
from infoshape_dask.io.location import Location
from infoshape_dask.io.spreadsheet import cells


@contextmanager
def large_job(folder):
    with dask.config.set({"infoshape.held-specimens": 0}), checkpoints.kept_in(Location(folder)):
        yield


def lazy(values, rows):
    return Blocks.of(values, rows).to_dask(rows, values.shape, values.dtype)


def bracketed(first, second):
    return f"({first} {second})"


@given(st.integers(1, 70), st.sampled_from([1, 2, 3, 8, 64]))
def test_a_fold_has_one_tree_however_blocks_are_shared_out(count, span):
    numbers = Blocks.numbers(count).map(str)
    expected = numbers.singly().fold(bracketed)
    assert expected.replace("(", "").replace(")", "").split() == list(map(str, range(count)))
    shared = Blocks(numbers.recipe, count, {}, span)
    assert shared.fold(bracketed) == shared.cache_and_fold(str, bracketed)[1] == expected


@given(st.integers(1, 60), st.integers(1, 20), st.integers(1, 20))
def test_a_lazy_array_can_be_cut_anew(count, rows, other):
    values = np.arange(2 * count).reshape(count, 2)
    for array in (lazy(values, rows), lazy(values, rows) + 0, lazy(values, rows).persist()):
        found = list(Blocks.of(array, other))
        assert [len(block) for block in found[:-1]] == [other] * (len(found) - 1)
        assert_array_equal(np.concatenate(found), values)
        assert_array_equal(array, values)


def test_an_array_that_was_changed_is_not_taken_for_its_origin():
    array = lazy(np.arange(6), 2)
    array[3] = 0
    assert np.concatenate(list(Blocks.of(array, 2))).tolist() == [0, 1, 2, 0, 4, 5]


def test_one_pass_writes_all_that_is_made_from_one_read(tmp_path, monkeypatch):
    reads, read = Counter(), ChunkedArray.read
    with dask.config.set({"infoshape.block-bytes": 4096}):
        cohort = isd.simulate(700, landmarks=4).compute()
        isd.save(cohort, tmp_path / "a")
        x = isd.load(tmp_path / "a").coordinates.data
        least = Blocks.of(x, 64).map(np.min, (1, 2)).to_dask(64, (700,), float)
        monkeypatch.setattr(
            ChunkedArray, "read", lambda self, index: reads.update([index]) or read(self, index)
        )
        isd.save(xr.Dataset({"x": (("specimen", "k", "d"), x), "least": ("specimen", least)}), tmp_path / "b")
    assert list(reads.values()) == [1] * 11
    assert_array_equal(zarr.open(tmp_path / "b/least")[:], cohort.coordinates.min(["landmark", "axis"]))
    assert_array_equal(zarr.open(tmp_path / "b/x")[:], cohort.coordinates)


def test_columns_are_not_cut_with_the_coordinates(tmp_path):
    isd.save(isd.simulate(40, landmarks=20_000), tmp_path / "c")
    assert zarr.open(tmp_path / "c/coordinates").chunks[0] == 16
    assert zarr.open(tmp_path / "c/group").chunks == zarr.open(tmp_path / "c/specimen").chunks == (40,)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array(["a", "", "é\n"], object), None),
        (np.array(["", "", ""], object), None),
        (np.array(["ab", "c", ""]), None),
        (np.array([0, None, np.nan], object), ["0", "", ""]),
        (np.array([1, 2, 3], ">i4"), None),
        (np.array([True, False, True]), None),
        (np.array(["2020-01-02", "NaT", "1999-05-05"], "M8[s]"), None),
    ],
)
def test_zarr_reads_the_chunks_that_we_write(tmp_path, values, expected):
    array = ChunkedArray.planned(Location(tmp_path), ["specimen"], [3], [2], values.dtype)
    for index in (0,), (1,):
        array.write(index, values[array.region(index)])
    array.commit()
    for found in array.read(), zarr.open(tmp_path)[:]:
        assert found.tolist() == (expected or values.tolist())


def test_stored_text_is_taken_copied_and_tabulated_without_being_decoded(tmp_path):
    texts = np.array(["", "Łódź", "=1", "x" * 70_000, 'a,"b'] * 5 + ["plain"] * 9, object)
    with dask.config.set({"infoshape.block-bytes": 64}):
        isd.save(isd.simulate(len(texts), landmarks=3).assign(note=("specimen", texts)), tmp_path / "first")
        isd.save(isd.load(tmp_path / "first"), tmp_path / "copy")
    column = isd.load(tmp_path / "copy").note.data
    assert_array_equal(column, texts)
    assert_array_equal(taking.take(column, [33, 3, 1]), texts[[33, 3, 1]])
    assert_array_equal(taking.marked(column)[0], np.flatnonzero(texts != ""))
    written = [cell for block in columns.cheapest(column, 8) for cell in cells(block[1:]).to_pylist()]
    guarded = {"=1": "'=1", 'a,"b': '"a,""b"'}
    assert written == [guarded.get(text, text) for row, text in enumerate(texts) if row % 8]
    (tmp_path / "copy/note/c/1").write_bytes(b"rotten")
    for use in (
        lambda: taking.marked(column),
        lambda: isd.save(isd.load(tmp_path / "copy"), tmp_path / "third"),
    ):
        with pytest.raises(isd.InfoshapeError, match="chunk c/1 fails its checksum"):
            use()


def test_dask_knows_the_size_of_blocks_that_workers_hold():
    shapes = Shapes(np.zeros((1000, 8, 2)))
    assert 128_000 < sizeof((Strip(0, shapes),)) < 130_000


def test_a_store_that_another_program_compressed_opens(tmp_path):
    isd.save(isd.simulate(9), tmp_path / "a")
    xr.open_zarr(tmp_path / "a", consolidated=False).drop_encoding().to_zarr(
        tmp_path / "b", consolidated=False
    )
    assert_array_equal(isd.load(tmp_path / "b").coordinates, isd.load(tmp_path / "a").coordinates)


@given(st.lists(st.integers(-1, 5), min_size=1, max_size=40), st.integers(1, 9), st.integers(0, 9))
def test_lazy_columns_answer_as_arrays_do(labels, rows, most):
    labels = np.array(labels, np.int32)
    column, picked = lazy(labels, rows), [len(labels) - 1, 0, 0]
    flags = columns.derived(np.signbit, bool, column)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "ROWS", 4)
        assert summaries.count(flags) == (labels < 0).sum()
        assert_array_equal(grouped.sizes(column), np.bincount(labels[labels >= 0]))
        assert_array_equal(sample_rows(flags, most), sample_rows(labels < 0, most))
    assert_array_equal(taking.take(column, picked), labels[picked])
    assert_array_equal(taking.marked(flags, most)[0], np.flatnonzero(labels < 0)[:most])
    listed, (renumbered, order) = [*labels.tolist(), *range(6)], grouped.largest_first(column, 6)
    assert order.tolist() == sorted(range(6), key=lambda old: (-listed.count(old), listed.index(old)))
    assert_array_equal(np.append(order, -1)[renumbered], labels)


def _measured(rows):
    return {"square": np.square(rows), "digest": np.array(rows, np.uint64) % 37}, len(rows)


def test_a_large_job_keeps_its_columns_with_the_workers(tmp_path, workers, monkeypatch):
    monkeypatch.setattr(columns, "ROWS", 16)
    with large_job(tmp_path), dask.config.set({"infoshape.shared-groups": 2}):
        found, total = columns.kept_and_folded(Blocks.ranges(50, 8).map(_measured), add, 8, 50, "measuring")
        copies, firsts = joins.repeats(found["digest"])
        text = columns.scattered(50, [3, 40], ["a", "b"], "")
    assert total == 50
    assert all(isinstance(column, da.Array) for column in (*found.values(), text))
    assert_array_equal(found["square"], np.arange(50) ** 2)
    assert (copies.tolist(), firsts.tolist()) == (list(range(38, 50)), list(range(1, 13)))
    assert taking.marked(text)[0].tolist() == [3, 40]
    assert taking.take(text, [40, 4]).tolist() == ["b", ""]


def test_a_checkpoint_keeps_lazy_arrays_and_notices_their_damage(tmp_path):
    with large_job(tmp_path):
        checkpoint = checkpoints.Checkpoint("state")
        for step in (1, 2):
            checkpoint.save({"labels": lazy(np.arange(9) * step, 4), "step": step})
        state = checkpoints.once("state", dict)
        assert isinstance(state["labels"], da.Array)
        assert_array_equal(state["labels"], np.arange(9) * state["step"])
        (block,) = tmp_path.glob("*/1")
        block.write_bytes(block.read_bytes()[:-40])
        assert checkpoint.load() is None
