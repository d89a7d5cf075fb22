"""What commands print and write. Findings go to standard output, the rest to standard error.

A command that analyses prints at most `MOST_LINES` in all, and its report holds the rest.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import click
import pandas as pd
from tqdm import tqdm

from latentfit.data.parameters import Parameter
from latentfit.data.prediction import COMMON_SIGNALS
from latentfit.data.trials import Reading
from latentfit.jobs.export import forget_tables, to_csv
from latentfit.jobs.offer import Offer
from latentfit.jobs.table_layout import Summary
from latentfit.report.option_text import on_command_line
from latentfit.wording import counted, joined

MOST_LINES = 25
PROGRESS_LINES = 12
"""A log of progress stops once so many lines are used, and leaves the rest to the findings."""
MOST_WARNINGS = MOST_CAUTIONS = 3
ROWS_SHOWN = 60


def say(*lines: str, err: bool = True) -> None:
    for line in lines:
        _printed().extend(line.splitlines() or [""])
        with tqdm.external_write_mode():
            click.echo(line, err=err)


def _printed() -> list[str]:
    lines: list[str] = click.get_current_context().meta.setdefault(__name__, [])
    return lines


def log_progress(line: str) -> None:
    if len(_printed()) < PROGRESS_LINES:
        say(line)


def show_reading(reading: Reading) -> None:
    warnings = _warnings(reading)
    say(reading.in_brief(), *warnings[:MOST_WARNINGS])
    if more := len(warnings[MOST_WARNINGS:]):
        say(f"`latentfit check` shows {counted(more, 'more warning')} about the file.")


def show_warnings(reading: Reading) -> None:
    say(*_warnings(reading))


def _warnings(reading: Reading) -> list[str]:
    return [f"Warning: {note.worded(on_command_line)}" for note in reading.all_notes()]


def show_table(title: str, table: pd.DataFrame) -> None:
    if table.empty:
        return
    used = [name for name in table.columns if (table[name] != "").any()]
    text = table[used].head(ROWS_SHOWN).to_string(index=False, float_format="%.3f", na_rep="")
    omitted = len(table) - ROWS_SHOWN
    click.echo(f"\n{title}\n{text}" + f"\n... and {omitted:,} more rows" * (omitted > 0) + "\n")


def show_summary(summary: Summary, rest: Path) -> None:
    """End a command with its findings, its gravest cautions, and the file that has all of them."""
    # Three lines frame them, and a worker may have said that it is compiling.
    room = max(2, MOST_LINES - len(_printed()) - 4)
    findings = summary.headline[: room - bool(summary.caveats)]
    cautions = summary.caveats[: min(MOST_CAUTIONS, room - len(findings))]
    say("")
    said = [*findings, *(f"Caution: {caution}" for caution in cautions)]
    say(*(" ".join(line.splitlines()) for line in said), err=False)
    left = {
        "more finding": len(summary.headline) - len(findings),
        "more caution": len(summary.caveats) - len(cautions),
    }
    more = joined(counted(count, noun) for noun, count in left.items() if count)
    where = f"Read {more} in" if more else "Open"
    say("", f"The results are in {rest.parent}. {where} {rest}.")


def show_offer(offer: Offer) -> None:
    for model in offer.models:
        click.echo(f"{model.name}: {model.description}")
        _show_parameters(model.parameters)
        if model.uses:
            click.echo(f"  It uses {joined(model.uses)}.")
        for name, meaning in model.signals.items():
            click.echo(f"  Signal {name}: {meaning}")
    click.echo(f"\nEvery model has the signals {joined(COMMON_SIGNALS)}.\n\nResponses (--response)")
    for response in offer.responses:
        served = [model.name for model in offer.models if model.offers(response)]
        only = f" Only for {joined(served)}." if len(served) < len(offer.models) else ""
        click.echo(f"{response.name}: {response.description}{only}")
        _show_parameters(response.parameters)
    say(*(f"Note: {note}" for note in offer.notes))


def _show_parameters(parameters: Iterable[Parameter]) -> None:
    for p in parameters:
        click.echo(f"  {p.name:<17}{p.bounds[0]:>7g} to {p.bounds[1]:<7g}{p.description}")


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    forget_tables(folder, tables)
    for name, table in tables.items():
        if not table.empty:
            (folder / f"{name}.csv").write_bytes(to_csv(table))
