"""Libraries that few users need, which are installed as extras."""

from importlib import import_module
from typing import Any

from infoshape_dask.errors import InfoshapeError


def require(module: str, extra: str) -> Any:
    """The imported `module`, or an error that gives the command which installs its `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        command = f'pip install ".[{extra}]"'
        raise InfoshapeError(
            f"this needs {error.name}: in a clone of infoshape-dask, run {command}"
        ) from None
