"""The `infoshape` command. A subcommand is imported when it is called, so `--help` needs click alone."""

import atexit
import gc
import logging
import threading
from importlib import import_module
from typing import Any

import click

from infoshape_dask import __version__
from infoshape_dask.analyses import ANALYSES
from infoshape_dask.cli.json_output import AS_JSON
from infoshape_dask.cli.terminal import messages, use_unicode
from infoshape_dask.errors import InfoshapeError, TryAgainError
from infoshape_dask.io.disk import may_pass
from infoshape_dask.jobs.stopping import Stopped, stop_on_signals

_SMALL_JOB_SECONDS = 5
_RARELY = 2_000_000  # new objects between collections

# heading: {name: (module, summary)}
_SECTIONS = {
    "Analyses": {name: ("analyses", summary) for name, (*_, summary) in ANALYSES.items()},
    "Jobs": {
        "run": ("running", "Run a job file, or continue it."),
        "report": ("files", "Rebuild the report of a finished job."),
    },
    "Files": {
        "info": ("files", "Describe landmark files, a cohort, a result or an output folder."),
        "import": ("files", "Read landmark files into a Zarr cohort."),
        "export": ("files", "Write coordinates or distances for other programs."),
    },
    "Batch service": {
        "serve": ("service", "Run the jobs that are queued under a root."),
        "submit": ("service", "Queue a job."),
        "status": ("service", "Show the state and progress of queued jobs."),
        "logs": ("service", "Print a job's log."),
        "wait": ("service", "Wait for a job to end."),
        "result": ("service", "Print where a job's results are."),
        "cancel": ("service", "Stop a queued or running job."),
        "retry": ("service", "Queue a failed or cancelled job again."),
        "prune": ("service", "Delete the jobs that ended long ago."),
        "health": ("service", "Tell whether a server is alive."),
    },
}
_COMMANDS = {name: entry for section in _SECTIONS.values() for name, entry in section.items()}


def _postpone_collection() -> None:
    """Put off the search for cycles: imports make a million objects that stay, and a small job is soon over."""
    usual = gc.get_threshold()
    if usual[0] == _RARELY:  # an earlier command of this process has seen to it
        return
    gc.set_threshold(_RARELY)
    atexit.register(gc.freeze)
    # In a long job, a cycle may hold a large array.
    restoring = threading.Timer(_SMALL_JOB_SECONDS, gc.set_threshold, usual)
    restoring.daemon = True
    restoring.start()


class _Commands(click.Group):
    def main(self, *arguments: Any, **keywords: Any) -> Any:
        use_unicode()
        return super().main(*arguments, **keywords)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        if name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[name][0]}")
        if name in ANALYSES:
            made: click.Command = module.analysis_command(name)
            return made
        commands = (item for item in vars(module).values() if isinstance(item, click.Command))
        return next(command for command in commands if command.name == name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, summary) for name, (_, summary) in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        _postpone_collection()
        with messages():
            return self._invoke(ctx)

    def _invoke(self, ctx: click.Context) -> Any:
        try:
            with stop_on_signals():
                return super().invoke(ctx)
        except (Stopped, KeyboardInterrupt) as stop:
            click.echo("Stopped. Run the same command to continue.", err=True)
            ctx.exit(128 + stop.signal if isinstance(stop, Stopped) else 130)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except (InfoshapeError, OSError) as error:
            passing = may_pass(error) if isinstance(error, OSError) else isinstance(error, TryAgainError)
            if ctx.meta.get(AS_JSON):
                logging.getLogger("infoshape_dask").error(error)
            else:
                click.ClickException(str(error)).show()
            ctx.exit(TryAgainError.status if passing else 1)
        except MemoryError as error:
            raise click.ClickException(f"out of memory. {error}") from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="infoshape")
def main() -> None:
    """Cluster landmark shapes under Fisher-Rao and Wasserstein geometry.

    \b
    Groups, a distance matrix and a report from one file:
      infoshape cluster wings.tps -k 3 --distances -o results
    """
