"""jsPsych's files, which have a row for every screen and one `response` column for them all."""

import numpy as np

from latentfit.reading.cells import Cells, Column, combined
from latentfit.reading.columns import plain
from latentfit.reading.findings import Findings, counted, named, quoted


def plugin_column(cells: Cells) -> Column | None:
    """The kind of screen on each row, if jsPsych saved the table."""
    columns = {plain(column.name): column for column in [*cells.others, *cells.roles.values()]}
    stamped = columns.keys() & {"timeelapsed", "internalnodeid", "pluginversion", "trialindex"}
    plugins = columns.get("trialtype") if stamped else None
    # Labs also use the name trial_type for their own conditions.
    is_plugin = plugins and any(label.endswith("-response") for label in plugins.labels)
    return plugins if is_plugin else None


def without_other_responses(cells: Cells, plugins: Column, findings: Findings) -> Cells:
    """Blank the responses that are not ratings, such as the button under the instructions."""
    rating = cells.role("rating")
    if plain(rating.name) != "response":
        return cells
    answered, has_outcome = rating.given(), cells.role("outcome").given()
    sliders = answered & plugins.where(lambda plugin: "slider" in plugin)
    telling = next((rows for rows in (sliders, answered & has_outcome) if rows.any()), answered)
    is_rating = np.isin(plugins.codes, plugins.codes[telling])
    if "cue" in cells.roles:
        cue = cells.roles["cue"]
        is_rating &= np.isin(cue.codes, cue.codes[has_outcome])
    elif (answered & has_outcome).any():
        is_rating &= has_outcome
    if (other := answered & ~is_rating).any():
        findings.warn(
            f"{cells.place(other)}: {counted(other.sum(), 'response')} not taken as ratings. "
            f"Ratings are the responses to {named(plugins.take(telling).labels)} in a trial. "
            "To take others too, save the ratings in a column of their own."
        )
    codes = np.where(other, len(rating.labels), rating.codes).astype(np.int32)
    return cells.with_role("rating", Column.merged(rating.name, codes, [*rating.labels, ""]))


def check_one_outcome_per_trial(cells: Cells, plugins: Column, findings: Findings) -> None:
    """Data set on a whole timeline land on each of its screens, and would be learned from twice."""
    outcome = cells.role("outcome")
    rows = np.flatnonzero(outcome.given())
    rated = cells.role("rating").given()[rows]
    if not rated.any() or len(set(plugins.codes[rows].tolist())) < 2:
        return
    trial = combined(cells.groups("participant", "session", "cue"), outcome.codes)[rows]
    twins = (trial[1:] == trial[:-1]) & (rated[1:] != rated[:-1])
    has_twin = np.append(twins, False) | np.append(False, twins)
    if has_twin[rated].mean() > 0.95:
        row = int(rows[1:][twins][0])
        fault = (
            f"each trial seems to have its outcome on several screens, here "
            f"{quoted(plugins.text(row))}. Keep the outcome on one row per trial. If each row is "
            f"a trial of its own, delete the column {quoted(plugins.name)}."
        )
        findings.problems.append(cells.problem(row, outcome, fault))
