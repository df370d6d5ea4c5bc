"""Errors that a user's input can cause."""


class InfoshapeError(Exception):
    """Its message names the cause and the place, and is shown without a traceback."""
