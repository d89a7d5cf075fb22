"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import sys
from typing import Any

import click

from latentfit_api.cli import analyse, check, operate, plan

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Run the same command again to carry on.", err=True)
            sys.exit(INTERRUPTED)
        except Exception as error:
            from latentfit.data.advice import note_of, on_command_line
            from latentfit.data.errors import InputError, LatentfitError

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


for _command in (check.check, *analyse.COMMANDS, plan.plan, *operate.COMMANDS):
    main.add_command(_command)
