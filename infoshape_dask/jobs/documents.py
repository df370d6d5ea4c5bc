"""Job files and `KEY=VALUE` settings, as plain mappings."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import yaml

from infoshape_dask.errors import InfoshapeError
from infoshape_dask.io.location import Location

MAX_BYTES = 16 << 20


class _Loader(yaml.SafeLoader):
    """Reads what was typed: `007`, `no` and `2026-01-02` stay text, and a repeated key is a fault."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_node(self, parent: Any, index: Any) -> Any:
        # A few nested aliases expand to more than any memory holds.
        if self.check_event(yaml.AliasEvent):
            mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
            raise yaml.MarkedYAMLError(None, None, "aliases are not supported", mark)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(None, None, f"the key {name!r} is repeated", key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|",
    "bool": r"[Tt]rue|[Ff]alse",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+]?[0-9]+)?|-?[1-9][eE][-+]?[0-9]+",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def parse_value(text: str | bytes, where: str) -> Any:
    """The value that YAML `text` stands for."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "; quote a value that begins with *" * ("alias" in f"{error.context} {error.problem}")
        raise InfoshapeError(f"{where}{line}: {error.problem}{advice}") from None
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InfoshapeError(f"{where} cannot be read as YAML") from None


def read_document(file: Location) -> dict[str, Any]:
    """The mapping in a YAML or JSON job file."""
    text = file.read()
    if text is None:
        raise InfoshapeError(f"{file}: there is no such job file")
    if len(text) > MAX_BYTES:
        raise InfoshapeError(f"{file} is too large for a job file (over {MAX_BYTES >> 20} MB)")
    document = parse_value(text, str(file))
    if not isinstance(document, dict):
        raise InfoshapeError(f"{file} is not a job: expected keys such as input, output and analyses")
    return document


def assign(document: Mapping[str, Any], setting: str) -> dict[str, Any]:
    """A copy of `document` with one `KEY.SUBKEY=VALUE` applied."""
    path, equals, text = setting.partition("=")
    if not equals or not path:
        raise InfoshapeError(f"{setting!r} is not KEY=VALUE, such as analyses.kmeans.clusters=4")
    key, _, rest = path.partition(".")
    if not rest:
        return {**document, key: parse_value(text, setting)}
    inner = document.get(key)
    return {**document, key: assign(inner if isinstance(inner, Mapping) else {}, f"{rest}={text}")}
