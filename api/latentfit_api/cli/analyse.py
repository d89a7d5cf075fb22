"""The commands of a researcher."""

from pathlib import Path
from typing import Any

import click

from latentfit_api.cli import options


@click.command()
@click.argument("file", type=options.TABLE)
@options.output_folder
@options.regressing
@click.option("--models", multiple=True, metavar="A,B", help="[default: all that suit FILE]")
@click.option("--responses", multiple=True, metavar="A,B", help="[default: all that suit FILE]")
@click.option("--participants", multiple=True, metavar="A,B", help="Only these participants.")
@options.working
@options.selecting
@options.reading
def study(file: Path, **flags: Any) -> None:
    """From FILE and your hypotheses to verdicts, a report and a results section.

    It chooses the response and the model by the evidence, estimates each --test, and sees whether
    the answer survives other analyses. FILE may also be the study.toml that a study wrote.
    """
    from latentfit.report.option_text import names
    from latentfit_api.cli.running import run_study

    run_study(file, flags | {"responses": names(flags["responses"]) or None})


@click.command()
@click.argument("file", type=options.TABLE)
@options.output_folder
@options.fitting
@click.option(
    "--weigh-evidence/--no-weigh-evidence",
    default=None,
    help="Conclude from evidence that allows for drift.  [default: unless quick]",
)
@options.selecting
@options.reading
@options.relating
@options.measuring
def fit(file: Path, **flags: Any) -> None:
    """Fit models to each participant and cue in FILE.

    Results are kept in LATENTFIT_HOME. The same command carries on after an interruption, and
    one with other exclusions or analyses refits nothing.
    """
    from latentfit_api.cli.running import run_command

    run_command("fit", file, flags)


@click.command()
@click.argument("file", type=options.TABLE)
@options.output_folder
@options.running
@click.option("--particles", type=int, help="Of a latent-cause model.  [default: its own]")
@options.membership
@options.selecting
@options.reading
def sample(file: Path, **flags: Any) -> None:
    """Give each parameter an interval, and each model its evidence, per participant and cue.

    The response is `anchored` unless another is named. State priors in --spec.
    """
    from latentfit_api.cli.running import run_command

    run_command("posterior", file, flags)


@click.command()
@click.argument("file", type=options.TABLE)
@options.output_folder
@options.regressing
@click.option(
    "--sensitivity",
    is_flag=True,
    default=None,
    help="Also answer each --test under other priors, and without each person.",
)
@options.running
@options.selecting
@options.reading
def population(file: Path, **flags: Any) -> None:
    """Estimate the effects of groups, sessions and scores on every parameter, and its reliability.

    The response is `anchored` unless another is named. --effort multiplies the longest run.
    """
    from latentfit_api.cli.running import run_command

    run_command("population", file, flags)


@click.command()
@click.argument("file", type=options.TABLE, required=False)
@options.output_folder
@click.option("--simulations", type=int, help="Simulated people per model.  [default: 100]")
@click.option(
    "--generators",
    type=click.Choice(["normal", "resample", "ranges"]),
    help="Where their parameters come from.  [default: normal]",
)
@click.option(
    "--noise",
    type=click.Choice(["independent", "correlated"]),
    help="[default: like the fitted people's]",
)
@click.option("--autocorrelation", type=float, help="Of the noise.  [default: each person's]")
@click.option("--task", type=options.TASK, help="Simulate on this task. FILE is then optional.")
@options.shaping
@options.fitting
@options.selecting
@options.reading
@options.relating
@options.measuring
def recover(file: Path | None, **flags: Any) -> None:
    """Fit FILE, simulate people like those in it, and see which models and parameters return.

    FILE may be a schedule without ratings. People then come from the typical ranges.
    """
    from latentfit_api.cli.running import run_command

    run_command("recovery", file, flags)


