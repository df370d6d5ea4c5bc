"""Imported by the process that drivers are forked from, so that it pays once what each of them would.

The imports and numba's start take many times as long as a small job.
"""

import gc

import infoshape_dask.jobs.run  # noqa: F401
from infoshape_dask.analyses.preparation.align import align
from infoshape_dask.cohorts.simulation import simulate
from infoshape_dask.jobs.clusters import on_threads

with on_threads(1):  # this one: no other thread would survive the fork
    align(simulate(20))
gc.freeze()  # a collection would touch, and so copy, every page
