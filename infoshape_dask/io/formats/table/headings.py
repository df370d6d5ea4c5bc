"""What the headings of a table's columns mean."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from infoshape_dask.io.inputs import Origin

ASK = "name them with `coordinate_columns`"

# In order of preference. Each is matched against a whole heading in lower case, without punctuation.
_SUFFIX = "(id|name|number|num|no|nr|code|label|index)?"
SPECIMEN = (f"(specimen|spec|especimen)s?{_SUFFIX}", "(unique)?id|identifier", f"catalog(ue)?{_SUFFIX}",
            f"(image|img|file|photo|picture){_SUFFIX}", f"(sample|individual|indiv|ind|subject|shape){_SUFFIX}",
            "name|label")  # fmt: skip
LANDMARK = (f"(landmark|lm|lmk|ldk|point|pt|keypoint|marker|node|vertex|bodypart)s?{_SUFFIX}", "coordid")
SLICER_AXES = {"lps": "LPS", "ras": "RAS"}

_UNITS = "mm|cm|[uµ]m|px|pixels?"
_UNIT = re.compile(rf"\s*[(\[].*[)\]]$|[\s._]({_UNITS})\.?$", re.IGNORECASE)
_AXIS = re.compile(r"(?:coord(?:inate)?s?|pos(?:ition)?|raw)?([xyz])(?:coord(?:inate)?s?|pos(?:ition)?)?")
_AXIS_OF_LANDMARK = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<before>.*?)[\W_]*(?P<axis>[xyz])(?P<after>)",
        r"(?P<before>.*?)(?P<axis>[xyz])[\W_]*(?P<after>\d+)",
        r"(?P<before>)(?P<axis>[xyz])[\W_]*(?P<after>.*)",
    )
)
NUMBERED = re.compile(r"(\D*)(\d{1,9})")

_Groups = dict[str, list[tuple[str, int]]]  # for each landmark, its axes with their columns


def plain(heading: str) -> str:
    """A heading in lower case, without its unit and punctuation."""
    return re.sub(r"[\W_]", "", _without_unit(heading)).lower()


def _without_unit(heading: str) -> str:
    return _UNIT.sub("", heading[:200])


def are_units(cells: Sequence[str]) -> bool:
    """Whether a row below the headings only gives their units."""
    given = [cell for cell in cells if cell]
    return len(given) > 1 and all(re.fullmatch(rf"(?i)[(\[].*[)\]]|{_UNITS}|kg|g|-", cell) for cell in given)


def find(names: Sequence[str], patterns: Sequence[str], taken: Sequence[int | None] = ()) -> int | None:
    """The column, not yet `taken`, whose heading fits the earliest pattern."""
    free = {index: plain(names[index]) for index in sorted(set(range(len(names))) - set(taken))}
    return next((i for pattern in patterns for i, name in free.items() if re.fullmatch(pattern, name)), None)


def column(names: Sequence[str], wanted: str, origin: Origin) -> int:
    """The column that the user means by a heading, or by a number from 1."""
    for headings, name in (names, wanted), ([name.lower() for name in names], wanted.lower()):
        if name in headings:
            return headings.index(name)
    if wanted.isdecimal() and 1 <= int(wanted[:9]) <= len(names):
        return int(wanted) - 1
    raise origin.fault(f"has no column {wanted!r}; it has: {listed(names)}")


def listed(names: Sequence[str]) -> str:
    """The first headings, for a message."""
    named = [f"{name:.30}" for name in names if name]
    return ", ".join(named[:12]) + ", ..." * (len(named) > 12) if named else f"{len(names)} without headings"


def axes(names: Sequence[str], origin: Origin) -> list[int]:
    """The x, y and perhaps z columns of a long table; or none."""
    found: dict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        if match := _AXIS.fullmatch(plain(name)):
            found[match[1]].append(index)
    if not found["x"] or not found["y"]:
        return []
    if len(found["x"]) == 2 and found["x"][0] == 0 and names[0] == "X":  # R's name for row numbers
        del found["x"][0]
    columns = found["x"] + found["y"] + found["z"]
    if any(len(same) > 1 for same in found.values()):
        raise origin.fault(f"{listed([names[index] for index in columns])} could all be coordinates; {ASK}")
    return columns


def landmark_columns(names: Sequence[str], origin: Origin) -> dict[str, list[int]]:
    """Each landmark's columns in a wide table with headings such as x1, LM1x, 1.X or nasion_x; or none."""
    names = [_without_unit(name) for name in names]
    if repeated := _repeated_axes(names):
        return repeated
    groups = _best_grouped(names)
    paired = _paired(groups)
    if len(paired) < 3:
        return {}
    paired = _with_rest_of_series(paired, groups, names, origin)
    wanted = "xyz" if any(axis == "z" for name in paired for axis, _ in groups[name]) else "xy"
    lacking = [name for name, group in groups.items() if wanted == "xyz" and len(dict(group)) == 2]
    for name in paired + lacking:
        if (found := "".join(sorted(axis for axis, _ in groups[name]))) != wanted:
            raise origin.fault(f"landmark {name} has the columns {', '.join(found)}, not {', '.join(wanted)}")
    return {
        paired[place]: [index for _, index in sorted(groups[paired[place]])] for place in in_order(paired)
    }


