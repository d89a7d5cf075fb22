"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from latentfit_api.cli import analyse, check, example, operate, plan

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130


class _Commands(click.Group):
    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                # Windows gives a pipe its code page, which has no minus sign.
                encoding = stream.encoding if stream.isatty() else "utf-8"
                stream.reconfigure(encoding=encoding, errors="backslashreplace")
        # Left to itself, Click on Windows expands quoted patterns, and a formula's `~` and `*`.
        # The shells there leave the home folder to us.
        if args is None:
            home = ("~/", f"~{os.sep}")
            args = [str(Path(w).expanduser()) if w.startswith(home) else w for w in sys.argv[1:]]
        return super().main(args, *more, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Run the same command again to carry on.", err=True)
            sys.exit(INTERRUPTED)
        except Exception as error:
            from latentfit.data.errors import InputError, LatentfitError, note_of
            from latentfit.report.option_text import on_command_line

            if not isinstance(error, LatentfitError | OSError) or isinstance(
                error, BrokenPipeError
            ):
                raise
            problems = error.problems if isinstance(error, InputError) else ()
            worded = "\n".join(note_of(each).worded(on_command_line) for each in problems)
            click.echo(f"Error: {worded or error}", err=True)
            sys.exit(BAD_INPUT if isinstance(error, InputError | OSError) else FAILED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="latentfit")
def main() -> None:
    """Fit learning models to trial-by-trial expectancy ratings."""
    # At Python's defaults, much of a short command goes to walking the imported libraries.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


for _command in (example.example, check.check, *analyse.COMMANDS, plan.plan, *operate.COMMANDS):
    main.add_command(_command)
