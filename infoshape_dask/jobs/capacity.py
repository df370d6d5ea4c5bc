"""The size of a cluster."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capacity:
    """The workers that a job can count on."""

    workers: int
    threads: int  # of each
    memory: int  # bytes, of each
