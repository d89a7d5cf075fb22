"""`check`: how a file is understood, before anything is fitted."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from latentfit_api.cli import options

if TYPE_CHECKING:
    import pandas as pd

TRIALS_SHOWN = 24
BAR_WIDTH = 20
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", type=options.TABLE)
@click.option("--out", type=NEW_FILE, help="Write the plain trial table here, as CSV.")
@click.option("--save-reading", type=NEW_FILE, help="Write the options here, for --reading.")
@click.option("--participant", metavar="ID", help="Whose trials to show.  [default: the first]")
@click.option("--session", metavar="NAME", help="Which session to show.  [default: the first]")
@options.reading
def check(file: Path, out: Path | None, save_reading: Path | None, **flags: Any) -> None:
    """Show how FILE is understood. Nothing is fitted or stored."""
    from latentfit.jobs.export import to_csv
    from latentfit.reading import preview, read_trials
    from latentfit_api.cli import output, settings
    from latentfit_api.text_options import as_saved

    inputs = [path.resolve() for path in (file, flags["covariates"]) if path]
    if any(path.resolve() in inputs for path in (out, save_reading) if path):
        raise click.UsageError("That would overwrite the file that is read. Choose another name.")
    trials = read_trials(file, covariates=flags["covariates"], **settings.reading(flags))
    person = preview.one_session(trials, flags["participant"], flags["session"])
    click.echo(trials.reading.describe())
    title = f"The first trials of {person['participant'][0]!r}, of {len(person):,}"
    first = person.head(TRIALS_SHOWN)
    output.show_table(title, _with_plot(first, preview.heights(trials, first)))
    output.show_table("Counts over all participants", preview.counts_per_phase(trials))
    output.show_warnings(trials.reading)
    if out:
        _write(out, to_csv(preview.plain_table(trials)))
    if save_reading:
        _write(save_reading, as_saved(trials.reading.stated))


def _with_plot(person: "pd.DataFrame", heights: "pd.Series") -> "pd.DataFrame":
    lengths = (heights * BAR_WIDTH).round().fillna(0).astype(int)
    shocks = person["outcome"].gt(0).fillna(False)
    plot = [
        f"|{'#' * length:<{BAR_WIDTH}}| {'shock' if shock else '':<5}"
        for length, shock in zip(lengths, shocks, strict=True)
    ]
    texts = {name: person[name].astype("string").fillna("") for name in ("trial", "outcome")}
    return person.drop(columns="participant").assign(**texts, **{"rating, then outcome": plot})


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    click.echo(f"Wrote {path}.", err=True)
