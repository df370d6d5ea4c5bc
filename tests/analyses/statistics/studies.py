"""Simulated studies with known answers. The benchmark runs those with nothing to find many more times."""

import numpy as np

import infoshape_dask as isd
from infoshape_dask.cohorts.moments import take_as_aligned
from tests.analyses.preparation.specimens import OTHER_SIDE, PAIRS, bilateral, cohort, mirror

MEAN = np.array([[0, 0], [2, -1], [4, 0], [5, 2], [4, 4], [2, 5], [0, 4], [-1, 2]]) * 10.0
EFFECTS = np.random.default_rng(99).normal(size=(4, 8, 2))
QUICK = {"permutations": 99}


def noise(rng, n, scale=1.0):
    """Much of it lies along one direction, as in real shapes."""
    return scale * (0.5 * rng.normal(size=(n, 8, 2)) + 0.6 * rng.normal(size=(n, 1, 1)) * EFFECTS[3])


def as_given(x, **columns):
    return take_as_aligned(cohort(x, **columns))


def unbalanced(seed, n=40, effect=0.0):
    """Groups of unequal size that differ in age, which has a real effect."""
    rng = np.random.default_rng(seed)
    kind = np.digitize(np.arange(n) / n, [0.6, 0.85])
    age, sex = kind + rng.normal(size=n), np.where((np.arange(n) % 3 == 0) ^ (kind == 1), "f", "m")
    x = (
        MEAN
        + noise(rng, n)
        + age[:, None, None] * EFFECTS[0]
        + effect * (kind == 1)[:, None, None] * EFFECTS[1]
    )
    return as_given(x, kind=np.array(["a", "b", "c"])[kind], age=age, sex=sex)


def repeated(seed, counts, fluctuation=0.5, directional=0.0, sides=2):
    """Animals with a left and a right side, each digitised as often as the animal's entry in `counts` says."""
    rng, animals = np.random.default_rng(seed), len(counts)
    cell = np.repeat(np.arange(sides * animals), np.repeat(counts, sides))
    animal, side = np.divmod(cell, sides)
    x = MEAN + noise(rng, animals, 2)[animal] + noise(rng, sides * animals, fluctuation)[cell]
    x += noise(rng, len(cell), 0.1) + directional * side[:, None, None] * EFFECTS[2]
    mass = rng.normal(size=animals)[animal] + 0.01 * rng.normal(size=len(cell))
    diet = np.where(animal % 3 == 0, "leaves", "seeds")
    return as_given(x, individual=animal, side=np.array(["L", "R"])[side], diet=diet, mass=mass)


def skulls(seed, n=15, fluctuation=0.0):
    """Symmetric objects, digitised twice."""
    rng, x = np.random.default_rng(seed), bilateral(n, asymmetry=0)
    x = (x + mirror(x)[:, OTHER_SIDE]) / 2 + fluctuation * rng.normal(size=x.shape)
    return cohort(
        x.repeat(2, axis=0) + 0.005 * rng.normal(size=(2 * n, 9, 3)), individual=np.arange(2 * n) // 2
    )


def p_of(result, term):
    return float(result.p.sel(term=term))


def _anova(study, formula, term, **options):
    return lambda seed: p_of(isd.anova(study(seed), formula, seed=seed, **QUICK, **options), term)


def _map(seed):
    return float(
        isd.anova(unbalanced(seed), "age + kind", seed=seed, **QUICK).landmark_p.sel(term="kind").min()
    )


def _pairs(seed):
    return float(
        isd.anova(unbalanced(seed), "age + kind", pairwise="kind", seed=seed, **QUICK).pair_p_corrected.min()
    )


def _plain(seed, n=40):
    rng = np.random.default_rng(seed)
    x = (MEAN + 0.5 * rng.normal(size=(n, 8, 2))) * np.exp(rng.normal(0, 0.2, (n, 1, 1)))
    return isd.align(cohort(x, kind=np.digitize(np.arange(n) / n, [0.6, 0.85]), heat=rng.normal(size=n)))


def _adjusted(seed):
    return isd.adjust(unbalanced(seed).assign(site=("specimen", np.arange(40) // 4)), ["age", "factor(site)"])


def _uneven(seed):
    return repeated(seed, [1, 2, 4] * 4 + [3] * 2, directional=1.0)


NULLS = {
    "unbalanced groups, with a real covariate": _anova(unbalanced, "age + kind", "kind"),
    "their interaction, type III": _anova(unbalanced, "age + kind * sex", "kind:sex", sums="III"),
    "the groups, under Fisher-Rao": _anova(unbalanced, "age + kind", "kind", metric="fisher-rao"),
    "any landmark of the map": _map,
    "any pair of groups": _pairs,
    "a paired design": _anova(
        lambda seed: repeated(seed, [1] * 12),
        "individual + side",
        "side",
        within="individual",
        individuals=None,
    ),
    "replicates, a factor between individuals": _anova(_uneven, "diet + side", "diet"),
    "replicates, a covariate between individuals": _anova(_uneven, "mass", "mass"),
    "replicates, a factor within individuals": _anova(
        lambda seed: repeated(seed, [3] * 12), "diet + side", "side"
    ),
    "a factor, after adjusting for many sites": _anova(_adjusted, "sex", "sex"),
    "allometry": lambda seed: float(isd.allometry(_plain(seed), seed=seed, **QUICK).p[0]),
    "a shared slope, in groups that differ": _anova(
        lambda seed: unbalanced(seed, effect=2), "age * kind", "age:kind"
    ),
    "disparity, any pair": lambda seed: float(
        isd.disparity(_plain(seed), by="kind", seed=seed, **QUICK).pair_p_corrected.min()
    ),
    "disparity, 24 against 6": lambda seed: float(
        isd.disparity(_plain(seed), by="kind", seed=seed, **QUICK).pair_p[1]
    ),
    "directional asymmetry": lambda seed: p_of(
        isd.asymmetry(
            skulls(seed, fluctuation=0.02), individuals="individual", pairs=PAIRS, seed=seed, **QUICK
        ),
        "side",
    ),
    "fluctuating asymmetry": lambda seed: p_of(
        isd.asymmetry(
            repeated(seed, [2] * 12, 0, 1), individuals="individual", side="side", seed=seed, **QUICK
        ),
        "individual:side",
    ),
    "two blocks of landmarks": lambda seed: float(
        isd.pls(_plain(seed), landmarks=[1, 2, 3, 4], seed=seed, **QUICK).p
    ),
    "shape and a column": lambda seed: float(isd.pls(_plain(seed), columns="heat", seed=seed, **QUICK).p),
}
