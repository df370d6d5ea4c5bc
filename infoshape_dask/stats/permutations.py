"""Permutations that any block of rows can work out for itself, and the p and Z that come of them.

Each is a keyed bijection of the row numbers: a Feistel network on a grid that just covers them, repeated on any
that lands outside (Black and Rogaway 2002). So no permutation is ever stored or sent, and none depends on the blocks.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from infoshape_dask.engine.blocks import Blocks
from infoshape_dask.engine.columns import Column, is_lazy
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.geometry.compiling import inline, kernel, read_only
from infoshape_dask.geometry.tallies import Labels

Words = NDArray[np.uint32]

TIED = 1e-5  # of a statistic: permutations that give the observed one differ from it by rounding
_EVENNESS = 1e3  # two rows land on any two places with the right chance, to one part in this many


@dataclass(frozen=True)
class Permutations:
    """Random permutations of some rows, each of which stays in its own run of consecutive rows."""

    # Of the runs, and the end of the last. Lazy runs leave these with a worker, as one block.
    starts: Any
    keys: Words  # (permutations, turns)

    @classmethod
    def of(cls, runs: Column, count: int, seed: int) -> Self:
        """`runs` has a number for each row, in ascending order; for a single run, it may be the number of rows."""
        starts: Any = Blocks.of(runs, len(runs)).map(_starts).cache() if is_lazy(runs) else _starts(runs)
        (turns,) = starts.map(_turns) if is_lazy(runs) else [_turns(starts)]
        return cls(
            starts, np.random.default_rng(seed).integers(1 << 32, size=(count, turns, 2), dtype=np.uint32)
        )

    def for_blocks(self, count: int) -> "Blocks[Permutations]":
        """Itself, for each of so many blocks."""
        starts = self.starts if isinstance(self.starts, Blocks) else Blocks.holding([self.starts])
        return starts.select([0] * count).map(Permutations, self.keys)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, some: slice) -> Self:
        return type(self)(self.starts, self.keys[some])

    def of_rows(self, rows: NDArray[Any]) -> Labels:
        """Where each permutation takes each of `rows`: (permutations, rows)."""
        run = np.searchsorted(self.starts, rows, "right") - 1
        start, size = self.starts[run], self.starts[run + 1] - self.starts[run]
        high, wide = _grid(size)
        salt = (start.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
        places = np.empty((len(self), len(rows)), np.int32)
        table = np.array([*np.divmod(rows - start, wide), high, wide, salt, size, start], np.uint32)
        _permute(table, read_only(self.keys), places)
        return places


def _starts(runs: NDArray[Any] | int) -> NDArray[np.intp]:
    return np.append(
        0, [runs] if isinstance(runs, int) else np.append(np.flatnonzero(np.diff(runs)) + 1, len(runs))
    )


def _turns(starts: NDArray[np.intp]) -> int:
    """Each turn after the first brings pairs of rows closer to even by a factor of the grid's side."""
    columns = _grid(np.unique(np.diff(starts)))[1]
    return 1 + math.ceil(math.log(_EVENNESS, columns[columns > 1].min(initial=int(_EVENNESS))))


def _grid(sizes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """An even side makes odd permutations possible."""
    high = 2 * np.ceil(np.sqrt(sizes) / 2).astype(np.int64)
    return high, -(-sizes // high)


@inline
def _shifted(value: Any, side: Any, by: Any) -> Any:
    """`value` plus a hash of `by`, modulo `side`. Every step is cut to 32 bits, so that the loops vectorise."""
    word = np.uint32(np.uint32(by) * np.uint32(0x9E3779B1))
    word = np.uint32(np.uint32(word ^ (word >> np.uint32(15))) * np.uint32(0x85EBCA6B))
    word = np.uint32(np.uint32(word ^ (word >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    moved = np.uint32(value + np.uint32((np.uint64(word) * np.uint64(side)) >> np.uint64(32)))
    return min(moved, np.uint32(moved - side))


@inline
def _turned(down: Any, across: Any, high: Any, wide: Any, first: Any, second: Any) -> tuple[Any, Any]:
    down = _shifted(down, high, across + first)
    return down, _shifted(across, wide, down + second)


@kernel
def _permute(table: Words, keys: Words, places: Labels) -> None:
    high, wide, salt, size, start = table[2], table[3], table[4], table[5], table[6]
    down, across = np.empty_like(high), np.empty_like(high)
    for permutation in range(len(keys)):
        for i in range(len(down)):
            down[i], across[i] = table[0, i], table[1, i]
        for turn in range(keys.shape[1]):
            first, second = keys[permutation, turn, 0], keys[permutation, turn, 1]
            for i in range(len(down)):
                down[i], across[i] = _turned(
                    down[i], across[i], high[i], wide[i], first ^ salt[i], second ^ salt[i]
                )
        for i in range(len(down)):
            row, column = down[i], across[i]
            while row * wide[i] + column >= size[i]:
                for turn in range(keys.shape[1]):
                    first, second = keys[permutation, turn, 0], keys[permutation, turn, 1]
                    row, column = _turned(row, column, high[i], wide[i], first ^ salt[i], second ^ salt[i])
            places[permutation, i] = start[i] + row * wide[i] + column


def p_values(observed: Array, permuted: Array) -> Array:
    """For each statistic, the share that are as great among it and its (permutations, ...) values."""
    share = (1 + (permuted >= observed - TIED * np.abs(observed)).sum(axis=0)) / (1 + len(permuted))
    return np.where(np.isnan(observed), np.nan, share)


def corrected_p_values(observed: Array, permuted: Array) -> Array:
    """As `p_values`, for the chance of any false finding among the statistics (Westfall and Young 1993).

    Each is compared with the greatest of the permuted values of those that are no greater than it.
    """
    order = np.argsort(observed)
    stepped = p_values(observed[order], np.maximum.accumulate(permuted[:, order], axis=1))
    return np.asarray(np.fmax.accumulate(stepped[::-1])[::-1][np.argsort(order)])


def z_scores(observed: Array, permuted: Array) -> Array:
    """Each statistic's standard score among its (permutations, ...) values, after Box and Cox's transformation."""
    with np.errstate(all="ignore"):
        values = np.concatenate([observed[None], permuted])
        # A sum of squares can be 0, and less under a distance that is not Euclidean.
        logs = np.log(
            values + np.where((least := values.min(axis=0)) > 0, 0, 0.01 * permuted.std(axis=0) - least)
        )
        logs -= logs[1:].mean(axis=0)

        def transformed(power: Array) -> Array:
            return np.asarray(np.expm1(power * logs) / power)

        # About the geometric mean, the likeliest power is the one that leaves the least variance.
        power, step = np.full(len(observed), 1e-3), 2.0
        while step > 0.01:
            above, below = (transformed(power + side)[1:].var(axis=0) for side in (1e-4, -1e-4))
            power, step = power + np.where(above < below, step, -step), step / 2
        values = transformed(power)
        return np.where(
            np.ptp(logs, axis=0) > TIED, (values[0] - values.mean(axis=0)) / values.std(axis=0), np.nan
        )
