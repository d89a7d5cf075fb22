"""Rows that were read as trials or cues, but that the table's own words show to be none."""

import re

import numpy as np

from latentfit.data.arrays import Bools, Floats
from latentfit.data.trials import BREAK
from latentfit.reading.cells import Cells, TextColumn
from latentfit.reading.columns import is_general, plain
from latentfit.reading.findings import KEEP_TRIALS, Findings, named, proposal, quoted
from latentfit.reading.outcomes import usual_outcome
from latentfit.wording import counted

_FEW = 8
_ENOUGH = 3
_PRACTICE = re.compile(r"(is)?practi[cs]e")
_OUTCOME_WORD = re.compile(
    r"[_ .-]*(non?|un|with|without)?[_ .-]?(us|ucs|shock(ed)?|reinf(orced)?|paired)$", re.IGNORECASE
)
_COPY_NUMBER = re.compile(r"_?[0-9]+")


def doubt_stray_rows(cells: Cells, outcomes: Floats, ratings: Floats, findings: Findings) -> None:
    rated = ~np.isnan(ratings)
    if not rated.any():
        return
    _doubt_unrated_cues(cells, outcomes, rated, findings)
    _doubt_split_cues(cells, outcomes, findings)
    _doubt_other_questions(cells, outcomes, rated, findings)
    _doubt_further_ratings(cells, rated, findings)
    _doubt_practice(cells, findings)


def _doubt_unrated_cues(cells: Cells, outcomes: Floats, rated: Bools, findings: Findings) -> None:
    cue = cells.role("cue")
    explained = {BREAK, *(label for role, label in findings.doubted if role == "cue")}
    if (rows := ~cue.like(rated) & ~np.isnan(outcomes) & ~cue.where(explained.__contains__)).any():
        findings.warn(
            f"nobody rated {named(cue.take(rows).labels, 6)}. Such rows were read as trials of a "
            "cue of their own, and a model of all cues learns from them.",
            KEEP_TRIALS,
            place=cells.place(rows),
        )


def _doubt_split_cues(cells: Cells, outcomes: Floats, findings: Findings) -> None:
    """Designs for fMRI often name a cue's shocked trials apart, as `CSplus_US`."""
    cue = cells.role("cue")
    if len(cue.labels) > _FEW:
        return
    shocks, calm = (
        np.bincount(cue.codes, np.sign(outcomes) == each, len(cue.labels)) for each in (1, 0)
    )
    for always in (cue.labels[at] for at in np.flatnonzero((shocks >= _ENOUGH) & (calm == 0))):
        for never in (cue.labels[at] for at in np.flatnonzero((calm > 0) & (shocks == 0))):
            if _OUTCOME_WORD.sub("", always) in (never, _OUTCOME_WORD.sub("", never)):
                findings.warn(
                    f"{quoted(always)} is always shocked and {quoted(never)} never, and each was "
                    "taken as a cue.",
                    proposal("If they are one, say so", "recode", {"cue": {always: never}}),
                )


def _doubt_other_questions(
    cells: Cells, outcomes: Floats, rated: Bools, findings: Findings
) -> None:
    """A column such as `response` holds the answers to every question, valence too."""
    probes, trials = rated & np.isnan(outcomes), rated & ~np.isnan(outcomes)
    if not is_general(cells.role("rating").name) or not probes.any() or not trials.any():
        return
    for column in cells.others:
        theirs, ours = column.take(probes), column.take(trials)
        if len(theirs.labels) + len(ours.labels) <= _FEW and not column.like(probes)[trials].any():
            findings.warn(
                f"the ratings without an outcome have {named(theirs.labels)} in the column "
                f"{quoted(column.name)}, and the others {named(ours.labels)}. All were read as "
                "expectancies, though they may answer different questions.",
                KEEP_TRIALS,
                place=cells.place(probes),
            )
            return


def _doubt_further_ratings(cells: Cells, rated: Bools, findings: Findings) -> None:
    """PsychoPy numbers the copy of a slider, so each phase may have a column of its own."""
    name = cells.role("rating").name

    def is_further(column: TextColumn) -> bool:
        twin = plain(_COPY_NUMBER.sub("", column.name)) == plain(_COPY_NUMBER.sub("", name))
        if not twin and not (name.endswith(".response") and column.name.endswith(".response")):
            return False
        given = column.given()
        return bool(given.sum() >= _ENOUGH and not (given & rated).any())

    if further := [column.name for column in cells.others if is_further(column)]:
        stem, dot, end = _COPY_NUMBER.sub("", name).rpartition(".")
        pattern = f"{stem}*.{end}" if dot else f"{end}*"
        pattern = pattern if all(each.startswith(stem or end) for each in further) else f"*.{end}"
        findings.warn(
            f"Trials with no rating in {quoted(name)} have a value in {named(further, 6)}, which "
            "was not read.",
            proposal("If those are ratings too, join them", "columns", {"rating": pattern}),
        )


def _doubt_practice(cells: Cells, findings: Findings) -> None:
    for column in (*cells.others, cells.role("phase")):
        if _PRACTICE.match(plain(column.name)):
            is_loop = column.name.endswith(".thisN")
            rows = column.given() if is_loop else column.where(lambda t: usual_outcome(t) == 1)
            rows &= is_loop or len(column.labels) == 2
        elif len(column.labels) <= _FEW:
            rows = column.where(lambda label: _PRACTICE.match(plain(label)))
        else:
            continue
        if 0 < rows.mean() < 0.5 and rows[0]:
            findings.warn(
                f"the column {quoted(column.name)} marks {counted(rows.sum(), 'trial')} as "
                "practice. They are learned from and scored like the others.",
                KEEP_TRIALS,
                place=cells.place(rows),
            )
            return
