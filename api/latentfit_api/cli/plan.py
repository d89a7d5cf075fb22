"""The command that plans a study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from latentfit_api.cli import options


def _several(*names: str, text: str) -> Callable[[Any], Any]:
    def read(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str | None:
        return ",".join(given) or None

    return click.option(*names, multiple=True, metavar="A,B", help=text, callback=read)


def _effects(flag: str, metavar: str, text: str) -> Callable[[Any], Any]:
    """A parameter may be given again, for another size of effect."""

    def read(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
        found: dict[str, str] = {}
        for each in given:
            name, equals, sizes = map(str.strip, each.partition("="))
            if not equals:
                raise click.BadParameter(f"write {metavar}, not {each!r}.")
            found[name] = f"{found.get(name, '')},{sizes}"
        return found or None

    return click.option(flag, multiple=True, metavar=metavar, help=text, callback=read)


@click.command()
@click.argument("file", type=options.TABLE, required=False)
@options.output_folder
@click.option(
    "--test",
    "tests",
    multiple=True,
    metavar="HYPOTHESIS",
    callback=lambda _, __, given: list(given) or None,
    help="Such as 'rate_noshock ~ arm:session'.  [default: the pilot's]",
)
@click.option("--effect", type=float, help="The smallest that matters, in the quantity's units.")
@click.option("--contrast", help="Which of a hypothesis's contrasts decides.  [default: mean]")
@_several("--visits", text="Sessions per person: a design for each.  [default: the pilot's]")
@_effects("--correlation", "PARAMETER=R", "It correlates with a score. R may be a list.")
@_effects("--difference", "PARAMETER=D", "Two equal groups differ in it by D SDs.")
@_several("--true-models", text="For each: everyone follows it. Is it named?")
@options.pairs("--mixture", metavar="MODEL=SHARE", text="Is the most common one named?")
@_several("--participants", "sizes", text="Numbers of people, in all.  [default: 20 to 320]")
@click.option(
    "--task",
    type=options.TASK,
    help="[default: FILE's schedules, or else reversal]",
)
@_several("--trials", text="Trials per session, over all cues: a design for each.")
@_several("--contingency", text="The task's shock rates in %: a design for each.")
@click.option("--models", multiple=True, metavar="A,B", help="[default: rescorla-wagner]")
@click.option(
    "--estimator",
    type=click.Choice(["posterior", "likelihood"]),
    help="As the study will estimate each person.  [default: posterior]",
)
@click.option("--restarts", type=int, help="Runs of BADS per fit.  [default: 0]")
@click.option(
    "--people-from",
    type=click.Choice(["ranges", "fit", "posterior", "population"]),
    help="Typical ranges, or such a job on FILE, which is run first.  [default: ranges]",
)
@click.option("--pool", type=int, help="Simulated people per design and model.  [default: 400]")
@click.option("--cohorts", type=int, help="Simulated studies per size.  [default: 2000]")
@options.working
@options.selecting
@options.reading
def plan(file: Path | None, **flags: Any) -> None:
    """Find how many people and trials a question needs, given the error of measurement.

    FILE is the results folder of a study or a population fit, whose hypothesis is to be tested
    again. For the other questions it is a table of schedules, which needs no ratings, and each of
    its sessions is a design. Another effect or size costs no new simulation.
    """
    from latentfit_api.cli.running import run_command

    run_command("plan", file, flags)
