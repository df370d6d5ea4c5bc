"""The base of every set of options, whether it comes from Python, YAML or flags."""

import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, Self, TypeVar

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
                near = get_close_matches(str(key), known, n=1)
                advice = (
                    f"did you mean {near[0]!r}?" if near else f"the keys are: {', '.join(known) or 'none'}"
                )
                raise ValueError(f"unknown key {key!r}; {advice}")
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str = "") -> Self:
        """Validate `values`, naming each fault by its key, after the prefix `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InfoshapeError("\n".join(_describe(fault, where) for fault in error.errors())) from None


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
    """Show `model`'s fields as the `**options` of a function, in its signature and its docstring."""

    def document(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [item for item in signature.parameters.values() if item.kind is not item.VAR_KEYWORD]
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Options:"]
        for name, field in model.model_fields.items():
            lines.append(f"    {name}: {' '.join((field.description or '').split())}")
            if name not in signature.parameters:
                default = inspect.Parameter.empty if field.is_required() else field.default
                own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
        function.__doc__ = "\n".join(lines)
        function.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
        return function

    return document
