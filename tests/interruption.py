"""Stopping an analysis as a killed job would be stopped, and running it again."""

import pytest

from infoshape_dask.engine import checkpoints, progress
from infoshape_dask.io.location import Location


def resumed(work, folder, stage, done):
    """The result and the progress events of `work`, run again after it stopped at `done` steps of `stage`."""

    def interrupt(event):
        if event.stage == stage and event.done >= done:
            raise KeyboardInterrupt

    events = []
    with checkpoints.kept_in(Location(folder)), pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
        with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
            work()
        with progress.listening(events.append):
            return work(), events


def first_step(events, stage):
    return next(event.done for event in events if event.stage == stage)
