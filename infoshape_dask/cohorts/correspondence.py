"""Which landmark is which, between two cohorts and after landmarks were selected or reordered."""

import re
from collections.abc import Sequence

import xarray as xr

from infoshape_dask import schema
from infoshape_dask.errors import InfoshapeError

_NUMBERED = re.compile(r"(\D*)(\d{1,9})")


def positions(wanted: Sequence[str], given: Sequence[str], digitised: Sequence[str]) -> list[int] | None:
    """Where each `wanted` landmark stands among those `given`, or None if they cannot be matched.

    `digitised` names the wanted ones with any that were dropped. Labels that only count, such as 1, 2, 3 or LM1,
    LM2, LM3, are no names: they match other counters by number, and names by position.
    """
    if list(wanted) == list(given):
        return list(range(len(given)))
    ours, theirs = _numbers(digitised), _numbers(given)
    if ours is None and theirs is None:
        return _by_name(wanted, given) or _by_name(*([_folded(n) for n in each] for each in (wanted, given)))
    kept = _by_name(wanted, digitised)
    assert kept is not None
    if ours is not None and theirs is not None:
        numbers = [ours[at] for at in kept]
        # Numbers without gaps say nothing of dropped landmarks, so further ones make another configuration.
        has_gaps = max(ours) - min(ours) >= len(ours) or min(ours) > 1
        if (has_gaps or set(theirs) <= set(ours)) and (found := _by_name(numbers, theirs)):
            return found
        if has_gaps and max(theirs) - min(theirs) >= len(theirs):
            return None  # both lack landmarks, but not the same ones
    for listed, chosen in ((range(len(digitised)), kept), (kept, kept)):
        if len(given) == len(listed):
            there = sorted(range(len(given)), key=lambda at: theirs[at] if theirs else at)
            here = sorted(listed, key=lambda at: ours[at] if ours else at)
            place = dict(zip(here, there, strict=True))
            return [place[at] for at in chosen]
    return None


def _by_name(wanted: Sequence[object], given: Sequence[object]) -> list[int] | None:
    place = {name: at for at, name in enumerate(given)}
    if len(place) < len(given) or not place.keys() >= set(wanted):
        return None
    return [place[name] for name in wanted]


def _folded(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", name).strip().casefold()


def _numbers(names: Sequence[str]) -> list[int] | None:
    """The numbers of labels that differ in nothing else."""
    parts = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    numbers = [int(part[2]) for part in parts]
    return numbers if len(set(numbers)) == len(names) and len({part[1] for part in parts}) == 1 else None


def curves_of(cohort: xr.Dataset) -> list[list[int]]:
    """The input's curves, as indices of the landmarks that the cohort has now."""
    curves, now = cohort.attrs.get("curves", []), schema.landmark_names(cohort)
    read = cohort.attrs.get(schema.CURVE_LANDMARKS, now)
    place = {name: at for at, name in enumerate(now)}
    renamed = len(read) == len(now) and all(place.get(name, at) == at for at, name in enumerate(read))
    known = renamed or place.keys() <= set(read) or place.keys() >= set(read)
    if not known or any(at >= len(read) for curve in curves for at in curve):
        raise InfoshapeError(
            "the landmarks were both renamed and rearranged since they were read, so it is no longer known which "
            "lie on the input's curves: list the curves' landmarks instead"
        )
    if renamed:
        return [list(curve) for curve in curves]
    return [[place[read[at]] for at in curve if read[at] in place] for curve in curves]
