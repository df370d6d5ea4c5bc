"""Flags made from a set of options, so that no option is declared twice."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

import click
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.jobs.documents import parse_value
from infoshape_dask.jobs.fields import choices, parts
from infoshape_dask.options import Options, Source

_SHORT = {"clusters": ["-k"]}
_SEQUENCES = (list, tuple, Sequence)


class Flag(click.Option):
    """An option that is listed under a heading."""

    def __init__(self, *args: Any, heading: str = "Options", **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.heading = heading


class Command(click.Command):
    """A command whose help lists its flags under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(getattr(param, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


class Flags:
    """A flag for each option of `model`, less those in `skip`.

    A flag whose name is among `beside` takes the model's name as a prefix, as in `--align-scale`.
    """

    def __init__(
        self,
        model: type[Options],
        heading: str = "Options",
        skip: Collection[str] = (),
        beside: Sequence[click.Parameter] = (),
    ) -> None:
        taken = {name for param in beside for name in param.opts}
        self._fields: dict[str, tuple[str, FieldInfo]] = {}
        self.params: list[click.Parameter] = []
        for name, field in model.model_fields.items():
            if name not in skip:
                key, prefix = field.alias or name, model.__name__.lower()
                word = key.replace("_", "-")
                word = f"{prefix}-{word}" if f"--{word}" in taken else word
                self._fields[f"{prefix}_{name}"] = key, field
                self.params.append(_flag(word, f"{prefix}_{name}", field, heading))

    def attach(self, command: click.Command) -> click.Command:
        """Add the flags to `command`; also a decorator."""
        command.params += self.params
        return command

    def given(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The options that the user set, from a command's keyword arguments."""
        return {
            key: _value(arguments[name], field)
            for name, (key, field) in self._fields.items()
            if arguments[name] not in (None, ())
        }


def _flag(word: str, name: str, field: FieldInfo, heading: str) -> Flag:
    kinds = parts(field)
    text = " ".join((field.description or "").split()).replace("`", "")
    if field.annotation is bool:
        return Flag([f"--{word}/--no-{word}", name], default=None, help=text, heading=heading)
    if isinstance(field.default, str | int | float) and field.default != "":
        text += f"  [default: {field.default}]"
    named = {"PATH": Source, "N": int, "NUMBER": float, "TEXT": str}
    forms = [*choices(field), *[form for form, kind in named.items() if kind in kinds][:1]]
    many = any(kind in kinds for kind in _SEQUENCES)
    return Flag(
        [*_SHORT.get(word, []), f"--{word}", name],
        metavar=("|".join(forms) or "VALUE") + (",..." if many else ""),
        multiple=many,
        required=field.is_required(),
        help=text,
        heading=heading,
    )


def _value(given: bool | str | tuple[str, ...], field: FieldInfo) -> Any:
    """The first reading of what was typed that the option's type accepts: as YAML, or as plain text."""
    if isinstance(given, bool):
        return given
    texts = [given] if isinstance(given, str) else given
    items = [item.strip() for text in texts for item in text.split(",")]
    single = [typed(texts[0]), texts[0]] if len(texts) == 1 else []
    lists = [[typed(item) for item in items], items] if isinstance(given, tuple) else []
    is_list = len(items) > 1 and not texts[0].startswith(("[", "{")) and Source not in parts(field)
    readings = [*lists, *single] if is_list else [*single, *lists]
    adapter: TypeAdapter[Any] = TypeAdapter(
        tuple[Annotated[field.annotation, field]],  # type: ignore[name-defined]
        config=ConfigDict(arbitrary_types_allowed=True),
    )
    for reading in readings:
        with suppress(ValidationError):
            adapter.validate_python([reading])
            return reading
    return readings[0]  # the model names the fault


def typed(text: str) -> Any:
    """The number, list or mapping that `text` spells, and otherwise the text."""
    with suppress(InfoshapeError):
        value = parse_value(text, text)
        # Anything else stays as typed: the id 1.50 is not 1.5, and in YAML "a #1" would be "a".
        if (isinstance(value, int | float) and str(value) == text) or text.startswith(("[", "{")):
            return value
    return text
