"""Numbers, lists and methods in words."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from infoshape_dask.geometry.metrics import metric_class

JOINT_MODEL = (
    "a mixture (McLachlan and Basford 1988) of Student distributions with one shared covariance, over principal "
    "components of the whole shape"
)


def listed(items: Iterable[Any], most: int = 8, total: int = 0) -> str:
    """Such as "a, b and c", or "a, b and 5 more". `items` may be only the first of a `total`."""
    words = [str(item) for item in items]
    if (rest := max(total, len(words)) - most) > 0:
        words = [*words[:most], f"{rest:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def number(value: float) -> str:
    """A count in full, and a measurement to three digits."""
    if not math.isfinite(value):
        return "–"
    form = ",.0f" if isinstance(value, int) or abs(value) >= 100 else "#.3g"
    return format(value, form).replace("-", "−")


def paragraph(sentences: Iterable[str]) -> str:
    """The sentences as one text, in which a distance is explained only where it differs from the last."""
    parts = re.split(r"( \(each landmark [^)]*\))", " ".join(dict.fromkeys(filter(None, sentences))))
    return "".join(part for at, part in enumerate(parts) if not (at % 2 and at > 1 and part == parts[at - 2]))


def times(factor: float) -> str:
    """The end of the title of a panel whose differences are magnified."""
    return f" (differences × {factor:g})" if factor != 1 else ""


def distance(options: Mapping[str, Any]) -> str:
    """The distance that an analysis's options choose, with its source."""
    kind = metric_class(options["metric"])
    model = (
        f"each landmark a Gaussian with a {options.get('covariance', 'diagonal')} covariance" * kind.gaussian
    )
    own = [f"{name} = {options[name]:g}" for name in sorted(kind.options) if options.get(name) is not None]
    details = "; ".join(filter(None, [model, *own, kind.source]))
    return (kind.title or f"the {options['metric']} distance") + f" ({details})" * bool(details)
