"""What the declaration of an option says about its values."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo


def parts(field: FieldInfo) -> list[Any]:
    """All that an option's type is made of: classes, containers, markers and literal values."""
    return [*field.metadata, *_parts(field.annotation)]


def choices(field: FieldInfo) -> list[str]:
    """The words that an option's type lists."""
    return [str(part) for part in parts(field) if type(part) in (str, int)]


def _parts(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for part in get_args(annotation):
        yield from _parts(part)
