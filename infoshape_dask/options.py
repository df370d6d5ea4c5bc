"""The base of every set of options, whether it comes from Python, YAML or flags."""

import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import wraps
from typing import Any, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from infoshape_dask.errors import InfoshapeError

Function = TypeVar("Function", bound=Callable[..., Any])


class Source:
    """Marks an option as a path or URL that is read: `Annotated[str, Source]`.

    A job fingerprints such paths, and a server checks them against the prefixes it allows.
    """


class Options(BaseModel):
    """Frozen options that reject unknown keys. An attribute's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, use_attribute_docstrings=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, Mapping) else ():
            if key not in known:
                raise ValueError(_unknown(str(key), known))
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str = "") -> Self:
        """Validate `values`, naming each fault by its key, after the prefix `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InfoshapeError("\n".join(_describe(fault, where) for fault in error.errors())) from None

    @classmethod
    def given(cls, arguments: Mapping[str, Any], **instead: Any) -> Self:
        """The options among a function's `arguments`, which are its `locals()`. Some are replaced by `instead`."""
        return cls.parse(
            {name: value for name, value in arguments.items() if name in cls.model_fields} | instead
        )

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        """The options that a result recorded, less any that have since been removed."""
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return cls.parse({name: value for name, value in stored.items() if name in known})


def _unknown(key: str, known: list[str]) -> str:
    near = get_close_matches(key, known, n=1)
    advice = f"did you mean {near[0]!r}?" if near else f"the keys are: {', '.join(known) or 'none'}"
    return f"unknown key {key!r}; {advice}"


def _describe(fault: Mapping[str, Any], where: str) -> str:
    place = ".".join(str(part) for part in (where, *fault["loc"]) if part != "")
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        cause = "is required"
    else:
        cause = f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r:.80}"
    return f"{place}: {cause}" if place else cause


def takes(model: type[Options]) -> Callable[[Function], Function]:
    """Mark a function whose keywords are `model`'s fields. A mistyped one gets the advice that a job file's does."""

    def marked(function: Function) -> Function:
        known = inspect.signature(function).parameters

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if unknown := [name for name in keywords if name not in known]:
                raise InfoshapeError(
                    _unknown(unknown[0], [name for name in known if name in model.model_fields])
                )
            return function(*arguments, **keywords)

        call.options = model  # type: ignore[attr-defined]
        return cast(Function, call)

    return marked
