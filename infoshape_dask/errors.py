"""Errors that a user's input or a job's circumstances can cause."""


class InfoshapeError(Exception):
    """Its message names the cause and the place, and is shown without a traceback."""


class TryAgainError(InfoshapeError):
    """The job is sound, and its circumstances failed: a store, a disk, a cluster or another run."""

    status = 75  # of the command: EX_TEMPFAIL