@click.command()
@click.argument("file", type=options.TABLE, required=False)
@click.option("--task", type=options.TASK, help="In place of FILE.")
@click.option("--model", required=True, metavar="NAME")
@click.option(
    "--set", "values", multiple=True, metavar="NAME=VALUE", help="One value, or A,B,C per person."
)
@click.option(
    "--parameters",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV with a row per person and a column per parameter.",
)
@click.option("--participants", type=int, help="[default: those of --parameters or FILE, or 1]")
@click.option("--correlation", multiple=True, metavar="NAME=R", help="Add a score like this.")
@click.option("--difference", multiple=True, metavar="NAME=D", help="Add groups, D SDs apart.")
@click.option("--seed", default=0, show_default=True)
@click.option("--response", metavar="NAME", help="See `latentfit models`.  [default: own]")
@click.option("--signal", metavar="NAME", help="What an amplitude follows.  [default: prediction]")
@options.rescaling
@options.by_condition
@click.option("--autocorrelation", default=0.0, show_default=True, help="Of the rating noise.")
@options.shaping
@click.option("--experiment", type=click.Choice([1, 2, 3]), default=3, show_default=True)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
@options.reading
def simulate(file: Path | None, task: str | None, out: Path, **flags: Any) -> None:
    """Write a table of simulated people, on a built-in task or on the schedules in FILE.

    FILE needs no ratings. A parameter that is not set takes the model's preset, or is drawn for
    each person.
    """
    import latentfit
    from latentfit.jobs.export import to_csv
    from latentfit_api.cli import output, settings

    design: Any = task
    if (file is None) == (task is None):
        raise click.UsageError("Give either a FILE of schedules or a --task.")
    if file:
        design = latentfit.read_trials(file, **settings.reading({**flags, "schedule": True}))
        output.show_reading(design.reading)
    people = latentfit.simulate(design, **settings.simulation(flags))
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(to_csv(people))
    click.echo(f"Wrote {len(people):,} rows to {out}.", err=True)


@click.command()
@click.argument("file", type=options.TABLE)
@options.output_folder
@options.selecting
@options.reading
@options.relating
@options.measuring
def measures(file: Path, **flags: Any) -> None:
    """Draw the learning curves, and measure each person. Nothing is fitted."""
    import latentfit
    from latentfit.analysis.learning_curves import history_in_words
    from latentfit.analysis.stimulus_measures import in_words
    from latentfit.data.selection import Selection
    from latentfit.drawing.behaviour import STIMULUS_FIGURES, learning_curves
    from latentfit.drawing.rendering import render
    from latentfit.jobs.table_layout import Summary
    from latentfit.kinds.relation.section import relation_findings
    from latentfit.wording import counted, joined
    from latentfit_api.cli import output, settings

    folder = settings.output_folder(flags)
    stated = settings.reading(flags)
    trials = latentfit.read_trials(file, covariates=flags["covariates"], **stated)
    output.show_reading(trials.reading)
    asked = settings.given(flags, options.MEASURING) | settings.selection(flags)
    found = latentfit.measures(trials, **asked)
    selection = Selection(**settings.selection(flags))
    tables = {name: selection.stated_in(table) for name, table in found.tables.items()}
    reasons = {"exclusions": selection.exclusions_table()} if selection.exclude else {}
    people = counted(len(set(trials.table["participant"]) - set(selection.exclude)), "participant")
    findings = [f"The measures of {people} are in {joined(f'{name}.csv' for name in tables)}."]
    if "learning_curves" in found.tables:
        (folder / "learning_curves.png").write_bytes(render(learning_curves(found), "png"))
        scale = " Ratings are scaled from 0 to 1." * bool(trials.levels)
        findings.append(f"The learning curves are drawn in learning_curves.png.{scale}")
    for name in sorted(STIMULUS_FIGURES.keys() & found.tables):
        (folder / f"{name}.png").write_bytes(render(STIMULUS_FIGURES[name](found), "png"))
    findings[:0] = in_words(found.tables)
    if "outcome_history" in found.tables:
        findings[:0] = history_in_words(found.tables["outcome_history"])
    notes = found.notes
    if asked_for := settings.relation(flags):
        relation = latentfit.relate(trials, **asked_for, **asked)
        tables |= {f"relation_{name}": table for name, table in relation.tables.items()}
        findings = [*relation_findings(relation.tables), *findings]
        notes = list(dict.fromkeys([*relation.notes, *notes]))
    output.write_tables(folder, tables | reasons)
    rest = folder / "summary.txt"
    rest.write_text("\n".join([*findings, *(f"Caution: {n}" for n in notes), ""]), encoding="utf-8")
    output.show_summary(Summary(findings, notes, []), rest)


@click.command()
@click.argument("file", type=options.TABLE, required=False)
@options.reading
def models(file: Path | None, **flags: Any) -> None:
    """List the models and responses, and when to use each. With FILE, only those that suit it."""
    import latentfit
    from latentfit.jobs.offer import offer_for
    from latentfit_api.cli import output, settings

    trials = latentfit.read_trials(file, **settings.reading(flags)) if file else None
    output.show_offer(offer_for(trials.reading if trials else None))


COMMANDS = (study, fit, sample, population, recover, simulate, measures, models)
