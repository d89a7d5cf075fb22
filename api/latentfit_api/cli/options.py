"""Flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from latentfit.report.option_text import FORMS

Command = TypeVar("Command", bound=Callable[..., Any])

TASK = click.Choice(["reversal", "conditioning", "renewal", "generalisation", "blocking"])
TABLE = click.Path(exists=True, path_type=Path)
TRANSFORM = click.Choice(["log", "logit"])
READING = tuple(form.field for form in FORMS.values())
MEASURING = (
    "meaningful_trials",
    "cs_plus",
    "cs_minus",
    "acquisition",
    "extinction",
    "retrieval",
    "average_trials",
    "discrimination_trials",
)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _list(flag: str, text: str) -> Callable[[Any], Any]:
    return click.option(flag, multiple=True, metavar="A,B", help=text)


output_folder = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for the results."
)

reading = _together(
    *(
        click.option(form.flag, multiple=form.repeats, metavar=form.shape, help=form.help)
        if form.shape
        else click.option(form.flag, is_flag=True, help=form.help)
        for form in FORMS.values()
    ),
    click.option(
        "--reading",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Such options, saved as JSON by `latentfit check`. Flags win over it.",
    ),
    click.option("--covariates", type=TABLE, help="A table of scores per participant."),
    click.option("--covariates-participant", metavar="NAME", help="That table's column of ids."),
)

selecting = _together(
    _list("--cues", "Only these cues."),
    _list("--sessions", "Only these sessions."),
    click.option(
        "--exclude", multiple=True, metavar="ID=REASON", help="Leave a person out of the analyses."
    ),
)

rescaling = click.option(
    "--rescale", is_flag=True, default=None, help="Each person uses their own part of the scale."
)

responding = _together(
    rescaling,
    click.option(
        "--signal", metavar="NAME", help="What an amplitude follows.  [default: prediction]"
    ),
    click.option(
        "--score-shocked", is_flag=True, default=None, help="Score shocked trials' amplitudes too."
    ),
)
"""The built-in responses' options. A plug-in's are stated in --spec."""

by_condition = click.option(
    "--by", multiple=True, metavar="NAME=COLUMN", help="One such parameter for each label there."
)

working = _together(
    click.option("--effort", type=float, help="Multiplies the work per series.  [default: 1]"),
    click.option("--seed", type=int, help="[default: 0]"),
    click.option("--response", metavar="NAME", help="See `latentfit models`."),
    responding,
    click.option(
        "--share",
        type=click.Choice(["cues", "no"]),
        help="One set of parameters for all cues.  [default: if a model of all cues is fitted]",
    ),
    click.option("--tie", multiple=True, metavar="A=B", help="Parameter A always equals B."),
    by_condition,
    _list("--join-sessions", "Join these sessions, in this order, into one sequence."),
    click.option(
        "--spec",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A job's settings as JSON, such as fixed parameters and bounds. Flags win over it.",
    ),
    click.option("--dry-run", is_flag=True, help="Only tell the number of fits and likely time."),
    click.option("--workers", type=click.IntRange(1), help="Processes.  [default: one per core]"),
    click.option("--server", metavar="URL", help="Run there, with the token in LATENTFIT_TOKEN."),
)
"""For a job of any kind."""

running = _together(
    _list("--models", "The models to fit.  [default: one-state,n-state]"),
    _list("--participants", "Only these participants."),
    working,
)
"""For a job on the people of a table."""


def pairs(*names: str, metavar: str, text: str) -> Callable[[Any], Any]:
    """A repeatable NAME=VALUE, which arrives as a dict or as None."""

    def read(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
        from latentfit_api.text_options import assignments

        return assignments(given, str(option.name)) or None

    return click.option(*names, multiple=True, metavar=metavar, help=text, callback=read)


def _repeated(*names: str, metavar: str, text: str) -> Callable[[Any], Any]:
    """It arrives as a list or as None."""
    return click.option(
        *names, multiple=True, metavar=metavar, help=text, callback=lambda _, __, x: list(x) or None
    )


_whole_numbers = click.option(
    "--whole-numbers",
    type=click.Choice(["ask", "scores"]),
    help="Whether a formula's column such as 1, 2, 3 is a score.  [default: ask]",
)

regressing = _together(
    _repeated(
        "--test", "tests", metavar="HYPOTHESIS", text='Such as "rate_noshock ~ arm:session".'
    ),
    click.option("--formula", help='Such as "arm * session + anxiety".  [default: 1]'),
    pairs("--reference", metavar="COLUMN=LEVEL", text="A label's reference level."),
    _whole_numbers,
    pairs("--formula-for", "formulas", metavar="PARAMETER=FORMULA", text="Its own formula."),
    click.option("--effect-prior", type=float, help="The prior SD of an effect.  [default: 1]"),
    click.option("--spread-prior", type=float, help="The prior scale of an SD.  [default: 0.5]"),
    click.option(
        "--covariance",
        type=click.Choice(["full", "diagonal"]),
        help="Whether the model's parameters may be correlated.  [default: full]",
    ),
    _repeated(
        "--contrast", "contrasts", metavar="SUM", text='Such as "rate_shock - rate_noshock".'
    ),
)
"""For a population or a study."""

membership = _together(
    click.option("--membership", metavar="FORMULA", help="Also ask who follows which model."),
    pairs("--membership-reference", metavar="COLUMN=LEVEL", text="A label's reference level."),
    _whole_numbers,
)

fitting = _together(
    running,
    membership,
    click.option("--restarts", type=int, help="Runs of BADS per fit; 0 is quick.  [default: 45]"),
    click.option("--no-search", is_flag=True, help="The paper's plain protocol: BADS alone."),
    click.option(
        "--cross-validate", type=int, metavar="FOLDS", help="Also score held-out ratings."
    ),
    click.option("--calibrate", type=int, metavar="N", help="Also calibrate, with N simulations."),
    click.option("--null-model", metavar="NAME", help="Of --calibrate.  [default: the simplest]"),
    click.option("--rival-model", metavar="NAME", help="Of --calibrate.  [default: the leading]"),
)

shaping = _together(
    click.option(
        "--trials", type=int, help="The task's trials per person, over all cues, without breaks."
    ),
    click.option(
        "--contingency",
        type=int,
        help="The task's shock rate in %.  [default: 75, but 50 in conditioning]",
    ),
)

FOLLOW_UPS = {
    "membership": {
        "membership": "formula", "membership_reference": "reference",
        "whole_numbers": "whole_numbers",
    },
    "cross-validation": {"cross_validate": "folds"},
    "calibration": {
        "calibrate": "simulations", "null_model": "null_model", "rival_model": "rival_model",
    },
}  # fmt: skip
"""By kind: the flag that asks for it after the first job, then its others, with their settings."""

relating = _together(
    click.option("--result", metavar="NAME", help="Relate this result to the covariate."),
    click.option("--covariate", metavar="NAME", help="A covariate, a group or another result."),
    click.option("--transform", type=TRANSFORM, help="Of the result."),
    click.option("--covariate-transform", type=TRANSFORM, help="Of the covariate."),
    click.option(
        "--reference", multiple=True, metavar="NAME=LEVEL", help="A group's or factor's base level."
    ),
    _list("--factors", "Of the mixed model: session, cue, state.  [default: those that vary]"),
    click.option("--grouping", metavar="NAME", help="A second random intercept, such as study."),
)

measuring = _together(
    click.option("--meaningful-trials", type=int, help="At the start of a state.  [default: 10]"),
    click.option("--cs-plus", metavar="CUE", help="The reinforced cue of a conditioning study."),
    click.option("--cs-minus", metavar="CUE", help="Its safe cue."),
    click.option("--acquisition", metavar="PHASE", help="Its acquisition phase."),
    click.option("--extinction", metavar="PHASE", help="Its extinction phase."),
    click.option("--retrieval", metavar="PHASE", help="Its retrieval phase."),
    click.option(
        "--average-trials",
        type=int,
        help="Ratings on each side of extinction and recovery.  [default: 1]",
    ),
    click.option(
        "--discrimination-trials",
        type=int,
        help="Acquisition's last ratings per cue.  [default: 3]",
    ),
)
