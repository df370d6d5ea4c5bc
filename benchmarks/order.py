"""Whether `align` restores the order of landmarks, and leaves the rest alone. `benchmarks.recovery` prints these."""

import numpy as np

import infoshape_dask as isd
from benchmarks.labelled import COLLECTIONS, folder
from benchmarks.timing import header, row
from infoshape_dask.analyses.preparation.steps.conventions import learn_order
from infoshape_dask.analyses.preparation.steps.ordering import FEWEST_LANDMARKS, corrected
from infoshape_dask.geometry.reordering import orders

MOST_SPECIMENS = 300
# The share of the specimens that get a fault (0 is one specimen), and whether they all get the same.
PLANTINGS = [(0, False)] * 4 + [(0.3, False), (0.3, True), (0.5, True)]
CONVENTIONS = [
    (
        "drosophila_2species",
        "3 and 4 exchanged in 30%",
        lambda rows: rows % 10 < 3,
        [0, 1, 3, 2, *range(4, 9)],
    ),
    ("corpus_callosum_adhd200", "every third backwards", lambda rows: rows % 3 == 0, range(49, -1, -1)),
]


def _exchange(generator, order):
    pair = generator.choice(len(order), 2, replace=False)
    order[pair] = order[pair[::-1]]
    return order


def _reversed_run(generator, order):
    length = generator.integers(4, len(order))
    first = generator.integers(len(order) - length + 1)
    order[first : first + length] = order[first : first + length][::-1]
    return order


FAULTS = {
    "two exchanged": _exchange,
    "a run reversed": _reversed_run,
    "all reversed": lambda _, order: order[::-1],
    "another start": lambda generator, order: np.roll(order, generator.integers(1, len(order))),
}


def _paths(collection):
    return sorted((folder() / collection).glob("*.csv"))


def _complete(path):
    x = isd.read_landmarks(path).coordinates.values
    return x[np.isfinite(x).all(axis=(1, 2))]


def _ordered(x):
    """The specimens as `align` reorders them, before it moves them."""
    rows, moves = learn_order(x, np.array([[0, x.shape[1] - 1]])).corrections(x)
    return corrected(x, rows, orders(moves, x.shape[1]))


def _outcome(x, rows, faulty):
    """Of the faults planted in `rows`, the shares restored and given a wrong order; and of the rest, those changed."""
    found = _ordered(faulty)
    right, changed = (found == x).all(axis=(1, 2)), (found != faulty).any(axis=(1, 2))
    return right[rows].mean(), (changed & ~right)[rows].mean(), np.delete(changed, rows).mean()


def _planted(x, fault, generator):
    for share, alike in PLANTINGS:
        # The first specimen keeps its order, since it settles a tie.
        rows = 1 + generator.choice(len(x) - 1, max(int(share * len(x)), 1), replace=False)
        faulty, order = x.copy(), fault(generator, np.arange(x.shape[1]))
        for at in rows:
            faulty[at] = x[at, order if alike else fault(generator, np.arange(x.shape[1]))]
        yield _outcome(x, rows, faulty)


def planted(collections=COLLECTIONS):
    header("cohorts", "fault", "restored", "given a wrong order", "sound specimens changed")
    for name, what, chosen, order in CONVENTIONS:
        x = _complete(folder() / f"cohorts/{name}.csv")
        rows, faulty = np.flatnonzero(chosen(np.arange(len(x)))), x.copy()
        faulty[rows] = x[rows][:, order]
        row(name, what, *(f"{share:.1%}" for share in _outcome(x, rows, faulty)))
    for collection in collections:
        cohorts = [x[:MOST_SPECIMENS] for x in map(_complete, _paths(collection))]
        cohorts = [_ordered(x) for x in cohorts if x.shape[1] >= FEWEST_LANDMARKS]  # less their own mistakes
        for what, fault in FAULTS.items():
            generator = np.random.default_rng(0)
            outcomes = [outcome for x in cohorts for outcome in _planted(x, fault, generator)]
            row(
                f"{len(cohorts)} in {collection}",
                what,
                *(f"{share:.1%}" for share in np.mean(outcomes, axis=0)),
            )


def untouched(collections=COLLECTIONS):
    """The specimens that are relabelled in the cohorts as published. A cohort that is refused stops the run."""
    header("cohort", "specimens", "relabelled", "landmarks")
    total = 0
    for path in (path for collection in collections for path in _paths(collection)):
        found = isd.check(isd.read_landmarks(path))
        total += found.sizes["specimen"]
        if moves := found.swapped.values[found.relabelled.values].tolist():
            row(path.stem, found.sizes["specimen"], len(moves), "; ".join(sorted(set(moves))))
    row("all, none refused", total, "", "")
