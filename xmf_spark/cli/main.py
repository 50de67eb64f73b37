"""The entry points: `xmf`, and the scripts in jobs/."""

import errno
import os
import sys
import traceback
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import click

from xmf_spark.cli.jobs import JOBS, Job
from xmf_spark.cli.launcher import Launcher
from xmf_spark.cli.options import options_of, run_options
from xmf_spark.cli.run import Run
from xmf_spark.cli.storage_checks import check_s3_locations, unwrap_storage_error
from xmf_spark.cli.summary import claim_summary, write_summary
from xmf_spark.disk import path_exists
from xmf_spark.errors import DiagnosticError, InputError, XmfError
from xmf_spark.escaping import escape_line, escape_lines
from xmf_spark.redaction import without_secrets
from xmf_spark.settings.layers import Layers, nearest, read_config

_CONTEXT = {"help_option_names": ["-h", "--help"], "terminal_width": 100}
_SPARK_FLAGS = ("--master", "--conf", "--deploy-mode", "--driver-memory", "--executor-memory")
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `xmf` with these arguments, and return its exit status."""
    xmf = click.Group(
        commands=[_command(job, Launcher()) for job in JOBS],
        help="A Spark recommender that learns what people like from what they post.",
        context_settings=_CONTEXT,
    )
    click.version_option(package_name="xmf-spark")(xmf)
    return _invoke(xmf, "xmf", arguments)


def run_script(script: str) -> NoReturn:
    """Run the job that a script in jobs/ is named after."""
    path = Path(script).resolve()
    launcher = Launcher(path.parent)
    job = next(job for job in JOBS if job.function.__name__ == path.stem)
    sys.exit(_invoke(_command(job, launcher), launcher.command(path.stem), sys.argv[1:]))


def _command(job: Job, launcher: Launcher) -> click.Command:
    return click.Command(
        job.function.__name__,
        callback=partial(_run, job, launcher),
        params=[*options_of(job.groups, job.without, job.positional), *run_options()],
        help=job.function.__doc__,
        context_settings=_CONTEXT,
    )


def _invoke(command: click.Command, name: str, arguments: Sequence[str] | None) -> int:
    try:
        return command.main(arguments, name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.NoSuchOption as error:
        return _report(InputError(_unknown_flag(error)))
    except click.UsageError as error:
        return _report(InputError(error.format_message()))
    except Exception as error:
        return _report(error)


def _run(
    job: Job,
    launcher: Launcher,
    config: str | None,
    summary: str | None,
    verbose: bool,
    **flags: Any,
) -> int:
    check_s3_locations([summary], job.function.__name__, verbose)
    summary_path = None if summary is None else claim_summary(summary)
    status = 0
    with Run(job.function.__name__, launcher, verbose) as run:
        try:
            run.layers = _gather_layers(flags, config, launcher)
            check_s3_locations({**run.layers.config, **run.layers.flags}.values(), run.job, verbose)
            job.function(run)
        except (Exception, KeyboardInterrupt) as error:
            status = _report(error)
        # Also after a failure, or a scheduler would read the last good run's summary as this one's.
        if summary_path:
            write_summary(summary_path, run.log, status)
    return status


def _gather_layers(flags: dict[str, Any], config: str | None, launcher: Launcher) -> Layers:
    given = {name: value for name, value in flags.items() if value is not None}
    if config is None and not path_exists(launcher.default_config):
        return Layers(given)
    path = launcher.default_config if config is None else Path(config).expanduser()
    return Layers(given, read_config(path, [*flags, "config", "summary", "verbose"]), path)


def _unknown_flag(error: click.NoSuchOption) -> str:
    flag = error.option_name
    if flag in _SPARK_FLAGS:
        return f"{flag} is one of Spark's options. Give it to spark-submit, before the job's path."
    params = error.ctx.command.get_params(error.ctx) if error.ctx else []
    known = [name for param in params for name in param.opts] or ["--help"]
    return f"Unknown option {flag}. The nearest known one is {nearest(flag, known)}."


def _lack_of_room(error: BaseException) -> str | None:
    # From a task or from the JVM, only the text of the system's error arrives.
    trace = "".join(traceback.format_exception(error))
    return next((cause for cause in _NO_ROOM if cause in trace), None)


def _report(error: BaseException) -> int:
    """Tell the user what went wrong, and return the exit status."""
    error = unwrap_storage_error(error)
    if not isinstance(error, XmfError) and (cause := _lack_of_room(error)):
        click.echo(
            f"Error: out of disk space ({cause}). Make room for the store, the output and Spark's "
            "temporary folder, and run the job again. `models prune` removes old versions.",
            err=True,
        )
    elif isinstance(error, XmfError | OSError):
        escape = escape_lines if isinstance(error, DiagnosticError) else escape_line
        click.echo(escape(without_secrets(f"Error: {error}")), err=True)
    elif isinstance(error, KeyboardInterrupt | click.Abort):
        click.echo("Interrupted.", err=True)
    else:
        trace = "".join(traceback.format_exception(error))
        if "java.lang.OutOfMemoryError" in trace:
            trace += "Spark ran out of memory. Raise --driver-memory, or --executor-memory.\n"
        click.echo(escape_lines(without_secrets(trace)), err=True, nl=False)
    return error.exit_status if isinstance(error, XmfError) else 1
