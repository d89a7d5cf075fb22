"""What commands print and write. Results go to standard output, the rest to standard error."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import click
import pandas as pd
from tqdm import tqdm

from latentfit.analysis.covariates import Relation
from latentfit.data.advice import on_command_line
from latentfit.data.export import to_csv
from latentfit.data.layout import Summary
from latentfit.data.parameters import Parameter
from latentfit.data.signals import COMMON_SIGNALS
from latentfit.data.trials import Reading
from latentfit.data.wording import joined
from latentfit.jobs.offer import Offer
from latentfit.models.registry import replacement_note

ROWS_SHOWN = 60
FIT_COLUMNS = ["participant", "session", "cue", "model", "status", "nll", "bic", "flags"]


def say(*lines: str) -> None:
    for line in lines:
        click.echo(line, err=True)


def show_reading(reading: Reading) -> None:
    say(reading.describe())
    show_warnings(reading)
    say("")


def show_warnings(reading: Reading) -> None:
    say(*(f"Warning: {note.worded(on_command_line)}" for note in reading.all_notes()))


def show_table(
    title: str, table: pd.DataFrame, columns: Iterable[str] | None = None, omitted: int = 0
) -> None:
    if table.empty:
        return
    used = [name for name in columns or table.columns if (table[name] != "").any()]
    text = table[used].head(ROWS_SHOWN).to_string(index=False, float_format="%.3f", na_rep="")
    omitted += max(0, len(table) - ROWS_SHOWN)
    more = f"\n... and {omitted:,} more rows" if omitted else ""
    with tqdm.external_write_mode():
        click.echo(f"\n{title}\n{text}{more}\n")


def show_summary(summary: Summary) -> None:
    for table in summary.tables:
        show_table(
            table.title, pd.DataFrame(table.rows, columns=table.headings), omitted=table.omitted
        )
    click.echo(
        "\n".join([*summary.headline, *(f"Caution: {line}" for line in summary.caveats), ""])
    )


def show_offer(offer: Offer) -> None:
    for model in offer.models:
        click.echo(f"{model.name}: {model.description}")
        _show_parameters(model.parameters)
        for name, meaning in model.signals.items():
            click.echo(f"  Signal {name}: {meaning}")
        if note := replacement_note(model.name):
            click.echo(f"  Note: {note}")
    click.echo(f"\nEvery model has the signals {joined(COMMON_SIGNALS)}.\n\nResponses (--response)")
    for response in offer.responses:
        served = [model.name for model in offer.models if model.offers(response)]
        only = f" Only for {joined(served)}." if len(served) < len(offer.models) else ""
        click.echo(f"{response.name}: {response.description}{only}")
        _show_parameters(response.parameters)
    say(*(f"Note: {note}" for note in offer.notes))


def _show_parameters(parameters: Iterable[Parameter]) -> None:
    for p in parameters:
        click.echo(f"  {p.name:<16}{p.bounds[0]:>7g} to {p.bounds[1]:<7g}{p.description}")


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame], notes: Iterable[str]) -> None:
    for name, table in tables.items():
        (folder / f"{name}.csv").write_bytes(to_csv(table))
    say(*(f"Note: {note}" for note in notes))


def write_relation(folder: Path, relation: Relation) -> None:
    tables = {f"relation_{name}": table for name, table in relation.tables.items()}
    write_tables(folder, tables, relation.notes)
    click.echo(
        "\nRelation of {result} with {covariate}".format(**relation.tables["points"].iloc[0])
    )
    for name, table in relation.tables.items():
        if name != "points":
            title = name.replace("_", " ").capitalize()
            show_table(title, table.drop(columns=["result", "covariate"]))
