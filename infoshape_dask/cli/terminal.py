"""What the user sees while a command works: progress bars in a terminal, plain log lines elsewhere."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from infoshape_dask.engine.progress import Progress


_on_screen: set[str] = set()  # notes that the summary need not repeat
_held: list[logging.LogRecord] | None = None  # notes that wait to see whether the summary has them


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "note", False):
            if record.getMessage() in _on_screen:
                return
            if sys.stderr.isatty() and sys.stdout.isatty():
                _on_screen.add(record.getMessage())
            elif _held is not None:
                _held.append(record)
                return
        # Looked up each time, since the bars put their own stream there to print above themselves.
        sys.stderr.write(printable(self.format(record)) + "\n")


@contextmanager
def notes_once() -> Iterator[list[str]]:
    """Log only those of the notes made inside that are not in the list by the end, which the caller will print.

    On a terminal, notes are shown at once instead, and `say` leaves them out.
    """
    global _held
    _held = held = list[logging.LogRecord]()
    printed: list[str] = []
    try:
        yield printed
    finally:
        _held = None
        for message, record in {record.getMessage(): record for record in held}.items():
            if message not in printed:
                logging.getLogger(record.name).handle(record)


@contextmanager
def messages() -> Iterator[None]:
    """Show the package's log on standard error, with the time unless that is a terminal."""
    log, handler = logging.getLogger("infoshape_dask"), _Echo()
    if not sys.stderr.isatty():
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def use_unicode() -> None:
    """Write UTF-8. Redirected on Windows, the streams have a code page that lacks σ and most users' letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def printable(text: str) -> str:
    """`text` without the control characters by which an id in a file could command the terminal."""
    return text.translate({code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))})


def say(text: object) -> None:
    """Print a finding on standard output."""
    lines = [line for line in str(text).split("\n") if line.strip() not in _on_screen]
    click.echo(printable("\n".join(lines)))


@contextmanager
def progress_shown() -> Iterator[None]:
    """Show the progress of the work inside."""
    from infoshape_dask.engine.progress import listening
    from infoshape_dask.jobs.logbook import logged_progress

    if not sys.stderr.isatty():
        with logged_progress():
            yield
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    bars = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    shown: dict[str, progress.TaskID] = {}

    def draw(event: "Progress") -> None:
        if event.stage not in shown:
            # A loop of unknown length sends no last event, so its bar gives way to the next such loop's.
            for task in bars.tasks:
                if task.total is None and event.total is None:
                    bars.remove_task(shown.pop(task.description))
            shown[event.stage] = bars.add_task(event.stage, total=event.total)
        bars.update(shown[event.stage], completed=event.done, total=event.total)
        if event.done == event.total:
            bars.remove_task(shown.pop(event.stage))

    with bars, listening(draw):
        yield
