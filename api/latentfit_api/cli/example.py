"""A first run that needs no file. It goes through the same commands that a user would type."""

from pathlib import Path

import click

from latentfit_api.cli import analyse


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="latentfit-example",
    show_default=True,
    help="The folder for the simulated file and its results.",
)
def example(out: Path) -> None:
    """Fit two simulated people by the papers' protocol, and then run a small study.

    In the study, group B truly learns faster after a shock than group A.
    """
    trials, groups = out / "trials.csv", out / "groups.csv"
    people = "--task reversal --model n-state --participants 2 --set decay=0.95 --set eta=2.5"
    _run(analyse.simulate, *people.split(), "--out", trials)
    _run(analyse.fit, trials, "--cues", "reversal", "--restarts", "45", "--out", out)
    people = (
        "--task reversal --trials 180 --model rescorla-wagner --response anchored --seed 4 "
        "--participants 16 --set rate_noshock=0.2 --set sigma=0.05 --set carry_over=0.3"
    )
    _run(analyse.simulate, *people.split(), "--difference", "rate_shock=2.5", "--out", groups)
    small = "--cues reversal --models rescorla-wagner --responses anchored,gaussian"
    test = "rate_shock ~ group"
    _run(analyse.study, groups, "--test", test, *small.split(), "--out", out / "study")


def _run(command: click.Command, *arguments: str | Path) -> None:
    words = [str(argument) for argument in arguments]
    # Double quotes mean the same in Windows' shells and in Unix's.
    typed = " ".join(f'"{word}"' if " " in word else word for word in words)
    click.secho(f"latentfit {command.name} {typed}", bold=True, err=True)
    with command.make_context(command.name, words, click.get_current_context().parent) as context:
        command.invoke(context)
