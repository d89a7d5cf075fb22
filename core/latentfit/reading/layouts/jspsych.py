"""jsPsych's files, which have a row for every screen and one `response` column for them all."""

import json
from typing import Any

import numpy as np

from latentfit.data.arrays import Bools
from latentfit.data.read_options import ReadOptions
from latentfit.reading.cells import Cells, TextColumn, as_text, combined
from latentfit.reading.columns import plain
from latentfit.reading.findings import Findings, named, proposal, quoted, refusal
from latentfit.reading.layouts.base import FileLayout
from latentfit.wording import counted

_RESPONSES = ("response", "responses", "keypress", "buttonpressed")


class JsPsych(FileLayout):
    name = "jspsych"

    def answers(self, cells: Cells, options: ReadOptions, findings: Findings) -> Cells:
        if plugins := plugin_column(cells):
            cells = _without_other_responses(cells, plugins, options, findings)
        return _with_answers(cells, options)


def plugin_column(cells: Cells) -> TextColumn | None:
    """The kind of screen on each row, if jsPsych saved the table."""
    columns = {plain(column.name): column for column in [*cells.others, *cells.roles.values()]}
    stamped = columns.keys() & {"timeelapsed", "internalnodeid", "pluginversion", "trialindex"}
    plugins = columns.get("trialtype") if stamped else None
    # Labs also use the name trial_type for their own conditions.
    is_plugin = plugins and any(
        label.endswith("-response") or label.startswith("survey") for label in plugins.labels
    )
    return plugins if is_plugin else None


def _with_answers(cells: Cells, options: ReadOptions) -> Cells:
    """A survey saves its answers as JSON. `response.Q1` names the question that is the rating."""
    rating = cells.role("rating")
    if plain(rating.name) not in _RESPONSES:
        return cells
    surveys = {label: answers for label in rating.labels if (answers := _answers(label))}
    stated = options.columns.get("rating", "")
    question = stated.partition(".")[2] if plain(stated) != plain(rating.name) else ""
    if not surveys and not question:
        return cells
    asked = list(dict.fromkeys(name for answers in surveys.values() for name in answers))
    if len(asked) > 1 and not question:
        place = f"{cells.place(rating.where(surveys.__contains__))}, column {quoted(rating.name)}"
        choices = (
            proposal(
                f"If it is {quoted(name)}, say so", "columns", {"rating": f"{rating.name}.{name}"}
            )
            for name in asked[:4]
        )
        fault = f"the survey has the questions {named(asked)}, and one must be the rating."
        raise refusal(fault, *choices, place=place)
    question = question or asked[0]
    if question not in asked:
        raise refusal(f"The column {quoted(rating.name)} has no question {quoted(question)}.")
    picked = (surveys[t].get(question) if t in surveys else t for t in rating.labels)
    labels = ["" if answer is None else as_text(answer).strip() for answer in picked]
    return cells.with_role("rating", rating.relabelled(labels))


def _answers(label: str) -> dict[str, Any]:
    try:
        return dict(json.loads(label)) if label.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}


def _only_go_on(rating: TextColumn, answered: Bools, has_outcome: Bools) -> Bools:
    """The outcomes' screens, if all have one answer, such as "Next", after answers that vary."""
    own, before = (
        answered & has_outcome,
        answered & ~has_outcome & np.append(has_outcome[1:], False),
    )
    one_button = len(rating.take(own).labels) == 1 < len(rating.take(before).labels)
    return own & (one_button and 2 * before.sum() > own.sum())


def _without_other_responses(
    cells: Cells, plugins: TextColumn, options: ReadOptions, findings: Findings
) -> Cells:
    """Blank the responses that are not ratings, such as the button under the instructions."""
    rating = cells.role("rating")
    if plain(rating.name) not in _RESPONSES:
        return cells
    answered, has_outcome = rating.given(), cells.role("outcome").given()
    cue = cells.role("cue")
    sliders = answered & plugins.where(lambda plugin: "slider" in plugin)
    later = options.outcome_row == "next"
    answered &= ~_only_go_on(rating, answered, has_outcome)
    in_trials = answered & (np.append(has_outcome[1:], False) if later else has_outcome)
    # A slider in a closing questionnaire does not outweigh the answers given in the trials.
    stray = 4 * sliders.sum() < in_trials.sum() and not (sliders & cue.like(in_trials)).any()
    clues = [in_trials] if stray else [sliders, in_trials]
    telling = next((rows for rows in clues if rows.any()), answered)
    is_rating = plugins.like(telling)
    every_trial_has_outcome = options.empty_outcome == "probe" and not later
    if "cue" in cells.roles:
        trained = cue.like(has_outcome)
        if every_trial_has_outcome and (telling & trained).any():
            is_rating &= trained
        elif (telling & cue.given()).any():
            is_rating &= cue.given()
            if later and not sliders.any() and in_trials.any():
                # One plugin may also serve the consent form, which is shown once.
                showings = combined(cells.groups("participant", "session"), cue.codes)
                is_rating &= cue.like(in_trials | (np.bincount(showings)[showings] > 1))
    elif every_trial_has_outcome and (answered & has_outcome).any():
        is_rating &= has_outcome
    if (other := rating.given() & ~(is_rating & answered)).any():
        findings.warn(
            f"{counted(other.sum(), 'response')} not taken as ratings. Ratings are the responses "
            f"to {named(plugins.take(telling).labels)} in a trial. To take others too, save the "
            "ratings in a column of their own.",
            place=cells.place(other),
        )
    return cells.with_role("rating", rating.with_text(other, "").take(np.arange(len(cells))))
