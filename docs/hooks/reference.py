"""An MkDocs hook that writes two pages from the code: the job file's keys, and the Python interface."""

import inspect
import json
import re
import textwrap

from mkdocs.structure.files import File

import infoshape_dask as isd
from infoshape_dask.analyses import ANALYSES, analysis_class
from infoshape_dask.jobs.fields import choices, parts
from infoshape_dask.jobs.results import Results
from infoshape_dask.jobs.spec import Job
from infoshape_dask.options import Options, Source

_KINDS = {bool: "true or false", int: "integer", float: "number", str: "text", dict: "mapping"}


def on_files(files, config):
    for name, page in {"reference.md": job_reference, "api.md": python_reference}.items():
        files.append(File.generated(config, name, content="\n\n".join(page()) + "\n"))
    return files


def job_reference():
    yield "# Job file reference"
    yield (
        "Every key of a [job file](jobs.md). An analysis's options are also its function's keywords and, with "
        "dashes for underscores, its command's flags."
    )
    yield from _section(Job, "The job", "")
    for name in ANALYSES:
        yield from _section(analysis_class(name), f"`analyses.{name}`", f"analyses.{name}.")


def _section(model, title, prefix):
    yield f"## {title}"
    yield inspect.getdoc(model)
    rows = [_row(name, field) for name, field in model.model_fields.items()]
    yield (
        "\n".join(["| key | value | default | meaning |", "|---|---|---|---|", *rows])
        if rows
        else "No options."
    )
    for name, field in model.model_fields.items():
        for inner in _nested(field):
            yield from _section(inner, f"`{prefix}{name}`", f"{prefix}{name}.")


def _nested(field):
    models = (part for part in parts(field) if inspect.isclass(part) and issubclass(part, Options))
    return [model for model in models if not inspect.isabstract(model)]


def _row(name, field):
    made_of = parts(field)
    kinds = [f"`{word}`" for word in choices(field)]
    kinds += (
        ["path"] if Source in made_of else [word for kind, word in _KINDS.items() if kind in made_of][-1:]
    )
    kinds += ["list"] * (tuple in made_of or list in made_of) + ["mapping"] * bool(_nested(field))
    if field.is_required():
        default = "required"
    else:
        default = (
            "" if field.default_factory or field.default in (None, ()) else f"`{json.dumps(field.default)}`"
        )
    meaning = " ".join(field.description.split())
    return f"| `{name}` | {', '.join(kinds) or 'size'} | {default} | {meaning} |"


def python_reference():
    yield "# Python reference"
    yield "After `import infoshape_dask as isd`. Bad input raises `isd.InfoshapeError`."
    for name in sorted(set(isd.__all__) - {"plot"}, key=str.lower):
        yield from _entry(name, getattr(isd, name), "##")
    yield from _entry("Results", Results, "##")
    yield "## `plot`"
    yield inspect.getdoc(isd.plot)
    for name in isd.plot.__all__:
        yield from _entry(f"plot.{name}", getattr(isd.plot, name), "###")


def _entry(name, item, level):
    yield f"{level} `{name}`"
    if callable(item) and not (inspect.isclass(item) and issubclass(item, Exception)):
        yield f"```python\n{textwrap.fill(name + _call(item), 100, subsequent_indent='    ')}\n```"
    yield _markdown(inspect.getdoc(item) or "")
    for member, value in vars(item).items() if inspect.isclass(item) else ():
        if not member.startswith("_") and isinstance(value, property | type(_entry)) and value.__doc__:
            yield from _entry(f"{name}.{member}", value, level + "#")


def _markdown(docstring):
    """A docstring's sections, parameters and example as Markdown."""
    text, _, example = docstring.partition("Examples\n--------\n")
    text = re.sub(r"^(\w[\w, ]*)\n {4}(?=\S)", r"- `\1`: ", text, flags=re.MULTILINE)
    text = re.sub(r"^(\w+)\n-+$", r"**\1**\n", text, flags=re.MULTILINE)
    return text + f"```pycon\n{example}\n```" * bool(example)


def _call(function):
    """The signature without annotations, which the text explains better."""
    given = inspect.signature(function).parameters.values()
    return str(
        inspect.Signature([item.replace(annotation=item.empty) for item in given if item.name != "self"])
    )