def paired_landmarks(names: Sequence[str]) -> list[str]:
    """The landmarks that have both an x and a y among these headings."""
    return _paired(_best_grouped([_without_unit(name) for name in names]))


def are_coordinates(names: Sequence[str]) -> bool:
    """Whether most of these are headings such as x1 and y1, or bare axes in turn."""
    count = len(paired_landmarks(names)) or min(map([name.lower() for name in names].count, "xy"))
    return count >= 3 and 4 * count >= len(names)


def _best_grouped(names: Sequence[str]) -> _Groups:
    return max(
        (_grouped(names, pattern) for pattern in _AXIS_OF_LANDMARK), key=lambda found: len(_paired(found))
    )


def _with_rest_of_series(
    paired: list[str], groups: _Groups, names: Sequence[str], origin: Origin
) -> list[str]:
    """Where landmarks are numbered, one that lacks a column is still a landmark, and other pairs may not be."""
    prefixes = {name: match[1].lower() for name in groups if (match := NUMBERED.fullmatch(name))}
    series = Counter(prefixes[name] for name in paired if name in prefixes)
    if len(series) > 1 and any(re.match("raw|proc|align|gpa", prefix) for prefix in series):
        raise origin.fault(f"has several sets of coordinates; {ASK}")
    if max(series.values(), default=0) <= len(paired) / 2:
        return paired
    if odd := [names[index] for name in paired if not re.search(r"\d", name) for _, index in groups[name]]:
        raise origin.fault(f"{listed(odd)} may or may not be coordinates; {ASK}")
    usual = series.most_common(1)[0][0]
    return list(dict.fromkeys(paired + [name for name, prefix in prefixes.items() if prefix == usual]))


def _repeated_axes(names: Sequence[str]) -> dict[str, list[int]]:
    """x, y, x, y, also as R and pandas rename them: x, y, x.1, y.1."""
    columns = [index for index, name in enumerate(names) if re.fullmatch(r"(?i)[xyz](\.+\d+)?", name)]
    letters = "".join(names[index][0] for index in columns).lower()
    if not re.fullmatch(r"(xy){3,}|(xyz){3,}", letters) or (
        len(names[columns[0]]) > 1 and ".." not in names[columns[0]]
    ):
        return {}
    dim = 3 if "z" in letters else 2
    return {str(start // dim + 1): columns[start : start + dim] for start in range(0, len(columns), dim)}


def _grouped(names: Sequence[str], pattern: re.Pattern[str]) -> _Groups:
    groups: _Groups = defaultdict(list)
    spelling: dict[str, str] = {}
    for index, name in enumerate(names):
        if match := pattern.fullmatch(name):
            landmark = match["before"] + match["after"]
            groups[spelling.setdefault(landmark.lower(), landmark)].append((match["axis"].lower(), index))
    return groups


def _paired(groups: _Groups) -> list[str]:
    return [name for name, group in groups.items() if {"x", "y"} <= {axis for axis, _ in group}]


def in_order(landmarks: Sequence[str]) -> list[int]:
    """The order of landmarks: by number if they are LM1, LM2 and so on, and otherwise as they came."""
    numbered = [match for name in landmarks if (match := NUMBERED.fullmatch(name))]
    if len(numbered) < len(landmarks) or len({match[1].lower() for match in numbered}) > 1:
        return list(range(len(landmarks)))
    return sorted(range(len(landmarks)), key=lambda index: int(numbered[index][2]))
